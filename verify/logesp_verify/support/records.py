"""What the suite reads of a method's record, which may come from any commit of the library.

asv measures old commits with this tree's suite, so the suite imports none of the library's private names.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Bound(NamedTuple):
    """The largest errors that are allowed, in the units of docs/mathematics.md."""

    value: float
    grad: float
    tail: float
    loss: float
    loss_grad: float


class Device(NamedTuple):
    """The library whose arrays a function takes; and how to put one there, get it back, and wait."""

    arrays: str = "numpy"
    put: Callable[[Any], Any] = np.asarray
    get: Callable[[Any], Any] = np.asarray
    wait: Callable[[], None] = lambda: None
