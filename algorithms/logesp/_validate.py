"""Checks of the arguments. Each error names the argument, its value and what would do."""

import math
import numbers
import operator
import os
import reprlib
import sys
import warnings
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np

from logesp._problem import IGNORED, Array, Orders

#: Not a union, which the compiler of torch 2.7 cannot trace.
_INTEGERS = (int, np.integer)


def warn(message: str) -> None:
    """Warn at the caller's line, which is the nearest outside this library and torch."""
    frame, level = sys._getframe(), 1
    while frame.f_back and _is_internal(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _is_internal(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    # The code that torch's compiler generates belongs to no package.
    generated = (
        "<eval_with_key>",
        *[each + os.sep for each in getattr(sys.modules.get("torch"), "__path__", ())],
    )
    return package in ("logesp", "torch") or frame.f_code.co_filename.startswith(generated)


def real_scores(scores: Any) -> Array:
    """The scores as a NumPy array of a real dtype, which is their own if they have one."""
    if isinstance(scores, np.ma.MaskedArray) and scores.dtype.kind in "biuf":
        scores = np.ma.filled(scores.astype(np.result_type(scores, 1.0)), -np.inf)
    array = real_array("scores", scores, "; pad short rows with -inf")
    if isinstance(scores, list | tuple):
        return array.astype(np.float64)
    if hasattr(scores, "iloc") and array.ndim == 2 and array.size:
        # A pandas frame of nullable columns, such as Float32, hands NumPy its numbers as objects.
        dtypes = [getattr(each, "numpy_dtype", each) for each in set(scores.dtypes)]
        if all(isinstance(each, np.dtype) and each.kind == "f" for each in dtypes):
            return array.astype(np.result_type(*dtypes), copy=False)
    return array


def is_tracer(value: Any) -> bool:
    return type(value).__name__.endswith("Tracer")


def _refuse_tracer(value: Any) -> None:
    if is_tracer(value):
        raise TypeError(
            "an argument is traced by JAX, but the scores are not one JAX array; pass jnp.asarray(scores)"
        )


def _as_array(value: Any) -> Array:
    """``np.asarray``, which by itself does not know DLPack."""
    _refuse_tracer(value)
    array = np.asarray(value)
    is_opaque = array.dtype.kind == "O" and array.ndim == 0 and not isinstance(value, np.ndarray)
    return np.from_dlpack(value) if is_opaque and hasattr(value, "__dlpack__") else array


def real_array(name: str, value: Any, if_ragged: str = "") -> Array:
    try:
        array = _as_array(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular{if_ragged}") from error
    if array.dtype.kind == "O" and all(isinstance(entry, numbers.Real) for entry in array.flat):
        try:
            return array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} holds an integer past 1.8e308, which no float64 can") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, such as float32 or float64, not {array.dtype}")
    if array.dtype.itemsize > 8:
        raise TypeError(f"{name} of dtype {array.dtype} would lose digits; convert them to float64")
    return array


def check_dtypes(dtypes: Any) -> None:
    known = ("float32", "float64", "float16", "bfloat16")
    for dtype in dtypes if isinstance(dtypes, list | tuple | set) else [dtypes]:
        name = str(dtype).removeprefix("torch.")
        with suppress(TypeError):
            name = name if dtype is None else np.dtype(dtype).name
        if name not in known:
            raise ValueError(f"dtypes holds {dtype!r}; each must be one of {', '.join(known)}")


def class_axis(axis: Any, ndim: int) -> int:
    """The axis of the classes, counted from the front."""
    if ndim == 0:
        raise ValueError("scores is a single number; it needs an axis of classes, as in [1.0, 2.0, 3.0]")
    try:
        index = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis={axis!r} must be an integer, or a tuple of them where that is taken") from None
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(f"axis={axis} must be from {-ndim} to {ndim - 1} for these scores")
    return index % ndim


def one_axis(axis: Any) -> Any:
    if isinstance(axis, tuple):
        raise TypeError(f"axis={axis!r} must be one integer")
    return axis


def finite_number(name: str, value: Any) -> float:
    if type(value) is not float:
        try:
            value = float(value if type(value) is int else _real_number(name, value))
        except OverflowError:
            value = math.inf
    if not -math.inf < value < math.inf:
        raise ValueError(f"{name}={value} must be finite")
    return value  # type: ignore[no-any-return]


def _real_number(name: str, value: Any) -> numbers.Real:
    if getattr(value, "requires_grad", False):
        raise no_derivative(name)
    _refuse_tracer(value)
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name}={reprlib.repr(value)} must be one real number")
    return number


