"""Tell a file's format from its first bytes, hand it to that format's reader, and describe what was found."""

import os
import zipfile
from collections.abc import Callable
from typing import BinaryIO

from logesp_verify.scorefile.arrays import read_npy, read_npz
from logesp_verify.scorefile.columns import Table, check_columns, read_labels
from logesp_verify.scorefile.guards import blaming
from logesp_verify.scorefile.parquet import read_parquet
from logesp_verify.scorefile.result import Options, ScoreFile, ScoreFileError, counted
from logesp_verify.scorefile.table import read_table
from logesp_verify.scorefile.tensors import read_safetensors, read_torch

ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
LEGACY_TORCH_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
OTHER_FORMATS = {
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook; save the sheet as CSV",
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed; unpack it first",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded; use numpy.save",
    (b"\x89HDF", b"MATLAB 5.0", b"MATLAB 7.3"): "an HDF5 or MATLAB file; export the scores as .npy or CSV",
    (b"ARROW1\0",): "an Arrow file; export the scores as .npy, Parquet or CSV",
}


def read_scores(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    index: bool | None = None,
    decimal: str | None = None,
    key: str | None = None,
    labels: str | int | None = None,
) -> ScoreFile:
    """Read rows of scores from a .npy, .npz, .pt, safetensors, Parquet or text file.

    Parameters
    ----------
    path
        The file. Its content decides the format, not its name.
    header, index
        Whether the first row, or the first column, of a table holds names. None infers it.
    decimal
        The decimal mark of a text table, "." or ",". None infers it.
    key
        Which array, tensor or Parquet column of lists to read. Needed if the file holds several.
    labels
        The column that holds labels: a name, or a position from 0, negative from the end. It may also
        name an array beside the scores. "none" says that columns of whole numbers are scores.

    Raises
    ------
    ScoreFileError
        If the file is unreadable, ambiguous or too large, or a label is not one of its classes.
    """
    return read(path, Options(header, index, decimal, key, None if labels is None else str(labels)))


def read(path: str | os.PathLike[str], options: Options) -> ScoreFile:
    name = os.fspath(path)
    try:
        return _finish(_read(name, options), options)
    except ScoreFileError as error:
        cause = str(error)
    except FileNotFoundError:
        cause = "no such file; check the path"
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}"
    except MemoryError:
        cause = "too large for the memory available; save it as .npy, which is memory-mapped"
    raise ScoreFileError(f"{name}: {cause}")


def _read(name: str, options: Options) -> Table:
    if options.decimal not in (None, ".", ","):
        raise ScoreFileError(f"--decimal must be '.' or ',', not {options.decimal!r}")
    if os.path.isdir(name):
        raise ScoreFileError("this is a folder; name a score file in it")
    if os.path.exists(name) and not os.path.isfile(name):  # Opening a pipe can block for ever.
        raise ScoreFileError("this is a pipe or a device; save the scores to a file first")
    with open(name, "rb") as file:
        reader = _reader_for(file)
        if options.key is not None and reader in (read_npy, read_table):
            raise ScoreFileError("--key chooses among named arrays, and this file has none; leave it out")
        if reader is not read_table and (options.header or options.decimal == ","):
            raise ScoreFileError("--header and --decimal apply only to text; leave them out")
        if options.index and reader not in (read_table, read_parquet):
            raise ScoreFileError("--index applies only to text and Parquet; --labels 0 sets a column aside")
        file.seek(0)
        return reader(file, options)


def _reader_for(file: BinaryIO) -> Callable[[BinaryIO, Options], Table]:
    magic = file.read(32)
    # safetensors begins with the length of its JSON header, which may look like any other magic number.
    if magic[4:9] == b"\0\0\0\0{":
        return read_safetensors
    if magic.startswith(b"\x93NUMPY"):
        return read_npy
    if magic.startswith(b"PAR1\x15"):
        return read_parquet
    if magic.startswith(b"\x80") and LEGACY_TORCH_MAGIC in magic:
        return read_torch
    if magic.startswith(ZIP_MAGICS):
        with blaming("the archive"):
            members = zipfile.ZipFile(file).namelist()
        if any(member.startswith("xl/") or member == "content.xml" for member in members):
            raise ScoreFileError("the file is an Excel or OpenDocument workbook; save the sheet as CSV")
        return read_torch if any(member.endswith("data.pkl") for member in members) else read_npz
    for magics, what in OTHER_FORMATS.items():
        if magic.startswith(magics):
            raise ScoreFileError(f"the file is {what}")
    return read_table


def _finish(table: Table, options: Options) -> ScoreFile:
    scores, notes, labels = table.scores, [*table.notes], None
    if not scores.size:
        raise ScoreFileError("no column of scores is left; leave out --index or --labels")
    if table.labels is not None:
        labels = read_labels(table, table.labels, options.wants_labels)
    notes += check_columns(table, options)
    if table.stored is None and table.labels is None and scores.shape[1] == 1 and len(scores) > 1:
        scores = scores.reshape(1, -1)
        notes.append("read the single column as one row")
    scores.flags.writeable = False
    rows, n = scores.shape
    summary = f"{counted(rows, 'row')} of {counted(n, 'score')}, {scores.dtype.name} ({table.source})"
    return ScoreFile(scores, table.stored or table.scores.shape, "; ".join([summary, *notes]), labels)
