"""torch tensors, with autograd.

``tensors`` has the backend's operations. ``solve`` computes the value and gradient once, by any method, out
of autograd's sight; ``traceable`` then attaches the shared ``derivatives``, and ``hessian`` those of the
Hessian's product. ``training`` serves an ordinary step, where ``context`` allows it. ``draws`` samples.
``ops`` shows the arithmetic to the compiler and vmap, and ``exported`` to torch.export.
``internals`` holds every use of torch's private interface.

What is traced compares quantities by name: the compiler of torch 2.7 gets ``is`` wrong on named tuples.
"""

from logesp._backends.base import Backend, Operations


def _load() -> Operations:
    import logesp._backends.torch.tensors as tensors

    return tensors.OPERATIONS


BACKEND = Backend("torch", "Tensor", _load)
