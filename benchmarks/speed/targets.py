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

import logesp
from benchmarks.asv_suite import ROOT, workloads
from benchmarks.speed.rows import Row, described
from logesp.compat import SmoothTop1SVM
from logesp_verify.cases.workloads import Workload
from logesp_verify.gate import worker
from logesp_verify.judging.quantities import LOSS, F
from logesp_verify.support.timing import Call, time_interleaved, timer_of

#: Short samples, so that both calls meet the same spells of load.
_SAMPLE_SECONDS = 2e-3
Measure = Callable[[Workload, int], tuple[float, str]]


def ratio(ours: Call, theirs: Call, rounds: int = 61) -> float:
    """The median of our time over theirs, from samples taken in turn."""
    samples = time_interleaved([timer_of(ours), timer_of(theirs)], rounds, sample_seconds=_SAMPLE_SECONDS)
    return float(np.median(np.divide(samples[0], samples[1])))


def measured(workload: Workload, rounds: int) -> tuple[float, str]:
    """The ratio to the workload's yardstick, and the name of that."""
    name, yardstick = workloads.yardstick_of(workload)
    return ratio(workloads.call_of(workload), yardstick, rounds), name


def against_softmax_k(workload: Workload, rounds: int) -> tuple[float, str]:
    ours = replace(workload, quantity=F.name, want_grad=True, learned=False)
    name = "softmax_k" + " and its backward" * (workload.library == "torch")
    return ratio(workloads.call_of(workload), workloads.call_of(ours), rounds), name


def _from_table(chosen: Callable[[Workload], bool], measure: Measure = measured) -> Iterator[Row]:
    for each in filter(chosen, workloads.ON_CPU.values()):
        found, name = measure(each, 61 if each.target else 11)
        is_headline = each.scores.endswith("logits") and each.tau == 1 and each.method == "simd"
        yield Row(described(each), found, f"× {name}", each.target, is_headline=is_headline)


def _has_target(workload: Workload, library: str) -> bool:
    return workload.target is not None and workload.library == library


def small_k() -> Iterator[Row]:
    return _from_table(lambda each: _has_target(each, "numpy") and each.quantity == F.name)


def distribution() -> Iterator[Row]:
    return _from_table(lambda each: _has_target(each, "numpy") and each.quantity != F.name, against_softmax_k)


def regimes() -> Iterator[Row]:
    """The default method's other workloads, which have no target. The report's sweeps have this step."""
    swept = Workload(32, 1000, 5, quantity=LOSS.name, library="torch")
    return _from_table(lambda each: each.target is None and each.method == "simd" and each != swept)


def losses() -> Iterator[Row]:
    yield from _from_table(partial(_has_target, library="torch"))
    tiny = Workload(16, 2, 1, quantity=LOSS.name, library="torch")
    ours, theirs = (
        workloads.training_step(SmoothTop1SVM(2), workloads.arrays_of(tiny)),
        workloads.yardstick_of(tiny)[1],
    )
    yield Row("SmoothTop1SVM and its backward, 16×2", ratio(ours, theirs), "× cross_entropy", 3)


def cliffs() -> Iterator[Row]:
    """At the small τ the weights would be subnormal."""
    kinds = ("equal", 1.0), ("tied", 1.0), ("masked", 1.0), ("normal", 0.033)
    awkward = [Workload(256, 1003, k, tau, scores=scores) for scores, tau in kinds for k in (5, 50)]
    found = {described(each): measured(each, 15)[0] for each in awkward}
    worst = max(found, key=found.__getitem__)
    yield Row(f"Ties, masks and subnormals at n = 1,003: the worst ({worst})", found[worst], "× softmax", 6)


def threads() -> Iterator[Row]:
    def on(count: int, call: Call) -> None:
        os.environ["LOGESP_NUM_THREADS"] = str(count)
        torch.set_num_threads(count)
        call()

    large = Workload(32_768, 1000, 5, scores="imagenet_logits")
    calls = workloads.call_of(large), workloads.yardstick_of(large)[1]
    gain, yardstick = (1 / ratio(partial(on, 2, call), partial(on, 1, call), 21) for call in calls)
    on(1, calls[0])
    yield Row(f"Two threads, {described(large)}", gain, "× as fast as one", at_least=1.7)
    yield Row("The same for a softmax", yardstick, "× as fast as one")


