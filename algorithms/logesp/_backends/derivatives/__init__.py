"""The first derivatives that no kernel gives, in any library with autodiff.

Each is written in the kernels' own results, and at most one product with a Hessian. A library that
differentiates them again therefore has every order. docs/mathematics.md has the formulas.

``rules`` has both modes for every quantity, ``temperature`` what they need for τ, and ``log_softmax`` the
derivative of log π. A backend supplies an ``Autodiff``.
"""
