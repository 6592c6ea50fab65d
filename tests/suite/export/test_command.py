"""What logesp export writes, and the checks that its header names."""

import ast
import json
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from logesp_verify.cases import survey
from logesp_verify.cli import main

pytestmark = pytest.mark.usefixtures("private_folder")
LIBRARIES = "numpy", "torch"


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_file_is_short_and_imports_only_its_library(library, capsys):
    assert main(["export", library]) == 0
    source = capsys.readouterr().out
    assert source.isascii()
    imported = {
        (node.module if isinstance(node, ast.ImportFrom) else alias.name).partition(".")[0]
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert imported == {library, "typing"}
    header = source.partition('"""')[0]
    licence = (Path(__file__).parents[3] / "LICENSE").read_text().splitlines()
    assert (licence[0], "MIT" in header, licence[2] in header) == ("MIT License", True, True)
    assert f"logesp {metadata.version('logesp')}" in header


def test_it_runs_where_nothing_but_numpy_can_be_imported():
    assert main(["export", "numpy", "--out", "smooth.py"]) == 0
    blocked = dict.fromkeys(["logesp", "logesp_verify", "scipy", "numba", "torch", "array_api_compat"])
    script = f"import sys; sys.modules.update({blocked}); import smooth; print(smooth.softmax_k([1, 1], 1))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0.5 0.5]\n"


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("line", [0, 1], ids=["F", "loss"])
def test_the_commands_in_its_header_pass(library, line, capsys, monkeypatch):
    monkeypatch.delenv("LOGESP_CACHE_DIR")  # The exact answers are shared with other tests.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(survey, "NS", (6, 10))  # The other cases have the long rows.
    assert main(["export", library, "--out", "my copy.py"]) == 0
    commands = [
        text.strip("# ") for text in Path("my copy.py").read_text().splitlines() if "--method" in text
    ]
    assert commands[line] in capsys.readouterr().out
    status = main([*shlex.split(commands[line])[1:], "--json", "--timeout", "30"])
    document = json.loads(capsys.readouterr().out)
    assert status == 0, [failure for result in document["results"] for failure in result["failures"]]
    assert document["counts"]["passed"] > 1300
    assert all(("grad", "loss_grad")[line] in result["closest"] for result in document["results"])


def test_json(capsys):
    assert main(["export", "torch", "--json", "--out", "a.py"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["format"], document["kind"], document["file"]) == (1, "export", "a.py")
    assert document["source"] == Path("a.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("jax", "numpy"),
        ("numpy --out numpy.py", "would hide numpy"),
        ("torch --out torch.py", "logesp_torch.py"),
        ("numpy --out absent/a.py", "absent/a.py"),
        ("numpy --out .", "directory"),
    ],
)
def test_bad_usage_gets_one_message_and_writes_nothing(arguments, hint, capsys):
    assert main(["export", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), hint in err) == ("", 1, True)
    assert not list(Path().iterdir())
