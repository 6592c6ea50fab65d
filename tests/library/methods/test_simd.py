"""What is particular to the compiled kernel: its parts, its threads and its library."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp._dispatch import find
from logesp._methods.simd import elementary, launch, library, regimes, select, tail, vector
from logesp._methods.simd.batch import Goal
from logesp_verify import reference
from logesp_verify.cases import plan
from logesp_verify.judging import units

SIMD = find("simd")


@pytest.fixture(scope="module")
def scores():
    return np.random.default_rng(0).normal(size=(301, 1003)).astype(np.float32)


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=280).strip()


@numba.njit
def exp2_in_place(values):
    pointer = vector.address(values)
    like = vector.native(pointer, 0.0)
    for i in range(0, len(values), vector.width(like)):
        power = elementary.exp2(vector.load_before(pointer, i, len(values), like))
        vector.store_before(pointer, i, len(values), power)


def test_exp2(dtype):
    arguments = np.concatenate([np.linspace(-2, 0, 2001), np.linspace(-99, 0, 500)]).astype(dtype)
    powers = np.concatenate([arguments, [-1000, -np.inf, np.nan]], dtype=dtype)
    exp2_in_place(powers)
    with mpmath.workprec(100):
        errors = [
            abs(float(p) / mpmath.mpf(2) ** float(u) - 1) for p, u in zip(powers, arguments, strict=False)
        ]
    assert max(errors) < np.finfo(dtype).eps
    assert_array_equal(powers[-3:], [0, 0, np.nan])


@numba.njit
def selected(row, k, window, spare, other):
    return select.select(
        vector.address(row), len(row), k, window, vector.address(spare), vector.address(other)
    )


@pytest.mark.parametrize("n", [1, 31, 32, 33, 64, 65, 257, 1000])
def test_selection(dtype, n):
    normal = np.random.default_rng(n).normal(size=n)
    infinite = np.where(abs(normal) > 0.5, normal * np.inf, normal)
    buffers = np.empty((2, n + select.GROUP), dtype)
    for row in np.array([normal, np.sort(normal), normal.round(), infinite, np.ones(n)], dtype):
        assert [selected(row, k, 0.0, *buffers) for k in range(n, 0, -1)] == [(s, True) for s in sorted(row)]
        for k, kth in zip(range(n, 0, -1), sorted(row), strict=True):
            pivot, is_kth = selected(row, k, 0.25, *buffers)
            assert pivot == kth if is_kth else abs(pivot - kth) <= 0.25 + 1e-6


@pytest.mark.parametrize("k", [5, 6, 10, 11, 40])
@pytest.mark.parametrize("start", [1, 257])
def test_every_ragged_length(dtype, assert_within_bound, k, start):
    for n in range(k + start, k + start + 34):
        row = np.random.default_rng(n).normal(size=n).astype(dtype)
        row[-1] = row.max()
        assert_within_bound(SIMD, row, k, 0.7, label=n // 2)


@pytest.mark.parametrize(("chunks", "extra", "k"), [(1, -1, 5), (1, 0, 5), (1, 1, 5), (2, 0, 1), (2, 9, 6)])
def test_head_and_label_on_either_side_of_a_chunk(dtype, assert_within_bound, chunks, extra, k):
    n = chunks * tail.CHUNK + extra
    row = np.random.default_rng(n).normal(size=n).astype(dtype)
    edges = sorted({0, *(min(tail.CHUNK + step, n - 1) for step in (-1, 0)), n - 1})
    row[edges] += 8
    for label in edges[1:3]:
        assert_within_bound(SIMD, row, k, 1.0, label=label)
    assert logesp.logsumexp_k(row, k) == logesp.logsumexp_k(row, k, return_grad=True)[0]


@pytest.mark.parametrize("k", [1, 5, 11, 500_000, 999_995])
def test_a_million_scores(dtype, assert_within_bound, k):
    row = np.array([0.3, -0.9, -7.1], dtype)[np.random.default_rng(0).integers(0, 3, 10**6)]
    assert_within_bound(SIMD, row, k, 1.0)


@pytest.mark.parametrize(("large", "k"), [(2, 1), (8, 4), (13, 12), (20, 10), (1600, 800), (1600, 400)])
@pytest.mark.parametrize("depth", [0.12, 0.24, 0.49, 0.5, 1.1])
def test_weights_that_a_plain_sum_would_lose(dtype, assert_within_bound, large, k, depth):
    lanes = 32 // np.dtype(dtype).itemsize
    row = np.full(30_000, np.log(depth * np.finfo(dtype).eps), dtype)
    # Each lane of each block of 16 vectors opens with a large weight.
    row[np.flatnonzero(np.arange(len(row)) % (16 * lanes) < lanes)[:large]] = 0
    assert_within_bound(SIMD, row, k, 1.0)


@pytest.mark.parametrize(
    ("n", "k"), [(3, 1), (21, 5), (21, 17), (100, 50), (200, 80), (1003, 5), (1003, 400)]
)
@pytest.mark.parametrize("tau", [1.0, 1e-3, 0.0])
def test_bits_do_not_depend_on_batch_layout_or_threads(dtype, n, k, tau, monkeypatch):
    rng = np.random.default_rng(n)
    rows = 4 * (40_000 // n + 1)
    scores, vectors = rng.normal(size=(2, rows, n)).astype(dtype)
    labels = rng.integers(n, size=rows)
    # A row's neighbours in the other lanes may be anything.
    scores[1, 0], scores[2, 1], scores[3], scores[5], vectors[6, 0] = np.nan, np.inf, -np.inf, 1, np.nan

    def results(chosen, k=k, arrange=lambda array: array, axis=-1):
        own, vector = arrange(scores[chosen]), arrange(vectors[chosen])
        own_labels = labels[chosen].reshape(np.delete(own.shape, axis))
        found = (
            *logesp.logsumexp_k(own, k, tau, axis=axis, return_grad=True),
            logesp.logsumexp_k(own, k, tau, axis=axis),
            *logesp.topk_loss(own, own_labels, k, tau, axis=axis, return_grad=True),
            logesp.hessian_k(own, k, tau, vector=vector, axis=axis),
        )
        return [np.moveaxis(a, axis, -1).reshape(-1, n) if a.ndim == own.ndim else a.ravel() for a in found]

    def assert_same(found, chosen):
        for array, wanted in zip(found, expected, strict=True):
            assert_array_equal(array, wanted[chosen], strict=True)

    everything = slice(None)
    expected = results(everything)
    monkeypatch.setenv("LOGESP_NUM_THREADS", "1")
    for chosen in ([0], [4], [7], [8], slice(3, 14), slice(None, None, -3)):
        assert_same(results(chosen), chosen)
    assert_same(results(everything, arrange=np.asfortranarray), everything)
    images = results(everything, arrange=lambda a: a.reshape(4, -1, n).swapaxes(1, 2).copy(), axis=1)
    assert_same(images, everything)
    orders = np.where(np.arange(rows) % 3 == 0, k, rng.integers(1, n + 1, rows))
    assert_same([array[::3] for array in results(everything, orders)], slice(None, None, 3))


@pytest.mark.parametrize(("ones", "k"), [(1, 1), (2, 1), (3, 1), (8, 8), (9, 8), (64, 64)])
@pytest.mark.parametrize("depth", [1 / 17, 1 / 8.1, 1 / 4.1, 0.49])
def test_weights_that_a_block_of_a_short_row_would_lose(dtype, assert_within_bound, ones, k, depth):
    n = 256 if k < 64 else 128
    row = np.where(np.arange(n) < ones, 0, np.log(depth * np.finfo(dtype).eps)).astype(dtype)
    for own, order in ((row, k), (row[::-1], k), (-row, n - k)):
        assert_within_bound(SIMD, own, order, 1.0)
        assert_within_bound(SIMD, own, order, 1 / order, label=n // 2, alpha=0.0)


@pytest.mark.parametrize("n", [128, 130, 160, 161, 162, 170, 200, 249, 256])
def test_the_largest_sums_of_a_short_row_do_not_overflow(assert_within_bound, n):
    k = max(k for k in range(n // 2 + 1) if regimes.is_short(Goal.F, n, k))
    row, vector = np.zeros(n, np.float32), np.where(np.arange(n) < n // 2, 3e38, -3e38).astype(np.float32)
    for order in (k, n - k, n - k + 1):
        assert_within_bound(SIMD, row, order, 1.0, label=0)
        for lead in (0.7, 1.5, 2.2, 3, 8):  # The few's coefficients underflow, where the many's are largest.
            assert_within_bound(SIMD, np.float32(lead) * (np.arange(n) < k - 1), k, 1.0, label=0)
            assert_within_bound(SIMD, np.float32(lead) * (np.arange(n) < k - 1), k, 1 / k, label=n - 1)
        exact = reference.exact_product(row, vector, order, 1.0)
        assert units.product_error(exact, logesp.hessian_k(row, order, vector=vector), row.dtype) <= 32


def test_verify_has_cases_on_both_sides_of_each_hand_over():
    shapes, single = {*plan.SHORT_HAND_OVERS, *plan.PAST_SHORT}, np.dtype("float32")
    for goal in (Goal.F, Goal.LOSS, Goal.HESSIAN, Goal.DRAW):
        met = {
            frozenset(id(regimes.chain(goal, *shape, False, single)[0]) for shape in ((n, k), neighbour))
            for n, k in shapes
            for neighbour in shapes & {(n + 1, k), (n, k + 1)}
        }
        assert sum(len(pair) == 2 for pair in met) == 3  # Each pair of the three regimes.


def test_flushing_subnormals_ends_with_the_call():
    logesp.hessian_k(np.zeros(9), 2)
    logesp.softmax_k(np.zeros(9), 2)
    assert np.finfo(np.float64).tiny / np.float64(4) > 0


@numba.njit
def exp_and_log1p(values):
    for i, value in enumerate(values[0]):
        x = vector.filled(np.float64, 1, value)
        values[0, i], values[1, i] = vector.lane(elementary.exp(-x), 0), vector.lane(elementary.log1p(x), 0)


def test_exp_and_log1p():
    arguments = np.concatenate(
        [np.geomspace(1e-300, 1e37, 500), np.linspace(0, 745, 3000), np.linspace(0, 2, 500)]
    )
    found = np.array([arguments, arguments])
    exp_and_log1p(found)
    with mpmath.workprec(100):
        exact = [
            [float(function(x)) for x in arguments] for function in (lambda x: mpmath.exp(-x), mpmath.log1p)
        ]
    np.testing.assert_allclose(found, exact, rtol=2 * np.finfo(float).eps, atol=1e-323)


def test_bad_thread_count(scores, monkeypatch):
    monkeypatch.setenv("LOGESP_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="LOGESP_NUM_THREADS='many' must be a positive integer"):
        logesp.logsumexp_k(scores, 5)


def test_eight_threads_at_once(scores):
    orders = [1, 5, 10, 11, 50, 500, 900, 1002] * 4
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: logesp.softmax_k(scores, k), orders))
    for k, result in zip(orders, results, strict=True):
        assert_array_equal(result, logesp.softmax_k(scores, k))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_use_and_use_at_exit():
    script = """