def no_derivative(name: str) -> TypeError:
    return TypeError(
        f"{name} is a tensor under autograd, but the scores are not a tensor; pass a float, or tensor scores"
    )


def temperature(tau: Any) -> float:
    value = tau if type(tau) is float and 0 <= tau < math.inf else finite_number("tau", tau)
    if value < 0:
        raise ValueError(f"tau={value} must be positive, or 0 for the hard limit")
    return value


def extremes(array: Array) -> tuple[int, int]:
    """Of integers. On a small batch ``min`` and ``max`` would take several times as long."""
    return array.item(array.argmin()), array.item(array.argmax())


def integers(name: str, value: Any, low: int, high: int, meaning: str) -> Orders:
    """An int, or an int64 array on the host, within low..high."""
    if type(value) is int:
        result: Orders = value
        lowest = highest = value
    else:
        array = value if type(value) is np.ndarray else _host_array(name, value)
        if array.size and array.dtype.kind not in "iu":
            raise TypeError(f"{name}={reprlib.repr(value)} must be an integer or an array of integers")
        result = int(array) if array.ndim == 0 else array.astype(np.int64, copy=False)
        if not array.size:
            return result
        lowest, highest = extremes(array)
    if lowest < low or highest > high:
        outside = highest if low <= lowest <= high else lowest
        raise ValueError(f"{name}={outside} is out of range: it must be from {low} to {high}, {meaning}")
    return result


def _host_array(name: str, value: Any) -> Array:
    _refuse_tracer(value)
    # Tensors and CuPy arrays have tolist too, and it works wherever they live.
    on_host = isinstance(value, np.ndarray | np.generic) or not hasattr(value, "tolist")
    try:
        return _as_array(value if on_host else value.tolist())
    except ValueError as error:
        raise ValueError(f"{name}={reprlib.repr(value)} must be rectangular") from error


def orders(k: Any, n: int, lowest: int) -> Orders:
    return k if type(k) is int and lowest <= k <= n else integers("k", k, lowest, n, "the number of classes")


def labels_in_range(labels: Any, n: int) -> Array:
    return np.asarray(integers("labels", labels, 0, n - 1, f"as there are {n} classes"))


def labels_unless_ignored(labels: Any, n: int) -> Array:
    """With 0 in place of those that are ignored."""
    labels = np.asarray(labels)
    return labels_in_range(np.where(labels == IGNORED, 0, labels), n)


def host_subset(name: str, value: Any) -> Array:
    """What a ``numpy.ma`` array masks is not chosen."""
    return subset(real_array(name, value.filled(0) if isinstance(value, np.ma.MaskedArray) else value))


def subset(chosen: Array) -> Array:
    """A mask of ones and zeros, in NumPy or torch, as booleans."""
    if str(chosen.dtype).endswith("bool"):
        return chosen
    flags = chosen != 0
    if not getattr(chosen, "is_meta", False) and (is_neither := flags & (chosen != 1)).any():
        raise ValueError(
            f"chosen holds {chosen[is_neither][0].item()}; it must be a mask of ones and zeros, with an "
            "entry for each score, and not a list of indices"
        )
    return flags


def sample_shape(size: Any) -> tuple[int, ...]:
    lengths = () if size is None else tuple(size) if isinstance(size, (tuple, list)) else (size,)
    if any(isinstance(each, bool) or not isinstance(each, _INTEGERS) for each in lengths):
        raise TypeError(f"size={reprlib.repr(size)} must be an integer or a tuple of integers")
    if any(each < 0 for each in lengths):
        raise ValueError(f"size={size} must not be negative")
    return tuple(map(int, lengths))


def seed(rng: Any) -> int | None:
    """The seed in 63 bits, if it is an integer."""
    if isinstance(rng, bool) or not isinstance(rng, _INTEGERS):
        return None
    if rng < 0:
        raise ValueError(f"rng={rng} must not be negative")
    return int(rng) % 2**63


def batch_shape(batch: tuple[int, ...], name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The batch shape, broadcast against that of the named argument."""
    if not shape or shape == batch:
        return batch
    # By hand, since the compiler of torch 2.7 cannot trace np.broadcast_shapes.
    lead, result = len(shape) - len(batch), []
    for own, other in zip((1,) * lead + batch, (1,) * -lead + shape, strict=True):
        if own != other and own != 1 and other != 1:
            raise ValueError(
                f"{name} has shape {shape}, which does not broadcast against the batch shape {batch}"
            )
        result.append(other if own == 1 else own)
    return tuple(result)
