"""asv in a user's own repository. See docs/tracking.md.

``project`` writes the configuration, ``plugin`` gives asv an environment that needs no build, and
``benchmarks`` has the classes that the written lines ask for.
"""
