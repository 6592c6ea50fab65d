"""The instantiations of ``fused.cu``, and the choice among them."""

import math
from typing import NamedTuple

from logesp._method import FLUSH_SAFE_TAU

MAX_K = 32
#: Positions within a row are unsigned 32-bit numbers, and a block reads a little past the end.
MAX_CLASSES = 2**32 - 2**12
#: Coefficients reach C(n, degree), which float32 arithmetic must hold with room to spare.
_LARGEST_IN_FLOAT = 2**120
#: Fewer would leave a thread more work in merging polynomials than in reading scores.
_SCORES_A_THREAD = 32


class Variant(NamedTuple):
    """The template arguments: the C types of the scores and of the arithmetic, and the largest k."""

    real: str
    work: str
    degree: int

    @property
    def name(self) -> str:
        return f"solve_rows<{self.real}, {self.work}, {self.degree}>"

    def has_range(self, n: int, tau: float) -> bool:
        """Whether its arithmetic holds both the largest coefficient and the smallest gap that matters."""
        if self.work == "double":
            return True
        return tau >= FLUSH_SAFE_TAU and math.comb(n, self.degree) <= _LARGEST_IN_FLOAT

    def threads(self, n: int) -> int:
        """The size of a block: a power of two within the limits of the kernel's ``Size``."""
        fewest, most = (32, 512) if self.degree <= 8 else (4 * self.degree, 256)
        return min(max(1 << ((n - 1) // _SCORES_A_THREAD).bit_length(), fewest), most)


#: The cheapest first.
VARIANTS = (
    *(Variant("float", "float", degree) for degree in (5, 8)),
    *(Variant("float", "double", degree) for degree in (8, 16, MAX_K)),
    *(Variant("double", "double", degree) for degree in (5, 8, 16, MAX_K)),
)


def choose(itemsize: int, n: int, k: int, tau: float) -> Variant:
    """The cheapest variant for scores of this many bytes and orders up to k."""
    real = "float" if itemsize == 4 else "double"
    return next(
        each for each in VARIANTS if each.real == real and each.degree >= k and each.has_range(n, tau)
    )
