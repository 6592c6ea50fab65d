"""The tuned CPU kernel. docs/simd.md derives it; read the files in this order:

=================================  ===============================================================
``regimes``                        which compiled entry takes which rows
``lanes/``                         n ≤ 256: a row to each vector lane
``select``, ``active``             the k-th largest score, and the scores near enough to matter
``hard``                           τ = 0, and rows that leave no choice
``small_k``, ``head``, ``tail``    k ≤ 10: an exact head, and a recurrence on the rest
``large_k``, ``inversion``,        any k in O(n): tilt, sum the moments, and invert the
``tilt``, ``moments``,             characteristic function on a few angles
``spectrum``
``loss``                           the loss from any regime's ratio of coefficients
``small_k_hessian``,               the Hessian's product in each regime, and the scaling of its
``large_k_hessian``,               vector
``covariance``, ``direction``
``all_orders``                     every order of a row at once
``excess``, ``distribution``       log π, log P(A) and the entropy, from the parts of F
``pullback``                       the derivative of log π, round the Hessian's product
``draws/``                         exact draws in each regime
``intrinsic``, ``vector``,         vector types for Numba; exp, log and sin on them; gaps in units
``elementary``, ``scale``,         of the temperature; and keeping clear of subnormal numbers
``underflow``
``batch``, ``rows``                the entries' one argument, and a row of it
``jit``, ``build``, ``library``    from these sources to a shared library, and loading that
``launch``, ``threads``            from Python to the compiled entries
``half_blocks``, ``halves``        half precision, a block at a time
=================================  ===============================================================
"""

from functools import cache

from logesp._method import Bound, Kernels, Method
from logesp._methods.simd import half_blocks, launch, library, threads

#: Positions within a row are held in 32 bits.
MAX_CLASSES = 2**31 - 64


def _load() -> Kernels:
    threads.allowed()  # A bad setting is refused now, and not at the first large batch.
    return launch


@cache
def _fault() -> str | None:
    try:
        library.entries()
    except (OSError, AttributeError) as error:  # The second is for a library that lacks an entry.
        return f"its compiled library cannot be loaded: {error}"
    return None


def _refusal(n: int, k: int) -> str | None:
    return f"it takes at most {MAX_CLASSES:,} classes" if n > MAX_CLASSES and 0 < k < n else None


METHOD = Method(
    name="simd",
    summary="The tuned CPU kernel: vector instructions and threads, O(n) at any k",
    needs=(),
    bound=lambda n, k=None: Bound(value=8, grad=16, tail=32, loss=32, loss_grad=32),
    load=_load,
    refusal=_refusal,
    hardware_fault=_fault,
    work=lambda n, k: 500 + 3 * n if k <= 10 else 4000 + 10 * n,
    takes_hard_limit=True,
    takes_stacks=True,
    has_all_orders=True,
    takes_divisor=True,
    solve_halves=half_blocks.solve_in_blocks,
)
