"""The vector that a Hessian multiplies is scaled to a size of about 1, and the product scaled back."""

import math

from logesp._methods.simd import vector
from logesp._methods.simd.jit import inline
from logesp._methods.simd.vector import Vector


@inline
def scales_for(size: Vector, divisor: float) -> tuple[Vector, Vector]:
    """What to multiply the vector by, given its largest magnitude; and the product, twice over.

    It takes two factors, since size/τ may overflow where the product is 0.
    """
    limit = vector.by_precision(size, 2.0**126, 2.0**1022)
    size = vector.minimum(vector.maximum(size, 1 / limit), limit)
    return 1.0 / size, vector.narrow(
        vector.minimum(vector.sqrt(vector.widen(size)) / math.sqrt(divisor), limit), size
    )
