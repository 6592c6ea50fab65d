"""The GPU method. docs/gpu.md derives it.

============  ==========================================================================
``cuda/``     the kernels; ``fused.cu`` lists their headers in the order to read them in
``variants``  which instantiation suits a problem, its threads and its shared memory
``memory``    CuPy's arrays and torch's tensors as a kernel's arguments
``launch``    from Python to the kernels
============  ==========================================================================

CuPy is imported inside functions, since these modules must load without it.
"""

from functools import cache

from logesp._method import Bound, Device, Kernels, Method, in_this_environment
from logesp._methods.cupy.variants import MAX_CLASSES, MAX_SMALL_K
from logesp._problem import Array

_INSTALL = 'pip install ".[cuda13]" (or ".[cuda12]" with a CUDA 12 driver)'


def _work(n: int, k: int) -> float:
    # The 32 threads of a warp take a step together.
    return n * (k + 10 if k <= MAX_SMALL_K else 60) / 32


def _refusal(n: int, k: int) -> str | None:
    return f"it takes at most {MAX_CLASSES:,} classes" if n > MAX_CLASSES and 0 < k < n else None


def _load() -> Kernels:
    from logesp._methods.cupy import launch

    return launch


@cache
def _fault() -> str | None:
    try:
        import cupy

        if cupy.cuda.runtime.getDeviceCount():
            return None
        fault = "CuPy finds no GPU"
    except RuntimeError as error:
        fault = f"CuPy finds no GPU ({error})"
    except Exception as error:  # Beside a NumPy or a CUDA that does not suit it, it raises several kinds.
        fault = f"CuPy cannot be imported ({' '.join(str(error.__cause__ or error).split())})"
    command = in_this_environment(_INSTALL)
    return f"{fault}; it needs an NVIDIA GPU, its driver and, in a clone of logesp: {command}"


def _put(array: Array) -> Array:
    import cupy

    return cupy.asarray(array, order="C")


def _wait() -> None:
    import cupy

    cupy.cuda.get_current_stream().synchronize()


METHOD = Method(
    name="cupy",
    summary="Fused CUDA kernels through CuPy: one launch, O(n) at any k",
    needs=("cupy", "array_api_compat"),
    bound=lambda n, k=None: Bound(value=8, grad=16, tail=32, loss=32, loss_grad=32),
    load=_load,
    refusal=_refusal,
    work=_work,
    device=Device("cupy", put=_put, get=lambda array: array.get(), wait=_wait),
    install=_INSTALL,
    hardware_fault=_fault,
    takes_hard_limit=True,
)
