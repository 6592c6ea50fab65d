"""One function for each group of targets. Each yields rows of the table."""

import itertools
import os
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import torch
from numpy.typing import NDArray

import logesp
from benchmarks.asv_suite import ROOT, workloads
from benchmarks.speed.rows import Row, described
from logesp.compat import SmoothTop1SVM
from logesp_verify.cases.workloads import Workload
from logesp_verify.gate import worker
from logesp_verify.judging.quantities import LOSS, F
from logesp_verify.support.timing import Call, time_interleaved, timer_of

Scores = NDArray[Any]
#: Short samples, so that both calls meet the same spells of load.
_SAMPLE_SECONDS = 2e-3


def ratio(ours: Call, theirs: Call, rounds: int = 61) -> float:
    """The median of our time over theirs, from samples taken in turn."""
    samples = time_interleaved([timer_of(ours), timer_of(theirs)], rounds, sample_seconds=_SAMPLE_SECONDS)
    return float(np.median(np.divide(samples[0], samples[1])))


def ours(scores: Scores, k: int, tau: float = 1.0) -> Call:
    return partial(logesp.logsumexp_k, scores, k, tau, return_grad=True)


def softmax(scores: Scores) -> Call:
    return partial(torch.softmax, torch.from_numpy(scores), -1)


def against_softmax(scores: Scores, k: int, tau: float, rounds: int = 61) -> float:
    return ratio(ours(scores, k, tau), softmax(scores), rounds)


def normal(rows: int, n: int, dtype: str = "float32") -> Scores:
    return np.random.default_rng(0).standard_normal((rows, n)).astype(dtype)


def _size(scores: Scores) -> str:
    return "{:,}×{:,}".format(*scores.shape)


def _from_table(chosen: Callable[[Workload], bool]) -> Iterator[Row]:
    for each in filter(chosen, workloads.ON_CPU.values()):
        name, yardstick = workloads.yardstick_of(each)
        found = ratio(workloads.call_of(each), yardstick, 61 if each.target else 11)
        yield Row(described(each), found, f"× {name}", each.target)


def _has_target(workload: Workload, library: str) -> bool:
    return workload.target is not None and workload.library == library


def small_k() -> Iterator[Row]:
    return _from_table(lambda each: _has_target(each, "numpy") and each.quantity == F.name)


def distribution() -> Iterator[Row]:
    return _from_table(lambda each: _has_target(each, "numpy") and each.quantity != F.name)


def regimes() -> Iterator[Row]:
    """The default method's other workloads, which have no target. The report's sweeps have this step."""
    swept = Workload(32, 1000, 5, quantity=LOSS.name, library="torch")
    return _from_table(lambda each: each.target is None and each.method == "simd" and each != swept)


def losses() -> Iterator[Row]:
    yield from _from_table(partial(_has_target, library="torch"))
    arguments = LOSS.typical(normal(16, 2), 1, 1.0)
    ours, theirs = (
        workloads.training_step(criterion, arguments.arrays)
        for criterion in (SmoothTop1SVM(2), torch.nn.functional.cross_entropy)
    )
    yield Row("SmoothTop1SVM and its backward, 16×2", ratio(ours, theirs), "× cross_entropy", 3)


def cliffs() -> Iterator[Row]:
    scores = normal(256, 1003)
    awkward = {
        "all tied": np.ones_like(scores),
        "many ties": scores.round(),
        "90% masked": np.where(normal(1003, 256).T < 1.28, np.float32(-np.inf), scores).copy(),
        "subnormal weights": 30 * scores,
    }
    found = {
        f"{name}, k = {k}": against_softmax(rows, k, 1.0, 15)
        for name, rows in awkward.items()
        for k in (5, 50)
    }
    worst = max(found, key=found.__getitem__)
    yield Row(f"Ties, masks and subnormals at n = 1,003: the worst ({worst})", found[worst], "× softmax", 6)


def threads() -> Iterator[Row]:
    def ours_on(count: int) -> None:
        os.environ["LOGESP_NUM_THREADS"] = str(count)
        logesp.logsumexp_k(scores, 5, return_grad=True)

    def softmax_on(count: int) -> None:
        torch.set_num_threads(count)
        torch.softmax(torch.from_numpy(scores), -1)

    scores = np.resize(np.load(ROOT / "tests" / "data" / "imagenet_logits.npy"), (32_768, 1000))
    gain, yardstick = (1 / ratio(partial(on, 2), partial(on, 1), 21) for on in (ours_on, softmax_on))
    ours_on(1)
    softmax_on(1)
    yield Row(f"Two threads, {_size(scores)}, k = 5", gain, "× as fast as one", at_least=1.7)
    yield Row("The same for a softmax", yardstick, "× as fast as one")


