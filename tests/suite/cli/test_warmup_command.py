import json

from logesp import _dispatch
from logesp_verify.cli import main


def test_progress_and_json(capsys):
    assert main(["warmup", "--dtype", "float32"]) == 0
    *steps, last = capsys.readouterr().out.splitlines()
    assert steps[0].startswith(f"[1/{len(steps)}] float32, short rows")
    assert main(["warmup", "--dtype", "float32", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["kind"], document["kept"], len(document["kernels"])) == ("warmup", True, len(steps))
    assert document["kernels"][0]["folder"] in last


def test_it_fails_if_nothing_can_be_kept(capsys, monkeypatch):
    monkeypatch.setattr(_dispatch, "compilations", lambda dtypes: [("float32, short rows", lambda: None)])
    assert main(["warmup"]) == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
