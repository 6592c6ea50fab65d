"""What the compiled library and its callers agree on: its entries, their one argument, and its limits."""

import platform
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeAlias

#: Each is a module and its function, which takes a `Batch`. The slowest to compile come first.
ENTRIES = (
    "lanes.solve.solve_rows",
    "large_k.solve_rows",
    "lanes.hessian.solve_rows",
    "large_k_hessian.solve_rows",
    "small_k_hessian.solve_rows",
    "small_k.solve_rows",
    "draws.large_k.solve_rows",
    "draws.short.solve_rows",
    "draws.small_k.solve_rows",
    "all_orders.solve_rows",
    "hard.solve_rows",
    "distribution.finish_rows",
    "distribution.count_chosen",
    "pullback.divide_rows",
    "pullback.finish_rows",
    *(f"halves.{way}_{name}" for way in ("widen", "narrow") for name in ("float16", "bfloat16")),
)
DTYPES = ("float32", "float64")
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
#: The CPUs that the library has code for, best first, each with NumPy's names for what it takes.
CPUS = (
    {"x86-64-v4": ("AVX512_SKX",), "x86-64-v3": ("AVX2", "FMA3"), "x86-64": ()} if IS_X86 else {"generic": ()}
)
#: A lane's result does not depend on how many lanes there are, so these entries fill AVX-512's registers.
WIDE_ENTRIES, WIDE_CPU = ("lanes.solve.solve_rows", "lanes.hessian.solve_rows"), "x86-64-v4"

#: Up to this k, a head is treated exactly and the rest as a tail.
MAX_K = 10
#: Up to this length, rows go one to a lane, of which a vector has at most so many.
MAX_SHORT, MAX_LANES = 256, 16
#: The smaller side of a short row is never more than this.
MAX_FEW = 80
#: The weights of a short row that are multiplied out together.
BLOCK = 8
#: A long product over one side is scaled by this, so that no sum over both overflows a float32.
SHRINK_SIDE = 2.0**-32
#: The weights; the active scores; their places; and the loss's masked copy, or the Hessian's vector.
SCRATCH_ROWS = 4
#: Room for whole vectors at the end of a scratch row, and for aligning it.
PADDING = 128

# Each is a contiguous NumPy array in the struct, and a pointer to its data in a kernel.
Reals: TypeAlias = Annotated[Any, "real"]
Integers: TypeAlias = Annotated[Any, "int64"]
Flags: TypeAlias = Annotated[Any, "uint8"]


class Goal(IntEnum):
    F, LOSS, HESSIAN, DRAW, ALL_ORDERS, CENTRE, PULLBACK = range(7)
    #: For these F is found in parts, as ``distribution`` describes them.
    LOG_SOFTMAX, ENTROPY, LOG_PROB = range(7, 10)


class Batch(NamedTuple):
    """The compiled form of a problem: a struct whose fields all take eight bytes.

    An entry solves those of the ``pending`` rows that suit it. It moves the others to the front, for the
    next entry, and returns how many they are. The goal says which arrays it uses.
    """

    scores: Reals
    #: For the Hessian, what it multiplies; laid out as the scores are.
    vectors: Reals
    #: For the derivative of log π, that itself.
    logs: Reals
    labels: Integers
    chosen: Flags
    seeds: Integers
    orders: Integers
    values: Reals
    #: The gradients; or the Hessian's products, or the draws as ones and zeros.
    grads: Reals
    #: Two for each row whose F is found in parts, or whose log π is differentiated.
    centres: Reals

    goal: int
    want_grad: bool
    #: Whether the rows have their ``orders``, and not one ``k``.
    k_a_row: bool
    k: int
    n: int
    #: The distance between a row's scores: 1, or the number of rows that lie interleaved.
    stride: int
    #: The same in ``grads``: 1, or ``stride``.
    grad_stride: int
    tau: float
    alpha: float
    #: What the loss's gradient is divided by; or the Hessian's products, in place of τ.
    divisor: float

    # These are filled in at each call of an entry.
    scratch: Reals = None
    pending: Integers = None
    pending_count: int = 0


#: How many fields come before ``goal``. They have an entry for each row.
ARRAYS = Batch._fields.index("goal")


def symbol(entry: str, dtype: str, cpu: str) -> str:
    return f"{entry}_{dtype}_{cpu}".replace(".", "_").replace("-", "_")
