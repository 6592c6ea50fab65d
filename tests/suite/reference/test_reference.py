"""The reference against the definitions, enumerated in mpmath, and against known answers."""

import itertools
import math

import mpmath
import numpy as np
import pytest

from logesp_verify import reference
from logesp_verify.reference import TooCostly, confirm, cost_seconds, exact_hvp, exact_loss_hvp

INF, NAN, HUGE = math.inf, math.nan, np.finfo(float).max
TAUS = [5e-324, 1e-300, 1e-6, 0.03, 1.0, 1e6, 1e300, HUGE]

mp = mpmath.mp.clone()
mp.prec = 2400


def exact(row, k, tau):
    return reference.exact(row, k, tau, cache=False)


def exact_loss(row, label, k, tau, alpha=1.0):
    return reference.exact_loss(row, label, k, tau, alpha, cache=False)


def subsets(row, k):
    """Each subset of unmasked scores, with its exact sum."""
    unmasked = np.flatnonzero(row > -INF).tolist()
    return {A: mp.fsum(float(row[i]) for i in A) for A in itertools.combinations(unmasked, k)}


def soft_maximum(terms, tau, n):
    """τ·log Σ exp(term/τ) over subsets, and the weight of those that hold each index."""
    top = max(terms.values())
    exponents = {A: (term - top) / tau for A, term in terms.items()}
    weights = {A: mpmath.mpf(0) if x < -3000 else mp.exp(x, prec=300) for A, x in exponents.items()}
    total = mp.fsum(weights.values())
    shares = [mp.fsum(w for A, w in weights.items() if i in A) / total for i in range(n)]
    return top + tau * mp.log(total), shares


def rows(rng, tau):
    with np.errstate(over="ignore"):
        drawn = [
            rng.normal(size=6),
            rng.normal(size=6).astype(np.float32) + np.float32(1e4),
            rng.normal(size=6) * tau,
            rng.normal(size=6) * tau * 200,
            rng.integers(-1, 2, size=6) * tau,
            rng.permutation(6) * 2.0 ** (math.frexp(tau)[1] - 1),
            rng.choice([-HUGE, -1e9, -5e-324, 0, 1e-310, 1, HUGE / 2, HUGE], size=6),
        ]
    for row in drawn:
        row = np.nan_to_num(row)
        yield np.insert(row, rng.integers(6), -INF)


def assert_value(answer, value):
    if abs(value) > mp.mpf(HUGE) * (1 + mp.ldexp(1, -54)):
        assert answer.value == mp.sign(value) * INF
    else:
        assert abs(value - answer.value - answer.value_low) <= 1e-9 * answer.value_unit + 1e-322


@pytest.mark.parametrize("tau", TAUS)
def test_value_and_gradient_match_enumeration(tau):
    rng = np.random.default_rng(1)
    for row, k in itertools.product(rows(rng, tau), [1, 2, 3, 5, 6]):
        answer = exact(row, k, tau)
        value, pi = soft_maximum(subsets(row, k), tau, row.size)
        assert_value(answer, value)
        for expected, high, low in zip(pi, answer.grad, answer.grad_low, strict=True):
            assert abs(expected - high - low) <= 1e-28 * expected + 1e-323

        terms = [p * float(s) for p, s in zip(pi, row, strict=True) if p]
        scale = mp.fsum(terms, absolute=True) + abs(value - mp.fsum(terms)) + tau
        assert answer.value_unit == pytest.approx(float(scale / 2**52), rel=1e-9, abs=1e-320)


@pytest.mark.parametrize("tau", TAUS)
def test_loss_matches_its_two_sums(tau):
    rng = np.random.default_rng(2)
    for row, k in itertools.product(rows(rng, tau), [1, 2, 4, 5]):
        label = int(rng.choice(np.flatnonzero(row > -INF)))
        alpha = float(rng.choice([1.0, 0.0, -tau, tau]))
        means = {A: total / k for A, total in subsets(row, k).items()}
        first, pi = soft_maximum({A: m + alpha * (label not in A) for A, m in means.items()}, tau, row.size)
        second, given = soft_maximum({A: m for A, m in means.items() if label in A}, tau, row.size)

        answer = exact_loss(row, label, k, tau, alpha)
        slack = 1e-80  # the sums' weights have 300 bits, and their difference cancels
        if first - second > slack * mp.mpf(tau):
            assert_value(answer, first - second)
        else:
            assert answer.value <= 2 * slack * tau
        for a, b, high, low in zip(pi, given, answer.grad, answer.grad_low, strict=True):
            assert abs((a - b) / k - high - low) <= 1e-28 * answer.grad_scale + slack


