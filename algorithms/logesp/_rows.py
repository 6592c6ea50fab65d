"""Run a method on a matrix of valid rows, after settling what needs no method."""

from dataclasses import dataclass

import numpy as np

from logesp import _dispatch as _catalog
from logesp._method import Array, Kernels, Orders, Result

#: Past this τ, the scores and τ are scaled down together. Below it, a gap between scores that
#: overflows is also infinite in units of τ, and τ·log σ_k cannot overflow by itself.
_HUGE_TAU = 2.0**80
_HUGE_TAU_SCALE = 2.0**-96


@dataclass(slots=True)
class Task:
    """What to compute for each row: the loss if there are labels, otherwise F."""

    k: Orders
    tau: float
    labels: Array | None = None
    alpha: float = 0.0

    def run(self, kernels: Kernels, scores: Array, want_grad: bool) -> Result:
        """Apply kernels to float32 or float64 rows, at least one, that are where the kernels work."""
        if self.tau <= _HUGE_TAU:
            return self._call(kernels, scores, self.tau, self.alpha, want_grad)
        from logesp._arrays.ops import namespace

        xp = namespace(scores)
        with np.errstate(over="ignore", under="ignore"):
            shrunk = xp.astype(scores, xp.float64) * _HUGE_TAU_SCALE
            value, grad = self._call(
                kernels, shrunk, self.tau * _HUGE_TAU_SCALE, self.alpha * _HUGE_TAU_SCALE, want_grad
            )
            value = xp.astype(value / _HUGE_TAU_SCALE, scores.dtype)
            return value, None if grad is None else xp.astype(grad, scores.dtype)

    def _call(self, kernels: Kernels, scores: Array, tau: float, alpha: float, want_grad: bool) -> Result:
        if self.labels is None:
            return kernels.logsumexp_k(scores, self.k, tau, want_grad)
        return kernels.topk_loss(scores, self.labels, self.k, tau, alpha, want_grad)

    def is_hard(self, n: int) -> bool:
        """Whether the result is that of τ = 0, as it is at any τ when there is only one subset."""
        return self.tau == 0 or (isinstance(self.k, int) and self.k in (0, n))

    def solve(self, method: str, scores: Array, want_grad: bool) -> Result:
        """Compute by the named method, or raise if it refuses."""
        kernels = _catalog.kernels_of(method)
        n = scores.shape[1]
        if self.is_hard(n):
            from logesp._arrays import hard

            return Task(self.k, 0.0, self.labels, self.alpha).run(hard.KERNELS, scores, want_grad)
        refusal = _catalog.find(method).refusal
        for k in (self.k,) if isinstance(self.k, int) else np.unique(self.k).tolist():
            if reason := refusal(n, k):
                raise ValueError(f"method={method!r} refuses n={n}, k={k}: {reason}; use method='auto'")
        return self.run(kernels, scores, want_grad)
