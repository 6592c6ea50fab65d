"""No test reads a real clock."""

import statistics

import pytest

from logesp_verify.support.timing import Timing, tied, time_interleaved, timer_of


def test_a_timing_includes_its_own_queued_work_and_neither_earlier_work_nor_compiling():
    now, queue, costs = [0.0], [100.0], iter([5.0])

    def wait():
        now[0] += sum(queue)
        queue.clear()

    timer = timer_of(lambda: queue.append(next(costs, 0.001)), wait, lambda: now[0])
    assert timer(1) == 5
    costs = iter([5.0])
    assert time_interleaved([timer], 5)[0] == pytest.approx([0.001] * 5)


def test_samples_are_per_call_and_taken_in_turn():
    turns = []

    def costing(name, seconds):
        return lambda calls: turns.append(name) or calls * seconds + (len(turns) == 5)  # one stall

    samples = time_interleaved([costing("a", 3e-4), costing("b", 1e-4)], 4, estimates=[3e-4, 1e-4])
    assert list(map(statistics.median, samples)) == pytest.approx([3e-4, 1e-4])
    assert "".join(turns) == "abbaabba"


def test_a_deadline_leaves_three_rounds():
    assert len(time_interleaved([lambda calls: 1.0], 15, deadline=0)[0]) == 3


def test_the_tie_rule():
    assert tied(Timing(1.14, 1.5, 2), Timing(0.9, 1, 1.1))
    assert not tied(Timing(1.16, 1.5, 2), Timing(0.9, 1, 1.1))
    assert tied(Timing.around(1.14), Timing.around(1))
    assert not tied(Timing.around(1.16), Timing.around(1))
