"""The formats that their own libraries read: torch.save, safetensors and Parquet."""

import json
import os
import sys
import zipfile

import numpy as np
import pytest

from logesp_verify.scorefile import ScoreFileError, guards, read_scores

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

SCORES = np.array([[1.5, 2.5, 3.5], [0.5, 0.25, 1.5]], np.float32)
COLUMNS = dict(zip("abc", SCORES.T, strict=True))
WRITERS = {
    "torch": lambda path, tensors: torch.save(tensors, path),
    "legacy": lambda path, tensors: torch.save(tensors, path, _use_new_zipfile_serialization=False),
    "safetensors": lambda path, tensors: safetensors.save_file(tensors, path),
    "parquet": lambda path, tensors: pq.write_table(
        pa.table({k: list(t.numpy()) for k, t in tensors.items()}), path
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scores"


@pytest.fixture
def parquet(path):
    def read(columns, metadata=None, **options):
        pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=1)
        return read_scores(path, **options)

    return read


@pytest.mark.parametrize("writer", ["torch", "legacy", "safetensors"])
@pytest.mark.parametrize(
    ("stored", "read"), [("float64", "f8"), ("float32", "f4"), ("float16", "f2"), ("bfloat16", "f4")]
)
def test_dtypes(path, writer, stored, read):
    WRITERS[writer](path, {"x": torch.tensor(SCORES[None], dtype=getattr(torch, stored), requires_grad=True)})
    result = read_scores(path)
    np.testing.assert_array_equal(result.scores, SCORES.astype(read), strict=True)
    assert result.shape == (1, 2, 3)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_keys_labels_limits_and_truncation(path, write, monkeypatch):
    write(path, {"logits": torch.tensor(SCORES), "hidden": torch.zeros(2, 9), "y": torch.tensor([2, 0])})
    with pytest.raises(ScoreFileError, match=r"'logits'.*--key"):
        read_scores(path)
    result = read_scores(path, key="logits", labels="y")
    np.testing.assert_array_equal(result.scores, SCORES, strict=True)
    assert result.labels.tolist() == [2, 0]

    with monkeypatch.context() as patch:
        patch.setattr(guards, "MAX_LOADED_BYTES", 20)
        if write is WRITERS["torch"]:  # which is mapped
            assert read_scores(path, key="logits").shape == (2, 3)
        else:
            with pytest.raises(ScoreFileError, match="past the limit"):
                read_scores(path, key="logits")
    whole, cut = path.read_bytes(), path.with_name("cut")
    for length in [*range(20, len(whole), 97), len(whole) - 1]:
        cut.write_bytes(whole[:length])
        with pytest.raises(ScoreFileError, match="truncated"):
            read_scores(cut, key="logits")


@pytest.mark.parametrize(
    ("writer", "module"), [("torch", "torch"), ("safetensors", "safetensors"), ("parquet", "pyarrow.parquet")]
)
def test_a_missing_library(path, monkeypatch, writer, module):
    WRITERS[writer](path, {"x": torch.tensor(SCORES)})
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ScoreFileError, match=rf'needs {module.split(".")[0]}; .*pip install ".\[{writer}\]"'):
        read_scores(path)


def test_containers_of_tensors(path):
    scores = torch.tensor(SCORES)
    for saved, options in (
        ((scores, torch.tensor([2, 0])), {"labels": 1}),
        ({"epoch": 3, "val": {"logits": torch.nn.Parameter(scores), "y": [2, 0]}}, {"labels": "val.y"}),
        (torch.column_stack([scores, torch.tensor([2, 0])]), {"labels": -1}),
    ):
        torch.save(saved, path)
        result = read_scores(path, **options)
        assert (result.scores.tolist(), result.labels.tolist()) == (SCORES.tolist(), [2, 0])
    for saved, message in (
        ({"epoch": 3}, "no array"),
        (scores.to_sparse(), "sparse"),
        (scores > 1, "booleans"),
    ):
        torch.save(saved, path)
        with pytest.raises(ScoreFileError, match=message):
            read_scores(path)


