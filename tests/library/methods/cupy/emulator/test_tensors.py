"""Tensors on their way to the kernels, in every precision."""

from contextlib import nullcontext
from functools import partial

import cupy
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import logesp
from logesp._backends.torch.solve import solve
from logesp._problem import Problem
from logesp._quantities import CENTRE
from logesp.nn import SmoothTopkLoss, TopkGate
from logesp_verify.gpu import tensor_checks

pytestmark = pytest.mark.usefixtures("cpu_tensors_play_cuda")
ROWS, LABELS = torch.tensor(np.random.default_rng(0).normal(size=(7, 70))), torch.arange(7)
HALVES = pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])


def kernels_launched():
    names = [entry[0] for entry in cupy.cuda.log]
    cupy.cuda.log.clear()
    return [name.partition("<")[2].partition(",")[0] for name in names]


def test_the_launch_is_on_torchs_memory_device_and_stream():
    expected = logesp.topk_loss(ROWS, LABELS, 5, method="fft", return_grad=True)[1]
    labels = LABELS.repeat_interleave(2)[::2]
    for scores in (ROWS, ROWS.T.contiguous().T, torch._neg_view(-ROWS)):
        grad = logesp.topk_loss(scores, labels, 5, method="cupy", return_grad=True)[1]
        assert cupy.cuda.log.pop()[1:] == (1, 71)
        assert_allclose(grad, expected, atol=1e-14)


STEPS = {
    # The scale lifts gradients that would underflow in float16.
    "loss": lambda s: SmoothTopkLoss(5, 0.05, ignore_index=3, method="cupy")(s, LABELS).float() * 1024,
    "F": lambda s: logesp.logsumexp_k(s, 5, method="cupy").float() @ LABELS.float(),
    "softmax": lambda s: logesp.softmax_k(s, 5, method="cupy").float().mul(s.detach()).sum(),
    "log_prob": lambda s: logesp.log_prob_k(s, ROWS > 1, method="cupy").float() @ LABELS.float(),
}


@HALVES
@pytest.mark.parametrize("name", STEPS)
def test_a_step_reads_half_precision_and_rounds_its_gradient_once(dtype, name):
    leaf = ROWS.to(dtype).requires_grad_()
    (wide,) = torch.autograd.grad(STEPS[name](widened := leaf.float()), widened)
    kernels_launched()
    (found,) = torch.autograd.grad(STEPS[name](leaf), leaf)
    assert [each.partition("<")[2] for each in kernels_launched()] == [
        "Half" if dtype == torch.half else "BFloat"
    ] * 2
    assert found.equal(wide.to(dtype))


@pytest.mark.parametrize("name", STEPS)
def test_a_second_derivative_in_half_precision(name):
    def second(leaf):
        (grad,) = torch.autograd.grad(STEPS[name](leaf.requires_grad_()), leaf, create_graph=True)
        return torch.autograd.grad(grad, leaf, ROWS.cos().half().to(leaf.dtype))[0]

    found, wide = second(ROWS.half()), second(ROWS.half().float())
    assert found.dtype == torch.half
    assert_allclose(found, wide, rtol=0, atol=2**-10 * wide.abs().max())


def test_the_other_ways_widen_half_precision():
    def results(scores):
        leaf, tau = scores.requires_grad_(), torch.tensor(0.5, requires_grad=True)
        values = logesp.entropy_k(leaf, 5), logesp.log_softmax_k(leaf, 5), logesp.logsumexp_k(leaf, 5, tau)
        yield from (torch.autograd.grad(each.sum(), leaf)[0] for each in values)
        yield logesp.hessian_k(scores.detach(), 5, vector=ROWS.float())
        yield logesp.hessian_k(scores.detach()[0, :9], 5)
        for own_tau in (0.5, tau):
            product = logesp.hessian_k(leaf, 5, own_tau, vector=scores.detach())
            yield torch.autograd.grad(product[:, 0].sum(), leaf)[0]
        yield torch.autograd.grad(logesp.topk_loss(leaf, LABELS, 5, 1e30).sum(), leaf)[0]

    for found, wide in zip(results(ROWS.half()), results(ROWS.half().float()), strict=True):
        assert found.equal(wide.half())


def test_autocast_gives_float32_that_was_never_rounded():
    scores = ROWS.bfloat16()
    kernels_launched()
    with torch.autocast("cpu"):
        found = logesp.topk_loss(scores, LABELS, 5), logesp.softmax_k(scores, 5)
    assert kernels_launched() == ["ShortRows<BFloat", "ShortRows<float"]
    assert found[0].equal(logesp.topk_loss(scores.float(), LABELS, 5))
    assert found[1].equal(logesp.softmax_k(scores.float(), 5))


