"""What "auto" makes of a CUDA tensor, with stand-ins for the tensor and for CuPy's launch."""

import sys
from types import SimpleNamespace

import pytest
import torch

from logesp import _dispatch
from logesp._backends.torch import cupy_bridge, ops  # noqa: F401  It defines the operators.
from logesp._methods import cupy as cupy_method
from logesp._methods.cupy.memory import memory_of


@pytest.fixture
def can_solve(monkeypatch):
    def ask(is_installed, launch, n=1000):
        cupy_bridge._works_on.cache_clear()
        monkeypatch.setattr(cupy_bridge, "is_installed", lambda package: is_installed)
        monkeypatch.setattr(cupy_bridge, "solve", launch)
        monkeypatch.setattr(torch, "zeros", lambda *shape, **options: None)
        return cupy_bridge.can_solve(
            SimpleNamespace(is_cuda=True, shape=(4, n), device=torch.device("cuda:0"))
        )

    yield ask
    cupy_bridge._works_on.cache_clear()


def test_the_fused_kernel_serves_only_where_it_can(can_solve):
    assert can_solve(True, lambda *arguments: None)
    assert not can_solve(True, lambda *arguments: None, n=2**32)
    assert not can_solve(False, lambda *arguments: None)
    with pytest.warns(UserWarning, match="method='torch', since CuPy failed: ZeroDivisionError"):
        assert not can_solve(True, lambda *arguments: 1 / 0)


@pytest.mark.parametrize("kind", ["ImportError", "OSError", "ValueError", "AttributeError"])
def test_a_cupy_that_cannot_be_imported_is_passed_over_with_a_warning(can_solve, kind, tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(f"raise {kind}('broken')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(_dispatch, "kernels_of", _dispatch.kernels_of.__wrapped__)
    cupy_method._fault.cache_clear()
    with pytest.warns(UserWarning, match=r"method='torch'.*CuPy cannot be imported \(broken\)"):
        assert not can_solve(True, cupy_bridge.solve)
    cupy_method._fault.cache_clear()


def test_an_operator_that_was_exported_with_auto_runs_anywhere():
    numbers = torch.ones(1, dtype=torch.float64)
    _, grad = torch.ops.logesp.solve(torch.zeros(1, 4), None, None, 2, numbers, "auto")
    assert grad.tolist() == [[0.5] * 4]


def test_a_kernel_is_never_given_autograds_zeros_which_have_no_memory():
    leaf, seen = torch.ones(2, 3, requires_grad=True), []
    leaf.register_hook(seen.append)
    leaf.sgn().sum().backward()
    rows, _ = memory_of(leaf).rows(seen[0])
    assert (seen[0].data_ptr(), rows.data_ptr() > 0, rows.any()) == (0, True, False)
