"""The backend's operations on tensors. torch.compile traces all of this."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.base import Operations
from logesp._backends.torch import cupy_bridge, draws, internals, ops
from logesp._backends.torch.context import is_exporting, is_learned, is_plain, is_recorded
from logesp._backends.torch.exported import solve_exported
from logesp._backends.torch.hessian import multiply_eagerly
from logesp._backends.torch.solve import HALVES, lacks_float64, solve, to_host
from logesp._backends.torch.traceable import attach_eagerly, fixed, multiply_traceably, solve_traceably
from logesp._backends.torch.training import solve_eagerly
from logesp._problem import IGNORED, Array, Problem, Result
from logesp._quantities import HESSIAN, LOSS, F


class Tensors(Operations):
    xp = torch

    def default_method(self, scores: Tensor) -> str:
        return "simd" if scores.is_cpu else "torch"

    def chooses_late(self, scores: Tensor) -> bool:
        """The compiler cannot trace a look for the kernels or CuPy, and an exported program may lack them."""
        return scores.is_cpu or scores.is_cuda

    def working_scores(self, scores: Tensor) -> tuple[Tensor, torch.dtype]:
        """Floating dtypes are kept; but under autocast half precision gives float32, as softmax does."""
        if scores.dtype in (torch.float32, torch.float64):
            return scores, scores.dtype
        if scores.is_complex():
            raise TypeError(f"scores must be real numbers, such as float32 or float64, not {scores.dtype}")
        if not scores.is_floating_point():
            dtype = torch.float32 if lacks_float64(scores) else torch.float64
            return scores.to(dtype), dtype
        return scores.float(), torch.float32 if _is_under_autocast(scores) else scores.dtype

    def stored_scores(self, scores: Tensor, method: str, per_score: bool) -> tuple[Tensor, torch.dtype]:
        if scores.dtype in HALVES and scores.ndim and is_plain(scores) and _reads_halves(method, scores):
            if not _is_under_autocast(scores):
                return scores, scores.dtype
            if not per_score:
                return scores, torch.float32
        return self.working_scores(scores)

    def temperature(self, tau: Any) -> Any:
        if type(tau) is float or not isinstance(tau := self.parameter("tau", tau), Tensor):
            return _validate.temperature(tau)
        if is_plain(tau) and not tau.is_meta:
            _validate.temperature(tau.item())
        return tau

    def parameter(self, name: str, value: Any) -> Any:
        """A float, or a tensor if it is learned or compiled. To the compiler a NumPy scalar is a tensor."""
        if type(value) in (float, int) or not (isinstance(value, Tensor) or torch.compiler.is_compiling()):
            return _validate.finite_number(name, value)
        tensor = torch.as_tensor(value)
        if torch.compiler.is_compiling():  # It is checked when it has a value.
            return tensor.reshape(()) if is_learned(tensor) else tensor.detach().cpu().reshape(())
        if tensor.ndim or not (tensor.is_meta or internals.is_transformed(tensor)):
            number = _validate.finite_number(name, tensor.detach())
            return tensor if is_learned(tensor) else number
        return tensor if is_learned(tensor) else 1.0  # A meta tensor has no value, and any gives the shapes.

    def orders(self, k: Any, n: int, lowest: int) -> Any:
        if type(k) is int or (not torch.compiler.is_compiling() and isinstance(k, np.generic)):
            return _validate.orders(k, n, lowest)
        k = integer_tensor("k", k)
        # It is needed on the host, by the backward pass too. A tensor on a device is waited for this once.
        return k.cpu() if is_plain(k) and not k.is_meta else k

    def integers(self, name: str, check: Callable[[Any, int], Array], value: Any, n: int) -> Tensor:
        return integer_tensor(name, value)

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

    def subset(self, name: str, value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            is_traced = torch.compiler.is_compiling()
            value = torch.as_tensor(
                value if is_traced else np.array(_validate.host_subset(name, value)), device="cpu"
            )
        if value.is_complex():
            raise TypeError(f"{name} must be a mask of ones and zeros, not {value.dtype}")
        # NumPy, in which most methods read it, has no bfloat16.
        return value.detach().float() if value.dtype == torch.bfloat16 else value.detach()  # type: ignore[no-any-return]

    def warn(self, describe: Callable[..., str], name: str, *shapes: tuple[int, ...]) -> None:
        if not torch.compiler.is_compiling():
            super().warn(describe, name, *shapes)
            return
        from logesp._backends.torch.dynamo import warn_while_compiling

        # Unlike int, index turns a symbolic length into a number.
        warn_while_compiling(describe, name, *[tuple([operator.index(n) for n in each]) for each in shapes])

    def is_on_host(self, scores: Tensor) -> bool:
        return is_plain(scores) and scores.is_cpu

    def may_be_masked(self, rows: Tensor) -> bool:
        return not (self.is_on_host(rows) and rows.detach().amin() > -torch.inf)

    def is_traced(self, array: Tensor) -> bool:
        return array.requires_grad or is_learned(array)

    def is_differentiated(self, scores: Tensor) -> bool:
        return is_recorded(scores)

    def strides(self, scores: Tensor) -> tuple[int, ...]:
        return scores.stride()

    def may_repeat_rows(self, matrix: Tensor) -> bool:
        return (
            not matrix.requires_grad and self.is_on_host(matrix) and matrix.stride(0) == 0 and len(matrix) > 1
        )

    def broadcast_to(self, array: Tensor, shape: tuple[int, ...]) -> Tensor:
        return array.expand(shape)

    def move_axis(self, array: Tensor, source: int, destination: int) -> Tensor:
        return array.movedim(source, destination)  # vmap has no rule for its alias, moveaxis.

    def from_host(self, array: Array) -> Tensor:
        return torch.from_numpy(array)

    def to_host(self, array: Tensor) -> Array:
        return to_host(array)

    def solve(self, method: str, problem: Problem) -> Result:
        rows, quantity, is_eager = problem.rows, problem.quantity, is_plain(problem.rows)
        if not is_eager and torch.compiler.is_compiling():
            import logesp._backends.torch.dynamo  # noqa: F401
        tau, alpha = _if_learned(problem.tau), _if_learned(problem.alpha)
        if tau is None and alpha is None:
            if quantity.name == HESSIAN.name:
                return multiply_eagerly(
                    method, Problem(F, rows, problem.k, problem.tau), problem.vector
                ), None
            if is_eager and not (rows.requires_grad and torch.is_grad_enabled()):
                return solve(method, problem)
            if is_eager and quantity.has_gradient and not (problem.want_value and problem.want_grad):
                return solve_eagerly(method, problem)
        else:
            problem = _without_ignored_rows(problem.unstacked())
        return _solve_by_rules(method, problem, tau, alpha)

    def sample(
        self, scores: Tensor, k: Any, tau: Any, shape: tuple[int, ...], rng: Any, method: str
    ) -> Tensor:
        return draws.sample(scores, k, fixed(tau), shape, rng, method)

    def solve_empty(self, method: str, problem: Problem) -> Result:
        rows, per_score = problem.rows, problem.quantity.per_score
        if is_plain(rows):  # No method will run, and so none will check them.
            _validate.orders(problem.k, rows.shape[1], problem.quantity.lowest_k)
            if all(operand.is_cpu for operand in problem.operands):
                problem.check_operands()
        for number in problem.numbers:  # Their gradients are 0, and not missing.
            rows = rows + 0 * number.to(rows) if isinstance(number, Tensor) else rows
        if problem.vector is not None:
            rows = rows * problem.vector
        rows = rows.exp()  # Every derivative then has a graph, as on the ranks that do hold rows.
        return (rows, None) if per_score else (rows.sum(-1), rows if problem.want_grad else None)

    def result(self, array: Tensor, dtype: torch.dtype) -> Tensor:
        return array if array.dtype == dtype else array.to(dtype)


def _reads_halves(method: str, scores: Tensor) -> bool:
    return cupy_bridge.serves(method, scores) or (scores.is_cpu and _dispatch.reads_halves(method))


def _is_under_autocast(scores: Tensor) -> bool:
    return not scores.is_meta and torch.is_autocast_enabled(scores.device.type)


def _if_learned(number: Any) -> Tensor | None:
    return number if isinstance(number, Tensor) and is_learned(number) else None


def _without_ignored_rows(problem: Problem) -> Problem:
    """They become rows of zeros, whose derivatives in τ and α the caller can drop."""
    if not problem.quantity.unless_ignored:
        return problem
    kept = problem.labels != IGNORED
    rows = torch.where(kept.to(problem.rows.device)[:, None], problem.rows, 0.0)
    return problem.changed(quantity=LOSS, rows=rows, labels=problem.labels * kept)


def _solve_by_rules(method: str, problem: Problem, tau: Tensor | None, alpha: Tensor | None) -> Result:
    """With every derivative, in any context. τ and α are given again if they are learned."""
    rows, is_product = problem.rows, problem.quantity.name == HESSIAN.name
    if is_exporting() and not is_product:
        return solve_exported(method, problem)
    if tau is not None or alpha is not None or not problem.quantity.has_gradient:
        # A caller may overwrite the scores before the backward pass.
        rows = rows.float() if rows.dtype in HALVES else rows.clone()
    problem = problem.changed(rows=rows, tau=fixed(problem.tau), alpha=fixed(problem.alpha))
    like = rows if lacks_float64(rows) else rows.device
    tau, alpha = [None if number is None else number.to(like) for number in (tau, alpha)]
    if is_product:
        arguments = ops.arguments_of(method, Problem(F, rows, problem.k, problem.tau))
        return multiply_traceably(problem.vector, tau, None, *arguments), None
    arguments = tau, alpha, *ops.arguments_of(method, problem)
    if not is_plain(rows) or (problem.want_value and problem.want_grad):
        return solve_traceably(problem.want_grad, *arguments)
    value, grad = solve(method, problem.changed(want_grad=problem.quantity.has_gradient))
    if problem.want_value:
        return attach_eagerly(value, grad, *arguments), None
    return None, attach_eagerly(None, grad, *arguments)


def integer_tensor(name: str, value: Any) -> Tensor:
    """The value as int64. Its range is checked later, where a tensor is sure to have values."""
    if isinstance(value, Tensor) and value.dtype == torch.int64:
        return value
    if not isinstance(value, Tensor):
        if not torch.compiler.is_compiling():
            value = np.array(_validate.integers(name, value, -(2**63), 2**63 - 1, "to fit an int64"))
        value = torch.as_tensor(value, device="cpu")
    if value.is_floating_point() or value.is_complex() or value.dtype == torch.bool:
        raise TypeError(f"{name} must be an integer or an array of integers, not {value.dtype}")
    return value.long()  # type: ignore[no-any-return]


OPERATIONS = Tensors()
