"""The comparison of planted methods, whose calls cost time only on a fake clock."""

import itertools
import json
import shlex
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from logesp_verify import candidates, reference
from logesp_verify.cases.workloads import Workload
from logesp_verify.cli import main
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.pick import check, comparison, ladder, summary
from logesp_verify.pick.ladder import Ladder, Size
from logesp_verify.pick.render import render
from logesp_verify.pick.start_up import StartUp
from logesp_verify.support import timing

SOUND = candidates.ours()["fft"]
SMALL = Workload(4, 20, 3, 0.5, "float64")


@pytest.fixture(autouse=True)
def _short_budgets(private_folder, monkeypatch):
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 1e-9)
    monkeypatch.setattr(check, "REFERENCE_SECONDS", 0.1)


class FakeMachine:
    def __init__(self):
        self.now = 0.0
        self.turns = []
        self.candidates = []
        self.start_ups = {}

    def plant(self, name, cost, *, compiling=0.0, loading=0.1, needs=(), **changes):
        """`cost` is the seconds of one call, or a function of rows, n and k that gives them."""
        once = [compiling]
        self.start_ups[name] = StartUp(loading, compiling)

        def timer_for(arguments, want_grad):
            def timer(calls):
                each = cost(*arguments.scores.shape, arguments.k) if callable(cost) else cost
                seconds = calls * each + (once.pop() if once else 0)
                self.now += seconds
                self.turns.append(name)
                return seconds

            return timer

        changes |= {"needs": needs, "remote_timer": timer_for, "code": lambda work: f"use({name})"}
        self.candidates.append(replace(SOUND, name=name, **changes))

    def pick(self, work=SMALL, tol=None, without=(), calls=None):
        def start_ups(candidates, ladder):
            return [self.start_ups[each.name] for each in candidates]

        arguments = self.candidates, Ladder(work), Tolerance(tol), without, lambda: self.now, start_ups
        document = summary.document(comparison.compare(*arguments, bool(calls)), "logesp pick", calls)
        return document, {entry.name: entry for entry in document.methods}


@pytest.fixture
def machine():
    return FakeMachine()


def off_by(value=0.0, grad=0.0):
    def function(scores, k, tau, want_grad):
        right_value, right_grad = SOUND.functions["F"](scores, k, tau, True)
        return right_value * (1 + value), right_grad + grad

    return {"F": function}


def test_the_fastest_accurate_method_wins_and_the_rest_are_explained(machine):
    machine.plant("steady", 3e-3)
    machine.plant("quick", 1e-3, compiling=12)
    machine.plant("sloppy", 1e-6, functions=off_by(grad=1e-9))
    machine.plant("heavy", 1e-6, needs=("cupy",))
    machine.plant("absent", 1e-6, unavailable="no such device")
    machine.plant("choosy", 1e-6, refusal=lambda n, k: "not today")
    machine.plant("broken", lambda *size: 1 / 0)
    document, entries = machine.pick(without=["cupy"])
    assert (document.method, document.tied_with) == ("quick", [])
    assert list(entries)[:2] == ["quick", "steady"]
    statuses = [entry.status for entry in entries.values()]
    assert statuses[2:] == ["inaccurate", "excluded", "unavailable", "refused", "failed"]
    assert entries["quick"].seconds == pytest.approx(1e-3)
    assert entries["quick"].first_call_seconds == pytest.approx(12.001)
    assert machine.turns[-4:] == ["quick", "steady", "steady", "quick"]
    for words in ("3.0× slower", "no such device", "not today", "ZeroDivisionError", "use(quick)"):
        assert words in render(document)


@pytest.fixture
def three_kinds(machine):
    machine.plant("compiled", 1e-3, loading=1.1, compiling=9, needs=("cupy",))
    machine.plant("plain", 11e-3, loading=0.1)
    machine.plant("file", 21e-3, loading=0.0, kind="single_file")
    machine.plant("dominated", 31e-3, loading=2.0, needs=("torch",), kind="single_file")
    return machine


