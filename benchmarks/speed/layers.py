"""The gate against softmax_k, and the chunked loss against whole logits and torch's chunked loss."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear, linear_cross_entropy

from benchmarks.asv_suite.workloads import arrays_of, call_of, training_step
from benchmarks.speed.grids import grid, summary
from benchmarks.speed.rows import Row
from benchmarks.speed.targets import ratio
from logesp.nn import SmoothTopkLoss, TopkGate, linear_topk_loss
from logesp_verify.cases.workloads import Workload
from logesp_verify.gate import worker

_TOKENS, _CLASSES, _FEATURES = 8192, 50_257, 768


def gate() -> Iterator[Row]:
    def against_softmax_k(mode: str, step: Workload, rounds: int) -> tuple[float, str]:
        ours = training_step(TopkGate(step.k, mode=mode), arrays_of(step))
        return ratio(ours, call_of(step), rounds), "softmax_k and its backward"

    steps = [*grid((8, 64, 256, 1000, 16_384), lambda n: (2, 8, 64), library="torch")]
    for mode, scores in itertools.product(("sample", "hard", "soft"), ("normal", "causal")):
        own = (replace(step, scores=scores) for step in steps)
        work = f"TopkGate and its backward, {mode}, {scores} scores"
        yield from summary(work, own, 1.5, measure=partial(against_softmax_k, mode), dtypes=["float32"])


def _step(loss: Callable[..., Tensor], tokens: int, dtype: torch.dtype) -> tuple[float, float]:
    """The seconds of one training step, and its peak beyond the gradients as a share of the logits."""
    torch.manual_seed(0)
    input, layer = torch.randn(tokens, _FEATURES), torch.randn(_CLASSES, _FEATURES) / 9
    input, layer = (each.to(dtype).requires_grad_() for each in (input, layer))
    target, seconds = torch.randint(_CLASSES, (tokens,)), []

    def step() -> None:
        start = time.perf_counter()
        loss(input, layer, target).backward()
        seconds.append(time.perf_counter() - start)

    peak = worker.peak_bytes(step) - input.nbytes - layer.nbytes
    return seconds[0], peak / (tokens * _CLASSES * dtype.itemsize)


def linear_loss() -> Iterator[Row]:
    losses: dict[str, Callable[..., Tensor]] = {
        "linear, then SmoothTopkLoss": lambda x, layer, target: SmoothTopkLoss(5)(linear(x, layer), target),
        "linear_topk_loss": partial(linear_topk_loss, k=5),
        "torch's chunked linear_cross_entropy": partial(
            linear_cross_entropy, options=torch.nn.LinearCrossEntropyOptions()
        ),
    }
    for dtype in ("float32", "bfloat16") * worker.CAN_MEASURE_MEMORY:
        _, found = (
            {name: _step(loss, tokens, getattr(torch, dtype)) for name, loss in losses.items()}
            for tokens in (32, _TOKENS)
        )
        whole = found["linear, then SmoothTopkLoss"][0]
        for name, (seconds, share) in found.items():
            work = f"{name}, {_TOKENS:,} tokens, {_CLASSES:,} classes, {_FEATURES} features, {dtype}"
            is_ours = name == "linear_topk_loss"
            row, limits = (
                partial(Row, is_headline=is_ours and dtype == "float32"),
                (1.1, 0.1) if is_ours else (None, None),
            )
            if seconds == whole:
                yield Row(f"Time of {work}", seconds, "s")
            else:
                yield row(f"Time of {work}", seconds / whole, "× linear, then SmoothTopkLoss", limits[0])
            yield row(f"Peak memory beyond the gradients of {work}", share, "× the logits", limits[1])
