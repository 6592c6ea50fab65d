"""method="jax" on JAX arrays. The tests that all methods share hold its kernels to their bound."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logesp

#: With a mask, a tie at the k-th place, and an infinity.
SCORES = np.float32([[0.3, -1, 2, 0.1, 0.5], [1, 1, 1, -np.inf, 0.25], [np.inf, 0, 1, 2, 3]])
LABELS, ORDERS = np.array([0, 4, 1]), np.array([1, 2, 3])
CHOSEN = np.array([[1, 0, 1, 0, 0], [0, 1, 0, 0, 1], [1, 0, 0, 0, 0]])


def everything(scores, labels, chosen, k, tau, alpha, method="jax"):
    return {
        "F": logesp.logsumexp_k(scores, k, tau, method=method, return_grad=True),
        "loss": logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method=method, return_grad=True),
        "log_softmax": logesp.log_softmax_k(scores, k, tau, method=method),
        "entropy": logesp.entropy_k(scores, k, tau, method=method),
        "log_prob": logesp.log_prob_k(scores, chosen, tau, method=method),
        "product": logesp.hessian_k(scores, k, tau, vector=chosen, method=method),
    }


def assert_close(found, right):
    jax.tree.map(lambda own, other: assert_allclose(own, other, 1e-5, 1e-6), found, right)


def test_every_argument_traced_and_nan_for_one_out_of_range():
    call = jax.jit(everything)
    for tau in (0.5, 0.0, 2.0**-100, 2.0**100):
        arguments = SCORES, LABELS, CHOSEN, ORDERS, tau, 0.25
        assert_close(call(*arguments), everything(*arguments, method="auto"))

    def spoilt(*arguments):
        rows = jax.tree.map(lambda each: np.isnan(each).reshape(3, -1).all(1), call(SCORES, *arguments))
        return {name: np.all(np.atleast_2d(each), 0).tolist() for name, each in rows.items() if np.any(each)}

    ends, whole = [True, False, True], [True] * 3
    assert spoilt(np.array([-100, 4, 5]), CHOSEN, ORDERS, 1.0, 1.0) == {"loss": ends}
    assert spoilt(LABELS, CHOSEN * np.array([[2], [1], [-1]]), ORDERS, 1.0, 1.0) == {"log_prob": ends}
    assert spoilt(LABELS, CHOSEN, np.array([0, 1, 0]), 1.0, 1.0) == {"loss": ends}
    assert [*spoilt(LABELS, CHOSEN, np.array([-1, 2, 6]), 1.0, 1.0).values()] == [ends] * 5
    assert spoilt(LABELS, CHOSEN, ORDERS, 1.0, np.inf) == {"loss": whole}
    for tau in (-1.0, np.inf, np.nan):
        assert [*spoilt(LABELS, CHOSEN, ORDERS, tau, 1.0).values()] == [whole] * 6


def test_what_is_not_traced_still_raises():
    with pytest.raises(ValueError, match="labels=5"):
        logesp.topk_loss(jnp.asarray(SCORES), jnp.array([0, 5, 0]), 2, method="jax")
    with pytest.raises(ValueError, match="chosen holds 2"):
        logesp.log_prob_k(jnp.asarray(SCORES), jnp.arange(5), method="jax")


def test_no_derivative_calls_back():
    """jax.export refuses a callback, so this compiles nothing."""

    def total(scores, tau, alpha):
        return sum(each.sum() for each in jax.tree.leaves(everything(scores, LABELS, CHOSEN, 2, tau, alpha)))

    mapped = jax.vmap(jax.grad(total, (0, 1, 2)), (None, 0, None))
    exported = jax.export.export(jax.jit(mapped), platforms=["cpu", "cuda", "tpu"])(SCORES, jnp.ones(2), 1.0)
    assert "callback" not in exported.mlir_module()


def test_a_saved_loss_has_its_gradient_at_any_batch_size():
    def loss(scores, labels):
        return logesp.topk_loss(scores, labels, 2, 0.5, method="jax")

    (rows,) = jax.export.symbolic_shape("rows")
    shapes = jax.ShapeDtypeStruct((rows, 5), jnp.bfloat16), jax.ShapeDtypeStruct((rows,), jnp.int32)
    saved = jax.export.export(jax.jit(loss))(*shapes).serialize(vjp_order=1)
    loaded, scores = jax.export.deserialize(saved), jnp.asarray(SCORES, jnp.bfloat16)
    found = jax.jit(jax.grad(lambda s: loaded.call(s, LABELS).sum()))(scores)
    right = logesp.topk_loss(scores, LABELS, 2, 0.5, return_grad=True)[1]
    assert found.dtype == jnp.bfloat16
    assert_allclose(np.float32(found), np.float32(right), 2.0**-7)


def test_a_constant_margin_and_temperature_keep_all_their_bits():
    """XLA regroups arithmetic on constants, and float32 holds neither of these."""
    scores = np.float32([[0.3, 5, 4, 0, -1], [3e-45, 1, 1, 0, 1e-45]])

    def both(scores, method="jax"):
        hinge = logesp.topk_loss(scores, 0, 3, 1e-9, alpha=0.1, method=method, return_grad=True)[1]
        return hinge, logesp.softmax_k(scores, 3, 2e-45, method=method)

    assert_close(jax.jit(both)(scores), both(scores, "auto"))


def test_without_jit_and_on_numpy_arrays_under_it():
    scores = np.float32(np.arange(16 * 32).reshape(16, 32))
    found = logesp.softmax_k(jnp.asarray(scores), np.full(16, 2), method="jax")
    assert isinstance(found, jax.Array)
    assert_array_equal(jax.jit(lambda: logesp.softmax_k(scores, 2, method="jax"))(), found)


def test_a_margin_of_zero_between_zeros():
    found, right = (
        logesp.topk_loss(np.zeros(5, "float32"), 0, 2, 0, alpha=0, method=name, return_grad=True)
        for name in ("jax", "auto")
    )
    assert_close(found, right)


def test_memory_does_not_grow_with_the_angles():
    scores = jax.ShapeDtypeStruct((64, 4000), jnp.float32)
    compiled = jax.jit(lambda s: logesp.softmax_k(s, 100, method="jax")).lower(scores).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= 12 * 4 * scores.size


def test_a_tiny_probability_among_the_k_largest_keeps_its_relative_accuracy():
    row = np.arange(20_000, dtype=np.float32) / 2**20
    found, expected = logesp.softmax_k(row, 5, method="jax"), logesp.softmax_k(row.astype(float), 5)
    np.testing.assert_allclose(found, expected, rtol=64 * 2.0**-23)
