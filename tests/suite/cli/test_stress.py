"""The commands as processes, in unfriendly surroundings."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from logesp_verify.support.processes import process_count

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits"),
    pytest.mark.usefixtures("private_folder"),
]

FUNCTIONS = Path(__file__).parents[1] / "outside_functions.py"
CACHED_CASES = "verify --method fft --family normal --n 300 --k 5 --tau 1 0.5 --dtype float64 --only F --json"


def start(command, *more, limit=""):
    logesp = [sys.executable, "-m", "logesp_verify", *command.split(), *more]
    return subprocess.Popen(
        ["sh", "-c", f'{limit}\nexec "$@"', "sh", *logesp],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


def finish(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return json.loads(out)


def test_ctrl_c_leaves_no_file_and_no_worker(monkeypatch, tmp_path_factory):
    # The reference may store an answer before the signal comes.
    monkeypatch.setenv("LOGESP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    process = start("verify --timeout 100 --out saved.json", f"--method={FUNCTIONS}:always_hangs")
    while not (marks := list(Path().glob("*.pid"))):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(timeout=60), process.returncode) == ("", "logesp: interrupted\n", 130)
    assert list(Path().iterdir()) == marks
    with pytest.raises(ProcessLookupError):
        os.kill(int(marks[0].stem), 0)


def test_two_runs_share_a_cache():
    first, second = map(finish, [start(CACHED_CASES), start(CACHED_CASES)])
    assert first["results"] == second["results"]
    assert {path.suffix for path in Path("cache").rglob("*") if path.is_file()} == {".exact"}


def test_no_writable_home_is_needed(monkeypatch):
    Path("file").touch()  # not even root can make a folder under it
    monkeypatch.setenv("HOME", str(Path("file/home").resolve()))
    monkeypatch.delenv("LOGESP_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert finish(start(CACHED_CASES))["status"] == "passed"


def test_a_file_may_be_larger_than_the_memory_allowed(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    np.lib.format.open_memmap("big.npy", "w+", np.float64, (2**18, 2**10))  # 2 GiB, sparse
    command = "verify --scores big.npy --method fft --tau 1 --rows 3 --json"
    assert finish(start(command, limit="ulimit -d 1000000"))["scores"]["total"] == 2**18
    unmappable = start(command, limit="ulimit -v 1500000")
    assert "ulimit -v" in unmappable.communicate(timeout=120)[1]
    assert unmappable.returncode == 2


@pytest.mark.skipif(process_count() == 1, reason="one core gets no workers")
def test_workers_ignore_the_working_folder_and_end_with_a_killed_parent():
    Path("random.py").write_text("raise SystemExit('the working folder was read')")
    script = """
import os, time
from logesp_verify.support.processes import shared
def task():
    print("started", flush=True)
    time.sleep(1e6)
next(shared([task, task]))
"""
    process = subprocess.Popen([sys.executable, "-P", "-c", script], stdout=subprocess.PIPE, text=True)
    assert [process.stdout.readline() for _ in range(2)] == ["started\n"] * 2
    process.kill()
    assert not process.communicate(timeout=600)[0]  # The pipe closes only when the workers have ended.


@pytest.mark.skipif(process_count() == 1, reason="one core gets no workers")
def test_abandoned_workers_leave_no_semaphore_half_removed():
    """The thread that feeds them is made slow, so that it always is the last to hold the semaphores."""
    script = """
import importlib, threading, time
from joblib.externals.loky.backend import queues
from logesp_verify.support.processes import shared
synchronize = importlib.import_module("joblib.externals.loky.backend.synchronize")
feed, unlink, unlinking = queues.Queue._feed, synchronize.sem_unlink, threading.Event()
def slow_feed(*arguments):
    feed(*arguments)
    time.sleep(0.1)
def slow_unlink(name):
    unlink(name)
    if threading.current_thread().daemon:
        unlinking.set()
        time.sleep(0.3)
queues.Queue._feed, synchronize.sem_unlink = slow_feed, slow_unlink
results = shared([int, lambda: time.sleep(1e6)])
next(results)
results.close()
unlinking.wait(2)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.skipif(process_count() == 1, reason="one core gets no workers")
def test_workers_that_are_kept_are_not_waited_for():
    script = """
from logesp_verify.support import processes
processes._FEEDER_SECONDS = None
list(processes.shared([int, int]))
results = processes.shared([int])
next(results)
results.close()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
