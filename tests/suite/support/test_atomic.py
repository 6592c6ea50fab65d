import os
from pathlib import Path

import pytest

from logesp_verify.support.atomic import write_atomically


def test_writes_text_and_replaces_it_with_bytes(tmp_path):
    path = tmp_path / "out"
    write_atomically(str(path), "τ\n")
    assert path.read_bytes() == "τ\n".encode()
    write_atomically(path, b"\0")
    assert path.read_bytes() == b"\0"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("owner", "step"), [(Path, "write_bytes"), (os, "replace")])
def test_an_interrupt_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, owner, step):
    def interrupt(file, _):
        file.write_text("ne")
        raise KeyboardInterrupt

    path = tmp_path / "out"
    path.write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_atomically(path, "new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_names_the_callers_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.json"):
        write_atomically(tmp_path / "missing" / "out.json", "")


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to("out")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "out").read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, "new")
        assert reader.read() == b"new"
    assert path.is_fifo()
