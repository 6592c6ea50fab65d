"""The record that describes a quantity to the suite."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.support.records import Bound


@dataclass(frozen=True, eq=False)
class Quantity:
    """How to pose it, call it, get the exact answer and measure the error.

    A row's arguments are ``row, *operands, k, tau, *parameters``, as `Arguments.of_row` gives them.

    Attributes
    ----------
    name, title
        What ``--only`` and the JSON call it, and what a sentence does.
    function, operands, parameters
        The library's public function, and the names of its arguments besides the scores, k and τ.
    value_measure, grad_measure
        The chief measures of error, for the value and for the gradient. The second is empty if it has none.
    exact, exact_seconds
        The reference's answer for a row's arguments, and its estimated cost.
    errors
        ``errors(exact, value, grad, dtype, k)`` gives a row's errors by measure.
    bounds
        What a method's declared bound allows of each measure.
    right
        ``right(exact)`` is the value and the gradient, as a function should return them.
    pose
        ``pose(scores, k, tau)`` gives arguments on which the quantity is delicate, and the row of the scores
        that each of their rows comes from.
    typical
        ``typical(scores, k, tau)`` gives ordinary arguments, for timing.
    relaxed
        ``relaxed(exact, *row's arguments)`` is the exact answer with the error units of a tolerance.
    has_laws
        Whether the identities in ``laws`` are about it.
    per_score
        Whether its value has an entry for each score. It then has no gradient.
    invoke
        Without a gradient, ``invoke(function, scores, *operands, k, tau, **options)`` calls the library.
    is_derived
        Whether it is made from the same solver as F is. A slow method is then spared more of its cases.
    is_random
        Whether its value is many draws, of shape (rows, draws, n). These are a batch in themselves, so it is
        given no other.
    """

    name: str
    title: str
    function: str
    value_measure: str
    grad_measure: str
    exact: Callable[..., Any]
    exact_seconds: Callable[..., float]
    errors: Callable[[Any, Any, Array | None, np.dtype[Any], int], dict[str, float]]
    bounds: Callable[[Bound], dict[str, float]]
    right: Callable[[Any], tuple[Any, Any]] = lambda exact: (exact, None)
    lowest_k: int = 0
    operands: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    pose: Callable[[Array, int, float], tuple[Arguments, Array]] = lambda scores, k, tau: (
        Arguments(scores, k, tau),
        np.arange(len(scores)),
    )
    typical: Callable[[Array, int, float], Arguments] = Arguments
    relaxed: Callable[..., Any] = lambda exact, *arguments: exact
    has_laws: bool = False
    per_score: bool = False
    invoke: Callable[..., Array] = lambda function, *arguments, **options: function(*arguments, **options)
    is_derived: bool = False
    is_random: bool = False

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """As `invoke`, but for draws it makes just one from each row."""
        if self.is_random:
            return function(*arguments, **options)
        return self.invoke(function, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """Quantities are compared by identity, so another process must find its own."""
        return _named, (self.name,)

    @property
    def has_gradient(self) -> bool:
        return bool(self.grad_measure)

    @property
    def takes_labels(self) -> bool:
        return self.operands == ("labels",)


def _named(name: str) -> Any:
    return sys.modules[__package__].BY_NAME[name]
