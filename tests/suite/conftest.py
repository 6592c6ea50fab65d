import pytest

from logesp_verify.support import documents


@pytest.fixture
def private_folder(tmp_path, monkeypatch):
    """An empty working folder, and a reference cache of the test's own."""
    monkeypatch.setenv("LOGESP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def screen():
    """The text that verify prints for a document that it gave as JSON."""
    from logesp_verify.sweep.document import VerifyDocument
    from logesp_verify.sweep.render import render

    return lambda document: render(documents.decode(document, VerifyDocument))
