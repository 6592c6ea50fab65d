"""An asv environment that sees every package of the Python that runs asv.

So nothing is downloaded: the tracked code comes from asv's checkout of each commit, and it finds logesp and
its own dependencies where the user has installed them.
"""

import os
import site
import sysconfig
import venv
from pathlib import Path
from typing import Any

from asv.console import log
from asv.environment import Environment
from asv.util import ProcessError

from logesp_verify.gate.process import Launch, Worker


class Borrowed(Environment):  # type: ignore[misc]
    tool_name = "logesp"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._python, self._requirements = python, requirements
        self._benchmarks = Path(conf.benchmark_dir).resolve()
        self._faults: dict[str, str | None] = {}
        super().__init__(conf, python, requirements, tagged_env_vars)

    @classmethod
    def matches(cls, python: str) -> bool:
        return python == sysconfig.get_python_version()

    def create(self) -> None:
        super().create()
        # Written on every run, since asv may be run by another Python than last time. It is read last, by
        # its name, so that what a commit installs comes before what is borrowed.
        folders = [
            os.path.abspath(each) for each in os.environ.get("ASV_PYTHONPATH", "").split(os.pathsep) if each
        ]
        folders += [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
        own = sysconfig.get_path("purelib", "venv", {"base": self._path, "platbase": self._path})
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in folders)
        Path(own, "~borrowed.pth").write_text("".join(lines))

    def _setup(self) -> None:
        venv.create(self._path, symlinks=os.name != "nt")

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)

    def launch(self) -> Launch:
        """A worker gets the variables that asv gives a benchmark."""
        variables = os.environ | self._global_env_vars | {"PYTHONPATH": ""}
        python, seconds = self.find_executable("python"), self._default_benchmark_timeout
        return Launch(self._benchmarks, variables, python, seconds, self._build_root)

    def install(self, conf: Any, repo: Any, commit_hash: str) -> str | None:
        """Install the commit and try its code once. Return why it cannot be measured, if it cannot."""
        super().install_project(conf, repo, commit_hash)
        if commit_hash not in self._faults:
            with Worker(self.launch()) as worker:
                self._faults[commit_hash] = worker.ask("load")
        return self._faults[commit_hash]

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        """asv takes such a commit for one that does not build, and starts none of its benchmarks."""
        if fault := self.install(conf, repo, commit_hash):
            self._set_installed_commit_hash(None)
            log.error(f"Commit {commit_hash[:8]} cannot be measured: {fault}")
            raise ProcessError([fault], 1, "", "")