def one_row() -> Iterator[Row]:
    row = normal(1, 10, "float64")[0]
    found = ratio(ours(row, 3), partial(scipy.special.logsumexp, row))
    yield Row("One float64 row, n = 10, k = 3", found, "× SciPy's logsumexp", 0.2)


def jax_calls() -> Iterator[Row]:
    """The fixed cost is that of the same compiled call on one short row."""
    import jax

    def under_jit(function: Callable[[Any], Any], scores: Scores) -> Call:
        compiled, array = jax.jit(function), jax.device_put(scores)
        return lambda: jax.block_until_ready(compiled(array))

    scores = np.resize(np.load(ROOT / "tests" / "data" / "imagenet_logits.npy"), (256, 1000))
    for name, function in (
        ("return_grad", partial(logesp.logsumexp_k, k=5, return_grad=True)),
        ("jax.value_and_grad", jax.value_and_grad(lambda rows: logesp.logsumexp_k(rows, 5).sum())),
    ):
        calls = under_jit(function, scores), under_jit(function, scores[:1, :8]), ours(scores, 5)
        whole, fixed, numpy = map(
            np.array, time_interleaved([*map(timer_of, calls)], 61, None, _SAMPLE_SECONDS)
        )
        work, unit = f"JAX under jit, {name}, {_size(scores)}, k = 5", "× our NumPy call"
        yield Row(work, float(np.median(whole / numpy)), unit)
        yield Row("Its fixed cost", float(np.median(fixed)) * 1e6, "µs")
        yield Row("The same call, less the fixed cost", float(np.median((whole - fixed) / numpy)), unit, 1.5)


def growth() -> Iterator[Row]:
    rows = [normal(1, 10**power) for power in (5, 6, 7)]
    # The longest row leaves the cache and needs fresh pages, which costs any code something.
    for name, call_on in (
        ("a softmax", softmax),
        ("k = 5", lambda row: ours(row, 5)),
        ("k = n/2", lambda row: ours(row, row.size // 2)),
    ):
        for shorter, longer in itertools.pairwise(rows):
            found = ratio(call_on(longer), call_on(shorter), 11)
            yield Row(f"Time at n = {longer.size:,}, {name}", found, "× that at a tenth of n")
    for k in (5, rows[-1].size // 2):
        scratch = _traced_peak(ours(rows[-1], k)) / rows[-1].nbytes - 1
        yield Row(f"Scratch memory at n = {rows[-1].size:,}, k = {k:,}", scratch, "× the row")


def _traced_peak(call: Call) -> int:
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peak_memory() -> Iterator[Row]:
    """In a fresh process each, since torch's allocations are seen only from outside."""
    for dtype in ("float32", "float64") if worker.CAN_MEASURE_MEMORY else ():
        step = Workload(256, 10_000, 64, dtype=dtype, library="torch")
        warm, measure = (f"workloads.call_of({each!r})" for each in (replace(step, rows=2), step))
        script = f"from benchmarks.speed.targets import *; {warm}(); print(worker.peak_bytes({measure}))"
        environment = os.environ | worker.MEMORY_ENVIRONMENT
        peak = float(subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT))
        size = step.rows * step.n * np.dtype(dtype).itemsize
        yield Row(f"Peak memory of {described(step)}", peak / size, "× the input", 4)
    peak = _traced_peak(partial(logesp.logsumexp_k, normal(16, 4000)[:, None], np.arange(4001)))
    yield Row("Peak memory of all orders of 16 rows, n = 4,000, whose result is 0.26 MB", peak / 1e6, "MB")


def first_calls() -> Iterator[Row]:
    """In a new process that has imported NumPy, every kernel once."""
    script = """
import time, numpy
start = time.perf_counter()
import logesp
for scores in (numpy.arange(n, dtype=dtype) for n in (9, 300) for dtype in ("f4", "f8")):
    for tau in (0, 1):
        orders = numpy.array([2, len(scores) // 2])
        for function in (logesp.softmax_k, logesp.entropy_k, logesp.sample_k):
            function(scores, orders, tau)
        logesp.hessian_k(scores, orders, tau, vector=scores)
        logesp.log_prob_k(scores, scores > 4, tau)
    logesp.logsumexp_k(scores, numpy.arange(len(scores)))
print(time.perf_counter() - start)
"""
    seconds = float(subprocess.check_output([sys.executable, "-c", script]))
    yield Row("Importing logesp, and a first call of every kernel", seconds, "s", 0.2)