def test_known_values():
    assert exact(np.zeros(1200), 5, 1).value == 30.654548666765503
    assert exact(np.linspace(10, 11, 200), 100, 1).value == 1187.8548018114384
    assert exact([4, 2, 0, 0, 0], 3, 1).grad == pytest.approx([0.98341943, 0.88205784] + [0.37817424] * 3)
    assert exact_loss([1, 2, 3], 0, 1, 1).grad == pytest.approx([-0.964881, 0.259496, 0.705385], abs=1e-6)


@pytest.mark.parametrize("row", [[0, -100], [0, -100, -777]])
def test_a_value_near_zero_keeps_its_digits(row):
    assert exact(row, 1, 1).value == pytest.approx(math.exp(-100), rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("row", "label", "k", "tau", "loss"),
    [
        ([1, 2, 3], 0, 1, 1, 3.349012216768186),
        ([1, 2, 3, 4, 5], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, -1e9], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, -INF], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, 6], 0, 5, 1, 0.6689001327091615),
        ([34.54] * 5 + [0] * 5, 9, 5, 1, 6.312256202153086),
        ([5] * 5 + [0] * 10, 0, 5, 0.1, 0.23969881389504585),
        ([7, 0], 0, 1, 1, 0.0024756851377304495),
    ],
)
def test_known_losses(row, label, k, tau, loss):
    assert exact_loss(row, label, k, tau).value == loss


@pytest.mark.parametrize(
    ("row", "k", "tau", "value", "grad"),
    [
        ([], 0, 1, 0, []),
        ([NAN, -INF], 0, 1, NAN, [NAN, NAN]),
        ([INF, -INF], 0, 1, 0, [0, 0]),
        ([INF, -INF], 2, 1, -INF, [0, 0]),
        ([-INF, -INF, 2, 0], 2, 1, 2, [0, 0, 1, 1]),
        ([INF, 3, 3], 2, HUGE, INF, [1, 0.5, 0.5]),
        ([INF, INF, 3, INF], 2, 1, INF, [2 / 3, 2 / 3, 0, 2 / 3]),
        ([5, 1, 1, 0], 2, 0, 6, [1, 0.5, 0.5, 0]),
        ([0.5, 0, -0.5, 0], 4, 1, 0, [1, 1, 1, 1]),
        ([HUGE, HUGE, -HUGE, -HUGE, 5e-324], 5, 1, 5e-324, [1] * 5),
    ],
)
def test_edge_cases(row, k, tau, value, grad):
    answer = exact(row, k, tau)
    np.testing.assert_array_equal([answer.value, *answer.grad], [value, *grad])


@pytest.mark.parametrize(
    ("row", "k", "tau", "alpha", "value", "grad"),
    [
        ([-INF, NAN, 1], 1, 1, 1, NAN, [NAN] * 3),
        ([-INF, 1, -INF], 2, 1, 1, INF, [0, 0, 0]),
        ([0, INF, -INF], 2, 1, 1, 0, [0, 0, 0]),
        ([INF, INF, 1, 2], 2, 1, 1, 0, [0, 0, 0, 0]),
        ([0, INF, INF, INF, 1], 2, 1, 1, INF, [-1 / 2, 1 / 6, 1 / 6, 1 / 6, 0]),
        ([INF, INF, 7], 1, 1, 0, math.log(2), [-0.5, 0.5, 0]),
        ([0, INF, 0], 2, 1, 0, math.log(2), [-0.25, 0, 0.25]),
        ([0, 9, 4, 4, 1], 2, 0, 1, 3, [-0.5, 0, 0.25, 0.25, 0]),
        ([7, 9, 4, 4, 1], 2, 0, 1, 0, [0, 0, 0, 0, 0]),
        ([6, 9, 4, 4, 1], 2, 0, 1, 0, [-1 / 3, 0, 1 / 6, 1 / 6, 0]),  # at the hinge
    ],
)
def test_edge_cases_of_the_loss(row, k, tau, alpha, value, grad):
    answer = exact_loss(row, 0, k, tau, alpha)
    np.testing.assert_array_equal([answer.value, *answer.grad], [value, *grad])


