"""The gate's end of a worker, which is started again whenever it is lost."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

#: The benchmarks are imported first, as by asv, since they set the threads and may choose the suite's copy.
_SCRIPT = """
import importlib, sys
sys.path.insert(0, sys.argv[1])
suite = importlib.import_module(sys.argv[2] + ".tracked").SUITE
from logesp_verify.gate.worker import serve
serve(suite)
"""
#: Once the code has hung, a job gets only so long, since many more may hang.
SECONDS_AFTER_HANG = 10.0


class Launch(NamedTuple):
    """How and in which folder to start a worker, and how long a job may take."""

    benchmarks: Path
    variables: Mapping[str, str]
    python: str = sys.executable
    seconds: float = 180.0
    folder: str | None = None

    def setting(self, variables: Mapping[str, str]) -> "Launch":
        return self._replace(variables={**self.variables, **variables})


class Worker:
    def __init__(self, launch: Launch, under: Sequence[str] = ()) -> None:
        """``under`` is a command that runs the interpreter."""
        folder = launch.benchmarks
        self._command = [*under, launch.python, "-P", "-c", _SCRIPT, str(folder.parent), folder.name]
        self._launch, self._seconds = launch, launch.seconds
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process:
            with suppress(OSError), self._stderr, self._process as process:
                self._process = None
                process.kill()

    def ask(self, job: str, *arguments: object) -> Any:
        """The answer of a method of `worker.Jobs`, or a line that says why there is none."""
        if self._process is None:
            self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._stderr}
            self._process = subprocess.Popen(
                self._command, env=self._launch.variables, cwd=self._launch.folder, text=True, **pipes
            )
        assert self._process.stdout
        with suppress(OSError):
            print(json.dumps([self._seconds, job, *arguments]), file=self._process.stdin, flush=True)
        if line := self._process.stdout.readline():
            answer = json.loads(line)
            return " ".join(answer.split()) if isinstance(answer, str) else answer
        with self:
            return self._cause_of_death(self._process.wait())

    def _cause_of_death(self, status: int) -> str:
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        self._stderr.seek(0)
        lines = self._stderr.read().strip().splitlines()
        if any(line.startswith("Timeout (") for line in lines):
            seconds, self._seconds = self._seconds, min(self._seconds, SECONDS_AFTER_HANG)
            return f"gave no answer within {seconds:g} s"
        cause = signal.strsignal(-status) if status < 0 else lines[-1] if lines else f"exit status {status}"
        return f"ended the interpreter: {cause}"
