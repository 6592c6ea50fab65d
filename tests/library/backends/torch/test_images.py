"""Scores with the classes on axis 1, which simd reads where they lie."""

import pytest
import torch
from torch.testing import assert_close

import logesp
from logesp.nn import SmoothTopkLoss

IMAGES = torch.randn(2, 7, 3, 5, dtype=torch.float64, generator=torch.manual_seed(0))
TARGET = torch.randint(7, (2, 3, 5), generator=torch.manual_seed(0))
STEPS = {
    "criterion": lambda scores: SmoothTopkLoss(3)(scores, TARGET),
    "ignoring": lambda scores: SmoothTopkLoss(3, ignore_index=2)(scores, TARGET),
    "F": lambda scores: logesp.logsumexp_k(scores, 3, axis=1).square().sum(),
    "softmax_k": lambda scores: logesp.softmax_k(scores, 3, axis=1).square().sum(),
    "both": lambda scores: logesp.topk_loss(scores, TARGET, 3, axis=1, return_grad=True)[1].square().sum(),
}


@pytest.mark.parametrize("step", STEPS)
def test_derivatives(step):
    scores = IMAGES.clone().requires_grad_()
    assert torch.autograd.gradcheck(STEPS[step], scores, fast_mode=True)
    assert torch.autograd.gradgradcheck(STEPS[step], scores, fast_mode=True)


@pytest.mark.parametrize("step", STEPS)
def test_the_scores_may_be_overwritten_before_the_backward_pass(step):
    leaf = IMAGES.clone().requires_grad_()
    scores = leaf * 1
    loss = STEPS[step](scores)
    scores.zero_()
    assert_close(torch.autograd.grad(loss, leaf), torch.autograd.grad(STEPS[step](leaf), leaf))


def test_but_not_before_a_second_derivative_of_the_criterion():
    leaf = IMAGES.clone().requires_grad_()
    loss = STEPS["criterion"](scores := leaf * 1)
    scores.zero_()
    with pytest.raises(RuntimeError, match="modified in place"):
        torch.autograd.grad(loss, leaf, create_graph=True)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_classes_of_a_gradient_are_contiguous_whatever_the_layout(requires_grad):
    scores = IMAGES.clone().requires_grad_(requires_grad)
    assert logesp.softmax_k(scores, 3, axis=1).permute(0, 2, 3, 1).is_contiguous()
    assert logesp.softmax_k(scores.view(7, 30).T, 3).is_contiguous()


def test_vmap_with_the_classes_on_another_axis():
    assert_close(
        torch.vmap(lambda image: logesp.softmax_k(image, 2, axis=0))(IMAGES),
        logesp.softmax_k(IMAGES, 2, axis=1),
    )


def test_the_default_device_does_not_matter():
    row, k = torch.linspace(0, 1, 300), torch.arange(301)

    def results():
        return (
            logesp.logsumexp_k(row, k),
            logesp.softmax_k(row, k),
            logesp.hessian_k(row, 3),
            STEPS["criterion"](leaf),
        )

    leaf = IMAGES.clone().requires_grad_()
    expected = results()
    with torch.device("meta"):
        found = results()
    assert_close(found, expected)
