"""The speed table's own logic. No test reads a real clock."""

import importlib
import os
import random
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import logesp
from logesp import nn
from logesp_verify.cases.workloads import Workload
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
    assert [row.met for row in targets.small_k()] == ["NO"] * 3 + ["yes"] * 3
    assert [row.met for row in targets.distribution()] == ["yes"] * 12


def test_an_outlying_process_shows_in_the_range_and_does_not_decide(speed):
    rows = speed("rows")
    runs = [rows.Row(f"worst {figure}", figure, "× softmax", at_most=1) for figure in (1.3, 0.16, 1.2)]
    assert rows.cells(runs) == ["worst 1.2", "1.2 × softmax", "0.16–1.3", "≤ 1", "NO"]
    assert [rows.Row("", gain, "", at_least=1.7).met for gain in (1.6, 1.8)] == ["NO", "yes"]
    assert rows.cells([rows.Row("peer", None, "install it", 5)])[1:] == [
        "not measured: install it",
        "",
        "≤ 5",
        "",
    ]


def test_the_report_shows_the_headlines_and_the_worst_misses(speed):
    rows = speed("rows")
    table = [
        rows.Row("", 0.5, "", 1, is_headline=True),
        *(rows.Row("", figure, "", 1) for figure in range(40)),
    ]
    assert rows.shown(table[:5]) == [0, 3, 4]
    assert rows.shown(table) == [0, *range(16, 41)]


def test_no_two_workloads_are_described_alike(speed):
    table = speed("targets").workloads.ON_CPU.values()
    assert len({speed("rows").described(each) for each in table}) == len(table)


def test_the_hessians_yardstick_is_the_hessian_at_k_1(speed):
    workloads = speed("targets").workloads
    workload = Workload(3, 7, 1, dtype="float64", quantity="hessian")
    np.testing.assert_allclose(
        workloads.yardstick_of(workload)[1](), workloads.call_of(workload)(), atol=1e-14
    )


def test_the_hunt_draws_every_public_function(speed):
    hunt = speed("hunt")
    drawn = {name.split()[0] for name in (*hunt.OPERATIONS, *hunt.APART)}
    # The loss's steps go through its module, and the other two compute nothing.
    assert {*logesp.__all__, *nn.__all__} - drawn == {"SmoothTopkLoss", "methods", "warmup"}


def test_what_the_hunt_draws_apart_can_be_called(speed, monkeypatch):
    hunt, rng = speed("hunt"), random.Random(0)
    for module in (hunt, speed("targets")):
        monkeypatch.setattr(module, "ratio", lambda ours, theirs, rounds: ours().shape == theirs().shape)
    for name, (_, measure, fixed) in hunt.APART.items():
        small = fixed | {"rows": 4, "n": 9, "k": 3, "layout": "rows"}
        assert measure(hunt.draw(rng, {name: small})[1], 1)[0]
