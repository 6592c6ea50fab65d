"""The table of workloads. asv, the regression gate, the speed table and the GPU command all read it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from logesp_verify.cases.arguments import Array


@dataclass(frozen=True)
class Workload:
    """A call to be timed.

    Attributes
    ----------
    quantity
        A name in the table of quantities; or on a GPU "softmax", for ``softmax_k``.
    library
        Whose arrays the call takes. With "torch" it is a training step, forward and then backward: through
        ``SmoothTopkLoss`` for the loss, and for F through ``softmax_k`` if the gradient is wanted.
    scores
        "normal"; "wide", three times that; "masked", with nine in ten at −inf; "tied", in whole numbers;
        "equal"; or the name of a file of real logits, which are tiled to the shape.
    layout
        "rows" is a matrix. "columns" is one in Fortran's order. "images" is (N, C, H, W), with the classes on
        axis 1. "transposed" is a view (N, C, T) of (N, T, C). "broadcast" is one row, which a k for each row
        repeats.
    k_a_row
        Whether each row has its own k, from 1 to ``k``.
    learned
        Whether a training step also finds the gradient in τ, and in α if it has one.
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
    library: Literal["numpy", "torch", "cupy", "jax"] = "numpy"
    method: str = "simd"
    scores: str = "normal"
    layout: Literal["rows", "columns", "images", "transposed", "broadcast"] = "rows"
    k_a_row: bool = False
    target: float | None = None
    on_gpu: bool = False
    learned: bool = False

    @property
    def name(self) -> str:
        """Its key in asv's history, so the spelling must not change."""
        words = (
            f"{self.method} {self.quantity}",
            "" if self.want_grad else "value",
            "backward" if self.library == "torch" else "",
            f"{self.rows}x{self.n} k{'<' * self.k_a_row}={self.k} tau={self.tau:g} {self.dtype}",
            "" if self.scores == "normal" else self.scores,
            "" if self.layout == "rows" else self.layout,
            "learned" if self.learned else "",
        )
        return " ".join(filter(None, words))

    def normal_scores(self) -> Array:
        return np.random.default_rng(0).standard_normal(
            (1 if self.layout == "broadcast" else self.rows, self.n)
        )


def _varied(base: Workload, *changes: dict[str, Any]) -> list[Workload]:
    return [base, *(replace(base, **each) for each in changes)]


def on_gpu(rows: int, n: int, k: int, **changes: Any) -> Workload:
    return replace(Workload(rows, n, k, library="cupy", method="cupy", on_gpu=True), **changes)


_IMAGES = Workload(256, 1000, 5, scores="imagenet_logits")
_TEXT = Workload(32, 50_257, 5, scores="lm_logits")
_STEP: dict[str, Any] = {"quantity": "loss", "library": "torch"}
_DISTRIBUTION = ("log_softmax", "log_prob", "entropy", "sample")
_ROUTING = ((8, 2), (16, 2), (16, 8), (21, 5), (64, 2), (64, 8), (128, 8), (160, 6), (256, 8))
#: Each of simd's two algorithms is met in all of these ways.
_REGIMES: tuple[dict[str, Any], ...] = (
    {"tau": 1e-6},
    {"tau": 0.02},  # where weights would be subnormal, and few scores are in doubt
    {"dtype": "float64"},
    {"want_grad": False},
    {"quantity": "loss"},
    {"quantity": "loss", "dtype": "float64"},
    {"scores": "masked"},
    {"scores": "tied"},
    {"k_a_row": True},
    {"rows": 1, "n": 1_000_000},
)

