"""Plain torch operations: any device, no host synchronisation, any derivative.

==========================  =========================================================================
``kernels``                 which solver takes a problem, and how many rows it takes at a time
``ranking``                 what the solvers are given and give back, and the steps that they share
``results``                 F and the loss from any solver
``hard``                    τ = 0
``head_and_tail``           k ≤ 16: an exact head, and the power sums of the rest
``spectrum``, ``large_k``,  any k in O(n): the characteristic function of tilted coins, and the value,
``hessian``                 gradient and Hessian's product that it gives
==========================  =========================================================================
"""

from logesp._method import Bound, Device, Kernels, Method
from logesp._problem import Array

#: Past this k, the bound leaves room for the FFT of the product tree, which a recorded graph goes through.
_MAX_DIRECT_K = 64


def _load() -> Kernels:
    from logesp._methods.torch import kernels

    return kernels


def _put(array: Array) -> Array:
    import torch

    # torch takes neither read-only memory nor negative strides.
    return torch.from_numpy(array if array.flags.carray else array.copy())


def bound(n: int, k: int | None = None) -> Bound:
    # Sums of positive terms, about log₂ n deep; and at large k the noise of n/128 FFT nodes.
    return Bound.absolute(32 + (0 if k is not None and k <= _MAX_DIRECT_K else n / 32))


def work(n: int, k: int) -> float:
    return 2000 + 15 * n if k <= 8 else 30_000 + 50 * n


METHOD = Method(
    name="torch",
    summary="Plain torch operations, on any device",
    needs=("torch", "array_api_compat"),
    bound=bound,
    load=_load,
    work=work,
    device=Device("torch", put=_put, get=lambda tensor: tensor.numpy(force=True)),
    install='pip install ".[torch]"',
    takes_hard_limit=True,
)
