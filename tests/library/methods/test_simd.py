"""What is particular to the compiled kernel: its parts, its threads and its cache."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import logesp
from logesp._dispatch import find
from logesp._methods.simd import elementary, launch, select, tail, vector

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
def kth_largest(row, k, spare, other):
    return select.kth_largest(vector.address(row), len(row), k, vector.address(spare), vector.address(other))


@pytest.mark.parametrize("n", [1, 31, 32, 33, 257, 1000])
def test_selection(dtype, n):
    normal = np.random.default_rng(n).normal(size=n)
    infinite = np.where(abs(normal) > 0.5, normal * np.inf, normal)
    buffers = np.empty((2, n + select.GROUP), dtype)
    for row in np.array([normal, np.sort(normal), normal.round(), infinite, np.ones(n)], dtype):
        assert [kth_largest(row, k, *buffers) for k in range(n, 0, -1)] == sorted(row)


@pytest.mark.parametrize("k", [5, 6, 10, 11, 40])
def test_every_ragged_length(dtype, assert_within_bound, k):
    for n in range(k + 1, k + 35):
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


@pytest.mark.parametrize("k", [5, 400])
def test_bits_do_not_depend_on_batch_or_threads(scores, k, monkeypatch):
    value, grad = logesp.logsumexp_k(scores, k, return_grad=True)
    monkeypatch.setenv("LOGESP_NUM_THREADS", "1")
    assert_array_equal(logesp.softmax_k(scores, k), grad)
    assert_array_equal([logesp.logsumexp_k(row, k) for row in scores], value)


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


CACHED_FUNCTION = """
from logesp._methods.simd import jit
import numba
def double(x):
    return 2 * x
compiled = jit.entry(double, (numba.int64,))
print(compiled(21), sum(compiled.stats.cache_hits.values()))
"""


def test_a_damaged_cache_is_rebuilt(tmp_path):
    (tmp_path / "cached.py").write_text(CACHED_FUNCTION)
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run_python("import cached", **environment) == "42 0"
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert [run_python("import cached", **environment) for _ in range(2)] == ["42 0", "42 1"]


def test_no_writable_folder_means_no_cache(tmp_path):
    (tmp_path / "cached.py").write_text(CACHED_FUNCTION)
    # A file where each folder should be stops even root.
    (blocked := tmp_path / "__pycache__").touch()
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run_python("import cached", PYTHONPATH=str(tmp_path), **environment) == "42 0"


def test_editing_a_callee_invalidates_the_cache(tmp_path):
    shutil.copytree(Path(logesp.__file__).parent, tmp_path / "logesp", ignore=shutil.ignore_patterns("*.nb?"))
    script = "import logesp; print(logesp.logsumexp_k([0.0, 0.0], 1))"
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert float(run_python(script, **environment)) == pytest.approx(np.log(2))
    callee = tmp_path / "logesp/_methods/simd/small_k.py"
    edited = callee.read_text().replace("tau * math.log(", "3 * tau * math.log(")
    assert edited != callee.read_text()
    callee.write_text(edited)
    assert float(run_python(script, **environment)) == pytest.approx(3 * np.log(2))


def test_ctrl_c_leaves_the_remaining_jobs_undone(monkeypatch):
    solve_rows, jobs = launch.compiled(np.dtype("f4")), []

    def interrupted(*arguments):
        jobs.append(solve_rows(*arguments))
        if len(jobs) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setenv("LOGESP_NUM_THREADS", "1")
    monkeypatch.setattr(launch, "compiled", lambda dtype: interrupted)
    with pytest.raises(KeyboardInterrupt):
        logesp.logsumexp_k(np.broadcast_to(np.float32(1), (10**6, 1000)), 5)
    assert len(jobs) == 1
