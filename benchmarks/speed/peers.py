"""Published code on the work that it can do: one float64 row, already exponentiated, and no gradient."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module, metadata

import numpy as np
from scipy.special import expit

import logesp
from benchmarks.speed.targets import Row, at_most, normal, ours, ratio


def peers() -> Iterator[Row]:
    long, short = normal(1, 50_257, "float64")[0], normal(1, 1000, "float64")[0]
    for distribution, module, function, scores, k, arguments in (
        ("fast-poibin", "fast_poibin.pmf", "calc_pmf", short, 500, [expit(short)]),
        ("fast-poibin", "fast_poibin.pmf", "calc_pmf", long, 25_128, [expit(long)]),
        ("dppy", "dppy.exact_sampling", "elementary_symmetric_polynomials", short, 5, [np.exp(short), 5]),
    ):
        work = f"{function}, n={len(scores):,}, k={k:,}"
        try:
            theirs = partial(getattr(import_module(module), function), *arguments)
        except ImportError:
            yield Row(f"{distribution} {work}", f"not measured: pip install {distribution}")
        else:
            found = ratio(theirs, ours(scores, k), 21)
            yield Row(f"{distribution} {metadata.version(distribution)} {work}", f"{found:.1f} × our time")
    yield from _all_orders()


def _all_orders() -> Iterator[Row]:
    """Its pmf has no digits in the tails. Ours keeps them, and takes scores in either dtype."""
    try:
        theirs = partial(import_module("fast_poibin.pmf").calc_pmf, expit(normal(1, 10_000, "float64")[0]))
    except ImportError:
        return
    for dtype in ("float32", "float64"):
        found = ratio(partial(logesp.logsumexp_k, normal(1, 10_000, dtype)[0], np.arange(10_001)), theirs, 21)
        yield at_most(f"All orders of one row, values, n=10,000, {dtype}", found, 5, "× fast-poibin")
