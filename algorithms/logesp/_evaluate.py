"""What every public function does: validate, flatten to rows, solve, and restore the shape.

torch.compile traces all of this.
"""

import math
from collections.abc import Callable
from typing import Any

from logesp import _dispatch, _validate
from logesp._backends import columns, hessians, operations_for
from logesp._backends.axes import Axes
from logesp._backends.base import Form, Operations
from logesp._backends.layout import Layout, classes_last, flatten
from logesp._method import Array, Result
from logesp._quantities import F, Quantity, Query


def _value(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    if rows.shape[0] and rows.shape[1]:
        return ops.solve(method, rows, query, want_grad)
    return ops.solve_empty(rows, query, want_grad)


def gradient(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    if rows.shape[0] and rows.shape[1]:
        return None, ops.gradient(method, rows, query)
    return None, ops.solve_empty(rows, query, True)[1]


def matrices(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    return hessians.matrices(ops, method, rows, query), None


def products(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    return hessians.products(ops, method, rows, query), None


def evaluate(
    quantity: Quantity,
    scores: Any,
    k: Any,
    tau: Any,
    axis: Any,
    method: str,
    want_grad: bool,
    operands: tuple[Any, ...] = (),
    parameters: tuple[Any, ...] = (),
    part: Callable[[Operations, str, Array, Query, bool], Result] = _value,
    keepdims: bool = False,
) -> Any:
    """Solve for the ``part`` that is wanted."""
    ops, want_grad = operations_for(scores), bool(want_grad)
    if ops.is_sharded(scores):

        def in_this_process(own: Array, asked: Query) -> Any:
            arguments = asked.k, asked.tau, axis, method, want_grad, asked.operands, asked.parameters
            return evaluate(quantity, own, *arguments, part, keepdims)

        form: Form = "kept" if keepdims else "rows"
        if quantity.per_score or part is not _value:
            form = "matrices" if part is matrices else "scores"
        return ops.solve_shards(
            in_this_process, scores, Query(quantity, k, tau, operands, parameters), axis, form, method
        )

    tau = ops.temperature(tau)
    if parameters:
        parameters = tuple(map(ops.parameter, quantity.parameters, parameters))
    with ops.on_device_of(scores):
        # A kernel reads the Hessian's vector in the dtype of the scores.
        if part is matrices or (part is products and _dtype(operands[0]) != _dtype(scores)):
            scores, dtype = ops.working_scores(scores)
        else:
            scores, dtype = ops.stored_scores(scores, method, want_grad or quantity.per_score)
        record = _dispatch.find(ops.default_method(scores) if method == "auto" else method)
        name = method if method == "auto" and ops.chooses_late(scores) else record.name
        may_stack = record.takes_stacks and quantity.may_stack and part is not matrices
        layout, rows, k, operands = flatten(ops, quantity, scores, k, operands, axis, may_stack)
        query, repeats = Query(quantity, k, tau, operands, parameters), layout.repeats
        if part is matrices:
            hessians.check_size(math.prod(layout.batch), rows.shape[1])

        if repeats is None:
            value, grad = part(ops, name, rows, query, want_grad)
        elif part is _value and not want_grad and repeats.wants_all_orders(ops, name, rows, query):
            value, grad = repeats.solve_all_orders(ops, name, rows, query)
        else:
            value, grad = repeats.solve(
                ops, lambda own, asked: part(ops, name, own, asked, want_grad), rows, query
            )

        if value is not None:
            value = layout.by_score(ops, value) if quantity.per_score else layout.by_row(value)
            value = value if quantity.is_summed else ops.result(value, dtype)
            if keepdims:
                value = Axes.of(axis, tuple(scores.shape)).split(ops, value[..., None])
        if grad is None:
            return value
        grad = ops.result(layout.by_score(ops, grad), dtype)
        return grad if value is None else (value, grad)


def _dtype(array: Any) -> str:
    return str(getattr(array, "dtype", None))


def draw(scores: Any, k: Any, tau: Any, size: Any, rng: Any, axis: Any, method: str) -> Array:
    if not isinstance(method, str) or method not in ("auto", "simd", "cupy"):
        raise ValueError(f"method={method!r} makes no draws; use 'auto', 'simd' or 'cupy'")
    ops, size = operations_for(scores), _validate.sample_shape(size)
    if ops.is_sharded(scores):

        def in_this_process(own: Array, k: Any, tau: Any, seeds: Any) -> Array:
            return draw(own, k, tau, size, seeds, axis, method)

        return ops.sample_shards(in_this_process, scores, Query(F, k, tau), axis, size, rng)

    tau = ops.temperature(tau)
    with ops.on_device_of(scores):
        stored = ops.stored_scores(scores, method, False) if method == "cupy" else ops.working_scores(scores)
        axis, scores = classes_last(ops, stored[0], axis)
        k, batch = ops.orders(k, scores.shape[-1], 0), tuple(scores.shape[:-1])
        if not isinstance(k, int):
            batch = _validate.batch_shape(batch, "k", tuple(k.shape))
            columns.warn_of_slip(ops, scores, [("k", k)])
        shape = (*size, *batch)
        return Layout(shape, axis).by_score(ops, ops.sample(scores, k, tau, shape, rng, method))
