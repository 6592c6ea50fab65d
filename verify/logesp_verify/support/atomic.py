"""Write a file so that a reader finds the old contents or the new, never a part."""

import os
import secrets
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], data: bytes | str) -> None:
    """Replace `path` with `data`, text as UTF-8. The folder must exist.

    An error or Ctrl-C leaves the old file as it was, and no temporary file.
    """
    content = data.encode() if isinstance(data, str) else data
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))  # write through a symbolic link, as open() does
    # Beside the target, because a rename is atomic only within one file system.
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # name the caller's file
    finally:
        if os.path.exists(temporary):
            temporary.unlink()
