"""A row whose label is ignored adds exactly 0 to the loss and to every derivative, whatever it holds."""

import math

import pytest
import torch
from torch import func
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from logesp.nn import SmoothTopkLoss

INF = math.inf
TARGET = torch.tensor([1, -100, -100, -100, -100, -100, -100, 3])
KEPT = TARGET >= 0


def spoilt(n=6, dtype=torch.float64):
    scores = torch.randn(8, n, dtype=dtype, generator=torch.manual_seed(0))
    scores[1], scores[2, 4], scores[3], scores[4] = math.nan, math.nan, INF, -INF
    scores[5, 0], scores[5, 2], scores[6, 0] = INF, -INF, math.nan
    return scores


def derivatives(module, scores, target, order):
    """The losses, and then each gradient of the last one's squared norm."""
    leaf = scores.clone().requires_grad_()
    results = [module(leaf, target)]
    for i in range(order):
        results += torch.autograd.grad(results[-1].square().sum(), leaf, create_graph=i < order - 1)
    return results


def assert_as_without_them(module, scores, order, run=None):
    expected = derivatives(module, scores[KEPT], TARGET[KEPT], order)
    run = module if run is None else run
    for found, wanted in zip(derivatives(run, scores, TARGET, order), expected, strict=True):
        assert_close(found[KEPT] if found.ndim else found, wanted)
        assert not (found.ndim and found[~KEPT].any())


@pytest.mark.parametrize("name", ["auto", "torch", "divide_conquer"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, torch.tensor([INF, 1, 2, 3, 4, 5])])
def test_every_reduction(name, reduction, weight):
    module = SmoothTopkLoss(2, weight=weight, reduction=reduction, method=name)
    for order in (1, 3):
        assert_as_without_them(module, spoilt(), order)


@pytest.mark.parametrize("name", ["auto", "torch"])
@pytest.mark.parametrize(("n", "k"), [(6, 1), (6, 5), (6, 6), (300, 5), (300, 12), (300, 100)])
@pytest.mark.parametrize("tau", [0.5, 1e-30, 0.0, 1e30])
def test_every_regime(name, n, k, tau):
    assert_as_without_them(SmoothTopkLoss(k, tau, method=name), spoilt(n), 1)
    assert_as_without_them(SmoothTopkLoss(k, min(tau, 1), method=name), spoilt(n, torch.float32), 1)


def test_learned_numbers():
    numbers = [torch.nn.Parameter(torch.tensor(0.5, dtype=torch.float64)) for _ in range(2)]
    module = SmoothTopkLoss(2, *numbers)
    assert_as_without_them(module, spoilt(), 2)
    losses = module(spoilt(), TARGET), module(spoilt()[KEPT], TARGET[KEPT])
    assert_close(*(torch.autograd.grad(loss, numbers) for loss in losses))


def test_pixels_and_expanded_rows():
    module = SmoothTopkLoss(2, reduction="none")
    found = derivatives(module, spoilt().T.expand(2, 6, 8), TARGET.expand(2, 8), 2)
    for pixels, rows in zip(found, derivatives(module, spoilt(), TARGET, 2), strict=True):
        assert_close(pixels[1].t(), rows)
    assert_close(
        module(spoilt()[0].expand(1600, 6), TARGET.repeat(200))[:8], module(spoilt()[[0] * 8], TARGET)
    )


def test_compiled_exported_and_transformed():
    module, scores = SmoothTopkLoss(2, reduction="sum"), spoilt()
    torch.compiler.reset()
    assert_as_without_them(module, scores, 1, torch.compile(module, fullgraph=True, backend="aot_eager"))
    assert_as_without_them(module, scores, 2, torch.export.export(module, (scores, TARGET)).module())
    expected = func.grad(module)(scores.nan_to_num(0, 0, 0), TARGET)
    assert_close(func.vmap(func.grad(module))(scores, TARGET), expected)
    assert_close(func.jacfwd(module)(scores, TARGET), expected)
    assert_close(
        func.hessian(module)(scores, TARGET), func.hessian(module)(scores.nan_to_num(0, 0, 0), TARGET)
    )


@pytest.mark.parametrize("name", ["auto", "torch"])
def test_a_batch_of_nothing_else_and_a_nan_that_counts(name):
    module = SmoothTopkLoss(2, method=name)
    loss, grad = derivatives(module, spoilt(), torch.full((8,), -100), 1)
    assert loss.isnan()  # The mean of no rows, as in cross_entropy.
    assert not grad.any()
    assert derivatives(module, spoilt(), TARGET.abs() % 6, 1)[1][1].isnan().all()


def test_a_device_makes_no_more_passes_for_them():
    class Passes(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if not operation.is_view and getattr(result, "shape", None) == (8, 6):
                passes.append(operation.overloadpacket.__name__)
            return result

    passes, scores = [], torch.empty(8, 6, device="meta", requires_grad=True)
    with Passes():
        torch.autograd.grad(SmoothTopkLoss(2)(scores, TARGET.to("meta")), scores)
    assert passes == ["mul"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("incoming", [torch.inf, torch.nan])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("shape", [(3, 5), (2, 5, 3)])
def test_no_incoming_gradient_reaches_an_ignored_row(dtype, incoming, create_graph, shape):
    leaf = torch.linspace(-1, 1, 30)[: torch.Size(shape).numel()].view(shape).to(dtype).requires_grad_()
    target = torch.tensor([1, -100, 2]).expand(shape[0], *shape[2:])
    loss = SmoothTopkLoss(2)(leaf, target)
    (grad,) = torch.autograd.grad(loss, leaf, torch.full_like(loss, incoming), create_graph=create_graph)
    assert grad.movedim(1, -1)[target < 0].eq(0).all()
    assert not grad.movedim(1, -1)[target >= 0].isfinite().any()
