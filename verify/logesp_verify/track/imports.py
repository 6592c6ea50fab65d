"""Make all that is imported from a repository come from the commit that is measured.

Otherwise an editable install would supply the working tree, and an installed copy what the commit lacks.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from logesp_verify.outside.loading import LoadError

_INSTALLED = {"site-packages", "dist-packages"}


class CommitImports:
    """An import hook. ``roots`` are the repository's folders that hold its top-level modules."""

    def __init__(self, working_tree: Path, checkout: Path, roots: Sequence[Path]) -> None:
        self._working_tree, self._checkout = working_tree, checkout
        editable = [path for path in map(Path, sys.path) if self._is_in_working_tree(path.resolve())]
        self._roots = dict.fromkeys(
            [*roots, *(path.resolve().relative_to(working_tree) for path in editable)]
        )

    def install(self) -> None:
        sys.path[:0] = [str(self._checkout / root) for root in self._roots]
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        if (spec := self._find(name, self._checkout)) is None and self._find(name, self._working_tree):
            raise ModuleNotFoundError(f"the commit has no module {name}", name=name)
        return spec

    def _find(self, name: str, tree: Path) -> ModuleSpec | None:
        """A mere folder of that name does not count."""
        folders = [os.path.join(tree, root, *name.split(".")[:-1]) for root in self._roots]
        try:
            spec = PathFinder.find_spec(name, folders)
        except KeyError:  # It found a folder, and the parent's name is taken by no package.
            return None
        return spec if spec and spec.origin else None

    def check(self, exempt: Sequence[Path]) -> None:
        """Raise `LoadError` unless the repository's modules, but for the ``exempt``, are the commit's."""
        files = [file for file in _imported_files() if not any(map(file.is_relative_to, exempt))]
        for file in files:
            if self._is_in_working_tree(file) and not file.is_relative_to(self._checkout):
                raise LoadError(f"{file} was imported from the working tree, and not from the commit")
        if not any(
            file.is_relative_to(self._checkout) and _INSTALLED.isdisjoint(file.parts) for file in files
        ):
            raise LoadError(
                "the adapter imports nothing from the commit; it is imported in the commit's top folder, "
                "so it can put the folder of your package on sys.path"
            )

    def _is_in_working_tree(self, path: Path) -> bool:
        """Environments and other clones may lie there too, and are no part of it."""
        if not path.is_relative_to(self._working_tree) or not _INSTALLED.isdisjoint(path.parts):
            return False
        between = [path, *path.parents][: len(path.parts) - len(self._working_tree.parts)]
        return not any((each / ".git").is_dir() or each == Path(sys.base_prefix) for each in between)


def _imported_files() -> Iterator[Path]:
    for module in list(sys.modules.values()):
        # Some modules compute their attributes, and some make up a name for their file.
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.isabs(file):
            yield Path(os.path.realpath(file))
