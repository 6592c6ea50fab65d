"""The tests that need a GPU. They live in the suite, where ``make verify-gpu`` runs them too."""

import pytest

from logesp._methods import cupy as cuda
from logesp_verify.cases import plan
from logesp_verify.gpu import accuracy, checks
from logesp_verify.judging.candidate import from_method
from logesp_verify.sweep.run import Sweep


@pytest.fixture(autouse=True)
def _gpu():
    if reason := cuda.METHOD.why_unavailable:
        pytest.skip(reason)


@pytest.mark.parametrize("name", checks.CHECKS)
def test_check(name):
    try:
        checks.CHECKS[name]()
    except checks.Skipped as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("fused", [True, False])
def test_verify(fused):
    """All of verify's cases. Those with k ≤ 32 are held to the fused kernel's tighter bound."""
    sweep = Sweep([accuracy.FUSED if fused else from_method(cuda.METHOD)], plan.Selection(), named=True)
    records = list(sweep.run(task for task in sweep.tasks if (task.case.k <= cuda.MAX_K) == fused))
    assert records
    assert [(task, outcome.reason) for _, task, outcome in records if outcome.verdict != "passed"] == []
