"""A user's function at the commit that is measured, and the workloads and cases that it is measured on."""

import itertools
import os
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from logesp_verify.cases.case import Case
from logesp_verify.cases.workloads import Workload
from logesp_verify.gate import errors
from logesp_verify.gate.suite import Suite
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import Quantity
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.function import Convention, in_process
from logesp_verify.outside.loading import LoadError, package_root
from logesp_verify.support.timing import Call
from logesp_verify.track.imports import CommitImports

ROWS, N, K, TAU = 8, 1000, 5, 1.0
#: For each sweep, the n, k and τ at each logarithm. asv draws none but linear axes.
SWEEPS = {
    "log10_tau": {power: (N, K, 10.0**power) for power in (0, -3, -6, -12)},
    "log2_k": {power: (N, 2**power, TAU) for power in (0, 2, 4, 6, 8)},
    "log10_n": {power: (10**power, K, TAU) for power in (1, 2, 3, 4)},
}
DTYPES = ("float64", "float32")
ERROR_SHAPES = (*errors.SHAPES, (1000, 2))
ERROR_LOG10_TAUS = (0, -1, -2, -6, -12)


@dataclass
class Function:
    """``method`` lies in the repository's folder ``root``, unless it is an adapter.

    ``benchmarks`` is the folder that ``logesp track`` wrote.
    """

    benchmarks: Path
    method: str
    root: str
    convention: Convention
    is_adapter: bool

    @cached_property
    def candidate(self) -> Candidate:
        """From asv's checkout of the commit; or from the working tree, under ``--python=same``."""
        working_tree = next(folder for folder in self.benchmarks.parents if (folder / ".git").exists())
        checkout = Path(os.environ.get("ASV_ENV_DIR", ""), "project").resolve()
        if not (checkout / ".git").exists():
            checkout = working_tree
        source, _, name = self.method.rpartition(":")
        roots, exempt, spec = [Path(self.root), Path()], [self.benchmarks], self.method
        if self.is_adapter:
            exempt.append(file := (working_tree / source).resolve())
            spec = f"{file}:{name}"
        elif source.endswith(".py"):
            if not (file := checkout / source).is_file():
                raise LoadError(f"it has no {source}; if that file is only glue, track it with --adapter")
            if (root := package_root(file)).is_relative_to(checkout):
                roots.insert(0, root.relative_to(checkout))
            spec = f"{file}:{name}"
        imports = CommitImports(working_tree, checkout, roots, is_project=self.is_adapter)
        imports.install()
        with chdir(checkout):
            try:
                candidate = replace(in_process(spec, self.convention), tolerance=Tolerance())
                _try_once(candidate, self.convention.quantity)
            except LoadError as error:
                raise LoadError(
                    str(error).replace(f"{checkout}{os.sep}", "").removeprefix(f"{self.method}: ")
                ) from None
        imports.check(exempt)
        return candidate

    def workload(self, want_grad: bool, n: int, k: int, tau: float) -> Workload:
        name = self.method.rpartition(":")[2]
        return Workload(
            ROWS, n, k, tau, quantity=self.convention.quantity.name, want_grad=want_grad, method=name
        )

    def call_of(self, workload: Workload) -> Call | None:
        candidate, quantity, want_grad = self.candidate, self.convention.quantity, workload.want_grad
        if want_grad and not forms.in_form(quantity, candidate.form).has_gradient:
            return None
        scores = 3 * np.random.default_rng(0).standard_normal((workload.rows, workload.n), np.float32)
        arguments = quantity.typical(scores, workload.k, workload.tau)
        is_held = forms.converted(arguments, candidate.form)[1].all()
        return candidate.prepared(quantity, arguments, want_grad) if is_held else None

    def errors(self, case: Case) -> errors.Errors:
        return errors.measure(self.candidate, self.convention.quantity, case)

    def suite(self) -> Suite:
        points = [point for sweep in SWEEPS.values() for point in sweep.values()]
        # A NumPy function does the same work either way.
        has_gradient = forms.in_form(self.convention.quantity, self.convention.form).has_gradient
        wishes = (False, True) if self.convention.torch else (has_gradient,)
        workloads = [self.workload(want_grad, *point) for want_grad in wishes for point in points]
        return Suite(
            lambda: self.candidate,
            {workload.name: workload for workload in workloads},
            self.call_of,
            {errors.name_of(case): partial(self.errors, case) for case in error_cases()},
        )


def error_cases() -> list[Case]:
    families = [family for group in errors.FAMILIES.values() for family in group]
    return errors.cases(families, ERROR_SHAPES, [10.0**power for power in ERROR_LOG10_TAUS], DTYPES)


def _small_call(candidate: Candidate, quantity: Quantity, dtype: str, k: int, want_grad: bool) -> Call:
    arguments = quantity.typical(np.linspace(0, 1, 24, dtype=dtype).reshape(2, -1), k, TAU)
    return candidate.prepared(quantity, arguments, want_grad)


def gives_gradient(candidate: Candidate, quantity: Quantity) -> bool:
    return _small_call(candidate, quantity, "float32", K, True)()[1] is not None


def _try_once(candidate: Candidate, quantity: Quantity) -> None:
    """A function may import only when it is called. It may also take only one dtype, or only a small k."""
    faults = []
    for dtype, k in itertools.product(DTYPES, (K, 2, 1)):
        try:
            _small_call(candidate, quantity, dtype, k, False)()
        except Exception as error:
            faults.append(
                f"on two rows of 12 {dtype} scores with k = {k}, it raised {type(error).__name__}: {error}"
            )
        else:
            return
    raise LoadError(faults[0])
