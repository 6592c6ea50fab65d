"""Published code on the work that it can do: one float64 row, already exponentiated, and no gradient."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module, metadata

import numpy as np
from scipy.special import expit

from benchmarks.speed.targets import Row, normal, ours, ratio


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