def test_three_choices_and_where_they_break_even(three_kinds):
    document, _ = three_kinds.pick()
    found = [
        (
            choice.method,
            choice.break_even.against,
            choice.break_even.calls,
            choice.break_even.calls_once_compiled,
        )
        for choice in msgspec.structs.astuple(document.choices)
    ]
    assert found == [
        ("compiled", "plain", pytest.approx(1000, abs=1), pytest.approx(100, abs=1)),
        ("plain", "compiled", pytest.approx(1000, abs=1), pytest.approx(100, abs=1)),
        ("file", "compiled", pytest.approx(505, abs=1), pytest.approx(55, abs=1)),
    ]
    text = " ".join(render(document).split())
    for words in (
        "compiles for 9 s once",
        "needs logesp and cupy",
        "needs numpy alone",
        "use(plain)",
        "use(file)",
    ):
        assert words in text


@pytest.mark.parametrize("calls", [None, 100])
def test_the_table_cuts_no_name_short(machine, calls):
    needs = ("torch", "array_api_compat")
    machine.plant("divide_conquer", 222e-6, loading=0.0695)
    machine.plant("compiled", 22.2e-6, compiling=4.14, needs=needs)
    document, _ = machine.pick(calls=calls)
    absent = msgspec.structs.replace(document.methods[0], name="cupy", status="unavailable", seconds=None)
    document = msgspec.structs.replace(document, methods=[*document.methods, absent])
    table = render(document).split("\n\n")[1]
    assert {"divide_conquer", *needs, "unavailable"} <= set(table.replace(",", " ").split())


@pytest.mark.parametrize(
    ("calls", "best", "no_compiling"),
    [(1, "file", "file"), (500, "plain", "plain"), (2000, "compiled", "plain")],
)
def test_calls_ranks_by_start_up_and_so_many_calls(three_kinds, calls, best, no_compiling):
    document, entries = three_kinds.pick(calls=calls)
    assert (document.method, document.code, document.methods[0].name) == (best, f"use({best})", best)
    assert (document.choices.fastest.method, document.choices.no_compiling.method) == (
        "compiled",
        no_compiling,
    )
    assert entries["compiled"].total_seconds == pytest.approx(10.1 + calls * 1e-3)
    assert f"use {best}." in render(document)


def test_without_calls_the_recommendation_can_be_passed_as_a_method(three_kinds):
    three_kinds.plant("quick_file", 1e-4, loading=0.0, kind="single_file")
    document, _ = three_kinds.pick()
    assert (document.method, document.export, document.choices.fastest.method) == (
        "compiled",
        None,
        "quick_file",
    )
    assert document.choices.fastest.break_even is None
    assert "ahead from the first call" in render(document)


def test_a_lighter_choice_is_timed_however_far_behind_it_is(machine, monkeypatch):
    monkeypatch.setattr(ladder, "MAX_SCORES", 2**20)
    machine.plant("compiled", lambda rows, n, k: 1e-9 * rows * n, needs=("cupy",))
    machine.plant("plain", lambda rows, n, k: 1e-6 * rows * n)
    machine.plant("file", lambda rows, n, k: 1e-4 * rows * n, kind="single_file")
    machine.plant("worse", lambda rows, n, k: 1e-4 * rows * n)
    document, entries = machine.pick(Workload(10**4, 100, 5))
    assert (document.choices.no_compiling.method, document.choices.single_file.method) == ("plain", "file")
    assert entries["worse"].status == "too_slow"


def test_compiling_for_a_longer_row_is_no_part_of_the_time(machine):
    compiling = [30.0]
    machine.plant(
        "compiled", lambda rows, n, k: compiling.pop() if n > 256 and compiling else 1e-3, needs=("cupy",)
    )
    assert machine.pick(Workload(64, 1000, 5))[1]["compiled"].seconds == pytest.approx(1e-3)


def test_a_start_up_that_fails_is_shown_as_failed(three_kinds):
    three_kinds.start_ups["file"] = "raised RuntimeError: no autograd"
    document, entries = three_kinds.pick(calls=1)
    assert (entries["file"].status, entries["file"].total_seconds) == ("failed", None)
    assert "file: failed: in a new process, its first run raised RuntimeError: no autograd" in render(
        document
    )
    document, entries = three_kinds.pick()
    assert entries["file"].status == "qualified"
    assert "file: start-up failed: in a new process, its first run raised RuntimeError" in render(document)


