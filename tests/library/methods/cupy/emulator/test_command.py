"""The GPU command, on a few cases. The emulator is never timed: every call counts as 1 s."""

import itertools
import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import cupy
import pytest
from cupy._raw import RawKernel

from logesp._methods.cupy import variants
from logesp_verify.cases import plan
from logesp_verify.cases.workloads import on_gpu
from logesp_verify.gpu import accuracy, calls, checks, command, stages, tensor_checks, timing, tuning
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.report.inputs import load
from logesp_verify.support import device_memory
from logesp_verify.support.documents import TableDocument

TIME = timing.COLUMNS.index("time")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "reports/gpu.json"


@pytest.fixture
def run(monkeypatch, out):
    few = list(plan.planned_cases(plan.Selection(families=["normal"], ns=[9], ks=[2], taus=[1.0])))
    monkeypatch.setattr(plan, "planned_cases", lambda selection: few[:1])
    monkeypatch.delitem(QUANTITIES, "sample")  # Thousands of draws take the emulator too long.
    monkeypatch.setattr(checks, "CHECKS", {name: checks.CHECKS[name] for name in ("empty_batches",)})
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: "no CUDA")
    monkeypatch.setattr(checks, "has_cuda_jax", lambda: False)
    # Another process would not see what is planted here.
    here = SimpleNamespace(submit=lambda step: SimpleNamespace(result=step), shutdown=lambda **options: None)
    monkeypatch.setattr(stages, "processes", lambda: here)
    stages.sweep_of.cache_clear()
    monkeypatch.setattr(accuracy, "CHECKS", {})
    monkeypatch.setattr(tuning, "CHOICES", ())
    monkeypatch.setattr(variants, "every_variant", lambda: [variants.choose("AnyK", "float", 9, 5, 1.0)])
    workloads = [on_gpu(2, 40, 20, quantity="hessian"), on_gpu(2, 9, 5, target=1.5)]
    monkeypatch.setattr(timing, "WORKLOADS", workloads)
    monkeypatch.setattr(timing, "timer_of", lambda call, wait: lambda calls: (wait(), 1.0)[-1])
    return lambda *options: (command.main(["--out", str(out), *options]), load(out, TableDocument, ""))


def test_it_saves_a_table_with_the_targets_first(run):
    status, table = run()
    assert (status, table.machine["gpu"]) == (0, "CPU emulator")
    first = ["logsumexp_k and gradient", "cupy", "2", "9", "5", "1", "float32", "1 s", *[""] * 5, "1.11", ""]
    assert (table.rows[0], table.rows[1][0]) == (first, "hessian_k")
    assert "GPU tests: 1 passed, 0 failed; skipped: none." in table.note
    assert "Verify, cupy: 6 passed" in table.note
    assert "were not run: no CUDA" in table.note


@pytest.mark.usefixtures("cpu_tensors_play_cuda")
def test_every_kind_of_workload_with_torch(monkeypatch, request):
    sample = QUANTITIES["sample"]
    kinds = {(w.quantity, w.library, w.method, w.dtype): w for w in timing.WORKLOADS if w.library != "jax"}
    run = request.getfixturevalue("run")
    on_cpu = stages.torch_on("cpu")
    monkeypatch.setattr(stages, "torch_on", lambda device: on_cpu)
    monkeypatch.setattr(calls, "QUANTITIES", QUANTITIES | {"sample": sample})
    monkeypatch.setattr(calls, "TENSORS", calls.tensor_library("cpu"))
    monkeypatch.setattr(
        timing, "WORKLOADS", [replace(w, rows=3, n=9, k=5, target=0.5) for w in kinds.values()]
    )
    monkeypatch.setattr(tensor_checks, "CHECKS", {})
    monkeypatch.setattr(checks, "why_no_cuda_torch", lambda: None)
    monkeypatch.setattr(device_memory, "cuda_tensor_peak", lambda call: 3 * 3 * 9 * 4)
    status, table = run()
    assert (status, table.rows[0][TIME:]) == (
        0,
        ["1 s", "softmax", "1 s", "1.00", "0.5, MISSED", "1 s", "1.11", "3.00"],
    )
    assert f"Speed targets: {len(kinds)} workloads, 0 failed, {len(kinds)} missed." in table.note
    assert "Verify, torch: 3 passed" in table.note


def test_the_winner_of_an_open_choice_is_named(run, monkeypatch):
    monkeypatch.setattr(tuning, "CHOICES", [tuning.Choice("MOST_SHARE", None, (16,), on_gpu(2, 64, 5))])

    def by_the_last_kernel(call, wait):
        name = next(entry[0] for entry in reversed(cupy.cuda.log) if entry != "read back")
        return lambda calls: 0.75 if ", 16>" in name else 1.0

    monkeypatch.setattr(timing, "timer_of", by_the_last_kernel)
    assert "16 as MOST_SHARE for F at n=64, k=5 saves 25%" in run()[1].note
    assert variants.MOST_SHARE == 32


def test_a_failed_test_suppresses_no_timing(run):
    checks.CHECKS["planted"] = lambda: 1 / 0
    status, table = run()
    assert (status, [row[TIME] for row in table.rows]) == (1, ["1 s", "1 s"])
    assert table.note.startswith("FAILED first: planted: ZeroDivisionError")


def test_only_a_wrong_kernel_goes_untimed(run, monkeypatch):
    launch = RawKernel.__call__

    def all_but_the_hessian(kernel, *arguments, **options):
        return "Hessian" in kernel.name or launch(kernel, *arguments, **options)

    monkeypatch.setattr(RawKernel, "__call__", all_but_the_hessian)
    status, table = run()
    assert (status, [row[TIME] for row in table.rows]) == (1, ["1 s", "FAILED"])


def test_an_unusable_device_is_a_failure_and_not_a_crash(run, monkeypatch):
    monkeypatch.setattr(cupy.cuda.Device, "synchronize", lambda device: 1 / 0)
    status, table = run()
    assert (status, [row[TIME] for row in table.rows]) == (1, ["FAILED", "FAILED"])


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
    status, table = run("--time-limit", "25")
    assert (status, len(table.rows)) == (0, 2)
    assert re.search(r"Verify, cupy, stopped after (\d) of 6: \1 passed", table.note)
    assert "Other timings: not reached." in run("--time-limit", "9")[1].note
    assert run("--time-limit", "0.5")[0] == 1


def test_steps_run_in_other_processes_and_their_failures_come_back():
    named = {
        "empty": checks.empty_batches,
        "huge": checks.more_than_two_billion_scores,
        "bad": partial(int, "x"),
    }
    stage = stages.Tests("Tests", named)
    for step in stage.steps:
        stage.take(step)
        stage.done += 1
    stages.processes().shutdown()
    assert stage.outcome() == "1 passed, 1 failed; skipped: huge (it needs 17 GiB of free GPU memory)"
    assert stage.failures[0].startswith("bad: ValueError")


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "soon"])
def test_a_bad_time_limit(run, capsys, limit):
    with pytest.raises(SystemExit, match="2"):
        run("--time-limit", limit)
    assert "--time-limit" in capsys.readouterr().err
