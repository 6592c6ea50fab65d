"""Arithmetic on the bits of floats, since XLA reads a subnormal as 0 and may have no float64 to hold τ."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from logesp._problem import Array

#: The product of two digits of so many bits is exact in float32.
DIGIT_BITS = 12
#: No scale brings 2 to this power back into range.
EXPONENT_OF_ZERO = -(2**14)


class Number(NamedTuple):
    """τ or α, as fraction·2^exponent. The digits add up to all 53 bits of the fraction."""

    #: ½ for the number 0, so that dividing by it gives the limit.
    fraction: Array
    digits: Array
    exponent: Array
    #: 0, with the number's derivatives. The other fields have none.
    variation: Array

    @classmethod
    def of(cls, number: Any, dtype: Any) -> "Number":
        xp: Any = np if isinstance(number, float) else jnp
        fixed = number if xp is np else jax.lax.stop_gradient(number)
        fraction, exponent = xp.frexp(xp.where(fixed == 0, 1, fixed))
        places = 2.0 ** np.arange(0, 53 + DIGIT_BITS, DIGIT_BITS)
        digits = xp.diff(xp.trunc(xp.where(fixed == 0, 0, fraction) * places) / places)
        exponent, variation = xp.where(fixed == 0, EXPONENT_OF_ZERO, exponent), xp.asarray(number - fixed)
        return cls(
            fraction.astype(dtype), digits.astype(dtype), exponent.astype("int32"), variation.astype(dtype)
        )

    @property
    def is_zero(self) -> Array:
        return self.exponent == EXPONENT_OF_ZERO

    def times(self, k: Array) -> "Number":
        """For `over`, which does not read the digits."""
        k = k.astype(self.fraction.dtype)
        return self._replace(fraction=self.fraction * k, variation=self.variation * k)


def ranks(array: Array) -> Array:
    """Integers in the order of the floats. Both zeros give 0."""
    bits = jax.lax.bitcast_convert_type(array, f"int{8 * array.itemsize}")
    return jnp.where(bits < 0, -(bits & jnp.iinfo(bits.dtype).max), bits)


def kth_largest(rows: Array, k: Array) -> Array:
    """By bisecting the ranks. Unlike `top_k` that takes a traced k, and unlike a sort it is O(n)."""
    keys = ranks(rows)
    lowest, width = jnp.iinfo(keys.dtype).min, 8 * rows.itemsize

    def settle(found: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where(count(keys >= found + bit) >= k, found + bit, found), None

    bits = np.left_shift(1, np.arange(width, dtype=keys.dtype)[::-1])  # The first wraps round, to give 0.
    found = jax.lax.scan(settle, jnp.full_like(keys[:, :1] + k, lowest), bits)[0]
    return jax.lax.bitcast_convert_type(jnp.where(found < 0, lowest - found, found), rows.dtype)


def exponent_of(array: Array) -> Array:
    """That of `frexp`, or an upper bound on it for a subnormal."""
    limits, size = jnp.finfo(array.dtype), abs(ranks(array))
    return jnp.where(size == 0, EXPONENT_OF_ZERO, (size >> limits.nmant) + limits.minexp).astype(jnp.int32)


def scaled(array: Array, power: Array) -> Array:
    """array·2^power, by two factors, since one has too little range."""
    limits, keys = jnp.finfo(array.dtype), ranks(array)
    is_subnormal = (keys != 0) & (abs(keys) < 2**limits.nmant)
    array = jnp.where(is_subnormal, keys.astype(array.dtype), array)
    power = jnp.where(is_subnormal, power + limits.minexp - limits.nmant, power)
    for half in (power >> 1, (power + 1) >> 1):
        biased = jnp.clip(half, limits.minexp, -limits.minexp).astype(keys.dtype) + (1 - limits.minexp)
        array = array * jax.lax.bitcast_convert_type(biased << limits.nmant, array.dtype)
    return array


def over(array: Array, power: Array, tau: Number) -> Array:
    """array·2^power/τ. It has no derivative where it is infinite, nor at τ = 0."""
    array = scaled(array, power - tau.exponent)
    varies = jnp.isfinite(array) & ~tau.is_zero
    fraction = tau.fraction + scaled(jnp.where(tau.is_zero, 0, tau.variation), -tau.exponent)
    return jnp.where(varies, jnp.where(varies, array, 0) / fraction, jax.lax.stop_gradient(array))


def count(condition: Array) -> Array:
    return condition.sum(1, keepdims=True, dtype=jnp.int32)


def total(terms: Array) -> Array:
    return terms.sum(1, keepdims=True)


def anywhere(condition: Array) -> Array:
    return condition.any(1, keepdims=True)
