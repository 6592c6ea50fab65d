"""The steps that every use of the large-k regime shares: tilt, sum the moments, and find the spectrum."""

from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.moments import MAX_SUMS, NEAR_SPACE, near_threshold, sum_moments
from logesp._methods.simd.spectrum import TABLE_SPACE, Spectrum, characteristic_function
from logesp._methods.simd.tilt import Census
from logesp._methods.simd.vector import Pointer


class Space(NamedTuple):
    """The signed weights, MAX_SUMS and TABLE_SPACE doubles, and NEAR_SPACE places and weights."""

    weights: Pointer
    sums: Pointer
    table: Pointer
    places: Pointer
    near: Pointer


@macro
def space_for(weights: Pointer) -> Space:
    """It lies in the caller's frame."""
    return Space(
        weights,
        vector.local(np.float64, MAX_SUMS),
        vector.local(np.float64, TABLE_SPACE),
        vector.local(np.int32, NEAR_SPACE),
        vector.local(weights, NEAR_SPACE),
    )


@inline
def invert(space: Space, n: int, k: int, census: Census, spread: float) -> tuple[Spectrum, int, float]:
    """The spectrum of N − k, the number of near coins, and Σlog(1 + w) over the far ones."""
    variance = census.low_v + census.high_v
    count, log_norm = sum_moments(
        space.weights, n, near_threshold(space.weights, variance), space.sums, space.places
    )
    for i in range(count):
        space.near[i] = space.weights[space.places[i]]
    drift = space.sums[0] + (census.high_count - k)
    return (
        characteristic_function(space.sums, drift, space.near, count, variance, spread, space.table),
        count,
        log_norm,
    )
