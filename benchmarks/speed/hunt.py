"""A search for the next cliff, among workloads drawn at random over the whole range."""

import math
import random
import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.speed.rows import Row, described
from benchmarks.speed.targets import measured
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
_THIRD, _THIRD_DRAWS = "hessian_k and its backward", 6
RANGE = "n from 2 to 1e6, any k, τ from 0 to 1e6, four dtypes, three layouts, 1e5 to 1e6 scores"
#: The pixels of an image.
_PIXELS = 1024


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
    return operation, Workload(
        -(-rows // _PIXELS) * _PIXELS if layout == "images" else rows,
        n,
        rng.choice([fewer, fewer, n - fewer]),
        float(f"{tau:.2g}"),
        rng.choice(["float32", "float32", "float64", "float16", "bfloat16" if is_step else "float64"]),
        scores=rng.choice(kinds),
        layout=layout,
        k_a_row=rng.random() < 0.15 and not (is_step and options.get("quantity") == "loss"),
        **options,
    )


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
        worst, median = max(own, key=found.__getitem__), statistics.median(found[each][0] for each in own)
        yield Row(f"{work}, {operation}: the median of {len(own)}", median, f"× {found[worst][1]}")
        yield Row(
            f"{work}, {operation}: the worst ({described(worst, False)})",
            found[worst][0],
            f"× {found[worst][1]}",
        )
    third = [draw(rng, {_THIRD: {"quantity": "hessian", "library": "torch"}})[1] for _ in range(_THIRD_DRAWS)]
    (figure, name), worst = max(((measured(each, 1), each) for each in third), key=lambda pair: pair[0])
    work = f"{_THIRD}, a third derivative: the worst of {_THIRD_DRAWS} ({described(worst, False)})"
    yield Row(work, figure, f"× {name}", 8)
