"""The code in the README and the docs runs, and gives what is printed beside it.

docs/architecture.md lists the kinds of block, and how each is checked.
"""

import argparse
import ast
import doctest
import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tokenize
import tomllib
from contextlib import redirect_stderr, redirect_stdout, suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from logesp_verify import cli
from logesp_verify.support.usage import UsageError

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?:<!-- (not run|varies): (\S[^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
NUMBER = r"-?(?:inf|\d+(?:\.\d+)?(?:e-?\d+)?)|True|False"
#: A comment that begins like a value. Any words follow a colon.
PRINTED = re.compile(rf"# ([\[(]*(?:{NUMBER})[^:]*)")
MEASURED = re.compile(r"[\d.,]+(?:e-\d+| [nµm]?s\b|%|×(?= slower))")
#: The scripts to which these targets of the Makefile pass ARGS.
SCRIPTS = {
    "speed": "benchmarks.speed",
    "mutation": "benchmarks.mutation",
    "mutation-kernels": "benchmarks.mutation.kernels",
    "verify-gpu": "logesp_verify.gpu",
}


class Block(NamedTuple):
    language: str
    text: str
    mark: str = ""
    place: str = ""

    @property
    def file_name(self):
        found = re.match(r"# (\w+\.\w+)\n", self.text)
        return found and found[1]


def blocks_of(page):
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        # Every command of that page is a benchmark, or renders the report.
        mark = "not run" if page.name == "benchmarks.md" else found[1] or ""
        line = text.count("\n", 0, found.start(3)) + 1
        yield Block(found[3], found[4], mark, f"{page.name}:{line}")


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def run_python(block):
    tokens = tokenize.generate_tokens(io.StringIO(block.text).readline)
    printed = {each.start[0]: found[1] for each in tokens if (found := PRINTED.match(each.string))}
    names = {}
    for statement in ast.parse(block.text).body:
        if isinstance(statement, ast.Expr) and statement.end_lineno in printed:
            value = eval(compile(ast.Expression(statement.value), block.place, "eval"), names)
            assert_rounds_to(value, printed.pop(statement.end_lineno))
        else:
            exec(compile(ast.Module([statement], []), block.place, "exec"), names)
    assert not printed, "these values are not beside an expression, so nothing checks them"


def assert_rounds_to(value, printed):
    """A number with decimals is right to its last digit, and any other is exact."""
    shown = repr(value.tolist() if hasattr(value, "tolist") else value).replace("e+", "e")
    message = f"the docs print {printed}, but the value is {shown}"
    assert re.sub(NUMBER, "x", shown) == re.sub(NUMBER, "x", printed), message
    for actual, wanted in zip(re.findall(NUMBER, shown), re.findall(NUMBER, printed), strict=True):
        if "." in wanted:
            half_a_digit = Decimal(10) ** Decimal(wanted).as_tuple().exponent / 2
            assert abs(Decimal(actual) - Decimal(wanted)) <= half_a_digit, message
        else:
            assert actual.removesuffix(".0") == wanted, message


def run_doctest(block):
    examples = doctest.DocTestParser().get_doctest(block.text, {}, block.place, None, 0)
    report = []
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        examples, out=report.append
    )
    assert results.attempted
    assert not results.failed, "".join(report)


def commands_of(block):
    """Each command as words, with the output that is shown for it."""
    if block.language == "console":
        pairs = [each.partition("\n")[::2] for each in re.split(r"^\$ ", block.text, flags=re.M)[1:]]
    else:
        pairs = [(line, "...") for line in re.split(r"\n| && ", block.text.replace("\\\n", ""))]
    return [(words, shown) for line, shown in pairs if (words := shlex.split(line, comments=True))]


def execute(program, *arguments):
    if program == "python":
        run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        return run.returncode, run.stderr + run.stdout
    assert program == "logesp", f"{program} cannot be run here: mark the block with the reason"
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        return cli.main(arguments), output.getvalue()


def run_shell(block):
    status, output = 0, ""
    for words, shown in commands_of(block):
        if words == ["echo", "$?"]:
            status, output = 0, str(status)
        else:
            assert status == 0, output
            status, output = execute(*words)
        assert_shows(output, shown, varies=block.mark == "varies")
    assert status == 0, output


def assert_shows(output, shown, varies):
    def plain(text):
        return " ".join((MEASURED.sub("#", text) if varies else text).split())

    for piece in [f"... {line} ..." for line in shown.splitlines()] if varies else [shown]:
        pattern = ".*".join(re.escape(plain(part)) for part in piece.split("..."))
        assert re.fullmatch(pattern, plain(output)), f"{piece}\nis not in\n{output}"


class Parsed(BaseException):
    """Stops a script as soon as it has accepted its options."""


def parse_script(module, arguments):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *unused):
        parse(parser, arguments)
        raise Parsed

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(sys, "path", [str(ROOT), *sys.path]),
        suppress(Parsed),
    ):
        runpy.run_module(module, run_name="__main__")


