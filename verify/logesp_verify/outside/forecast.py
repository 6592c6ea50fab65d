"""The work of a function that declares none, forecast from its calls so far."""

import math


class Forecast:
    def __init__(self) -> None:
        self._seconds: dict[tuple[int, int], float] = {}

    def note(self, rows: int, n: int, k: int, seconds: float) -> None:
        # The least is kept, since compiling, a stall and the cost of the call itself only add.
        self._seconds[n, k] = min(seconds / rows, self._seconds.get((n, k), math.inf))

    def work(self, n: int, k: int) -> float:
        """Nanoseconds a row: the least that the nearest shapes timed so far suggest, were the cost O(nk)."""

        def distance(shape: tuple[int, int]) -> float:
            return abs(math.log(n / shape[0])) + abs(math.log(max(k, 1) / shape[1]))

        if not self._seconds:
            return 0.0
        reach = min(map(distance, self._seconds)) + math.log(2)
        near = [shape for shape in self._seconds if distance(shape) <= reach]
        return 1e9 * min(self._seconds[shape] * n / shape[0] * max(k / shape[1], 1) for shape in near)
