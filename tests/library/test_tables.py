"""A new quantity, a method without a kernel, and a new backend each need no edit beyond their own rows."""

import sys
from dataclasses import replace
from functools import partialmethod
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp import _backends, _dispatch, _evaluate, _quantities, _validate
from logesp._arrays import logsumexp
from logesp._arrays.kernels import ArrayKernels
from logesp._arrays.ops import namespace
from logesp._backends.base import Backend, Operations
from logesp._problem import Operand, Problem, Quantity
from logesp_verify.cli import main

SCORES = np.random.default_rng(0).normal(size=(2, 6, 3))
SUBSET = np.array([1, 0, 0, 1, 0, 0])[:, None]


def check_mask(mask, n):
    return np.asarray(_validate.integers("subset", mask, 0, 1, "as it is a mask"))


#: F less the sum of a subset's scores.
REGRET = Quantity("regret", operands=(Operand("chosen", check_mask, per_score=True),))


def regret(solve, problem):
    value, grad = logsumexp.logsumexp_k(solve, problem)
    own = namespace(problem.rows).sum(problem.rows * problem.chosen, axis=1, keepdims=True)
    return value - own, None if grad is None else grad - problem.chosen


@pytest.fixture
def evaluate(monkeypatch):
    monkeypatch.setattr(ArrayKernels, "regret", partialmethod(ArrayKernels.in_chunks, regret), raising=False)
    monkeypatch.setitem(_quantities.QUANTITIES, "regret", REGRET)
    return lambda scores, tau, method, grad: _evaluate.evaluate(
        Problem(REGRET, scores, 2, tau, grad, chosen=SUBSET), 1, method
    )


@pytest.mark.parametrize("tau", [0.5, 0.0, 1e100])
def test_a_new_quantity_runs_by_every_method_and_under_autograd(evaluate, method, tau):
    value, grad = logesp.logsumexp_k(SCORES, 2, tau, axis=1, return_grad=True)
    found = evaluate(SCORES, tau, method.name, True)
    assert_allclose(found[0], value - (SCORES * SUBSET).sum(axis=1), rtol=1e-13, atol=1e-14)
    assert_allclose(found[1], grad - SUBSET, atol=1e-14)
    found = torch.func.grad(lambda s: evaluate(s, tau, method.name, False).sum())(torch.tensor(SCORES))
    assert_allclose(found, grad - SUBSET, atol=1e-14)


def test_verify_says_where_the_shared_code_served(monkeypatch, capsys):
    fft = _dispatch.find("fft")
    partial = replace(fft, name="partial", load=lambda: SimpleNamespace(logsumexp_k=fft.load().logsumexp_k))
    monkeypatch.setattr(_dispatch, "METHODS", (fft, _dispatch.find("torch"), partial))
    monkeypatch.setitem(_dispatch._BY_NAME, "partial", partial)
    assert main(["verify", "--family", "normal", "--n", "9", "--k", "3", "--tau", "1"]) == 0
    text = capsys.readouterr().out
    assert "partial has no kernel for loss" in text
    assert "fft has no kernel for loss" not in text


def test_a_new_backend(monkeypatch):
    class Wrapped(np.ndarray):
        pass

    class Wrapping(Operations):
        xp = SimpleNamespace(
            asarray=lambda array, dtype=None: np.asarray(array, dtype).view(Wrapped), moveaxis=np.moveaxis
        )

        def default_method(self, scores):
            return "fft"

        def working_scores(self, scores):
            return scores, scores.dtype

    monkeypatch.setitem(sys.modules, "wrapping", SimpleNamespace(Wrapped=Wrapped))
    monkeypatch.setattr(
        _backends, "BACKENDS", (Backend("wrapping", "Wrapped", Wrapping), *_backends.BACKENDS)
    )
    found = logesp.topk_loss(SCORES.view(Wrapped), [0, 5, 2], [[1], [3]], axis=1, return_grad=True)
    expected = logesp.topk_loss(SCORES, [0, 5, 2], [[1], [3]], axis=1, method="fft", return_grad=True)
    for array, wanted in zip(found, expected, strict=True):
        assert type(array) is Wrapped
        assert_array_equal(array, wanted)


@pytest.mark.parametrize("record", logesp.methods(), ids=lambda record: record.name)
def test_a_record_gives_its_work_and_its_bound_by_k(record):
    assert 0 < record.work(10, 2) < record.work(1000, 2) <= record.work(1000, 400)
    for n, k in [(1, 0), (10, 3), (50_257, 5), (50_257, 33), (50_257, 65), (50_257, 50_257)]:
        assert (np.array(record.bound(n, k)) <= record.bound(n)).all()
    if record.name == "cupy":
        assert record.bound(50_257, k=5).value == 8
