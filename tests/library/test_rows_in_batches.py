"""A row's result in a batch, with one k or with a k for each row, is its result alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import logesp

QUANTITIES = {
    "F": lambda s, k, tau: np.column_stack(logesp.logsumexp_k(s, k, tau, return_grad=True)),
    "loss": lambda s, k, tau: np.column_stack(
        logesp.topk_loss(s, 0, np.maximum(k, 1), tau, return_grad=True)
    ),
    "hessian": lambda s, k, tau: logesp.hessian_k(s, k, tau, vector=np.cos(np.arange(s.shape[1]))),
    "log_softmax": logesp.log_softmax_k,
    "entropy": logesp.entropy_k,
    "log_prob": lambda s, k, tau: logesp.log_prob_k(s, np.arange(s.shape[1]) < np.reshape(k, (-1, 1)), tau),
}
#: The kind of each row in a batch of more than two tiles. Ties show the most of what a tile leaves behind.
KINDS = np.array([0, 1, 2, 3, 4, 0, 0, 0] * 2 + [0, 0, 1])


def unlike_rows(n, dtype):
    scores = np.random.default_rng(n).normal(size=(5, n)).astype(dtype)
    scores[0], scores[2, ::3], scores[3, -1], scores[4, 0] = 0, -np.inf, np.nan, np.inf
    return scores


@pytest.mark.parametrize("tau", [1.0, 0.0])
@pytest.mark.parametrize("name", QUANTITIES)
def test_every_order_of_short_rows_and_some_of_long_ones(name, dtype, tau):
    function = QUANTITIES[name]
    for n in (*range(1, 19), 33, 49, 65, 129, 256, 257):
        rows, middle = unlike_rows(n, dtype), range(n // 2 - 1, n // 2 + 3)
        orders = np.arange(n + 1) if n < 19 else np.array([0, 1, 4, 11, *middle, n - 8, n - 1, n])
        alone = np.array([[function(row[None], np.array([k]), tau)[0] for row in rows] for k in orders])
        for k, expected in zip(orders[1:-1].tolist(), alone[1:-1], strict=True):
            assert_array_equal(function(rows[KINDS], k, tau), expected[KINDS], f"n = {n}, k = {k}")
        which, place = np.divmod(np.random.default_rng(n).permutation(len(orders) * len(KINDS)), len(KINDS))
        found = function(rows[KINDS[place]], orders[which], tau)
        assert_array_equal(found, alone[which, KINDS[place]], f"n = {n}")


def test_rows_of_one_score_are_certain(method):
    assert_array_equal(logesp.log_softmax_k(np.zeros((5, 1)), np.ones(5, int), method=method.name), 0)
