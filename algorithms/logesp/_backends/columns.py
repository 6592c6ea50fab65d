"""The slip of giving labels or k as a column, (N, 1), which broadcasts each against every row."""

import math

import numpy as np

from logesp._backends.base import Operations
from logesp._problem import Array


def warn_of_slip(ops: Operations, scores: Array, arguments: list[tuple[str, Array]]) -> None:
    """Warn once if an argument is one entry a row, but for an axis of length 1. The classes are last."""
    batch = tuple(scores.shape[:-1])
    for name, array in arguments:
        shape = tuple(array.shape)
        if _is_column(shape, batch) and not _lists_them_all(ops, name, array, scores.shape[-1]):
            ops.warn(_message, name, shape, batch)
            return


def _is_column(shape: tuple[int, ...], batch: tuple[int, ...]) -> bool:
    if len(shape) != len(batch) + 1:
        return False
    spare = [i for i in range(len(shape)) if shape[i] == 1 and shape[:i] + shape[i + 1 :] == batch]
    return len(spare) > 0 and spare[0] > 0 and math.prod(batch) > 0  # A leading 1 multiplies nothing.


def _lists_them_all(ops: Operations, name: str, array: Array, n: int) -> bool:
    """Whether it is every label or every order, and the rows merely happen to be as many."""
    if array.shape[0] not in (n, n + 1) or not (isinstance(array, np.ndarray) or ops.is_on_host(array)):
        return False
    lists = [range(n + 1), range(1, n + 1)] if name == "k" else [range(n)]
    return array.reshape(-1).tolist() in map(list, lists)


def _message(name: str, shape: tuple[int, ...], batch: tuple[int, ...]) -> str:
    return (
        f"{name} has shape {shape} and the scores have the batch shape {batch}, so they broadcast to "
        f"{np.broadcast_shapes(shape, batch)}, and each row meets the {name} of the others too. For one "
        f"result a row, pass {name}.reshape({batch}); if it is meant, give the scores a leading axis "
        "of length 1"
    )
