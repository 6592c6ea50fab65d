"""asv and the gate in a user's own repository. See docs/tracking.md.

``project`` writes the configuration, which names ``plugin`` and asks for ``benchmarks``. Those measure the
``function``, whose ``imports`` are confined to the commit.
"""
