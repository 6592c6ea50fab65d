"""Print, as JSON, the accesses to global memory that the kernels make for each score of some calls.

Each argument is a call: "<quantity> <rows>x<n> k=<k> tau=<τ> <dtype>".
"""

import ctypes
import json
import os
import re
import sys
import tempfile

import numpy as np
from cupy import _raw

from logesp._dispatch import find
from logesp_verify.candidates.methods import from_method
from logesp_verify.judging.quantities import QUANTITIES

START, STOP, LOADS, BYTES_READ, BYTES_WRITTEN = range(5)
#: The emulator launches everything in both orders of the warps.
RUNS = 2
counts = []


def counted(launch):
    def call(kernel, grid, block, args, **options):
        watched = np.ctypeslib.as_array((ctypes.c_ulong * 15).in_dll(kernel.library, "watched")).reshape(3, 5)
        matrices = [a.memory for _, a in kernel.fields(args) if isinstance(a, _raw.ndarray) and a.ndim == 2]
        watched[:] = 0
        for row, matrix in zip(watched, matrices, strict=False):
            row[[START, STOP]] = np.lib.array_utils.byte_bounds(matrix)
        launch(kernel, grid, block, args, **options)
        counts.append(watched.sum(axis=0) / RUNS)

    return call


def traffic(call):
    name, rows, n, k, tau, dtype = re.fullmatch(r"(\w+) (\d+)x(\d+) k=(\d+) tau=(\S+) (\w+)", call).groups()
    scores, quantity = (
        np.random.default_rng(0).standard_normal((int(rows), int(n))).astype(dtype),
        QUANTITIES[name],
    )
    counts.clear()
    from_method(find("cupy")).prepared(quantity, quantity.typical(scores, int(k), float(tau)), True)()
    total = sum(counts)
    return {
        "reads": total[BYTES_READ] / scores.nbytes,
        "writes": total[BYTES_WRITTEN] / scores.nbytes,
        "load instructions": total[LOADS] / scores.size,
    }


if __name__ == "__main__":
    _raw.RawModule.headers = ("traffic.h", *_raw.RawModule.headers)
    _raw.RawModule.instrumentation = """-fsanitize=kernel-address --param=asan-globals=0
    --param=asan-instrumentation-with-call-threshold=0"""
    _raw.RawKernel.__call__ = counted(_raw.RawKernel.__call__)
    with tempfile.TemporaryDirectory() as os.environ["EMULATOR_BUILD"]:
        print(json.dumps({call: traffic(call) for call in sys.argv[1:]}))
