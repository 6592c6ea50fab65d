"""The tests that need a GPU. They live in the suite, where ``make verify-gpu`` runs them too."""

import importlib
import math

import pytest

from logesp._methods import cupy, simd
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import plan
from logesp_verify.gpu import accuracy, checks, tensor_checks
from logesp_verify.sweep.run import Sweep

CHECKS = checks.CHECKS | accuracy.CHECKS | tensor_checks.CHECKS


@pytest.fixture(autouse=True)
def _gpu():
    if reason := cupy.METHOD.why_unavailable:
        pytest.skip(reason)


@pytest.mark.parametrize("name", CHECKS)
def test_check(name):
    if name in tensor_checks.CHECKS and (reason := checks.why_no_cuda_torch()):
        pytest.skip(reason)
    try:
        CHECKS[name]()
    except checks.Skipped as reason:
        pytest.skip(str(reason))


def test_verify():
    sweep = Sweep([from_method(cupy.METHOD)], plan.Selection(), named=True)
    # The emulator runs every thread as a fiber, so there only the small batches are affordable.
    is_emulated = importlib.import_module("cupy").__version__ == "emulated"
    most = 20_000 if is_emulated else math.inf
    affordable = [c for c in sweep.checks if not c.optional or c.case.rows * (c.case.n + 300) <= most]
    # A row is drawn from thousands of times. Under the emulator, draws_on_the_device stands for those.
    affordable = [c for c in affordable if not (is_emulated and c.quantity.is_random)]
    records = list(sweep.run(affordable))
    assert records
    assert [(check, outcome.reason) for _, check, outcome in records if outcome.verdict != "passed"] == []


def test_the_bound_is_that_of_simd_at_any_k():
    assert cupy.METHOD.bound(50_257) == cupy.METHOD.bound(50_257, 25_000) == simd.METHOD.bound(50_257)
