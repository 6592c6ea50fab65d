"""How many planted faults the default run of ``logesp verify`` catches.

``regions`` makes τ wrong in a box of sizes. ``kernels`` plants faults in simd's source, at its ``sites``.
"""
