"""The error for a request that cannot be met as written."""

import shlex
import sys
from collections.abc import Collection, Iterable


class UsageError(ValueError):
    """Its message is shown to the user as it is, and the exit status is 2."""


def needs_extra(who: str, package: str, extra: str) -> str:
    command = f'{shlex.quote(sys.executable)} -m pip install ".[{extra}]"'
    return f"{who} needs {package}; in a clone of logesp, run: {command}"


def check_order(k: int, n: int) -> None:
    if k > n:
        raise UsageError(f"--k {k} is more than the {n} scores in a row; choose k from 0 to {n}")


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(
                f"unknown method {name!r}; choose from {', '.join(known)}, "
                "or give module:function or path/to/file.py:function"
            )
