"""The backend's operations on JAX arrays. What is traced has its range checked when it has a value."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from logesp import _validate
from logesp._backends import draws
from logesp._backends.base import Form, Operations
from logesp._backends.jax import explicit_axes, host, rules  # noqa: F401  (``rules`` registers them.)
from logesp._backends.jax.primitive import placed, solve
from logesp._problem import Array, Problem, Result
from logesp._quantities import SAMPLE


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


class _Jax(Operations):
    xp = jnp

    def default_method(self, scores: Array) -> str:
        return "simd"

    def chooses_late(self, scores: Array) -> bool:
        return True

    def working_scores(self, scores: Array) -> tuple[Array, Any]:
        if scores.dtype in (jnp.float32, jnp.float64):
            return scores, scores.dtype
        if jnp.issubdtype(scores.dtype, jnp.floating):
            return scores.astype(jnp.float32), scores.dtype
        scores = _real("scores", scores).astype(float)
        return scores, scores.dtype

    def temperature(self, tau: Any) -> Any:
        return self.parameter("tau", tau) if _is_traced(tau) else _validate.temperature(tau)

    def parameter(self, name: str, value: Any) -> Any:
        if not _is_traced(value):
            return _validate.finite_number(name, value)
        if value.ndim or value.dtype == jnp.bool_:
            raise TypeError(f"{name} must be one real number, not {value.dtype} of shape {value.shape}")
        return _real(name, value).astype(float)

    def orders(self, k: Any, n: int, lowest: int) -> Any:
        return _integer("k", k) if _is_traced(k) else _validate.orders(_readable(k), n, lowest)

    def integers(self, name: str, check: Callable[[Any, int], Array], value: Any, n: int) -> Array:
        return _integer(name, value) if _is_traced(value) else check(_readable(value), n)

    def reals(self, name: str, value: Any, like: Array) -> Array:
        if isinstance(value, jax.Array):
            return _real(name, value).astype(like.dtype)
        return super().reals(name, value, like)

    def subset(self, name: str, value: Any) -> Array:
        if not isinstance(value, jax.Array):
            return super().subset(name, value)
        if value.dtype != jnp.bool_ and not _is_traced(value):
            _validate.subset(np.asarray(_real(name, value)))
        return value if value.dtype == jnp.bool_ else jax.lax.stop_gradient(_real(name, value).astype(float))

    def move_axis(self, array: Array, source: int, destination: int) -> Array:
        return (np if isinstance(array, np.ndarray) else jnp).moveaxis(array, source, destination)

    solve = staticmethod(solve)

    def solve_empty(self, method: str, problem: Problem) -> Result:
        if problem.quantity.per_score:
            return problem.rows, None
        return problem.rows.sum(-1), problem.rows if problem.want_grad else None

    def sample(self, scores: Array, k: Any, tau: Any, shape: tuple[int, ...], rng: Any, method: str) -> Array:
        is_traced = any(map(_is_traced, (scores, k, tau, rng)))
        # Under jit and in a loop, even a new array is a tracer, though the arguments may all be constants.
        is_transformed = is_traced or _is_traced(jnp.zeros(()))
        if is_transformed and not (isinstance(rng, jax.Array) or _validate.seed(rng) is not None):
            raise TypeError(
                "under a JAX transformation sample_k needs rng=, a key or an integer seed, since any other "
                "source would be drawn from only once"
            )
        halves = _seeds_in_halves(rng, shape)
        if not is_traced and not _is_traced(halves):
            return placed(
                draws.on_host(np.asarray(scores), k, tau, host.joined(np.asarray(halves)), method), scores
            )
        if 0 in (whole := (*shape, scores.shape[-1])):
            return jnp.zeros(whole, bool)
        rows = jnp.broadcast_to(scores, whole).reshape(-1, whole[-1])
        orders: Any = k if isinstance(k, int) else jnp.broadcast_to(k, shape).reshape(-1)
        return solve(method, Problem(SAMPLE, rows, orders, tau, seeds=halves.reshape(-1, 2)))[0].reshape(
            whole
        )

    def is_sharded(self, scores: Array) -> bool:
        return bool(explicit_axes.mesh_of(scores).explicit_axes)

    def solve_shards(
        self, solve: Callable[[Problem], Any], given: Problem, axis: Any, form: Form, method: str
    ) -> Any:
        def with_auto_axes(rows: Array, operands: list[Any], k: Any, tau: Any, alpha: Any) -> Any:
            return solve(given.with_arrays(rows, operands, k=k, tau=tau, alpha=alpha))

        others = given.operands, given.k, given.tau, given.alpha
        return explicit_axes.call(with_auto_axes, given.rows, others, axis, form)

    def sample_shards(
        self, draw: Callable[..., Array], given: Problem, axis: Any, size: Any, rng: Any
    ) -> Array:
        return explicit_axes.call(draw, given.rows, (given.k, given.tau, rng), axis, "scores")

    def spread(self, array: Array, like: Array) -> Array:
        return jax.device_put(array, like.sharding)

    def result(self, array: Array, dtype: Any) -> Array:
        return array if array.dtype == dtype else array.astype(dtype)


def _readable(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, jax.Array) else value


def _real(name: str, array: Array) -> Array:
    if not (
        array.dtype == jnp.bool_ or any(jnp.issubdtype(array.dtype, t) for t in (jnp.floating, jnp.integer))
    ):
        raise TypeError(f"{name} must be real numbers, such as float32 or float64, not {array.dtype}")
    return array


def _integer(name: str, array: Array) -> Array:
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"{name} must be an integer or an array of integers, not {array.dtype}")
    return array.astype(int)


def _seeds_in_halves(rng: Any, shape: tuple[int, ...]) -> Array:
    """A seed for each draw, as two uint32 on a last axis: by default JAX has no wider integer."""
    if isinstance(rng, jax.Array):
        is_seed = rng.ndim == 0 and jnp.issubdtype(rng.dtype, jnp.integer)
        return jax.random.bits(jax.random.key(rng) if is_seed else rng, (*shape, 2), jnp.uint32)
    return np.asarray(draws.seeds(rng, shape))[..., None].view(np.uint32)


OPERATIONS = _Jax()
