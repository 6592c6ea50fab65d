"""SmoothTopkLoss and the compatibility classes, as a training loop uses them."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import logesp
from logesp.compat import MaxTop1SVM, MaxTopkSVM, SmoothTop1SVM, SmoothTopkSVM
from logesp.nn import SmoothTopkLoss


def batch(*shape):
    generator = torch.manual_seed(0)
    scores = torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
    return scores, torch.randint(7, shape[:1] + shape[2:] if len(shape) > 1 else (), generator=generator)


@pytest.mark.parametrize("shape", [(7,), (20, 7), (4, 7, 3, 2)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, torch.linspace(0.5, 2, 7, dtype=torch.float64)])
@pytest.mark.parametrize("ignore_index", [-100, 4, 99])
def test_conventions_are_those_of_cross_entropy(shape, reduction, weight, ignore_index):
    scores, target = batch(*shape)
    if ignore_index != 99 and target.ndim:
        target[1] = ignore_index
    options = {"weight": weight, "ignore_index": ignore_index, "reduction": reduction}
    ours = SmoothTopkLoss(1, alpha=0, **options)(scores, target)
    theirs = torch.nn.CrossEntropyLoss(**options)(scores, target)
    assert_close(ours, theirs, equal_nan=True)
    assert_close(torch.autograd.grad(ours.sum(), scores), torch.autograd.grad(theirs.sum(), scores))


def test_an_ignored_row_may_be_fully_masked():
    scores = torch.tensor([[1.0, 2, 3], [-torch.inf] * 3], requires_grad=True)
    loss = SmoothTopkLoss(1)(scores, torch.tensor([0, -100]))
    assert loss.item() == pytest.approx(3.349012216768186)
    assert torch.autograd.grad(loss, scores)[0][1].tolist() == [0, 0, 0]


def test_second_derivatives_through_the_mean():
    scores, target = batch(3, 7)
    assert torch.autograd.gradgradcheck(lambda s: SmoothTopkLoss(3)(s, target), scores, fast_mode=True)


def test_a_half_precision_mean_does_not_overflow():
    scores = torch.tensor([[0.0, 1000]], dtype=torch.float16).expand(100, 2)
    assert SmoothTopkLoss(1)(scores, torch.zeros(100, dtype=torch.int64)).item() == 1001


@pytest.mark.parametrize("compiled", [False, True])
def test_settings_change_between_steps(compiled):
    scores, target = batch(5, 7)
    module = SmoothTopkLoss(2)
    torch.compiler.reset()
    run = torch.compile(module, fullgraph=True, backend="aot_eager") if compiled else module
    # More steps than torch will recompile for.
    for step in range(12):
        module.k, module.tau, module.alpha = k, tau, alpha = 1 + step % 4, 0.7**step, 0.1 * step
        value, grad = logesp.topk_loss(scores.detach(), target, k, tau, alpha=alpha, return_grad=True)
        loss = run(scores, target)
        assert_close(loss, value.mean())
        assert_close(torch.autograd.grad(loss, scores)[0], grad / 5)


@pytest.mark.parametrize("module", [SmoothTopkLoss(3, 0.5, weight=torch.arange(1.0, 8)), SmoothTopkSVM(7)])
def test_copies_and_moves(module):
    scores, target = batch(5, 7)
    for other in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module).to(torch.float64).cpu()):
        assert_close(other(scores, target), module(scores, target))
    assert copy.deepcopy(module).to("meta")(scores.to("meta"), target.to("meta")).is_meta


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s, t: SmoothTopkLoss(0), ValueError, "k=0"),
        (lambda s, t: SmoothTopkLoss(2, reduction="avg"), ValueError, "reduction='avg'"),
        (lambda s, t: SmoothTopkLoss(2, tau=torch.nn.Parameter(torch.ones(2))), TypeError, "tau"),
        (lambda s, t: SmoothTopkLoss(8)(s, t), ValueError, "k=8"),
        (lambda s, t: SmoothTopkLoss(2)(s, t + 7), ValueError, "labels=.* from 0 to 6"),
        (lambda s, t: SmoothTopkLoss(2)(s, t[:1]), ValueError, r"target has shape \(1,\)"),
        (lambda s, t: SmoothTopkLoss(2)(s, s.softmax(1)), TypeError, "class indices"),
        (lambda s, t: SmoothTopkLoss(2, weight=torch.ones(3))(s, t), ValueError, "weight has shape"),
        (lambda s, t: SmoothTop1SVM(2)(s, t), ValueError, r"must be \(N, 2\)"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(*batch(5, 7))


@pytest.mark.parametrize(
    ("module", "k", "tau", "alpha"),
    [
        (SmoothTop1SVM(7), 1, 1, 1),
        (SmoothTop1SVM(7, 0.5, 0.1), 1, 0.1, 0.5),
        (SmoothTopkSVM(7), 5, 1, 1),
        (SmoothTopkSVM(7, 0, 0.1, 2), 2, 0.1, 0),
        (MaxTop1SVM(7, 2), 1, 0, 2),
        (MaxTopkSVM(7, None, 3), 3, 0, 1),
    ],
)
def test_compat_classes(module, k, tau, alpha):
    scores, target = batch(5, 7)
    assert_close(module(scores, target), logesp.topk_loss(scores, target, k, tau, alpha=alpha).mean())
    module.tau = 0.3
    expected = logesp.topk_loss(scores, target, k, 0.3 if tau else 0, alpha=alpha).mean()
    assert_close(module(scores, target), expected)


def test_checkpoints_of_the_papers_package_load_strictly():
    model = torch.nn.ModuleDict({"instance_loss_fn": SmoothTop1SVM(n_classes=2)})
    checkpoint = {"instance_loss_fn.labels": torch.tensor([0, 1])}
    assert_close(dict(model.state_dict()), checkpoint)
    model.load_state_dict(checkpoint, strict=True)


@pytest.mark.parametrize("scenario", ["distributed", "workers"])
def test_other_processes(scenario, tmp_path):
    script = Path(__file__).with_name("process_scenarios.py")
    subprocess.run([sys.executable, script, scenario, tmp_path], check=True, timeout=280)


def test_gradients_of_each_sample():
    scores, target = batch(5, 7)
    module = SmoothTopkLoss(2, weight=torch.arange(1.0, 8), reduction="sum")
    each = torch.func.vmap(torch.func.grad(module))(scores, target)
    assert_close(each, torch.autograd.grad(module(scores, target), scores)[0])


def test_a_retained_graph_gives_the_same_gradient_again():
    scores, target = batch(5, 7)
    loss = 3 * SmoothTopkLoss(2)(scores, target)
    first, last = (torch.autograd.grad(loss, scores, retain_graph=keep)[0] for keep in (True, False))
    assert_close(first, last)
    weights = torch.tensor([1.0, 2.0], dtype=torch.float64)
    (batched,) = torch.autograd.grad(
        SmoothTopkLoss(2)(scores, target), scores, weights, is_grads_batched=True
    )
    assert_close(batched[1], first * 2 / 3)
