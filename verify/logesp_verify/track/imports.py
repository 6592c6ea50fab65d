"""Make all that is imported from a repository come from the commit that is measured.

Otherwise an editable install would supply the working tree, and an installed copy what the commit lacks.
"""

import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from logesp_verify.outside.loading import LoadError

_USUAL_ROOTS = ("src", "lib", "python")
_INSTALLED = {"site-packages", "dist-packages"}


class CommitImports:
    """An import hook. ``roots`` are the repository's folders that hold its top-level modules."""

    def __init__(self, working_tree: Path, checkout: Path, roots: Sequence[Path], is_project: bool) -> None:
        """The roots of a project, and of any that was installed from the repository, are the usual ones."""
        self._working_tree, self._checkout = working_tree, checkout
        is_project |= any((checkout / name).exists() for name in ("pyproject.toml", "setup.py"))
        projects = [Path()] * is_project + self._within(_sources_of_installs())
        usual = [project / name for project in projects for name in ("", *_USUAL_ROOTS)]
        usual = [root for root in usual if not (checkout / root / "__init__.py").exists()]
        self._roots = dict.fromkeys([*roots, *self._within(map(Path, sys.path)), *usual])
        # An install_command may have built the commit into asv's environment.
        self._built = (
            [Path(sysconfig.get_path("purelib"))] if Path(sys.prefix).resolve() == checkout.parent else []
        )

    def install(self) -> None:
        sys.path[:0] = [str(self._checkout / root) for root in self._roots]
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        spec = _find(name, [*self._built, *(self._checkout / root for root in self._roots)])
        if spec is None and _find(name, [self._working_tree / root for root in self._roots]):
            raise ModuleNotFoundError(f"the commit has no module {name}", name=name)
        return spec

    def check(self, exempt: Sequence[Path]) -> None:
        """Raise `LoadError` unless the repository's modules, but for the ``exempt``, are the commit's."""
        own = [self._checkout, *(folder.resolve() for folder in self._built)]
        files = _imported_from([self._working_tree, *own])
        files = [file for file in files if not any(map(file.is_relative_to, exempt))]
        for file in files:
            if self._is_in_working_tree(file) and not file.is_relative_to(self._checkout):
                raise LoadError(f"{file} was imported from the working tree, and not from the commit")
        if not any(file.is_relative_to(folder) for file in files for folder in own):
            raise LoadError(
                "the adapter imports nothing from the commit; it is imported in the commit's top folder, "
                "so it can put the folder of your package on sys.path"
            )

    def _within(self, paths: Iterable[Path]) -> list[Path]:
        resolved = map(Path.resolve, paths)
        return [path.relative_to(self._working_tree) for path in resolved if self._is_in_working_tree(path)]

    def _is_in_working_tree(self, path: Path) -> bool:
        """Environments and other clones may lie there too, and are no part of it."""
        if not path.is_relative_to(self._working_tree) or not _INSTALLED.isdisjoint(path.parts):
            return False
        between = [path, *path.parents][: len(path.parts) - len(self._working_tree.parts)]
        return not any((each / ".git").is_dir() or each == Path(sys.base_prefix) for each in between)


def _find(name: str, roots: Sequence[Path]) -> ModuleSpec | None:
    """A mere folder of that name does not count."""
    try:
        spec = PathFinder.find_spec(name, [os.path.join(root, *name.split(".")[:-1]) for root in roots])
    except KeyError:  # It found a folder, and the parent's name is taken by no package.
        return None
    return spec if spec and spec.origin else None


def _sources_of_installs() -> Iterator[Path]:
    """The folders that pip has installed packages from."""
    for distribution in metadata.distributions():
        url = urlparse(json.loads(distribution.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file":
            yield Path(url2pathname(url.path))


def _imported_from(folders: Sequence[Path]) -> list[Path]:
    """In strings, since pathlib would take half a second over torch's modules."""
    # Some modules compute their attributes, and some make up a name for their file.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    parts = [os.path.split(file) for file in files if isinstance(file, str) and os.path.isabs(file)]
    real, starts = cache(os.path.realpath), tuple(map(str, folders))
    return [Path(real(folder), name) for folder, name in parts if real(folder).startswith(starts)]
