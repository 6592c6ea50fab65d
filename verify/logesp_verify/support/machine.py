"""Where a result was measured: hardware, versions and commit."""

import os
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NotRequired, TypedDict

import logesp


class Machine(TypedDict):
    cpu: str
    cores: int | None
    system: str
    python: str
    versions: dict[str, str]
    commit: str | None
    gpu: NotRequired[str]


def describe() -> Machine:
    needs = [package for method in logesp.methods() for package in method.needs]
    return {
        "cpu": _cpu(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "versions": _versions(["logesp", "numpy", "scipy", "mpmath", *needs]),
        "commit": _commit(),
    }


def _cpu() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _versions(packages: Iterable[str]) -> dict[str, str]:
    versions = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str | None:
    """Known only in a checkout. An installed copy may lie inside some other project's repository."""
    source_root = Path(__file__).resolve().parents[2]
    if source_root.name == "verify" and (source_root.parent / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            return checkout_commit(source_root.parent)
    return None


def checkout_commit(root: Path) -> str:
    """HEAD, with "-dirty" if a tracked file differs. The reports do not count: measuring rewrites them."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(
            ["git", *arguments], cwd=root, text=True, stderr=subprocess.DEVNULL, timeout=10
        ).strip()

    changes = git("status", "--porcelain", "--untracked-files=no", "--", ".", ":(exclude)reports")
    return git("rev-parse", "--short=12", "HEAD") + ("-dirty" if changes else "")
