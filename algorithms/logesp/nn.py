"""The smooth top-k loss and a top-k gate, for torch."""

import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.torch.draws import seeds_of
from logesp._criterion import check_reduction, criterion, held, shown
from logesp._evaluate import evaluate
from logesp._linear_loss import linear_loss
from logesp._problem import Problem
from logesp._quantities import GATES

__all__ = ["SmoothTopkLoss", "TopkGate", "linear_topk_loss"]


def _one_order(k: int, lowest: int, function: str) -> int:
    order = _validate.integers("k", k, lowest, 2**63 - 1, "and at most the classes")
    if not isinstance(order, int):
        raise TypeError(f"k={k} must be one integer; logesp.{function} takes a k for each row")
    return order


class SmoothTopkLoss(torch.nn.Module):
    """The smooth top-k loss of `logesp.topk_loss`, in place of ``torch.nn.CrossEntropyLoss``.

    The scores have shape (C), (N, C) or (N, C, d1, …). The targets are class indices, and have the same
    shape without C. Every argument is also an attribute that can be changed between steps. One that is a
    ``Parameter`` must be changed in place, as torch requires.

    Parameters
    ----------
    k : int
        The loss is small when the target is among the k highest scores.
    tau : float or 0-d tensor
        The temperature, where 0 gives the hard loss. A ``Parameter`` is registered, so that it is learned.
    alpha : float or 0-d tensor
        The margin, which may also be a ``Parameter``.
    weight : Tensor, optional
        A weight for each class.
    ignore_index : int
        Targets with this value add nothing to the loss or any derivative, whatever their scores hold.
    reduction : {"mean", "sum", "none"}
        How the losses are combined. The mean divides by the total weight of the targets that are not ignored.
    method : str
        A name from `logesp.methods`.

    Examples
    --------
    >>> import torch
    >>> from logesp.nn import SmoothTopkLoss
    >>> SmoothTopkLoss(k=2)(torch.tensor([[1.0, 2, 3, 4, 5]]), torch.tensor([0]))
    tensor(2.7708)
    """

    weight: Tensor | None

    def __init__(
        self,
        k: int,
        tau: float | Tensor = 1.0,
        alpha: float | Tensor = 1.0,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        method: str = "auto",
    ) -> None:
        super().__init__()
        self.k = _one_order(k, 1, "topk_loss")
        self.tau, self.alpha = held("tau", tau), held("alpha", alpha)
        check_reduction(reduction)
        _dispatch.resolve(method, default="auto")  # An unknown name is refused now, not at the first step.
        self.ignore_index, self.reduction, self.method = ignore_index, reduction, method
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return criterion(
            input,
            target,
            self.k,
            self.tau,
            self.alpha,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.method,
        )

    def extra_repr(self) -> str:
        return f"k={self.k}, tau={shown(self.tau)}, alpha={shown(self.alpha)}, reduction={self.reduction!r}"


def linear_topk_loss(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    k: int,
    tau: float | Tensor = 1.0,
    *,
    alpha: float | Tensor = 1.0,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    method: str = "auto",
) -> Tensor:
    """`SmoothTopkLoss` of ``linear(input, linear_weight, linear_bias)``, without holding all the logits.

    ``input`` is (..., features) and ``target`` is (...). The rows are taken in chunks, and ignored ones cost
    nothing. It has only a first backward pass: no second derivatives, forward mode or ``torch.func``. It
    waits once for a device, and breaks the graph under ``torch.compile``.

    Examples
    --------
    >>> import torch
    >>> from logesp.nn import linear_topk_loss
    >>> linear_topk_loss(torch.ones(1, 1), torch.arange(1.0, 6)[:, None], torch.tensor([0]), k=2)
    tensor(2.7708)
    """
    leaves = input, linear_weight, linear_bias, tau, alpha, weight
    return linear_loss(leaves, target, _one_order(k, 1, "topk_loss"), ignore_index, reduction, method)


class TopkGate(torch.nn.Module):
    """A mask of k ones, in the scores' dtype, whose gradient is that of `logesp.softmax_k`.

    A score of -inf is never taken, and a row with fewer than k other scores takes them all. A row with a NaN
    is NaN.

    Parameters
    ----------
    k, tau, method
        As for `SmoothTopkLoss`, except that k may be 0 or exceed the classes.
    mode : {"sample", "hard", "soft"}
        In training these give an exact draw, the k largest, and π itself. In evaluation the first two give
        the k largest. A tie goes to the lower index.
    dim : int
        The axis of the classes.

    Examples
    --------
    >>> import torch
    >>> from logesp.nn import TopkGate
    >>> TopkGate(2, mode="hard")(torch.tensor([[1.0, 3, 1], [-torch.inf, 0, -torch.inf]]))
    tensor([[1., 1., 0.],
            [0., 1., 0.]])
    """

    def __init__(
        self, k: int, tau: float | Tensor = 1.0, *, mode: str = "sample", dim: int = -1, method: str = "auto"
    ) -> None:
        super().__init__()
        self.k, self.tau = _one_order(k, 0, "softmax_k"), held("tau", tau)
        _check_mode(mode)
        _dispatch.resolve(method, default="auto")
        self.mode, self.dim, self.method = mode, _validate.one_axis(dim), method

    def forward(self, input: Tensor) -> Tensor:
        if not isinstance(input, Tensor):
            raise TypeError("input must be a tensor; logesp.softmax_k and logesp.sample_k take other arrays")
        _check_mode(self.mode)
        mode = "hard" if self.mode == "sample" and not self.training else self.mode
        dim = _validate.class_axis(self.dim, input.ndim)
        k, batch = min(self.k, input.shape[dim]), (*input.shape[:dim], *input.shape[dim + 1 :])
        seeds = seeds_of(None, batch, input.device) if mode == "sample" else None
        problem = Problem(GATES[mode], input, k, self.tau, want_grad=True, want_value=False, seeds=seeds)
        mask: Tensor = evaluate(problem, dim, self.method)
        return mask.to(input.dtype) if input.is_floating_point() else mask

    def extra_repr(self) -> str:
        return f"k={self.k}, tau={shown(self.tau)}, mode={self.mode!r}, dim={self.dim}"


def _check_mode(mode: str) -> None:
    if mode not in GATES:
        raise ValueError(f"mode={mode!r} must be 'sample', 'hard' or 'soft'")
