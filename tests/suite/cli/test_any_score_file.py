"""verify, eval and pick from end to end, on files of every small shape and at every k."""

import contextlib
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import logesp
from logesp_verify import evaluate
from logesp_verify.cli import main
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.pick import comparison
from logesp_verify.support import timing

pytestmark = pytest.mark.usefixtures("private_folder")

WRONG_IN_ONE_ROW = """
import logesp

def f(scores, k, tau):
    value, grad = logesp.logsumexp_k(scores, k, tau, method="fft", return_grad=True)
    return value + (scores == 0.125).any(axis=1), grad

def loss(scores, labels, k, tau, alpha):
    value, grad = logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method="fft", return_grad=True)
    return value + (scores == 0.125).any(axis=1), grad

def loss_at_label(scores, labels, k, tau, alpha):
    value, grad = logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method="fft", return_grad=True)
    return value + (scores[range(len(labels)), labels] == 2.125), grad
"""


def run(command):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = main([*shlex.split(command), "--json"])
    return status, json.loads(out.getvalue())


@settings(max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(rows=st.integers(1, 7) | st.integers(1, 40), n=st.integers(1, 9), as_text=st.booleans())
@example(rows=1, n=1, as_text=False)
@example(rows=1, n=5, as_text=True)
@example(rows=2, n=1, as_text=False)
@example(rows=3, n=2, as_text=True)
@example(rows=4, n=3, as_text=False)
def test_every_command_takes_every_shape_and_k(monkeypatch, rows, n, as_text):
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 1e-9)
    monkeypatch.setattr(comparison, "measure_start_ups", lambda candidates, ladder: [None] * len(candidates))
    scores = np.random.default_rng([rows, n]).normal(size=(rows, n))
    name = "scores.csv" if as_text and n > 1 else "scores.npy"  # One column of text is one row.
    np.savetxt("scores.csv", scores, delimiter=",")
    np.save("scores.npy", scores)
    for k in range(n + 1):
        status, document = run(f"verify --scores {name} --k {k} --tau 1 0.01 --method simd fft")
        assert (status, document["scores"]["total"]) == (0, rows)
        assert {result["quantity"] for result in document["results"]} == QUANTITIES.keys() - {
            "loss" * (k == 0)
        }
        assert {result["worst"]["row"] for result in document["results"]} <= set(document["scores"]["rows"])

        status, document = run(f"eval {name} --k {k}")
        assert (status, document["value"]) == (0, logesp.logsumexp_k(scores, k).tolist())

        for option in ("", "--loss") if k else ("",):
            status, document = run(f"pick --scores {name} --k {k} --tau 1 --method simd {option}")
            assert (status, document["method"]) == (0, "simd")


@pytest.mark.parametrize("function", ["f", "loss --loss"])
@pytest.mark.parametrize(("rows", "wrong"), [(1, 0), (2, 0), (2, 1), (3, 1), (4, 0), (5, 4), (63, 40)])
def test_a_finding_names_the_row_of_the_file(rows, wrong, function):
    Path("mine.py").write_text(WRONG_IN_ONE_ROW)
    scores = 3 + np.random.default_rng(0).uniform(size=(rows, 6))
    scores[wrong, 2] = 0.125
    np.save("scores.npy", scores)
    status, document = run(f"verify --scores scores.npy --k 2 --tau 1 0.1 0.01 --method mine.py:{function}")
    (result,) = document["results"]
    assert status == 1
    assert [finding["row"] for finding in result["failures"]] == [wrong] * 3


def test_the_loss_is_checked_on_the_files_labels_too(screen):
    Path("mine.py").write_text(WRONG_IN_ONE_ROW)
    table = np.tile([5.5, 4.5, 3.5, 2.125, 1.5, 0.5, 1], (63, 1))
    table[40, -1] = 3  # a place that no placed label takes
    np.save("scores.npy", table)
    command = "verify --scores scores.npy --labels -1 --k 2 --tau 1"
    status, document = run(f"{command} --method fft --only F loss")
    assert (status, [result["counts"]["passed"] for result in document["results"]]) == (0, [1, 2])

    status, document = run(f"{command} --method mine.py:loss_at_label --loss")
    (failure,) = document["results"][0]["failures"]
    assert (status, failure["row"], failure["own_labels"]) == (1, 40, True)
    assert "row 40 with its own label" in screen(document)
    status, again = run(failure["command"].removeprefix("logesp"))
    assert (status, again["results"][0]["failures"]) == (1, [failure])


def test_labels_must_be_classes_only_for_the_loss(capsys):
    np.save("scores.npy", [[1.5, 2.5, 2], [0.5, 0.25, 1]])
    command = "verify --scores scores.npy --labels 2 --tau 1 --method fft"
    assert main(command.split()) == 2
    assert "count from 1" in capsys.readouterr().err
    assert run(f"{command} --only F")[0] == 0


def test_an_internal_error_is_not_a_failed_check(monkeypatch, capsys):
    np.save("scores.npy", np.zeros((1, 2)))
    monkeypatch.setattr(evaluate, "as_text", lambda *arguments: [][0])
    assert main(["eval", "scores.npy", "--k", "1"]) == 70
    assert "IndexError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "why"), [("1.5,nan,2", "holds a NaN"), ("-inf,-inf,2.5", "fewer than 2 unmasked")]
)
def test_rows_that_take_no_arithmetic_prove_nothing(row, why, capsys):
    Path("scores.csv").write_text(f"{row}\n{row}\n")
    for command in "verify", "pick":
        assert main([command, "--scores", "scores.csv", "--method", "fft", "--k", "2", "--tau", "1"]) == 1
        shown = capsys.readouterr().out
        assert why in shown
        assert "Checked to" not in shown
