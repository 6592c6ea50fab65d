"""Write asv's configuration and the benchmarks into a user's repository, and try them."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from logesp_verify.gate.commit import Commit, configuration
from logesp_verify.gate.process import Launch, Worker
from logesp_verify.judging.quantities import LOSS
from logesp_verify.outside.function import Convention
from logesp_verify.outside.loading import SPECS
from logesp_verify.support.documents import Document
from logesp_verify.support.usage import UsageError

FOLDER = "logesp_benchmarks"
#: A call that fails, but not for want of a file or a package. The user may yet set up what it needs.
_OWN_EXCEPTION = re.compile("it raised (?!ImportError|ModuleNotFoundError|FileNotFoundError)")
BENCHMARKS = '''"""Benchmarks for asv and ``logesp compare``, written by ``logesp track``."""

import os

# One thread, set before any library reads it, so that timings repeat.
for library in ("LOGESP", "OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{{library}}_NUM_THREADS", "1")

from logesp_verify.track.benchmarks import benchmarks  # noqa: E402

globals().update(benchmarks(__file__, {method!a}, {options}))
'''
WORKFLOW = """\
on: pull_request
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {{fetch-depth: 2}}
      - uses: actions/setup-python@v5
        with: {{python-version: "{python}"}}
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: pip install -r requirements.txt  # logesp[bench], and what your function needs
      - run: logesp compare HEAD^1 --summary "$GITHUB_STEP_SUMMARY"
        working-directory: {folder}
"""


class TrackDocument(Document, tag="track"):
    """docs/tracking.md describes each field."""

    files: list[str]
    committed: bool
    notes: list[str]
    workflow: str


def set_up(folder: Path, spec: str, convention: Convention, is_adapter: bool = False) -> TrackDocument:
    """Nothing is overwritten, and nothing is left behind unless the function runs."""
    place = folder.resolve()
    existing = next(each for each in (place, *place.parents) if each.exists())
    if not existing.is_dir():
        raise UsageError(f"{existing} is not a folder; name a folder of the repository, or a new one in it")
    try:
        top = Path(_git(existing, "rev-parse", "--show-toplevel")).resolve()
    except subprocess.CalledProcessError:
        raise UsageError(f"{folder} is not in a git repository; run git init there, and commit") from None
    for taken in (folder / name for name in ("asv.conf.json", "asv.conf.jsonc", FOLDER)):
        if os.path.lexists(taken):
            raise UsageError(f"{taken} exists, and is not overwritten; remove it, or name a new subfolder")
    root, file, method = _locate(spec, place, top, is_adapter)
    committed = file.is_relative_to(top) and not _git(
        top, "status", "--porcelain", "--ignored", "--", str(file)
    )

    settings = {
        "version": 1,
        "project": top.name,
        "repo": Path(os.path.relpath(top, place)).as_posix(),
        "branches": ["HEAD"],
        "benchmark_dir": FOLDER,
        **{f"{name}_dir": f".asv/{name}" for name in ("env", "results", "html")},
        "plugins": [".logesp_verify.track.plugin"],
        "environment_type": "logesp",
        **{f"{step}_command": [] for step in ("build", "install", "uninstall")},
        "default_benchmark_timeout": 180,
    }
    chosen = {"root": root.as_posix(), "torch": convention.torch, "loss": convention.quantity is LOSS}
    chosen |= {"form": convention.form, "adapter": is_adapter}
    options = ", ".join(f"{name}={value!a}" for name, value in chosen.items())
    files = {
        folder / "asv.conf.json": json.dumps(settings, indent=4) + "\n",
        folder / FOLDER / "__init__.py": "",
        folder / FOLDER / "tracked.py": BENCHMARKS.format(method=method, options=options),
    }
    with _removed_on_failure(place, existing):
        (folder / FOLDER).mkdir(parents=True)
        for path, text in files.items():
            path.write_text(text)
        with chdir(place):
            notes = list(_trial(top, spec, committed or is_adapter))
    own = json.dumps(place.relative_to(top).as_posix())
    workflow = WORKFLOW.format(python=sysconfig.get_python_version(), folder=own)
    return TrackDocument(list(map(str, files)), committed, notes, workflow)


@contextmanager
def _removed_on_failure(folder: Path, existing: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        (folder / "asv.conf.json").unlink(missing_ok=True)
        first_new = FOLDER if folder == existing else folder.relative_to(existing).parts[0]
        shutil.rmtree(existing / first_new, ignore_errors=True)
        raise


def _trial(top: Path, spec: str, should_run_at_head: bool) -> Iterator[str]:
    """Run the function as asv will. Yield what the user has yet to do, and raise if it cannot be measured."""
    if not should_run_at_head:
        with Worker(Launch(Path(FOLDER).resolve(), os.environ)) as worker:
            if (fault := worker.ask("load")) and not _OWN_EXCEPTION.search(fault):
                raise UsageError(f"{spec}: {fault}")
        yield "The function's file has changes that are not committed, and only commits are measured."
    try:
        with tempfile.TemporaryDirectory() as temporary:
            Commit(configuration(), "HEAD", Path(temporary)).install()
    except UsageError as fault:
        missing = _uncommitted_file(top, str(fault))
        if missing and missing.endswith(tuple(EXTENSION_SUFFIXES)):
            yield f"Each commit needs its own {missing}: build it by install_command in asv.conf.json."
        elif should_run_at_head and not _OWN_EXCEPTION.search(str(fault)):
            advice = (
                f"; {missing} is not in git, so commit it, or have an --adapter make it" if missing else ""
            )
            raise UsageError(f"{fault}{advice}") from None
        else:
            yield f"As yet, {fault}"


def _uncommitted_file(top: Path, message: str) -> str | None:
    """A file that the message names, and that only the working tree has."""
    entries = _git(top, "status", "--porcelain", "-z", "--ignored").split("\0")
    files = [
        entry[3:] for entry in entries if entry.startswith(("??", "!!", "A")) and not entry.endswith("/")
    ]
    words = re.findall(r"\w+", message.rpartition("Error")[2])
    return next((file for file in files if Path(file).name.partition(".")[0] in words), None)


def _locate(spec: str, folder: Path, top: Path, is_adapter: bool) -> tuple[Path, Path, str]:
    """The repository's folder to import from, the function's file, and the spec from that folder."""
    source, _, name = spec.rpartition(":")
    if not (source and name):
        raise UsageError(f"{spec!r} names no function of yours; write {SPECS}")
    if source.endswith(".py"):
        paths = [
            path for start in (folder, Path.cwd(), top) if (path := (start / source).resolve()).is_file()
        ]
        for path in paths:
            if path.is_relative_to(top):
                return Path(), path, f"{path.relative_to(top).as_posix()}:{name}"
            if is_adapter:
                return Path(), path, f"{path.as_posix()}:{name}"
        advice = "; if it is glue that calls your code, give --adapter" if paths else ""
        raise UsageError(f"{spec}: the repository {top} has no file {source}{advice}")
    module = source.replace(".", "/")
    listed = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    for found in sorted(listed, key=lambda found: found.count("/")):
        for ending in (f"/{module}.py", f"/{module}/__init__.py"):
            if f"/{found}".endswith(ending):
                return (
                    Path(f"./{found}".removesuffix(ending)),
                    top / found,
                    f"{found}:{name}" if is_adapter else spec,
                )
    raise UsageError(f"{spec}: the repository {top} has no module {source}; write {SPECS}")


def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(
        subprocess.check_output(["git", *arguments], cwd=folder, stderr=subprocess.PIPE)
    ).strip()
