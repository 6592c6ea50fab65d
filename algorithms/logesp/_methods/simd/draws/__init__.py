"""Exact draws of the random subset, in each regime. docs/simd.md derives them.

A draw depends on its row and its seed alone. Each entry writes it to ``grads`` as ones and zeros, and gives
the row a value of NaN if it has no distribution. ``uniform`` has the random numbers.
"""
