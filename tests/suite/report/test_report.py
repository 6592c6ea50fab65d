"""The report, on a small real verification and on invented timings whose winners are known."""

import itertools
import json
import math
import os
import sys

import pytest

from logesp_verify.cli import main
from logesp_verify.report import condense, figures
from logesp_verify.support.documents import decode
from logesp_verify.sweep.document import VerifyDocument

SECONDS = {"sequential": 4e-3, "fft": 2e-3, "divide_conquer": 1e-3, "torch.softmax": 1e-5}
AXES = {
    "operation": ["value", "gradient", "loss"],
    "method": list(SECONDS),
    "shape": ["32x100"],
    "k": [5],
    "tau": [1.0],
    "dtype": ["float32"],
}


def asv_run(started=1.7e12):
    """A result file as asv writes it. fft wins at large k, where sequential is skipped."""

    def entry(params, value):
        values = [value(*point) for point in itertools.product(*params)]
        return [values, [list(map(repr, axis)) for axis in params], "1", started, [9] * len(values)]

    def seconds(operation, method, shape, k, tau, dtype):
        return (SECONDS | ({"fft": 1e-4, "sequential": math.nan} if k != 5 else {}))[method]

    def sweep(**axes):
        return entry(list((AXES | axes).values()), seconds)

    results = dict.fromkeys(condense.BENCHMARKS, sweep()) | {
        "order": sweep(k=[5, 40]),
        "map": sweep(operation=["gradient"], k=[5, "n/2"]),
        "memory": sweep(operation=["gradient"]),
        "import": entry([], lambda: 0.1),
        "first_call": entry([["sequential", "fft"]], {"sequential": 0.01, "fft": None}.get),
        "versions": entry([["python 3.11.1", "numpy 2.9"]], lambda package: 1.0),
    }
    return {
        "version": 2,
        "commit_hash": "abc123" * 6,
        "env_name": "existing-py_home_someone_python",
        "python": "/home/someone/python",
        "params": {"machine": "someone-pc", "cpu": "Abacus", "num_cpu": "2", "os": "Linux 6", "arch": "x86"},
        "result_columns": ["result", "params", "version", "started_at", "stats_repeat"],
        "results": {condense.BENCHMARKS[key]: result for key, result in results.items()},
    }


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    path = tmp_path_factory.mktemp("verify") / "verify.json"
    options = (
        "--method sequential fft divide_conquer plain_recursion --family normal --n 8 --k 3 --tau 1 1e-6"
    )
    assert main(["verify", *options.split(), "--out", str(path)]) == 1  # the baseline fails
    return path.read_text()


