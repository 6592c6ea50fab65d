"""The adapters are fair, and the grid says what verify found."""

import runpy
from pathlib import Path

import pytest

AUDIT = runpy.run_path(Path(__file__).parents[2] / "examples/audit_published.py")


@pytest.mark.parametrize(
    ("adapter", "ordinary"),
    [("scipy_poisson_binom", "100 to 0.1 (all that were checked)"), ("torch_logsumexp", "100 to 0.01")],
)
def test_a_row_of_the_grid(adapter, ordinary, monkeypatch):
    monkeypatch.setitem(AUDIT["audit"].__globals__, "SHAPES", [(100, 5)])
    each = next(each for each in AUDIT["PUBLISHED"] if each.adapter == adapter)
    (row,) = AUDIT["audit"](each._replace(dtypes=["float64"]))
    assert (row[3], row[5]) == (ordinary, "✓")


@pytest.mark.parametrize(
    ("marks", "text"),
    [
        ("✓✓✓✓", "10 to 0.01"),
        ("✗g✗✗", "none"),
        ("····", "not checked"),
        ("✓✓··", "10 to 1 (all that were checked)"),
        ("✓✗✓✓", "10, 0.1 to 0.01"),
    ],
)
def test_a_cell_of_the_grid(marks, text):
    assert AUDIT["where_it_holds"]([10, 1, 0.1, 0.01], marks) == text
