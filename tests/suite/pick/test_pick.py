"""The contest among planted methods, whose calls cost time only on a fake clock."""

import itertools
import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

import logesp
from logesp import _dispatch as _catalog
from logesp._method import Device
from logesp_verify import reference
from logesp_verify.candidates import methods as entrant
from logesp_verify.cli import main
from logesp_verify.judging.candidate import from_method
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.pick import check, summary
from logesp_verify.pick import comparison as contest
from logesp_verify.pick import ladder as workload
from logesp_verify.pick.ladder import Batch, Size, Workload
from logesp_verify.pick.render import render
from logesp_verify.support import timing as race

METHOD = _catalog.find("fft")
SOUND = from_method(METHOD)
SMALL = Workload(Size(4, 20), 3, 0.5, "float64")


@pytest.fixture(autouse=True)
def _short_budgets(private_folder, monkeypatch):
    monkeypatch.setattr(race, "TURN_SECONDS", 1e-9)
    monkeypatch.setattr(check, "REFERENCE_SECONDS", 0.1)


class Stage:
    def __init__(self):
        self.now = 0.0
        self.turns = []
        self.entrants = []

    def plant(self, name, cost, *, compiling=0.0, needs=(), **changes):
        """`cost` is the seconds of one call, or a function of rows, n and k that gives them."""
        once = [compiling]

        def timer_for(batch):
            def timer(calls):
                each = cost(*batch.scores.shape, batch.k) if callable(cost) else cost
                seconds = calls * each + (once.pop() if once else 0)
                self.now += seconds
                self.turns.append(name)
                return seconds

            return timer

        candidate = replace(SOUND, name=name, **changes)
        self.entrants.append(entrant.Entrant(candidate, needs, timer_for, lambda work: f"use({name})"))

    def pick(self, work=SMALL, tol=None, without=()):
        result = contest.hold(self.entrants, work, Tolerance(tol), without, clock=lambda: self.now)
        document = summary.document(result, "logesp pick")
        return document, {entry["name"]: entry for entry in document["methods"]}


@pytest.fixture
def stage():
    return Stage()


def off_by(value=0.0, grad=0.0):
    def function(scores, k, tau, want_grad):
        right_value, right_grad = SOUND.logsumexp_k(scores, k, tau, True)
        return right_value * (1 + value), right_grad + grad

    return function


def test_the_fastest_accurate_method_wins_and_the_rest_are_explained(stage):
    stage.plant("steady", 3e-3)
    stage.plant("quick", 1e-3, compiling=12)
    stage.plant("sloppy", 1e-6, logsumexp_k=off_by(grad=1e-9))
    stage.plant("heavy", 1e-6, needs=("numba",))
    stage.plant("absent", 1e-6, unavailable="no such device")
    stage.plant("choosy", 1e-6, refusal=lambda n, k: "not today")
    stage.plant("broken", lambda *size: 1 / 0)
    document, entries = stage.pick(without=["numba"])
    assert (document["method"], document["tied_with"]) == ("quick", [])
    assert list(entries)[:2] == ["quick", "steady"]
    statuses = [entry["status"] for entry in entries.values()]
    assert statuses[2:] == ["inaccurate", "excluded", "unavailable", "refused", "failed"]
    assert entries["quick"]["seconds"] == pytest.approx(1e-3)
    assert entries["quick"]["first_call_seconds"] == pytest.approx(12.001)
    assert stage.turns[-4:] == ["quick", "steady", "steady", "quick"]
    for words in ("3.0× slower", "no such device", "not today", "ZeroDivisionError", "use(quick)"):
        assert words in render(document)


def test_a_difference_inside_the_noise_is_a_tie(stage):
    noise = itertools.cycle([0.9e-3, 1.5e-3, 2e-3])
    stage.plant("best", 1.00e-3)
    stage.plant("close", 1.02e-3)
    stage.plant("noisy", lambda *size: next(noise))
    stage.plant("behind", 1.2e-3)
    document, _ = stage.pick()
    assert {document["method"], *document["tied_with"]} == {"best", "close", "noisy"}
    assert "inside the noise" in render(document)


@pytest.mark.parametrize("fault", [{"value": 1e-9}, {"grad": 1e-9}])
def test_when_none_qualifies_the_advised_tolerance_would_do(stage, fault):
    stage.plant("sloppy", 1e-3, logsumexp_k=off_by(**fault))
    document, entries = stage.pick()
    assert document["method"] is None
    assert entries["sloppy"]["error"] == pytest.approx(1e-9, rel=0.2)
    advised = float(render(document).split("--tol ")[1].split()[0])
    assert stage.pick(tol=advised)[0]["method"] == "sloppy"
    assert stage.pick(tol=advised / 2)[0]["method"] is None


