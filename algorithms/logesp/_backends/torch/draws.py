"""Draws for tensors. Unless the CUDA kernels are asked for, they are made on the host."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from logesp import _validate
from logesp._backends import draws
from logesp._backends.torch import cupy_bridge, ops
from logesp._backends.torch.context import is_plain


class Seeds(NamedTuple):
    """In place of a generator: the seed of each draw."""

    tensor: Tensor


def seeds_of(rng: Any, shape: tuple[int, ...], device: Any = "cpu") -> Tensor:
    """Without ``rng``, they come from the default generator of that device."""
    if isinstance(rng, Seeds):
        return rng.tensor
    if rng is None:
        return torch.randint(draws.SEEDS, shape, device=device)
    if isinstance(rng, torch.Generator):
        return torch.randint(draws.SEEDS, shape, generator=rng, device=rng.device)
    return torch.as_tensor(draws.seeds(rng, shape), device="cpu")


def sample(scores: Tensor, k: Any, tau: Any, shape: tuple[int, ...], rng: Any, method: str) -> Tensor:
    k, orders = (0, k) if isinstance(k, Tensor) else (k, None)
    seed = _validate.seed(rng)
    if seed is None:
        seeds = seeds_of(rng, shape, scores.device if method == "cupy" else "cpu")
    else:
        seeds = torch.arange(math.prod(shape), device="cpu").reshape(shape)
    numbers = ops.packed(tau)
    operator = _sample if is_plain(scores) and not scores.is_meta else torch.ops.logesp.sample
    return operator(scores.detach(), seeds, orders, k, numbers, seed, method)


def _sample(
    scores: Tensor,
    seeds: Tensor,
    orders: Any,
    k: int,
    numbers: Tensor,
    seed: int | None,
    method: str = "auto",
) -> Tensor:
    """Given a ``seed``, which the compiler cannot expand, ``seeds`` are places in the stream it starts."""
    order = k if orders is None else _validate.orders(orders.numpy(force=True), scores.shape[-1], 0)
    tau = _validate.temperature(numbers.item())
    if seed is not None:
        seeds = torch.from_numpy(draws.seeds(seed, (seeds.numel(),))[seeds.numpy(force=True), ...])
    if method == "cupy" and cupy_bridge.serves(method, scores):
        drawn: Tensor = draws.on_device(
            cupy_bridge.solve, scores, order, tau, seeds.to(scores.device, non_blocking=True)
        )
        return drawn
    on_host = draws.on_host(scores.numpy(force=True), order, tau, seeds.numpy(force=True), method)
    return torch.from_numpy(on_host).to(scores.device)


def _fake(scores: Tensor, seeds: Tensor, *arguments: Any) -> Tensor:
    return scores.new_empty((*seeds.shape, scores.shape[-1]), dtype=torch.bool)


def _mapped(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> Any:
    """The mapped dimension goes in front of all those of the seeds."""
    if dims[ops.NUMBERS] is not None:
        return ops.one_by_one(torch.ops.logesp.sample, info, dims, arguments)
    scores, seeds, orders, *rest = (
        each if dim is None else each.movedim(dim, 0) for each, dim in zip(arguments, dims, strict=True)
    )
    seeds = seeds.expand(info.batch_size, *seeds.shape) if dims[1] is None else seeds

    def padded(tensor: Tensor, dim: int | None, ndim: int) -> Tensor:
        return (
            tensor
            if dim is None
            else tensor.reshape(len(tensor), *[1] * (ndim - tensor.ndim), *tensor.shape[1:])
        )

    scores, orders = padded(scores, dims[0], seeds.ndim + 1), padded(orders, dims[2], seeds.ndim)
    return torch.ops.logesp.sample(scores, seeds, orders, *rest), 0


ops.register(
    "sample",
    "(Tensor scores, Tensor seeds, Tensor? orders, SymInt k, Tensor numbers, SymInt? seed, "
    "str method='auto') -> Tensor",
    _sample,
    _fake,
    _mapped,
)
