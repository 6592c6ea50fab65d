"""The paper's experiment on label noise. ``python examples/label_noise.py --help`` describes it."""

from label_noise.command import main

__all__ = ["main"]
