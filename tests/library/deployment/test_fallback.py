"""Where simd cannot run, every call still gives its value, after one warning."""

import os
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logesp
from logesp._methods import fallback
from logesp._methods.simd import library

CALLS = Path(__file__).with_name("every_call.py")
NUMPY_ALONE = """
class Forbid:
    def find_spec(name, path=None, target=None):
        package = name.partition(".")[0]
        if package not in (*sys.stdlib_module_names, "numpy", "logesp") and not name.startswith("_"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Forbid)
"""
SCRIPT = """
import pickle, runpy, sys, warnings
{setting}
import logesp
calls = runpy.run_path(sys.argv[1])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    results = {results}
refusal = None
try:
    logesp.logsumexp_k([1, 2], 1, method="simd")
except RuntimeError as error:
    refusal = str(error)
reasons = {{method.name: method.why_unavailable for method in logesp.methods()}}
warned = [(str(each.message), each.filename) for each in caught]
pickle.dump((results, warned, refusal, reasons), sys.stdout.buffer)
"""


def run(results, setting="", **environment):
    command = [sys.executable, "-c", SCRIPT.format(setting=setting, results=results), CALLS]
    return pickle.loads(subprocess.check_output(command, env=os.environ | environment, timeout=280))


def assert_same(found, expected):
    for array, wanted in zip(found, expected, strict=True):
        assert_allclose(array, wanted, rtol=1e-11, atol=1e-13, strict=True)


def assert_explained(warned, refusal, reasons, reason):
    assert reasons["simd"].startswith(reason)
    assert refusal == f"method='simd' is unavailable: {reasons['simd']}"
    assert warned == [(f"logesp uses a slower NumPy method, since {refusal}", str(CALLS))]


@pytest.fixture(scope="module")
def calls():
    return runpy.run_path(CALLS)


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, and its compiled library."""
    shutil.copytree(
        Path(logesp.__file__).parent, tmp_path / "logesp", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path / "logesp/_methods/simd" / library.current().name


def test_simd_needs_numpy_alone(calls):
    found, warned, refusal, reasons = run("calls['on_arrays']()", NUMPY_ALONE, NUMBA_DISABLE_JIT="1")
    assert_same(found, calls["on_arrays"]())
    assert (warned, refusal, reasons["simd"]) == ([], None, None)


def test_with_numpy_alone_and_no_library(calls, copy, tmp_path):
    copy.unlink()
    names = ["auto", "naive", "sequential", "divide_conquer"]
    (*by_name, rest), *told = run(
        f"[*map(calls['on_arrays'], {names}), calls['by_auto_alone']()]",
        NUMPY_ALONE,
        PYTHONPATH=str(tmp_path),
    )
    for name, found in zip(names, by_name, strict=True):
        assert_same(found, calls["on_arrays"](name))
    assert_same(rest, calls["by_auto_alone"]())
    assert_explained(*told, "its compiled library cannot be loaded: there is none for these sources")
    assert [name for name, reason in told[-1].items() if reason is None] == names[1:]


def test_tensors_with_a_damaged_library(calls, copy, tmp_path):
    copy.write_bytes(b"damaged")
    found, *told = run("calls['on_tensors']()", PYTHONPATH=str(tmp_path))
    assert_same(found, calls["on_tensors"]())
    assert_explained(*told, "its compiled library cannot be loaded")


@pytest.mark.usefixtures("without_simd")
@pytest.mark.parametrize(("n", "k"), [(3000, fallback.MAX_DIRECT_K), (3000, 2049), (70_000, 65_000)])
def test_sizes_that_the_direct_product_is_slow_on_or_refuses(n, k):
    row = np.random.default_rng(0).normal(size=n)
    for function, arguments in ((logesp.logsumexp_k, (row, k)), (logesp.topk_loss, (row, 1, k, 1 / k))):
        expected = function(*arguments, method="simd", return_grad=True)
        for array, wanted in zip(function(*arguments, return_grad=True), expected, strict=True):
            assert_allclose(array, wanted, rtol=0, atol=(32 + n / 32) * 2**-52 * np.abs(wanted).max())
    assert logesp.sample_k(row, k, rng=0).sum() == k
