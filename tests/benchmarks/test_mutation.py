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
