"""Many draws from a user's sampler, which makes one from each row that it is given."""

import random
import sys
import time
from collections.abc import Callable

import numpy as np

from logesp_verify.cases.arguments import Array
from logesp_verify.judging.quantities.sample import FEWEST_DRAWS, REFUSED

#: A row is drawn from until this many scores are decided, but no more often than this.
_SCORES_A_ROW, _MOST = 2**18, 20_000
#: If so many draws from each row are all alike, the subset is settled.
_ALIKE = 128


def many_draws(draw: Callable[[Array], Array], scores: Array, k: int, seconds: float) -> tuple[Array, float]:
    """Of shape (rows, draws, n), as many as fit in the time; and how long the fewest took."""
    _seed(scores.size + k)
    (rows, n), start = scores.shape, time.perf_counter()
    is_valid = ~np.isnan(scores).any(axis=1) & (np.count_nonzero(scores > -np.inf, axis=1) >= k)
    valid, most = scores[is_valid], min(_SCORES_A_ROW // n, _MOST)

    def batch(count: int) -> Array:
        repeated = np.repeat(valid, count, axis=0)
        return _as_masks(draw(repeated), repeated.shape, k).reshape(-1, count, n)

    found = batch(FEWEST_DRAWS) if len(valid) else np.empty((0, FEWEST_DRAWS, n), np.int8)
    least = time.perf_counter() - start
    while (count := found.shape[1]) < most and time.perf_counter() - start < seconds / 2 and len(valid):
        if count >= _ALIKE and (found == found[:, :1]).all():
            break
        found = np.concatenate([found, batch(min(count, most - count))], axis=1)

    draws = np.full((rows, *found.shape[1:]), REFUSED, np.int8)
    draws[is_valid] = found
    for row in np.flatnonzero(~is_valid):
        try:
            draws[row] = _as_masks(draw(scores[[row]]), (1, n), k)
        except Exception:  # There is no subset to draw, so any error is right.
            continue
    return draws, least


def _seed(seed: int) -> None:
    """The generators that a sampler uses if it is given none."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _as_masks(result: Array, shape: tuple[int, ...], k: int) -> Array:
    """A straight-through mask is ones and zeros only up to rounding."""
    (rows, n), whole = shape, np.rint(result.astype(np.float64))
    is_mask = whole.shape == shape and (k < n or (whole == 1).all())
    if np.allclose(result, whole, rtol=0, atol=1e-3) and (is_mask or whole.shape == (rows, k)):
        if is_mask and np.isin(whole, (0, 1)).all():
            return whole.astype(np.int8)
        if not is_mask and ((whole >= 0) & (whole < n)).all():
            masks = np.zeros(shape, np.int8)
            np.put_along_axis(masks, whole.astype(np.int64), 1, axis=1)
            return masks
    raise TypeError(
        f"a draw must be {n} ones and zeros, or {k} indices from 0, and these are not (shape {result.shape})"
    )
