"""Plain JAX operations: any device, no callback, and no need of float64.

``kernels`` has every quantity, from the tilted ``coins``. ``floats`` keeps the range and the subnormal
numbers that XLA would lose. ``host`` serves arrays that are not JAX's.
"""

from logesp._method import Bound, Device, Kernels, Method


def _load() -> Kernels:
    from logesp._methods.jax import host

    return host


METHOD = Method(
    name="jax",
    summary="Plain JAX operations, on any device and under jax.export",
    needs=("jax",),
    # The phases are sums in the scores' own dtype, whose errors grow as the deviation of the count.
    bound=lambda n, k=None: Bound.absolute(32 + n**0.5 / 16),
    load=_load,
    work=lambda n, k: 10_000 + 300 * n,
    device=Device("jax"),
    install='pip install ".[jax]"',
    takes_hard_limit=True,
)
