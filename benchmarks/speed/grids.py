"""Targets that hold over a whole range of shapes. Each is met by the median or the worst of a grid."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import logesp
from benchmarks.asv_suite import workloads
from benchmarks.speed.rows import Row, described
from benchmarks.speed.targets import Measure, against_softmax_k, measured, ratio
from logesp_verify.cases.workloads import Workload

#: About how many scores a call has.
_SCORES = 256_000
_LONG = 1000, 4099, 50_257
_SHORT = 8, 12, 16, 24, 32, 50, 64, 100, 128, 160, 200, 256
_TAUS = 1.0, 0.1, 1e-2, 1e-3, 1e-4, 1e-6


def summary(
    work: str,
    shapes: Iterable[Workload],
    worst_limit: float | None,
    median_limit: float | None = None,
    rounds: int = 9,
    measure: Measure = measured,
    dtypes: Iterable[str] = ("float32", "float64"),
    is_headline: bool = False,
) -> Iterator[Row]:
    """The targets are not for float64, which is only shown."""
    points = list(dict.fromkeys(shapes))
    for dtype in dtypes:
        found = {each: measure(each, rounds) for each in (replace(point, dtype=dtype) for point in points)}
        worst = max(found, key=found.__getitem__)
        median, unit = statistics.median(figure for figure, _ in found.values()), f"× {found[worst][1]}"
        limits = (None, None) if dtype == "float64" else (median_limit, worst_limit)
        own = work if dtype == "float32" else f"{work}, {dtype}"
        yield Row(f"{own}: the median of {len(found)}", median, unit, limits[0], None, is_headline)
        yield Row(f"{own}: the worst ({described(worst, is_named=False)})", found[worst][0], unit, limits[1])


def grid(
    ns: Iterable[int], orders: Any, taus: Iterable[float] = (1.0,), **options: Any
) -> Iterator[Workload]:
    """``orders(n)`` gives the k for each n."""
    for n, tau in itertools.product(ns, taus):
        yield from (Workload(max(_SCORES // n, 8), n, k, tau, **options) for k in orders(n) if 0 < k < n)


def _any_order(n: int) -> tuple[int, ...]:
    return 1, 10, 11, 30, 100, n // 4, n // 2, n - 30, n - 1


def any_k() -> Iterator[Row]:
    yield from summary(
        "F and its gradient, any k, n from 1,000 to 50,257, τ from 1 to 1e-6",
        grid(_LONG, _any_order, _TAUS),
        5,
        2.5,
        rounds=5,
    )
    past_ten = grid(_LONG, lambda n: _any_order(n)[2:])
    yield from summary(
        "F and its gradient, k > 10, n from 1,000 to 50,257",
        past_ten,
        4,
        3,
        dtypes=["float32"],
        is_headline=True,
    )
    middling = grid((100, 128, 160, 200, 256, 300, 500), _any_order)
    yield from summary("F and its gradient, any k, n from 100 to 500", middling, 6, dtypes=["float32"])
    yield from summary(
        "F and its gradient, k = 10, n from 1,000 to 50,257",
        grid(_LONG, lambda n: (10,)),
        2.5,
        dtypes=["float16"],
    )


def backward() -> Iterator[Row]:
    step = "softmax_k and its backward"
    yield from summary(
        f"{step}, k ≤ 10, n from 1,000 to 50,257",
        grid(_LONG, lambda n: (1, 2, 5, 8, 10), library="torch"),
        3,
    )
    yield from summary(
        f"{step}, those n, any k, τ from 1 to 1e-6",
        grid(_LONG, _any_order, _TAUS, library="torch"),
        8,
        5,
        rounds=5,
    )
    yield from summary(
        f"{step}, n from 8 to 256, k ≤ 8", grid(_SHORT, lambda n: (1, 2, 4, 8), library="torch"), 4
    )
    middling = grid((100, 128, 160, 200, 256, 300, 500), _any_order, library="torch")
    yield from summary(f"{step}, n from 100 to 500, any k", middling, 8, dtypes=["float32"])


def against_topk() -> Iterator[Row]:
    def measure(workload: Workload, rounds: int) -> tuple[float, str]:
        scores = torch.from_numpy(workloads.arrays_of(workload)[0])
        calls = partial(logesp.softmax_k, scores, workload.k), partial(scores.topk, workload.k, sorted=False)
        return ratio(*calls, rounds), "torch.topk"

    shapes = grid((16, 64, 256, *_LONG), lambda n: (1, 2, 8, 32, n // 4))
    work = "softmax_k, n from 16 to 50,257, k from 1 to n/4"
    yield from summary(work, shapes, None, measure=measure, dtypes=["float32"], is_headline=True)


def derivatives() -> Iterator[Row]:
    for work, options in (
        ("log_softmax_k and its backward", {"quantity": "log_softmax"}),
        ("entropy_k and its backward", {"quantity": "entropy"}),
        ("softmax_k and its backward, with a learned τ", {"learned": True}),
    ):
        shapes = grid((16, 64, 256, *_LONG), lambda n: (2, 8, 100, n // 2), library="torch", **options)
        yield from summary(work, shapes, 1.5, measure=against_softmax_k, dtypes=["float32"])


def short_rows() -> Iterator[Row]:
    ns = 2, 3, 5, *_SHORT
    small = *grid(ns, lambda n: (1, 2, 4, 8)), *grid(ns, lambda n: (min(8, n - 1),), k_a_row=True)
    yield from summary(
        "F and its gradient, n from 2 to 256, k ≤ 8, the same or different in each row", small, 2.5
    )
    yield from summary(
        "F and its gradient, n from 2 to 256, any k",
        grid(ns, lambda n: (11, 20, 30, n // 3, n // 2, n - 11, n - 1)),
        8,
    )


def criteria() -> Iterator[Row]:
    step: dict[str, Any] = {"quantity": "loss", "library": "torch"}
    images = (Workload(32_768, n, k, layout="images", **step) for n in (19, 21) for k in (1, 2, 5))
    yield from summary("The loss on (32, C, 32, 32), C about 20", images, 1.5)
    small_batch = Workload(32, 1000, 5, scores="imagenet_logits", **step)
    found, name = measured(small_batch, 201)
    yield Row(described(small_batch), found, f"× {name}", 1.4)


def hard_limit() -> Iterator[Row]:
    yield from summary("τ = 0 at k = 5", grid((16, 100, *_LONG), lambda n: (5,), (0.0,)), 1.5)
    found = {}
    for n, quantity in itertools.product((16, 100, *_LONG), ("F", "loss")):
        for k in (0, 5, 11, n // 2, n - 1, n)[quantity == "loss" :]:
            # The extreme orders are hard at any τ, and are compared with their neighbours.
            hard = Workload(_SCORES // n, n, k, float(k in (0, n)), quantity=quantity)
            soft = replace(hard, k=min(max(k, 1), n - 1), tau=1e-30)
            found[described(hard)] = ratio(workloads.call_of(hard), workloads.call_of(soft), 9)
    worst = max(found, key=found.__getitem__)
    yield Row(f"τ = 0, k = 0 and k = n: the worst of {len(found)} ({worst})", found[worst], "× τ = 1e-30", 1)
