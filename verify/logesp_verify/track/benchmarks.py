"""The asv benchmarks of a user's function. ``logesp track`` writes the lines that ask for them."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

import numpy as np

from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import LOSS, F, Quantity
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.function import Convention, in_process
from logesp_verify.track.errors import SHAPES, worst_over

ROWS, N, K, TAU = 8, 1000, 5, 1.0
#: asv alarms on a ratio, and changes below this are only rounding. It cannot plot infinity.
FLOOR, CEILING = 32.0, 1e30


def benchmarks(
    file: str, method: str, *, root: str = ".", torch: bool = False, loss: bool = False, form: str = "scores"
) -> dict[str, type]:
    """The benchmark classes that ``file`` asks for. ``method`` lies in the repository's folder ``root``."""
    if torch:
        # Once, before asv forks a process for each point.
        __import__("torch").set_num_threads(1)
    convention = Convention(torch, LOSS if loss else F, form=form)
    own = {
        "convention": convention,
        "candidate": staticmethod(cache(lambda: _load(file, method, root, convention))),
    }
    return {base.__name__: type(base.__name__, (base,), own) for base in (Temperature, Order, Classes, Error)}


def _load(file: str, method: str, root: str, convention: Convention) -> Candidate:
    """From asv's checkout of the commit; or from the working tree, under ``--python=same``."""
    checkout = Path(os.environ.get("ASV_ENV_DIR", ""), "project")
    if not (checkout / ".git").exists():
        checkout = next(folder for folder in Path(file).resolve().parents if (folder / ".git").exists())
    folder, (source, _, name) = checkout / root, method.rpartition(":")
    path = folder / (source if source.endswith(".py") else source.replace(".", "/"))
    # Or an installed copy of the module would be measured in its place.
    if not (path.exists() or path.with_suffix(".py").exists()):
        raise FileNotFoundError(f"this commit has no {source} in {root}")
    sys.path.insert(0, str(folder))
    return in_process(f"{path}:{name}" if source.endswith(".py") else method, convention)


def gives_gradient(candidate: Candidate, quantity: Quantity) -> bool:
    arguments = quantity.typical(np.linspace(0, 1, 12, dtype=np.float32)[None], K, TAU)
    return candidate.prepared(quantity, arguments, True)()[1] is not None


def _skip() -> NoReturn:
    from asv_runner.benchmarks.mark import SkipNotImplemented

    raise SkipNotImplemented


class _Tracked:
    version = "1"  # Or asv would hash the source, and drop a user's history at any edit of it.
    convention: Convention
    candidate: Callable[[], Candidate]


class _Timing(_Tracked):
    """The axes are logarithms, since asv draws none but linear ones."""

    # One call a sample, in processor time, so that the median leaves out the calls that were interrupted.
    number, repeat, rounds, warmup_time = 1, (5, 200, 0.1), 2, 0
    timer = time.process_time
    _call: Callable[[], object] | None = None

    def point(self, logarithm: int) -> tuple[int, int, float]:
        raise NotImplementedError

    def setup(self, operation: str, logarithm: int) -> None:
        if self._call is None:  # asv calls this again before every sample.
            self._call = self._prepared(operation == "gradient", *self.point(logarithm))

    def _prepared(self, want_grad: bool, n: int, k: int, tau: float) -> Callable[[], object]:
        candidate, (on_torch, quantity, *_) = self.candidate(), self.convention
        # A NumPy function does the same work either way, so it is timed as the one thing that it gives.
        if not on_torch and want_grad != gives_gradient(candidate, quantity):
            return _skip
        scores = 3 * np.random.default_rng(0).standard_normal((ROWS, n), np.float32)
        arguments = quantity.typical(scores, k, tau)
        is_gradient_missing = want_grad and not forms.in_form(quantity, candidate.form).has_gradient
        if is_gradient_missing or not forms.converted(arguments, candidate.form)[1].all():
            return _skip
        call = candidate.prepared(quantity, arguments, want_grad)
        call()
        return call

    def time_call(self, operation: str, logarithm: int) -> None:
        assert self._call is not None
        self._call()


class Temperature(_Timing):
    param_names = ("operation", "log10_tau")
    params = (["value", "gradient"], [0, -3, -6, -12])

    def point(self, logarithm: int) -> tuple[int, int, float]:
        return N, K, 10.0**logarithm


class Order(_Timing):
    param_names = ("operation", "log2_k")
    params = (["value", "gradient"], [0, 2, 4, 6, 8])

    def point(self, logarithm: int) -> tuple[int, int, float]:
        return N, 2**logarithm, TAU


class Classes(_Timing):
    param_names = ("operation", "log10_n")
    params = (["value", "gradient"], [1, 2, 3, 4])

    def point(self, logarithm: int) -> tuple[int, int, float]:
        return 10**logarithm, K, TAU


class Error(_Tracked):
    unit = "units of rounding"
    param_names = ("dtype", "log10_tau")
    params = (["float32", "float64"], [0, -2, -6, -12])

    def track_worst(self, dtype: str, logarithm: int) -> float:
        candidate = replace(self.candidate(), tolerance=Tolerance())
        errors = worst_over(candidate, self.convention.quantity, SHAPES, 10.0**logarithm, dtype)
        if not errors:  # The dtype cannot hold these inputs in the function's form.
            _skip()
        return round(min(max(FLOOR, *(units for units, _ in errors.values())), CEILING), 2)
