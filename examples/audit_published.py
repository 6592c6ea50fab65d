"""Run the map and the checklist of ``logesp verify`` on each adapter of published.py, and save a grid.

pip install fast-poibin dppy statsmodels tensorflow tensorflow-probability tf-keras
python examples/audit_published.py reports/others.json
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from logesp_verify import candidates
from logesp_verify.cases.plan import DTYPES, Selection
from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.outside.function import Convention
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.formatting import format_tau
from logesp_verify.sweep.evidence import Evidence
from logesp_verify.sweep.run import Sweep
from logesp_verify.sweep.verdict import LINES, mark


class Published(NamedTuple):
    """``ks`` are the only k for which it is written, if there are such."""

    adapter: str
    module: str
    quantity: str = "F"
    form: str = "scores"
    torch: bool = False
    dtypes: Sequence[str] = ("float64",)
    ks: Sequence[int] = ()

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(n, self.ks[0] if self.ks and k == 5 else k) for n, k in SHAPES]

    @property
    def options(self) -> str:
        given = [f"--only {self.quantity}", *[f"--form {self.form}"] * (self.form != "scores")]
        return " ".join([*given, *["--torch"] * self.torch, *(f"--k {k}" for k in self.ks)])


PUBLISHED = (
    Published("torch_logsumexp", "torch", torch=True, dtypes=DTYPES, ks=[1]),
    Published("topk", "topk", torch=True, dtypes=DTYPES),
    Published("topk_loss", "topk", "loss", torch=True, dtypes=DTYPES),
    Published("conditional_poisson_tree", "conditional_poisson", form="log-weights"),
    Published("conditional_poisson_sequential", "conditional_poisson", form="log-weights"),
    Published("simple_marginals", "DVAE", "softmax", "log-weights", dtypes=["float32"], ks=[10]),
    Published("simple_sampler", "DVAE", "sample", "log-weights", dtypes=["float32"], ks=[10]),
    Published("simple_v2_sampler", "v2", "sample", "log-weights", True, ["float32"]),
    Published("dppy", "dppy", form="weights"),
    Published("scipy_poisson_binom", "scipy", form="probabilities"),
    Published("fast_poibin", "fast_poibin", form="probabilities"),
    Published("statsmodels_conditional_logit", "statsmodels", "log_prob", "log-weights"),
)
SHAPES = ((100, 5), (1000, 5), (100, 50))
NOTE = (
    "Each row is part of the map and the checklist that `logesp verify --method "
    "examples/published.py:ADAPTER` prints with those options. The first columns give the τ, of eleven from "
    "100 to 1e-30, at which ordinary scores are within 1,024 ε, or draws within 7 standard deviations. Code "
    "that is written for one k is run at that k. In the other columns each mark is one kind of input: "
    "✓ holds, ✗ fails, g fails only in the gradient, and · was not checked, mostly because the dtype cannot "
    "hold the input. Most of this code was written for moderate inputs, and promises nothing on others."
)


def where_it_holds(taus: Sequence[float], marks: Sequence[str]) -> str:
    """Each run of τ, which descend, at which it holds; and how far it could be checked."""
    runs = [
        [tau for tau, _ in run]
        for own, run in itertools.groupby(zip(taus, marks, strict=True), lambda pair: pair[1])
        if own == "✓"
    ]
    spans = [" to ".join(dict.fromkeys(map(format_tau, (run[0], run[-1])))) for run in runs]
    if not spans:
        return "not checked" if set(marks) == {"·"} else "none"
    return ", ".join(spans) + " (all that were checked)" * (set(marks) == {"✓", "·"})


def evidence_on(each: Published, dtype: str) -> Evidence:
    selection = Selection(ks=each.ks, dtypes=[dtype], quantities=[each.quantity])
    spec = f"{Path(__file__).with_name('published.py')}:{each.adapter}"
    with candidates.named(
        [spec], Convention(each.torch, BY_NAME[each.quantity], 20, form=each.form)
    ) as named:
        sweep = Sweep(named, selection, named=True)
        assert sweep.survey
        survey = sweep.survey
        wanted = {case for item in survey.checklist(dtype) for case in (item.case, item.beside)}
        for (n, k), tau in itertools.product(each.shapes, survey.taus):
            wanted.update(survey.at(n, k, tau, dtype))
        return Evidence(
            sweep.survey, list(sweep.run(check for check in sweep.checks if check.case in wanted))
        )


def audit(each: Published) -> Iterator[list[str]]:
    if find_spec(each.module) is None:
        yield [
            f"`{each.adapter}`",
            "not measured: it is not installed",
            *[""] * (1 + len(SHAPES) + len(LINES)),
        ]
        return
    try:
        version = metadata.version(each.module)
    except metadata.PackageNotFoundError:
        version = "from source"
    for dtype in each.dtypes:
        evidence = evidence_on(each, dtype)
        taus, lines = (
            evidence.survey.taus,
            {line.name: line.outcomes.values() for line in evidence.checklist()},
        )
        yield [
            *(f"`{each.adapter}`, {version}", f"`{each.options}`", dtype),
            *(where_it_holds(taus, [mark(evidence.at(n, k, tau)) for tau in taus]) for n, k in each.shapes),
            *(" ".join(map(mark, lines.get(name) or [[]])) for name in LINES),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    table = documents.TableDocument(
        command="python examples/audit_published.py reports/others.json",
        machine=machine.describe(),
        title="Published implementations",
        note=NOTE,
        columns=["Adapter", "Options", "dtype", *(f"n = {n:,}, k = {k}" for n, k in SHAPES), *LINES],
        rows=[row for each in PUBLISHED for row in audit(each)],
    )
    write_atomically(out, documents.file_text(table))


if __name__ == "__main__":
    main()