def parse_make(target, settings):
    makefile = (ROOT / "Makefile").read_text()
    assert re.search(rf"^{target}:", makefile, re.M), f"the Makefile has no target {target}"
    for name, _, value in (each.partition("=") for each in settings):
        assert f"$({name})" in makefile, f"the Makefile has no variable {name}"
        if name == "ARGS" and target in SCRIPTS:
            parse_script(SCRIPTS[target], shlex.split(value))
        elif name == "ARGS" and target == "bench":
            parse_command(["asv", "run", *shlex.split(value)])


def parse_command(words):
    """Give the options to the parser that would read them, and run nothing."""
    match words:
        case [setting, *command] if "=" in setting:
            parse_command(command)
        case ["logesp", *arguments]:
            # A synopsis puts brackets round what is optional.
            cli._parser().parse_args([each.strip("[]") for each in arguments])
        case ["asv", *arguments]:
            from asv.commands import make_argparser

            make_argparser()[0].parse_args(arguments)
        case ["python", "-m", module, *arguments]:
            parse_script(module, arguments)
        case ["make", target, *settings]:
            parse_make(target, settings)
        case ["pip", "install", requirement]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(re.findall(r"\w+", requirement)) <= set(extras)
        case _:
            pytest.fail(f"no parser is known for {words}")


RUNNERS = {"python": run_python, "pycon": run_doctest, "sh": run_shell, "console": run_shell}


def check(block):
    if block.language in ("csv", "diff", "json", "text"):
        return
    runner = RUNNERS[block.language]
    if block.mark != "not run":
        runner(block)
    elif runner is run_shell:
        for words, _ in commands_of(block):
            parse_command(words)
    elif runner is run_python:
        ast.parse(block.text)


@pytest.fixture
def readers_folder(tmp_path, tmp_path_factory, monkeypatch):
    """A git repository with the files that the docs tell the reader to save."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGESP_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "docs-cache"))
    for block in BLOCKS:
        if block.file_name:
            Path(block.file_name).write_text(block.text, "utf-8")
    Path("tests/data").mkdir(parents=True)
    shutil.copy(ROOT / "tests/data/imagenet_logits.npy", "tests/data")
    git = "git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false"
    for command in ("init -q", "add mine.py", "commit -qm first"):
        subprocess.run(f"{git} {command}".split(), check=True)


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.place)
def test_block(block):
    check(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_or_mark_is_overlooked(page):
    rest = FENCE.sub("", page.read_text("utf-8"))
    assert not re.findall(r"```|~~~|^<!-- (?:not run|varies)", rest, re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_make_commands_in_the_text_exist(page):
    for command in re.findall(r"`(make [^`]+)`", page.read_text("utf-8")):
        parse_command(shlex.split(command))


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("# 6.018: a smooth", "# 6.019: a smooth"),
        ("0.018, 0.018, 0.000]", "0.018, 0.019, 0.000]"),
        ("0.018, 0.018, 0.000]", "0.018, 0.018]"),
        ("# (5, 5)", "# (5, 4)"),
        ("# (True, True, True)", "# (True, False, True)"),
        ("grad[0, 0]  # 0.300", "first = grad[0, 0]  # 0.300"),
        ("\n6.384166", "\n6.384167"),
        ("2.25\t1.0", "2.26\t1.0"),
        ("$ echo $?\n1\n", ""),
        ("logesp verify --full --out", "logesp verify --fuller --out"),
        ("asv run --steps", "asv run --stride"),
        ("logesp_verify.gpu --out", "logesp_verify.gpu --file"),
        ("make test ", "make tests "),
        ('".[cuda13]"', '".[cuda11]"'),
    ],
)
def test_a_mistake_planted_in_the_docs_is_caught(right, wrong):
    block = next(block for block in BLOCKS if right in block.text)
    with pytest.raises((AssertionError, UsageError, SystemExit)):
        check(block._replace(text=block.text.replace(right, wrong)))


def test_only_measurements_may_vary():
    assert_shows("fft 2 s 9%\nsimd 1.5 ms 12% fastest", "simd 318 µs 11% fastest\nfft 1 s 3%", varies=True)
    with pytest.raises(AssertionError):
        assert_shows("simd 1.5 ms 12% inaccurate", "simd 318 µs 11% fastest", varies=True)
