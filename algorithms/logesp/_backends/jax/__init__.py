"""JAX arrays, under any transformation. They are solved on the host, unless the method is "jax".

``arrays`` has the backend's operations. ``primitive`` shows the kernels to JAX as one primitive, which
``host`` or that method runs. ``rules`` differentiates it: by the kernels up to the second derivative, by
the shared ``derivatives`` through ``autodiff``, and past those by JAX's own derivatives of that method.
``explicit_axes`` takes arrays whose sharding is part of their type.
"""

from logesp._backends.base import Backend, Operations


def _load() -> Operations:
    from logesp._backends.jax.arrays import OPERATIONS

    return OPERATIONS


BACKEND = Backend("jax", "Array", _load)
