"""How far one call raises the peak of the process, or of its GPU. ``peakmem_`` would weigh the imports."""

import resource
import sys

from logesp_verify.support.device_memory import cupy_peak
from logesp_verify.track.benchmarks import skip

from . import candidates
from .points import PARAM_NAMES, prepare, warmed

#: Less than this is the allocator's noise.
FLOOR = 2.0**20


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Memory:
    version = "1"
    unit = "bytes"
    param_names = PARAM_NAMES
    params = (
        ["gradient"],
        [*candidates.implementations(), "torch.softmax"],
        ["64x10000"],
        [5, 30],
        [1.0],
        ["float32"],
    )

    def track_peak(self, operation: str, name: str, shape: str, k: int, tau: float, dtype: str) -> float:
        warmed(operation, name, "1x100", k, tau, dtype)  # loading the code is not the call's memory
        call = prepare(operation, name, shape, k, tau, dtype)
        if call is not skip and candidates.find(name).device.arrays == "cupy":
            return max(float(cupy_peak(call)), FLOOR)
        before = _peak_bytes()
        call()
        return max(float(_peak_bytes() - before), FLOOR)
