"""Without CuPy or without a GPU, the method says why and what to install, wherever it is asked for."""

import os
import subprocess
import sys

import pytest

NO_DRIVER = """
class ndarray: pass
class cuda:
    class runtime:
        def getDeviceCount():
            raise RuntimeError("cudaErrorInsufficientDriver")
"""
SCRIPT = """
import numpy, logesp
from logesp_verify.gpu.command import main
method = next(method for method in logesp.methods() if method.name == "cupy")
assert not method.available
print(method.why_unavailable)
try:
    logesp.logsumexp_k([1, 2], 1, method="cupy")
except RuntimeError as error:
    print(error)
assert main([]) == 1
"""


@pytest.mark.parametrize(
    ("cupy", "reason"),
    [
        (None, "cupy is not installed"),
        (NO_DRIVER, "CuPy finds no GPU (cudaErrorInsufficientDriver)"),
        ("raise ImportError('libcudart.so is missing')", "CuPy cannot be imported (libcudart.so is missing)"),
        (
            "raise ValueError('numpy.dtype size changed')",
            "CuPy cannot be imported (numpy.dtype size changed)",
        ),
    ],
    ids=["no CuPy", "no driver", "broken CuPy", "CuPy for another NumPy"],
)
def test_the_reason_and_the_remedy(tmp_path, cupy, reason):
    if cupy:
        (tmp_path / "cupy.py").write_text(cupy)
    script = SCRIPT if cupy else "import sys; sys.modules['cupy'] = None" + SCRIPT
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    listed, raised = run.stdout.splitlines()
    assert listed.startswith(reason)
    assert 'pip install ".[cuda13]"' in listed
    assert raised.endswith(listed)
    assert listed in run.stderr
    assert not (tmp_path / "reports").exists()
