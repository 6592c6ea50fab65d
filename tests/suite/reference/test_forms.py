"""Each way of solving a row against the plain recurrence in mpmath, and at scale against each other."""

import math

import mpmath
import numpy as np
import pytest

from logesp_verify.reference import cost_seconds, exact, exact_loss
from logesp_verify.reference.active_set import active_set_of
from logesp_verify.reference.arithmetic import precision
from logesp_verify.reference.coins import Coins
from logesp_verify.reference.forms import form_of
from logesp_verify.reference.progression import Progression
from logesp_verify.reference.recurrence import sigma_and_pi
from logesp_verify.reference.tie import Tie

mp = mpmath.mp.clone()
mp.prec = 200

rng = np.random.default_rng(0)
ROWS = {
    "tie": (Tie, np.full(41, 0.3)),
    "progression": (Progression, np.arange(41) / 4 - 3),
    "hole near the top": (Progression, np.delete(np.arange(42) / 4, 39)),
    "hole in the middle": (Progression, np.delete(np.arange(42) / 4, 21)),
    "hole near the bottom": (Progression, np.delete(np.arange(42) / 4, 1)),
    "groups": (Coins, np.repeat([1.0, 0.25, -2.0], [9, 20, 12])),
    "groups and strays": (Coins, np.repeat([3.3, 1.0, 0.7, 0.25, -2.0], [1, 18, 1, 20, 1])),
    "distinct": (Coins, rng.normal(size=41)),
}


def to_mpmath(x):
    numerator, denominator = x.as_integer_ratio()
    return mp.mpf(int(numerator)) / int(denominator)


@pytest.mark.parametrize("tau", [0.02, 1.0, 1e40])
@pytest.mark.parametrize("name", ROWS)
def test_forms_match_the_recurrence(name, tau):
    kind, row = ROWS[name]
    for k in [1, 3, 20, 21, 40, 41]:
        active = active_set_of(rng.permutation(np.append(row, -np.inf)), k, tau)
        form = form_of(active)
        assert isinstance(form, kind)
        with precision(128):
            (excess, pi), (log_ratio, steps) = form.total(), form.increment()

        weights = [mp.exp((mp.mpf(s) - active.centre) / tau) for s in np.sort(row)[::-1]]
        (sigma, more), (sigma_fewer, fewer) = sigma_and_pi(weights, k), sigma_and_pi(weights, k - 1)
        assert abs(to_mpmath(excess) - mp.log(sigma / mp.fprod(weights[:k]))) < 1e-32
        assert abs(to_mpmath(log_ratio) - mp.log(sigma / sigma_fewer)) < 1e-32
        for group, i in enumerate(np.cumsum(active.counts) - 1):
            assert abs(to_mpmath(pi[group]) / more[i] - 1) < 1e-32
            assert abs(to_mpmath(steps[group]) - (more[i] - fewer[i])) < 1e-32


@pytest.mark.parametrize("k", [5, 1500, 2990])
def test_long_rows_agree_between_forms(k):
    """Long enough for the tree's coefficients to fall off the ends."""
    active = active_set_of(np.delete(np.arange(3001) / 256, 2000), k, 1.0)
    with precision(128):
        for question in ["total", "increment"]:
            closed, general = getattr(form_of(active), question)(), getattr(Coins(active), question)()
            assert abs(closed[0] - general[0]) < 1e-30
            assert max(abs(a - b) for a, b in zip(closed[1], general[1], strict=True)) < 1e-30


@pytest.mark.parametrize(
    "row", [[1.0, 2.0**-60, -1.0], [0.0, 1, 3, 5], [0.0, 1, 4], [0.0, 1, 1, 2], np.linspace(10, 11, 200)]
)
def test_near_progressions_are_not_taken_for_one(row):
    assert isinstance(form_of(active_set_of(np.array(row), 2, 1.0)), Coins)


def test_large_groups_match_a_sum_of_binomials():
    a, b, k = 700, 1300, 900
    terms = {j: math.comb(a, j) * math.comb(b, k - j) * mp.exp(j) for j in range(a + 1)}
    sigma = mp.fsum(terms.values())
    answer = exact(np.repeat([1.0, 0.0], [a, b]), k, 1.0, cache=False)
    assert abs(mp.log(sigma) - answer.value - answer.value_low) < 1e-27
    share = mp.fsum(j * term for j, term in terms.items()) / sigma / a
    assert abs(share - answer.grad[0] - answer.grad_low[0]) < 1e-30


def test_closed_forms_reach_a_million_scores():
    n, k = 10**6, 10**6 // 2
    groups = np.random.default_rng(1).choice([-np.inf, 0.0, 0.5, 2.0], size=n)
    groups[:3] = [0.1, 0.7, 9.0]
    assert math.fsum(exact(groups, k, 1.0, cache=False).grad) == pytest.approx(k, rel=1e-15)
    slopes = exact_loss(groups, 0, k, 1 / k, cache=False).grad
    assert math.fsum(slopes[1:]) == pytest.approx(-slopes[0], rel=1e-15, abs=0)
    assert cost_seconds(np.delete(np.arange(n), 1234), k, k) < 15