def test_value_only_forgives_the_gradient(stage):
    stage.plant("sloppy", 1e-3, logsumexp_k=off_by(grad=0.1))
    assert stage.pick(replace(SMALL, want_grad=False))[0]["method"] == "sloppy"


@pytest.mark.parametrize(("size", "k"), [(Size(10**6, 10**7), 5 * 10**6), (Size(10**9, 100), 5)])
def test_the_budget_holds_for_any_workload(stage, size, k, monkeypatch):
    monkeypatch.setattr(workload, "MAX_SCORES", 2**20)
    stage.plant("linear", lambda rows, n, k: 1e-7 * rows * n)
    stage.plant("twice", lambda rows, n, k: 2e-7 * rows * n)
    stage.plant("quadratic", lambda rows, n, k: 1e-5 * rows * n * k)
    document, entries = stage.pick(Workload(size, k, 1.0, "float32"))
    assert stage.now < contest.BUDGET_SECONDS
    assert (document["method"], entries["quadratic"]["status"]) == ("linear", "too_slow")
    assert entries["twice"]["seconds"] == pytest.approx(2e-7 * size.rows * size.n)
    text = " ".join(render(document).split())
    assert "scaled up" in text
    assert ("not checked at the full length" if size.n > 100 else "a sample of") in text


def test_nothing_is_recommended_unchecked(stage, monkeypatch):
    def decline(*arguments):
        raise reference.TooCostly

    monkeypatch.setattr(check, "pose", decline)
    stage.plant("quick", 1e-3)
    document, entries = stage.pick()
    assert (document["method"], entries["quick"]["status"]) == (None, "unchecked")
    assert "reference declined" in render(document)


def test_a_device_is_filled_before_the_clock_and_waited_for_within_it(stage, monkeypatch):
    queue = []

    def put(array):
        queue.append(100.0)
        return array.tolist()

    def wait():
        stage.now += sum(queue)
        queue.clear()

    monkeypatch.setattr(logesp, "logsumexp_k", lambda scores, *_, **__: queue.append(type(scores) is list))
    planted = entrant.of_method(replace(METHOD, device=Device(put=put, wait=wait)), lambda: stage.now)
    assert planted.timer(Batch(np.zeros((2, 3)), None, 1, 1.0, True))(3) == 3


@pytest.mark.parametrize("options", ["", "--value-only", "--loss", "--loss --value-only"])
def test_the_pasted_line_runs(options, capsys):
    scores, labels = np.random.default_rng(0).normal(size=(50, 9)), np.arange(50) % 9
    np.save("scores.npy", scores)
    assert main(f"pick --scores scores.npy --k 2 --tau 1e-3 --without numba torch {options}".split()) == 0
    text = capsys.readouterr().out
    assert "of the 50 rows" in text
    names = {"scores": scores, "labels": labels}
    exec(text.splitlines()[-1].strip(), names)
    expected = (
        SOUND.topk_loss(scores, labels, 2, 1e-3, 1.0, False),
        SOUND.logsumexp_k(scores, 2, 1e-3, False),
    )
    found, right = (names["loss"], expected[0]) if "loss" in options else (names["value"], expected[1])
    np.testing.assert_allclose(found, right[0])
    assert ("grad" in names) == ("value-only" not in options)


def test_an_impossible_tolerance_exits_with_1(capsys):
    assert main(shlex.split("pick --n 9 --k 3 --tau 1 --tol 1e-30 --method fft --json")) == 1
    document = json.loads(capsys.readouterr().out)
    assert (document["format"], document["method"]) == (1, None)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--k 1", "--scores"),
        ("--n 4 --k 5", "from 0 to 4"),
        ("--n 4 --k 0 --loss", "--k 1"),
        ("--n 4 --k 1 --tol 0", "--tol"),
        ("--n 4 --k 1 --method nope", "fft"),
        ("--n 4 --k 1 --without nope", "numba"),
        ("--scores missing.npy --k 1 --batch 2", "--batch"),
    ],
)
def test_bad_usage_gets_one_message(options, hint, capsys):
    assert main(["pick", "--tau", "1", *options.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert hint in err
