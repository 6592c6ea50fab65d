"""The kernels as opaque operators, which torch.compile and vmap can carry along.

They have no derivatives of their own: ``register_autograd`` would give a silently zero forward mode.
τ and α travel in a tensor, so that a compiled loss is not compiled again whenever they change.
Exported programs hold these operators by name, so an argument may only be added at the end, with a default.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from logesp import _validate
from logesp._backends.torch import internals
from logesp._backends.torch.solve import at_least_float, hessian_product, listed, plain_derivative, solve
from logesp._problem import Problem
from logesp._quantities import LOSS, QUANTITIES, F

#: ``labels`` is the operand of any quantity.
_ARGUMENTS = "Tensor scores, Tensor? labels, Tensor? orders, SymInt k, Tensor numbers, str method"
_QUANTITY = "str quantity=''"
#: The place of the one tensor among them that is not one a row.
NUMBERS = 4
#: They read τ, α and the orders on the host, so a CUDA graph would replay the values of its
#: capture. The tag is from torch 2.8; before that, the compiler makes no graph of code with a CPU tensor.
_TAGS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()


def packed(*numbers: Any) -> Tensor:
    # Unlike torch.tensor, arithmetic does not make the compiler treat a float as a constant.
    one = torch.ones((), dtype=torch.float64, device="cpu")
    return torch.stack([one * number for number in numbers])


def arguments_of(method: str, problem: Problem) -> tuple[Any, ...]:
    """Those of an operator, which takes only a matrix in float32 or float64."""
    problem = problem.unstacked()
    (operand,) = problem.operands or (None,)
    orders, k = (problem.k, 0) if isinstance(problem.k, Tensor) else (None, problem.k)
    return (
        at_least_float(problem.rows),
        operand,
        orders,
        k,
        packed(*problem.numbers),
        method,
        problem.quantity.name,
    )


def problem_of(
    values: Sequence[Any],
    scores: Tensor,
    operand: Any,
    orders: Any,
    k: int,
    _: Tensor,
    method: str,
    name: str = "",
) -> tuple[str, Problem]:
    """The method and the problem of an operator's arguments, with these values for its numbers."""
    # Programs exported by version 0.1.0 name no quantity, and give F an α that it does not use.
    # Where their author left the choice to "auto", they say "simd".
    method = "auto" if method == "simd" and not name else method
    quantity = QUANTITIES[name or (F if operand is None else LOSS).name]
    alpha = values[1] if quantity.has_margin else 0.0
    problem = Problem(quantity, scores, k if orders is None else orders, values[0], alpha=alpha)
    return method, problem.with_arrays(scores, [operand])


def unpacked(*arguments: Any) -> tuple[str, Problem]:
    method, problem = problem_of(listed(arguments[NUMBERS]), *arguments)
    alpha = _validate.finite_number("alpha", problem.alpha)
    return method, problem.changed(tau=_validate.temperature(problem.tau), alpha=alpha)


def _solve(*arguments: Any) -> tuple[Tensor, Tensor]:
    method, problem = unpacked(*arguments)
    value, grad = solve(method, problem.changed(want_grad=True))
    assert grad is not None
    return value.contiguous(), grad.contiguous()


def _solve_fake(scores: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    return scores.new_empty(scores.shape[0]), scores.new_empty(scores.shape)


def _evaluate(*arguments: Any) -> Tensor:
    """For a quantity that has no gradient."""
    return solve(*unpacked(*arguments))[0].contiguous()  # type: ignore[no-any-return]


def _evaluate_fake(scores: Tensor, *arguments: Any) -> Tensor:
    return scores.new_empty(scores.shape if QUANTITIES[arguments[-1]].per_score else scores.shape[0])


def _hessian_product(
    scores: Tensor,
    operand: Any,
    orders: Any,
    k: int,
    numbers: Tensor,
    method: str,
    vector: Tensor,
    name: str = "",
) -> Tensor:
    method, problem = unpacked(scores.detach(), operand, orders, k, numbers, method, name)
    if problem.quantity.hessian:
        return hessian_product(method, problem, vector).contiguous()
    with internals.autograd_inside_operator(), torch.no_grad():
        return plain_derivative(problem, vector.detach()).contiguous()


def _hessian_product_fake(scores: Tensor, *arguments: Any) -> Tensor:
    return scores.new_empty(scores.shape)


def one_by_one(operator: Any, info: Any, dims: tuple[int | None, ...], arguments: tuple[Any, ...]) -> Any:
    """A rule for vmap over τ or α, of which a kernel takes only one."""
    results = [
        operator(
            *(each if dim is None else each.select(dim, i) for each, dim in zip(arguments, dims, strict=True))
        )
        for i in range(info.batch_size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results), 0
    return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)


def register(name: str, schema: str, compute: Any, fake: Any, mapped: Any) -> None:
    torch.library.define(f"logesp::{name}", schema, tags=_TAGS)
    torch.library.impl(f"logesp::{name}", "default", compute)
    torch.library.register_fake(f"logesp::{name}", fake)
    torch.library.register_vmap(f"logesp::{name}", mapped)


def _define(name: str, schema: str, compute: Callable[..., Any], fake: Callable[..., Any]) -> None:
    def mapped(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> Any:
        """A mapped dimension is just more rows."""
        if dims[NUMBERS] is not None:
            return one_by_one(getattr(torch.ops.logesp, name), info, dims, arguments)

        def stacked(argument: Any, dim: int | None) -> Any:
            if dim is not None:
                return argument.movedim(dim, 0)
            return argument.expand(info.batch_size, *argument.shape)

        by_row = [isinstance(argument, Tensor) and i != NUMBERS for i, argument in enumerate(arguments)]
        shape = stacked(arguments[0], dims[0]).shape[:2]
        rows = [
            stacked(a, dim).flatten(0, 1) if chosen else a
            for a, dim, chosen in zip(arguments, dims, by_row, strict=True)
        ]
        results = (getattr(torch.ops.logesp, name) if info.batch_size else fake)(*rows)
        if isinstance(results, Tensor):
            return results.unflatten(0, shape), 0
        return tuple(result.unflatten(0, shape) for result in results), (0, 0)

    register(name, schema, compute, fake, mapped)


def _exported(compute: Callable[..., Any], *arguments: Any) -> Any:
    if internals.in_forward_mode():
        raise NotImplementedError("an exported program would silently give 0 in forward mode; use backward")
    return compute(*arguments)


for _name, _schema, _compute, _fake in (
    ("solve", f"({_ARGUMENTS}, {_QUANTITY}) -> (Tensor, Tensor)", _solve, _solve_fake),
    (
        "hessian_product",
        f"({_ARGUMENTS}, Tensor vector, {_QUANTITY}) -> Tensor",
        _hessian_product,
        _hessian_product_fake,
    ),
    ("evaluate", f"({_ARGUMENTS}, str quantity) -> Tensor", _evaluate, _evaluate_fake),
):
    _define(_name, _schema, _compute, _fake)
    _define(f"{_name}_exported", _schema, partial(_exported, _compute), _fake)
