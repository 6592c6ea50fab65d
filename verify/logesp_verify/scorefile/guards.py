"""What the readers of binary formats share: a limit on memory, optional libraries, and damaged bytes."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from logesp_verify.scorefile.result import ScoreFileError, quoted
from logesp_verify.support.usage import needs_extra

#: For scores that cannot be mapped, and so are loaded.
MAX_LOADED_BYTES = 2**29


def check_size(what: str, size: int, fix: str = "save the scores as .npy, which has no limit") -> None:
    if size > MAX_LOADED_BYTES:
        raise ScoreFileError(
            f"{what} takes {size:,} bytes in memory, past the limit of {MAX_LOADED_BYTES >> 20} MiB; {fix}"
        )


def library(module: str, extra: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ScoreFileError(needs_extra(what, module.partition(".")[0], extra)) from None


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """On damaged bytes, the libraries raise a dozen unrelated types, and warn."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ScoreFileError, MemoryError):
        raise
    except Exception as error:
        if "allocate memory" in str(error):  # torch's and Rust's way to say so
            raise MemoryError from None
        raise ScoreFileError(
            f"{part} is truncated or damaged ({quoted(str(error))}); save or copy the file again"
        ) from None
