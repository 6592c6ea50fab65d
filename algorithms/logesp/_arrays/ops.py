"""The few operations that the array API lacks."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logesp._problem import Array, Orders


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray | np.generic):  # NumPy follows the standard with no other package.
        return np
    import array_api_compat

    return array_api_compat.array_namespace(array)


def is_instance(array: Array, library: str, array_type: str) -> bool:
    """Whoever holds an array has imported its library."""
    return isinstance(array, getattr(sys.modules.get(library), array_type, ()))


def is_tensor(array: Array) -> bool:
    return is_instance(array, "torch", "Tensor")


def constant(array: Array) -> Array:
    """Hide from autograd a quantity that the result does not depend on."""
    return array.detach() if is_tensor(array) else array


def largest(scores: Array, count: int) -> Array:
    """The ``count`` largest of each row, in descending order, NaN first."""
    if is_tensor(scores):
        return scores.topk(count).values
    xp = namespace(scores)
    if xp is np:
        scores = np.partition(scores, -count)[:, -count:]
    return xp.flip(xp.sort(scores, axis=-1)[:, -count:], axis=-1)


def largest_order(k: Orders) -> int:
    return k if isinstance(k, int) else int(k.max())


def upload(array: NDArray[Any], like: Array) -> Array:
    """A host array on the device of ``like``, without waiting for the work that is queued there."""
    if is_tensor(like):
        import torch

        return torch.from_numpy(np.array(array)).to(like.device, non_blocking=True)
    return namespace(like).asarray(array, device=like.device)


def column(numbers: Any, like: Array) -> Array:
    """A host number, or one a row, as a float64 column on the device of ``like``."""
    xp = namespace(like)
    if isinstance(numbers, np.ndarray):
        return upload(numbers.astype(np.float64)[:, None], like)
    return xp.full((1, 1), numbers, dtype=xp.float64, device=like.device)


def positions(count: int, like: Array) -> Array:
    """0, 1, …, count − 1 in float64 on the device of ``like``."""
    xp = namespace(like)
    return xp.arange(count, dtype=xp.float64, device=like.device)


def count(condition: Array) -> Array:
    """How often the condition holds in each row, as a float64 column."""
    xp = namespace(condition)
    return xp.sum(xp.astype(condition, xp.float64), axis=-1, keepdims=True)


def row_counts(mask: Array) -> NDArray[np.int64]:
    """`count` on the host. A meta tensor has no values, and any count gives the shapes."""
    if getattr(mask, "is_meta", False):
        return np.ones(mask.shape[0], np.int64)
    xp = namespace(mask)
    counts = xp.sum(xp.astype(mask, xp.int64), axis=-1)
    return np.asarray(counts if xp is np else counts.tolist(), np.int64)


def transposed(matrix: Array) -> Array:
    """The transpose, laid out afresh in memory rather than viewed through strides."""
    xp = namespace(matrix)
    return xp.reshape(xp.reshape(matrix.T, (-1,)), matrix.shape[::-1])