def test_what_was_not_asked_for_and_not_run_is_left_off_the_screen(capsys):
    command = "pick --n 100 --k 9 --tau 1 --without numba torch scipy"
    assert main(command.split()) == 0
    assert not {"naive", "cupy", "torch", "refused", "excluded"} & set(capsys.readouterr().out.split())
    assert main(f"{command} --method naive sequential".split()) == 0
    assert "naive: refused" in capsys.readouterr().out


def test_a_difference_inside_the_noise_is_a_tie(machine):
    noise = itertools.cycle([0.9e-3, 1.5e-3, 2e-3])
    machine.plant("best", 1.00e-3)
    machine.plant("close", 1.02e-3)
    machine.plant("noisy", lambda *size: next(noise))
    machine.plant("behind", 1.2e-3)
    document, _ = machine.pick()
    assert {document.method, *document.tied_with} == {"best", "close", "noisy"}
    assert "inside the noise" in render(document)


@pytest.mark.parametrize("fault", [{"value": 1e-9}, {"grad": 1e-9 * SMALL.k / SMALL.n}])
def test_when_none_qualifies_the_advised_tolerance_would_do(machine, fault):
    machine.plant("sloppy", 1e-3, functions=off_by(**fault))
    document, entries = machine.pick()
    assert document.method is None
    assert entries["sloppy"].error == pytest.approx(1e-9, rel=0.2)
    advised = float(render(document).split("--tol ")[1].split()[0])
    assert machine.pick(tol=advised)[0].method == "sloppy"
    assert machine.pick(tol=advised / 2)[0].method is None


def test_value_only_forgives_the_gradient(machine):
    machine.plant("sloppy", 1e-3, functions=off_by(grad=0.1))
    assert machine.pick(replace(SMALL, want_grad=False))[0].method == "sloppy"


@pytest.mark.parametrize(("size", "k"), [(Size(10**6, 10**7), 5 * 10**6), (Size(10**9, 100), 5)])
def test_the_budget_holds_for_any_workload(machine, size, k, monkeypatch):
    monkeypatch.setattr(ladder, "MAX_SCORES", 2**20)
    machine.plant("linear", lambda rows, n, k: 1e-7 * rows * n)
    machine.plant("twice", lambda rows, n, k: 2e-7 * rows * n)
    machine.plant("quadratic", lambda rows, n, k: 1e-5 * rows * n * k)
    document, entries = machine.pick(Workload(*size, k, 1.0, "float32"))
    assert machine.now < comparison.BUDGET_SECONDS
    assert (document.method, entries["quadratic"].status) == ("linear", "too_slow")
    assert entries["twice"].seconds == pytest.approx(2e-7 * size.rows * size.n)
    text = " ".join(render(document).split())
    assert "scaled up" in text
    assert ("not checked at the full length" if size.n > 100 else "a sample of") in text


def test_nothing_is_recommended_unchecked(machine, monkeypatch):
    def decline(*arguments):
        raise reference.TooCostly

    monkeypatch.setattr(check, "pose", decline)
    machine.plant("quick", 1e-3)
    document, entries = machine.pick()
    assert (document.method, entries["quick"].status) == (None, "unchecked")
    assert "reference declined" in render(document)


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
        SOUND.functions["loss"](scores, labels, 2, 1e-3, 1.0, False),
        SOUND.functions["F"](scores, 2, 1e-3, False),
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
        ("--n 4 --k 1 --batch 1e12", "could never be held"),
        ("--n 4 --k 1 --calls 0", "--calls"),
        ("--n 4 --k 1 --backward --value-only", "--value-only"),
        ("--n 4 --k 1 --backward --without torch", "--without torch"),
        ("--scores missing.npy --k 1 --batch 2", "--batch"),
    ],
)
def test_bad_usage_gets_one_message(options, hint, capsys):
    assert main(["pick", "--tau", "1", *options.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert hint in err
