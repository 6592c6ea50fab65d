"""Links lead somewhere, and the docs list the names and options that the code has."""

import argparse
import re
import runpy
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from logesp_verify import cli

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = ("algorithms", "verify", "benchmarks", "examples", "tests", ".ci", ".github")
SUITE_MODULES = ("atomic", "machine", "outside", "reference", "scorefile", "search", "strict_json", "units")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(target, page):
    file, _, anchor = target.partition("#")
    path = page.parent / file if file else page
    return path.exists() and (not anchor or anchor in anchors(path))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


@pytest.mark.parametrize(
    "page", [*MANUAL, *sorted(ROOT.glob("reports/**/*.md"))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_and_anchors_resolve(page):
    assert [target for target in links(page) if not resolves(target, page)] == []


def test_a_missing_page_or_anchor_is_noticed():
    targets = "docs/mathematics.md#why-τ-does-not-matter", "docs/mathematics.md#why", "#why", "why.md"
    assert [resolves(target, MANUAL[0]) for target in targets] == [True, False, False, False]


def test_pages_named_in_code_and_messages_exist():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*") if path.is_file()]
    texts = {
        path: path.read_text("utf-8")
        for path in [*files, ROOT / "Makefile", ROOT / "pyproject.toml"]
        if path.suffix in (".py", ".cu", ".cuh", ".h", ".yml", ".toml", "") and path != Path(__file__)
    }
    named = [
        (path, each) for path in texts for each in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", texts[path])
    ]
    assert named
    assert [(path, target) for path, target in named if not resolves(target, MANUAL[0])] == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL[1:]) <= {ROOT / target for target in links(MANUAL[0])}


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate_api.py"))


def test_the_api_page_is_what_the_docstrings_give(generator):
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run python docs/generate_api.py"


def test_the_api_page_has_the_suites_names_and_signatures(generator):
    modules = {name: import_module(f"logesp_verify.{name}") for name in SUITE_MODULES}
    items = {f"{name}.{each}": getattr(own, each) for name, own in modules.items() for each in own.__all__}
    wanted = {
        generator["signature"](name, item) if callable(item) and not isinstance(item, type) else name
        for name, item in (items | {"cli.main": cli.main}).items()
    }
    section = prose(generator["PAGE"]).partition("## The verification suite")[2]
    assert set(re.findall(r"^\| `(.*?)` \|", section, re.M)) == wanted


@pytest.mark.parametrize(
    ("commands", "pages"),
    [
        ("verify", ["verification", "score-files"]),
        ("pick", ["pick", "score-files"]),
        ("track compare", ["tracking"]),
        ("eval", ["command-line", "score-files"]),
        ("warmup", ["command-line"]),
        ("export", ["export"]),
    ],
)
def test_every_option_is_documented_and_every_tabled_option_exists(commands, pages):
    parser = argparse.ArgumentParser(add_help=False, conflict_handler="resolve")
    for command in commands.split():
        cli.COMMANDS[command].configure(parser)
    option = re.compile(r"--[a-z][a-z-]*")
    real = set(option.findall(parser.format_usage()))
    text = "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in pages)
    tabled = option.findall(" ".join(re.findall(r"^\| (`--.*?) \|", text, re.M)))
    assert set(tabled) <= real <= set(option.findall(text))
