"""The fastest method that is accurate enough for one workload on this machine. See docs/pick.md.

``comparison`` runs the stages: ``check`` poses what the reference can afford, and ``probe`` finds how far up
the ``ladder`` of sizes each candidate can go. ``summary`` and ``render`` tell the outcome.
"""