def test_a_loss_at_a_huge_tau_does_not_overflow_under_autocast():
    with torch.autocast("cpu"):
        found = logesp.topk_loss(ROWS.half(), LABELS, 5, 1e30)
    assert found.equal(logesp.topk_loss(ROWS.half().float(), LABELS, 5, 1e30))


def test_a_sum_of_losses_is_not_taken_in_half_precision():
    scores = torch.tensor([[0.0, 60_000]] * 4, dtype=torch.half)
    assert SmoothTopkLoss(1, alpha=0.0)(scores, torch.zeros(4, dtype=torch.long)).item() == 60_000


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_tangent_of_another_dtype(dtype):
    scores, tangent = ROWS.float(), ROWS.cos().to(dtype)
    found = torch.func.jvp(lambda s: logesp.softmax_k(s, 5), (scores,), (tangent,))[1]
    assert found.equal(logesp.hessian_k(scores, 5, vector=tangent))


def test_draws_are_made_in_place_only_when_asked_for():
    kernels_launched()
    for rng in (None, 3, torch.Generator(), np.random.default_rng(0)):
        draws = logesp.sample_k(ROWS.half(), LABELS, size=2, rng=rng, method="cupy")
        assert (kernels_launched(), draws.dtype, draws.sum(-1).tolist()) == (
            ["Draws<Half"],
            torch.bool,
            [[*range(7)]] * 2,
        )
    on_array = logesp.sample_k(cupy.asarray(ROWS.numpy()), 5, rng=3, method="cupy").get()
    assert logesp.sample_k(ROWS, 5, rng=3, method="cupy").tolist() == on_array.tolist()
    assert logesp.sample_k(ROWS[:0], 5, method="cupy").shape == (0, 70)
    assert logesp.sample_k(ROWS, 5, rng=3).tolist() == logesp.sample_k(ROWS.numpy(), 5, rng=3).tolist()


@pytest.mark.parametrize("mode", ["sample", "hard", "soft"])
@pytest.mark.parametrize("dtype", [torch.half, torch.float64])
def test_the_gate_takes_one_launch_each_way(mode, dtype):
    lengths = torch.tensor([0, 1, 4, 5, 6, 30, 70])
    leaf = ROWS.round().to(dtype).masked_fill(torch.arange(70) >= lengths[:, None], -np.inf).requires_grad_()
    kernels_launched()
    mask = TopkGate(5, mode=mode)(leaf)
    (found,) = torch.autograd.grad(mask, leaf, ROWS.to(dtype))
    assert len(kernels_launched()) == 2
    assert_allclose(mask.detach().sum(1), lengths.clamp(max=5), atol=0.01)
    assert not mask[leaf == -np.inf].any()
    if mode == "hard":
        assert mask[-1].nonzero()[:, 0].tolist() == sorted(leaf[-1].argsort(descending=True, stable=True)[:5])
    assert found.equal(torch.autograd.grad(logesp.softmax_k(leaf, 5), leaf, ROWS.to(dtype))[0])


@pytest.mark.parametrize(
    "check",
    [
        tensor_checks.the_gate_mends_rows_as_on_the_host_and_never_waits,
        tensor_checks.derivatives_on_awkward_rows,
    ],
)
def test_a_check_of_the_gpu_command(monkeypatch, check):
    monkeypatch.setattr(tensor_checks, "_on_gpu", partial(tensor_checks._on_gpu, device="cpu"))
    monkeypatch.setattr(tensor_checks, "_never_waiting", nullcontext)
    monkeypatch.setattr(tensor_checks, "_METHODS", ["cupy"])
    check()


def test_the_derivatives_of_the_distribution_come_from_kernels():
    leaf = ROWS.clone().requires_grad_()
    for function, first in ((logesp.log_softmax_k, "Pullback"), (logesp.entropy_k, "Selection")):
        total = function(leaf, 5).sum()
        kernels_launched()
        total.backward()
        assert kernels_launched() == [f"{first}<double", "ShortHessian<double"]


def test_a_subnormal_centre_is_not_flushed():
    rows = torch.tensor([[3e-44, -1e-45, 1e-40, 0.0]])
    found = [solve("cupy", Problem(CENTRE, rows, k, 0.0))[0] for k in range(5)]
    assert torch.cat(found).equal(rows[0, [2, 2, 0, 3, 1]])


@pytest.mark.parametrize("k", [5, 40])
def test_the_hessian_of_the_loss(k):
    def product(method):
        leaf = ROWS.double().requires_grad_()
        grad = logesp.topk_loss(leaf, LABELS, k, method=method, return_grad=True)[1]
        return torch.autograd.grad(grad, leaf, ROWS.double().cos())[0]

    torch.testing.assert_close(product("cupy"), product("simd"), rtol=1e-12, atol=1e-17)
