"""The record that describes an array library, and the operations that its file supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends import draws
from logesp._problem import Array, Problem, Result

_ANY_DEVICE = nullcontext()

#: The shape of a value: the batch's, that with axes of length 1 kept, the scores', or a matrix a row.
Form: TypeAlias = Literal["rows", "kept", "scores", "matrices"]


class Operations(ABC):
    """What the public functions need of an array library.

    The defaults suit a library with no autograd whose arrays are all computed on the host.
    """

    #: The module that has the library's ``asarray``, ``moveaxis`` and ``broadcast_to``.
    xp: Any

    @abstractmethod
    def default_method(self, scores: Array) -> str:
        """What "auto" means for these scores."""

    @abstractmethod
    def working_scores(self, scores: Any) -> tuple[Array, Any]:
        """The scores in float32 or float64, and the dtype of the result."""

    def stored_scores(self, scores: Any, method: str, per_score: bool) -> tuple[Array, Any]:
        """The same, but left in half precision if the method's kernels read that and can write the result."""
        return self.working_scores(scores)

    def is_sharded(self, scores: Any) -> bool:
        """Whether their type spreads them over devices. They then go to `solve_shards` or `sample_shards`."""
        return False

    def chooses_late(self, scores: Array) -> bool:
        """Whether ``solve`` is to be given "auto" itself, and so choose by what can run on this machine."""
        return False

    def on_device_of(self, scores: Array) -> AbstractContextManager[Any]:
        return _ANY_DEVICE

    def temperature(self, tau: Any) -> Any:
        return _validate.temperature(tau)

    def parameter(self, name: str, value: Any) -> Any:
        return _validate.finite_number(name, value)

    def orders(self, k: Any, n: int, lowest: int) -> Any:
        """k as an int or an array. It stays on the host, where it decides shapes."""
        return _validate.orders(k, n, lowest)

    def integers(self, name: str, check: Callable[[Any, int], Array], value: Any, n: int) -> Array:
        return self.xp.asarray(check(value, n))

    def reals(self, name: str, value: Any, like: Array) -> Array:
        """In the dtype of the working scores, and on their device."""
        return self.xp.asarray(_validate.real_array(name, value), dtype=like.dtype)

    def subset(self, name: str, value: Any) -> Array:
        """A mask of booleans; or, if it cannot be read yet, one that is checked where it is counted."""
        return self.xp.asarray(_validate.host_subset(name, value))

    def warn(self, describe: Callable[..., str], name: str, *shapes: tuple[int, ...]) -> None:
        """Warn with the text ``describe(name, *shapes)``."""
        _validate.warn(describe(name, *shapes))

    def is_on_host(self, scores: Array) -> bool:
        """Whether they and their k may be read, indexed by NumPy arrays and restrided at no cost."""
        return False

    def may_be_masked(self, rows: Array) -> bool:
        return True

    def is_traced(self, array: Array) -> bool:
        """Whether it stands for more than its values, such as a derivative or a batch."""
        return _validate.is_tracer(array)

    def is_differentiated(self, scores: Array) -> bool:
        return False

    def strides(self, scores: Array) -> tuple[int, ...]:
        return tuple(scores.strides)

    def may_repeat_rows(self, matrix: Array) -> bool:
        """Whether it may be one row on the host, broadcast."""
        return False

    def broadcast_to(self, array: Array, shape: tuple[int, ...]) -> Array:
        return (np if isinstance(array, np.ndarray) else self.xp).broadcast_to(array, shape)

    def move_axis(self, array: Array, source: int, destination: int) -> Array:
        return self.xp.moveaxis(array, source, destination)

    def from_host(self, array: Array) -> Array:
        """Only for scores that are on the host."""
        return self.xp.asarray(array)

    def to_host(self, array: Array) -> Array:
        return np.asarray(array)

    def solve(self, method: str, problem: Problem) -> Result:
        """The result for rows that are not empty, with derivatives if the library has them."""
        problem = problem.moved(self.to_host)
        problem.check_operands()
        value, grad = _dispatch.solve(method, problem)
        return self.xp.asarray(value), None if grad is None else self.xp.asarray(grad)

    def sample(
        self, scores: Array, k: Any, tau: float, shape: tuple[int, ...], rng: Any, method: str
    ) -> Array:
        """Draws of shape (*shape, n), against which the scores and k broadcast."""
        return self.xp.asarray(draws.on_host(self.to_host(scores), k, tau, self.seeds(rng, shape), method))

    def seeds(self, rng: Any, shape: tuple[int, ...]) -> Array:
        return draws.seeds(rng, shape)

    def solve_empty(self, method: str, problem: Problem) -> Result:
        """The result where there are no rows, or no classes."""
        rows, zeros = problem.rows, self.xp.zeros_like(problem.rows)
        if problem.quantity.per_score:
            return zeros, None
        return self.xp.zeros(rows.shape[0], dtype=rows.dtype), zeros if problem.want_grad else None

    def result(self, array: Array, dtype: Any) -> Array:
        return self.xp.asarray(array, dtype=dtype)

    def whole(self, array: Any) -> Any:
        """All of it, in every process."""
        return array

    def spread(self, array: Array, like: Array) -> Array:
        """The reverse of `whole`: sharded as ``like`` is if it has that shape, and otherwise not at all."""
        return array

    def solve_shards(
        self, solve: Callable[[Problem], Any], given: Problem, axis: Any, form: Form, method: str
    ) -> Any:
        """Apply ``solve``, a public function, to unsharded rows."""
        raise NotImplementedError

    def sample_shards(
        self, draw: Callable[..., Array], given: Problem, axis: Any, size: Any, rng: Any
    ) -> Array:
        """Likewise ``draw(scores, k, tau, rng)``."""
        raise NotImplementedError


class Backend(NamedTuple):
    """Its arrays are the instances of ``library.array_type``. ``load`` may import that library."""

    library: str
    array_type: str
    load: Callable[[], Operations]
