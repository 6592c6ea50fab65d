"""TopkGate: its masks, its short rows, its gradient, and the contexts that it must survive."""

import copy
import itertools
import math
import pickle

import pytest
import torch
from scipy import stats
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import logesp
from logesp.nn import TopkGate

INF = math.inf
each_mode = pytest.mark.parametrize("mode", ["sample", "hard", "soft"])
each_method = pytest.mark.parametrize("method", ["auto", "torch", "sequential"])


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def causal(n):
    return normal(2, n, n).masked_fill(torch.ones(n, n, dtype=torch.bool).triu(1), -INF)


def gradients(function, *inputs):
    leaves = [each.detach().requires_grad_() for each in inputs]
    result = function(*leaves)
    return result.detach(), *torch.autograd.grad(result, leaves, normal(*result.shape, seed=1).to(result))


@each_mode
@each_method
@pytest.mark.parametrize(("n", "k"), [(6, 3), (300, 4), (300, 12), (4, 4), (3, 7), (5, 0)])
@pytest.mark.parametrize("tau", [1.0, 1e-30, 0.0])
def test_a_short_row_takes_every_unmasked_score(mode, method, n, k, tau):
    scores = causal(n)[:, [*range(min(n, 14)), -1]]
    scores[1, 0] = -INF
    mask, grad = gradients(TopkGate(k, tau, mode=mode, method=method), scores)
    counts = scores.isfinite().sum(-1)
    assert_close(mask.sum(-1), counts.clamp(max=k).float())
    assert mask[counts <= k].equal(scores.isfinite()[counts <= k].float())
    assert not mask[scores == -INF].any()
    assert mode == "soft" or mask.equal(mask.bool().float())
    assert not grad[counts <= k].any()
    assert grad.equal(gradients(lambda s: logesp.softmax_k(s, min(k, n), tau, method=method), scores)[1])


@each_method
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(("n", "k"), [(8, 3), (1000, 5), (1000, 300), (1000, 999)])
@pytest.mark.parametrize("untied", [1, 9])
def test_a_tie_goes_to_the_lower_index(method, dtype, n, k, untied):
    scores = torch.cat([normal(4, n).round(), torch.zeros(1, n), torch.full((1, n), INF), normal(2, n)])
    scores = torch.cat([scores, (1.01 ** torch.arange(n)).expand(untied, n)]).to(dtype)
    order = scores.argsort(dim=1, descending=True, stable=True)
    expected = torch.zeros_like(scores).scatter(1, order[:, :k], 1)
    assert_close(TopkGate(k, mode="hard", method=method)(scores), expected, rtol=0, atol=0)
    assert TopkGate(k, method=method).eval()(scores).equal(expected)


def test_one_tie_too_many_is_seen_past_the_integers_of_float32():
    mask = TopkGate(2**24, mode="hard")(torch.zeros(2**24 + 1))
    assert (mask[:-1].all(), mask[-1]) == (True, 0)


def test_soft_is_pi_in_evaluation_too():
    assert TopkGate(2, 0.5, mode="soft").eval()(normal(3, 5)).equal(logesp.softmax_k(normal(3, 5), 2, 0.5))


@each_method
def test_draws_have_the_exact_distribution(method):
    torch.manual_seed(0)
    row, count = torch.tensor([0.5, -1, 1, -INF, 0, 0]), 20_000
    drawn = TopkGate(3, 0.8, method=method)(row.expand(count, -1))
    subsets = torch.tensor(
        [[i in own for i in range(6)] for own in itertools.combinations([0, 1, 2, 4, 5], 3)]
    )
    found = (drawn[:, None] == subsets).all(2).sum(0)
    assert found.sum() == count
    assert stats.chisquare(found, count * logesp.log_prob_k(row.double(), subsets, 0.8).exp()).pvalue > 1e-4


@each_mode
@each_method
def test_a_nan_spoils_only_its_row(mode, method):
    mask = TopkGate(2, mode=mode, method=method)(torch.tensor([[0, math.nan, 1], [0, INF, 900]]))
    assert mask[0].isnan().all()
    assert mask[1].tolist() == [0, 1, 1]


