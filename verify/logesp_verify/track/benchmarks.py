"""The asv benchmarks of a user's function. ``logesp track`` writes the lines that ask for them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from logesp_verify.cases.case import Case
from logesp_verify.gate import errors
from logesp_verify.judging.quantities import LOSS, F
from logesp_verify.outside.function import Convention
from logesp_verify.support.timing import processor_clock
from logesp_verify.track.function import (
    DTYPES,
    ERROR_LOG10_TAUS,
    ERROR_SHAPES,
    SWEEPS,
    Function,
    error_cases,
    gives_gradient,
)

#: asv alarms on a ratio, and changes below this are only rounding.
FLOOR = 32.0
OPERATIONS = ["value", "gradient"]

Measured: TypeAlias = dict[Case, errors.Errors]


def benchmarks(
    file: str,
    method: str,
    *,
    root: str = ".",
    torch: bool = False,
    loss: bool = False,
    form: str = "scores",
    adapter: bool = False,
) -> dict[str, Any]:
    """The benchmark classes that ``file`` asks for, and the gate's ``SUITE``."""
    if torch:
        # Once, before asv forks a process for each point.
        __import__("torch").set_num_threads(1)
    convention = Convention(torch, LOSS if loss else F, form=form)
    function = Function(Path(file).resolve().parent, method, root, convention, adapter)
    bases = (Temperature, Order, Classes, Error, Accuracy, Failures)
    classes = {base.__name__: type(base.__name__, (base,), {"function": function}) for base in bases}
    return {**classes, "SUITE": function.suite()}


def skip() -> NoReturn:
    from asv_runner.benchmarks.mark import SkipNotImplemented

    raise SkipNotImplemented


def or_skip(figure: float | None) -> float:
    return skip() if figure is None else figure


class _Tracked:
    version = "1"  # Or asv would hash the source, and drop a user's history at any edit of it.
    function: Function
    param_names: tuple[str, ...]


class _Timing(_Tracked):
    # One call a sample, in processor time, so that the median leaves out the calls that were interrupted.
    number, repeat, rounds, warmup_time = 1, (5, 200, 0.1), 2, 0
    timer = processor_clock()
    _call: Callable[[], object] | None = None

    def setup(self, operation: str, logarithm: int) -> None:
        if self._call is not None:  # asv calls this again before every sample.
            return
        function, want_grad = self.function, operation == "gradient"
        workload = function.workload(want_grad, *SWEEPS[self.param_names[1]][logarithm])
        # A NumPy function is timed as the one thing that it gives.
        is_timed = function.convention.torch or want_grad == gives_gradient(
            function.candidate, function.convention.quantity
        )
        self._call = (is_timed and function.call_of(workload)) or skip
        if self._call is not skip:
            self._call()

    def time_call(self, operation: str, logarithm: int) -> None:
        assert self._call is not None
        self._call()


class Temperature(_Timing):
    param_names = ("operation", "log10_tau")
    params = (OPERATIONS, [*SWEEPS["log10_tau"]])


class Order(_Timing):
    param_names = ("operation", "log2_k")
    params = (OPERATIONS, [*SWEEPS["log2_k"]])


class Classes(_Timing):
    param_names = ("operation", "log10_n")
    params = (OPERATIONS, [*SWEEPS["log10_n"]])


class Error(_Tracked):
    """One figure for many cases, in which a weakness hides any smaller fault. Stored histories have it."""

    unit = "units of rounding"
    param_names = ("dtype", "log10_tau")
    params = (["float32", "float64"], [0, -2, -6, -12])

    def track_worst(self, dtype: str, logarithm: int) -> float:
        cases = errors.cases(errors.POOLED_FAMILIES, errors.SHAPES, [10.0**logarithm], [dtype])
        return or_skip(
            errors.worst((rows for case in cases for rows in self.function.errors(case).values()), FLOOR)
        )


class _Separate(_Tracked):
    """Series that keep the value from the gradient, and ordinary scores from hard ones."""

    timeout = 900

    def setup_cache(self) -> Measured:
        return {case: self.function.errors(case) for case in error_cases()}

    def _rows(self, measured: Measured, point: Sequence[Any], shapes: Any) -> list[errors.Rows]:
        operation, scores, dtype, logarithm, _ = point
        quantity = self.function.convention.quantity
        measure = quantity.value_measure if operation == "value" else quantity.grad_measure
        cases = errors.cases(errors.FAMILIES[scores], shapes, [10.0**logarithm], [dtype])
        return [measured[case][measure] for case in cases if measure in measured[case]]


class Accuracy(_Separate):
    """The worst error that is a number."""

    unit = "units of rounding"
    param_names = ("operation", "scores", "dtype", "log10_tau", "n, k")
    params = (OPERATIONS, [*errors.FAMILIES], [*DTYPES], [*ERROR_LOG10_TAUS], [*ERROR_SHAPES])

    def track_error(self, measured: Measured, *point: Any) -> float:
        return or_skip(errors.worst(self._rows(measured, point, [point[-1]]), FLOOR))


class Failures(_Separate):
    unit = "rows"
    param_names = (*Accuracy.param_names[:-1], "failure")
    params = (*Accuracy.params[:-1], [*errors.FAILURES])

    def track_failures(self, measured: Measured, *point: Any) -> float:
        return or_skip(errors.count(self._rows(measured, point, ERROR_SHAPES), point[-1]))
