import itertools
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

import logesp
from logesp_verify import candidates
from logesp_verify.cases.plan import Selection
from logesp_verify.cli import main
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.judging.trial import Trial
from logesp_verify.search import assert_holds, run
from logesp_verify.search.recipes import Recipes
from logesp_verify.search.steering import estimate
from logesp_verify.support.formatting import literal
from logesp_verify.support.records import Bound

FUNCTIONS = Path(__file__).parents[1] / "outside_functions.py"
RIGHT = candidates.ours()["divide_conquer"]


def search(candidate, attempts, seed=0, **selection):
    """A search whose clock ticks once an attempt."""
    selection = Selection(seed=seed, **selection)
    results = [
        each.run(attempts, itertools.count().__next__) for each in run.searches([candidate], selection)
    ]
    return msgspec.to_builtins(run.document(results, [candidate], seed, "logesp verify", {}))


def test_a_right_method_passes_and_the_search_repeats():
    first, again, other = (search(RIGHT, 20, seed) for seed in (1, 1, 2))
    assert first["status"] == "passed"
    assert [result["counts"] for result in first["results"]] == [{"passed": 21}] * 6
    assert repr(first["results"]) == repr(again["results"]) != repr(other["results"])


def test_a_fault_is_found_and_shrunk():
    def wrong_past_six(scores, k, tau, want_grad):
        value, grad = RIGHT.functions["F"](scores, k, tau, want_grad)
        return value + (scores.shape[1] > 6), grad

    document = search(Candidate("planted", "method", {"F": wrong_past_six}), 200)
    assert document["status"] == "failed"
    assert len(document["results"][0]["failure"]["input"]["scores"]) == 7


def test_the_search_goes_on_past_an_edge_case():
    def twice_wrong(scores, k, tau, want_grad):
        assert k > 0
        return RIGHT.functions["F"](scores, k, tau * (1 + 0.01 * (k == 10 and tau < 1)), want_grad)

    failure = search(Candidate("planted", "method", {"F": twice_wrong}), 400)["results"][0]["failure"]
    assert failure["input"]["k"] == 10


def test_it_climbs_to_a_fault_that_fresh_inputs_miss():
    """The error grows as three numbers near their worst, and passes its bound only where all three do."""

    def peaked(scores, k, tau, want_grad):
        value, grad = logesp.logsumexp_k(scores, k, tau, return_grad=True)
        with np.errstate(all="ignore"):
            distances = np.log([scores.shape[1] / 90, (k + 1) / 30, np.ptp(scores.astype(float)) / tau / 5])
            grad[0, 0] += np.nan_to_num(20 / (1 + abs(distances).sum()) ** 0.5) * 2.0**-23 * (grad[0, 0] > 0)
        return value, grad

    bound = Bound(value=np.inf, grad=16, tail=np.inf, loss=0, loss_grad=0)
    candidate = Candidate("planted", "method", {"F": peaked}, lambda n, k: bound)
    assert search(candidate, run.STARTS - 2, dtypes=["float32"])["status"] == "passed"
    assert search(candidate, 6000, dtypes=["float32"])["status"] == "failed"


@pytest.mark.parametrize(
    "quantity", [each for each in BY_NAME.values() if not each.is_random], ids=lambda q: q.name
)
def test_float64_steers_as_the_reference_would(quantity):
    recipes, simd, compared = Recipes(quantity, Selection()), candidates.ours()["simd"], 0
    for _ in range(60):
        trial = Trial(quantity, recipes.arguments(recipes.fresh("float32")))
        if (guess := estimate(trial)) is not None:
            steered, true = (trial.put_to(simd, each).errors for each in ([guess], None))
            assert [each.units for each in steered.values()] == pytest.approx(
                [each.units for each in true.values()], abs=0.01
            )
            compared += 1
    assert compared > 20


def test_the_selection_confines_the_search():
    seen = set()

    def spy(scores, k, tau, want_grad):
        seen.add((scores.shape[1], k, tau, scores.dtype.name))
        return RIGHT.functions["F"](scores, k, tau, want_grad)

    search(Candidate("spy", "method", {"F": spy}), 20, ns=[9], ks=[3, 50], taus=[0.5], dtypes=["float32"])
    assert seen == {(9, 3, 0.5, "float32")}
    search(Candidate("spy", "method", {"F": spy}), 400, ns=[2, 9], ks=[3], taus=[0.5], dtypes=["float32"])
    assert seen == {(9, 3, 0.5, "float32")}
    assert search(RIGHT, 20, ks=[0], quantities=["loss"])["status"] == "nothing_checked"


def test_the_printed_case_fails_until_the_function_is_mended(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["verify", "--search", "200", "--method", f"{FUNCTIONS}:last_lost", "--tol", "1e-3"]) == 1
    assert list(tmp_path.iterdir()) == []
    text = capfd.readouterr().out
    case = text[text.index("\n\n") : text.index("FAILED")]
    assert "tol=0.001" in case
    with pytest.raises(AssertionError, match="last_lost failed"):
        exec(case + "\ntest_last_lost_f()", {})
    exec(case.replace(":last_lost", ":honest") + "\ntest_last_lost_f()", {})


def test_a_refusal_is_no_pass(capfd):
    assert main(["verify", "--search", "0.2", "--method", "naive", "--n", "99", "--k", "40", "--json"]) == 1
    assert json.loads(capfd.readouterr().out)["status"] == "nothing_checked"
    with pytest.raises(AssertionError, match="refused"):
        assert_holds("naive", np.zeros(99), 40, 1.0)


@pytest.mark.parametrize(
    "options", ["--search 1 --batch 2", "--search 1 --full", "--search 0", "--search 1 --n 3 --k 4"]
)
def test_bad_usage(options, capfd):
    assert main(["verify", *options.split()]) == 2
    assert capfd.readouterr().err.count("\n") == 1


def test_long_ties_are_written_as_products():
    assert literal([1.0, 2.0] + [-0.0] * 5 + [0.0]) == "[1.0, 2.0] + [-0.0] * 5 + [0.0]"
