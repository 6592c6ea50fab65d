"""Where torch lacks a private name, derivatives are right or refused, and never silently wrong."""

from types import SimpleNamespace

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close

import logesp
from logesp._backends.torch import internals

ROW = torch.tensor([1.0, 0.5, -1.0, 2.0], dtype=torch.float64)


def smooth(scores):
    return logesp.logsumexp_k(scores, 2, 0.7)


def derivatives():
    leaf = ROW.clone().requires_grad_()
    value = smooth(leaf)
    twice = [torch.autograd.grad(2 * value, leaf, retain_graph=True)[0] for _ in range(2)]
    return twice, torch.autograd.functional.hessian(smooth, ROW), func.jacrev(func.grad(smooth))(ROW)


def test_without_any_private_name(monkeypatch):
    expected = derivatives()
    monkeypatch.setattr(internals, "torch", SimpleNamespace(_C=None, __version__="9"))
    monkeypatch.setattr(internals, "forward_ad", SimpleNamespace(dual_level=forward_ad.dual_level))
    assert_close(derivatives(), expected)
    with pytest.raises(NotImplementedError, match="forward mode"):
        func.jacfwd(func.jacfwd(smooth))(ROW)
    with pytest.raises(NotImplementedError, match="with torch 9"):
        internals.autograd_inside_operator()
    with pytest.raises(NotImplementedError, match="forward mode"):
        func.jacfwd(lambda tau: logesp.logsumexp_k(ROW, 2, tau))(torch.tensor(1.0))


def test_no_other_file_uses_a_private_name(request):
    files = (request.config.rootpath / "algorithms").rglob("*.py")
    users = [file.name for file in files if any(w in file.read_text() for w in ("torch._", "forward_ad._"))]
    assert users == ["internals.py"]
