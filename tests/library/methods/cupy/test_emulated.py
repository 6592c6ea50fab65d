"""Run the cupy method's tests in a process where ``emulator/cupy`` stands in for CuPy.

The kernel's own source runs there on the CPU, from the real launcher, under AddressSanitizer. Every launch is
made in both orders of the warps, and the two results must agree to the bit.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from logesp._methods.cupy import launch

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1]


@pytest.fixture(scope="module")
def emulate(build_folder):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulator needs g++ on Linux")
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not all(map(os.path.isabs, runtimes)):
        pytest.skip("the emulator needs g++'s AddressSanitizer")
    compiler = subprocess.check_output(["g++", "-march=native", "-dM", "-E", "-x", "c++", os.devnull])
    environment = os.environ | {
        "PYTHONPATH": str(HERE / "emulator"),
        "EMULATOR_BUILD": str(build_folder(launch.source(), sorted(compiler.splitlines()))),
        "LD_PRELOAD": " ".join(runtimes),
        # By default the interpreter's own allocations would take much of the time.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=4",
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )


def test_under_emulation(emulate):
    """One test, so that each variant is compiled once however the tests are shared among workers."""
    for_every_method = [
        LIBRARY / f"test_{name}.py" for name in ("distribution", "edge_cases", "loss", "values")
    ]
    files = [*for_every_method, HERE / "test_on_gpu.py", *sorted(HERE.glob("emulator/test_*.py"))]
    # Thirty thousand blocks of fibers take too long.
    chosen = "(cupy or test_on_gpu or emulator) and not across_chunks"
    # Sanitizers write to the file descriptor and end the process, so pytest must not capture it.
    run = emulate(
        "-m", "pytest", "-q", "-rs", "--capture=sys", "-p", "no:cacheprovider", "-k", chosen, *files
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "cuda13" not in run.stdout, "the method was skipped as unavailable"


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("cupy.empty = lambda shape, dtype: cupy.zeros(1, dtype)", "AddressSanitizer: heap-"),
        ("variants.SPARE = -40", "AddressSanitizer: heap-"),
        (
            "variants.choose = lambda *sizes: variants.Variant('SmallK', 'double', 'double', 1)",
            "out of bounds",
        ),
    ],
    ids=["global", "dynamic shared", "static shared"],
)
def test_an_overrun_is_caught(emulate, fault, report):
    script = f"""
import cupy, logesp
from logesp._methods.cupy import variants
variants.RESIDENT['SmallK 1'] = 1024
{fault}
logesp.softmax_k(cupy.asarray([[*range(500)]] * 4, "float64"), 3)
"""
    run = emulate("-c", script)
    assert run.returncode != 0
    assert report in run.stderr


def test_a_row_that_fits_is_read_once_in_vector_loads():
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    fitting = ["F 3x1000 k=5", "F 2x50257 k=5", "loss 2x50257 k=100", "F 5x100 k=5", "hessian 3x1000 k=5"]
    fitting += ["hessian 3x1001 k=9", "F 3x1025 k=5"]
    calls = [f"{call} tau=0.1 float32" for call in (*fitting, "F 3x1001 k=5", "F 1x116000 k=5")]
    command = [sys.executable, HERE / "emulator/traffic.py", *calls]
    *counts, unaligned, too_long = json.loads(subprocess.check_output(command)).values()
    for call, found in zip(fitting, counts, strict=True):
        arrays = 2 if "hessian" in call else 1
        assert arrays <= found["reads"] <= 1.02 * arrays  # Every thread reads the label's score too.
        assert found["load instructions"] <= 0.27 * arrays
        assert 1 <= found["writes"] <= 1.12
    # A short row whose length is no multiple of four takes a load for each score.
    assert (unaligned["reads"], unaligned["load instructions"]) == (1, 1)
    # Half of it fits, and the rest is read by three passes and part of a fourth.
    assert 2 <= too_long["reads"] <= 2.1
