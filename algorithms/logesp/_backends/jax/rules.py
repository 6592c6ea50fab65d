"""The primitive's derivatives. Each is written in the primitive itself, so there is every order and mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from logesp._backends.derivatives.distribution import variation_of
from logesp._backends.derivatives.learning import solve_with_derivatives
from logesp._backends.jax.autodiff import AUTODIFF
from logesp._backends.jax.primitive import SOLVE, Call, in_plain_operations, solve
from logesp._problem import Array, Problem
from logesp._quantities import HESSIAN, LOG_PROB, LOSS_HESSIAN, SAMPLE


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    quantity, moves = call.quantity, [type(tangent) is not ad.Zero for tangent in tangents]
    if quantity is SAMPLE:
        (drawn,) = SOLVE.bind(*primals, call=call)
        return [drawn], [ad.Zero(jax.typeof(drawn).to_tangent_aval())]
    if quantity in (HESSIAN, LOSS_HESSIAN):
        return SOLVE.bind(*primals, call=call), [_change_of_product(call, primals, tangents, moves)]
    if any(moves[call.by_row :]):
        return _jvp_in(moves, partial(_with_learned_numbers, call, moves), primals, tangents)

    problem, direction = call.unpack(primals), ad.instantiate_zeros(tangents[0])
    if not quantity.has_gradient:

        def formula(rows: Array) -> Array:
            return variation_of(AUTODIFF, partial(solve, call.method), problem.changed(rows=rows))

        return SOLVE.bind(*primals, call=call), [jax.jvp(formula, (problem.rows,), (direction,))[1]]
    value, grad = solve(call.method, problem.changed(want_grad=True))
    change = (grad * direction).sum(1)
    if not call.want_grad:
        return [value], [change]
    return [value, grad], [change, _hessian_times(call.method, problem, direction)]


def _hessian_times(method: str, problem: Problem, vector: Array) -> Array:
    if problem.quantity is not LOG_PROB:
        return solve(
            method, problem.changed(quantity=problem.quantity.hessian, vector=vector, want_grad=False)
        )[0]
    # That of −F/τ; or 0, if the subset holds a masked score.
    rows, chosen = problem.rows, problem.chosen.astype(bool)
    product = solve(method, Problem(HESSIAN, rows, chosen.sum(1), problem.tau, vector=vector))[0]
    is_possible = ~(chosen & (rows == -jnp.inf)).any(1, keepdims=True)
    inverse = AUTODIFF.like(AUTODIFF.over_tau(jnp.ones(()), problem.tau), rows)
    return product * jnp.where(is_possible & jnp.isfinite(inverse), -inverse, 0.0)


def _with_learned_numbers(call: Call, moves: Sequence[bool], *arguments: Array) -> list[Array]:
    """The results, with their derivatives in whichever of τ and α moves."""
    is_learned = [place >= call.by_row and moves[place] for place in range(len(arguments))]
    fixed = [
        AUTODIFF.constant(each) if own else each for each, own in zip(arguments, is_learned, strict=True)
    ]
    results = solve_with_derivatives(
        AUTODIFF, partial(solve, call.method), call.unpack(arguments), call.unpack(fixed)
    )
    return list(results[: 1 + call.want_grad])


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
