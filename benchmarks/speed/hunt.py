"""A search for the next cliff, among workloads drawn at random over the whole range."""

import math
import random
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

import logesp
from benchmarks.asv_suite.workloads import arrays_of, nearest_forward, number_of, training_step, yardstick_of
from benchmarks.speed.rows import Row, described
from benchmarks.speed.targets import Measure, measured, ratio
from logesp.nn import TopkGate, linear_topk_loss
from logesp_verify.cases.workloads import Workload

DRAWS = 400
_FORWARD: dict[str, dict[str, Any]] = {
    "logsumexp_k": {"want_grad": False},
    "softmax_k": {},
    "topk_loss": {"quantity": "loss"},
    **{
        f"{name}_k": {"quantity": name}
        for name in ("log_softmax", "log_prob", "entropy", "hessian", "sample")
    },
}
#: A draw has no backward pass. That of hessian_k takes seconds, so it is drawn apart, and less often.
OPERATIONS = _FORWARD | {
    f"{name} and its backward{', learned' * learned}": options | {"library": "torch", "learned": learned}
    for name, options in list(_FORWARD.items())[:-2]
    for learned in (False, True)
}
RANGE = "n from 2 to 1e6, any k, τ from 0 to 1e6, four dtypes, three layouts, 1e5 to 1e6 scores"
#: The pixels of an image.
_PIXELS = 1024
#: So few that the linear layer's products do not hide the loss.
_FEATURES = 32


def draw(rng: random.Random, operations: dict[str, dict[str, Any]] = OPERATIONS) -> tuple[str, Workload]:
    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    operation, n = rng.choice([*operations]), round(spread(2, 1e6))
    fewer = round(spread(1, max(n / 2, 1)))
    rows = math.ceil(spread(1e5, 1e6) / n)
    layout: Any = rng.choice(["rows", "rows", "columns", "images" if rows >= _PIXELS else "rows"])
    tau = rng.choices([0.0, spread(1e-12, 1e-3), spread(1e-3, 10), spread(10, 1e6)], [1, 3, 10, 2])[0]
    options = operations[operation]
    is_step = "library" in options
    # Masks may leave a row fewer than k scores, from which nothing can be drawn.
    kinds = ["normal", "normal", "normal", "tied", "normal" if operation == "sample_k" else "masked"]
    workload = Workload(
        -(-rows // _PIXELS) * _PIXELS if layout == "images" else rows,
        n,
        rng.choice([fewer, fewer, n - fewer]),
        float(f"{tau:.2g}"),
        rng.choice(["float32", "float32", "float64", "float16", "bfloat16" if is_step else "float64"]),
        scores=rng.choice(kinds),
        layout=layout,
        k_a_row=rng.random() < 0.15 and not (is_step and options.get("quantity") == "loss"),
    )
    return operation, replace(workload, **options)


def _gate(mode: str, step: Workload, rounds: int) -> tuple[float, str]:
    gate = TopkGate(step.k, number_of(step, step.tau), mode=mode, dim=1)
    name, yardstick = yardstick_of(step)
    return ratio(training_step(gate, arrays_of(step), step.dtype), yardstick, rounds), name


def _linear_loss(step: Workload, rounds: int) -> tuple[float, str]:
    torch.manual_seed(0)
    layer = (torch.randn(step.n, _FEATURES) / _FEATURES**0.5).to(getattr(torch, step.dtype)).requires_grad_()
    arrays = torch.randn(step.rows, _FEATURES).numpy(), torch.randint(step.n, (step.rows,)).numpy()
    tau, alpha = number_of(step, step.tau), number_of(step, 1.0)
    ours = training_step(
        lambda x, y: linear_topk_loss(x, layer, y, k=step.k, tau=tau, alpha=alpha), arrays, step.dtype
    )
    name, nearest = nearest_forward(replace(step, quantity="loss"))
    theirs = training_step(lambda x, y: nearest(linear(x, layer), y), arrays, step.dtype)
    return ratio(ours, theirs, rounds), f"linear and {name}"


def _logit(workload: Workload, rounds: int) -> tuple[float, str]:
    """The probabilities are those of τ = 1. At a small τ all are 0 or 1, and there is nothing to find."""
    p = logesp.softmax_k(arrays_of(workload)[0], workload.k, axis=1)
    return ratio(partial(logesp.logit_k, p, axis=1), torch.from_numpy(p).logit, rounds), "logit"


#: These are no workloads of the table, or take seconds. Each has its draws, its timing and what is fixed.
APART: dict[str, tuple[int, Measure, dict[str, Any]]] = {
    "hessian_k and its backward, a third derivative": (
        6,
        measured,
        {"quantity": "hessian", "library": "torch"},
    ),
    "logit_k": (10, _logit, {"k_a_row": False, "scores": "normal", "tau": 1.0}),
}
for _learned in (False, True):
    _step = {"library": "torch", "k_a_row": False, "learned": _learned}
    _backward = " and its backward" + ", learned" * _learned
    for _mode in ("sample", "hard", "soft"):
        APART[f"TopkGate ({_mode}){_backward}"] = 12, partial(_gate, _mode), _step
    APART[f"linear_topk_loss{_backward}"] = 12, _linear_loss, _step | {"scores": "normal", "layout": "rows"}


def _summary(
    work: str, found: dict[Workload, tuple[float, str]], target: float | None = None
) -> Iterator[Row]:
    worst, median = max(found, key=found.__getitem__), statistics.median(each for each, _ in found.values())
    figure, unit = found[worst][0], f"× {found[worst][1]}"
    yield Row(f"{work}: the median of {len(found)}", median, unit)
    yield Row(f"{work}: the worst ({described(worst, False)})", figure, unit, target)


def hunt(seed: int = 0) -> Iterator[Row]:
    rng = random.Random(seed)
    drawn = [draw(rng) for _ in range(DRAWS)]
    found = {workload: measured(workload, 5) for _, workload in drawn}
    figures = [figure for figure, _ in found.values()]
    work, unit = f"{DRAWS} random workloads", "× torch's nearest operation"
    yield Row(f"{work} ({RANGE}): the median", statistics.median(figures), unit, is_headline=True)
    yield Row(f"{work}: the ninth decile", statistics.quantiles(figures, n=10)[-1], unit)
    worst = max(found, key=found.__getitem__)
    yield Row(f"{work}: the worst ({described(worst)})", found[worst][0], f"× {found[worst][1]}", 8)
    for operation in OPERATIONS:
        own = [workload for name, workload in drawn if name == operation]
        yield from _summary(f"{work}, {operation}", {each: found[each] for each in own})
    for operation, (draws, measure, fixed) in APART.items():
        own = [draw(rng, {operation: fixed})[1] for _ in range(draws)]
        yield from _summary(operation, {each: measure(each, 3) for each in own}, 8)
