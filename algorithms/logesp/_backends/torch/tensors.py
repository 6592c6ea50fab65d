"""The backend's operations on tensors. torch.compile traces all of this."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from logesp import _validate
from logesp._backends.base import Operations
from logesp._backends.torch import internals, ops
from logesp._backends.torch.autograd import gradient_eagerly, solve_eagerly, solve_traceably
from logesp._backends.torch.context import is_plain, is_recorded
from logesp._backends.torch.exported import solve_exported
from logesp._backends.torch.hessian import multiply_eagerly
from logesp._backends.torch.solve import Settings, solve
from logesp._method import Array, Result
from logesp._quantities import HESSIAN, F, Query


class _Torch(Operations):
    xp = torch

    def default_method(self, scores: Tensor) -> str:
        return "simd" if scores.is_cpu else "torch"

    def working_scores(self, scores: Tensor) -> tuple[Tensor, torch.dtype]:
        """Floating dtypes are kept; but under autocast half precision gives float32, as softmax does."""
        if scores.dtype in (torch.float32, torch.float64):
            return scores, scores.dtype
        if scores.is_complex():
            raise TypeError(f"scores must be real numbers, such as float32 or float64, not {scores.dtype}")
        if not scores.is_floating_point():
            return scores.double(), torch.float64
        under_autocast = not scores.is_meta and torch.is_autocast_enabled(scores.device.type)
        return scores.float(), torch.float32 if under_autocast else scores.dtype

    def temperature(self, tau: Any) -> Any:
        tau = self.parameter("tau", tau)
        return tau if isinstance(tau, Tensor) else _validate.temperature(tau)

    def parameter(self, name: str, value: Any) -> Any:
        """A float. To the compiler a NumPy scalar is a tensor, which is checked when it has a value."""
        if type(value) not in (int, float) and torch.compiler.is_compiling():
            tensor = torch.as_tensor(value)
            if tensor.requires_grad:
                raise _validate.no_derivative(name)
            return tensor.cpu().reshape(())
        # A tensor inside a transform does not show what the transforms further out want of it.
        if isinstance(value, Tensor) and (
            internals.is_transformed(value) or unpack_dual(value).tangent is not None
        ):
            raise _validate.no_derivative(name)
        return _validate.finite_number(name, value)

    def orders(self, k: Any, n: int, lowest: int) -> Any:
        if type(k) is int or (not torch.compiler.is_compiling() and isinstance(k, np.generic)):
            return _validate.orders(k, n, lowest)
        k = _integer_tensor("k", k)
        # It is needed on the host, by the backward pass too. A tensor on a device is waited for this once.
        return k.cpu() if is_plain(k) and not k.is_meta else k

    def integers(self, name: str, check: Callable[[Any, int], Array], value: Any, n: int) -> Tensor:
        return _integer_tensor(name, value)

    def reals(self, name: str, value: Any, like: Tensor) -> Tensor:
        if not isinstance(value, Tensor):
            value = torch.as_tensor(
                value
                if torch.compiler.is_compiling()
                else _validate.real_array(name, value).astype(np.float64),
                device="cpu",
            )
        if value.is_complex():
            raise TypeError(f"{name} must be real numbers, such as float32 or float64, not {value.dtype}")
        return value.to(like.dtype).to(like.device)  # type: ignore[no-any-return]

    def is_on_host(self, scores: Tensor) -> bool:
        return is_plain(scores) and scores.is_cpu

    def is_differentiated(self, scores: Tensor) -> bool:
        return is_recorded(scores)

    def strides(self, scores: Tensor) -> tuple[int, ...]:
        return scores.stride()

    def broadcast_to(self, array: Tensor, shape: tuple[int, ...]) -> Tensor:
        return array.expand(shape)

    def move_axis(self, array: Tensor, source: int, destination: int) -> Tensor:
        return array.movedim(source, destination)  # vmap has no rule for its alias, moveaxis.

    def from_host(self, array: Array) -> Tensor:
        return torch.from_numpy(array)

    def to_host(self, array: Tensor) -> Array:
        return array.numpy(force=True)

    def solve(self, method: str, rows: Tensor, query: Query, want_grad: bool) -> Result:
        operand, orders, settings = _problem(method, query)
        if query.quantity is not HESSIAN:
            return _solve_differentiably(rows, operand, orders, settings, want_grad)
        if torch.compiler.is_compiling():
            import logesp._backends.torch.dynamo  # noqa: F401
        return multiply_eagerly(rows, None, orders, Settings(F.name, *settings[1:]), operand), None

    def gradient(self, method: str, rows: Tensor, query: Query) -> Array:
        if is_plain(rows) and is_recorded(rows):
            return gradient_eagerly(_own(rows), _problem(method, query))
        return self.solve(method, rows, query, True)[1]

    def solve_empty(self, rows: Tensor, query: Query, want_grad: bool) -> Result:
        if is_plain(rows):  # No method will run, and so none will check them.
            _validate.orders(query.k, rows.shape[1], query.quantity.lowest_k)
            if all(operand.is_cpu for operand in query.operands):
                query.check_operands(rows.shape[1])
        if query.quantity.per_score:
            return rows * query.operands[-1], None
        return rows.sum(-1), rows * 0 if want_grad else None

    def result(self, array: Tensor, dtype: torch.dtype) -> Tensor:
        return array.to(dtype)


def _own(rows: Tensor) -> Tensor:
    """What to save for the backward pass. A caller may go on to overwrite images."""
    return rows.clone() if rows.ndim > 2 else rows


def _problem(method: str, query: Query) -> tuple[Any, Tensor | None, Settings]:
    k: Any = query.k
    k, orders = (0, k) if isinstance(k, Tensor) else (k, None)
    (operand,) = query.operands or (None,)
    return operand, orders, Settings(query.quantity.name, k, query.tau, query.parameters, method)


def _solve_differentiably(
    scores: Tensor, operand: Tensor | None, orders: Tensor | None, settings: Settings, return_grad: bool
) -> tuple[Tensor, Tensor | None]:
    """``solve``, with derivatives attached in the cheapest way that is right for the context."""
    if is_plain(scores):
        if not is_recorded(scores):
            return solve(scores.detach(), operand, orders, settings, return_grad)
        if not return_grad:
            return solve_eagerly(_own(scores), (operand, orders, settings)), None
    elif torch.compiler.is_compiling():
        import logesp._backends.torch.dynamo  # noqa: F401
    if scores.ndim > 2:  # The operators take only matrices.
        scores = scores.flatten(0, 1)
    numbers, (quantity, k, _, _, method) = ops.pack(settings), settings
    if torch.compiler.is_exporting():
        value, grad = solve_exported(scores, operand, orders, k, numbers, method, quantity)
    else:
        value, grad = solve_traceably(scores, operand, orders, numbers, k, method, quantity, return_grad)
    return value, grad if return_grad else None


def _integer_tensor(name: str, value: Any) -> Tensor:
    """The value as int64. Its range is checked later, where a tensor is sure to have values."""
    if not isinstance(value, Tensor):
        if not torch.compiler.is_compiling():
            value = np.array(_validate.integers(name, value, -(2**63), 2**63 - 1, "to fit an int64"))
        value = torch.as_tensor(value, device="cpu")
    if value.is_floating_point() or value.is_complex() or value.dtype == torch.bool:
        raise TypeError(f"{name} must be an integer or an array of integers, not {value.dtype}")
    return value.long()  # type: ignore[no-any-return]


OPERATIONS = _Torch()
