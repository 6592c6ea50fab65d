"""Have results that would be subnormal become 0 for a while, since many x86 CPUs are very slow on them.

Only for arithmetic on weights, which lie far above that range or do not matter. Other CPUs need nothing.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from logesp._methods.simd.batch import IS_X86
from logesp._methods.simd.intrinsic import I32, Builder, always, returns

_FLUSH_TO_ZERO = 1 << 15


def _control(b: Builder, instruction: str, state: Any) -> Any:
    slot = cgutils.alloca_once_value(b, state)
    if IS_X86:
        b.intrinsic(f"x86.sse.{instruction}", ir.VoidType(), b.bitcast(slot, cgutils.voidptr_t))
    return b.load(slot)


@returns(always(types.int32))
def start_flushing(b: Builder) -> Any:
    """Gives the state to go back to."""
    state = _control(b, "stmxcsr", I32(0))
    _control(b, "ldmxcsr", b.or_(state, I32(_FLUSH_TO_ZERO)))
    return state


@returns(always(types.none))
def stop_flushing(b: Builder, state: Any) -> None:
    _control(b, "ldmxcsr", state)
