import json
import shlex

import pytest

from logesp_verify import candidates
from logesp_verify.cases.plan import Selection
from logesp_verify.cli import main
from logesp_verify.sweep import render, schedule
from logesp_verify.sweep.run import Sweep

pytestmark = pytest.mark.usefixtures("private_folder")
FEW = "verify --family kth_tied --k 2 --tau 1 0 --dtype float64"


def test_several_processes_give_the_document_that_one_does(monkeypatch, capfd, request):
    functions = request.config.rootpath / "tests/suite/outside_functions.py"
    command = [*shlex.split(f"{FEW} --json --method fft simd log_tree"), f"{functions}:slightly_off"]
    assert main(command) == 1
    alone, said = capfd.readouterr()
    assert said == ""
    monkeypatch.setattr(schedule, "WORTH_SHARING", 0)
    monkeypatch.setattr(schedule, "PART_SECONDS", 0.03)
    assert main(command) == 1
    shared, said = capfd.readouterr()
    assert json.loads(shared) | {"seconds": 0} == json.loads(alone) | {"seconds": 0}
    verdicts = sorted(" ".join(line.split()[2:4]).rpartition(":")[2] for line in said.splitlines())
    assert verdicts == ["fft passed", "log_tree failed", "simd passed", "simd passed", "slightly_off failed"]


def test_the_default_method_comes_first_and_every_check_is_in_a_part():
    sweep = Sweep([*candidates.ours().values()], Selection())
    parts = schedule.parts_of(sweep)
    first = [part for part in parts if part.stage == 0]
    assert parts[: len(first)] == first
    assert {(part.candidates[0].name, check.quantity.name) for part in first for check in part.checks} == {
        ("simd", "F")
    }
    for candidate in (each for each in sweep.candidates if not each.unavailable):
        own = [
            check
            for part in parts
            if any(each is candidate for each in part.candidates)
            for check in part.checks
        ]
        assert (len(own), set(own)) == (len(sweep.checks), set(sweep.checks))


def test_the_last_screen_is_short_and_ends_with_the_answer(monkeypatch, capsys):
    monkeypatch.setattr(render, "BRIEF_FROM", 0)
    monkeypatch.setattr(schedule, "WORTH_SHARING", float("inf"))
    ours = {name: each for name, each in candidates.ours().items() if name != "jax"}  # It would compile.
    monkeypatch.setattr(candidates, "ours", lambda: ours)
    assert main(shlex.split("verify --family ordinary --tau 1 1e-30 --dtype float32")) == 0
    screen = capsys.readouterr().out
    assert len(screen.splitlines()) <= 29
    assert " ".join(screen.split()).endswith(
        "methods hold at every τ that was tried, from 1 down to 1e-30; "
        "the textbook baselines have all failed by τ = 1e-30, on ordinary scores."
    )


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ("--method simd --n 2e5 --k 1e5 --family normal --tau 1 1e-30", "simd holds at τ = 1e-30."),
        (
            "--method fft log_tree --n 9 --k 3 --family confident --tau 100 0",
            "log_tree first fails at τ = 0; fft holds at every τ that was tried, from 100 down to 0.",
        ),
        ("--n 9 --k 3 --family huge_range --tau 1", "methods hold at τ = 1."),
    ],
)
def test_the_answer_claims_only_what_was_checked(options, answer, capsys, monkeypatch):
    monkeypatch.setattr(schedule, "WORTH_SHARING", float("inf"))
    main(shlex.split(f"verify --only F --dtype float64 {options}"))
    assert " ".join(capsys.readouterr().out.split()).endswith(answer)
