"""Short rows, one to a vector lane. docs/simd.md derives it.

``tile`` brings rows into the lanes and back, ``sides`` splits each at its k-th place, and ``product``
multiplies each side out, by the steps in ``blocks``. ``sums`` joins the sides.
``solve`` and ``hessian`` are the entries.
"""
