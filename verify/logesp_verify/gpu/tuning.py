"""The launcher's open choices: other values of each, timed on a workload that it decides."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import cpu_count
from typing import NamedTuple
from unittest import mock

from logesp._methods.cupy import launch, variants
from logesp_verify.cases.workloads import Workload, on_gpu
from logesp_verify.gpu import calls, timing

#: Enough that a kernel takes far longer than its launch.
_SCORES = 2**26


class Choice(NamedTuple):
    """A constant of ``variants``, or one entry of it."""

    constant: str
    key: str | None
    values: tuple[float, ...]
    workload: Workload

    @property
    def name(self) -> str:
        entry, sizes = f"[{self.key}]" if self.key else "", self.workload
        return f"{self.constant}{entry} for {sizes.quantity} at n={sizes.n}, k={sizes.k}"

    @property
    def current(self) -> float:
        value = getattr(variants, self.constant)
        return value[self.key] if self.key else value  # type: ignore[no-any-return]

    @contextmanager
    def set_to(self, value: float) -> Iterator[None]:
        whole = getattr(variants, self.constant) | {self.key: value} if self.key else value
        launch.prepared.cache_clear()
        try:
            with mock.patch.object(variants, self.constant, whole):
                yield
        finally:
            launch.prepared.cache_clear()


def _work(n: int, k: int, quantity: str = "F") -> Workload:
    return on_gpu(_SCORES // n, n, k, quantity=quantity)


CHOICES = (
    *(Choice("MOST_SHARE", None, (16, 32), _work(256, 8, quantity)) for quantity in ("F", "hessian")),
    *(
        Choice("SCORES_A_THREAD", None, (16, 32, 64, 128), _work(n, k))
        for n, k in ((2048, 5), (1000, 100), (4096, 100))
    ),
    Choice("RESIDENT", "ShortRows 5", (512, 640, 768), _work(1000, 5)),
    Choice("RESIDENT", "ShortRows 8", (384, 512, 640), _work(64, 8)),
    Choice("RESIDENT", "ShortHessian 5", (256, 384, 512), _work(1000, 5, "hessian")),
    Choice("RESIDENT", "ShortHessian 8", (256, 384), _work(1000, 8, "hessian")),
    *(Choice("RESIDENT", "AnyK 32", (512, 640, 768, 1024), _work(n, 100)) for n in (1000, 50_257)),
    *(Choice("RESIDENT", "Hessian 32", (512, 768, 1024), _work(n, 100, "hessian")) for n in (1000, 50_257)),
)


def compile_ahead(names: Iterable[str]) -> None:
    """On every core, since there are dozens and each takes seconds."""
    import cupy

    device = cupy.cuda.runtime.getDevice()

    def compile_one(name: str) -> None:
        with cupy.cuda.Device(device):
            launch.compiled(name, device)

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(compile_one, set(names)))


def candidate_kernels() -> Iterator[str]:
    for choice in CHOICES:
        work = choice.workload
        job: variants.Job = "Hessian" if work.quantity == "hessian" else "AnyK"
        for value in choice.values:
            with choice.set_to(value):
                name = variants.choose(job, "float", work.n, work.k, work.tau).name
            yield name


def seconds_of(choice: Choice) -> dict[float, float]:
    """By value."""
    arrays, seconds = calls.arrays_of(choice.workload, calls.CUPY), {}
    for value in sorted({*choice.values, choice.current}):
        with choice.set_to(value):
            (seconds[value],) = timing.median_seconds(
                [timing.checked_call(choice.workload, calls.CUPY, arrays)]
            )
    return seconds
