"""Tensors in, tensors out.

``front`` validates and reshapes. ``solve`` computes the value and gradient once, by any method, out of
autograd's sight; ``autograd`` then attaches the derivatives. ``ops`` shows both to the compiler and vmap.
"""
