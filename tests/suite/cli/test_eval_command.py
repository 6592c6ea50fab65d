import json
import math
import subprocess
import sys

import numpy as np
import pytest

import logesp
from logesp_verify import evaluate
from logesp_verify.cli import main


@pytest.fixture
def save(tmp_path):
    def write(scores):
        np.save(tmp_path / "scores.npy", scores)
        return str(tmp_path / "scores.npy")

    return write


@pytest.mark.parametrize(("stored", "working"), [("f4", "f4"), (">f8", "f8"), ("f2", "f4"), ("i2", "f8")])
def test_chunks_join_up_and_every_digit_is_printed(stored, working, save, capsys, monkeypatch):
    monkeypatch.setattr(evaluate, "CHUNK_SCORES", 20)
    scores = (5 * np.random.default_rng(0).normal(size=(7, 6))).astype(stored)
    value, grad = logesp.logsumexp_k(scores.astype(working), 2, 0.5, return_grad=True)
    command = ["eval", save(scores), "--k", "2", "--tau", "0.5", "--grad"]

    assert main(command) == 0
    out, err = capsys.readouterr()
    np.testing.assert_array_equal(np.loadtxt(out.splitlines()), np.column_stack([value, grad]))
    assert "7 rows" in err

    assert main([*command, "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["format"], document["value"], document["grad"]) == (1, value.tolist(), grad.tolist())


def test_json_is_strict(save, capsys):
    path = save([[math.inf, 0], [-math.inf, -math.inf], [math.nan, 0], [0, 0]])
    assert main(["eval", path, "--k", "1", "--json"]) == 0
    document = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert document["value"] == ["Infinity", "-Infinity", "NaN", pytest.approx(math.log(2))]
    assert "grad" not in document


def test_reading_options_reach_the_reader(tmp_path, capsys):
    path = tmp_path / "scores.csv"
    path.write_text("7;8;9\n4;1,5;2,25\n")
    assert main(["eval", str(path), "--k", "2", "--header", "--index", "--decimal", ","]) == 0
    assert capsys.readouterr().out == "3.75\n"


def test_too_large_a_k_prints_nothing_but_the_message(save, capsys):
    assert main(["eval", save([[1.0, 2.0]]), "--k", "3", "--json"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


def test_a_closed_pipe_ends_quietly(save):
    command = [sys.executable, "-m", "logesp_verify", "eval", save(np.zeros((50_000, 3))), "--k=1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(("labels", "status"), [(("2", "0"), 2), (("3", "-100"), 0), (("cat", "dog"), 2)])
def test_labels_are_set_aside_whatever_they_are(tmp_path, capsys, labels, status):
    """Whole numbers that do not vary from 0 to n are scores, with a note."""
    path = tmp_path / "scores.csv"
    path.write_text("a,b,c,y\n1.5,2.5,3.5,{}\n0.5,0.25,1.5,{}\n".format(*labels))
    assert main(["eval", str(path), "--k", "3"]) == status
    assert "--labels" in capsys.readouterr().err
    assert main(["eval", str(path), "--k", "3", "--labels", "-1"]) == 0
    assert capsys.readouterr().out == "7.5\n2.25\n"
