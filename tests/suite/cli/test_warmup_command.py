import json
from dataclasses import replace

import logesp
from logesp_verify.cli import main


def test_it_has_nothing_to_do(capsys):
    assert main(["warmup", "--dtype", "float32"]) == 0
    assert "Nothing needs compiling" in capsys.readouterr().out
    assert main(["warmup", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["kind"], document["kept"], document["why_unavailable"]) == ("warmup", True, None)


def test_it_says_why_the_kernels_do_not_load(capsys, monkeypatch):
    methods = [replace(method, hardware_fault=lambda: "no library") for method in logesp.methods()]
    monkeypatch.setattr(logesp, "methods", lambda: methods)
    assert main(["warmup"]) == 0
    assert "no library" in capsys.readouterr().err
