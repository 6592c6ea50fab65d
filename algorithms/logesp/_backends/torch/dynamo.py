"""Imported only while compiling, since torch's compiler takes over a second to load.

Dynamo refuses a Function that has a ``jvp``. This has it leave ours to the stage after it.
"""

import torch

from logesp._backends.torch.autograd import solve_traceably
from logesp._backends.torch.hessian import multiply

torch.compiler.allow_in_graph(solve_traceably)
torch.compiler.allow_in_graph(multiply)
