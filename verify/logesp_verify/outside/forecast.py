"""The work of a function that declares none, forecast from its calls so far."""

import math


class Forecast:
    def __init__(self) -> None:
        self._seconds: dict[tuple[int, int], float] = {}

    def note(self, rows: int, n: int, k: int, seconds: float) -> None:
        # The least is kept, since compiling, a stall and the cost of the call itself only add.
        self._seconds[n, k] = min(max(seconds, 1e-9) / rows, self._seconds.get((n, k), math.inf))

    def work(self, n: int, k: int) -> float:
        """Nanoseconds a row: the least that the nearest shapes so far suggest, were it linear in n."""

        def distance(shape: tuple[int, int]) -> float:
            return abs(math.log(n / shape[0])) + abs(math.log(max(k, 1) / shape[1]))

        if not self._seconds:
            return 0.0
        reach = min(map(distance, self._seconds)) + math.log(2)
        near = [shape for shape in self._seconds if distance(shape) <= reach]
        power = self._power_of_k()
        return 1e9 * min(self._seconds[m, j] * n / m * math.pow(max(k / j, 1), power) for m, j in near)

    def _power_of_k(self) -> float:
        """From 0 to 1, as on the longest rows that have been timed at two k far apart."""
        for n in sorted({n for n, _ in self._seconds}, reverse=True):
            orders = [k for m, k in self._seconds if m == n]
            if (high := max(orders)) >= 4 * (low := min(orders)):
                return min(max(math.log(self._seconds[n, high] / self._seconds[n, low], high / low), 0), 1)
        return 1.0
