"""The asv suite's own logic. ``make bench-check`` runs the benchmarks themselves."""

import importlib
import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import logesp
from logesp_verify import candidates
from logesp_verify.cases.workloads import WORKLOADS
from logesp_verify.gate.errors import FAILURES
from logesp_verify.report.condense import BENCHMARKS
from logesp_verify.support.records import Device

ROOT = Path(__file__).parents[2]


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with mock.patch.dict(os.environ):  # importing the suite pins the threads
        yield lambda module: importlib.import_module(f"asv_suite.{module}")


def substitute(suite, monkeypatch, **changes):
    """Make "new" the only implementation: fft, with these changes."""
    candidate = replace(candidates.ours()["fft"], **changes)
    monkeypatch.setattr(suite("candidates"), "implementations", lambda: {"new": lambda: candidate})


def test_every_method_is_timed(suite):
    assert {method.name for method in logesp.methods()} <= set(suite("timings").Order.params[1])


def test_the_report_reads_benchmarks_that_exist(suite):
    for name in BENCHMARKS.values():
        module, owner, function = name.split(".")
        assert callable(getattr(getattr(suite(module), owner), function))


@pytest.mark.parametrize(
    ("name", "shape", "k", "skipped"),
    [
        ("naive", "2x10", 5, False),
        ("naive", "2x100", 5, True),
        ("sequential", "13x10000", 1000, False),
        ("sequential", "14x10000", 1000, True),
        ("fft", "3x10000", "n/2", False),
        ("fft", "2x10", 50, True),
    ],
)
def test_skips(suite, name, shape, k, skipped):
    workload = suite("points")
    assert (workload.prepare("value", name, shape, k, 1.0, "float32") is workload.skip) == skipped


def test_an_unavailable_method_is_skipped(suite, monkeypatch):
    substitute(suite, monkeypatch, unavailable="no GPU")
    assert suite("points").prepare("value", "new", "2x10", 5, 1.0, "float32") is suite("points").skip


def test_a_call_finds_its_data_on_the_device_and_waits(suite, monkeypatch):
    events = []
    device = Device(put=lambda array: f"device {array.shape}", wait=lambda: events.append("wait"))
    substitute(
        suite, monkeypatch, device=device, functions={"loss": lambda *arguments: events.append(arguments)}
    )
    suite("points").prepare("loss", "new", "2x10", 5, 0.5, "float32")()
    assert events == [("device (2, 10)", "device (2,)", 5, 0.5, 1.0, True), "wait"]


def test_lost_accuracy_raises_the_tracked_error(suite, monkeypatch):
    def single(scores, k, tau, want_grad):
        value, grad = logesp.logsumexp_k(scores, k, tau, method="fft", return_grad=True)
        return value, grad.astype(np.float32).astype(scores.dtype)

    track = suite("accuracy").Error().track_worst
    assert 1 <= track("F", "fft", 1.0, "float64") < 100
    substitute(suite, monkeypatch, functions={"F": single})
    assert track("F", "new", 1.0, "float64") > 1e6
    separate = suite("accuracy").Accuracy().track_error
    value, grad = (separate(name, "new", "ordinary", 1.0, "float64", (12, 5)) for name in ("value", "grad"))
    assert value < 100 < 1e6 < grad


def test_a_nan_and_an_exception_are_counted_and_are_no_number(suite, monkeypatch):
    def faulty(scores, k, tau, want_grad):
        if k == 40:
            raise ValueError
        value, grad = logesp.logsumexp_k(scores, k, tau, method="fft", return_grad=True)
        return np.where(np.arange(len(value)) == 0, np.nan, value), grad

    substitute(suite, monkeypatch, functions={"F": faulty})
    count = suite("accuracy").Failures().track_failures
    # There are three τ, two dtypes and three shapes, of six rows each.
    assert [count("value", "new", "ordinary", kind) for kind in FAILURES] == [0, 3 * 2 * 2, 3 * 2 * 6]
    assert count("grad", "new", "ordinary", "NaN") == 0
    assert suite("accuracy").Error().track_worst("F", "new", 1.0, "float64") < 100


