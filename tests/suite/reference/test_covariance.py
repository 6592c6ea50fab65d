"""The Hessian's reference for long rows, against the plain recurrence; and the unit that rests on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logesp_verify import reference
from logesp_verify.judging.units import product_error
from logesp_verify.reference import covariance

ROWS = {
    "normal": np.random.default_rng(0).normal(size=9),
    "ties and a mask": np.array([1, 1, 1, 0, 0, -np.inf, 1, 0, 0.5]),
    "wide gaps": np.array([300, 301, 302, 0, -1, -200, -2, 0, -201.0]),
}
VECTOR = np.array([1, 1, -2, 0.5, 0.5, 3, 0, -1, 0.25])


def whole(exact):
    return exact.product * exact.size / exact.temperature


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("k", [1, 2, 3, 4, 7, 8])
def test_every_entry_keeps_its_digits(name, k):
    row = ROWS[name]
    assert_allclose(
        whole(reference.exact_product(row, VECTOR, k, 0.7)),
        reference.exact_hvp(row, k, 0.7, VECTOR),
        rtol=1e-14,
        atol=1e-320,
    )
    found = whole(reference.exact_loss_product(row, 3, VECTOR, k, 0.7, 0.3))
    expected = reference.exact_loss_hvp(row, 3, k, 0.7, 0.3, VECTOR)
    # Where an entry's terms cancel, what is left is the difference quotient's rounding: with a step of
    # 2⁻⁷² in 168 bits, 2⁻⁹⁶ ≈ 1e-29 of those terms. One entry here is 1e-63 of them.
    assert_allclose(found, expected, rtol=1e-13, atol=1e-29 * abs(expected).max() + 1e-320)


def test_too_little_precision_is_noticed(monkeypatch):
    monkeypatch.setattr(covariance, "BITS", 100)
    with pytest.raises(ArithmeticError, match="disagree"):
        reference.exact_product(ROWS["normal"], VECTOR, 3, 1.0, cache=False)


def test_the_unit():
    exact, eps = reference.exact_product([0, 0, -np.inf], [2, 0, 9], 1, 0.5), np.finfo(np.float32).eps
    unit = float(eps) * 0.25 * (1 + np.log(4)) * 2 / 0.5
    assert product_error(exact, [1 + 3 * unit, -1, 0], np.float32) == pytest.approx(3)
    for wrong in ([1, -1, 1e-40], [np.nan, -1, 0], [np.inf, -1, 0]):
        assert product_error(exact, wrong, np.float32) > 1e30


def test_noise_where_the_truth_is_nearly_zero_is_an_error():
    exact = reference.exact_product([1, 0], [1, 0], 1, 1e-6)
    assert product_error(exact, [1e-16 / 1e-6, 0], np.float64) > 1e100


def test_an_overflow_must_have_the_right_sign():
    exact = reference.exact_product([0, 0], [1, 0], 1, 5e-324)
    assert product_error(exact, [np.inf, -np.inf], np.float64) == 0
    assert (
        min(product_error(exact, wrong, np.float64) for wrong in ([-np.inf, np.inf], [1e308, -1e308])) > 1e10
    )
