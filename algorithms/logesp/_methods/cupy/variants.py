"""The instantiations of ``cuda/fused.cu``, the choice among them, and the shape of a launch.

The GPU command times other values of the constants that are marked as open, and prints the winners.
"""

import itertools
import math
from typing import Literal, NamedTuple, TypeAlias, get_args

from logesp._method import FLUSH_SAFE_TAU

#: Positions within a row are unsigned 32-bit numbers, and a block reads a little past the end.
MAX_CLASSES = 2**32 - 2**12
#: Up to this k, the polynomials are multiplied out.
MAX_SMALL_K = 8
#: The tail's coefficients reach C(n, degree), which float32 arithmetic must hold with room to spare.
_LARGEST_IN_FLOAT = 2**120

# The kernels' constants of the same names.
WARP, LONGEST_FOR_EIGHT_LANES, BATCH, SPARE, EXCHANGE_BYTES = 32, 128, 8, 8, 256

#: Open: the most scores that a thread has of a short row in float32. In float64 it has one batch.
MOST_SHARE = 32
#: Open: with fewer scores each, a team's threads would spend more on merging their sums than on reading.
SCORES_A_THREAD = 64
#: Open: how many threads share the registers of a multiprocessor in float32, by solver and degree or lanes.
RESIDENT = {
    "ShortRows 5": 640,
    "ShortRows 8": 512,
    "ShortHessian 5": 384,
    "ShortHessian 8": 256,
    "SmallK 5": 1024,
    "SmallK 8": 1024,
    "AnyK 8": 640,
    "AnyK 32": 768,
    "Hessian 8": 768,
    "Hessian 32": 768,
    "Distribution 8": 640,
    "Distribution 32": 640,
    "Draws 8": 1024,
    "Draws 32": 1024,
    "Selection 8": 1024,
    "Selection 32": 1024,
    "Pullback 8": 1024,
    "Pullback 32": 1024,
}

#: What is asked, by the name of the solver that takes any row.
Job: TypeAlias = Literal["AnyK", "Hessian", "Distribution", "Draws", "Selection", "Pullback"]
_FOR_SHORT_ROWS = {"AnyK": "ShortRows", "Hessian": "ShortHessian"}
ITEMSIZES = {"Half": 2, "BFloat": 2, "float": 4, "double": 8}


class Variant(NamedTuple):
    """A solver, and the C types of the scores and of the arithmetic."""

    solver: str
    real: str
    work: str
    #: The largest k, for the solvers that have one.
    degree: int | None = None
    #: How many scores a thread has, for those of short rows.
    share: int | None = None
    #: How many lanes of a warp a team has, for those that take any k.
    lanes: int | None = None

    @property
    def resident(self) -> int:
        in_float = RESIDENT[f"{self.solver} {self.degree or self.lanes}"]
        return in_float if self.work == "float" else max(in_float // 512 * 256, 256)

    @property
    def name(self) -> str:
        parameters = ", ".join(str(each) for each in self[1:] if each)
        return f"solve_rows<{self.solver}<{parameters}>, {self.resident}>"


class Plan(NamedTuple):
    """How rows of one length are launched."""

    threads: int
    rows_a_block: int
    shared_bytes: int = 0
    #: How many places of a row, and then of the Hessian's vector, a team holds in shared memory.
    copied: int = 0
    vector_copied: int = 0


def choose(job: Job, real: str, n: int, k: int, tau: float) -> Variant:
    """The cheapest variant for orders up to k."""
    work = "float" if real != "double" and tau >= FLUSH_SAFE_TAU and job != "Selection" else "double"
    if k <= MAX_SMALL_K and job in _FOR_SHORT_ROWS:
        degree, solver = 5 if k <= 5 and work == "float" else MAX_SMALL_K, _FOR_SHORT_ROWS[job]
        if (lanes := _power_of_two(n / (BATCH if work == "double" else MOST_SHARE))) <= WARP:
            return Variant(solver, real, work, degree, math.ceil(n / lanes / BATCH) * BATCH)
        is_in_range = real == "double" or (work == "float" and math.comb(n, degree) <= _LARGEST_IN_FLOAT)
        if job == "AnyK" and is_in_range and tau > 0:
            return Variant("SmallK", real, work, degree)
    return Variant(job, real, work, lanes=8 if n <= LONGEST_FOR_EIGHT_LANES else WARP)


def every_variant() -> list[Variant]:
    """One length, order and temperature on each side of every limit gives them all."""
    problems = itertools.product(get_args(Job), ITEMSIZES, (8, 16, 24, 32, 2000), (5, 8, 9), (1.0, 0.0))
    return list(dict.fromkeys(itertools.starmap(choose, problems)))


def plan(variant: Variant, n: int, most_bytes: int) -> Plan:
    """The threads depend on n alone, so that the order of a sum depends on neither batch nor card."""
    if variant.share:
        return Plan(WARP, WARP // _power_of_two(n / variant.share))
    lanes, most_threads = variant.lanes or WARP, _power_of_two(variant.resident + 1) // 2
    wanted = _power_of_two(n * (2 if variant.real == "double" else 1) / SCORES_A_THREAD)
    threads, rows = min(max(wanted, WARP), most_threads), WARP // lanes
    arrays, step = 2 if variant.solver in ("Hessian", "Pullback") else 1, lanes * BATCH
    exchange, place = threads // WARP * EXCHANGE_BYTES, rows * ITEMSIZES[variant.real]
    room = (most_bytes - exchange) // place - arrays * SPARE
    steps = min(room // step, arrays * math.ceil(n / step))
    of_scores = min(steps, math.ceil(n / step))
    shared_bytes = exchange + (steps * step + arrays * SPARE) * place
    return Plan(threads, rows, shared_bytes, of_scores * step, (steps - of_scores) * step)


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()