import atexit, os, numpy as np, logesp
scores = np.random.default_rng(0).normal(size=(300, 1000)).astype("f4")
before = logesp.logsumexp_k(scores, 5)
same = lambda: (logesp.logsumexp_k(scores, 5) == before).all()
if os.fork() == 0:
    os._exit(7 if same() else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
atexit.register(lambda: print(same()))
"""
    assert run_python(script).split() == ["7", "True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_loads_the_kernels():
    script = """
import os, signal, threading, time, logesp
from logesp._methods.simd import library
current, is_loading = library.current, threading.Event()
library.current = lambda: is_loading.set() or time.sleep(0.3) or current()
threading.Thread(target=logesp.warmup).start()
is_loading.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(logesp.sample_k([1.0] * 9, 7).sum()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(script) == "7"


def test_the_code_for_each_cpu_that_this_one_can_run(monkeypatch, dtype, assert_within_bound):
    row = np.random.default_rng(0).normal(size=300).astype(dtype)
    names = list(library.CPUS)
    own = next(cpu for cpu, needs in library.CPUS.items() if all(map(library.__cpu_features__.get, needs)))
    for cpu in [*names[names.index(own) + 1 :], own]:
        monkeypatch.setattr(library, "CPUS", {cpu: ()})
        for cached in (library.entries, regimes.entry, regimes.chain):
            cached.cache_clear()
        for n, k, tau in [(20, 3, 1.0), (20, 17, 0.0), (300, 3, 1.0), (300, 40, 0.1), (300, 3, 0.0)]:
            assert_within_bound(SIMD, row[:n], k, tau, label=1)
            assert logesp.sample_k(row[:n], k, tau, rng=0).sum() == k
            for function in (logesp.log_softmax_k, partial(logesp.hessian_k, vector=np.cos(row[:n]))):
                assert_allclose(
                    function(row[:n], k, tau), function(row[:n], k, tau, method="fft"), 1e-4, 1e-4
                )


@pytest.mark.parametrize("dtypes", ["int32", ["float32", "banana"], None])
def test_warmup_names_a_dtype_that_it_does_not_know(dtypes):
    with pytest.raises(ValueError, match=r"dtypes holds .* must be one of float32"):
        logesp.warmup(dtypes)


def test_ctrl_c_leaves_the_remaining_jobs_undone(monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    call, jobs = launch._call, []

    def interrupted(*arguments):
        jobs.append(call(*arguments))
        if len(jobs) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setenv("LOGESP_NUM_THREADS", "1")
    monkeypatch.setattr(launch, "_call", interrupted)
    with pytest.raises(KeyboardInterrupt):
        logesp.logsumexp_k(np.lib.stride_tricks.sliding_window_view(np.ones(10**5, "f4"), 1000), 5)
    assert len(jobs) == 1
