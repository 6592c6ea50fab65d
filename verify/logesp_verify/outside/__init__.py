"""Other people's implementations, run in a process of their own. See docs/verification.md.

``loading`` finds a function, ``answers`` fits the call to it and ``draws`` repeats a sampler's;
 ``serve`` calls it in the child, and ``worker`` is the parent's end.
``function`` makes a candidate of it, and ``forecast`` learns what its calls cost.
"""

from logesp_verify.outside.loading import LoadError, load

__all__ = ["LoadError", "load"]
