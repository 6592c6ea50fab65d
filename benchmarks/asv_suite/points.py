"""One grid point, as a call with its data already on the device."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented  # type: ignore[import-untyped]

from logesp_verify.judging.candidate import Candidate
from logesp_verify.sweep.run import EXTREME

from . import implementations as roster

#: The loss always comes with its gradient.
OPERATIONS = ["value", "gradient", "loss"]
PARAM_NAMES = ["operation", "method", "shape", "k", "tau", "dtype"]
#: The most rows·n·k given to a slow method, which is one that would refuse `EXTREME`.
MAX_SLOW_WORK = 2e7


def skip() -> NoReturn:
    raise SkipNotImplemented


def takes(candidate: Candidate, rows: int, n: int, k: int) -> bool:
    """Decided by sizes and never by the clock, so that every run has the same points."""
    if candidate.unavailable or candidate.refusal(n, k):
        return False
    return rows * n * k <= MAX_SLOW_WORK or not candidate.refusal(*EXTREME)


def prepare(
    operation: str, name: str, shape: str, k: int | str, tau: float, dtype: str
) -> Callable[[], None]:
    """The call to measure, or `skip`. ``shape`` is "<rows>x<n>", and ``k`` may be "n/2"."""
    candidate, device = roster.find(name)
    rows, n = map(int, shape.split("x"))
    k = n // 2 if k == "n/2" else int(k)
    function: Any = candidate.topk_loss if operation == "loss" else candidate.logsumexp_k
    if function is None or k >= n or not takes(candidate, rows, n, k):
        return skip

    rng = np.random.default_rng(0)
    logits = rng.standard_normal((rows, n), np.dtype(dtype))
    logits *= 3  # in place, since a copy would hide the peak memory of the call
    scores, labels = device.put(logits), device.put(rng.integers(n, size=rows))
    want_grad = operation != "value"
    arguments = (scores, labels, k, tau, 1.0) if operation == "loss" else (scores, k, tau)

    def call() -> None:
        function(*arguments, want_grad)
        device.wait()

    return call


@cache
def warmed(operation: str, name: str, shape: str, k: int | str, tau: float, dtype: str) -> Callable[[], None]:
    """`prepare`, called once. Memoised, because asv repeats ``setup`` before every sample."""
    call = prepare(operation, name, shape, k, tau, dtype)
    if call is not skip:
        call()
    return call
