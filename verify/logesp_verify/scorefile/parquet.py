"""Parquet files, through pyarrow. The scores are one column of lists, or else the columns of numbers."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile.arrays import choose
from logesp_verify.scorefile.columns import INDEX_NAME, RESERVED_NAME, Table, is_named, locate
from logesp_verify.scorefile.guards import blaming, check_size, library
from logesp_verify.scorefile.numerals import is_number, share
from logesp_verify.scorefile.result import Options, ScoreFileError, counted, listed, quoted

NUMBERS, LISTS = ("floating", "integer", "decimal"), ("list", "large_list", "fixed_size_list")
TEXT = ("string", "large_string", "string_view", "dictionary")


def read_parquet(file: BinaryIO, options: Options) -> Table:
    module = library("pyarrow.parquet", "parquet", "a Parquet file")
    with blaming("the Parquet file"), module.ParquetFile(file.name) as parquet:
        if not parquet.metadata.num_rows:
            raise ScoreFileError("the table has no rows; save at least one")
        return _read(parquet, options)


def _read(parquet: Any, options: Options) -> Table:
    schema = parquet.schema_arrow
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    # pandas stores its index last. It counts as a column only if --labels names it.
    fields = [field for field in schema if field.name not in index or field.name == options.labels]
    label = locate(options.label_column, [field.name for field in fields], len(fields))
    others = [field for i, field in enumerate(fields) if i != label]
    lists = _list_columns(others, options.key)
    pattern = INDEX_NAME if options.labels == "none" else RESERVED_NAME
    has_ids = others and not lists and _is(others[0].type, "integer") and is_named(others[0].name, pattern)
    is_indexed = has_ids if options.index is None else options.index and label != 0

    if lists or options.key is not None:
        if not lists:
            raise ScoreFileError("--key names a column of lists, and there is none; leave it out")
        kept = [choose(lists, options.key)]
        scores, nulls = _read_lists(parquet, kept[0])
    else:
        kept = _score_columns(parquet, others[bool(is_indexed) :])
        scores, nulls = _read_columns(parquet, kept)

    used = {*kept, *([] if label is None else [fields[label].name])}
    unused = [name for name in schema.names if name not in used]
    notes = [f"skipped {counted(len(unused), 'column')} ({listed(unused)})"] if unused else []
    notes += [f"--no-index reads {quoted(others[0].name)} too"] if is_indexed and not options.index else []
    notes += [f"read {counted(nulls, 'null')} as NaN"] if nulls else []
    labels = None if label is None else _read_labels(parquet, fields[label].name)
    notes += [] if label is None else [f"labels from column {quoted(fields[label].name)}"]
    if lists:
        return Table(scores, f"Parquet, column {quoted(kept[0])}", notes, labels=labels, stored=scores.shape)
    skipped = [i for i, field in enumerate(fields) if field.name not in used]
    return Table(scores, "Parquet", notes, kept, skipped, label, labels)


def _list_columns(fields: list[Any], key: str | None) -> list[str]:
    """Beside floats, a list of integers is something else, such as tokens, unless ``key`` names it."""
    kinds = [field.type.value_type if _is(field.type, *LISTS) else field.type for field in fields]
    has_floats = any(_is(kind, "floating") for kind in kinds)
    return [
        field.name
        for field, kind in zip(fields, kinds, strict=True)
        if _is(field.type, *LISTS) and _is(kind, *NUMBERS)
        if field.name == key or not (has_floats and _is(kind, "integer"))
    ]


def _score_columns(parquet: Any, fields: list[Any]) -> list[str]:
    """The columns of numbers. Others are skipped, unless they are text that spells numbers."""
    for name in [field.name for field in fields if _is(field.type, *TEXT)]:
        start = next(parquet.iter_batches(100, columns=[name]))[name]
        cells = [str(cell).strip() for cell in start.to_pylist() if cell]
        are_ids = is_named(name, INDEX_NAME) and all(map(str.isdecimal, cells))
        if share(is_number, cells) >= 0.5 and not are_ids:
            raise ScoreFileError(
                f"the column {quoted(name)} holds numbers as text; cast it to floats if it is scores, "
                "or else remove it or set it aside with --labels"
            )
    if not (kept := [field.name for field in fields if _is(field.type, *NUMBERS)]):
        raise ScoreFileError("no column of numbers, or of lists of numbers, is left for the scores")
    return kept


def _read_columns(parquet: Any, names: list[str]) -> tuple[NDArray[Any], int]:
    schema = parquet.schema_arrow
    dtype = np.result_type(*{_dtype(schema.field(name).type) for name in names})
    check_size("the table", parquet.metadata.num_rows * len(names) * dtype.itemsize)
    columns = parquet.read(names, use_threads=False).columns
    nulls = sum(column.null_count for column in columns)
    return np.stack([_as_numbers(column) for column in columns], axis=1), nulls


def _read_lists(parquet: Any, name: str) -> tuple[NDArray[Any], int]:
    from pyarrow import compute

    metadata, dtype = parquet.metadata, _dtype(parquet.schema_arrow.field(name).type.value_type)
    leaves = [i for i in range(metadata.num_columns) if parquet.schema.column(i).path.startswith(f"{name}.")]
    count = sum(
        metadata.row_group(g).column(i).num_values for g in range(metadata.num_row_groups) for i in leaves
    )
    check_size(f"the column {quoted(name)}", count * dtype.itemsize)
    # In batches, since decoding a list takes several times its size.
    rows, nulls = max(1, 2**20 * metadata.num_rows // max(count, 1)), 0
    batches: list[NDArray[Any]] = []
    for batch in parquet.iter_batches(rows, columns=[name], use_threads=False):
        lengths = set(compute.list_value_length(batch[name]).to_pylist()) | {b.shape[1] for b in batches[:1]}
        if len(lengths) > 1 or not all(lengths):
            raise ScoreFileError(
                f"the lists in {quoted(name)} are empty, null or of unequal length; pad them with -inf"
            )
        values = compute.list_flatten(batch[name])
        batches.append(_as_numbers(values).reshape(len(batch), -1))
        nulls += values.null_count
    return np.concatenate(batches), nulls


def _read_labels(parquet: Any, name: str) -> NDArray[Any]:
    check_size(f"the column {quoted(name)}", 8 * parquet.metadata.num_rows)
    column = parquet.read([name], use_threads=False).column(0)
    if _is(column.type, *NUMBERS):
        return _as_numbers(column)
    return np.array(["" if label is None else str(label) for label in column.to_pylist()], "T")


def _as_numbers(column: Any) -> NDArray[Any]:
    """A null becomes NaN."""
    column = column.cast("float64") if _is(column.type, "decimal") else column
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _dtype(kind: Any) -> np.dtype[Any]:
    import pyarrow

    return _as_numbers(pyarrow.nulls(0, kind)).dtype


def _is(kind: Any, *families: str) -> bool:
    from pyarrow import types

    return any(getattr(types, f"is_{family}")(kind) for family in families)
