"""The GPU command, on a few cases. The emulator is never timed: every call counts as 1 s."""

import itertools

import cupy
import pytest
import torch
from cupy._raw import RawKernel

from logesp_verify.cases import plan
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import checks, command, stages, tensor_checks, timing
from logesp_verify.report.inputs import load
from logesp_verify.support import device_memory
from logesp_verify.support.documents import TableDocument

UNMEASURED = "not measured"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "reports/gpu.json"


@pytest.fixture
def run(monkeypatch, out):
    few = list(plan.planned_cases(plan.Selection(families=["normal"], ns=[9], ks=[2], taus=[1.0])))
    monkeypatch.setattr(plan, "planned_cases", lambda selection: few)
    monkeypatch.setattr(checks, "CHECKS", {name: checks.CHECKS[name] for name in ("empty_batches",)})
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: "no CUDA")
    workloads = [Workload(2, 40, 20, quantity="hessian"), Workload(2, 9, 5, target=1.5)]
    monkeypatch.setattr(timing, "WORKLOADS", workloads)
    monkeypatch.setattr(timing, "timer_of", lambda call, wait: lambda calls: (call(), wait(), 1.0)[-1])
    return lambda *options: (command.main(["--out", str(out), *options]), load(out, TableDocument, ""))


def test_it_saves_a_table_with_the_targets_first(run):
    status, table = run()
    assert (status, table.machine["gpu"]) == (0, "CPU emulator")
    first = ["F", "2", "9", "5", "1", "float32", UNMEASURED, "1 s", UNMEASURED, "1.11", *[UNMEASURED] * 3]
    assert (table.rows[0], table.rows[1][0]) == (first, "hessian")
    assert "GPU tests: 1 passed, 0 failed; skipped: none. Verify, cupy: 6 passed" in table.note
    assert "were not run: no CUDA" in table.note


def test_with_torch(run, monkeypatch):
    on_cpu = stages.torch_on("cpu")
    monkeypatch.setattr(stages, "torch_on", lambda device: on_cpu)
    monkeypatch.setattr(tensor_checks, "CHECKS", {})
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: None)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(device_memory, "cuda_tensor_peak", lambda call: 3 * 2 * 9 * 4)
    status, table = run()
    assert (status, table.rows[0][-3:]) == (0, ["1.00", "1.00", "3.00"])
    assert "Verify, torch: 6 passed" in table.note


def test_a_failed_test_suppresses_no_timing(run):
    checks.CHECKS["planted"] = lambda: 1 / 0
    status, table = run()
    assert (status, [row[7] for row in table.rows]) == (1, ["1 s", "1 s"])
    assert table.note.startswith("FAILED first: planted: ZeroDivisionError")


def test_only_a_wrong_kernel_goes_untimed(run, monkeypatch):
    launch = RawKernel.__call__

    def all_but_the_hessian(kernel, *arguments, **options):
        return "Hessian" in kernel.name or launch(kernel, *arguments, **options)

    monkeypatch.setattr(RawKernel, "__call__", all_but_the_hessian)
    status, table = run()
    assert (status, [row[7] for row in table.rows]) == (1, ["1 s", "FAILED"])


def test_an_unusable_device_is_a_failure_and_not_a_crash(run, monkeypatch):
    monkeypatch.setattr(cupy.cuda.Device, "synchronize", lambda device: 1 / 0)
    status, table = run()
    assert (status, [row[7] for row in table.rows]) == (1, ["FAILED", "FAILED"])


def test_each_stage_is_saved_before_the_next_and_on_an_interrupt(run, out):
    def interrupt():
        assert len(load(out, TableDocument, "").rows) == 1
        raise KeyboardInterrupt

    checks.CHECKS["planted"] = interrupt
    status, table = run()
    assert status == 130
    assert "GPU tests, stopped after 1 of 2: 1 passed, 0 failed" in table.note


def test_the_time_limit(run, monkeypatch):
    monkeypatch.setattr(command, "monotonic", itertools.count().__next__)
    status, table = run("--time-limit", "12")
    assert (status, len(table.rows)) == (0, 1)
    assert "Verify, cupy, stopped after 2 of 6: 2 passed" in table.note
    assert "Other timings: not reached." in table.note
    assert run("--time-limit", "0.5")[0] == 1


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "soon"])
def test_a_bad_time_limit(run, capsys, limit):
    with pytest.raises(SystemExit, match="2"):
        run("--time-limit", limit)
    assert "--time-limit" in capsys.readouterr().err