def test_a_tensor_saved_from_a_gpu_and_then_compressed(path, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    torch.save(torch.tensor(SCORES), path)
    assert b"cuda:7" in path.read_bytes()
    packed = path.with_name("packed")
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    for each in path, packed:
        np.testing.assert_array_equal(read_scores(each).scores, SCORES)


@pytest.mark.parametrize("writer", ["torch", "legacy"])
def test_a_pickle_is_never_run(path, writer):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("ran")),)

    for other in MakesAFolder(), SCORES:
        WRITERS[writer](path, {"x": torch.tensor(SCORES), "other": other})
        with pytest.raises(ScoreFileError, match="general pickle is never loaded"):
            read_scores(path)
    assert not path.with_name("ran").exists()


def test_parquet_columns_that_are_not_scores(parquet):
    pandas = {"pandas": json.dumps({"index_columns": ["__index_level_0__"]})}
    for result in (
        parquet({**COLUMNS, "y": [2, 0], "__index_level_0__": [9, 4]}, pandas, labels=-1),
        parquet({"id": [9, 4], "file": ["x", "y"], **COLUMNS, "y": ["c", "a"]}, labels="y"),
        parquet(
            {"step": [9, 4], "y": pa.array(["c", "a"]).dictionary_encode(), **COLUMNS}, labels=1, index=True
        ),
    ):
        np.testing.assert_array_equal(result.scores, SCORES, strict=True)
        assert result.labels.tolist() == [2, 0]
        assert "skipped" in result.description


def test_parquet_ids_and_labels(parquet):
    assert parquet({"target": [0, 0], **COLUMNS}).scores.tolist() == SCORES.tolist()
    assert parquet({"target": [0.5, 0], **COLUMNS}).shape == (2, 4)
    assert "--no-index reads 'id' too" in parquet({"id": [9, 4], **COLUMNS}).description
    assert parquet({"id": [9, 4], **COLUMNS}, index=False).scores[:, 0].tolist() == [9, 4]
    result = parquet({**COLUMNS, "image_id": ["007", "12"], "y": ["2", "0"]}, labels="y")
    assert (result.scores.tolist(), result.labels.tolist()) == (SCORES.tolist(), [2, 0])


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 3), pa.large_list(pa.float32())])
def test_parquet_lists(parquet, kind):
    result = parquet({"logits": pa.array(SCORES.tolist(), kind), "loss": [0.5, 0.5], "tokens": [[7], [8]]})
    np.testing.assert_array_equal(result.scores, SCORES, strict=True)


def test_parquet_without_pandas(parquet, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    for columns in COLUMNS, {"x": list(SCORES)}:
        np.testing.assert_array_equal(parquet(columns).scores, SCORES, strict=True)


def test_parquet_nulls_are_nan(parquet):
    for columns in {"a": [1.5, 0.5], "b": [None, 2.5]}, {"x": [[1.5, None], [0.5, 2.5]]}:
        result = parquet(columns)
        np.testing.assert_array_equal(result.scores, [[1.5, np.nan], [0.5, 2.5]])
        assert "1 null as NaN" in result.description


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({**COLUMNS, "gold": [2, 0]}, "position 3: .*--labels gold"),
        ({**COLUMNS, "d": ["1.5", "-inf"]}, "'d' holds numbers as text"),
        ({**COLUMNS, "d": ["0.5", "1e-05"]}, "'d' holds numbers as text"),
        ({**COLUMNS, "d": ["0.5", "2"]}, "'d' holds numbers as text"),
        ({**COLUMNS, "d": ["+3", ""]}, "'d' holds numbers as text"),
        ({**COLUMNS, "d": ["0.5", "failed"]}, "'d' holds numbers as text"),
        ({**COLUMNS, "d": pa.array(["0,5", None]).dictionary_encode()}, "'d' holds numbers as text"),
        ({"id": ["0.5", "2"], **COLUMNS}, "'id' holds numbers as text"),
        ({**COLUMNS, "target": [-1, -1]}, "named like labels or ids.*--labels target"),
        ({"x": [[1.5], [1.5, 2.5]]}, "unequal length"),
        ({"x": [[1.5], None]}, "null"),
        ({"x": ["a"]}, "no column of numbers"),
        ({"x": pa.array([], pa.float32())}, "no rows"),
    ],
)
def test_parquet_refusals(parquet, columns, message):
    with pytest.raises(ScoreFileError, match=message):
        parquet(columns)