def test_the_isolated_environment_has_the_dependencies():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = json.loads((ROOT / "asv.conf.json").read_text())["matrix"]["req"]
    # A package added to asv's matrix would start every series of the history anew.
    unused = {"rich", "beautifulsoup4", "msgspec", "joblib"}
    modules = ", ".join(
        f"asv_suite.{file.stem}" for file in (ROOT / "benchmarks/asv_suite").glob("[a-z]*.py")
    )
    script = (
        f"import sys; sys.modules.update(rich=None, bs4=None, msgspec=None, joblib=None); import {modules}"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "benchmarks", check=True)
    assert {re.split("[<>=]", each)[0] for each in needed} - set(listed) <= unused


def test_an_outside_function_is_named_by_the_environment(suite, monkeypatch):
    right, wrong = (
        f"{ROOT}/tests/suite/outside_functions.py:{name}" for name in ("honest", "float32_inside")
    )
    monkeypatch.setenv("LOGESP_BENCH_METHODS", f"{right},{wrong}")
    track = suite("accuracy").Error().track_worst
    assert track("F", right, 1.0, "float64") < 1024 < track("F", wrong, 1.0, "float64")
    prepare, skip = suite("points").prepare, suite("points").skip
    assert prepare("gradient", right, "2x10", 3, 1.0, "float32") is not skip
    values_only = right.replace("honest", "values_only")
    monkeypatch.setenv("LOGESP_BENCH_METHODS", f"{right},{values_only}")
    assert prepare("value", values_only, "2x10", 3, 1.0, "float32") is not skip
    assert prepare("gradient", values_only, "2x10", 3, 1.0, "float32") is skip
    assert prepare("loss", right, "2x10", 3, 1.0, "float32") is skip


def test_every_workload_on_a_cpu_is_timed(suite):
    names = suite("table").Time.params[0]
    assert len(set(names)) == sum(not workload.on_gpu for workload in WORKLOADS)
    value, grad = suite("workloads").warmed(names[0])()
    assert (value.shape, grad.sum(axis=1).round(3).tolist()) == ((256,), [5] * 256)


ON_AN_OLD_COMMIT = """
import importlib, pathlib, sys
import logesp
for file in pathlib.Path("asv_suite").glob("[a-z]*.py"):
    importlib.import_module(f"asv_suite.{file.stem}")
from asv_suite import accuracy, timings
point, timing = ("gradient", "fft", "32x1000", 5, 1.0, "float32"), timings.Temperature()
timing.setup(*point)
timing.time_call(*point)
print(logesp.__file__, accuracy.Error().track_worst("F", "fft", 1.0, "float64"))
"""


@pytest.mark.parametrize("release", ["a02121f", "098b724"])
def test_a_benchmark_and_an_error_run_on_each_release(release, tmp_path):
    archive = subprocess.run(["git", "archive", f"{release}:algorithms"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", ON_AN_OLD_COMMIT]
    output = subprocess.check_output(command, cwd=ROOT / "benchmarks", env=environment, text=True)
    library, error = output.rsplit(maxsplit=1)
    assert Path(library).is_relative_to(tmp_path)
    assert 1 <= float(error) < 32


def test_the_site_gives_each_sweep_an_axis_that_can_be_drawn(suite, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    site, benchmarks = importlib.import_module("benchmarks.asv_site"), {}
    for name in site.AXES:
        module, owner, _ = name.split(".")
        owner = getattr(suite(module), owner)
        benchmarks[name] = {
            "param_names": [*owner.param_names],
            "params": [[*map(repr, p)] for p in owner.params],
        }
    site.relabel({"benchmarks": benchmarks})
    for name, (_, new_name, _) in site.AXES.items():
        axes = dict(zip(benchmarks[name]["param_names"], benchmarks[name]["params"], strict=True))
        assert len(set(map(float, axes[new_name]))) == len(axes[new_name]) > 2
        assert axes["method"][:2] == ["'simd'", "'fft'"]
    assert benchmarks["timings.Temperature.time_call"]["params"][4] == ["0", "-1", "-3", "-6", "-12"]
