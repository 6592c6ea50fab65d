"""Plain torch operations: any device, no host synchronisation, any derivative."""

from logesp._method import Array, Bound, Device, Kernels, Method


def _load() -> Kernels:
    from logesp._methods.torch import head_and_tail

    return head_and_tail.KERNELS


def _put(array: Array) -> Array:
    import torch

    # torch takes neither read-only memory nor negative strides.
    return torch.from_numpy(array if array.flags.carray else array.copy())


def bound(n: int) -> Bound:
    # As divide_conquer, and at large k the noise of n/128 FFT nodes.
    return Bound.absolute(32 + n / 32)


METHOD = Method(
    name="torch",
    summary="Plain torch operations, on any device",
    needs=("torch",),
    bound=bound,
    load=_load,
    device=Device("torch", put=_put, get=lambda tensor: tensor.numpy(force=True)),
    install='pip install ".[torch]"',
)
