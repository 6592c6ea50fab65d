"""From NumPy or CuPy scores of any shape to a matrix of rows, and back."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from logesp import _validate
from logesp._method import Array, Result


class Batch:
    """Valid arguments as ``rows``, with ``labels`` and ``k`` broadcast to one a row unless k is one int.

    ``xp`` is the library of the scores, and ``read_labels(labels, n)`` checks labels and brings them there.
    """

    def __init__(
        self,
        xp: ModuleType,
        scores: Array,
        labels: Any,
        k: Any,
        axis: Any,
        read_labels: Callable[[Any, int], Array],
    ) -> None:
        from_back = _validate.class_axis(axis, scores.ndim) - scores.ndim
        if from_back != -1:
            scores = xp.moveaxis(scores, from_back, -1)
        shape, n = scores.shape[:-1], scores.shape[-1]
        k = _validate.orders(k, n, lowest=0 if labels is None else 1)
        labels = None if labels is None else read_labels(labels, n)
        if labels is not None or not isinstance(k, int):
            shape = _validate.batch_shape(
                shape, k=getattr(k, "shape", ()), labels=getattr(labels, "shape", ())
            )
            k = k if isinstance(k, int) else np.broadcast_to(k, shape).ravel()
            labels = None if labels is None else xp.broadcast_to(labels, shape).ravel()
        if shape != scores.shape[:-1]:
            scores = xp.broadcast_to(scores, (*shape, n))
        self.rows, self.labels, self.k = scores.reshape(math.prod(shape), n), labels, k
        self._xp, self._shape, self._from_back = xp, shape, from_back

    def zeros(self, want_grad: bool) -> Result:
        """The result where there are no rows, or no classes."""
        xp, rows = self._xp, self.rows
        return xp.zeros(len(rows), rows.dtype), xp.zeros_like(rows) if want_grad else None

    def restore(self, value: Array, grad: Array | None) -> Result:
        """Give the rows' result the shape of the arguments."""
        if grad is not None:
            grad = grad.reshape((*self._shape, self.rows.shape[1]))
            grad = grad if self._from_back == -1 else self._xp.moveaxis(grad, -1, self._from_back)
        return value.reshape(self._shape), grad
