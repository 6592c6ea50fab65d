"""JAX arrays under every transformation, against NumPy for values and torch in float64 for derivatives."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import logesp
from logesp._backends.jax import primitive

RNG = np.random.default_rng(0)
#: With a mask, and a tie at the k-th place.
SCORES = np.array([[0.3, -1.0, 2.0, 0.1, 0.5], [1.0, 1.0, 1.0, -np.inf, 0.25]])
CHOSEN, VECTOR = np.array([[1, 0, 1, 0, 0], [0, 1, 0, 0, 1]]), RNG.normal(size=5)
FUNCTIONS = {
    "F": lambda s, k, tau: logesp.logsumexp_k(s, k, tau),
    "softmax": lambda s, k, tau: logesp.softmax_k(s, k, tau),
    "log_softmax": lambda s, k, tau: logesp.log_softmax_k(s, k, tau)[..., :3],
    "entropy": lambda s, k, tau: logesp.entropy_k(s, k, tau),
    "log_prob": lambda s, k, tau: logesp.log_prob_k(s, CHOSEN, tau),
    "loss": lambda s, k, tau: logesp.topk_loss(s, [0, 4], k, tau, alpha=0.6 * tau),
    "loss_gradient": lambda s, k, tau: logesp.topk_loss(s, [0, 4], k, tau, alpha=tau, return_grad=True)[1],
    "product": lambda s, k, tau: logesp.hessian_k(s, k, tau, vector=VECTOR),
    "matrices": lambda s, k, tau: logesp.hessian_k(s, k, tau),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
SINGLE = jnp.asarray(SCORES, jnp.float32)


def assert_close(found, right, tolerance=2e-5):
    for own, other in zip(jax.tree.leaves(found), jax.tree.leaves(right), strict=True):
        assert isinstance(own, jax.Array)
        np.testing.assert_allclose(np.asarray(own, float), np.asarray(other), tolerance, tolerance)


def weighted(function, xp, k=2):
    """One number, in which every entry has its own weight."""

    def total(scores, tau):
        result = function(scores, k, tau).reshape(-1)
        return (result * xp.cos(xp.arange(len(result), dtype=result.dtype))).sum()

    return total


def doubles(*arrays):
    return [torch.tensor(np.asarray(each, float)) for each in arrays]


@each_function
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_values_keep_their_dtype_and_are_those_of_numpy(function, dtype):
    with jax.enable_x64(dtype == "float64"):
        scores = jnp.asarray(SCORES, dtype)
        right = function(np.asarray(scores, np.promote_types(dtype, "float32")), 2, 0.5).astype(scores.dtype)
        for found in (function(scores, 2, 0.5), jax.jit(function)(scores, 2, 0.5)):
            assert found.dtype == scores.dtype
            assert_close(found, np.asarray(right, float), 4 * float(jnp.finfo(dtype).eps))


@each_function
def test_first_and_second_derivatives_in_the_scores_and_tau(function):
    ours, theirs = weighted(function, jnp), weighted(function, torch)
    found = jax.jit(lambda *at: (jax.grad(ours, (0, 1))(*at), jax.hessian(ours, (0, 1))(*at)))(SINGLE, 0.5)
    at = tuple(doubles(SCORES, 0.5))
    right = torch.autograd.functional.jacobian(theirs, at), torch.autograd.functional.hessian(theirs, at)
    assert_close(found, right, 1e-4)


@pytest.mark.parametrize("name", ["F", "softmax", "log_prob", "loss"])
def test_every_mode_gives_the_same_second_derivative_in_float64(name):
    ours = partial(weighted(FUNCTIONS[name], jnp, k=np.array([1, 3])), tau=0.5)
    theirs = partial(weighted(FUNCTIONS[name], torch, k=np.array([1, 3])), tau=0.5)
    right = torch.autograd.functional.hessian(theirs, torch.tensor(SCORES))
    with jax.enable_x64():
        for mode in (jax.jacfwd, jax.jacrev):
            assert_close(jax.jit(mode(mode(ours)))(jnp.asarray(SCORES)), right, 1e-13)


@pytest.mark.parametrize("name", ["F", "softmax", "log_softmax", "entropy", "log_prob", "loss"])
def test_derivatives_at_any_temperature(name):
    ours, theirs = weighted(FUNCTIONS[name], jnp), weighted(FUNCTIONS[name], torch)
    gradient = jax.jit(jax.grad(ours, (0, 1)))
    for tau in (0.0, 2.0**-60, 2.0**-10, 1 / 25, 2.0**20):
        right = torch.autograd.functional.jacobian(theirs, tuple(doubles(SINGLE, np.float32(tau))))
        for found, own in zip(gradient(SINGLE, tau), right, strict=True):
            np.testing.assert_allclose(found, own, rtol=2e-5, atol=2e-5 * max(float(own.abs().max()), 1))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 0), (300, 5), (300, 150), (300, 299)])
def test_third_derivatives_at_any_size(n, k):
    scores, first, second = RNG.normal(size=(3, 2, n)).astype("float32")

    def derivative(func, scores, first, second):
        return func.jvp(lambda s: logesp.hessian_k(s, k, vector=first), (scores,), (second,))[1]

    found = jax.jit(partial(derivative, jax))(scores, first, second)
    assert_close(found, derivative(torch.func, *doubles(scores, first, second)))


def test_without_jit_too():
    value, tangent = jax.jvp(lambda s: logesp.logsumexp_k(s, 2, 1e-300), (SINGLE,), (jnp.ones((2, 5)),))
    assert (value.tolist(), tangent.tolist()) == ([2.5, 2], pytest.approx([2, 2]))
    assert_close(jax.hessian(logesp.logsumexp_k)(SINGLE[0], 2), logesp.hessian_k(SCORES[0], 2))


@each_function
@pytest.mark.parametrize("in_axes", [(1, None, None), (None, 0, None), (1, 0, 0)], ids=str)
def test_vmap_over_any_argument(function, in_axes):
    stacks = jnp.stack([SINGLE, 2 * SINGLE, SINGLE], 1), jnp.array([1, 2, 3]), jnp.array([0.5, 0.0, 2.0])
    plain = SINGLE, 2, 0.5
    arguments = [
        own if axis is None else stack for stack, own, axis in zip(stacks, plain, in_axes, strict=True)
    ]

    def alone(i):
        own = [
            each if axis is None else each.take(i, axis)
            for each, axis in zip(arguments, in_axes, strict=True)
        ]
        return function(*map(np.asarray, own))

    assert_close(jax.jit(jax.vmap(function, in_axes))(*arguments), np.stack([alone(i) for i in range(3)]))


def test_traced_labels_subsets_and_vectors_on_other_axes():
    def everything(images, labels):
        return (
            logesp.topk_loss(images, labels, 2, axis=1),
            logesp.log_prob_k(images, images > 0, axis=(1, 2)),
            logesp.hessian_k(images, 2, vector=images, axis=1),
            logesp.logsumexp_k(images, [[1], [2]], axis=(0, 2), keepdims=True),
        )

    images, labels = RNG.normal(size=(2, 4, 3)).astype("float32"), RNG.integers(4, size=(2, 3), dtype="uint8")
    assert_close(jax.jit(everything)(images, labels), everything(images, labels))


@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_empty_batches(shape):
    assert jax.grad(lambda s: logesp.logsumexp_k(s, 0).sum())(jnp.zeros(shape)).shape == shape
    assert jax.vmap(lambda s: logesp.softmax_k(s, 0))(jnp.zeros(shape)).shape == shape
    assert jax.jit(lambda s: logesp.sample_k(s, 0, rng=0))(jnp.zeros(shape)).shape == shape


def test_integers_become_the_default_float():
    assert logesp.softmax_k(jnp.arange(4), 2).dtype == jnp.float32


def test_subnormals_are_kept_under_jit():
    scores = jnp.asarray(np.float32([1e-45, 0, 3e-45]))
    assert jax.jit(lambda s: logesp.softmax_k(s, 1, 5e-324))(scores).tolist() == [0, 0, 1]


def test_the_lowering_for_accelerators():
    call = primitive.Call("logsumexp_k", "auto", True, (2, 0.5, 0.0))
    found = jax.jit(partial(primitive._call_back, call=call))(SINGLE)
    assert_close(found, logesp.logsumexp_k(SCORES, 2, 0.5, return_grad=True))


@pytest.mark.parametrize("key", [jax.random.key, jax.random.PRNGKey, jnp.asarray])
def test_draws_follow_the_key(key):
    def draw(key, scores=SINGLE):
        return logesp.sample_k(scores, 2, 0.5, size=4000, rng=key)

    drawn = draw(key(1))
    assert (drawn.dtype, drawn.shape) == (bool, (4000, 2, 5))
    assert_close(drawn.mean(0), logesp.softmax_k(SCORES, 2, 0.5), 0.04)
    mapped = jax.jit(jax.vmap(draw))(jnp.stack([key(1), key(2)]))
    assert (mapped[0] == drawn).all()
    assert (mapped[1] != drawn).any()
    assert not jax.grad(lambda s: (draw(key(1), s) * 1.0).sum())(SINGLE).any()


def test_an_integer_seed_gives_the_draws_of_numpy():
    right = logesp.sample_k(np.asarray(SINGLE), [1, 3], size=5, rng=7)
    draw = partial(logesp.sample_k, k=[1, 3], size=5, rng=7)
    assert draw(SINGLE).tolist() == jax.jit(draw)(SINGLE).tolist() == right.tolist()


@pytest.mark.parametrize(
    ("call", "arguments", "words"),
    [
        (logesp.topk_loss, (SINGLE, jnp.array([0, 5]), 2), "labels=5"),
        (logesp.logsumexp_k, (SINGLE, jnp.asarray(6)), "k=6"),
        (logesp.logsumexp_k, (SINGLE, 2, jnp.asarray(-1.0)), "tau=-1"),
        (logesp.log_prob_k, (SINGLE, jnp.arange(5)), "chosen holds 2"),
        (partial(logesp.sample_k, rng=0), (SINGLE, 5), "row 1"),
    ],
)
def test_a_bad_value_is_named_with_or_without_jit(call, arguments, words):
    with pytest.raises(ValueError, match=words):
        call(*arguments)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=words):
        jax.jit(call)(*arguments).block_until_ready()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: logesp.logsumexp_k(SCORES, 2, x), "jnp.asarray"),
        (lambda x: logesp.logsumexp_k(SINGLE, x), "k must be an integer"),
        (lambda x: logesp.logsumexp_k(SINGLE, 2, x * jnp.ones(2)), "one real number"),
        (lambda x: logesp.logsumexp_k(SINGLE * x * 1j, 2), "real numbers"),
        (lambda x: logesp.sample_k(SINGLE * x, 2), "needs rng="),
        (lambda x: logesp.sample_k(SINGLE, 2), "needs rng="),
        (lambda x: jax.lax.map(lambda _: logesp.sample_k(SINGLE, 2), jnp.arange(3)), "needs rng="),
    ],
)
def test_what_cannot_be_traced_is_refused_at_once(call, words):
    with pytest.raises(TypeError, match=words):
        jax.make_jaxpr(call)(1.0)


@pytest.mark.parametrize("name", ["F", "log_softmax", "entropy", "log_prob", "loss"])
def test_scores_with_a_mask_make_no_nan_on_the_way(name):
    with jax.debug_nans(True):
        found = jax.grad(weighted(FUNCTIONS[name], jnp), (0, 1))(SINGLE, 0.5)
    assert all(jnp.isfinite(each).all() for each in found)


@pytest.mark.parametrize("name", ["F", "softmax", "log_softmax", "entropy", "log_prob", "loss"])
@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_gradients_at_scores_that_are_not_finite_are_those_of_torch(name, odd):
    scores = SINGLE.at[0, 1].set(odd)
    found = jax.grad(weighted(FUNCTIONS[name], jnp), (0, 1))(scores, 0.5)
    right = torch.autograd.functional.jacobian(weighted(FUNCTIONS[name], torch), tuple(doubles(scores, 0.5)))
    assert np.isnan(found[0][0, 1]) == np.isnan(odd)
    assert_close(found, right)


@each_function
@pytest.mark.parametrize("has_float64", [False, True])
def test_nothing_is_promoted_implicitly(function, has_float64):
    def gradients(scores, k, tau):
        return jax.grad(weighted(function, jnp, k), (0, 1))(scores, tau)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.enable_x64(has_float64):
        assert jax.eval_shape(gradients, SINGLE, np.array([1, 2]), 0.5)[0].shape == SINGLE.shape


@pytest.mark.parametrize("tau", [1e-20, 1e-30])
def test_a_settled_row_has_no_derivative_in_a_tiny_temperature(tau):
    scores = jnp.array([1.0, 0.5, 3.0])
    assert jax.grad(lambda tau: logesp.hessian_k(scores, 2, tau)[0, 0])(tau) == 0


SEVERAL_DEVICES = """
import sys
import logesp, numpy as np
logesp.softmax_k([1, 2], 1)
assert "jax" not in sys.modules
import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

