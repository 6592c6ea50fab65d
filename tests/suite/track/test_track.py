"""``logesp track`` in temporary repositories, followed by plain asv commands."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from logesp_verify.cli import main

pytestmark = [
    pytest.mark.skipif(not shutil.which("git"), reason="needs git"),
    pytest.mark.usefixtures("private_folder"),
]

#: Its calls take a known time on a clock of its own, so that no test depends on the real one.
VALUES_ONLY = """
import time
import logesp

def f(scores, k, tau):
    time.ticks += {cost}
    return logesp.logsumexp_k(scores, k, tau * {error}, method="divide_conquer")
"""
FAKE_CLOCK = """
import time
time.ticks = 0.0
time.process_time = lambda *unused: time.ticks
"""
TORCH_LOSS = """
import logesp

def loss(scores, labels, k, tau, alpha):
    return logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method="torch")
"""


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    git("add", name)
    git("commit", "-qm", name)
    return git("rev-parse", "HEAD")


@pytest.fixture
def asv(tmp_path):
    git("init", "-qb", "trunk")

    def run(*arguments, cwd="."):
        environment = os.environ | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
        options = {"env": environment, "cwd": cwd, "capture_output": True, "text": True}
        if not (tmp_path / ".asv-machine.json").exists():
            subprocess.run([sys.executable, "-m", "asv", "machine", "--yes"], **options, check=True)
        return subprocess.run([sys.executable, "-m", "asv", *arguments], **options)

    return run


def results(commit_hash, folder="."):
    (file,) = Path(folder, ".asv/results").glob(f"*/{commit_hash[:8]}-*.json")
    return {name: columns[0] for name, columns in json.loads(file.read_text())["results"].items()}


def test_one_loose_file_is_followed_from_commit_to_commit(asv):
    first = commit("mine.py", VALUES_ONLY.format(cost=1e-3, error=1))
    assert main(["track", "--method", "mine.py:f"]) == 0
    Path("logesp_benchmarks/__init__.py").write_text(FAKE_CLOCK)
    slower = commit("mine.py", VALUES_ONLY.format(cost=3e-3, error=1))
    wrong = commit("mine.py", VALUES_ONLY.format(cost=3e-3, error=1.001))
    only = ["--bench", "Classes|Error"]

    run = asv("continuous", first, slower, *only)
    worse = [line for line in run.stdout.splitlines() if line.startswith("| +")]
    assert (run.returncode, len(worse)) == (1, 4), run.stdout + run.stderr
    assert all("time_call('value'" in line and " 3 " in line.replace(".00", "") for line in worse)

    assert asv("run", *only).returncode == 0
    assert results(first)["tracked.Classes.time_call"][0] == pytest.approx(1e-3)
    assert json.dumps(results(wrong)["tracked.Classes.time_call"][4:]) == "[NaN, NaN, NaN, NaN]"
    assert (
        max(results(slower)["tracked.Error.track_worst"])
        == 32
        < results(wrong)["tracked.Error.track_worst"][0]
    )

    assert asv("run", "--python=same", "--quick", "--bench", "Error").returncode == 0
    assert asv("publish").returncode == 0
    index = json.loads(Path(".asv/html/index.json").read_text())
    assert {first, slower, wrong} <= set(index["revision_to_hash"].values())


def test_a_function_of_weights_is_tracked_in_its_own_form(asv):
    source = "import numpy as np\ndef f(w, k):\n    return [{} * np.poly(-row.astype(float))[k] for row in w]"
    right = commit("mine.py", source.format(1))
    assert main(["track", "--method", "mine.py:f", "--form", "weights"]) == 0
    wrong = commit("mine.py", source.format(1.01))
    run = asv("run", "ALL", "--bench", "Error")
    assert run.returncode == 0, run.stdout + run.stderr
    assert results(right)["tracked.Error.track_worst"][0] == 32
    assert results(wrong)["tracked.Error.track_worst"][0] > 32


def test_a_torch_loss_in_a_package_is_tracked_from_a_subfolder(asv):
    head = commit("src/mine/ops.py", TORCH_LOSS)
    Path("perf").mkdir()
    assert main(["track", "--method", "mine.ops:loss", "--torch", "--loss", "perf"]) == 0
    Path("src/mine/ops.py").write_text("raise SystemExit('the working tree was read')")
    run = asv("run", "--quick", "--show-stderr", "--bench", "Order", cwd="perf")
    assert run.returncode == 0, run.stdout + run.stderr
    # --quick saves nothing, so the figures are read from the screen.
    assert head[:8] in run.stdout
    assert ("gradient" in run.stdout, "n/a" in run.stdout, "failed" in run.stdout) == (True, False, False)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--method mine.py:f taken", "is not overwritten"),
        ("--method mine.py:g", "has no 'g'"),
        ("--method other.py:f", "has no file other.py"),
        ("--method json:loads", "has no module json"),
        ("--method simd", "names no function"),
        ("--method mine.py:f nowhere", "not a folder"),
    ],
)
def test_a_refusal_writes_nothing(options, hint, capfd):
    git("init", "-q")
    commit("mine.py", "def f(): pass")
    commit("taken/asv.conf.json", "mine")
    assert main(["track", *options.split()]) == 2
    assert hint in capfd.readouterr().err
    assert git("status", "--porcelain", "--", ".", ":!*__pycache__*") == ""


def test_outside_a_repository(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert main(["track", "--method", "mine.py:f"]) == 2
    assert "git init" in capfd.readouterr().err
