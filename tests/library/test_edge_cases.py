"""The edge cases and array conventions, which are the same for every method."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logesp

INF, NAN = math.inf, math.nan


@pytest.fixture
def evaluate(method):
    return partial(logesp.logsumexp_k, method=method.name, return_grad=True)


@pytest.fixture
def batch():
    return np.random.default_rng(0).normal(size=(4, 3, 14))


@pytest.mark.parametrize("k_in_array", [False, True])
@pytest.mark.parametrize(
    ("scores", "k", "tau", "value", "grad"),
    [
        ([1, 2, 4], 0, 1, 0, [0, 0, 0]),
        ([INF, 2, -INF], 0, 1, 0, [0, 0, 0]),
        ([1, 2, 4], 3, 1, 7, [1, 1, 1]),
        ([*range(14)], 14, 1, 91, [1] * 14),
        ([*range(13), -INF], 13, 1, 78, [1] * 13 + [0]),
        ([3, 1, 1, 0], 2, 0, 4, [1, 0.5, 0.5, 0]),
        ([3, 1, 1, 0], 2, 5e-324, 4, [1, 0.5, 0.5, 0]),
        ([-INF, 1, -INF], 2, 1, -INF, [0, 0, 0]),
        ([-INF, INF, -INF], 2, 1, -INF, [0, 0, 0]),
        ([-INF, 1, 2], 3, 1, -INF, [0, 0, 0]),
        ([INF, 1, 1], 2, 1, INF, [1, 0.5, 0.5]),
        ([INF, INF, 1], 1, 1, INF, [0.5, 0.5, 0]),
        ([1, NAN, 2], 2, 1, NAN, [NAN] * 3),
        ([1, NAN, INF], 1, 0, NAN, [NAN] * 3),
        ([1, NAN, 2], 0, 1, NAN, [NAN] * 3),
    ],
)
def test_table_of_edge_cases(evaluate, dtype, k_in_array, scores, k, tau, value, grad):
    actual_value, actual_grad = evaluate(np.array([scores], dtype), [k] if k_in_array else k, tau)
    assert_array_equal(actual_value, [value])
    assert_allclose(actual_grad, [grad], rtol=4 * np.finfo(dtype).eps)
    certain = np.isin(grad, [0, 1])
    assert_array_equal(actual_grad[0, certain], np.array(grad)[certain])


def test_a_sum_that_overflows_only_on_the_way(evaluate, dtype):
    huge = np.finfo(dtype).max
    assert evaluate(np.array([huge, huge, -huge, -INF], dtype), 3)[0] == huge


@pytest.mark.parametrize("k", [2, 12])
def test_nan_stays_in_its_row(evaluate, batch, k):
    clean_value, clean_grad = evaluate(batch[0], k)
    batch[0, 1, 5] = clean_value[1] = clean_grad[1] = NAN
    value, grad = evaluate(batch[0], k)
    assert_array_equal(value, clean_value)
    assert_array_equal(grad, clean_grad)


def test_k_broadcasts(evaluate, batch):
    orders = np.arange(15)
    values, grads = evaluate(batch[0, 0], orders)
    for k in orders:
        value, grad = evaluate(batch[0, 0], k)
        assert_allclose(values[k], value, rtol=1e-14)
        assert_allclose(grads[k], grad, rtol=1e-13)
    assert_allclose(evaluate(batch, [1, 5, 12])[1].sum(-1), [[1, 5, 12]] * 4)


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_axis(evaluate, batch, axis):
    value, grad = evaluate(np.moveaxis(batch, -1, axis), 3, axis=axis)
    assert_array_equal(value, evaluate(batch, 3)[0])
    assert_array_equal(np.moveaxis(grad, axis, -1), evaluate(batch, 3)[1])


@pytest.mark.parametrize(
    ("given", "returned"),
    [("f2", "f2"), ("f4", "f4"), (">f4", "f4"), (">f8", "f8"), ("i4", "f8"), ("u1", "f8"), ("?", "f8")],
)
def test_dtypes(evaluate, given, returned):
    value, grad = evaluate(np.array([1, 0, 1, 1]).astype(given), 2)
    assert value.dtype == grad.dtype == returned
    assert_allclose(value, math.log(3 * math.e**2 + 3 * math.e), rtol=2 * np.finfo(returned).eps)


def test_layouts(evaluate, batch, tmp_path):
    rows = batch[0]
    np.save(tmp_path / "rows.npy", rows)
    unaligned = np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)
    reversed_twice = rows[::-1, ::-1].copy()[::-1, ::-1]
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    original, expected = rows.copy(), evaluate(rows, 4)
    for view in (np.asfortranarray(rows), rows.repeat(2, 1)[:, ::2], reversed_twice, unaligned, mapped):
        for actual, wanted in zip(evaluate(view, 4), expected, strict=True):
            assert type(actual) is np.ndarray
            assert_array_equal(actual, wanted)
        assert_array_equal(view, original)


def test_masked_arrays_are_masks(evaluate):
    assert_array_equal(evaluate(np.ma.array([9, 1, 2], mask=[1, 0, 0]), 2)[1], [0, 1, 1])


@pytest.mark.parametrize(("shape", "k"), [((0, 5), 2), ((2, 0, 5), 2), ((3, 0), 0)])
def test_empty(evaluate, shape, k):
    value, grad = evaluate(np.zeros(shape, np.float32), k)
    assert_array_equal(value, np.zeros(shape[:-1], np.float32), strict=True)
    assert grad.shape == shape


def test_rows_keep_their_places_across_chunks(evaluate):
    rng = np.random.default_rng(1)
    scores, orders = rng.normal(size=(30_000, 6)), rng.integers(0, 7, 30_000)
    values, grads = evaluate(scores, orders)
    sample = np.arange(0, 30_000, 997)
    assert_allclose(values[sample], evaluate(scores[sample], orders[sample])[0], rtol=1e-13)
    assert_allclose(grads.sum(-1), orders, atol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 4}, ValueError, "k=4 .* from 0 to 3"),
        ({"k": [1, -1]}, ValueError, "k=-1 .* from 0 to 3"),
        ({"k": 2.0}, TypeError, "k=2.0 must be an integer"),
        ({"k": True}, TypeError, "k=True must be an integer"),
        ({"k": [1, 2, 3], "scores": np.zeros((2, 3))}, ValueError, r"k has shape \(3,\)"),
        ({"k": [[1, 2], [1]]}, ValueError, "k=.* must be rectangular"),
        ({"scores": [10**400, 1]}, ValueError, "scores holds an integer past"),
        ({"scores": np.ma.array(["1", "2"])}, TypeError, "scores must be real"),
        ({"tau": -1}, ValueError, "tau=-1.0 must be positive"),
        ({"tau": INF}, ValueError, "tau=inf must be finite"),
        ({"tau": NAN}, ValueError, "tau=nan must be finite"),
        ({"tau": "1"}, TypeError, "tau='1' must be one real number"),
        ({"method": "fast"}, ValueError, "method='fast' is unknown.*naive"),
        ({"axis": 1}, ValueError, "axis=1 must be from -1 to 0"),
        ({"scores": [1j, 2]}, TypeError, "scores must be real.*complex128"),
        ({"scores": ["1", "2"]}, TypeError, "scores must be real"),
        ({"scores": [[1, 2], [3]]}, ValueError, "rectangular"),
        ({"scores": 1.0}, ValueError, "single number"),
        ({"scores": np.zeros(10**6), "k": 500_000, "method": "naive"}, ValueError, "limit of 4,000,000"),
        ({"scores": np.zeros(10**6), "k": 500_000, "method": "sequential"}, ValueError, "n·k"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        logesp.logsumexp_k(**{"scores": [1, 2, 3], "k": 2} | arguments)


def test_import_is_light():
    heavy = "{'torch', 'cupy', 'jax', 'numba', 'mpmath', 'matplotlib', 'scipy'}"
    script = f"import logesp, sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
