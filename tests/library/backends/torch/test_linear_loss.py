"""linear_topk_loss against the layer followed by the loss."""

from unittest import mock

import pytest
import torch
from torch.nn.functional import linear
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from logesp import _linear_loss
from logesp.nn import SmoothTopkLoss, linear_topk_loss

each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Or these few logits would make one chunk."""
    monkeypatch.setattr(_linear_loss, "_MIN_LOGITS", 0)


def unfused(input, linear_weight, target, k, tau=1.0, linear_bias=None, **options):
    logits = linear(input, linear_weight, linear_bias)
    losses = SmoothTopkLoss(k, tau, **options)(logits.reshape(-1, len(linear_weight)), target.flatten())
    return losses.view(target.shape) if losses.ndim else losses


def arguments(batch=(3, 70), classes=40, dtype=torch.float64):
    torch.manual_seed(0)
    target = torch.randint(classes, batch).masked_fill(torch.rand(batch) < 0.3, -100)
    reals = {"input": (*batch, 8), "linear_weight": (classes, 8), "linear_bias": (classes,)}
    return {name: torch.randn(shape).to(dtype) for name, shape in reals.items()} | {"target": target, "k": 3}


def results(function, given, learned=("input", "linear_weight", "linear_bias")):
    leaves = {name: given[name].detach().requires_grad_() for name in learned}
    loss = function(**given | leaves)
    incoming = torch.linspace(0.5, 2, loss.numel()).view(loss.shape).to(loss)
    return loss.detach(), *torch.autograd.grad(loss, list(leaves.values()), incoming)


@each_reduction
@pytest.mark.parametrize("batch", [(3, 70), (5,), (0,)])
@pytest.mark.parametrize(
    "learned",
    [("input",), ("linear_weight",), ("tau",), ("input", "linear_weight", "linear_bias", "tau", "alpha")],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_is_the_loss_of_the_logits(reduction, batch, learned, is_weighted):
    given = arguments(batch) | {"tau": torch.tensor(0.6), "alpha": torch.tensor(0.4), "reduction": reduction}
    given["weight"] = torch.rand(40, dtype=torch.float64) if is_weighted else None
    found, expected = (results(each, given, learned) for each in (linear_topk_loss, unfused))
    assert_close(found, expected, equal_nan=True)
    with torch.no_grad():
        assert_close(linear_topk_loss(**given), expected[0], equal_nan=True)


@each_reduction
def test_one_row_with_no_batch(reduction):
    given = arguments(()) | {"target": torch.tensor(1), "reduction": reduction}
    assert_close(results(linear_topk_loss, given), results(lambda **own: unfused(**own).sum(), given))


@each_reduction
def test_every_row_ignored(reduction):
    given = arguments() | {"target": torch.full((3, 70), 7), "ignore_index": 7, "reduction": reduction}
    assert_close(results(linear_topk_loss, given), results(unfused, given), equal_nan=True)


def test_an_ignored_row_costs_nothing_and_may_hold_anything():
    given = arguments()
    expected = results(unfused, given)
    given["input"][given["target"] == -100] = torch.nan
    with FlopCounterMode(display=False) as counter:
        assert_close(results(linear_topk_loss, given), expected)
    assert counter.get_total_flops() <= 3 * 2 * (given["target"] >= 0).sum() * 40 * 8


@each_reduction
def test_tied_weights_and_a_second_backward_pass(reduction):
    given, grads = arguments(), []
    for function in (linear_topk_loss, unfused):
        table = given["linear_weight"].detach().requires_grad_()
        loss = function(
            table[given["target"].abs() % 7].tanh(), table, given["target"], 3, reduction=reduction
        )
        (3 * loss).sum().backward(retain_graph=True)
        loss.sum().backward()
        grads.append(table.grad)
    assert_close(*grads)


@each_reduction
def test_it_never_holds_a_tenth_of_the_logits(reduction, monkeypatch):
    monkeypatch.undo()

    class Sizes(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            result = operator(*arguments, **options or {})
            sizes = [each.numel() for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
            self.largest = max([self.largest, *sizes])
            return result

    given = arguments((2048,), 500) | {"reduction": reduction}
    with Sizes() as sizes:
        results(linear_topk_loss, given)
    assert 0 < sizes.largest < 2048 * 500 / 20


def test_few_classes_take_few_chunks(monkeypatch):
    monkeypatch.undo()
    given = arguments((5000,), 20)
    with mock.patch.object(torch, "addmm", wraps=torch.addmm) as product:
        found = results(linear_topk_loss, given)
    assert product.call_count == 3
    assert_close(found, results(unfused, given))


@each_reduction
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("is_autocast", [False, True])
def test_half_precision_is_as_near_the_truth_as_the_whole_product(reduction, dtype, is_autocast):
    given = arguments((4096,), dtype=torch.float32 if is_autocast else dtype) | {"reduction": reduction}
    exact = results(
        unfused, given | {name: given[name].double() for name in ("input", "linear_weight", "linear_bias")}
    )
    with torch.autocast("cpu", dtype, enabled=is_autocast):
        found, whole = results(linear_topk_loss, given), results(unfused, given)
    for ours, theirs, truth in zip(found, whole, exact, strict=True):
        assert ours.dtype == theirs.dtype
        slack = torch.finfo(dtype).eps / 2 * truth.norm()
        assert (ours - truth).norm() <= (theirs - truth).norm() + slack


def test_the_weights_gradient_is_summed_in_float32():
    """Added up in bfloat16, 24 equal chunks would drift by several units."""
    given = arguments((1,), dtype=torch.bfloat16) | {"target": torch.tensor([1]), "reduction": "sum"}
    one = results(linear_topk_loss, given)[2]
    many = given | {"input": given["input"].expand(1536, 8), "target": given["target"].expand(1536)}
    assert_close(results(linear_topk_loss, many)[2], 1536 * one, rtol=2**-7, atol=0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda function: torch.compile(function, backend="aot_eager"),
        lambda function: lambda **given: checkpoint(function, use_reentrant=False, **given),
    ],
)
def test_compiled_and_checkpointed(wrap):
    assert_close(results(wrap(linear_topk_loss), arguments()), results(unfused, arguments()))


@each_reduction
def test_a_checkpoint_runs_its_region_only_once_more(reduction):
    def region(input, **others):
        calls.append(input)
        return linear_topk_loss(input.tanh(), **others)

    given, calls = arguments() | {"reduction": reduction}, []
    found = results(lambda **own: checkpoint(region, use_reentrant=False, **own), given)
    assert len(calls) == 2
    assert_close(found, results(region, given))


def test_torch_func_is_refused():
    with pytest.raises(NotImplementedError, match="SmoothTopkLoss does"):
        torch.func.grad(lambda input: linear_topk_loss(**arguments() | {"input": input}))(
            arguments()["input"]
        )


def test_a_second_derivative_is_refused():
    given = arguments()
    loss = linear_topk_loss(**given | {"input": given["input"].requires_grad_()})
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.grad(loss, given["input"], create_graph=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"linear_weight": torch.ones(8, 40)}, r"\(classes, features\)"),
        ({"target": torch.ones(70, 3, dtype=torch.int64)}, r"target has shape \(70, 3\)"),
        ({"target": torch.ones(3, 70)}, "class indices"),
        ({"target": torch.full((3, 70), 40)}, "40"),
        ({"linear_bias": torch.ones(8)}, "linear_bias has shape"),
        ({"weight": torch.ones(8)}, "weight has shape"),
        ({"weight": [1.0] * 40}, "must be tensors"),
        ({"ignore_index": None}, "-100"),
        ({"k": 41}, "k=41"),
        ({"k": [1, 2]}, "one integer"),
        ({"tau": -1.0}, "tau"),
        ({"reduction": "max"}, "reduction='max'"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        linear_topk_loss(**arguments() | change)
