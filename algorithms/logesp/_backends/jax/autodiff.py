"""JAX, as the shared derivatives see it."""

from typing import Any

import jax
import jax.numpy as jnp

from logesp._backends.derivatives.autodiff import Autodiff
from logesp._problem import Array


class _Jax(Autodiff):
    xp = jnp

    def constant(self, array: Array) -> Array:
        return jax.lax.stop_gradient(array)

    def wide(self, array: Array) -> Array:
        return array.astype(float)

    def beside(self, array: Array, rows: Array) -> Array:
        return array

    def like(self, array: Array, rows: Array) -> Array:
        return array.astype(rows.dtype)

    def positions(self, rows: Array) -> Array:
        return jnp.arange(rows.shape[1])[None]

    def over_tau(self, gaps: Array, tau: Any) -> Array:
        """JAX flushes subnormal numbers, so a τ under the least normal one counts as 0."""
        gaps, limits = self.wide(gaps), jnp.finfo(jnp.result_type(float))
        tau = jnp.asarray(min(tau, float(limits.max)) if isinstance(tau, float) else tau, gaps.dtype)
        tau, is_positive = jnp.where(tau >= limits.tiny, tau, 1.0), tau >= limits.tiny
        # An infinite quotient must stay out of the derivative in τ, where it would meet a 0.
        divides = is_positive & ~jnp.isinf(self.constant(gaps / tau))
        limit = jnp.where(gaps > 0, jnp.inf, jnp.where(gaps < 0, -jnp.inf, self.constant(gaps)))
        # JAX's derivative of a quotient forms τ⁻², which may overflow. So τ varies only in a factor of 1.
        fixed = self.constant(tau)
        return jnp.where(divides, jnp.where(divides, gaps, 0.0) / fixed / (1 + (tau - fixed) / fixed), limit)


AUTODIFF = _Jax()
