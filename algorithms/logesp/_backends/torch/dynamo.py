"""Imported only while compiling, since torch's compiler takes over a second to load.

Dynamo refuses a Function that has a ``jvp``. This has it leave ours to the stage after it.
"""

from collections.abc import Callable

import torch

from logesp import _validate
from logesp._backends.torch.hessian import multiply
from logesp._backends.torch.traceable import multiply_traceably, solve_traceably

torch.compiler.allow_in_graph(solve_traceably)
torch.compiler.allow_in_graph(multiply)
torch.compiler.allow_in_graph(multiply_traceably)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def warn_while_compiling(describe: Callable[..., str], name: str, *shapes: tuple[int, ...]) -> None:
    """Dynamo runs this as it traces. A warning that it traced would break the graph."""
    _validate.warn(describe(name, *shapes))
