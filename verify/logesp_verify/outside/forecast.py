"""The work of a function that declares none, forecast from its calls so far."""

import math
import statistics
from collections import defaultdict

#: A row with n·(k + 1) up to this counts as free, however slow the function has been.
ALWAYS_TRIED = 5000


class Forecast:
    def __init__(self) -> None:
        self._seconds: dict[tuple[int, int], list[float]] = defaultdict(list)

    def note(self, n: int, k: int, seconds: float) -> None:
        self._seconds[n, k].append(seconds)

    def work(self, n: int, k: int) -> float:
        """In nanoseconds, from the nearest shape timed so far, as if the cost were O(nk)."""

        def distance(shape: tuple[int, int]) -> float:
            return abs(math.log(n / shape[0])) + abs(math.log(max(k, 1) / shape[1]))

        if not self._seconds or n * (k + 1) <= ALWAYS_TRIED:
            return 0.0
        near_n, near_k = min(self._seconds, key=distance)
        return 1e9 * statistics.median_low(self._seconds[near_n, near_k]) * n / near_n * max(k / near_k, 1)
