"""Run the cupy method's tests in a process where ``emulator/cupy`` stands in for CuPy.

The kernel's own source runs there on the CPU, from the real launcher, under AddressSanitizer. Every launch is
made in both orders of the warps, and the two results must agree to the bit.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LIBRARY = HERE.parents[1]


@pytest.fixture(scope="module")
def emulate(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulator needs g++ on Linux")
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not all(map(os.path.isabs, runtimes)):
        pytest.skip("the emulator needs g++'s AddressSanitizer")
    environment = os.environ | {
        "PYTHONPATH": str(HERE / "emulator"),
        "EMULATOR_BUILD": str(tmp_path_factory.mktemp("kernels")),
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    return lambda *arguments: subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=900
    )


def test_under_emulation(emulate):
    """One test, so that each variant is compiled once however the tests are shared among workers."""
    for_every_method = [LIBRARY / f"test_{name}.py" for name in ("edge_cases", "loss", "values")]
    files = [*for_every_method, HERE / "test_on_gpu.py", HERE / "emulator/test_launches.py"]
    # Thirty thousand blocks of fibers take too long; test_launches.py has rows share a block.
    chosen = "(cupy or test_on_gpu or test_launches) and not across_chunks"
    # Sanitizers write to the file descriptor and end the process, so pytest must not capture it.
    run = emulate(
        "-m", "pytest", "-q", "-rs", "--capture=sys", "-p", "no:cacheprovider", "-k", chosen, *files
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "cuda13" not in run.stdout, "the method was skipped as unavailable"


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("cupy.empty = lambda shape, dtype: cupy.zeros(1, dtype)", "heap-buffer-overflow"),
        ("variants.Variant.threads = lambda variant, n: 1024", "out of bounds"),
    ],
    ids=["global", "shared"],
)
def test_an_overrun_is_caught(emulate, fault, report):
    script = f"""
import cupy, logesp
from logesp._methods.cupy import variants
{fault}
logesp.softmax_k(cupy.zeros((2, 300)), 2)
"""
    run = emulate("-c", script)
    assert run.returncode != 0
    assert report in run.stderr
