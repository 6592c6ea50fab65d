"""``logesp track`` in temporary repositories, followed by plain asv commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from logesp_verify.cli import main
from logesp_verify.gate import callgrind

pytestmark = [
    pytest.mark.skipif(not shutil.which("git"), reason="needs git"),
    pytest.mark.usefixtures("private_folder"),
]

#: Its calls take a known time on a clock of its own, so that no test depends on the real one.
VALUES_ONLY = """
import time
import logesp

def f(scores, k, tau):
    time.ticks += {cost}
    return logesp.logsumexp_k(scores, k, tau * {error}, method="divide_conquer")
"""
FAKE_CLOCK = """
import time
time.ticks = 0.0
time.process_time = lambda *unused: time.ticks
"""
#: It is wrong at small τ, which must hide nothing.
CORE = """
import numpy as np

def log_sigma(x, k):
    x, before = x.clip(-500, 500), 0
    for _ in range(k{extra}):
        sums = np.logaddexp.accumulate(before + x, axis=1)
        before = np.pad(sums[:, :-1], ((0, 0), (1, 0)), constant_values=-np.inf)
        if _ == k - 1:
            result = sums[:, -1] * {error}
    return result
"""
GLUE = "from pkg.core import log_sigma\ndef f(s, k, tau): return tau * log_sigma(s / tau, k)"
RIGHT, WRONG = CORE.format(extra="", error=1), CORE.format(extra="", error=1 + 1e-6)
FEW_CASES = ["--bench", "float64 n=12 "]
TORCH_LOSS = """
import logesp

def loss(scores, labels, k, tau, alpha):
    return logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method="torch")
