"""What every public function does: validate, flatten to rows, solve, and restore the shape.

torch.compile traces all of this.
"""

import math
from functools import partial
from typing import Any

from logesp import _dispatch, _validate
from logesp._backends import columns, hessians, operations_for
from logesp._backends.axes import Axes
from logesp._backends.base import Form, Operations
from logesp._backends.layout import Layout, classes_last, flatten
from logesp._problem import Array, Problem
from logesp._quantities import HESSIAN, F


def evaluate(
    given: Problem, axis: Any, method: str, form: Form = "rows", ops: Operations | None = None
) -> Any:
    """The value in that form, the gradient, or both. A caller that knows the backend may give it."""
    quantity, scores = given.quantity, given.rows
    ops = ops or operations_for(scores)
    if ops.is_sharded(scores):
        own_form: Form = "scores" if quantity.per_score or not given.want_value else form
        return ops.solve_shards(lambda own: evaluate(own, axis, method, form), given, axis, own_form, method)

    tau = ops.temperature(given.tau)
    alpha = ops.parameter("alpha", given.alpha) if quantity.has_margin else 0.0
    with ops.on_device_of(scores):
        is_product, is_matrix = quantity.name == HESSIAN.name, form == "matrices"
        # A kernel reads the Hessian's vector in the dtype of the scores.
        if is_matrix or (is_product and _dtype(given.vector) is not _dtype(scores)):
            scores, dtype = ops.working_scores(scores)
        else:
            scores, dtype = ops.stored_scores(scores, method, given.want_grad or quantity.per_score)
        record = _dispatch.find(ops.default_method(scores) if method == "auto" else method)
        name = method if method == "auto" and ops.chooses_late(scores) else record.name
        may_stack = record.takes_stacks and quantity.may_stack and not is_matrix
        layout, problem = flatten(ops, given, scores, tau, alpha, axis, may_stack)

        if is_matrix:
            hessians.check_size(math.prod(layout.batch), problem.rows.shape[1])
            solve: Any = partial(hessians.matrices, ops)
        elif 0 in problem.rows.shape:
            solve = ops.solve_empty
        else:
            solve = partial(hessians.products, ops) if is_product else ops.solve
        if layout.repeats is None:
            value, grad = solve(name, problem)
        elif not is_matrix and layout.repeats.wants_all_orders(ops, name, problem):
            value, grad = layout.repeats.solve_all_orders(ops, name, problem)
        else:
            value, grad = layout.repeats.solve(ops, partial(solve, name), problem)

        if grad is not None:
            grad = ops.result(layout.by_score(ops, grad), dtype)
            if not given.want_value:
                return grad
        value = layout.by_score(ops, value) if quantity.per_score else layout.by_row(value)
        value = value if quantity.is_summed else ops.result(value, dtype)
        if form == "kept":
            value = Axes.of(axis, tuple(scores.shape)).split(ops, value[..., None])
        return value if grad is None else (value, grad)


def _dtype(array: Any) -> Any:
    return getattr(array, "dtype", None)


def draw(scores: Any, k: Any, tau: Any, size: Any, rng: Any, axis: Any, method: str) -> Array:
    if not isinstance(method, str) or method not in ("auto", "simd", "cupy"):
        raise ValueError(f"method={method!r} makes no draws; use 'auto', 'simd' or 'cupy'")
    ops, size = operations_for(scores), _validate.sample_shape(size)
    if ops.is_sharded(scores):

        def in_this_process(own: Array, k: Any, tau: Any, seeds: Any) -> Array:
            return draw(own, k, tau, size, seeds, axis, method)

        return ops.sample_shards(in_this_process, Problem(F, scores, k, tau), axis, size, rng)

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
