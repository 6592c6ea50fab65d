"""The default plan leaves no gap. These tests work the gaps out for themselves, from the cases alone."""

import itertools
from functools import cache

import numpy as np
import pytest

from logesp_verify.cases import plan
from logesp_verify.cases.axes import K
from logesp_verify.cases.case import shuffled

#: The range of each axis, and the widest gap allowed.
LIMITS = {"n": (1, 65_536, 1.5), "k": (1, 2048, 1.5), "rest": (1, 2048, 1.5), "batch": (1, 1024, 1.5)}
LIMITS["tau"] = (1e-12, 1e6, 100)

pytestmark = pytest.mark.parametrize("seed", [0, 1, 12345])


@cache
def points(seed, dtype):
    cases = [each.case for each in plan.planned_cases(plan.Selection(seed=seed))]
    own = [(c.n, c.k, c.n - c.k, c.batch, c.tau) for c in cases if c.batch and c.dtype == dtype]
    return dict(zip(LIMITS, np.array(own).T, strict=True))


@pytest.mark.parametrize("dtype", plan.DTYPES)
@pytest.mark.parametrize("axis", LIMITS)
def test_no_gap_on_any_axis(seed, axis, dtype):
    low, high, gap = LIMITS[axis]
    values = np.unique(points(seed, dtype)[axis])
    values = values[(values >= low) & (values <= high)]
    assert (values[0], values[-1]) == (low, high)
    assert [(a, b) for a, b in itertools.pairwise(values) if b > gap * a] in ([], [(1, 2)])


def test_tau_is_spread_below_its_axis(seed):
    exponents = np.log10(sorted(set(points(seed, "float64")["tau"]) - {0}))
    assert exponents[0] < -323
    assert np.diff(exponents).max() <= 70
    assert np.diff(exponents[exponents > -35]).max() <= 7.1


@pytest.mark.parametrize("dtype", plan.DTYPES)
@pytest.mark.parametrize(("axis", "other"), list(itertools.permutations(LIMITS, 2)))
def test_every_band_meets_every_third_of_each_other_axis(seed, axis, other, dtype):
    (low, high, gap), (bottom, top, _), at = LIMITS[axis], LIMITS[other], points(seed, dtype)
    thirds = list(itertools.pairwise(np.geomspace(bottom, top, 4)))
    for start, (least, most) in itertools.product(np.geomspace(2 * low, high / gap, 40), thirds):
        # k and n − k are less than n, and a band of n may need all of its width to exceed them.
        if (axis == "n" and other in ("k", "rest") and start <= 1.5 * least + 1) or (
            other == "n" and axis in ("k", "rest") and gap * start >= most - 1
        ):
            continue
        within = (start <= at[axis]) & (at[axis] <= gap * start)
        assert (within & (least <= at[other]) & (at[other] <= most)).any(), (start, least)


def test_a_seed_deals_other_cases_and_the_same_ones_again(seed):
    first, again, other = (list(plan.planned_cases(plan.Selection(seed=s))) for s in (seed, seed, seed + 1))
    assert first == again
    assert {(each.case.n, each.case.k) for each in first} != {(each.case.n, each.case.k) for each in other}
    assert first[0].case.scores().tobytes() != other[0].case.scores().tobytes()


def test_a_shuffled_batch_starts_in_order_and_never_repeats_a_neighbour(seed):
    order = shuffled(3, 100 + seed)
    assert order[:3].tolist() == [0, 1, 2]
    assert np.diff(order).all()
    assert all((order[period:] != order[:-period]).any() for period in range(1, 65))


def test_reach_stops_at_a_gap(seed):
    assert (K.reach([0, 1, 2, 3, 4, 6, 10, 11]), K.reach([2, 3])) == (6, None)
