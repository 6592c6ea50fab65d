"""The regression gate, for a user's function and for our own library. See docs/tracking.md.

A ``suite`` says what is measured. Each ``commit`` is installed in an ``environment`` as asv would install it,
and a ``worker`` there measures it, with a ``process`` as the parent's end. ``errors``, ``callgrind`` and
``timings`` are the measures, ``rules`` says what is an alarm, and ``comparison`` and ``render`` tell it.
"""
