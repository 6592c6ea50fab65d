"""The asv suite. docs/benchmarks.md says how to run it."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# One thread, set before any library reads it: timings repeat better, and forking is safe.
for _library in ("LOGESP", "OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"

# Only the library comes from the commit under test. Every commit is measured by this tree's suite.
sys.path.insert(0, str(ROOT / "verify"))
