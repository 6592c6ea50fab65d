"""A tuple of axes, which together hold the classes."""

import math
from typing import Any, NamedTuple

from logesp import _validate
from logesp._backends.base import Operations
from logesp._problem import Array


class Axes(NamedTuple):
    """Counted from the back, since broadcasting adds axes in front; in order, and with their lengths."""

    places: tuple[int, ...]
    lengths: tuple[int, ...]

    @classmethod
    def of(cls, axis: Any, shape: tuple[int, ...]) -> "Axes":
        given = axis if isinstance(axis, tuple) else (axis,)
        places = tuple(sorted([_validate.class_axis(each, len(shape)) - len(shape) for each in given]))
        if len(set(places)) < len(places):
            raise ValueError(f"axis={axis} names an axis twice")
        return cls(places, tuple([shape[place] for place in places]))

    def merged(self, ops: Operations, name: str, array: Array) -> Array:
        """The scores, or an array that broadcasts against them, with the classes on one last axis."""
        if self.places and array.ndim < -self.places[0]:
            array = array.reshape((1,) * (-self.places[0] - array.ndim) + tuple(array.shape))
        if any(array.shape[place] not in (1, n) for place, n in zip(self.places, self.lengths, strict=True)):
            raise ValueError(
                f"{name} has shape {tuple(array.shape)}; to broadcast against the scores it needs "
                f"{self.lengths} entries on the axes {self.places}, counted from the back"
            )
        for place in self.places:
            array = ops.move_axis(array, place - self.places.index(place), -1)
        batch = tuple(array.shape[: array.ndim - len(self.places)])
        return ops.broadcast_to(array, (*batch, *self.lengths)).reshape((*batch, math.prod(self.lengths)))

    def split(self, ops: Operations, array: Array) -> Array:
        """The reverse of `merged`. A last axis of length 1 becomes a 1 in place of each of the axes."""
        lengths = self.lengths if array.shape[-1] != 1 else (1,) * len(self.places)
        array = array.reshape((*array.shape[:-1], *lengths))
        for place in reversed(self.places):
            array = ops.move_axis(array, -1, place - self.places.index(place))
        return array
