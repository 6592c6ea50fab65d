"""pick on our own methods and single files: their lines, their start-ups, autograd and users' labels."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import logesp
from logesp_verify import candidates
from logesp_verify.cases.workloads import Workload
from logesp_verify.cli import main
from logesp_verify.pick import check, comparison, start_up
from logesp_verify.pick.ladder import Ladder
from logesp_verify.support import timing

SCORES, LABELS = np.random.default_rng(0).normal(size=(6, 9)), np.arange(6)
FOR_ONE_SIZE = """
import logesp

def f(scores, k, tau):
    assert (scores.shape[1], k) == (600, 50)
    return logesp.logsumexp_k(scores, k, tau, method="sequential", return_grad=True)
"""
WRONG_FOR_ONE_LABEL = """
import logesp

def loss(scores, labels, k, tau, alpha):
    value, grad = logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method="naive", return_grad=True)
    return value + (labels == 7), grad
"""


@pytest.fixture
def pick(private_folder, monkeypatch, capsys):
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 1e-9)
    monkeypatch.setattr(check, "REFERENCE_SECONDS", 0.1)
    monkeypatch.setattr(
        comparison, "measure_start_ups", lambda candidates, ladder: [start_up.StartUp(0.1)] * len(candidates)
    )

    def run(options):
        status = main(["pick", "--k", "2", "--tau", "0.5", "--json", *options.split()])
        return status, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("quantity", ["", "--loss"])
@pytest.mark.parametrize(
    ("method", "mode"),
    [
        *((name, mode) for name in ("export_numpy", "export_torch") for mode in ("", "--value-only")),
        *((name, "--backward") for name in ("export_torch", "simd", "sequential")),
    ],
)
def test_the_export_command_and_the_line_give_the_right_answer(pick, method, mode, quantity, monkeypatch):
    status, document = pick(f"--n 9 --batch 6 --method {method} {mode} {quantity}")
    assert (status, document["method"], document["workload"]["backward"]) == (0, method, mode == "--backward")
    assert (document["export"] is None) == (not method.startswith("export"))
    if document["export"]:
        assert main(document["export"].split()[1:]) == 0
        monkeypatch.syspath_prepend(Path.cwd())
    names = {"scores": SCORES, "labels": LABELS}
    if mode == "--backward":
        names = {"scores": torch.tensor(SCORES, requires_grad=True), "labels": torch.tensor(LABELS)}
    exec(document["code"], names)
    function, operands = (logesp.topk_loss, [LABELS]) if quantity else (logesp.logsumexp_k, [])
    value, grad = function(SCORES, *operands, 2, 0.5, return_grad=True)
    np.testing.assert_allclose(names["loss" if quantity else "value"].tolist(), value)
    if mode != "--value-only":
        np.testing.assert_allclose(names["scores"].grad if mode else names["grad"], grad)


def test_backward_refuses_what_autograd_cannot_go_through(pick):
    Path("mine.py").write_text("def f(scores, k, tau): ...")
    status, document = pick("--n 9 --backward --method export_numpy mine.py:f")
    assert (status, [entry["status"] for entry in document["methods"]]) == (1, ["refused", "refused"])
    assert "--torch" in document["methods"][1]["reason"]


def test_the_loss_is_checked_on_the_labels_of_the_file(pick):
    Path("mine.py").write_text(WRONG_FOR_ONE_LABEL)
    scores = np.array([[0.5, 9.5, 8.5, 7.5, 6.5, 5.5, 4.5, 3.5, 2.5]])
    for label, right_status in ((6, 0), (7, 1)):
        np.savetxt("scores.csv", np.column_stack([scores, [label]]), delimiter=",")
        status, document = pick("--scores scores.csv --labels -1 --loss --method mine.py:loss")
        assert (status, document["checked"]["own_labels"], document["workload"]["n"]) == (
            right_status,
            True,
            9,
        )
    assert "on your labels" in document["methods"][0]["reason"]


def planted(name, line, needs=()):
    return replace(candidates.ours()["fft"], name=name, needs=needs, code=lambda workload: line)


@pytest.mark.parametrize("can_fork", [True, False])
def test_each_line_starts_in_a_process_of_its_own(private_folder, monkeypatch, can_fork):
    if not can_fork:
        monkeypatch.delattr("os.fork")
    fresh = "import sys; assert 'logesp_verify' not in sys.modules and 'logesp' not in sys.modules"
    lines = "import logesp", fresh, "1 / 0", "import os; os._exit(3)", "print(scores); import logesp_numpy"
    found = start_up.measure_start_ups([planted(line, line) for line in lines], Ladder(Workload(2, 9, 2)))
    failures = [each for each in found if isinstance(each, str)]
    assert (
        failures
        == found[2:4]
        == ["raised ZeroDivisionError: division by zero", "hung, or ended the interpreter"]
    )


def test_start_ups_are_measured_where_torch_sees_an_accelerator(private_folder, monkeypatch):
    imitation = "import torch.utils.backend_registration as r; r._setup_privateuseone_for_python_backend()"
    Path("sitecustomize.py").write_text(imitation)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    steps = [planted(name, "(2 * scores).sum().backward()") for name in "ab"]
    found = start_up.measure_start_ups(steps, Ladder(Workload(2, 9, 2, library="torch")))
    assert [type(each) for each in found] == [start_up.StartUp] * 2, found


def test_a_function_written_for_one_n_and_k_qualifies(pick):
    Path("mine.py").write_text(FOR_ONE_SIZE)
    status, document = pick("--n 600 --batch 4 --k 50 --method mine.py:f")
    assert (status, document["methods"][0]["timed_on"]) == (0, {"rows": 4, "n": 600})


def test_compiling_is_measured_with_an_empty_cache_and_only_once(private_folder, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", "warm")
    line = "import os; open('log', 'a').write(os.environ['CUPY_CACHE_DIR'] + '\\n')"
    for _ in range(2):
        start_up.measure_start_ups([planted("compiled", line, ("cupy",))], Ladder(Workload(2, 9, 2)))
    assert [folder == "warm" for folder in Path("log").read_text().split()[::2]] == [True, False, True]


def test_the_command_from_end_to_end(private_folder):
    command = "pick --n 9 --k 2 --tau 1 --calls 1 --without numba torch --json"
    document = json.loads(subprocess.check_output([sys.executable, "-m", "logesp_verify", *command.split()]))
    qualified = [entry for entry in document["methods"] if entry["status"] == "qualified"]
    assert {entry["name"] for entry in qualified} >= {"divide_conquer", "export_numpy"}
    assert all(entry["total_seconds"] == entry["start_up_seconds"] + entry["seconds"] for entry in qualified)
    assert document["choices"]["single_file"]["method"] == "export_numpy"
