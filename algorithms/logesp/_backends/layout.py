"""From scores of any shape to a matrix of rows, and back, in any array library."""

import math
from typing import Any, NamedTuple

from logesp import _validate
from logesp._backends.base import Operations
from logesp._method import Array
from logesp._quantities import Quantity


class Layout(NamedTuple):
    """The shape of the batch, and the axis of the classes counted from the back."""

    batch: tuple[int, ...]
    axis: int

    def by_row(self, value: Array) -> Array:
        return value if len(self.batch) == 1 else value.reshape(self.batch)

    def by_score(self, ops: Operations, grad: Array) -> Array:
        if len(self.batch) != 1:
            grad = grad.reshape((*self.batch, grad.shape[1]))
        return _moved(ops, grad, -1, self.axis)


def flatten(
    ops: Operations, quantity: Quantity, scores: Array, k: Any, operands: tuple[Any, ...], axis: Any
) -> tuple[Layout, Array, Any, tuple[Array, ...]]:
    """The layout; and the rows, with k and the operands checked and broadcast to them. One k stays an int."""
    axis = _validate.class_axis(axis, scores.ndim) - scores.ndim
    scores = _moved(ops, scores, axis, -1)
    batch, n = tuple(scores.shape[:-1]), scores.shape[-1]
    k = ops.orders(k, n, quantity.lowest_k)
    if not isinstance(k, int):
        batch = _validate.batch_shape(batch, "k", tuple(k.shape))
    arrays = []
    for i, operand in enumerate(quantity.operands):
        array, own_axes = ops.operand(operand, operands[i], n), (n,) if operand.per_score else ()
        if own_axes:
            array = _moved(ops, array, axis, -1)
        batch = _validate.batch_shape(batch, operand.name, tuple(array.shape[: array.ndim - len(own_axes)]))
        arrays.append((array, own_axes))
    k = k if isinstance(k, int) else _as_rows(ops, k, batch, ())
    operands = tuple([_as_rows(ops, array, batch, own_axes) for array, own_axes in arrays]) if arrays else ()
    return Layout(batch, axis), _as_rows(ops, scores, batch, (n,)), k, operands


# These two do nothing where they can, since every operation costs a node of torch's graph.
def _moved(ops: Operations, array: Array, source: int, destination: int) -> Array:
    return array if source == destination else ops.xp.moveaxis(array, source, destination)


def _as_rows(ops: Operations, array: Array, batch: tuple[int, ...], own_axes: tuple[int, ...]) -> Array:
    shape = batch + own_axes
    if array.shape != shape:
        array = ops.broadcast_to(array, shape)
    return array if len(batch) == 1 else array.reshape((math.prod(batch), *own_axes))
