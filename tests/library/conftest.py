import numpy as np
import pytest

import logesp
from logesp import _dispatch
from logesp._methods import fallback
from logesp_verify import reference
from logesp_verify.judging import units


@pytest.fixture(params=logesp.methods(), ids=lambda method: method.name, scope="session")
def method(request):
    if not request.param.available:
        pytest.skip(request.param.why_unavailable)
    return request.param


@pytest.fixture(params=[np.float32, np.float64], scope="session")
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def assert_within_bound():
    """Hold a method to its declared bound on one row: F, and the loss too if there is a label."""

    def check(method, row, k, tau, label=None, alpha=1.0):
        value, grad = logesp.logsumexp_k(row, k, tau, method=method.name, return_grad=True)
        assert not ((grad < 0) | (grad > 1)).any()
        errors = units.errors(reference.exact(row, k, tau), value, grad, row.dtype)
        if label is not None:
            loss = logesp.topk_loss(row, label, k, tau, alpha=alpha, method=method.name, return_grad=True)
            errors |= units.loss_errors(reference.exact_loss(row, label, k, tau, alpha), *loss, row.dtype)
        bound = method.bound(len(row), k)._asdict()
        assert {name: error for name, error in errors.items() if not error <= bound[name]} == {}

    return check


@pytest.fixture
def without_simd(monkeypatch):
    """Make "auto" what it is where the compiled library cannot be loaded."""
    monkeypatch.setattr(
        _dispatch, "record_of", lambda name: fallback.METHOD if name == "auto" else _dispatch.find(name)
    )
    _dispatch.kernels_of.cache_clear()
    yield
    _dispatch.kernels_of.cache_clear()


@pytest.fixture(scope="session")
def imagenet_logits(request):
    return np.load(request.config.rootpath / "tests/data/imagenet_logits.npy")
