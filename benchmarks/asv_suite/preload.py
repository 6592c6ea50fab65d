"""Load the kernels in asv's fork server: once a commit, and outside every timing and timeout.

Each grid point is still a process of its own, but starts in milliseconds rather than seconds.
"""

import sys

import numpy as np

import logesp


def _load_host_methods() -> None:
    for method in logesp.methods():
        # A process that has touched a GPU cannot fork.
        if method.device.arrays in ("numpy", "torch") and method.available:
            for dtype in ("float32", "float64"):
                logesp.softmax_k(np.arange(4, dtype=dtype), 2, method=method.name)
    # Without it, as in the first version, that one call has compiled everything.
    if hasattr(logesp, "warmup"):
        logesp.warmup()


if "run_server" in sys.argv:
    _load_host_methods()
