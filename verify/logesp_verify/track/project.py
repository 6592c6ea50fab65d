"""Write asv's configuration and the benchmarks into a user's repository."""

import json
import os
import subprocess
from contextlib import chdir
from pathlib import Path

from logesp_verify.judging.quantities import LOSS
from logesp_verify.outside.function import Convention, in_worker
from logesp_verify.outside.loading import SPECS
from logesp_verify.support.documents import Document
from logesp_verify.support.usage import UsageError

FOLDER = "logesp_benchmarks"
BENCHMARKS = '''"""asv benchmarks of time and error, written by ``logesp track``."""

import os

# One thread, set before any library reads it, so that timings repeat.
for library in ("LOGESP", "OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{{library}}_NUM_THREADS", "1")

from logesp_verify.track.benchmarks import benchmarks  # noqa: E402

globals().update(benchmarks(__file__, {method!a}, root={root!a}, torch={torch}, loss={loss}, form={form!a}))
'''


class TrackDocument(Document, tag="track"):
    """The files written, and whether the function's file is committed as it stands."""

    files: list[str]
    committed: bool


def set_up(folder: Path, spec: str, convention: Convention) -> TrackDocument:
    """Nothing is overwritten, and nothing is written unless the function loads."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name the repository in which the function lies")
    try:
        top = Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()
    except subprocess.CalledProcessError:
        raise UsageError(f"{folder} is not in a git repository; run git init there, and commit") from None
    for taken in (folder / name for name in ("asv.conf.json", "asv.conf.jsonc", FOLDER)):
        if os.path.lexists(taken):
            raise UsageError(f"{taken} exists, and is not overwritten; remove it, or name a new subfolder")
    root, file, method = _locate(spec, folder.resolve(), top)
    with chdir(top / root), in_worker(method, convention):
        pass  # It loads.

    configuration = {
        "version": 1,
        "project": top.name,
        "repo": Path(os.path.relpath(top, folder.resolve())).as_posix(),
        "branches": [_git(folder, "branch", "--show-current") or "HEAD"],
        "benchmark_dir": FOLDER,
        **{f"{name}_dir": f".asv/{name}" for name in ("env", "results", "html")},
        "plugins": [".logesp_verify.track.plugin"],
        "environment_type": "logesp",
        **{f"{step}_command": [] for step in ("build", "install", "uninstall")},
        "default_benchmark_timeout": 180,
    }
    arguments = {"torch": convention.torch, "loss": convention.quantity is LOSS, "form": convention.form}
    files = {
        folder / "asv.conf.json": json.dumps(configuration, indent=4) + "\n",
        folder / FOLDER / "__init__.py": "",
        folder / FOLDER / "tracked.py": BENCHMARKS.format(method=method, root=root.as_posix(), **arguments),
    }
    (folder / FOLDER).mkdir()
    for path, text in files.items():
        path.write_text(text)
    changes = _git(top, "status", "--porcelain", "--ignored", "--", str(file))
    return TrackDocument(list(map(str, files)), committed=not changes)


def _locate(spec: str, folder: Path, top: Path) -> tuple[Path, Path, str]:
    """The repository's folder to import from, the function's file, and the spec from that folder."""
    source, _, name = spec.rpartition(":")
    if not (source and name):
        raise UsageError(f"{spec!r} names no function of yours; write {SPECS}")
    if source.endswith(".py"):
        paths = [(start / source).resolve() for start in (folder, Path.cwd(), top)]
        file = next((path for path in paths if path.is_file() and path.is_relative_to(top)), None)
        if file is None:
            raise UsageError(f"{spec}: the repository {top} has no file {source}")
        return Path(), file, f"{file.relative_to(top).as_posix()}:{name}"
    module = source.replace(".", "/")
    listed = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    for path in sorted(listed, key=lambda path: path.count("/")):
        for ending in (f"/{module}.py", f"/{module}/__init__.py"):
            if f"/{path}".endswith(ending):
                return Path(f"./{path}".removesuffix(ending)), top / path, spec
    raise UsageError(f"{spec}: the repository {top} has no module {source}; write {SPECS}")


def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(
        subprocess.check_output(["git", *arguments], cwd=folder, stderr=subprocess.PIPE)
    ).strip()