def test_the_margin_is_exact():
    # 3α rounds to the label's score in doubles, but falls short of it.
    assert exact_loss([0.1 * 3, 0, 0, 0], 0, 3, 0, 0.1).grad[0] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: exact([[1.0]], 1, 1), "shape"),
        (lambda: exact([1.0], 2, 1), "k is 2"),
        (lambda: exact([1.0], 1, NAN), "tau is nan"),
        (lambda: exact_loss([1.0], 0, 0, 1), "k is 0"),
        (lambda: exact_loss([1.0], -1, 1, 1), "label is -1"),
        (lambda: exact_loss([1.0], 0, 1, 1, INF), "alpha is inf"),
        (lambda: exact_hvp([INF, 1], 1, 1, [1, 1]), "finite or -inf"),
        (lambda: exact_hvp([0, 1], 1, 1, [1]), "vector"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_costly_row_is_declined():
    row = np.random.default_rng(3).normal(size=1_200_000)
    k = row.size // 2
    assert cost_seconds(row, k, 1e-30) < 1 < 60 < cost_seconds(row, k, 1.0)
    with pytest.raises(TooCostly, match="1,200,000 distinct scores"):
        exact(row, k, 1.0)
    with pytest.raises(TooCostly, match="limit is 60 s"):
        exact_loss(row, 0, k, 1.0)
    with pytest.raises(TooCostly, match="Hessian"):
        exact_hvp(row, k, 1.0, row)


def test_precisions_that_disagree_raise(monkeypatch):
    monkeypatch.setattr(confirm, "LOWER_BITS", 56)
    row = np.random.default_rng(4).normal(size=50)
    with pytest.raises(ArithmeticError, match="disagrees"):
        exact(row, 5, 1.0)
    with pytest.raises(ArithmeticError, match="disagrees"):
        exact_loss(row, 0, 5, 1.0)


@pytest.mark.parametrize("tau", [2.0**-1000, 1.0, 2.0**1000])
def test_the_hessian_is_a_covariance(tau):
    x, vector = np.array([0.3, -INF, 1.1, -0.4, 0.3, 2.0]), np.array([1.0, 5, -2, 0.5, 3, 0])
    members = np.array([np.isin(range(6), A) for A in subsets(x, 2)], dtype=float)
    weights = np.exp([float(total) for total in subsets(x, 2).values()])
    covariance = np.cov(members.T, aweights=weights, bias=True)
    np.testing.assert_allclose(exact_hvp(x * tau, 2, tau, vector), covariance @ vector / tau, rtol=1e-12)


@pytest.mark.parametrize("k", [1, 3])
def test_the_hessian_of_the_loss_is_the_slope_of_its_gradient(k):
    row, vector = np.array([0.25, -INF, 1.5, -0.5, 0.25, 2.0]), np.array([1.0, 5, -2, 0.5, 3, 0])
    ahead, behind = (exact_loss(row + h * vector, 2, k, 0.5, 0.75) for h in (2.0**-30, -(2.0**-30)))
    slope = ((ahead.grad - behind.grad) + (ahead.grad_low - behind.grad_low)) * 2.0**29
    np.testing.assert_allclose(exact_loss_hvp(row, 2, k, 0.5, 0.75, vector), slope, rtol=1e-13)


def test_hessians_vanish_where_the_gradient_is_constant():
    row, vector = [1.0, 2.0, -INF], [1.0, -1.0, 1.0]
    for k, tau in [(0, 1), (2, 1), (3, 1), (1, 0)]:
        assert not exact_hvp(row, k, tau, vector).any()
    for label, k, tau in [(2, 1, 1), (0, 2, 1), (0, 1, 0)]:
        assert not exact_loss_hvp(row, label, k, tau, 1.0, vector).any()
