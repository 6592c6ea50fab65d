"""The error for a request that cannot be met as written."""

from collections.abc import Collection, Iterable


class UsageError(ValueError):
    """Its message is shown to the user as it is, and the exit status is 2."""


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
