"""Plain torch operations: any device, no host synchronisation, any derivative."""

import math

from logesp._method import Array, Bound, Device, Kernels, Method

#: Up to this k, the product tree uses no FFT.
_MAX_DIRECT_K = 64


def _load() -> Kernels:
    from logesp._methods.torch import head_and_tail

    return head_and_tail.KERNELS


def _put(array: Array) -> Array:
    import torch

    # torch takes neither read-only memory nor negative strides.
    return torch.from_numpy(array if array.flags.carray else array.copy())


def bound(n: int, k: int | None = None) -> Bound:
    # Sums of positive terms, about log₂ n deep; and at large k the noise of n/128 FFT nodes.
    return Bound.absolute(32 + (0 if k is not None and k <= _MAX_DIRECT_K else n / 32))


def work(n: int, k: int) -> float:
    return n * 70 * math.log2(k + 1)


METHOD = Method(
    name="torch",
    summary="Plain torch operations, on any device",
    needs=("torch",),
    bound=bound,
    load=_load,
    work=work,
    device=Device("torch", put=_put, get=lambda tensor: tensor.numpy(force=True)),
    install='pip install ".[torch]"',
)
