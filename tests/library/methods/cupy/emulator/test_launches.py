"""What only the emulator can see: the launches themselves, and that planted faults are caught."""

import multiprocessing

import cupy
import numpy as np
import pytest
import torch
from cupy._raw import LaunchFault, RawKernel
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp import _dispatch
from logesp._arrays import hard
from logesp._methods.cupy import launch, variants
from logesp._problem import IGNORED, Problem
from logesp._quantities import CRITERION, HESSIAN, F
from logesp_verify.gpu import accuracy

ROWS = np.random.default_rng(0).normal(size=(7, 70))
BARRIERS = {
    number: line for number, line in enumerate(launch.source().splitlines(), 1) if "team.sync()" in line
}


@pytest.fixture(autouse=True)
def _forget_planted_plans():
    yield
    launch.prepared.cache_clear()


@pytest.fixture
def log():
    cupy.cuda.log.clear()
    return cupy.cuda.log


def test_one_launch_on_the_current_stream_and_nothing_read_back(log):
    with cupy.cuda.Device(1):
        scores, labels = cupy.asarray(ROWS.astype(np.float32)), cupy.asarray(np.arange(7))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for k, tau in ((5, 1.0), (33, 1.0), (5, 0.0), (np.arange(1, 8), 1.0), (np.arange(7) + 30, 1.0)):
            logesp.topk_loss(scores, labels, k, tau, return_grad=True)
    solvers = (
        "ShortRows<float, float, 5",
        "AnyK<float, float",
        "ShortRows<float, double",
        "ShortRows<float, float, 8",
    )
    for entry, solver in zip(log, (*solvers, "AnyK<float, float"), strict=True):
        assert entry[0].startswith(f"solve_rows<{solver}")
        assert entry[1:] == (1, stream.ptr)


def test_the_rest_of_the_distribution_takes_one_launch_each_and_reads_nothing_back(log):
    scores = cupy.asarray(ROWS.astype(np.float32))
    logesp.log_prob_k(scores, logesp.sample_k(scores, np.arange(7), method="cupy"))
    logesp.log_softmax_k(scores, 5)
    logesp.entropy_k(scores, 5, 0.0)
    assert [entry[0].split("<")[1] for entry in log] == ["Draws", *["Distribution"] * 3]


def test_draws_from_host_scores_refuse_a_row_as_the_default_does():
    with pytest.raises(ValueError, match="row 1 of the scores holds a NaN"):
        logesp.sample_k([[0, 1], [np.nan, 1]], 1, method="cupy")
    assert logesp.sample_k(ROWS, 9, 1e300, method="cupy").sum(axis=1).tolist() == [9] * 7


@pytest.mark.parametrize("k", [[8, 1, 2, 3, 4, 5, 6], [9, 1, 2, 3, 32, 69, 70]])
def test_rows_that_share_a_warp_go_their_own_ways(k):
    scores, labels = ROWS.copy(), np.array([0, 1, 70, 3, 4, 5, 6])
    scores[1, 9], scores[3, 3], scores[4, ::2] = np.nan, -np.inf, np.inf

    def gradient(rows):
        orders = np.array(k)[rows]
        return logesp.topk_loss(*map(cupy.asarray, (scores[rows], labels[rows])), orders, return_grad=True)[
            1
        ].get()

    order = np.array([6, 3, 0, 2, 5, 1, 4])
    assert_array_equal(gradient(order), gradient(np.arange(7))[order])


@pytest.mark.parametrize(("k", "tau"), [(5, 1.0), (33, 1.0), (5, 0.0)])
def test_the_one_launch_also_silences_ignored_rows(log, k, tau):
    scores, labels = ROWS.copy(), np.array([0, *[IGNORED] * 4, 5, 6])
    scores[1, 9], scores[2], scores[3], scores[5, 0] = np.nan, -np.inf, np.inf, np.nan
    problem = Problem(
        CRITERION, cupy.asarray(scores), k, tau, want_grad=True, alpha=1.0, labels=cupy.asarray(labels)
    )
    found = _dispatch.solve("cupy", problem)
    assert len(log) == 1
    expected = logesp.topk_loss(scores, labels.clip(0), k, tau, method="cupy", return_grad=True)
    for array, wanted in zip(found, expected, strict=True):
        wanted[1:5] = 0
        assert_array_equal(array.get(), wanted)


@pytest.mark.parametrize("most_bytes", [600, 3000, 14_000])
def test_the_bits_do_not_depend_on_how_much_of_a_row_fits(monkeypatch, most_bytes):
    scores, vector = np.random.default_rng(0).normal(size=(2, 3, 2501)).astype(np.float32)

    def results():
        for k in (5, 50):
            yield from logesp.topk_loss(scores, [0, 2500, 700], k, 0.1, method="cupy", return_grad=True)
            yield logesp.hessian_k(scores, k, 0.1, vector=vector, method="cupy")

    whole, plan = [*results()], variants.plan
    monkeypatch.setattr(variants, "plan", lambda variant, n, most: plan(variant, n, most_bytes))
    launch.prepared.cache_clear()
    for found, wanted in zip(results(), whole, strict=True):
        assert_array_equal(found, wanted)


