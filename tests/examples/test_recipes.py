"""The functions of docs/recipes.md, on awkward and on random data, against enumeration."""

import itertools
import re
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import logesp

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")


@cache
def recipe(name):
    (block,) = (each for each in re.findall(r"```python\n(.*?)```", PAGE, re.S) if f"def {name}(" in each)
    exec(block, names := {})
    return names[name]


def subsets(n, k):
    return np.array([np.isin(range(n), each) for each in itertools.combinations(range(n), k)], float)


def score_and_information(groups, beta):
    """Each group is the covariates of some units, and which were chosen."""
    score, information = 0, 0
    for x, chosen in groups:
        sums = subsets(len(x), int(chosen.sum())) @ x
        weights = softmax(sums @ beta)
        score += chosen @ x - weights @ sums
        information += (sums - weights @ sums).T * weights @ (sums - weights @ sums)
    return score, information


def test_rasch_where_newton_diverges():
    easiness, _ = recipe("rasch")(np.eye(20)[[0] * 19 + [*range(1, 20)]])
    assert_allclose(easiness[0] - easiness[1:], np.log(19), rtol=1e-12)


def test_rasch_on_many_people():
    rng, truth = np.random.default_rng(0), np.linspace(-3, 3, 60)
    easiness, errors = recipe("rasch")(rng.random((50_000, 60)) < expit(rng.normal(size=(50_000, 1)) + truth))
    assert 0.7 < ((easiness - truth) / errors).std() < 1.3


def test_rasch_on_random_data():
    fitted = 0
    for rng in map(np.random.default_rng, range(60)):
        n, people = rng.integers(2, 7), rng.integers(3, 40)
        answers = rng.random((people, n)) < expit(rng.normal(size=(people, 1)) + 2 * rng.normal(size=n))
        splits = (each > 0 for k in range(1, n) for each in subsets(n, k))
        if not all((answers[:, part].any(1) & ~answers[:, ~part].all(1)).any() for part in splits):
            with pytest.raises(ValueError, match="no fit exists"):
                recipe("rasch")(answers)
            continue
        easiness, errors = recipe("rasch")(answers)
        score, information = score_and_information([(np.eye(n), row) for row in answers], easiness)
        assert_allclose([*score, easiness.mean()], 0, atol=1e-10)
        assert_allclose(errors**2, np.linalg.pinv(information, 1e-10).diagonal(), rtol=1e-6)
        fitted += 1
    assert 15 < fitted < 55


def test_conditional_logit_where_newton_diverges():
    places = np.arange(20)
    beta, _ = recipe("conditional_logit")(places[:, None] % 10 == 0, np.isin(places, (0, 11)), places // 10)
    assert_allclose(beta, np.log(9), rtol=1e-12)


def test_conditional_logit_on_random_data():
    fitted = 0
    for rng in map(np.random.default_rng, range(60)):
        stratum = rng.permutation(np.repeat([*"abcdef"], rng.integers(1, 7, 6)))
        x = np.c_[rng.normal(size=len(stratum)), rng.random(len(stratum)) < 0.4]
        is_case, units = rng.random(len(x)) < expit(x @ [1.5, -1]), 10.0 ** rng.integers(-6, 7, 2)
        groups = [(x[stratum == each], is_case[stratum == each]) for each in "abcdef"]
        gaps = np.array([a - b for own, cases in groups for a in own[cases] for b in own[~cases]])
        # In a plane, if any direction separates then one at right angles to a gap does.
        products = gaps @ (gaps[:, ::-1] * [1, -1]).T
        if ((products >= -1e-12).all(0) | (products <= 1e-12).all(0)).any():
            with pytest.raises(ValueError, match="no fit exists"):
                recipe("conditional_logit")(x * units, is_case, stratum)
            continue
        beta, errors = recipe("conditional_logit")((x + 50) * units, is_case, stratum)
        score, information = score_and_information(groups, beta * units)
        assert_allclose(score, 0, atol=1e-10)
        assert_allclose((errors * units) ** 2, np.linalg.inv(information).diagonal(), rtol=1e-6)
        fitted += 1
    assert 15 < fitted < 55


@pytest.mark.parametrize(("x", "is_case"), [([[1], [1]], [0, 1]), ([[0], [1]], [1, 1])])
def test_conditional_logit_with_nothing_to_learn_from(x, is_case):
    with pytest.raises(ValueError, match="no fit exists"):
        recipe("conditional_logit")(x, is_case, [0, 0])


@pytest.mark.parametrize(
    ("x", "is_case", "stratum"),
    [
        ([[0], [np.nan]], [0, 1], [0, 0]),
        ([[0], [1]], [0, np.nan], [0, 0]),
        ([[0], [1]], [1, 2], [0, 0]),
        ([[0], [1]], [0, 1], [0, np.nan]),
        ([[0], [1], [2]], [0, 1], [0, 0]),
    ],
)
def test_conditional_logit_refuses_bad_records(x, is_case, stratum):
    with pytest.raises(ValueError, match=r"missing|one row for each"):
        recipe("conditional_logit")(x, is_case, stratum)


def test_conditional_logit_with_an_outlier():
    rng, fits = np.random.default_rng(0), []
    x = rng.normal(size=(1500, 1))
    is_case = rng.random(1500) < expit(x[:, 0])
    for outlier in (100, 1e6):
        x[is_case.argmax()] = outlier
        fits.append(recipe("conditional_logit")(x, is_case, np.arange(1500) // 5))
    assert_allclose(*fits, rtol=1e-5)


@pytest.mark.parametrize(("sizes", "k"), [([0.3, 0.7, 1], 2), ([0.3, 0.7, 0], 1), ([1, 1, 0], 2)])
def test_a_design_with_certain_and_impossible_units(sizes, k):
    assert_allclose(recipe("design")(sizes, k)[0], sizes)


def test_designs_on_random_data():
    for rng in map(np.random.default_rng, range(100)):
        sizes = np.r_[rng.lognormal(0, 3, rng.integers(1, 8)), 0]
        k = int(rng.integers(1, len(sizes)))
        pi, units, joint = recipe("design")(sizes, k, rng)
        assert_allclose(pi, np.minimum(1, sizes * (pi[:-1] / sizes[:-1]).max()))
        masks = subsets(len(sizes), k)
        pairs = masks.T * np.exp(logesp.log_prob_k(logesp.logit_k(pi), masks)) @ masks
        assert_allclose(pairs.diagonal(), pi, rtol=1e-12)
        assert_allclose(joint, pairs[np.ix_(units, units)], rtol=1e-12)
        assert joint.shape == (k, k)


def test_poisson_binomial_on_random_data():
    def log(fraction):
        with np.errstate(divide="ignore"):
            return np.log1p(float(fraction - 1)) if fraction > 0.5 else np.log(float(fraction))

    for rng in map(np.random.default_rng, range(60)):
        p = expit(rng.normal(rng.choice([-8, 0, 8]), 4, rng.integers(0, 20)))
        p, pmf = np.where(rng.random(len(p)) < 0.1, p.round(), p), np.array([Fraction(1)])
        for each in map(Fraction, p):
            pmf = np.convolve(pmf, [1 - each, each])
        exact = [[*map(log, each)] for each in (pmf, pmf.cumsum(), pmf[::-1].cumsum()[::-1])]
        assert_allclose(recipe("log_poisson_binomial")(p), exact, rtol=1e-12)