@pytest.fixture
def project(tmp_path, monkeypatch, verified):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/verify.json").write_text(verified)
    (tmp_path / ".asv/results/pc").mkdir(parents=True)
    (tmp_path / ".asv/results/pc/run.json").write_text(json.dumps(asv_run()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def render(project, monkeypatch):
    """The page alone, since the figures take seconds."""
    monkeypatch.setattr(figures, "draw", lambda stability, times: {})

    def render():
        assert main(["report"]) == 0
        return (project / "reports/README.md").read_text()

    return render


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def row(page, start):
    return next(line for line in page.splitlines() if line.startswith(f"| {start}"))


def test_every_linked_figure_is_written(project):
    assert main(["report", "--out", "new/out"]) == 0
    page = (project / "new/out/README.md").read_text()
    linked = {line.partition("(")[2].rstrip(")") for line in page.splitlines() if line.startswith("![")}
    assert "error_against_tau.png" in linked
    assert all((project / "new/out" / name).read_bytes().startswith(b"\x89PNG") for name in linked)


def test_the_choice_follows_the_timings(render):
    page = render()
    assert "| `divide_conquer` **100×** |" in row(page, "Batch 32")
    assert "| `fft` **10×** |" in row(page, "k = 40")
    assert row(page, "k = 40").endswith("| none passed and ran |")  # nothing here needs torch alone
    assert "| `fft` | failed |" in page
    assert row(page, "`plain_recursion`").startswith("| `plain_recursion` | ≥ 1 |")
    assert "| inf |" in row(page.partition("nearest to a bound")[2], "`plain_recursion`")


def test_a_point_on_several_sweeps_has_one_reading_whose_spread_covers_them_all(project, render):
    render()
    (project / RUN).unlink()

    def slow_down(document):
        for point in document["batch"]:
            point["value"] *= 1.8 if point["method"] == "divide_conquer" else 1

    edit(project / "reports/benchmarks.json", slow_down)
    assert "`divide_conquer` or `fft` **100×**" in row(render(), "Batch 32")


@pytest.mark.parametrize(("measured", "is_used"), [("2100-01-01 00:00 UTC", True), ("2000", False)])
def test_times_taken_side_by_side_are_used_unless_asv_has_run_since(project, render, measured, is_used):
    render()
    times = json.loads((project / "reports/benchmarks.json").read_text())
    times |= {"kind": "times", "command": "make times", "processes": 7, "measured": measured}
    step = next(point for point in times["batch"] if point["method"] == "fft") | {"operation": "training"}
    times["batch"] += [step | {"ratio": [1.5, 1.8, 2.2]}, step | {"method": "cross_entropy"}]
    (project / "reports/times.json").write_text(json.dumps(times))
    page = render()
    assert ("In each of 7 fresh processes" in page) == is_used
    assert ("| Training, batch 32 | `fft` **1.8×**" in page) == is_used


def test_a_method_that_failed_is_never_chosen(project, render):
    def fail(document):
        next(r for r in document["results"] if r["method"] == "divide_conquer")["counts"]["failed"] = 1

    edit(project / "reports/verify.json", fail)
    assert "| `fft` **200×** |" in row(render(), "Batch 32")


def test_the_first_figure_comes_from_its_own_run_if_there_is_one(project, render, verified):
    (project / "reports/stability.json").write_text(json.dumps(json.loads(verified) | {"command": "narrow"}))
    assert "`fft` every τ; `divide_conquer` every τ; `plain_recursion` ≥ 1.\n\n<sub>`narrow`, at" in render()


def test_the_first_figure_hides_no_failure(verified):
    cells = decode(json.loads(verified), VerifyDocument).results_of("plain_recursion", "F")[0]
    taus, errors = figures._gradient_errors(cells, 2.0**-23)
    assert (taus, errors[0] < 1e-5, errors[1]) == ([1, 1e-6], True, 3)


def test_saved_json_alone_gives_the_same_page_and_names_no_host(project, render):
    page = render()
    (project / ".asv/results/pc/run.json").unlink()
    assert render() == page
    assert "Abacus" in page
    assert "numpy 2.9" in page
    assert "someone" not in page + (project / "reports/benchmarks.json").read_text()


@pytest.mark.parametrize(
    ("started", "whole", "used"), [(1.8e12, True, True), (1.8e12, False, False), (1.6e12, True, False)]
)
def test_only_a_later_whole_run_replaces_the_saved_one(project, render, started, whole, used):
    render()
    run = asv_run(started) | {"commit_hash": "feedface"}
    if not whole:
        del run["results"][condense.BENCHMARKS["map"]]
    os.utime(project / ".asv/results/pc/run.json", (0, 0))
    (project / ".asv/results/pc/other.json").write_text(json.dumps(run))
    assert ("feedface" in render()) == used


def test_optional_sections(project, render, verified):
    page = render()
    assert "nothing was measured on a GPU" in page
    assert "label_noise" not in page
    table = {"format": 1, "kind": "table", "title": "On a card", "command": "go", "note": "Mind."}
    table |= {"machine": json.loads(verified)["machine"], "columns": ["a"], "rows": [["x|y"]]}
    (project / "reports/gpu.json").write_text(json.dumps(table))
    (project / "reports/label_noise").mkdir()
    page = render()
    assert "nothing was measured on a GPU" not in page
    assert "## On a card\n\n| a |\n|---|\n| x\\|y |\n\nMind." in page
    assert "(label_noise/)" in page
    (project / "reports/gpu.json").write_text(json.dumps(table | {"rows": [["x"], ["y"]], "shown": [1]}))
    assert "|---|\n| y |\n\nMind. [gpu.json](gpu.json) has all 2 rows." in render()


VERIFY, RUN = "reports/verify.json", ".asv/results/pc/run.json"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (VERIFY, lambda path: path.unlink(), "verify.json is missing; make it with: logesp verify"),
        (VERIFY, lambda path: path.write_text('{"format": 1, "ki'), "not valid JSON"),
        (VERIFY, lambda path: path.write_text("[]"), "not a verify document"),
        (VERIFY, lambda path: edit(path, lambda d: d.update(format=2)), "has format 2"),
        (VERIFY, lambda path: edit(path, lambda d: d.update(status="nothing_checked")), "checked nothing"),
        (
            VERIFY,
            lambda path: edit(path, lambda d: d["results"][1].pop("by_tau")),
            "`by_tau` - at `$.results[1]`",
        ),
        (VERIFY, lambda path: edit(path, lambda d: d.update(taus=["1"])), "got `str` - at `$.taus[0]`"),
        (RUN, lambda path: path.unlink(), "benchmarks.json is missing; run: make bench"),
        (RUN, lambda path: edit(path, lambda d: d.update(version=3)), "not in format 2"),
        (RUN, lambda path: edit(path, lambda d: d.pop("params")), "run.json is damaged"),
        (
            RUN,
            lambda path: edit(path, lambda d: d["results"]["timings.Map.time_call"].__setitem__(0, None)),
            "broken run: its map benchmark",
        ),
        ("reports/times.json", lambda path: path.write_text("{}"), "not a times document"),
        ("reports/speed.json", lambda path: path.write_text("{}"), "not a table document"),
    ],
)
def test_a_bad_file_gets_one_message_and_nothing_is_written(project, capsys, name, damage, message):
    damage(project / name)
    assert main(["report"]) == 2
    assert message in capsys.readouterr().err
    assert not (project / "reports/README.md").exists()


def test_without_matplotlib(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["report"]) == 2
    assert 'pip install ".[report]"' in capsys.readouterr().err