"""


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def commit(name, text):
    write(name, text)
    git("add", name)
    git("commit", "-qm", name)
    return git("rev-parse", "HEAD")


@pytest.fixture
def without_valgrind(monkeypatch):
    git("init", "-qb", "trunk")
    monkeypatch.setattr(callgrind, "why_unavailable", lambda: "valgrind is not installed")


@pytest.fixture
def asv(tmp_path):
    git("init", "-qb", "trunk")

    def run(*arguments, cwd="."):
        environment = os.environ | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
        options = {"env": environment, "cwd": cwd, "capture_output": True, "text": True}
        if not (tmp_path / ".asv-machine.json").exists():
            subprocess.run([sys.executable, "-m", "asv", "machine", "--yes"], **options, check=True)
        return subprocess.run([sys.executable, "-m", "asv", *arguments], **options)

    return run


def results(commit_hash, folder="."):
    (file,) = Path(folder, ".asv/results").glob(f"*/{commit_hash[:8]}-*.json")
    return {name: columns[0] for name, columns in json.loads(file.read_text())["results"].items()}


def test_one_loose_file_is_followed_from_commit_to_commit(asv):
    first = commit("mine.py", VALUES_ONLY.format(cost=1e-3, error=1))
    assert main(["track", "--method", "mine.py:f"]) == 0
    Path("logesp_benchmarks/__init__.py").write_text(FAKE_CLOCK)
    slower = commit("mine.py", VALUES_ONLY.format(cost=3e-3, error=1))
    wrong = commit("mine.py", VALUES_ONLY.format(cost=3e-3, error=1.001))
    only = ["--bench", "Classes|Error"]

    run = asv("continuous", first, slower, *only)
    worse = [line for line in run.stdout.splitlines() if line.startswith("| +")]
    assert (run.returncode, len(worse)) == (1, 4), run.stdout + run.stderr
    assert all("time_call('value'" in line and " 3 " in line.replace(".00", "") for line in worse)

    assert asv("run", *only).returncode == 0
    assert results(first)["tracked.Classes.time_call"][0] == pytest.approx(1e-3)
    assert json.dumps(results(wrong)["tracked.Classes.time_call"][4:]) == "[NaN, NaN, NaN, NaN]"
    assert (
        max(results(slower)["tracked.Error.track_worst"])
        == 32
        < results(wrong)["tracked.Error.track_worst"][0]
    )

    assert asv("run", "--python=same", "--quick", "--bench", "Error").returncode == 0
    # A released track named the branch, which has been renamed since.
    Path("asv.conf.json").write_text(Path("asv.conf.json").read_text().replace('"HEAD"', '"trunk"'))
    git("branch", "-m", "renamed")
    assert asv("publish").returncode == 0
    index = json.loads(Path(".asv/html/index.json").read_text())
    assert {first, slower, wrong} <= set(index["revision_to_hash"].values())


def test_a_function_of_weights_is_tracked_in_its_own_form(asv):
    source = "import numpy as np\ndef f(w, k):\n    return [{} * np.poly(-row.astype(float))[k] for row in w]"
    right = commit("mine.py", source.format(1))
    assert main(["track", "--method", "mine.py:f", "--form", "weights"]) == 0
    wrong = commit("mine.py", source.format(1.01))
    run = asv("run", "ALL", "--bench", "Error")
    assert run.returncode == 0, run.stdout + run.stderr
    assert results(right)["tracked.Error.track_worst"][0] == 32
    assert results(wrong)["tracked.Error.track_worst"][0] > 32


def test_a_torch_loss_in_a_package_is_tracked_from_a_subfolder(asv):
    head = commit("src/mine/ops.py", TORCH_LOSS)
    assert main(["track", "--method", "mine.ops:loss", "--torch", "--loss", "perf"]) == 0
    Path("src/mine/ops.py").write_text("raise SystemExit('the working tree was read')")
    run = asv("run", "--quick", "--show-stderr", "--bench", "Order", cwd="perf")
    assert run.returncode == 0, run.stdout + run.stderr
    # --quick saves nothing, so the figures are read from the screen.
    assert head[:8] in run.stdout
    assert ("gradient" in run.stdout, "n/a" in run.stdout, "failed" in run.stdout) == (True, False, False)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("--method mine.py:f taken", "is not overwritten"),
        ("--method mine.py:g", "has no 'g'"),
        ("--method mine.py:g new/perf", "has no 'g'"),
        ("--method other.py:f", "has no file other.py"),
        ("--method json:loads", "has no module json"),
        ("--method simd", "names no function"),
        ("--method mine.py:f mine.py/perf", "not a folder"),
    ],
)
def test_a_refusal_writes_nothing(options, hint, capfd):
    git("init", "-q")
    commit("mine.py", "def f(): pass")
    commit("taken/asv.conf.json", "mine")
    assert main(["track", *options.split()]) == 2
    assert hint in capfd.readouterr().err
    assert git("status", "--porcelain", "--", ".", ":!*__pycache__*") == ""
    assert not Path("new").exists()


def test_outside_a_repository(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert main(["track", "--method", "mine.py:f"]) == 2
    assert "git init" in capfd.readouterr().err


def compare(capfd, *options):
    capfd.readouterr()
    status = main(["compare", *options])
    out, err = capfd.readouterr()
    return status, out + err


def package(core=RIGHT):
    commit("src/pkg/__init__.py", "try:\n    from . import _version\nexcept ImportError:\n    pass")
    commit("src/pkg/ops.py", GLUE)
    return commit("src/pkg/core.py", core)


@pytest.mark.parametrize("spec", ["src/pkg/ops.py:f", "pkg.ops:f"])
def test_an_editable_install_does_not_bring_in_the_working_tree(without_valgrind, spec, capfd, monkeypatch):
    monkeypatch.setenv("ASV_PYTHONPATH", str(Path("src").resolve()))
    right = package()
    write("src/pkg/_version.py", "raise SystemExit('the working tree was read')")
    assert main(["track", "--method", spec]) == 0
    assert "logesp compare HEAD^1 --summary" in capfd.readouterr().out
    commit("src/pkg/core.py", WRONG)
    status, text = compare(capfd, right, *FEW_CASES, "--summary", "summary.md")
    assert status == 1
    assert "ALARM: error tau=1 float64 n=12 k=5 ordinary: error in value" in text
    assert text in Path("summary.md").read_text()
    assert compare(capfd, *shlex.split(text.partition("logesp compare")[2].splitlines()[0]))[0] == 1


def test_an_adapter_measures_the_past_and_never_an_installed_copy(
    without_valgrind, capfd, monkeypatch, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    write(outside / "glue.py", GLUE)
    write(outside / "site-packages/pkg/__init__.py", "")
    write(outside / "site-packages/pkg/core.py", RIGHT)
    monkeypatch.setenv("ASV_PYTHONPATH", str(outside / "site-packages"))
    empty, wrong, right = commit("README", ""), package(WRONG), commit("src/pkg/core.py", RIGHT)
    assert main(["track", "--method", f"{outside}/glue.py:f", "--adapter"]) == 0
    status, text = compare(capfd, right, wrong, *FEW_CASES, "--json")
    document = json.loads(text)
    assert (status, document["kind"], document["passed"], document["cases"]) == (1, "compare", False, 25)
    status, text = compare(capfd, empty, *FEW_CASES)
    assert (status, text.count("\n")) == (2, 1)
    assert "the commit has no module pkg" in text


def test_asv_passes_quickly_over_a_commit_that_lacks_the_code(asv):
    empty, right = commit("README", ""), package()
    write("glue.py", "import os, sys; sys.path.insert(0, os.path.dirname(__file__) + '/src')\n" + GLUE)
    assert main(["track", "--method", "glue.py:f", "--adapter"]) == 0
    write("src/pkg/core.py", WRONG)
    run = asv("run", "HEAD^!", "--bench", r"Accuracy.*ordinary.*float64', 0, \(12|Failures.*float64', -6")
    assert run.returncode == 0, run.stdout + run.stderr
    found = {name: {*map(str, figures)} for name, figures in results(right).items()}
    assert found["tracked.Accuracy.track_error"] == {"32.0", "nan"}
    assert {"0.0", "24.0"} <= found["tracked.Failures.track_failures"]
    output = asv("run", f"{empty}~0", "--steps", "1").stdout
    assert "the commit has no module pkg" in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("glue", "cause"),
    [
        ("import pkg._version", "src/pkg/_version.py is not in git"),
        ("import absent", "No module named 'absent'"),
        ("def f(s, k, tau): import absent", "No module named 'absent'"),
        ("import os; os._exit(3)", "exit status 3"),
        ("def f(s, k, tau): return s[:, 0]", "imports nothing from the commit"),
        (
            "import sys, types; module = sys.modules['m'] = types.ModuleType('m')\n"
            "module.__file__ = __file__.replace('glue', 'src/pkg/core')\n" + GLUE,
            "was imported from the working tree",
        ),
    ],
)
def test_what_would_fail_under_asv_is_told_at_once(without_valgrind, glue, cause, capfd):
    package()
    commit(".gitignore", "_version.py")
    write("src/pkg/_version.py", "")
    write("glue.py", glue)
    assert main(["track", "--method", "glue.py:f", "--adapter"]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert not Path("asv.conf.json").exists()


def test_a_function_that_is_not_committed_yet_is_still_set_up(without_valgrind, capfd):
    write("mine.py", "def f(s, k, tau): return s[:, 0]")
    assert main(["track", "--method", "mine.py:f", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["committed"] is False


def test_a_crash_in_one_case_is_an_alarm_and_the_rest_go_on(without_valgrind, capfd):
    right = package()
    assert main(["track", "--method", "pkg.ops:f"]) == 0
    commit(
        "src/pkg/core.py",
        RIGHT.replace("    for _", "    print(k)\n    if k == 40: __import__('os').abort()\n    for _"),
    )
    status, text = compare(capfd, right, "--bench", "tau=1 float64 .* ordinary|8x10 ", "--factor", "1000")
    assert (status, text.count("ALARM")) == (1, 1), text
    assert "k=40 ordinary: error in value" in text
    assert "not counted, since valgrind is not installed" in text


def test_a_little_more_work_is_an_alarm_and_none_is_not(asv, capfd):
    if reason := callgrind.why_unavailable():
        pytest.skip(reason)
    right = package()
    assert main(["track", "--method", "pkg.ops:f"]) == 0
    commit("src/pkg/core.py", CORE.format(extra=" + (k == 16)", error=1))
    status, text = compare(capfd, right, "--bench", "8x1000 k=(4|16) ", "--factor", "1000", "--json")
    alarms = [(each["name"], each["measure"]) for each in json.loads(text)["changes"] if each["alarm"]]
    assert (status, alarms) == (1, [("f F 8x1000 k=16 tau=1 float32", "instructions")])


def test_compare_needs_a_folder_that_track_has_set_up(without_valgrind, capfd):
    status, text = compare(capfd, "HEAD")
    assert (status, "run logesp track" in text) == (2, True)


def test_a_file_outside_the_package_does_not_get_an_installed_copy(
    without_valgrind, capfd, monkeypatch, tmp_path_factory
):
    installed = tmp_path_factory.mktemp("site-packages")
    write(installed / "pkg/__init__.py", "")
    write(installed / "pkg/core.py", RIGHT)
    write(installed / "pkg-1.dist-info/direct_url.json", json.dumps({"url": Path("sub").resolve().as_uri()}))
    monkeypatch.setenv("ASV_PYTHONPATH", str(installed))
    commit("sub/src/pkg/__init__.py", "")
    commit("sub/src/pkg/core.py", RIGHT)
    right = commit("bench/glue.py", GLUE)
    assert main(["track", "--method", "bench/glue.py:f"]) == 0
    commit("sub/src/pkg/core.py", WRONG)
    assert compare(capfd, right, *FEW_CASES)[0] == 1
    assert compare(capfd, f"{right}..HEAD")[0] == 2


def test_data_and_builds_are_the_commits_and_edits_are_told(without_valgrind, capfd):
    commit("factor", "1")
    commit("build.py", "import sysconfig; open(sysconfig.get_path('purelib') + '/built.py', 'w').close()")
    right = package(CORE.format(extra="", error="float(open('factor').read())"))
    assert main(["track", "--method", "pkg.ops:f"]) == 0
    settings = json.loads(Path("asv.conf.json").read_text()) | {"install_command": ["python build.py"]}
    write("asv.conf.json", json.dumps(settings))
    commit("src/pkg/ops.py", "import built\n" + GLUE)
    commit("factor", "1.001")
    write("built.py", "raise SystemExit('the working tree was read')")
    write("factor", "1")
    status, text = compare(capfd, right, *FEW_CASES)
    assert (status, "changes that are not committed" in text) == (1, True)