@each_mode
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("shape", "dim"), [((7,), 0), ((2, 7, 3, 3), 1), ((7, 4), -2), ((0, 7), 1)])
def test_any_axis_and_a_learned_tau(mode, dtype, shape, dim):
    scores, tau = normal(*shape).to(dtype), torch.tensor(0.7)
    for inputs in ((scores,), (scores, tau)):
        mask, *found = gradients(lambda s, tau=0.7: TopkGate(3, tau, mode=mode, dim=dim)(s), *inputs)
        assert (mask.shape, mask.dtype) == (shape, dtype)
        assert ((mask.sum(dim) - 3).abs() < 0.03).all()
        assert_close(found, gradients(lambda s, tau=0.7: logesp.softmax_k(s, 3, tau, axis=dim), *inputs)[1:])


@each_mode
def test_higher_derivatives_are_those_of_softmax_k(mode):
    def second(function):
        scores = normal(2, 5).double().requires_grad_()
        (first,) = torch.autograd.grad(function(scores), scores, normal(2, 5).double(), create_graph=True)
        return torch.autograd.grad(first.square().sum(), scores)

    assert_close(second(TopkGate(2, mode=mode)), second(lambda s: logesp.softmax_k(s, 2)))


@each_mode
def test_autocast_keeps_the_dtype(mode):
    with torch.autocast("cpu"):
        assert TopkGate(2, mode=mode)(normal(3, 4) @ normal(4, 5)).dtype == torch.bfloat16


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_makes_the_same_draw_again(use_reentrant):
    def block(scores):
        return (TopkGate(3)(scores) * scores).square()

    grads = []
    for function in (block, lambda s: checkpoint(block, s, use_reentrant=use_reentrant)):
        torch.manual_seed(0)
        function(scores := normal(50, 10).requires_grad_()).sum().backward()
        grads.append(scores.grad)
    assert grads[0].equal(grads[1])


@each_mode
def test_compile(mode):
    torch.compiler.reset()
    gate = TopkGate(3, torch.nn.Parameter(torch.tensor(0.7)), mode=mode)
    compiled = torch.compile(gate, fullgraph=True, dynamic=True, backend="aot_eager")
    for scores in (causal(6), causal(9), causal(2)):
        results = []
        for function in (gate, compiled):
            torch.manual_seed(0)
            mask = function(scores.requires_grad_())
            results.append((mask, *torch.autograd.grad(mask, (scores, gate.tau), normal(*mask.shape))))
        assert_close(*results)
        assert results[0][2].isfinite()


@each_mode
def test_export(mode):
    gate, results = TopkGate(3, mode=mode), []
    for function in (gate, torch.export.export(gate, (causal(6),), strict=False).module()):
        torch.manual_seed(0)
        results.append(gradients(function, causal(6)))
    assert_close(*results)


@each_mode
def test_it_never_reads_a_device(mode):
    """Neither kind of tensor has values, so reading one would raise."""
    gate = TopkGate(3, mode=mode)
    assert gradients(gate, causal(6).to("meta"))[1].is_meta
    with FakeTensorMode():
        assert gate(torch.ones(2, 6, device="cuda")).is_cuda


def test_it_is_saved_whole():
    gate = TopkGate(2, torch.nn.Parameter(torch.tensor(0.5)), mode="hard", dim=0)
    assert list(gate.state_dict()) == ["tau"]
    for each in (pickle.loads(pickle.dumps(gate)), copy.deepcopy(gate)):
        assert repr(each) == "TopkGate(k=2, tau=0.5 (learned), mode='hard', dim=0)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TopkGate(-1), "k=-1"),
        (lambda: TopkGate(1.5), "k=1.5"),
        (lambda: TopkGate([1, 2]), "one integer"),
        (lambda: TopkGate(1, -1.0), "tau"),
        (lambda: TopkGate(1, mode="gumbel"), "mode='gumbel'"),
        (lambda: TopkGate(1, method="quick"), "method='quick'"),
        (lambda: TopkGate(1, dim=2)(torch.ones(2, 2)), "=2 must be from -2 to 1"),
        (lambda: TopkGate(1)([1.0]), "tensor"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("n", [70, 300])
def test_a_draw_at_a_huge_tau_has_k_ones(dtype, n):
    mask = TopkGate(5, 1e30)(torch.linspace(-3, 3, 4 * n).view(4, n).to(dtype))
    assert (mask == 1).sum(1).tolist() == (mask != 0).sum(1).tolist() == [5] * 4
