"""One commit's library, unpacked beside the working tree and measured by this tree's benchmarks."""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.asv_suite import ROOT, callgrind, worker
from logesp_verify.support.usage import UsageError

#: Kept between runs, for the kernels that were compiled there.
FOLDER = ROOT / ".asv" / "gate"


class Figures(NamedTuple):
    """By the name of a workload or an error's point. A string is the error that measuring it raised."""

    runs: dict[str, Any]
    instructions: dict[str, Any]
    memory: dict[str, Any]
    errors: dict[str, Any]


class Commit:
    def __init__(self, revision: str) -> None:
        try:
            self.hash = _git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode()[
                :12
            ]
        except subprocess.CalledProcessError:
            raise UsageError(f"{revision!r} is not a commit of this repository") from None
        # Named by content, so that commits with one library share its compiled kernels.
        try:
            tree = _git("rev-parse", f"{self.hash}:algorithms").decode().strip()
        except subprocess.CalledProcessError:
            raise UsageError(f"commit {self.hash} has no library in algorithms/") from None
        folder = FOLDER / tree
        if not folder.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            unpacked = Path(tempfile.mkdtemp(dir=FOLDER))
            with tarfile.open(fileobj=io.BytesIO(_git("archive", tree))) as archive:
                archive.extractall(unpacked, filter="data")
            unpacked.rename(folder)
        self.environment = callgrind.repeatable_environment() | {"PYTHONPATH": str(folder)}

    def measure(self, pattern: str, with_counts: bool) -> Figures:
        """Everything but the times. The first step compiles."""
        runs = callgrind.run_worker("compile", pattern, self.environment)
        instructions = callgrind.count(pattern, self.environment) if with_counts and runs else {}
        memory = {}
        if worker.CAN_MEASURE_MEMORY:
            memory = callgrind.run_worker("memory", pattern, self.environment | worker.MEMORY_ENVIRONMENT)
        return Figures(runs, instructions, memory, callgrind.run_worker("errors", pattern, self.environment))


def _git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, stderr=subprocess.DEVNULL)
