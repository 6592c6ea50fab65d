"""A quick sample of ``make mutation``."""

import importlib
import itertools
import random
from pathlib import Path

import pytest

from logesp_verify.judging.quantities import F


@pytest.fixture
def mutation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.mutation.regions")


def test_the_default_run_catches_99_of_100(mutation):
    mutator, rng = mutation.Mutator(F), random.Random(1)
    regions = [
        each for kind in mutation.KINDS.values() for each in itertools.islice(mutation.regions(rng, kind), 20)
    ]
    assert len(regions) == 100
    assert sum(map(mutator.is_caught, regions)) >= 99


def test_a_mutant_that_changes_nothing_is_not_caught(mutation, monkeypatch):
    region = [mutation.Condition("n = 9", lambda case: case.n == 9)]
    assert mutation.Mutator(F).is_caught(region)
    monkeypatch.setattr(mutation, "ERROR", 1)
    assert not mutation.Mutator(F).is_caught(region)


def test_sites_of_every_kind_are_planted_and_change_nothing_while_off(mutation, tmp_path):
    source = """# from simd.jit import kernel
@kernel
def total(x, n):
    found = 0.5
    for i in range(1, n):
        if x[i] > -x[0]:
            found += 2.0 * x[i - 1]
    found = found * 3.0
    return found + 1.0
"""
    (tmp_path / "sums.py").write_text(source)
    sites = importlib.import_module("benchmarks.mutation.sites").plant(tmp_path, 5, random.Random(0))
    assert len({site.kind for site in sites}) == 5

    def result(text, mutant):
        names = {
            "kernel": lambda f: f,
            "is_on": mutant.__eq__,
            "either": lambda on, new, old: new if on else old,
        }
        exec(text.partition("\n")[2], names)
        return names["total"]([1, 2, -1, -3, 5, 0.25, 7], 5)

    unchanged, *mutated = (result((tmp_path / "sums.py").read_text(), mutant) for mutant in range(6))
    assert unchanged == result(source, 0) not in mutated
