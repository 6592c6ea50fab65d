"""Find the function that ``module:function`` or ``path/to/file.py:function`` names."""

import importlib
import importlib.util
import os
import sys
import zlib
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from logesp_verify.support.usage import UsageError

SPECS = "module:function or path/to/file.py:function"


class LoadError(UsageError):
    """The function cannot be had. The message names it and gives the cause."""


def is_spec(name: str) -> bool:
    """Whether a name is meant for an outside function, and not for one of our methods."""
    return ":" in name or name.endswith(".py")


def load(spec: str) -> Callable[..., Any]:
    """Import the function into this process, or raise `LoadError`.

    A module is sought in the current folder too, and a file may import its neighbours and its package.

    Examples
    --------
    >>> load("math:sqrt")(4)
    2.0
    """
    source, _, name = spec.rpartition(":")
    if not (source and name):
        raise LoadError(f"{spec!r} names no function; write {SPECS}")
    is_file = source.endswith(".py") or "/" in source or os.sep in source
    if is_file and not (source.endswith(".py") and os.path.isfile(source)):
        raise LoadError(f"{spec}: there is no Python file {source!r}; write {SPECS}")
    try:
        module = _import_file(Path(source).resolve()) if is_file else _import_module(source)
    except (Exception, SystemExit) as error:
        raise LoadError(f"{spec}: importing {source} raised {type(error).__name__}: {error}") from error
    try:
        function: object = reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [key for key, item in vars(module).items() if callable(item) and not key.startswith("_")]
        offer = ", ".join(public[:12]) or "no function"
        raise LoadError(f"{spec}: {source} has no {name!r}; it has {offer}") from None
    if not callable(function):
        raise LoadError(f"{spec}: {name} is of type {type(function).__name__}, not a function")
    return function


def _import_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def package_root(file: Path) -> Path:
    """The folder from which the file's outermost package is imported; its own, if it is in none."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def _import_file(path: Path) -> ModuleType:
    # The file's own name may be taken, by a standard module or by a file in another folder.
    root = package_root(path)
    name = ".".join(
        [*path.parent.relative_to(root).parts, f"{path.stem}_{zlib.crc32(os.fsencode(path)):08x}"]
    )
    if name not in sys.modules:
        sys.path.append(str(root))
        _search_first(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
