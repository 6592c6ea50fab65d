"""Find the compiled library, and load it.

Its name has a hash of the kernels' sources, so a stale one is never found. A wheel brings it. In a checkout
whose kernels have been edited, it is built again.
"""

import ctypes
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from logesp._method import in_this_environment, is_installed
from logesp._methods.simd.batch import CPUS, DTYPES, ENTRIES, symbol

#: These run in Python, and are no part of the library.
_CALLERS = ("__init__.py", "half_blocks.py", "launch.py", "library.py", "regimes.py", "threads.py")
_SUFFIX = f"-{sys.platform}-{platform.machine()}.{'dll' if sys.platform == 'win32' else 'so'}"

#: Held while the library is built or loaded, and across a fork, so that no child inherits half of that.
_LOADING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
    )

Entry = Callable[[bytes, int], int]


def _sources(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_dir() and not each.name.startswith((".", "__pycache__")):
            yield from _sources(each)
        elif each.name.endswith(".py") and each.name not in _CALLERS and each.is_file():
            yield each.read_bytes()


def _name() -> str:
    package = resources.files("logesp")
    sources = (package / "_margin.py").read_bytes(), *_sources(package / "_methods" / "simd")
    return f"kernels-{hashlib.sha256(b''.join(sources)).hexdigest()[:16]}{_SUFFIX}"


def current() -> Traversable:
    """The library of these sources, which is built if there is none yet."""
    folder = resources.files("logesp") / "_methods" / "simd"
    if not (folder / "batch.py").is_file():  # Only bytecode is installed, which nobody edits.
        return next((each for each in folder.iterdir() if each.name.endswith(_SUFFIX)), folder / "kernels")
    if (found := folder / _name()).is_file():
        return found
    if not is_installed("numba"):
        command = in_this_environment("pip install .")
        raise OSError(f"there is none for these sources; in a clone of logesp, run: {command}")
    if isinstance(found, Path) and os.access(found.parent, os.W_OK):
        _build(found)
        for stale in {*found.parent.glob(f"kernels-*{_SUFFIX}")} - {found}:
            with suppress(OSError):  # On Windows another process may be holding it.
                stale.unlink()
        return found
    import platformdirs

    if not (cached := platformdirs.user_cache_path("logesp", ensure_exists=True) / found.name).exists():
        _build(cached)
    return cached


def _build(target: Path) -> None:
    """By another process, since Numba must be set up before it is imported."""
    print("logesp: compiling the CPU kernels, which takes a minute or two", file=sys.stderr)
    root = os.path.dirname(sys.modules["logesp"].__path__[0])
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([root, *sys.path])}
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        unfinished = Path(folder, target.name)
        command = [sys.executable, "-P", "-m", f"{__package__}.build", str(unfinished)]
        if subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, stdout=2).returncode:
            raise OSError("building it failed, as printed above")
        if _name() != target.name:
            raise OSError("a kernel was edited while it was being built")
        unfinished.replace(target)


def _opened(file: Traversable) -> ctypes.CDLL:
    if isinstance(file, Path) or not hasattr(os, "memfd_create"):
        with resources.as_file(file) as path:
            return ctypes.CDLL(str(path))
    # From a zip it goes to memory, so that no folder need be writable. The loader knows it by this number.
    with open(os.memfd_create(file.name), "wb", closefd=False) as memory:
        memory.write(file.read_bytes())
        memory.flush()
        return ctypes.CDLL(f"/proc/self/fd/{memory.fileno()}")


@cache
def entries() -> dict[tuple[str, str], Entry]:
    """By name and dtype, for this CPU. Each takes a packed `Batch` and a header's size, without the GIL."""
    with _LOADING:
        library = _opened(current())
    cpu = next(cpu for cpu, needs in CPUS.items() if all(map(__cpu_features__.get, needs)))
    return {(entry, dtype): library[symbol(entry, dtype, cpu)] for entry in ENTRIES for dtype in DTYPES}