#: A CPU row is large enough that the work in Python is a small part of it, except where that is the point.
WORKLOADS = (
    *(replace(_IMAGES, tau=tau, target=1.15) for tau in (1, 0.05, 1e-6)),
    *(replace(_TEXT, tau=tau, target=1.2) for tau in (1, 0.05, 1e-6)),
    replace(_IMAGES, **_STEP, target=1),
    replace(_TEXT, **_STEP, target=1),
    replace(_IMAGES, **_STEP, method="torch", target=25),
    *_varied(Workload(128, 4000, 10), *_REGIMES, {"k": 1}, {"dtype": "float16"}),
    *_varied(Workload(64, 4000, 200), *_REGIMES, {"k": 11}, {"k": 2000}, {"k": 3990}),
    # The hard limit, and huge τ.
    *_varied(Workload(64, 1000, 5, 0.0), {"quantity": "loss"}, {"tau": 1.0, "k": 1000}, {"tau": 1e100}),
    Workload(64, 1000, 200, 0.0),
    # Short rows, and one row.
    *_varied(
        Workload(4096, 16, 2),
        {"dtype": "float64"},
        {"quantity": "loss"},
        {"tau": 0.0},
        {"k": 8, "k_a_row": True},
        {"k": 13, "layout": "columns"},
        {"rows": 1024, "n": 100, "k": 20},
        {"rows": 256, "n": 100, "k": 50, "scores": "tied"},
        {"rows": 256, "n": 160, "k": 80},
    ),
    # The Hessian's product. At the small τ the active scores are set apart, and mostly need a second tilt.
    *_varied(
        Workload(32, 2000, 5, quantity="hessian"),
        {"k": 200},
        {"k": 200, "tau": 1e-3},
        {"rows": 16, "k": 10, "dtype": "float64"},
    ),
    *_varied(
        Workload(1024, 32, 4, quantity="hessian"), {"rows": 256, "k": 16}, {"rows": 64, "method": "fft"}
    ),
    # The rest of the distribution, in each of simd's regimes.
    *(
        Workload(rows, n, k, quantity=quantity, target=3 if quantity == "sample" else 2)
        for quantity in _DISTRIBUTION
        for rows, n, k in ((256, 1000, 5), (256, 1000, 100), (8192, 64, 8))
    ),
    *(Workload(64, 1000, 995, 0.05, "float64", quantity) for quantity in _DISTRIBUTION),
    *(Workload(32, 1000, 5, quantity=quantity, library="torch") for quantity in _DISTRIBUTION[:3]),
    # One row at all its orders, and at a few of them many times.
    Workload(2000, 2000, 2000, want_grad=False, layout="broadcast", k_a_row=True),
    Workload(10_000, 24, 23, layout="broadcast", k_a_row=True),
    *_varied(Workload(1, 10, 3, dtype="float64"), {"quantity": "loss"}),
    # Training.
    *_varied(
        Workload(32, 1000, 5, **_STEP),
        {"rows": 256, "k": 50},
        {"rows": 256, "dtype": "bfloat16"},
        {"rows": 4096, "n": 21, "k": 2, "layout": "images"},
        {"rows": 256, "quantity": "F", "want_grad": False},
        {"quantity": "F"},
        {"quantity": "F", "learned": True},
        {"rows": 8, "quantity": "F", "k": 50},
        {"rows": 1024, "n": 16, "quantity": "F", "k": 2},
    ),
    # The array methods, either side of the k at which each tilts or changes its way to multiply.
    *_varied(Workload(64, 12, 4, method="naive"), {"quantity": "loss"}),
    *(
        workload
        for method in ("sequential", "divide_conquer", "fft", "torch")
        for workload in _varied(
            Workload(16, 1000, 5, method=method),
            {"rows": 4, "k": 200},
            {"quantity": "loss", "k": 20, "dtype": "float64"},
            {"rows": 512, "n": 16, "k": 2, "want_grad": False},
        )
    ),
    # On a GPU. First the targets: expert routing, longer rows, a gate's step and a language model's.
    *(on_gpu(2**24 // n, n, k, target=2) for n, k in _ROUTING),
    on_gpu(16_384, 1000, 5, target=1.3),
    *(on_gpu(16_384, 1000, k, target=3) for k in (8, 9, 100, 500, 990)),
    *(on_gpu(1024, 50_257, k, target=1.5 if k == 5 else 4) for k in (5, 100, 25_128)),
    *(
        on_gpu(2**24 // n, n, k, quantity="softmax", library="torch", target=3 if k <= 8 else 5)
        for n, k in ((64, 2), (256, 8), (1000, 5), (50_257, 5), (64, 32), (1000, 100))
    ),
    on_gpu(8192, 128_256, 5, dtype="bfloat16", **_STEP, target=1),
    # The launch alone.
    on_gpu(4, 16, 2, quantity="softmax"),
    # In batches so large that the launch is no part of the time.
    *(on_gpu(2**26 // n, n, k) for n, k in ((16, 2), (64, 5), (256, 8), (1000, 5), (1001, 5), (1000, 100))),
    # The other quantities, dtypes, temperatures and lengths, and the other methods.
    *(
        on_gpu(2**24 // n, n, k, quantity=quantity)
        for quantity in ("loss", "hessian", *_DISTRIBUTION)
        for n, k in ((64, 8), (1000, 100))
    ),
    *(
        on_gpu(2**26 // n, n, k, quantity=quantity, library="torch")
        for quantity in ("softmax", "log_softmax", "entropy")
        for n, k in ((64, 8), (1000, 100))
    ),
    *(on_gpu(16_384, 1000, k, dtype=dtype) for dtype in ("float16", "float64") for k in (5, 100)),
    *(on_gpu(16_384, 1000, k, tau=tau) for tau in (1e-6, 0.0) for k in (5, 100)),
    *(on_gpu(2**24 // n, n, k) for n in (128, 2048, 128_256) for k in (5, n // 2)),
    on_gpu(1, 1_000_000, 5),
    *(on_gpu(16_384, 1000, k, method="torch") for k in (5, 100)),
    *(
        on_gpu(rows, 1000, k, library="jax", method=method)
        for rows, k in ((256, 5), (16_384, 5), (16_384, 100))
        for method in ("auto", "jax")
    ),
)
