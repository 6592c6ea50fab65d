"""The primitive's derivatives. Each is written in the primitive itself, so there is every order and mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from logesp._backends.derivatives import rules
from logesp._backends.derivatives.autodiff import Autodiff
from logesp._backends.jax.primitive import SOLVE, Call, in_plain_operations, solve
from logesp._problem import Array, Problem, Result
from logesp._quantities import HESSIAN, LOG_PROB, LOSS_HESSIAN, SAMPLE


class _Jax(Autodiff):
    xp = jnp

    def __init__(self, method: str) -> None:
        self.method = method

    def solve(self, problem: Problem) -> Result:
        return solve(self.method, problem)

    def hessian_times(self, problem: Problem, vector: Array) -> Array:
        if problem.quantity is not LOG_PROB:
            return self.solve(
                problem.changed(quantity=problem.quantity.hessian, vector=vector, want_grad=False)
            )[0]
        # That of −F/τ; or 0, if the subset holds a masked score.
        rows, chosen = problem.rows, problem.chosen.astype(bool)
        product = self.solve(Problem(HESSIAN, rows, chosen.sum(1), problem.tau, vector=vector))[0]
        is_possible = ~(chosen & (rows == -jnp.inf)).any(1, keepdims=True)
        return self.over_tau(product * -is_possible.astype(rows.dtype), problem.tau)

    def constant(self, array: Array) -> Array:
        return jax.lax.stop_gradient(array)

    def number(self, tau: Any) -> Array:
        """JAX flushes subnormal numbers, so a τ under the least normal one counts as 0."""
        limits = jnp.finfo(jnp.result_type(float))
        if isinstance(tau, float):
            tau = min(max(tau, float(limits.min)), float(limits.max))
        return jnp.asarray(tau, limits.dtype)

    def wide(self, array: Array) -> Array:
        return array.astype(float)

    def like(self, array: Array, rows: Array) -> Array:
        return array.astype(rows.dtype)

    def at_labels(self, problem: Problem, array: Array) -> Array:
        return self.with_labels(problem, jnp.zeros_like(array), array).sum(1)[:, None]

    def with_labels(self, problem: Problem, array: Array, column: Any) -> Array:
        return jnp.where(jnp.arange(array.shape[1])[None] == problem.labels[:, None], column, array)

    def clamped(self, array: Array, low: Any, high: Any) -> Array:
        return jnp.where(array < low, low, jnp.where(array > high, high, array))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    quantity, moves = call.quantity, [type(tangent) is not ad.Zero for tangent in tangents]
    if quantity is SAMPLE:
        (drawn,) = SOLVE.bind(*primals, call=call)
        return [drawn], [ad.Zero(jax.typeof(drawn).to_tangent_aval())]
    if quantity in (HESSIAN, LOSS_HESSIAN):
        return SOLVE.bind(*primals, call=call), [_change_of_product(call, primals, tangents, moves)]

    problem, moving = call.unpack(primals), call.unpack(tangents)
    value, grad = solve(call.method, problem.changed(want_grad=quantity.has_gradient))
    d_numbers = (None if isinstance(each, float | ad.Zero) else each for each in (moving.tau, moving.alpha))
    along = grad if quantity.has_gradient else value, ad.instantiate_zeros(moving.rows), *d_numbers
    changes = [
        rules.push(_Jax(call.method), problem.changed(want_value=want_value), *along)
        for want_value in (True, False)[: 1 + call.want_grad]
    ]
    return [value, grad][: len(changes)], changes


def _change_of_product(
    call: Call, primals: Sequence[Array], tangents: Sequence[Any], moves: list[bool]
) -> Array:
    """It is linear in the vector. For the rest, JAX differentiates the kernels of the method "jax"."""
    place, changes = len(call.quantity.operands), []
    if moves[place]:
        changes += SOLVE.bind(*primals[:place], tangents[place], *primals[place + 1 :], call=call)
    if any(others := [own and i != place for i, own in enumerate(moves)]):
        changes += _jvp_in(others, partial(in_plain_operations, call=call), primals, tangents)[1]
    return sum(changes[1:], changes[0])


def _jvp_in(
    moves: Sequence[bool], function: Callable[..., Any], primals: Sequence[Array], tangents: Sequence[Any]
) -> tuple[Any, Any]:
    """``jax.jvp`` in those arguments that move."""
    places = [place for place, own in enumerate(moves) if own]

    def in_those(*moving: Array) -> Any:
        own = dict(zip(places, moving, strict=True))
        return function(*(own.get(place, primal) for place, primal in enumerate(primals)))

    return jax.jvp(in_those, [primals[place] for place in places], [tangents[place] for place in places])


def _transpose(cotangents: Sequence[Any], *arguments: Any, call: Call) -> list[Array | None]:
    """Only a Hessian's product is ever linear, and the Hessian is symmetric."""
    place, vector = len(call.quantity.operands), ad.instantiate_zeros(cotangents[0])
    (product,) = SOLVE.bind(*arguments[:place], vector, *arguments[place + 1 :], call=call)
    return [product if i == place else None for i in range(len(arguments))]


ad.primitive_jvps[SOLVE] = _jvp
ad.primitive_transposes[SOLVE] = _transpose
