"""Device memory as the launcher needs it, whether it belongs to CuPy or to torch.

A tensor's results are allocated by torch, so that they share its pool and can be captured in a CUDA graph.
"""

from functools import cache
from typing import Any, TypeAlias

from logesp._arrays.ops import is_tensor
from logesp._problem import Array

_C_TYPES = {"float16": "Half", "bfloat16": "BFloat", "float32": "float", "float64": "double"}


class _CuPyMemory:
    def __init__(self) -> None:
        import cupy

        self.xp = cupy

    def rows(self, matrix: Array) -> tuple[Array, int]:
        """The matrix, copied if need be, and the entries from one row to the next. Within a row it is 1."""
        (between, within), itemsize = matrix.strides, matrix.itemsize
        if within != itemsize or between % itemsize:
            return self.xp.ascontiguousarray(matrix), matrix.shape[1]
        return matrix, between // itemsize

    def packed(self, array: Array, dtype: Any) -> Array:
        return self.xp.ascontiguousarray(array, dtype=dtype)

    def empty(self, shape: tuple[int, ...], like: Array, dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def address(self, array: Array) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def device(self, array: Array) -> int:
        return array.device.id  # type: ignore[no-any-return]


class _TorchMemory:
    def __init__(self) -> None:
        import torch

        self.xp = torch

    def rows(self, matrix: Array) -> tuple[Array, int]:
        # A kernel cannot see that a view is negated, nor read autograd's zeros, which have no memory.
        if matrix.is_neg() or not matrix.data_ptr():
            matrix = matrix.resolve_neg() if matrix.data_ptr() else matrix.new_zeros(matrix.shape)
        between, within = matrix.stride()
        return (matrix, between) if within == 1 else (matrix.contiguous(), matrix.shape[1])

    def packed(self, array: Array, dtype: Any) -> Array:
        array = array.to(dtype).resolve_neg().contiguous()
        return array if array.data_ptr() else array.new_zeros(array.shape)

    def empty(self, shape: tuple[int, ...], like: Array, dtype: Any) -> Array:
        return like.new_empty(shape, dtype=dtype)

    def address(self, array: Array) -> int:
        return array.data_ptr()  # type: ignore[no-any-return]

    def device(self, array: Array) -> int:
        return array.get_device()  # type: ignore[no-any-return]


Memory: TypeAlias = _CuPyMemory | _TorchMemory
_MEMORIES: dict[type, Memory] = {}


def memory_of(array: Array) -> Memory:
    if (kind := type(array)) not in _MEMORIES:
        _MEMORIES[kind] = _TorchMemory() if is_tensor(array) else _CuPyMemory()
    return _MEMORIES[kind]


@cache
def c_type(dtype: Any) -> str:
    return _C_TYPES[str(dtype).removeprefix("torch.")]
