"""The gate's own logic, on invented figures."""

import math
import time

import pytest

from logesp_verify.gate import rules, timings
from logesp_verify.gate.commit import Figures
from logesp_verify.gate.errors import Rows
from logesp_verify.support.timing import processor_clock


def figures(run=1.0, instructions=1e6, memory=8e6, error=1.0, errors=None):
    errors = {"value": Rows([error], 8)} if errors is None else errors
    return Figures({"w": run}, {"w": instructions}, {"w": memory}, {"e": errors})


@pytest.mark.parametrize(
    ("change", "ratio", "alarms"),
    [
        ({"instructions": 1.029e6, "memory": 9e6, "error": 1.38}, 1.2, []),
        ({"instructions": 0.5e6, "memory": 1e6, "error": 0.1}, 0.5, []),
        ({"instructions": 1.031e6}, 1, ["instructions"]),
        ({}, 1.3, ["time"]),
        ({"memory": 10e6}, 1, ["memory"]),
        ({"error": 3.1}, 1, ["error in value"]),
        ({"error": math.inf}, 1, ["error in value"]),
        ({"errors": {"value": Rows([8.2], 1000)}}, 1, ["error in value"]),
        ({"errors": {}}, 1, ["error in value"]),
        ({"errors": "ended the interpreter"}, 1, ["error in value"]),
        ({"run": "ValueError: no"}, 1, ["failure"]),
    ],
)
def test_what_is_an_alarm(change, ratio, alarms):
    changes = rules.changes(figures(), figures(**change), {"w": (1e-3, ratio)})
    assert [each.measure for each in changes if each.alarm] == alarms


@pytest.mark.parametrize(
    ("before", "after", "bound", "row"),
    [
        ([1], [30], 174, 0),
        ([7.5], [8.2], 8, 0),
        ([0.1], [0.9], 32, None),
        ([31], [45], 282, None),
        # Neither a NaN nor a large error hides a fault in another row, and a cure does not pay for one.
        ([math.inf, 1e9, 1], [math.inf, 1e9, 9], 1024, 2),
        ([math.inf, 1], [1, math.inf], 1024, 1),
        ([math.inf, 1e5], [math.inf, 1e6], 1024, 1),
        ([math.inf, 1e5], [1e9, 2e5], 1024, None),
    ],
)
def test_lost_accuracy(before, after, bound, row):
    assert rules.worsened_row(Rows(before, bound), Rows(after, bound)) == row


def test_a_slow_down_must_show_in_every_fresh_pair():
    ratios, asked = {"same": [1.0], "once": [1.5, 1.4, 1.0], "real": [2, 1.8, 1.9, 2, 2, 2]}, []

    def time_pair(names):
        asked.append(len(names))
        return {name: (1.0, ratios[name].pop(0)) for name in names}

    times = timings.confirmed(time_pair(list(ratios)), 1.25, time_pair)
    assert {name: ratio for name, (_, ratio) in times.items()} == {"same": 1, "once": 1, "real": 1.8}
    assert asked == [3, 2, 2, 1, 1, 1]


@pytest.mark.parametrize(("tick", "name"), [(1 / 64, "perf_counter"), (1e-7, "process_time")])
def test_a_coarse_processor_clock_is_not_used(monkeypatch, tick, name):
    readings = iter([0, 0, 0, tick])
    monkeypatch.setattr(time, "process_time", lambda: next(readings))
    monkeypatch.setattr(time, "perf_counter", lambda: 0)
    assert processor_clock.__wrapped__() is getattr(time, name)
