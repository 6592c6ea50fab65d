"""Published code, on the work that it was built for, against our call that gives the same."""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec

import numpy as np
from scipy.special import expit

import logesp
from benchmarks.asv_suite.workloads import arrays_of, call_of, training_step
from benchmarks.speed.rows import Row
from benchmarks.speed.targets import ratio
from logesp_verify.cases.arguments import Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.quantities import LOSS


def peers() -> Iterator[Row]:
    yield from _the_papers_loss()
    yield from _one_order()
    yield from _all_orders()


def _row(n: int, dtype: str = "float64") -> Array:
    return arrays_of(Workload(1, n, 0, dtype=dtype))[0][0]  # type: ignore[no-any-return]


def _the_papers_loss() -> Iterator[Row]:
    for rows, n, k in ((32, 1000, 5), (256, 1000, 5), (128, 100, 5), (32, 50_257, 5), (256, 1000, 20)):
        work = f"The paper's SmoothTopkSVM and its backward, {rows:,}×{n:,}, k = {k}"
        if find_spec("topk") is None:
            yield Row(work, None, "put github.com/oval-group/smooth-topk on PYTHONPATH")
            return
        with contextlib.redirect_stdout(io.StringIO()):  # it announces its τ
            criterion = import_module("topk.svm").SmoothTopkSVM(n, 1.0, 1.0, k)
        step = Workload(rows, n, k, quantity=LOSS.name, library="torch")
        theirs, ours = training_step(criterion, arrays_of(step)), call_of(step)
        yield Row(work, ratio(theirs, ours, 7), "× SmoothTopkLoss", is_headline=(rows, k) == (256, 5))


def _one_order() -> Iterator[Row]:
    """They take one float64 row, already exponentiated, and give no gradient."""
    long, short = _row(50_257), _row(1000)
    for distribution, module, function, scores, k, arguments in (
        ("fast-poibin", "fast_poibin.pmf", "calc_pmf", short, 500, [expit(short)]),
        ("fast-poibin", "fast_poibin.pmf", "calc_pmf", long, 25_128, [expit(long)]),
        ("dppy", "dppy.exact_sampling", "elementary_symmetric_polynomials", short, 5, [np.exp(short), 5]),
    ):
        work = f"{function}, one float64 row, n = {len(scores):,}, k = {k:,}"
        try:
            theirs = partial(getattr(import_module(module), function), *arguments)
        except ImportError:
            yield Row(f"{distribution} {work}", None, f"pip install {distribution}")
        else:
            found = ratio(theirs, partial(logesp.logsumexp_k, scores, k), 21)
            yield Row(f"{distribution} {metadata.version(distribution)} {work}", found, "× logsumexp_k")


def _all_orders() -> Iterator[Row]:
    """Its pmf has no digits in the tails. Ours keeps them, and takes scores in either dtype."""
    try:
        theirs = partial(import_module("fast_poibin.pmf").calc_pmf, expit(_row(10_000)))
    except ImportError:
        return
    for dtype in ("float32", "float64"):
        found = ratio(partial(logesp.logsumexp_k, _row(10_000, dtype), np.arange(10_001)), theirs, 21)
        yield Row(f"logsumexp_k at all orders of one row, n = 10,000, {dtype}", found, "× fast-poibin", 5)
