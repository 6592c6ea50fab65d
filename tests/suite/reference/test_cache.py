import dataclasses
import os

import numpy as np
import pytest

from logesp_verify.reference import cache, exact, exact_loss, logsumexp

ROW = np.append(np.random.default_rng(0).normal(size=200), -np.inf)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGESP_CACHE_DIR", str(tmp_path))
    return tmp_path


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def assert_same(a, b):
    np.testing.assert_equal(dataclasses.asdict(a), dataclasses.asdict(b))


def test_a_second_call_is_read_from_disk(monkeypatch):
    first = exact(ROW, 5, 0.5)
    monkeypatch.delattr(logsumexp, "confirmed")
    assert_same(exact(ROW, 5, 0.5), first)


def test_every_argument_is_in_the_key(folder, monkeypatch):
    for arguments in [(ROW, 5, 1), (ROW[::-1], 5, 1), (ROW.astype("f4"), 5, 1), (ROW, 6, 1), (ROW, 5, 2)]:
        exact(*arguments)
    for arguments in [(0, 5, 1, 1), (1, 5, 1, 1), (0, 6, 1, 1), (0, 5, 2, 1), (0, 5, 1, 2)]:
        exact_loss(ROW, *arguments)
    monkeypatch.setattr(cache, "VERSION", cache.VERSION + 1)
    exact(ROW, 5, 1)
    assert len(entries(folder)) == 11


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-8], lambda b: b[:40] + bytes([b[40] ^ 1]) + b[41:]]
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    first = exact(ROW, 5, 1)
    [path] = entries(folder)
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    assert_same(exact(ROW, 5, 1), first)
    assert path.read_bytes() == sound


def test_nothing_is_kept_when_cheap_or_unwanted(folder):
    exact(ROW[:5], 2, 1)
    exact(np.zeros(100_000), 5, 1)
    exact(ROW, 5, 1, cache=False)
    exact_loss(ROW, 0, 5, 1, cache=False)
    assert not entries(folder)


def test_an_unusable_folder_means_no_cache(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("LOGESP_CACHE_DIR", str(folder / "file"))
    assert_same(exact(ROW, 5, 1), exact(ROW, 5, 1, cache=False))


@pytest.mark.parametrize(("limit", "size"), [("SHARD_BYTES", 4000), ("SHARD_ENTRIES", 1)])
def test_old_entries_make_room_and_other_files_stay(folder, monkeypatch, limit, size):
    monkeypatch.setattr(cache, limit, size)
    exact(ROW, 5, 1)
    [path] = entries(folder)
    old, other = path.rename(path.with_name("old.exact")), path.with_name("notes.txt")
    other.touch()
    os.utime(old, (0, 0))
    exact(ROW, 5, 1)
    assert entries(folder) == [path, other]
