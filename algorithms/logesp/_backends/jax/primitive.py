"""One JAX primitive for every quantity: how it is run, compiled and mapped."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from logesp._backends.jax import host
from logesp._methods.jax import METHOD, kernels
from logesp._problem import Array, Problem, Quantity, Result
from logesp._quantities import QUANTITIES, SAMPLE

SOLVE = Primitive("logesp")
SOLVE.multiple_results = True


class Call(NamedTuple):
    """What is static. The arguments are the rows, the operands, and those numbers that are arrays."""

    name: str
    method: str
    want_grad: bool
    #: k, τ and α, with None for each that is an argument.
    numbers: tuple[Any, ...]

    @property
    def quantity(self) -> Quantity:
        return SAMPLE if self.name == SAMPLE.name else QUANTITIES[self.name]

    @property
    def by_row(self) -> int:
        """How many of the first arguments have an entry for each row. The rest are τ and α."""
        return 1 + len(self.quantity.operands) + (self.numbers[0] is None)

    def unpack(self, arguments: Sequence[Any]) -> Problem:
        rest = iter(arguments)
        rows, *operands = (next(rest) for _ in range(1 + len(self.quantity.operands)))
        k, tau, alpha = (next(rest) if number is None else number for number in self.numbers)
        return Problem(self.quantity, rows, k, tau, want_grad=self.want_grad, alpha=alpha).with_arrays(
            rows, operands
        )


def solve(method: str, problem: Problem) -> Result:
    numbers = problem.k, problem.tau, problem.alpha
    static = tuple(number if isinstance(number, int | float) else None for number in numbers)
    arrays = (number for number, own in zip(numbers, static, strict=True) if own is None)
    call = Call(problem.quantity.name, method, problem.want_grad, static)
    arguments = [problem.rows, *map(jnp.asarray, (*problem.operands, *arrays))]
    if jax.sharding.get_abstract_mesh().manual_axes:
        # Under shard_map each must vary over every axis that another does. Any of JAX's own operations sees
        # to that, and the compiler drops this one.
        flag = jnp.stack([jnp.zeros_like(each, bool, shape=()) for each in arguments]).any()
        arguments = [jnp.where(flag, jnp.zeros_like(each), each) for each in arguments]
    value, *grad = SOLVE.bind(*arguments, call=call)
    return value, grad[0] if grad else None


def placed(array: Array, like: Any) -> Array:
    """On the device of ``like``, if that is committed to one; or sharded as it is, given the same shape."""
    if not getattr(like, "committed", False):
        return jax.device_put(array)
    is_alike = array.shape == like.shape or len(like.devices()) == 1
    return jax.device_put(array, like.sharding if is_alike else None)


def _on_host(call: Call, *arguments: Array) -> list[Array]:
    return host.solve(call.method, call.unpack([np.asarray(each) for each in arguments]))


def in_plain_operations(*arguments: Array, call: Call) -> list[Array]:
    return kernels.solve(call.unpack(arguments))


def _run(*arguments: Array, call: Call) -> list[Array]:
    if call.method == METHOD.name:
        return in_plain_operations(*arguments, call=call)
    return [placed(result, arguments[0]) for result in _on_host(call, *arguments)]


def _results_like(call: Call, rows: Array, *others: Array) -> list[Array]:
    if call.quantity is SAMPLE:
        return [rows > 0]
    return [rows if call.quantity.per_score else rows.sum(1), *[rows] * call.want_grad]


def _types(*arguments: Any, call: Call) -> list[Any]:
    return list(jax.make_jaxpr(partial(_results_like, call))(*arguments).out_avals)


def _call_back(*arguments: Array, call: Call) -> Any:
    """From an accelerator: JAX brings the arguments to the host, and the results back."""
    shapes = jax.eval_shape(partial(_results_like, call), *arguments)
    return jax.pure_callback(host.with_subnormals()(partial(_on_host, call)), shapes, *arguments)


def _call_back_in_place(*arguments: Array, call: Call) -> Any:
    """On the CPU the kernels read XLA's own buffers. A pure callback would copy them."""

    @host.with_subnormals()
    def callback(context: Any, buffers: Sequence[Any], *arrays: Any) -> None:
        for buffer, result in zip(buffers, _on_host(call, *arrays), strict=True):
            np.asarray(buffer)[...] = result

    return buffer_callback(callback, jax.eval_shape(partial(_results_like, call), *arguments))(*arguments)


def _lower(context: Any, *arguments: Any, call: Call) -> Any:
    """One rule for all platforms. With one for each, JAX could not export for several at once."""
    is_cpu = list(context.platforms or context.module_context.platforms) == ["cpu"]
    function = (
        in_plain_operations if call.method == METHOD.name else _call_back_in_place if is_cpu else _call_back
    )
    return mlir.lower_fun(function)(context, *arguments, call=call)


def _mapped(arguments: Sequence[Array], dims: Sequence[int | None], *, call: Call) -> tuple[Any, list[int]]:
    """A batch is so many more rows, unless it has a τ or α of its own."""
    size = next(each.shape[dim] for each, dim in zip(arguments, dims, strict=True) if dim is not None)
    by_row, count = call.by_row, arguments[0].shape[int(dims[0] == 0)]
    stacked = [
        jnp.broadcast_to(each, (size, *each.shape)) if dim is None else jnp.moveaxis(each, dim, 0)
        for each, dim in zip(arguments, dims, strict=True)
    ]
    if size == 0 or any(dim is not None for dim in dims[by_row:]):
        results = jax.lax.map(lambda own: SOLVE.bind(*own, call=call), stacked)
    else:
        rows = (each.reshape(size * count, *each.shape[2:]) for each in stacked[:by_row])
        results = SOLVE.bind(*rows, *arguments[by_row:], call=call)
        results = [each.reshape(size, count, *each.shape[1:]) for each in results]
    return results, [0] * len(results)


SOLVE.def_impl(_run)
SOLVE.def_abstract_eval(_types)
mlir.register_lowering(SOLVE, _lower, cacheable=False)
batching.primitive_batchers[SOLVE] = _mapped
