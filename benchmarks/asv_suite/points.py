"""One grid point, as a workload and as a call."""

from functools import cache
from typing import Any

from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support.timing import Call
from logesp_verify.track.benchmarks import skip
from logesp_verify.track.function import gives_gradient

from . import candidates
from .workloads import call_by

#: The quantity of each operation, and whether its gradient is wanted.
OPERATIONS = {"value": ("F", False), "gradient": ("F", True), "loss": ("loss", True)}
PARAM_NAMES = ["operation", "method", "shape", "k", "tau", "dtype"]
#: The most work that a call is given: a few seconds' worth.
MAX_WORK = 2.5e9


def takes(candidate: Candidate, rows: int, n: int, k: int) -> bool:
    """Decided by sizes and never by the clock, so that every run has the same points."""
    if candidate.compiles_each_shape:  # Each point is a process, which would spend its time compiling.
        return False
    return not (candidate.unavailable or candidate.refusal(n, k)) and rows * candidate.work(n, k) <= MAX_WORK


def workload_of(operation: str, shape: str, k: int | str, tau: float, dtype: str) -> Workload:
    """``shape`` is "<rows>x<n>", and ``k`` may be "n/2"."""
    rows, n = map(int, shape.split("x"))
    return Workload(
        rows, n, n // 2 if k == "n/2" else int(k), tau, dtype, *OPERATIONS[operation], scores="wide"
    )


def prepare(operation: str, name: str, *point: Any) -> Call:
    """The call to measure, or `skip`."""
    candidate, workload = candidates.find(name), workload_of(operation, *point)
    quantity = QUANTITIES[workload.quantity]
    if (
        not candidate.offers(quantity)
        or workload.k >= workload.n
        or not takes(candidate, workload.rows, workload.n, workload.k)
    ):
        return skip
    if workload.want_grad and candidate.kind == "outside" and not gives_gradient(candidate, quantity):
        return skip
    return call_by(candidate, workload)


@cache
def warmed(operation: str, name: str, *point: Any) -> Call:
    """`prepare`, called once. Memoised, because asv repeats ``setup`` before every sample."""
    call = prepare(operation, name, *point)
    if call is not skip:
        call()
    return call
