"""One grid point, as a call with its data already on the device."""

from collections.abc import Callable
from functools import cache

import numpy as np

from logesp_verify.cases.arguments import Array
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.track.benchmarks import skip
from logesp_verify.track.function import gives_gradient

from . import candidates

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


def prepare(
    operation: str, name: str, shape: str, k: int | str, tau: float, dtype: str
) -> Callable[[], None]:
    """The call to measure, or `skip`. ``shape`` is "<rows>x<n>", and ``k`` may be "n/2"."""
    candidate, (quantity_name, want_grad) = candidates.find(name), OPERATIONS[operation]
    quantity, (rows, n) = QUANTITIES[quantity_name], map(int, shape.split("x"))
    k = n // 2 if k == "n/2" else int(k)
    if not candidate.offers(quantity) or k >= n or not takes(candidate, rows, n, k):
        return skip

    if want_grad and candidate.kind == "outside" and not gives_gradient(candidate, quantity):
        return skip

    arguments = quantity.typical(scores(rows, n, dtype), k, tau)
    return finished(candidate, candidate.prepared(quantity, arguments, want_grad))


def scores(rows: int, n: int, dtype: str) -> Array:
    logits = np.random.default_rng(0).standard_normal((rows, n), np.dtype(dtype))
    logits *= 3  # in place, since a copy would hide the peak memory of the call
    return logits


def finished(candidate: Candidate, prepared: Callable[[], object]) -> Callable[[], None]:
    """The call, and then a wait for the candidate's device."""

    def call() -> None:
        prepared()
        candidate.device.wait()

    return call


@cache
def warmed(operation: str, name: str, shape: str, k: int | str, tau: float, dtype: str) -> Callable[[], None]:
    """`prepare`, called once. Memoised, because asv repeats ``setup`` before every sample."""
    call = prepare(operation, name, shape, k, tau, dtype)
    if call is not skip:
        call()
    return call
