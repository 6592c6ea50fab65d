"""From scores of any shape to a matrix of rows, and back, in any array library."""

import math
from typing import Any, NamedTuple

from logesp import _validate
from logesp._backends import columns
from logesp._backends.axes import Axes
from logesp._backends.base import Operations
from logesp._backends.repeats import WORTH_FINDING, Repeats, find_repeats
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
    batch, n = tuple(scores.shape[:-1]), scores.shape[-1]
    k = ops.orders(given.k, n, quantity.lowest_k)
    if not isinstance(k, int):
        batch = _validate.batch_shape(batch, "k", tuple(k.shape))
    arrays = []
    for operand in quantity.operands:
        array = _operand(ops, operand, getattr(given, operand.name), scores, axis)
        batch = _validate.batch_shape(
            batch, operand.name, tuple(array.shape[: array.ndim - operand.per_score])
        )
        arrays.append(array)
    if len(batch) == scores.ndim > 1:  # The batch has gained an axis.
        by_row = [(each.name, arrays[i]) for i, each in enumerate(quantity.operands) if not each.per_score]
        columns.warn_of_slip(ops, scores, by_row if isinstance(k, int) else [*by_row, ("k", k)])

    count = math.prod(batch)
    if count > 1 and count * n >= WORTH_FINDING and ops.is_on_host(scores):
        found = find_repeats(ops, given.with_arrays(scores, arrays, k=k, tau=tau, alpha=alpha), batch)
        if found is not None:
            return Layout(batch, axis, found[0]), found[1]
    inner = (
        math.prod(batch[len(batch) + axis + 1 :]) if may_stack and isinstance(axis, int) and axis < -1 else 1
    )
    matrix = (count // inner, inner, n) if 1 < inner < count and n and ops.is_on_host(scores) else (count, n)
    for i, operand in enumerate(quantity.operands):
        arrays[i] = _reshaped(
            ops, arrays[i], *(((*batch, n), matrix) if operand.per_score else (batch, (count,)))
        )
    k = k if isinstance(k, int) else _reshaped(ops, k, batch, (count,))
    rows = _reshaped(ops, scores, (*batch, n), matrix)
    return Layout(batch, axis), given.with_arrays(rows, arrays, k=k, tau=tau, alpha=alpha)


def classes_last(ops: Operations, scores: Array, axis: Any) -> tuple[Any, Array]:
    """The axis or `Axes` of the classes, counted from the back; and the scores with the classes last."""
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
