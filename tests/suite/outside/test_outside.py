import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from logesp_verify.cases import plan, survey
from logesp_verify.cli import main
from logesp_verify.outside import LoadError, load, worker
from logesp_verify.support import timing

FILE = Path(__file__).parents[1] / "outside_functions.py"
CASES = "--family normal --n 9 --k 3 --dtype float64"


@pytest.fixture(autouse=True)
def _private_import_path(private_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that sys.path is restored


@pytest.fixture
def run(capfd):
    def run(command, names="", options=""):
        methods = [f"--method={FILE}:{name}" for name in names.split()]
        status = main([*shlex.split(command), *methods, *options.split(), "--json"])
        return status, json.loads(capfd.readouterr().out)

    return run


def by_name(document):
    return {result["method"].rpartition(":")[2]: result for result in document["results"]}


def test_the_default_cases_pass_a_right_function_and_catch_each_mutant(run, monkeypatch):
    short = [
        each
        for each in plan.planned_cases(plan.Selection(dtypes=["float64"]))
        if each.case.n <= 13 and each.case.rows < 9
    ]
    monkeypatch.setattr(plan, "planned_cases", lambda selection: short)
    monkeypatch.setattr(survey, "NS", (6, 10))
    mutants = "floor_on_tau finite_mask float32_inside last_lost rows_mixed slightly_off"
    status, document = run("verify --dtype float64", f"honest values_only {mutants}")
    results = by_name(document)
    assert status == 1
    assert [name for name, result in results.items() if result["failures"]] == mutants.split()
    assert results["honest"]["safe"] == [{"n": [6, 10], "k": [1, 5], "tau": [1e-30, 100]}]
    assert results["values_only"]["scope"].endswith("; values only")
    assert results["finite_mask"]["safe"] == results["honest"]["safe"]
    assert results["rows_mixed"]["safe"] == results["last_lost"]["safe"] == []
    assert np.ndim(results["rows_mixed"]["failures"][0]["example"]["scores"]) == 2


def test_a_float64_answer_to_float32_scores_is_accepted(run):
    assert run("verify --n 9 --k 3 --tau 0.1 --dtype float32", "honest")[0] == 0


def test_misconduct_is_a_finding_and_the_run_goes_on(run):
    expected = {
        "raises": "raised ZeroDivisionError",
        "exits": "raised SystemExit",
        "wrong_shape": "shape (3, 9)",
        "wrong_type": "neither values nor",
        "hangs": "no answer within",
        "crashes": "exit status 7",
        "writes": "wrote to its input",
    }
    for name, words in expected.items():
        status, document = run(
            f"verify {CASES} --n 10 --tau 1 0 --timeout {2 if name == 'hangs' else 600}", name
        )
        assert status == 1
        result = by_name(document)[name]
        assert words in result["failures"][0]["reason"]
        assert result["failures"][0]["tau"] == 0
        assert result["by_tau"][0]["passed"] == 2  # the second after the misconduct


def test_printing_is_noted_and_is_no_failure(run):
    status, document = run(f"verify {CASES} --tau 0", "prints")
    assert status == 0
    assert "prints to standard output, as in 'debug" in document["results"][0]["scope"]


def test_a_function_that_always_hangs_is_abandoned(run, monkeypatch):
    monkeypatch.setattr(worker, "COMPILE_FACTOR", 1)
    status, document = run("verify --dtype float64 --timeout 0.05", "always_hangs")
    assert (status, document["counts"]["failed"]) == (1, 3)
    assert "abandoned" in document["results"][0]["unchecked"]["left_out"]


def test_the_tolerance_means_the_same_in_both_commands(run, monkeypatch):
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 1e-9)
    np.save("scores.npy", np.random.default_rng(0).normal(size=(2, 9)))
    for command in ("verify --only F", "pick"):
        for tol, status in (("2e-9", 0), ("2e-10", 1)):
            assert (
                run(f"{command} --scores scores.npy --k 3 --tau 0.1 --tol {tol}", "slightly_off")[0] == status
            )


def test_a_loss_is_checked_and_its_finding_can_be_repeated(run):
    options = "--loss --tol 1e-11 --family normal --n 7 8 9 --k 1 --tau 1 0.01 --dtype float64"
    results = by_name(run("verify", "loss loss_without_margin", options)[1])
    assert results["loss"]["counts"]["passed"] == 6
    finding = results["loss_without_margin"]["failures"][0]
    assert run(finding["command"].removeprefix("logesp"))[1]["results"][0]["failures"] == [finding]


def test_a_torch_function_is_differentiated(run):
    pytest.importorskip("torch")
    options = "--torch --family normal --n 9 --k 3 --tau 0.5"
    status, document = run("verify", "on_torch", options)
    assert status == 0
    assert "grad" in document["results"][0]["by_tau"][0]["errors"]
    assert "--torch" in document["results"][0]["worst"]["command"]


def test_a_jax_function_is_differentiated(run):
    options = "--jax --family normal --n 4 --k 2 --tau 0.5"
    status, document = run("verify", "on_jax on_jax_with_a_wrong_gradient", options)
    failed = [(result["dtype"], bool(result["failures"])) for result in document["results"]]
    assert (status, sorted(failed)) == (1, [(d, f) for d in ("float32", "float64") for f in (False, True)])
    (finding,) = by_name(document)["on_jax_with_a_wrong_gradient"]["failures"]
    assert "grad" in finding["reason"]
    assert "--jax" in finding["command"]


def test_our_own_loss_passes_as_a_jax_function(run):
    Path("ours.py").write_text(
        "import logesp\nloss = lambda *given: logesp.topk_loss(*given[:4], alpha=given[4])"
    )
    assert run("verify --jax --loss --method ours.py:loss --n 7 --k 3 --tau 1 1e-300")[0] == 0


def test_pick_times_an_outside_function_and_its_line_runs(run):
    status, document = run("pick --n 9 --k 3 --tau 0", "honest values_only crashes")
    assert (status, document["method"]) == (0, f"{FILE}:honest")
    assert "--value-only" in document["methods"][1]["reason"]
    assert "crashed" in document["methods"][2]["reason"]
    names = {"scores": np.arange(9.0)[None]}
    exec(document["code"], names)
    assert names["result"][0] == 21


def test_load_finds_modules_here_and_the_neighbours_of_a_file():
    Path("folder").mkdir()
    Path("folder/planted_neighbour.py").write_text("def f(): return 1")
    Path("folder/json.py").write_text("from planted_neighbour import f")
    Path("planted_module.py").write_text("class Box:\n    f = staticmethod(lambda: 2)")
    assert (load("planted_module:Box.f")(), load("folder/json.py:f")()) == (2, 1)


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("mine.py", "names no function"),
        ("missing.py:f", "no Python file"),
        ("no_such_module:f", "ModuleNotFoundError"),
        ("broken.py:f", "SyntaxError"),
        (f"{FILE}:nope", "honest"),
        ("math:pi", "not a function"),
    ],
)
def test_load_says_what_is_wrong(spec, hint):
    Path("broken.py").write_text("def f(:")
    with pytest.raises(LoadError, match=hint):
        load(spec)


@pytest.mark.parametrize(
    ("options", "hint"),
    [("--method math:nope", "has no"), ("--method fatal.py:f", "exit status 3"), ("--torch", "--method")],
)
def test_bad_usage_gets_one_message(options, hint, capfd):
    Path("fatal.py").write_text("import os; os._exit(3)")
    assert main(["verify", *options.split()]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert hint in err
