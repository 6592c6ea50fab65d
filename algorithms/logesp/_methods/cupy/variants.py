"""The instantiations of ``cuda/fused.cu``, the choice among them, and the shape of a launch."""

import math
from functools import lru_cache
from typing import NamedTuple

from logesp._method import FLUSH_SAFE_TAU

#: Positions within a row are unsigned 32-bit numbers, and a block reads a little past the end.
MAX_CLASSES = 2**32 - 2**12
#: Up to this k, a row is split into a head and a tail.
MAX_SMALL_K = 8
#: The tail's coefficients reach C(n, degree), which float32 arithmetic must hold with room to spare.
_LARGEST_IN_FLOAT = 2**120
#: With fewer bytes of a row each, threads would spend more on merging their sums than on reading scores.
_BYTES_A_THREAD = 256

# The kernels' constants of the same names.
WARP, LONGEST_SHORT_ROW, BATCH, SPARE, EXCHANGE_BYTES = 32, 128, 8, 8, 256
#: A short row has this many lanes of a warp.
SHORT_LANES = 8


class Variant(NamedTuple):
    """A solver, the C types of the scores and of the arithmetic, and how many lanes of a warp share a row."""

    solver: str
    real: str
    work: str
    lanes: int
    #: The largest k, for the solver that has one.
    degree: int | None = None

    @property
    def name(self) -> str:
        kernel = "multiply_rows" if self.solver == "Hessian" else "solve_rows"
        return f"{kernel}<{self.solver}<{self.real}, {self.degree or self.work}, {self.lanes}>>"

    @property
    def itemsize(self) -> int:
        return 4 if self.real == "float" else 8

    @property
    def max_threads(self) -> int:
        """The solver's own limit, which leaves each thread the registers that it needs."""
        if self.lanes < WARP:
            return WARP
        in_float, in_double = (1024, 512) if self.solver == "SmallK" else (512, 256)
        return in_float if self.work == "float" else in_double


class Plan(NamedTuple):
    """How rows of one length are launched."""

    threads: int
    rows_a_block: int
    #: How many places of a row, and then of the Hessian's vector, are held in shared memory.
    copied: tuple[int, ...]
    shared_bytes: int


@lru_cache(maxsize=1024)
def plan(variant: Variant, n: int, most_bytes: int) -> Plan:
    """The threads depend on n alone, so that the order of a sum depends on neither batch nor card."""
    wanted = 1 << ((n * variant.itemsize - 1) // _BYTES_A_THREAD).bit_length()
    threads, rows = min(max(wanted, WARP), variant.max_threads), WARP // variant.lanes
    arrays, step = 2 if variant.solver == "Hessian" else 1, variant.lanes * BATCH
    exchange, place = threads // WARP * EXCHANGE_BYTES, rows * variant.itemsize
    steps = min(((most_bytes - exchange) // place - arrays * SPARE) // step, arrays * math.ceil(n / step))
    of_scores = min(steps, math.ceil(n / step))
    copied = (of_scores * step, (steps - of_scores) * step)[:arrays]
    return Plan(threads, rows, copied, exchange + (steps * step + arrays * SPARE) * place)


def _general(solver: str, itemsize: int, n: int, tau: float) -> Variant:
    real = "float" if itemsize == 4 else "double"
    lanes = SHORT_LANES if n <= LONGEST_SHORT_ROW else WARP
    return Variant(solver, real, real if tau >= FLUSH_SAFE_TAU else "double", lanes)


@lru_cache(maxsize=1024)
def for_values(itemsize: int, n: int, k: int, tau: float) -> Variant:
    """The cheapest variant for F or the loss of scores of this many bytes, at orders up to k."""
    general = _general("AnyK", itemsize, n, tau)
    if k > MAX_SMALL_K or tau == 0 or general.work != general.real:
        return general
    degree = 5 if k <= 5 and itemsize == 4 else MAX_SMALL_K
    in_range = itemsize == 8 or math.comb(n, degree) <= _LARGEST_IN_FLOAT
    return general._replace(solver="SmallK", degree=degree) if in_range else general


def for_hessian(itemsize: int, n: int, tau: float) -> Variant:
    return _general("Hessian", itemsize, n, tau)


VARIANTS = tuple(
    Variant(solver, real, work, lanes, degree)
    for lanes in (SHORT_LANES, WARP)
    for solver, real, work, degree in (
        ("SmallK", "float", "float", 5),
        ("SmallK", "float", "float", MAX_SMALL_K),
        ("SmallK", "double", "double", MAX_SMALL_K),
        *(
            (solver, real, work, None)
            for solver in ("AnyK", "Hessian")
            for real, work in (("float", "float"), ("float", "double"), ("double", "double"))
        ),
    )
)
