"""The speed table's own logic. No test reads a real clock."""

import importlib
import os
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from logesp_verify.support.timing import timer_of


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    with mock.patch.dict(os.environ):  # importing the asv suite pins the threads
        yield lambda module: importlib.import_module(f"benchmarks.speed.{module}")


def test_a_ratio_is_per_call_and_ignores_a_stall(speed, monkeypatch):
    now, calls = [0.0], [0]

    def ours():
        calls[0] += 1
        now[0] += 1.0 if calls[0] == 30 else 3e-4

    def theirs():
        now[0] += 1e-4

    monkeypatch.setattr(speed("targets"), "timer_of", partial(timer_of, clock=lambda: now[0]))
    assert speed("targets").ratio(ours, theirs) == pytest.approx(3)


def test_a_missed_target_is_marked(speed, monkeypatch):
    targets = speed("targets")
    monkeypatch.setattr(targets, "ratio", lambda ours, theirs, rounds: 1.18)
    assert [row.met for row in targets.small_k()] == ["NO"] * 3 + ["yes"] * 15
