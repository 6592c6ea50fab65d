""".npy and .npz files, and things that are not score files."""

import gzip
import os
import pickle
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest

from logesp_verify.scorefile import ScoreFileError, guards, read_scores

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "stored",
    [CUBE, CUBE[0, 0], CUBE[0].T, CUBE[0, :, :1], np.asfortranarray(CUBE[:1])]
    + [CUBE[0].astype(dtype) for dtype in ("f2", "f4", ">f8", "i1", "u8")],
)
def test_npy_is_mapped_in_its_own_dtype(tmp_path, stored):
    with open(tmp_path / "misnamed.csv", "wb") as file:
        np.save(file, stored)
    result = read_scores(tmp_path / "misnamed.csv")
    np.testing.assert_array_equal(result.scores, stored.reshape(-1, stored.shape[-1]), strict=True)
    assert result.shape == stored.shape
    assert isinstance(result.scores, np.memmap)
    assert not result.scores.flags.writeable


def test_a_2_gb_npy_is_not_copied(tmp_path):
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", "f4", (100, 100, 50_000))
    tracemalloc.start()
    try:
        result = read_scores(tmp_path / "big.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1e7
    assert result.description == (
        "10,000 rows of 50,000 scores, float32 (.npy, memory-mapped); stored with shape (100, 100, 50000)"
    )


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (np.array([1j]), "complex"),
        (np.array(["1.5"]), "text"),
        (np.array([True]), "booleans"),
        (np.array([None]), "never unpickled"),
        (np.zeros(2, "f4,f4"), "records"),
        (np.zeros(2, ml_dtypes.bfloat16), "bfloat16.*float32"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.array(1.5), r"shape \(\)"),
    ],
)
@pytest.mark.parametrize(("save", "name"), [(np.save, "s.npy"), (np.savez, "s.npz")])
def test_arrays_that_are_not_scores(tmp_path, save, name, stored, message):
    save(tmp_path / name, stored)
    with pytest.raises(ScoreFileError, match=message):
        read_scores(tmp_path / name)


def test_npy_refusals(tmp_path):
    path = tmp_path / "s.npy"
    np.save(path, np.asfortranarray(CUBE))
    with pytest.raises(ScoreFileError, match="ascontiguousarray"):
        read_scores(path)
    np.save(path, CUBE)
    for options, flag in (
        ({"key": "a"}, "--key"),
        ({"index": True}, "--index"),
        ({"decimal": "x"}, "--decimal"),
    ):
        with pytest.raises(ScoreFileError, match=flag):
            read_scores(path, **options)
    whole = path.read_bytes()
    for content, message in (whole[:-1], "192 bytes.* 191"), (whole[:20], "header"), (whole * 2, "follow"):
        path.write_bytes(content)
        with pytest.raises(ScoreFileError, match=message):
            read_scores(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, monkeypatch, save):
    path = tmp_path / "s.npz"
    save(path, np.asfortranarray(CUBE))
    np.testing.assert_array_equal(read_scores(path).scores, CUBE.reshape(6, 4))
    save(path, logits=CUBE[0], labels=np.arange(3))
    np.testing.assert_array_equal(read_scores(path, key="logits").scores, CUBE[0])
    for key in None, "logit":
        with pytest.raises(ScoreFileError, match="'logits', 'labels'"):
            read_scores(path, key=key)
    monkeypatch.setattr(guards, "MAX_LOADED_BYTES", 200)
    with pytest.raises(ScoreFileError, match="past the limit"):
        read_scores(path, key="logits")


@pytest.mark.parametrize(
    ("member", "message"), [("xl/workbook.xml", "as CSV"), ("s/data.pkl", "torch"), ("s.csv", "unpack")]
)
def test_other_zip_archives(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "s", "w") as archive:
        archive.writestr(member, "")
    with pytest.raises(ScoreFileError, match=message):
        read_scores(tmp_path / "s")


def test_other_things(tmp_path):
    (tmp_path / "a").write_bytes(pickle.dumps([1.5]))
    (tmp_path / "b").write_bytes(gzip.compress(b"1.5"))
    for name, message in {"a": "a pickle", "b": "compressed", "c": "no such file", "": "a folder"}.items():
        with pytest.raises(ScoreFileError, match=message):
            read_scores(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "s")
    with pytest.raises(ScoreFileError, match="a pipe"):
        read_scores(tmp_path / "s")
