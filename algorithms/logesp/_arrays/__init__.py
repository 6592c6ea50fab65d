"""Array code that NumPy, torch and CuPy share, written once on the array API.

It never reads a value back to the host and never writes in place, so it runs asynchronously on a GPU
and torch can differentiate it to any order. ``kernels`` takes the rows in chunks to one file a quantity
(``logsumexp``, ``loss``, ``hessian``, ``loss_hessian``), which settles the edge cases. ``centring`` centres the scores, ``coins`` turns them
into factors a + b·z, and ``tree`` multiplies those out.
"""
