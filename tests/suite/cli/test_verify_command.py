import json
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import logesp
from logesp_verify import candidates
from logesp_verify.candidates.baselines import BASELINES
from logesp_verify.cli import main

SCALABLE = "fft"
BASELINE = BASELINES[0].name
ONE_CASE = "--family normal --n 9 --k 3 --tau 1 --dtype float64"

pytestmark = pytest.mark.usefixtures("private_folder")


@pytest.fixture
def verify(capsys):
    def run(options):
        status = main(["verify", *shlex.split(options), "--json"])
        return status, json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def offer(monkeypatch):
    """Make variants of a sound method the only candidates."""
    sound = candidates.ours()[SCALABLE]

    def install(**variants):
        offered = {name: replace(sound, name=name, **changes) for name, changes in variants.items()}
        monkeypatch.setattr(candidates, "ours", lambda: offered)

    return install


def test_methods_pass_and_failing_baselines_do_not_count(verify, tmp_path):
    status, document = verify(
        "--family tau_gaps --n 9 --k 3 --tau 0.37 1e-200 --dtype float64 --out saved.json"
    )
    assert (status, document["format"], document["status"]) == (0, 1, "passed")
    results = {(r["method"], r["quantity"]): r for r in document["results"]}
    for method in logesp.methods():
        for quantity in ("F", "loss") if method.available else ():
            assert results[method.name, quantity]["holds_down_to"] == 1e-200
    assert results[BASELINE, "F"]["counts"]["failed"] > 0
    assert json.loads((tmp_path / "saved.json").read_text()) == document
    assert document["machine"]["versions"]["numpy"] == np.__version__
    assert document["command"].startswith("logesp verify --family tau_gaps")


def test_a_named_baseline_counts_and_holds_only_so_far(verify, screen):
    status, document = verify(
        f"--method {BASELINE} --family normal --n 20 --k 3 --tau 1e-5 3 30 --dtype float64"
    )
    (result,) = document["results"]
    assert (status, result["holds_down_to"]) == (1, 3)
    assert result["by_tau"][-1]["errors"]["value"] == "Infinity"
    assert re.search(rf"{BASELINE} value +[\d.]+ +[\d.]+ +!inf +inf/1024 +≥ 3\n", screen(document))


@pytest.mark.parametrize(
    "source",
    [
        "--family kth_tied confident --k 4",
        "--family logits --n 40 --k 4 --batch 7 --seed 3",
        "--scores 'my scores.csv' --no-header --no-index --rows 3",
    ],
)
def test_the_printed_command_repeats_the_failure(source, capsys):
    np.savetxt("my scores.csv", np.random.default_rng(0).normal(size=(7, 30)), delimiter=",")

    def failures(argv):
        assert main(argv) == 1
        return re.findall(r"^(failed: .*?)\n  logesp (.*?)$", capsys.readouterr().out, re.M | re.S)

    found = failures(shlex.split(f"verify --method {BASELINES[2].name} --tau 0.0123456789 {source}"))
    assert found
    for description, command in found:
        assert failures(shlex.split(command)) == [(description, command)]


def test_verdicts_are_told_apart(verify, offer, screen):
    offer(
        sound={},
        absent={"unavailable": "no such device"},
        choosy={"refusal": lambda n, k: "not today"},
        slow={"work": lambda n, k: 1e12},
    )
    status, document = verify(f"{ONE_CASE} --only F")
    assert status == 0
    assert document["counts"] == {"passed": 1, "failed": 0, "refused": 1, "left_out": 1, "declined": 0}
    for note in ("unavailable: absent: no such device", "refused: choosy 1", "not today", "left out: slow 1"):
        assert note in screen(document)
    assert verify(f"{ONE_CASE} --only F --method slow")[1]["counts"]["left_out"] == 0


@pytest.mark.parametrize(
    "changes", [{"unavailable": "no such device"}, {"refusal": lambda n, k: "not today"}]
)
def test_checking_nothing_is_no_pass(verify, offer, changes, screen):
    offer(idle=changes)
    status, document = verify(ONE_CASE)
    assert status == 1
    assert "NOTHING CHECKED" in screen(document)


def test_the_reference_declines_what_it_cannot_afford(verify, screen):
    status, document = verify(f"--method {SCALABLE} --family normal --n 4e4 --k 2e4 --tau 1 --dtype float64")
    assert (status, document["counts"]["declined"]) == (1, 6)
    assert "declined by the reference" in screen(document)


def test_rows_of_a_big_file_are_sampled_and_that_is_said(verify, screen):
    np.save("big.npy", np.random.default_rng(0).normal(size=(1000, 6)).astype(">f2"))
    status, document = verify(f"--scores big.npy --tau 0.1 --method {SCALABLE}")
    assert status == 0
    assert document["scores"]["rows"][-1] == 999
    assert {result["dtype"] for result in document["results"]} == {"float32"}
    assert "Sampled 32 of 1,000 rows" in screen(document)


def test_many_temperatures_fit_one_plain_screen(verify, screen):
    text = screen(verify("--full --family normal --n 6 --k 2 --only F")[1])
    assert max(map(len, text.splitlines())) <= 100
    assert "τ down to" in text
    assert "\x1b" not in text


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(shlex.split(f"verify {ONE_CASE} --method {SCALABLE}")) == 0
    assert "Verifying" in capsys.readouterr().err


def test_an_interrupted_run_leaves_no_file(offer, capsys, tmp_path):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    offer(stopped={"functions": {"F": interrupt}})
    assert main(shlex.split(f"verify {ONE_CASE} --out saved.json")) == 130
    assert capsys.readouterr() == ("", "logesp: interrupted\n")
    assert not (tmp_path / "saved.json").exists()


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--method nope", SCALABLE),
        ("--family nope", "tau_gaps"),
        ("--tau -1", "--tau"),
        ("--tau nan", "--tau"),
        ("--k 2.5", "whole number"),
        ("--n 0", "--n"),
        ("--n 4 --k 5", "from 0 to 4"),
        ("--dtype float16", "float32"),
        ("--scores missing.npy", "missing.npy"),
        ("--scores missing.npy --n 4", "cannot go with"),
        ("--scores missing.npy --seed 1", "cannot go with"),
        ("--n 1e6 --batch 1000", "past the limit"),
        ("--no-header", "--scores"),
        ("--out nowhere/saved.json", "cannot write"),
    ],
)
def test_bad_usage_gets_one_message(options, hint, capsys):
    assert main(["verify", *options.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert hint in err


def test_the_screen_shows_a_baseline_s_value_and_gradient_apart(verify, screen):
    text = screen(verify("--method log_tree fft --family confident --n 100 --k 5 --tau 100 1 0 --only F")[1])
    assert re.search(r"log_tree value +[\d.]+ +[\d.]+ +!inf .* ≥ 1 +≥ 1\n +gradient +[\d.]+ +!", text)
    assert re.search(r"fft .* [\d.]+/\d+ +every τ +every τ", text)
    for words in ("one unit is", "share one routine", "not the code of Berrada", "Sizes between may"):
        assert words in " ".join(text.split())


def test_the_install_hint_names_the_running_interpreter(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / ".venv/bin/python"))
    absent = replace(logesp.methods()[0], needs=("no_such_package",))
    assert absent.why_unavailable.endswith(f"run: {Path('.venv/bin/python')} -m pip install .")
    monkeypatch.setattr(shutil, "which", lambda name: str(tmp_path / ".venv/bin/pip"))
    assert absent.why_unavailable.endswith("run: pip install .")
