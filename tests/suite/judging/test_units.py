import math

import numpy as np
import pytest

from logesp_verify.judging.units import errors, loss_errors
from logesp_verify.reference import exact, exact_loss

INF, NAN, HUGE = math.inf, math.nan, float(np.finfo(float).max)
DTYPES = [np.float32, np.float64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("tau", [0, 5e-324, 1e-3, 1, 1e30])
def test_correct_rounding_costs_at_most_a_unit(dtype, tau):
    row = np.append(np.random.default_rng(0).normal(size=20), -INF).astype(dtype)
    for answer, measure in [(exact(row, 3, tau), errors), (exact_loss(row, 6, 3, tau), loss_errors)]:
        found = measure(answer, dtype(answer.value), answer.grad.astype(dtype), dtype)
        assert all(type(error) is float and error <= 1 for error in found.values())


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_size_of_a_unit(dtype):
    eps, shift = float(np.finfo(dtype).eps), 1e-5
    answer = exact([-3.0] * 4, 1, 2.0)
    assert errors(answer, answer.value + shift, answer.grad + np.array([0, shift, 0, 0]), dtype) == {
        "value": pytest.approx(shift / (eps * (3 + 2 * math.log(4) + 2))),
        "grad": pytest.approx(shift / eps),
        "tail": pytest.approx(shift / (eps / 4 * (1 + math.log(4)))),
    }
    answer = exact_loss([7.0, 0.0], 0, 1, 1.0)  # z = −6
    assert loss_errors(answer, answer.value * (1 + shift), answer.grad * (1 + shift), dtype) == {
        "loss": pytest.approx(shift / (7 * eps)),
        "loss_grad": pytest.approx(shift / (7 * eps)),
    }


def test_the_low_parts_count():
    answer = exact([0.0] * 3, 1, 1.0)
    found = errors(answer, answer.value, answer.grad, np.float64)
    assert found["grad"] == pytest.approx(1 / 12)  # the double nearest ⅓ is 2^−54/3 short
    assert 0 < found["value"] < 0.5


def test_the_tail_sees_small_probabilities_down_to_its_floor():
    answer = exact([0.0, -100.0], 1, 1.0)
    found = errors(answer, 0.0, [1.0, 0.0], np.float64)
    assert found["grad"] < 1e-20
    assert found["tail"] > 1e13
    assert errors(answer, 0.0, [1.0, 0.0], np.float32)["tail"] < 1


def test_a_flat_loss_leaves_only_the_tiny_term():
    tiny = float(np.finfo(float).tiny)
    for tau in [0.0, 1.0]:
        answer = exact_loss([1e300, 0.0], 0, 1, tau)
        assert loss_errors(answer, 4 * tiny, [0, 3 * tiny], "f8") == {"loss": 4 / (1 + tau), "loss_grad": 3}


def test_a_scale_beyond_the_doubles_still_measures():
    answer = exact([HUGE, HUGE, -HUGE, -HUGE], 4, 1.0)
    assert errors(answer, HUGE / 2**49, None, np.float64) == {"value": pytest.approx(2)}


@pytest.mark.parametrize(
    ("row", "dtype", "good", "bad"),
    [
        ([1, 2], "f8", [3], [NAN, INF, -INF]),
        ([NAN, 2], "f8", [NAN], [0, INF]),
        ([INF, 2], "f8", [INF], [HUGE, -INF, NAN]),
        ([-INF, 2], "f4", [-INF], [-3.4e38, INF, NAN]),
        ([-HUGE, -HUGE], "f8", [-INF], [-HUGE, INF]),
        ([3e38, 3e38], "f4", [INF], [3.4e38, 6e38]),
        ([HUGE, 0], "f8", [HUGE, INF], [-INF]),
        ([HUGE, HUGE / 2**52], "f8", [HUGE, INF], [-INF]),
        ([HUGE / 2, 0], "f8", [HUGE / 2], [INF]),
    ],
)
def test_special_values_and_overflow(row, dtype, good, bad):
    answer = exact(row, 2, 1.0)
    assert all(errors(answer, value, None, dtype)["value"] <= 1 for value in good)
    assert all(errors(answer, value, None, dtype)["value"] == INF for value in bad)


@pytest.mark.parametrize("grad", [[1, 5e-324], [NAN, 0], [INF, 0], [-HUGE, 0]])
def test_gradients_that_no_tolerance_excuses(grad):
    assert errors(exact([0, -INF], 1, 1), 0, grad, "f8") == {"value": 0, "grad": INF, "tail": INF}


def test_a_nan_row_is_nan_throughout():
    answer = exact([NAN, -INF], 1, 1)
    assert errors(answer, NAN, [NAN, NAN], "f8")["grad"] == 0
    assert errors(answer, NAN, [NAN, 0], "f8")["grad"] == INF


def test_a_gradient_of_the_wrong_shape_is_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        errors(exact([0, 0], 1, 1), 0, [0.5], "f8")
