"""One commit, installed as asv would install it, and all its figures but the times."""

import copy
import logging
import re
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from asv.config import Config
from asv.repo import get_repo
from asv.util import ProcessError, UserError

from logesp_verify.gate import callgrind, worker
from logesp_verify.gate.environment import Borrowed
from logesp_verify.gate.errors import Errors, Rows
from logesp_verify.gate.process import Worker
from logesp_verify.support.usage import UsageError


class Figures(NamedTuple):
    """By the name of a workload or a case. A string says why measuring it failed.

    ``seconds`` is one rough time of each workload that the commit takes.
    """

    seconds: dict[str, Any]
    instructions: dict[str, Any]
    memory: dict[str, Any]
    errors: dict[str, Errors | str]


def configuration() -> Any:
    """asv's, in the current folder."""
    advice = "run logesp track --method SPEC first, or go to the folder that it set up"
    logging.getLogger().setLevel(logging.CRITICAL)  # Or asv would log pages on what is told here in a line.
    try:
        conf = Config.load()
    except UserError as error:
        raise UsageError(f"{' '.join(str(error).split()).rstrip('.')}; {advice}") from None
    if not Path(conf.benchmark_dir, "tracked.py").exists():
        raise UsageError(f"the benchmarks in {conf.benchmark_dir} are not those of logesp track; {advice}")
    return conf


class Commit:
    def __init__(self, conf: Any, revision: str, folder: Path) -> None:
        """It will be installed in ``folder``."""
        self._conf, self._repo = copy.copy(conf), get_repo(conf)
        if not (
            found := self._git("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        ):
            advice = "; name the two commits apart, as BASE HEAD" if ".." in revision else ""
            raise UsageError(f"{revision!r} is not a commit of this repository{advice}")
        self._whole_hash = found
        self.hash, self._conf.env_dir = self._whole_hash[:12], str(folder)

    def _git(self, *arguments: str) -> str:
        return str(self._repo._run_git(list(arguments), valid_return_codes=None)).strip()

    def lacks_edits(self) -> bool:
        """Whether it is checked out, with changes that are not committed."""
        return self._git("rev-parse", "HEAD") == self._whole_hash and bool(
            self._git("status", "--porcelain", "-uno")
        )

    def install(self) -> None:
        environment = Borrowed(self._conf, sysconfig.get_python_version(), {}, {})
        environment.create()
        try:
            fault = environment.install(self._conf, self._repo, self._whole_hash)
        except ProcessError as error:
            last_words = (error.stderr or error.stdout).strip().rpartition("\n")[2]
            fault = f"{error}: {last_words}"
        except UserError as error:
            fault = str(error)
        if fault:
            raise UsageError(f"commit {self.hash} cannot be measured: {fault}")
        self.launch = environment.launch().setting(callgrind.repeatable_variables())

    def measure(self, pattern: re.Pattern[str]) -> Figures:
        """The instructions are left to be counted."""
        figures = Figures({}, {}, {}, {})
        with Worker(self.launch.setting(worker.MEMORY_ENVIRONMENT)) as process:
            workloads, cases = (filter(pattern.search, names) for names in process.ask("names"))
            for name in workloads:
                if (seconds := process.ask("time", name, 1)) is not None:
                    figures.seconds[name] = seconds
                if isinstance(seconds, float) and worker.CAN_MEASURE_MEMORY:
                    figures.memory[name] = process.ask("memory", name)
            for name in cases:
                if isinstance(errors := process.ask("errors", name), str):
                    figures.errors[name] = errors
                elif errors:
                    figures.errors[name] = {measure: Rows(*rows) for measure, rows in errors.items()}
        return figures

    def peaks(self, names: list[str]) -> dict[str, Any]:
        with Worker(self.launch.setting(worker.MEMORY_ENVIRONMENT)) as process:
            return {name: process.ask("memory", name) for name in names}
