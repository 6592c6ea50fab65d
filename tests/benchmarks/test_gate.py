"""The gate's own logic, on invented figures; and real instruction counts, which need no clock."""

import importlib
import os
from pathlib import Path
from unittest import mock

import pytest


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    with mock.patch.dict(os.environ):  # importing the asv suite pins the threads
        yield lambda module: importlib.import_module(f"benchmarks.{module}")


def figures(gate, run=1.0, instructions=1e6, memory=8e6, error=1.0):
    errors = {"e": {"value": (error, 8)}}
    return gate("gate.commit").Figures({"w": run}, {"w": instructions}, {"w": memory}, errors)


@pytest.mark.parametrize(
    ("change", "ratio", "alarms"),
    [
        ({"instructions": 1.029e6, "memory": 9e6, "error": 1.38}, 1.2, []),
        ({"instructions": 0.5e6, "memory": 1e6, "error": 0.1}, 0.5, []),
        ({"instructions": 1.031e6}, 1, ["instructions"]),
        ({}, 1.3, ["time"]),
        ({"memory": 10e6}, 1, ["memory"]),
        ({"error": 3.1}, 1, ["error in value"]),
        ({"error": float("inf")}, 1, ["error in value"]),
        ({"run": "ValueError: no"}, 1, ["failure"]),
    ],
)
def test_what_is_an_alarm(gate, change, ratio, alarms):
    changes = gate("gate.rules").changes(figures(gate), figures(gate, **change), {"w": (1e-3, ratio)})
    assert [each.measure for each in changes if each.is_alarm] == alarms


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        ((1, 174), (30, 174), True),
        ((7.5, 8), (8.2, 16), True),
        ((0.1, 32), (0.9, 32), False),
        ((31, 282), (45, 282), False),
    ],
)
def test_lost_accuracy(gate, before, after, lost):
    assert gate("gate.rules").has_lost_accuracy(before, after) == lost


def test_a_slow_down_must_show_in_every_fresh_pair(gate):
    ratios, asked = {"same": [1.0], "once": [1.5, 1.4, 1.0], "real": [2, 1.8, 1.9, 2, 2, 2]}, []

    def time_pair(names):
        asked.append(len(names))
        return {name: (1.0, ratios[name].pop(0)) for name in names}

    times = gate("gate.timings").confirmed(list(ratios), 1.25, time_pair)
    assert ({name: ratio for name, (_, ratio) in times.items()}, asked) == (
        {"same": 1, "once": 1, "real": 1.8},
        [3, 2, 2, 1, 1, 1],
    )


def test_without_valgrind_timings_decide_and_the_alarm_can_be_repeated(gate, monkeypatch, capsys, tmp_path):
    main, name = gate("gate.__main__"), "simd F 64x4000 k<=200 tau=1e+100 float32"

    class Commit:
        def __init__(self, revision):
            self.hash = revision

        def measure(self, pattern, with_counts):
            assert not with_counts
            assert main.re.search(pattern, name)
            return gate("gate.commit").Figures({name: 1.0}, {}, {}, {})

    monkeypatch.setattr(main, "Commit", Commit)
    monkeypatch.setattr(main.callgrind, "why_unavailable", lambda: "valgrind is not installed")
    monkeypatch.setattr(main.timings, "in_fresh_pair", lambda base, head, names: {name: (1e-3, 2.0)})
    assert main.main(["old", "--summary", str(tmp_path / "summary.md")]) == 1
    text = capsys.readouterr().out
    assert "not counted, since valgrind is not installed" in text
    assert f"ALARM: {name}: time +100.0% (1 ms to 2 ms)" in text
    assert f"| {name} |  | **+100.0%** |" in (tmp_path / "summary.md").read_text()
    assert main.main(main.shlex.split(text.splitlines()[-2])[3:]) == 1
    assert main.main(["old", "--factor", "3"]) == 0


def test_counts_follow_the_work(gate):
    callgrind = gate("asv_suite.callgrind")
    if reason := callgrind.why_unavailable():
        pytest.skip(reason)
    counts = callgrind.count("^(divide_conquer F (16|4)x|naive F)", callgrind.repeatable_environment())
    assert len(counts) == 3
    # At least one instruction for each member of each subset, and far fewer than start-up takes.
    assert 64 * 495 * 4 < counts["naive F 64x12 k=4 tau=1 float32"] < 5e7
