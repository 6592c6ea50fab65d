"""The table of workloads. asv, the regression gate, the speed table and the GPU command all read it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from logesp_verify.cases.arguments import Array


@dataclass(frozen=True)
class Workload:
    """A call to be timed.

    Attributes
    ----------
    quantity
        A name in the table of quantities.
    library
        Whose arrays the call takes. With "torch" it is a training step: forward, and then backward.
    logits
        The name of a file of real logits, which are tiled to the shape; or None for normal scores.
    target
        The most that it should cost, as a multiple of its yardstick.
    """

    rows: int
    n: int
    k: int
    tau: float = 1.0
    dtype: str = "float32"
    quantity: str = "F"
    want_grad: bool = True
    library: Literal["numpy", "torch", "cupy"] = "numpy"
    method: str = "auto"
    logits: str | None = None
    yardstick: Literal["softmax", "cross_entropy"] = "softmax"
    target: float | None = None

    @property
    def name(self) -> str:
        """Its key in asv's history, so the spelling must not change."""
        what = self.quantity + ("" if self.want_grad else " value")
        numbers = f"{self.rows}x{self.n} k={self.k} tau={self.tau:g} {self.dtype}"
        return f"{what} {numbers} {self.logits or 'normal'} {self.library} {self.method}"

    def normal_scores(self) -> Array:
        return np.random.default_rng(0).standard_normal((self.rows, self.n)).astype(self.dtype)


_IMAGES = Workload(256, 1000, 5, logits="imagenet_logits")
_TEXT = Workload(32, 50_257, 5, logits="lm_logits")


def _training(base: Workload, target: float, method: str = "auto") -> Workload:
    return replace(
        base, quantity="loss", library="torch", yardstick="cross_entropy", target=target, method=method
    )


WORKLOADS = (
    *(replace(_IMAGES, tau=tau, target=1.5) for tau in (1, 0.05, 1e-6)),
    *(replace(_TEXT, tau=tau, target=1.2) for tau in (1, 0.05, 1e-6)),
    _training(_IMAGES, target=1),
    _training(_TEXT, target=1),
    _training(_IMAGES, target=25, method="torch"),
    Workload(256, 1000, 5, library="cupy"),
    Workload(16_384, 1000, 5, library="cupy"),
    Workload(16_384, 1000, 5, dtype="float64", library="cupy"),
    Workload(1024, 50_257, 5, library="cupy"),
    *(Workload(4096, 1000, k, library="cupy") for k in (1, 8, 16, 32, 100)),
)
