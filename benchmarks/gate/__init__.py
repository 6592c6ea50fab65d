"""The regression gate: ``python -m benchmarks.gate BASE``. docs/benchmarks.md describes it.

``commit`` measures one commit's library, ``timings`` times two in turn, and ``rules`` says what is an alarm.
"""
