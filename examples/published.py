"""Adapters that let ``logesp verify`` judge published implementations, in the form that each has.

    logesp verify --method examples/published.py:fast_poibin --form probabilities

They add no arithmetic but the division by τ. Each library is imported only when it is called, and those
that are not packages must be cloned and put on the import path.
"""

import json
from functools import cache
from importlib import import_module, resources
from typing import Any
from unittest import mock

import numpy as np


def torch_logsumexp(scores: Any, k: int, tau: float) -> Any:
    return tau * (scores / tau).logsumexp(-1)


def topk(scores: Any, k: int, tau: float) -> Any:
    """From oval-group/smooth-topk, the paper's package."""
    return tau * import_module("topk.polynomial.sp").LogSumExp(k)(scores / tau)[1]


def topk_loss(scores: Any, labels: Any, k: int, tau: float, alpha: float) -> Any:
    """Its module gives only the mean over a batch."""
    loss = import_module("topk.svm").SmoothTopkSVM(scores.shape[1], alpha, tau, k)
    return import_module("torch").stack(
        [loss(*pair) for pair in zip(scores[:, None], labels[:, None], strict=True)]
    )


def _conditional_poisson(kind: str, x: Any, k: int) -> Any:
    """From timvieira/conditional-poisson-sampling."""
    rows = [getattr(import_module("conditional_poisson"), kind)(k, row) for row in x]
    return [each.log_normalizer for each in rows], [each.incl_prob for each in rows]


def conditional_poisson_tree(x: Any, k: int) -> Any:
    return _conditional_poisson("ConditionalPoissonNumPy", x, k)


def conditional_poisson_sequential(x: Any, k: int) -> Any:
    return _conditional_poisson("ConditionalPoissonSequentialNumPy", x, k)


@cache
def _simple() -> dict[str, Any]:
    """UCLA-StarAI/SIMPLE keeps these functions in two cells of a notebook. They are written for k = 10."""
    names = {"np": np, "tf": import_module("tensorflow"), "tfp": import_module("tensorflow_probability")}
    names["tf"].config.run_functions_eagerly(True)
    for cell in json.loads((resources.files("DVAE") / "DVAE-SIMPLE.ipynb").read_text())["cells"][1:3]:
        exec("".join(cell["source"]), names)
    return names


def simple_marginals(x: Any, k: int) -> Any:
    return _simple()["marginals"](x, k)[0]


def simple_sampler(x: Any, k: int) -> Any:
    return _simple()["sample"](_simple()["marginals"](x, k)[1], _simple()["log_sigmoid"](x))


def simple_v2_sampler(x: Any, k: int) -> Any:
    """The sampler of its second version, whose noise is moved from a GPU to the CPU."""
    on_cpu = mock.patch("torch.rand", return_value=x.clone().uniform_())
    with import_module("torch").compiler.set_stance("force_eager"), on_cpu:
        return import_module("v2.simple").sample_subset(x, k)


def dppy(w: Any, k: int) -> Any:
    return [import_module("dppy.exact_sampling").elementary_symmetric_polynomials(row, k)[k, -1] for row in w]


def scipy_poisson_binom(p: Any, k: int) -> Any:
    return import_module("scipy.stats").poisson_binom.pmf(k, p)


def fast_poibin(p: Any, k: int) -> Any:
    return [import_module("fast_poibin").PoiBin(row).pmf[k] for row in p]


def statsmodels_conditional_logit(x: Any, chosen: Any) -> Any:
    """One stratum, whose one covariate has the coefficient 1."""
    model = import_module("statsmodels.discrete.conditional_models").ConditionalLogit
    return [model(y * 1, row, groups=0 * y).loglike(np.ones(1)) for row, y in zip(x, chosen, strict=True)]
