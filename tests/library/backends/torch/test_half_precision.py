"""On a CPU, half precision is converted a block at a time. The result is that of float32, rounded."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import logesp
from logesp._backends.torch.solve import to_host
from logesp._methods.simd import half_blocks, launch
from logesp.nn import SmoothTopkLoss

pytestmark = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
EXACTLY = {"rtol": 0, "atol": 0, "equal_nan": True}
LAYOUTS = {
    "rows": lambda s: s.flatten(0, 1),
    "sliced": lambda s: s.flatten(0, 1)[::2, 1:],
    "transposed": lambda s: s.transpose(1, 2),
    "images": lambda s: s.transpose(1, 2).contiguous(),
}


@pytest.fixture(params=[100, 2000, 2**18])
def scores_a_block(request, monkeypatch):
    monkeypatch.setattr(half_blocks, "_SCORES_A_BLOCK", request.param)


def test_every_number_and_every_halfway_point_is_converted_as_torch_does(half):
    name, numbers = str(half).removeprefix("torch."), torch.arange(2**16).short().view(half)
    wide = torch.empty(2**16)
    launch.convert(f"halves.widen_{name}", to_host(numbers).view(np.uint16), wide.numpy())
    assert_close(wide, numbers.float(), **EXACTLY)

    halfway = wide[1:] / 2 + wide[:-1] / 2
    neighbours = (halfway.nextafter(torch.tensor(limit)) for limit in (-np.inf, np.inf))
    wide = torch.cat([wide, halfway, *neighbours, torch.tensor([65519.99, 65520, 3.4e38, 1e-45])])
    narrow = torch.empty_like(wide, dtype=half)
    launch.convert(f"halves.narrow_{name}", wide.numpy(), narrow.view(torch.int16).numpy())
    assert_close(narrow, wide.to(half), **EXACTLY)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("n", [21, 300])
def test_results_and_gradients_are_rounded_once(half, layout, n, scores_a_block):
    scores = layout(torch.randn(3, 10, n, generator=torch.Generator().manual_seed(0)).to(half))
    labels, chosen = scores.argmin(1), scores > 1
    for function in (
        lambda s: logesp.softmax_k(s, labels % 15 + 1, axis=1),
        lambda s: logesp.logsumexp_k(s, 3, axis=1),
        lambda s: logesp.log_softmax_k(s, 3, axis=1),
        lambda s: logesp.entropy_k(s, 12, axis=1),
        lambda s: logesp.log_prob_k(s, chosen, axis=1),
        lambda s: logesp.topk_loss(s, labels, 2, axis=1),
        lambda s: SmoothTopkLoss(2, reduction="none", ignore_index=int(labels.max()))(s, labels),
    ):
        inputs = scores.detach().requires_grad_(), scores.float().requires_grad_()
        found, expected = map(function, inputs)
        assert_close(found, expected.to(half), **EXACTLY)
        incoming = torch.linspace(-1, 2, found.numel()).view(found.shape).to(half)
        found.backward(incoming)
        expected.backward(incoming.float())
        assert_close(inputs[0].grad, inputs[1].grad.to(half), **EXACTLY)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_scaled_loss_does_not_underflow_first(half, layout):
    scores = layout(4 * torch.randn(8, 8, 500, generator=torch.Generator().manual_seed(0)).to(half))
    inputs = scores.detach().requires_grad_(), scores.float().requires_grad_()
    for each in inputs:
        (SmoothTopkLoss(5)(each, scores.argmin(1)) * 2**14).backward()
    assert_close(inputs[0].grad.float(), inputs[1].grad, rtol=torch.finfo(half).eps, atol=2.0**-24)


@pytest.mark.parametrize("scale", [0.25, 2**14, 0.3, 1 / 7])
def test_only_a_scaled_mean_in_bfloat16_is_rounded_twice(half, scale):
    scores = 4 * torch.randn(64, 500, generator=torch.Generator().manual_seed(0)).to(half)
    inputs = scores.detach().requires_grad_(), scores.float().requires_grad_()
    for each in inputs:
        with torch.autocast("cpu", half):  # The loss is then float32, so the scale itself is not rounded.
            (SmoothTopkLoss(5)(each, scores.argmin(1)) * scale).backward()
    roundings = 2 if half == torch.bfloat16 and np.log2(scale) % 1 else 1
    limits = torch.finfo(half)
    rtol, atol = roundings * limits.eps / 2 + 1e-6, limits.tiny * limits.eps / 2
    assert_close(inputs[0].grad.float(), inputs[1].grad, rtol=rtol, atol=atol)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_padded_batch_is_solved_once(half, layout, monkeypatch):
    scores = layout(torch.randn(3, 10, 40, generator=torch.Generator().manual_seed(0)).to(half))
    labels, solved, solve = scores.argmin(1), [], launch.topk_loss
    labels[..., 0] = -100
    inputs = scores.detach().requires_grad_(), scores.float().requires_grad_()
    by_row = SmoothTopkLoss(5, reduction="none")(inputs[1], labels)
    SmoothTopkLoss(5)(inputs[1], labels).backward()
    assert_close(inputs[1].grad, torch.autograd.grad(by_row.sum() / (labels >= 0).sum(), inputs[1])[0])
    monkeypatch.setattr(launch, "topk_loss", lambda problem: solved.append(1) or solve(problem))
    SmoothTopkLoss(5)(inputs[0], labels).backward()
    assert len(solved) == 1
    assert_close(inputs[0].grad, inputs[1].grad.to(half), **EXACTLY)


@pytest.mark.parametrize("function", [logesp.logsumexp_k, logesp.softmax_k, logesp.entropy_k])
def test_the_scores_may_be_overwritten_before_the_backward_pass(half, function):
    grads, leaf = [], torch.linspace(-2, 2, 12).view(2, 6).to(half).requires_grad_()
    for overwrite in (False, True):
        scores = leaf * 1
        result = function(scores, 2)
        if overwrite:
            scores.detach().zero_()
        grads += torch.autograd.grad(result.square().sum(), leaf)
    assert_close(*grads, **EXACTLY)
