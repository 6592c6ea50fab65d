"""From scores of any shape to a matrix of rows, and back, in any array library."""

import math
from typing import Any, NamedTuple

from logesp import _validate
from logesp._backends import columns
from logesp._backends.axes import Axes
from logesp._backends.base import Operations
from logesp._backends.repeats import Repeats, find_repeats
from logesp._problem import Array, Operand, Problem


class Layout(NamedTuple):
    """The shape of the batch, and the axis or axes of the classes counted from the back."""

    batch: tuple[int, ...]
    axis: int | Axes
    #: If rows are broadcast, they are given only once each, and k and the operands once for each problem.
    repeats: Repeats | None = None

    def by_row(self, value: Array) -> Array:
        """A sum over the rows stays one number."""
        return (
            value
            if len(self.batch) == 1 or not value.ndim
            else value.reshape((*self.batch, *value.shape[1:]))
        )

    def by_score(self, ops: Operations, grad: Array) -> Array:
        if self.axis == -1 and len(self.batch) == 1:
            return grad
        if grad.ndim != len(self.batch) + 1 or grad.shape[:-1] != self.batch:
            grad = grad.reshape((*self.batch, grad.shape[-1]))
        return self.axis.split(ops, grad) if isinstance(self.axis, Axes) else _moved(ops, grad, -1, self.axis)


def flatten(
    ops: Operations, given: Problem, scores: Array, tau: Any, alpha: Any, axis: Any, may_stack: bool
) -> tuple[Layout, Problem]:
    """The layout; and the problem, with k and the operands checked and broadcast to its rows.

    Where a matrix would be a copy, as with the classes on axis 1 of images, the rows ``may_stack`` instead.
    """
    quantity, (axis, scores) = given.quantity, classes_last(ops, scores, axis)
    shape = tuple(scores.shape)
    own = batch = shape[:-1]
    k, operands = ops.orders(given.k, shape[-1], quantity.lowest_k), {}
    is_flat = len(own) == 1 and isinstance(k, int)
    if not isinstance(k, int):
        batch = _validate.batch_shape(batch, "k", tuple(k.shape))
    for operand in quantity.operands:
        array = operands[operand.name] = _operand(ops, operand, getattr(given, operand.name), scores, axis)
        if array.shape != (shape if operand.per_score else own):
            other = tuple(array.shape[: array.ndim - operand.per_score])
            batch, is_flat = _validate.batch_shape(batch, operand.name, other), False
    if not batch and not operands and isinstance(k, int):
        scores, is_flat = scores[None], True
    problem = Problem(
        quantity, scores, k, tau, given.want_grad, given.want_value, given.divisor, alpha, **operands
    )
    if is_flat and not ops.may_repeat_rows(scores):
        return Layout(batch, axis), problem
    return _broadcast(ops, problem, batch, axis, may_stack)


def _broadcast(
    ops: Operations, problem: Problem, batch: tuple[int, ...], axis: Any, may_stack: bool
) -> tuple[Layout, Problem]:
    scores, k, kinds = problem.rows, problem.k, problem.quantity.operands
    count, n, is_on_host = math.prod(batch), scores.shape[-1], ops.is_on_host(scores)
    if len(batch) == scores.ndim > 1:  # The batch has gained an axis.
        by_row = [(kind.name, getattr(problem, kind.name)) for kind in kinds if not kind.per_score]
        columns.warn_of_slip(ops, scores, by_row if isinstance(k, int) else [*by_row, ("k", k)])
    if is_on_host and (found := find_repeats(ops, problem, batch)) is not None:
        return Layout(batch, axis, found[0]), found[1]

    is_stacked = may_stack and is_on_host and isinstance(axis, int) and axis < -1
    inner = math.prod(batch[len(batch) + axis + 1 :]) if is_stacked else 1
    matrix = (count // inner, inner, n) if 1 < inner < count and n else (count, n)
    flat = {"rows": _reshaped(ops, scores, (*batch, n), matrix)}
    for kind in kinds:
        shapes = ((*batch, n), matrix) if kind.per_score else (batch, (count,))
        flat[kind.name] = _reshaped(ops, getattr(problem, kind.name), *shapes)
    k = k if isinstance(k, int) else _reshaped(ops, k, batch, (count,))
    return Layout(batch, axis), problem.changed(k=k, **flat)


def classes_last(ops: Operations, scores: Array, axis: Any) -> tuple[Any, Array]:
    """The axis or `Axes` of the classes, counted from the back; and the scores with the classes last."""
    if type(axis) is int and (axis == -1 or axis == scores.ndim - 1) and scores.ndim:
        return -1, scores
    if isinstance(axis, tuple):
        axes = Axes.of(axis, tuple(scores.shape))
        return axes, axes.merged(ops, "scores", scores)
    axis = _validate.class_axis(axis, scores.ndim) - scores.ndim
    return axis, _moved(ops, scores, axis, -1)


def _operand(ops: Operations, operand: Operand, value: Any, scores: Array, axis: int | Axes) -> Array:
    """Checked, and with its classes last if it has any."""
    name, n = operand.name, scores.shape[-1]
    if operand.check:
        array = ops.integers(name, operand.check, value, n)
    else:
        array = ops.subset(name, value) if operand.is_subset else ops.reals(name, value, scores)
    if not operand.per_score:
        return array
    if isinstance(axis, Axes):
        return axis.merged(ops, name, array)
    if array.ndim < -axis or array.shape[axis] not in (1, n):
        raise ValueError(
            f"{name} has shape {tuple(array.shape)}; to broadcast against the scores it needs {n} entries "
            f"on axis {axis}, counted from the back"
        )
    return _moved(ops, array, axis, -1)


# These two do nothing where they can, since every operation costs a node of torch's graph.
def _moved(ops: Operations, array: Array, source: int, destination: int) -> Array:
    return array if source == destination else ops.move_axis(array, source, destination)


def _reshaped(ops: Operations, array: Array, broadcast: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    if array.shape != broadcast:
        array = ops.broadcast_to(array, broadcast)
    return array if broadcast == shape else array.reshape(shape)
