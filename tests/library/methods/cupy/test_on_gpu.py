"""The tests that need a GPU. They live in the suite, where ``make verify-gpu`` runs them too."""

import pytest

from logesp._methods import cupy
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import plan
from logesp_verify.gpu import checks
from logesp_verify.sweep.run import Sweep


@pytest.fixture(autouse=True)
def _gpu():
    if reason := cupy.METHOD.why_unavailable:
        pytest.skip(reason)


@pytest.mark.parametrize("name", checks.CHECKS)
def test_check(name):
    try:
        checks.CHECKS[name]()
    except checks.Skipped as reason:
        pytest.skip(str(reason))


def test_verify():
    records = list(Sweep([from_method(cupy.METHOD)], plan.Selection(), named=True).run())
    assert records
    assert [(check, outcome.reason) for _, check, outcome in records if outcome.verdict != "passed"] == []


def test_the_fused_kernel_is_held_to_its_own_bound_on_long_rows():
    assert cupy.METHOD.bound(50_257, 32).value == 8 < cupy.METHOD.bound(50_257, 33).value
