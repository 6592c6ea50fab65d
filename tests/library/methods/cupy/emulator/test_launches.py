"""What only the emulator can see: the launches themselves, and that planted faults are caught."""

import multiprocessing
from contextlib import contextmanager
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
import torch
from cupy._raw import LaunchFault, RawKernel
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp._backends.torch import cupy_bridge
from logesp._methods.cupy import launch, variants
from logesp._quantities import LOSS, Query
from logesp_verify.cases import plan
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import accuracy, checks, command, timing
from logesp_verify.report.inputs import load
from logesp_verify.support.documents import TableDocument

ROWS = np.random.default_rng(0).normal(size=(7, 70))
BARRIERS = [
    number for number, line in enumerate(launch.source().splitlines(), 1) if "__syncthreads()" in line
]


@pytest.fixture
def log():
    cupy.cuda.log.clear()
    return cupy.cuda.log


def test_one_launch_on_the_current_stream_and_nothing_read_back(log):
    with cupy.cuda.Device(1):
        scores, labels = cupy.asarray(ROWS.astype(np.float32)), cupy.asarray(np.arange(7))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for k, tau in ((5, 1.0), (33, 1.0), (5, 0.0)):
            logesp.topk_loss(scores, labels, k, tau, return_grad=True)
    assert log == [("solve_rows<float, float, 5>", 1, stream.ptr)]


def test_rows_that_share_a_block(monkeypatch):
    scores, labels = ROWS.copy(), cupy.asarray([0, 1, 70, 3, 4, 5, 6])
    scores[1, 9], scores[3, 3] = np.nan, -np.inf

    def gradient():
        return logesp.topk_loss(cupy.asarray(scores), labels, [9, 1, 2, 3, 32, 5, 6], return_grad=True)[
            1
        ].get()

    alone = gradient()
    monkeypatch.setattr(launch, "MAX_BLOCKS", 2)
    assert_array_equal(gradient(), alone)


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


def test_the_bridge_shares_memory_on_torchs_device_and_stream(monkeypatch, log):
    """A CPU tensor plays the CUDA one."""
    made_current = []

    class OnDevice1(torch.Tensor):
        device = torch.device("cuda:1")
        __torch_function__ = torch._C._disabled_torch_function_impl

    @contextmanager
    def make_current(device):
        made_current.append(device.index)
        yield

    monkeypatch.setattr(torch.cuda, "device", make_current)
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=70 + made_current[0])
    )
    scores = torch.tensor(ROWS, requires_grad=True).as_subclass(OnDevice1)
    _, grad = cupy_bridge.solve("cupy", scores, Query(LOSS, 5, 1.0, (torch.arange(7),), (1.0,)), True)
    assert log == [("solve_rows<double, double, 5>", 1, 71)]
    assert_allclose(
        grad, logesp.topk_loss(ROWS, np.arange(7), 5, method="fft", return_grad=True)[1], atol=1e-14
    )


def test_any_removed_barrier_is_caught(monkeypatch):
    monkeypatch.setattr(launch, "MAX_BLOCKS", 1)
    scores, k, tau = list(accuracy.crowded_heads("float64"))[2]
    scores[-1, 0] = np.nan

    def solve():
        logesp.softmax_k(scores, k, tau, method="cupy")

    def survives_without(line):
        # In a process of its own, since a race may end in a wild write.
        monkeypatch.setattr(RawKernel, "dropped_barrier", line)
        child = multiprocessing.get_context("fork").Process(target=solve)
        child.start()
        child.join()
        return child.exitcode == 0

    solve()
    assert [line for line in (0, *BARRIERS) if survives_without(line)] == [0]


def test_a_wrong_argument_type_is_caught(monkeypatch):
    # CuPy would pass a Python int as eight bytes, whatever the kernel expects.
    monkeypatch.setattr(launch, "np", SimpleNamespace(**vars(np) | {"int32": int}))
    with pytest.raises(LaunchFault, match="int64 was passed for int32"):
        logesp.softmax_k(ROWS, 5, method="cupy")


@pytest.mark.parametrize(("k", "tau"), [(1, 2.0**-128), (1, 0.0)])
def test_the_emulator_flushes_subnormals(monkeypatch, k, tau):
    scores = np.array([0, 2.0**-127], np.float32)
    assert logesp.softmax_k(scores, k, tau, method="cupy")[1] > 0.8
    monkeypatch.setattr(variants, "FLUSH_SAFE_TAU", 0)
    monkeypatch.setattr("logesp._arrays.subnormals.FLUSH_SAFE_TAU", 0)
    assert_array_equal(logesp.softmax_k(scores, k, tau, method="cupy"), [0.5, 0.5])


@pytest.fixture
def run_command(monkeypatch, tmp_path):
    """The GPU command on a few cases. The emulator is never timed: every call counts as 1 s."""
    few = list(plan.planned_cases(plan.Selection(families=["normal"], ns=[9], ks=[2], taus=[1.0])))
    monkeypatch.setattr(plan, "planned_cases", lambda selection: few)
    monkeypatch.setattr(
        checks, "CHECKS", {name: checks.CHECKS[name] for name in ("empty_batches", "cuda_tensors")}
    )
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: "no CUDA")
    monkeypatch.setattr(timing, "WORKLOADS", [Workload(2, 9, 5)])
    monkeypatch.setattr(timing, "timer_of", lambda call, wait: lambda calls: (call(), wait(), 1.0)[-1])
    out = tmp_path / "reports/gpu.json"
    return lambda: (command.main(["--out", str(out)]), load(out, TableDocument, ""))


def test_the_command_saves_a_table_for_the_report(run_command):
    status, table = run_command()
    assert (status, table.machine["gpu"]) == (0, "CPU emulator")
    assert table.rows == [["2", "9", "5", "float32", "not measured", "1 s", *["not measured"] * 3]]
    assert "1 passed, 0 failed; skipped: cuda_tensors (no CUDA). Verify, cupy: 6 passed" in table.note


def test_the_command_with_torch(run_command, monkeypatch):
    on_cpu = command._torch_on_cuda("cpu")
    monkeypatch.setattr(command, "_torch_on_cuda", lambda: on_cpu)
    monkeypatch.setattr(checks, "CHECKS", {})
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: None)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    status, table = run_command()
    assert (status, table.rows[0][-1]) == (0, "1.00")
    assert "Verify, torch: 6 passed" in table.note


@pytest.mark.parametrize("broken", ["check", "kernel"])
def test_the_command_times_nothing_that_failed(run_command, monkeypatch, broken):
    if broken == "check":
        checks.CHECKS["planted"] = lambda: 1 / 0
    else:
        monkeypatch.setattr(RawKernel, "__call__", lambda *arguments: None)
    status, table = run_command()
    assert (status, table.rows) == (1, [])
    assert "FAILED" in table.note


def test_the_hessian_stays_on_the_device():
    scores = np.array([[0.3, -np.inf, 2.0, -1.0], [0.0, -np.inf, -np.inf, -np.inf]])
    for options in ({}, {"vector": np.arange(4.0)}):
        cupy.cuda.log.clear()
        found = logesp.hessian_k(cupy.asarray(scores), [1, 2], **options)
        assert "read back" not in cupy.cuda.log
        np.testing.assert_allclose(found.get(), logesp.hessian_k(scores, [1, 2], **options), atol=1e-15)
