"""An asv environment that sees every package of the Python that runs asv.

So nothing is downloaded or built: the tracked function is read from asv's checkout of each commit, and it
finds logesp and its own dependencies where the user has installed them.
"""

import os
import site
import sysconfig
import venv
from pathlib import Path
from typing import Any

from asv.environment import Environment


class Borrowed(Environment):  # type: ignore[misc]
    tool_name = "logesp"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._python, self._requirements = python, requirements
        super().__init__(conf, python, requirements, tagged_env_vars)

    @classmethod
    def matches(cls, python: str) -> bool:
        return python == sysconfig.get_python_version()

    def create(self) -> None:
        super().create()
        # Written on every run, since asv may be run by another Python than last time.
        folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
        own = sysconfig.get_path("purelib", "venv", {"base": self._path, "platbase": self._path})
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in folders)
        Path(own, "borrowed.pth").write_text("".join(lines))

    def _setup(self) -> None:
        venv.create(self._path, symlinks=os.name != "nt")

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)
