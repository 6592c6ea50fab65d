"""What decides speed and memory on a GPU, counted on the CPU. These are counts, and never times."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import logesp
from logesp_verify.cases.workloads import Workload
from logesp_verify.support import tensor_costs
from logesp_verify.support.device_memory import cpu_tensor_peak
from logesp_verify.support.timing import Call
from logesp_verify.track.benchmarks import skip

from . import ROOT, workloads

_TRAFFIC = ROOT / "tests/library/methods/cupy/emulator/traffic.py"


class KernelTraffic:
    """Accesses to global memory by the CUDA kernels, under the emulator of an H100's shared memory."""

    version = "1"
    unit = "for each score"
    param_names = ("call", "access")
    params = (
        [
            f"{call} float32"
            for call in (
                *(f"F {shape} k={k} tau=1" for shape in ("4x1000", "2x50257", "1x128256") for k in (5, 100)),
                "F 4x1000 k=100 tau=1e-06",
                "F 8x100 k=5 tau=1",
                "loss 4x1000 k=5 tau=1",
                "hessian 4x1000 k=5 tau=1",
                "hessian 2x50257 k=100 tau=1",
            )
        ],
        ["reads", "writes", "load instructions"],
    )

    def setup_cache(self) -> dict[str, Any]:
        # The emulator knows only the kernels that are split into headers.
        if not (shutil.which("g++") and (Path(logesp.__file__).parent / "_methods/cupy/cuda").is_dir()):
            return {}
        environment = os.environ | {"PYTHONPATH": str(ROOT / "verify")}
        output = subprocess.check_output([sys.executable, _TRAFFIC, *self.params[0]], env=environment)
        return json.loads(output)  # type: ignore[no-any-return]

    def track_accesses(self, counts: dict[str, Any], call: str, access: str) -> float:
        return round(float(counts[call][access]), 3) if counts else skip()


class TorchMethod:
    """A training step by the torch method: the loss, or ``softmax_k``, forward and backward."""

    version = "1"
    param_names = ("quantity", "shape", "k")
    params = (["loss", "F"], ["512x1000", "16x50257"], [5, 24, 500])

    def _step(self, quantity: str, shape: str, k: int) -> tuple[Call, int]:
        rows, n = map(int, shape.split("x"))
        workload = Workload(rows, n, k, quantity=quantity, library="torch", method="torch")
        return (workloads.call_of(workload) if find_spec("torch") else skip), 4 * rows * n

    def track_operations(self, *point: Any) -> float:
        """All its chunks, and the few operations of the module and of autograd."""
        step = self._step(*point)[0]
        return skip() if step is skip else tensor_costs.operations(step)

    def track_memory(self, *point: Any) -> float:
        step, input_bytes = self._step(*point)
        return skip() if step is skip else round(cpu_tensor_peak(step) / input_bytes, 2)

    track_operations.unit = "operations"  # type: ignore[attr-defined]
    track_memory.unit = "× the scores"  # type: ignore[attr-defined]
