"""Users' functions for every quantity and in every form."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from logesp_verify import reference
from logesp_verify.cli import main

FUNCTIONS = """
import numpy as np
import logesp

def sigma(w, k, rest=lambda w: 1):
    e = np.zeros((k + 1, len(w)))
    e[0] = 1
    for x in w.T.astype(float):
        e[1:], e[0] = e[1:] * rest(x) + e[:-1] * x, e[0] * rest(x)
    return e[k]

def odds(p):
    with np.errstate(divide="ignore"):
        return np.log(p.astype(float)) - np.log1p(-p.astype(float))

chance = lambda p, k: sigma(p, k, lambda p: 1 - p)
log_sigma = lambda x, k: logesp.logsumexp_k(x, k, return_grad=True)
pi_of_weights = lambda w, k: logesp.softmax_k(np.log(w.astype(float)), k)
pi_of_chances = lambda p, k: logesp.softmax_k(odds(p), k)
mask_of_weights = lambda w, k: logesp.sample_k(np.log(w), k, rng=len(w))
indices = lambda s, k, tau: np.argsort(~logesp.sample_k(s, k, tau, rng=len(s)), axis=1, kind="stable")[:, :k]
gumbel = lambda s, k, tau: np.argsort(-s / tau - np.random.gumbel(size=s.shape), axis=1)[:, :k]
product = lambda x, k, vector: logesp.hessian_k(x, k, vector=vector)
sigma_off = lambda w, k: sigma(w, k) * (1 + 1e-10)
chance_off = lambda p, k: chance(p, k) + 1e-17
no_backward = lambda s, k, tau: logesp.softmax_k(s.detach(), k, tau) + 0 * s
"""
SMALL = "--n 9 --k 3 --tau 1 0.3 --family ordinary"


@pytest.fixture
def run(private_folder, capfd):
    Path("mine.py").write_text(FUNCTIONS)

    def run(command):
        status = main([*command.split(), "--json"])
        out, err = capfd.readouterr()
        return status, json.loads(out) if out else err

    return run


@pytest.mark.parametrize(
    "options",
    [
        *(f"logesp:{name}_k --only {name}" for name in ("softmax", "log_softmax", "entropy", "log_prob")),
        "logesp:hessian_k --only hessian",
        "logesp:topk_loss --only loss",
        "logesp:sample_k --only sample",
        "mine.py:indices --only sample",
        "mine.py:log_sigma --form log-weights",
        "mine.py:product --form log-weights --only hessian",
        "mine.py:sigma --form weights",
        "mine.py:chance --form probabilities",
        "mine.py:pi_of_weights --form weights --only softmax",
        "mine.py:pi_of_chances --form probabilities --only softmax",
        "mine.py:mask_of_weights --form weights --only sample",
    ],
)
def test_a_right_function_passes(run, options):
    status, document = run(f"verify {SMALL} --method {options}")
    assert (status, document["counts"]["passed"]) == (0, 4)


@pytest.mark.parametrize("options", ["sigma --form weights", "chance --form probabilities"])
def test_what_the_dtype_cannot_hold_is_no_failure(run, options):
    status, document = run(f"verify --n 30 --method mine.py:{options}")
    assert (status, document["counts"]["failed"]) == (0, 0)
    assert all(
        result["safe"] and "cannot hold" in result["unchecked"]["left_out"] for result in document["results"]
    )


@pytest.mark.parametrize("options", ["sigma_off --form weights", "chance_off --form probabilities"])
def test_a_small_error_is_caught_and_can_be_repeated(run, options):
    status, document = run(
        f"verify --n 60 --k 2 --tau 1 --family normal --dtype float64 --method mine.py:{options}"
    )
    (finding,) = document["results"][0]["failures"]
    assert status == 1
    assert abs(finding["example"]["got"] / finding["example"]["expected"] - 1) > 1e-12
    assert run(finding["command"].removeprefix("logesp "))[1]["results"][0]["failures"] == [finding]


def test_gumbel_top_k_is_another_distribution(run):
    Path("row.csv").write_text("2,1,0,-1")
    status, document = run("verify --method mine.py:gumbel --only sample --scores row.csv --k 2 --tau 1")
    example = document["results"][0]["failures"][0]["example"]
    assert (status, example["scores"]) == (1, [2, 1, 0, -1])
    assert (example["got"][0], example["expected"][0]) == pytest.approx((0.926, 0.881), abs=0.02)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--method mine.py:sigma_off", "called as sigma_off(scores, k, tau)"),
        ("--method mine.py:gumbel --form weights", "called as gumbel(w, k)"),
        ("--method mine.py:gumbel --only hessian", "gumbel(scores, k, tau, vector=vector)"),
        ("--method mine.py:gumbel --only softmax sample", "one quantity"),
        ("--method mine.py:sigma --form weights --only entropy", "F, softmax and sample"),
        ("--method mine.py:sigma --form log-weights --loss", "margin"),
        ("--form weights", "your own function"),
    ],
)
def test_a_call_that_does_not_fit_is_shown(run, options, hint):
    status, message = run(f"verify {options}")
    assert (status, message.count("\n")) == (2, 1)
    assert hint in message


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        ("--only softmax --method fft", "fft"),
        ("--only log_prob --method fft export_numpy", "fft"),
        ("--only sample --method fft mine.py:indices mine.py:gumbel", "mine.py:indices"),
        ("--form weights --method mine.py:sigma mine.py:sigma_off", "mine.py:sigma"),
        ("--only softmax --backward --torch --method export_torch mine.py:no_backward", "export_torch"),
    ],
)
def test_pick_takes_any_quantity_and_form(run, options, winner):
    status, document = run(f"pick --n 6 --batch 3 --k 3 --tau 1 {options}")
    assert (status, document["method"]) == (0, winner)
    assert document["workload"]["quantity"] == (options.split()[1] if "--only" in options else "F")
    assert [each["seconds"] is None for each in document["methods"]] == [False] + [True] * (
        len(document["methods"]) - 1
    )
    assert document["methods"][0]["start_up_seconds"] is not None  # Its line of code ran.


@pytest.mark.parametrize("k", range(6))
@pytest.mark.parametrize("are_chances", [False, True])
def test_the_reference_takes_the_input_as_stored(k, are_chances):
    row = [1e-70, 0.3, math.nextafter(1e-70, 1), 0.0, 0.3, 1.0]
    e = [Fraction(1)] + [Fraction(0)] * len(row)
    for x in map(Fraction, row):
        e = [own * (1 - x * are_chances) + lower * x for own, lower in zip(e, [0, *e], strict=False)]
    exact = reference.exact_sigma(row, k, are_chances=are_chances, cache=False)
    assert abs(Fraction(exact.value) + Fraction(exact.value_low) - e[k]) <= e[k] * Fraction(1, 10**28)
    assert np.isnan(exact.grad).all() if e[k] == 0 else exact.grad.sum() == pytest.approx(k)
