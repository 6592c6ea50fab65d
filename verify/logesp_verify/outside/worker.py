"""The suite's end of a worker process, which is started again whenever it is lost."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from logesp_verify.judging.candidate import BadCall
from logesp_verify.outside.answers import Convention
from logesp_verify.outside.loading import LoadError
from logesp_verify.outside.protocol import Invocation, Reply

#: Importing, and the first call in a dtype, may compile; they get this many times the timeout.
COMPILE_FACTOR = 6


class Worker:
    def __init__(self, spec: str, convention: Convention) -> None:
        self.spec = spec
        self._convention, self._timeout = convention, convention.timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._dtypes_seen: set[str] = set()
        self._has_hung = False
        self._slowest = 0.0

    def start(self) -> None:
        """Raise `LoadError` if the function cannot be had."""
        seconds = max(COMPILE_FACTOR * self._timeout, 30)
        how = self._convention
        arguments = [self.spec, how.library, how.quantity.name, how.form, str(how.draw_seconds), str(seconds)]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "logesp_verify.outside.serve", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,  # so that its own children can be ended with it
        )
        try:
            fault = self._exchange(None, seconds).fault
        except BadCall as bad_call:
            fault = f"{self.spec}: on being imported, it {bad_call}"
        if fault:
            self.stop()
            raise LoadError(fault)

    def ask(self, invocation: Invocation) -> Reply:
        """Raise `BadCall` unless the function answers."""
        if self._process is None:
            self.start()
        dtype = invocation.arguments.scores.dtype.name
        may_compile = dtype not in self._dtypes_seen and not self._has_hung
        # A new worker has to compile again, which takes about as long as the slowest call so far.
        seconds = self._timeout * (COMPILE_FACTOR if may_compile else 1) + 2 * self._slowest
        seconds += 2 * self._convention.draw_seconds * self._convention.quantity.is_random
        reply = self._exchange(invocation, seconds)
        if reply.fault:
            raise BadCall(reply.fault, reply.symptom)
        if not invocation.is_trivial:
            self._dtypes_seen.add(dtype)
        self._slowest = max(self._slowest, reply.seconds)
        return reply

    def stop(self) -> None:
        if self._process is not None:
            process, self._process = self._process, None
            _kill(process)
            with suppress(OSError), self._stderr, process:  # closes the pipes, and waits
                pass

    def _exchange(self, invocation: Invocation | None, seconds: float) -> Reply:
        process, late = self._process, threading.Event()
        assert process
        assert process.stdin
        assert process.stdout

        def expire() -> None:
            late.set()
            _kill(process)

        alarm = threading.Timer(seconds, expire)
        alarm.daemon = True
        alarm.start()
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                if invocation is not None:
                    pickle.dump((invocation, seconds), process.stdin)
                    process.stdin.flush()
                reply: Reply = pickle.load(process.stdout)
                if not late.is_set():
                    return reply
            status = process.wait()
        finally:
            alarm.cancel()
        last_words = self._last_words()
        self.stop()
        if late.is_set():
            self._has_hung = True
            raise BadCall(f"gave no answer within {seconds:.2g} s (see --timeout)", "hang")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise BadCall(f"crashed the interpreter ({cause}){last_words}", "crash")

    def _last_words(self) -> str:
        size = self._stderr.seek(0, os.SEEK_END)
        self._stderr.seek(max(size - 200, 0))
        lines = self._stderr.read().decode(errors="replace").strip().splitlines()
        return f"; standard error ended with {lines[-1].strip()!r}" if lines else ""


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