def test_rows_more_than_two_billion_scores_apart(tmp_path):
    stride = 2**31 + 5
    sparse = np.memmap(tmp_path / "scores", np.float32, "w+", shape=2 * stride + 70)
    rows = np.lib.stride_tricks.as_strided(sparse, (3, 70), (4 * stride, 4))
    rows[:] = ROWS[:3]
    expected = logesp.softmax_k(rows.copy(), 5, method="cupy")
    assert_array_equal(logesp.softmax_k(cupy.ndarray(rows), 5).get(), expected)
    (tmp_path / "scores").unlink()


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"scores must be real.*complex128"):
        logesp.logsumexp_k(cupy.asarray([1j, 2]), 1)
    with pytest.raises(TypeError, match="labels must be an integer"):
        logesp.topk_loss(cupy.asarray([1.0, 2]), cupy.asarray(0.0), 1)
    with pytest.raises(ValueError, match="method='fast' is unknown"):
        logesp.logsumexp_k(cupy.asarray([1.0, 2]), 1, method="fast")


def test_cpu_tensors_with_autograd():
    scores = torch.tensor(ROWS[:2, :6], requires_grad=True)
    assert torch.autograd.gradcheck(lambda rows: logesp.topk_loss(rows, [0, 5], 2, method="cupy"), scores)


def test_any_removed_barrier_is_caught(monkeypatch):
    long = list(accuracy.crowded_heads("float64"))[2][0][:4]
    long[1] = np.random.default_rng(0).normal(size=long.shape[1])

    def results():
        for scores in (long, long[:, :100]):
            labels, vector = scores.argmax(axis=1), np.cos(np.arange(scores.shape[1]))
            for k, tau in ((8, 0.5), (20, 0.1), (20, 0.0)):
                yield logesp.topk_loss(scores, labels, k, tau, method="cupy", return_grad=True)[1]
            yield logesp.entropy_k(scores, 20, 0.1, method="cupy")
            for k in (2, 65):
                yield logesp.hessian_k(scores, k, 0.1, vector=vector, method="cupy")

    expected = [*results()]

    def solve():
        for found, wanted in zip(results(), expected, strict=True):
            assert_array_equal(found, wanted)

    def survives_without(line):
        # In a process of its own, since a race may end in a wild write.
        monkeypatch.setattr(RawKernel, "dropped_barrier", line)
        child = multiprocessing.get_context("fork").Process(target=solve)
        child.start()
        child.join()
        return child.exitcode == 0

    # In the emulator a shuffle does order memory, so it does not miss the barriers that say otherwise.
    beside_shuffles = [number for number, line in BARRIERS.items() if "does not order memory" in line]
    assert len(beside_shuffles) == 2
    for_the_compiler = [number for number, line in BARRIERS.items() if "keeps the compiler" in line]
    assert [line for line in (-1, *BARRIERS) if survives_without(line)] == [
        -1,
        *beside_shuffles,
        *for_the_compiler,
    ]


def test_a_wrong_argument_is_caught(monkeypatch):
    # CuPy would pass on any address, and any number of bytes.
    scores = cupy.asarray(ROWS)
    with pytest.raises(LaunchFault, match=r"float32\* was passed for float64"):
        launch.hessian_k(Problem(HESSIAN, scores, 5, 1.0, vector=scores.astype(np.float32)))
    monkeypatch.setattr(launch, "_AS_BYTES", np.dtype("V8"))
    with pytest.raises(LaunchFault, match="takes one struct of 160 bytes"):
        logesp.softmax_k(scores, 5)


@pytest.mark.parametrize("by", ["kernel", "array code"])
def test_the_emulator_flushes_subnormals(monkeypatch, by):
    scores = cupy.asarray(np.array([[0, 2.0**-127]], np.float32))

    def gradient():
        return (
            (launch if by == "kernel" else hard.KERNELS)
            .logsumexp_k(Problem(F, scores, 1, 0.0, True))[1]
            .get()
        )

    assert_array_equal(gradient(), [[0, 1]])
    launch.prepared.cache_clear()
    monkeypatch.setattr(
        variants, "choose", lambda *sizes: variants.Variant("AnyK", "float", "float", lanes=8)
    )
    monkeypatch.setattr("logesp._arrays.subnormals.FLUSH_SAFE_TAU", 0)
    assert_array_equal(gradient(), [[0.5, 0.5]])


def test_a_subnormal_vector_is_not_flushed():
    scores, vector = np.float32([0, 1e-20, 3e-20]), np.float32([1e-40, 0, -3e-41])
    found, expected = (
        logesp.hessian_k(scores, 1, 1e-20, vector=vector, method=name) for name in ("cupy", "fft")
    )
    assert_allclose(found, expected, rtol=1e-5)


def test_the_hessian_stays_on_the_device():
    scores = np.array([[0.3, -np.inf, 2.0, -1.0], [0.0, -np.inf, -np.inf, -np.inf]])
    for options in ({}, {"vector": np.arange(4.0)}):
        cupy.cuda.log.clear()
        found = logesp.hessian_k(cupy.asarray(scores), [1, 2], **options)
        assert "read back" not in cupy.cuda.log
        np.testing.assert_allclose(found.get(), logesp.hessian_k(scores, [1, 2], **options), atol=1e-15)
