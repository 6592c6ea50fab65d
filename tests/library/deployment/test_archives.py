"""The compiled library: from a zip, from bytecode alone, and after a kernel has been edited."""

import compileall
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logesp
from logesp._methods.cupy import launch

SCRIPT = """
import sys, numpy as np, logesp
from logesp._methods.cupy import launch
print(logesp.entropy_k(np.zeros(300), 1, 0.0, method="simd"), len(launch.source()), logesp.__file__)
assert "numba" not in sys.modules
"""


@pytest.fixture
def package(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(logesp.__file__).parent, tmp_path / "site/logesp", ignore=ignore)


def run(site, **environment):
    """The entropy, and what was said on standard error."""
    variables = os.environ | {"PYTHONPATH": str(site)} | environment
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=variables, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    entropy, cuda_source, file = done.stdout.split(maxsplit=2)
    assert (int(cuda_source), file.startswith(str(site))) == (len(launch.source()), True)
    return float(entropy), done.stderr


@pytest.mark.parametrize(("is_zip", "has_source"), [(True, True), (True, False), (False, False)])
def test_it_loads_where_no_folder_is_writable(package, tmp_path, is_zip, has_source):
    if not has_source:
        compileall.compile_dir(package, legacy=True, quiet=1)
        for file in [*package.rglob("*.py")]:
            file.unlink()
    site = shutil.make_archive(tmp_path / "library", "zip", package.parent) if is_zip else package.parent
    (blocked := tmp_path / "blocked").touch()  # A file where each folder should be stops even root.
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run(site, **environment) == (pytest.approx(math.log(300)), "")


def test_an_edited_kernel_is_compiled_again_and_only_once(package):
    simd = package / "_methods/simd"
    with (simd / "batch.py").open("a") as file:  # Only what this call needs, which takes seconds.
        file.write('ENTRIES, DTYPES = ("hard.solve_rows", "distribution.finish_rows"), ("float64",)\n')
    callee = simd / "elementary.py"
    callee.write_bytes(callee.read_bytes().replace(b"(lost + math.log(product))", b"3 * math.log(product)"))
    entropy, said = run(package.parent, NUMBA_DISABLE_JIT="1")
    assert (entropy, "compiling" in said) == (pytest.approx(3 * math.log(300)), True)
    assert run(package.parent) == (entropy, "")
    assert len([*simd.glob("kernels-*")]) == 1