scores, labels = np.random.default_rng(0).normal(size=(4, 6)).astype("float32"), np.arange(4)
right = logesp.topk_loss(scores, labels, 2, return_grad=True)[1]
for kind in AxisType.Auto, AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(kind,))
    own = lambda s, y: logesp.topk_loss(s, y, 2)
    mapped = jax.shard_map(own, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    arrays = jax.device_put((scores, labels), NamedSharding(mesh, P("rows")))
    with jax.set_mesh(mesh):
        for loss in own, mapped:
            gradient = jax.grad(lambda s, y: loss(s, y).sum())
            for call in gradient, jax.jit(gradient):
                np.testing.assert_allclose(call(*arrays), right, atol=1e-6)
        own = lambda s, y: logesp.topk_loss(s, y, 2, method="jax", return_grad=True)[1]
        mapped = jax.shard_map(own, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
        jax.jit(mapped).lower(*arrays)
        compiled = jax.jit(own).lower(*arrays).compile()
        assert "all-gather" not in compiled.as_text()
        np.testing.assert_allclose(compiled(*arrays), right, atol=1e-6)

def both(call, *arguments):
    eager, jitted = call(*arguments), jax.jit(call)(*arguments)
    assert jax.typeof(eager).sharding.spec == jax.typeof(jitted).sharding.spec
    np.testing.assert_allclose(eager, jitted, atol=1e-6)
    return eager

cube = np.random.default_rng(0).normal(size=(2, 2, 4)).astype("float32")
calls = [
    lambda s: logesp.logsumexp_k(s, np.array([1, 2]).reshape(2, 1, 1)),
    lambda s: logesp.topk_loss(s, 1, 1, axis=1, return_grad=True)[1],
    jax.vmap(lambda s: logesp.softmax_k(s, 2, axis=(0, 1))),
    jax.vmap(lambda s: logesp.logsumexp_k(s, 2, keepdims=True), 1),
    jax.grad(lambda s: logesp.entropy_k(s, 2).sum()),
    lambda s: logesp.hessian_k(s, 2),
    lambda s: logesp.sample_k(s, 2, size=3, rng=0),
]
expected = [call(jax.numpy.asarray(cube)) for call in calls]
for spec in P(None, "rows", None), P(None, None, "rows"):
    sharded = jax.device_put(cube, NamedSharding(mesh, spec))
    assert logesp.softmax_k(sharded, 2).sharding.spec == spec
    with jax.set_mesh(mesh):
        for call, right in zip(calls, expected):
            np.testing.assert_allclose(both(call, sharded), right, atol=1e-6)
with jax.set_mesh(mesh):
    row = jax.device_put(np.float32([[0.5, -1, 2, 0.25]]), P(None, "rows"))
    in_tau = jax.grad(lambda tau, s: (logesp.softmax_k(s, 2, tau) * np.float32([[1, -2, 0.5, 3]])).sum())
    np.testing.assert_allclose(both(in_tau, 1.0, row), -0.3834019, rtol=1e-5)
    own = lambda s, k: logesp.softmax_k(s, k[0])[None, :, 0]
    mapped = jax.shard_map(own, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P("rows"))
    orders = jax.device_put(np.int32([1, 3]), P("rows"))
    found = jax.jit(jax.grad(lambda s, k: mapped(s, k).sum()))(scores, orders)
right = sum(logesp.hessian_k(scores, k)[:, 0] for k in (1, 3))
np.testing.assert_allclose(found, right, atol=1e-6)
second = jax.device_put(scores, jax.devices()[1])
assert logesp.logsumexp_k(second, 2).devices() == second.devices()
"""


def test_several_devices_and_that_jax_is_imported_only_by_the_user():
    subprocess.run(
        [sys.executable, "-c", SEVERAL_DEVICES], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True
    )
