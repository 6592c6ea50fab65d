"""How a user's function is called, and how whatever it returns becomes an answer that can be judged."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.judging import forms
from logesp_verify.judging.quantities import SOFTMAX, F, Quantity
from logesp_verify.outside.loading import LoadError, load

#: Whose arrays a function takes.
Library: TypeAlias = Literal["numpy", "torch", "jax"]


class Convention(NamedTuple):
    """How outside functions are called. ``draw_seconds`` is about what a sampler gets for each case."""

    torch: bool = False
    quantity: Quantity = F
    timeout: float = 5.0
    jax: bool = False
    form: str = "scores"
    draw_seconds: float = 0.3

    @property
    def library(self) -> Library:
        return "jax" if self.jax else "torch" if self.torch else "numpy"


class Function:
    """A user's function, to be called as the suite calls its own: with the arrays and then the numbers."""

    def __init__(self, spec: str, convention: Convention) -> None:
        """Raise `LoadError` if it cannot be had, or cannot take the call."""
        self._function, self.convention = load(spec), convention
        try:
            self._signature: inspect.Signature | None = inspect.signature(self._function)
        except ValueError:  # A compiled function may have none.
            self._signature = None
        parameters = self._signature.parameters if self._signature else {}
        self._takes_return_grad = "return_grad" in parameters
        # The library's own loss takes its margin only by name.
        self._names_alpha = (
            "alpha" in parameters and parameters["alpha"].kind == inspect.Parameter.KEYWORD_ONLY
        )
        self._check_signature(spec)

    def _check_signature(self, spec: str) -> None:
        quantity = self.convention.quantity
        if self._signature is None:
            return
        try:
            self._applied(self._signature.bind, *[None] * (3 + len(quantity.operands + quantity.parameters)))
        except TypeError:
            name = spec.rpartition(":")[2]
            raise LoadError(
                f"{spec} takes ({', '.join(self._signature.parameters)}), but for {quantity.name} it is "
                f"called as {forms.call_text(name, quantity, self.convention.form)}; if it computes "
                "something else give --loss or --only, and if it takes something else give --form"
            ) from None

    def _applied(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        quantity, takes_tau = self.convention.quantity, self.convention.form == "scores"
        if self._names_alpha and quantity.parameters:
            return function(*arguments[:-1], alpha=arguments[-1], **keywords)

        def own(*positional: Any, **named: Any) -> Any:
            return function(*(positional if takes_tau else positional[:-1]), **named)

        return quantity.call(own, *arguments, **keywords)

    def prepared(
        self, arrays: Sequence[Array], numbers: Sequence[float], want_grad: bool
    ) -> Callable[[], Any]:
        """The gradient of a torch or JAX function comes from that library's autodiff.

        Given a vector too, a function for π gives what its backward pass makes of that.
        """
        function, convention = partial(self._applied, self._function), self.convention
        want_grad &= forms.in_form(convention.quantity, convention.form).has_gradient
        if convention.quantity is SOFTMAX and len(arrays) > 1:
            return _torch_backward(function, arrays, numbers)
        if convention.library != "numpy":
            return (_torch_call if convention.torch else _jax_call)(function, arrays, numbers, want_grad)
        keywords = {"return_grad": True} if want_grad and self._takes_return_grad else {}
        return partial(function, *arrays, *numbers, **keywords)


def _jax_call(
    function: Callable[..., Any], arrays: Sequence[Array], numbers: Sequence[float], want_grad: bool
) -> Callable[[], Any]:
    """float64 is switched on only for float64 scores, since by default a user's function does without."""
    import jax

    precision = partial(jax.enable_x64, arrays[0].dtype == np.float64)
    with precision():
        scores, *operands = map(jax.device_put, arrays)

    def call() -> Any:
        with precision():
            if not want_grad:
                return jax.block_until_ready(function(scores, *operands, *numbers))
            value, pull_back = jax.vjp(lambda own: function(own, *operands, *numbers), scores)
            if not isinstance(value, jax.Array):
                raise TypeError(
                    f"with --jax it must return one array of values, not a {type(value).__name__}"
                )
            return jax.block_until_ready((value, *pull_back(np.ones(value.shape, value.dtype))))

    return call


def _torch_call(
    function: Callable[..., Any], arrays: Sequence[Array], numbers: Sequence[float], want_grad: bool
) -> Callable[[], Any]:
    import torch

    scores, *operands = map(torch.from_numpy, arrays)
    scores.requires_grad_(want_grad)

    def call() -> Any:
        value = function(scores, *operands, *numbers)
        if not (want_grad and isinstance(value, torch.Tensor)):
            return value
        if not value.requires_grad:
            return value, torch.zeros_like(scores)
        return value, *torch.autograd.grad(value.sum(), scores, materialize_grads=True)

    return call


def _torch_backward(
    function: Callable[..., Any], arrays: Sequence[Array], numbers: Sequence[float]
) -> Callable[[], Any]:
    import torch

    scores, vector = map(torch.from_numpy, arrays)
    scores.requires_grad_()
    return lambda: torch.autograd.grad(function(scores, *numbers), scores, vector)[0]


def as_answer(result: Any, dtype: np.dtype[Any]) -> Answer:
    """The function returns values, or values and a gradient."""
    value, grad = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    return _rounded(value, dtype), None if grad is None else _rounded(grad, dtype)


def as_array(result: Any) -> Array:
    array = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{type(result).__name__} holds no real numbers")
    return array


@np.errstate(all="ignore")
def _rounded(result: Any, dtype: np.dtype[Any]) -> Array:
    """A function may work, and answer, in a wider dtype than it was given."""
    return as_array(result).astype(dtype, copy=False)
