"""NumPy's .npy and .npz files, and the choice among named arrays. Nothing here is unpickled."""

import errno
import math
import os
import zipfile
from collections.abc import Callable
from typing import IO, Any, BinaryIO, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from logesp_verify.scorefile.columns import Table, locate, without
from logesp_verify.scorefile.guards import blaming, check_size
from logesp_verify.scorefile.result import Options, ScoreFileError, listed, quoted

UNUSABLE_KINDS = {
    "b": "booleans",
    "c": "complex numbers",
    "O": "Python objects, which are never unpickled",
    "S": "text",
    "U": "text",
    "V": "records or raw bytes, which is how NumPy saves bfloat16 and float8",
}


def read_npy(file: BinaryIO, options: Options) -> Table:
    with blaming("the .npy header"):
        shape, order, dtype = _read_header(file, os.fstat(file.fileno()).st_size)
    if order == "F" and sum(length > 1 for length in shape[:-1]) > 1:
        raise ScoreFileError(
            f"shape {shape} in Fortran order cannot be taken as rows without copying the whole file; "
            "save numpy.ascontiguousarray(scores)"
        )
    try:
        array = np.memmap(file, dtype, "r", offset=file.tell(), shape=shape, order=order)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise ScoreFileError(
            "too large for the limit on address space; raise ulimit -v, or cap memory with ulimit -d"
        ) from None
    return _as_table(array, ".npy, memory-mapped", options.label_column)


def read_npz(file: BinaryIO, options: Options) -> Table:
    def load(key: str) -> NDArray[Any]:
        size = archive.getinfo(f"{key}.npy").file_size
        check_size(f"array {quoted(key)}", size)
        with archive.open(f"{key}.npy") as member:
            shape, order, dtype = _read_header(member, size)
            return np.frombuffer(member.read(size), dtype).reshape(shape, order=order)

    with blaming("the .npz archive"), zipfile.ZipFile(file) as archive:
        keys = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        if not keys:
            raise ScoreFileError("the zip archive holds no NumPy array; unpack it and name the score file")
        return read_named(keys, load, ".npz", options)


def read_named(keys: list[str], load: Callable[[str], NDArray[Any]], source: str, options: Options) -> Table:
    """Load the array of scores, and that of labels if ``--labels`` names one. No other is touched."""
    column = options.label_column
    is_apart = column in keys and len(keys) > 1 and column != options.key
    if column and not is_apart and not column.lstrip("+-").isdecimal():
        raise ScoreFileError(
            f"--labels {quoted(column)} is neither the position of a column nor an array beside the scores; "
            f"the file holds {listed(keys) if any(keys) else 'one tensor'}"
        )
    key = choose([key for key in keys if not (is_apart and key == column)], options.key)
    array = load(key)
    _check_form(array.shape, array.dtype)
    source += f", array {quoted(key)}" if key else ""
    if column is None or not is_apart:
        return _as_table(array, source, column)
    table, labels = _as_table(array, source, None), load(column)
    if labels.squeeze().shape != tuple(length for length in array.shape[:-1] if length > 1):
        raise ScoreFileError(
            f"--labels: {quoted(column)} has shape {labels.shape}, but scores of shape {array.shape} "
            f"need one label a row, of shape {array.shape[:-1]}"
        )
    return table._replace(labels=labels.ravel(), notes=[*table.notes, f"labels from array {quoted(column)}"])


def choose(keys: list[str], key: str | None) -> str:
    if not keys:
        raise ScoreFileError("the file holds no array; save the scores as one")
    if key is None and len(keys) > 1:
        raise ScoreFileError(f"holds {len(keys)} arrays ({listed(keys)}); choose one with --key NAME")
    if key is not None and key not in keys:
        fix = "leave out --key" if keys == [""] else f"--key may be {listed(keys)}"
        raise ScoreFileError(f"holds no array {key!r}; {fix}")
    return keys[0] if key is None else key


def _read_header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype[Any]]:
    """Read the header of an array of real numbers that fills the rest of ``size`` bytes exactly."""
    # Version 3 differs from 2 only in how the field names of records are encoded.
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    _check_form(shape, dtype)
    needed, found = math.prod(shape) * dtype.itemsize, size - file.tell()
    if found < needed:
        raise ScoreFileError(
            f"truncated: shape {shape} of {dtype.name} takes {needed:,} bytes, and there are {found:,}; "
            "save or copy the file again"
        )
    if found > needed:
        raise ScoreFileError(
            f"{found - needed:,} bytes follow the array of shape {shape}; save one array to a file"
        )
    return tuple(map(int, shape)), "F" if fortran else "C", dtype


def _check_form(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiu":
        what = UNUSABLE_KINDS.get(dtype.kind, dtype.name)
        raise ScoreFileError(f"the array holds {what}; save it as float32, float64 or integers")
    if not shape or min(shape) < 1:
        raise ScoreFileError(f"the array has shape {shape}, so no row of scores; save at least one")


def _as_table(array: NDArray[Any], source: str, column: str | None) -> Table:
    rows = array.reshape(-1, array.shape[-1])
    notes = [] if array.ndim == 2 else [f"stored with shape {array.shape}"]
    position = locate(column, None, rows.shape[1])
    notes += [] if position is None else [f"labels from position {position}"]
    if position not in (None, 0, rows.shape[1] - 1):
        check_size(
            "a copy without that column", rows.nbytes, "save the labels as the first or the last column"
        )
    scores, labels = without(rows, position), None if position is None else rows[:, position]
    shape = (*array.shape[:-1], scores.shape[1])
    return Table(scores, source, notes, label_position=position, labels=labels, stored=shape)