def one_row() -> Iterator[Row]:
    row = workloads.arrays_of(Workload(1, 10, 3, dtype="float64"))[0][0]
    found = ratio(
        partial(logesp.logsumexp_k, row, 3, return_grad=True), partial(scipy.special.logsumexp, row)
    )
    yield Row("One float64 row, n = 10, k = 3", found, "× SciPy's logsumexp", 0.2)


def jax_calls() -> Iterator[Row]:
    """The fixed cost is that of the same compiled call on one short row."""
    import jax

    def under_jit(function: Callable[[Any], Any], scores: Any) -> Call:
        compiled, array = jax.jit(function), jax.device_put(scores)
        return lambda: jax.block_until_ready(compiled(array))

    batch = Workload(256, 1000, 5, scores="imagenet_logits")
    (scores,) = workloads.arrays_of(batch)
    for name, function in (
        ("return_grad", partial(logesp.logsumexp_k, k=5, return_grad=True)),
        ("jax.value_and_grad", jax.value_and_grad(lambda rows: logesp.logsumexp_k(rows, 5).sum())),
    ):
        calls = under_jit(function, scores), under_jit(function, scores[:1, :8]), workloads.call_of(batch)
        whole, fixed, numpy = map(
            np.array, time_interleaved([*map(timer_of, calls)], 61, None, _SAMPLE_SECONDS)
        )
        work, unit = f"JAX under jit, {name}, {batch.rows}×{batch.n:,}, k = 5", "× our NumPy call"
        yield Row(work, float(np.median(whole / numpy)), unit)
        yield Row("Its fixed cost", float(np.median(fixed)) * 1e6, "µs")
        yield Row("The same call, less the fixed cost", float(np.median((whole - fixed) / numpy)), unit, 1.5)


def growth() -> Iterator[Row]:
    rows = [Workload(1, 10**power, 5) for power in (5, 6, 7)]
    # The longest row leaves the cache and needs fresh pages, which costs any code something.
    for name, call_on in (
        ("a softmax", lambda row: workloads.yardstick_of(row)[1]),
        ("k = 5", workloads.call_of),
        ("k = n/2", lambda row: workloads.call_of(replace(row, k=row.n // 2))),
    ):
        for shorter, longer in itertools.pairwise(rows):
            found = ratio(call_on(longer), call_on(shorter), 11)
            yield Row(f"Time at n = {longer.n:,}, {name}", found, "× that at a tenth of n")
    for row in (rows[-1], replace(rows[-1], k=rows[-1].n // 2)):
        scratch = _traced_peak(workloads.call_of(row)) / (4 * row.n) - 1
        yield Row(f"Scratch memory at n = {row.n:,}, k = {row.k:,}", scratch, "× the row")


def _traced_peak(call: Call) -> int:
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def fresh_peak(call: str, warm_up: str) -> float:
    """In bytes. Both are expressions for calls, since torch's allocations are seen only from outside."""
    script = f"from benchmarks.speed.targets import *; {warm_up}(); print(worker.peak_bytes({call}))"
    environment = os.environ | worker.MEMORY_ENVIRONMENT
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT))


def peak_memory() -> Iterator[Row]:
    gate = Workload(256, 10_000, 64, library="torch")
    loss = Workload(1024, 50_257, 5, quantity=LOSS.name, library="torch")
    for step, target in (
        (gate, 4),
        (replace(gate, dtype="float64"), 4),
        (loss, None),
        (replace(loss, dtype="bfloat16"), 1.25),
        (replace(loss, dtype="bfloat16", layout="transposed"), 2.25),
    ) * worker.CAN_MEASURE_MEMORY:
        size = step.rows * step.n * getattr(torch, step.dtype).itemsize
        calls = "workloads.call_of({!r})", "workloads.yardstick_of({!r})[1]"
        ours, theirs = (fresh_peak(each.format(step), each.format(replace(step, rows=32))) for each in calls)
        work = f"Peak memory of {described(step)}"
        yield Row(work, ours / size, "× the input", target)
        yield Row(work, ours / theirs, f"× {workloads.yardstick_of(step)[0]}", is_headline=step is loss)
    peak = _traced_peak(
        partial(logesp.logsumexp_k, workloads.arrays_of(Workload(16, 4000, 0))[0][:, None], np.arange(4001))
    )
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
