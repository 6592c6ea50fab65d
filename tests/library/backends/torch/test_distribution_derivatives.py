"""Derivatives of log π, log P(A) and the entropy in the scores, and of everything in τ and α."""

import copy
import itertools
import math

import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import gradcheck, gradgradcheck

import logesp
from logesp.compat import SmoothTopkSVM
from logesp.nn import SmoothTopkLoss
from logesp_verify.reference.recurrence import sigma_and_pi

INF = math.inf
SCORES = torch.randn(3, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
CHOSEN = torch.tensor([[1, 0, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 1, 0]])
LABELS, ORDERS = torch.tensor([0, 5, 2]), torch.tensor([1, 4, 3])
FUNCTIONS = {
    "log_softmax": lambda s, t, **o: logesp.log_softmax_k(s, 2, t, **o),
    "log_prob": lambda s, t, **o: logesp.log_prob_k(s, CHOSEN, t, **o),
    "entropy": lambda s, t, **o: logesp.entropy_k(s, ORDERS, t, **o),
    "F": lambda s, t, **o: logesp.logsumexp_k(s, ORDERS, t, **o),
    "softmax": lambda s, t, **o: logesp.softmax_k(s, 2, t, **o),
    "loss": lambda s, t, **o: logesp.topk_loss(s, LABELS, ORDERS, t, alpha=0.3 * t + 0.1, **o),
    "loss_grad": lambda s, t, **o: logesp.topk_loss(s, LABELS, 2, t, alpha=t * t, return_grad=True, **o)[1],
    "hessian": lambda s, t, **o: logesp.hessian_k(s, 2, t, vector=SCORES.to(s.device), **o),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def leaves(scores=SCORES, tau=0.7):
    return scores.clone().requires_grad_(), torch.tensor(tau, dtype=torch.float64, requires_grad=True)


def gradients(function, *inputs):
    value = function(*inputs)
    weights = torch.linspace(-1, 2, value.numel(), dtype=value.dtype, device=value.device).view(value.shape)
    return value.detach(), *torch.autograd.grad(value, inputs, weights)


@each_function
@pytest.mark.parametrize("name", ["simd", "torch"])
def test_first_and_second_derivatives(function, name):
    def call(scores, tau):
        return function(scores, tau, method=name)

    assert gradcheck(call, leaves(), check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(call, leaves(), fast_mode=True)
    assert gradcheck(lambda tau: call(SCORES, tau), leaves()[1:])


@each_function
def test_learning_tau_changes_no_value(function):
    assert function(*leaves()).equal(function(SCORES, 0.7))
    with torch.no_grad():
        assert function(SCORES, torch.nn.Parameter(leaves()[1])).equal(function(SCORES, 0.7))


def exact_results(row, k, tau, label, alpha):
    """F, the loss, the entropy, log P(the first k) and each log π, by the textbook recurrence."""

    def solve(scores, order, temperature):
        sigma, pi = sigma_and_pi([mpmath.exp(s / temperature) for s in scores], order)
        return temperature * mpmath.log(sigma), pi

    value, pi = solve(row, k, tau)
    more, fewer = (solve(row[:label] + row[label + 1 :], order, k * tau)[0] for order in (k, k - 1))
    loss = tau * mpmath.log1p(mpmath.exp((alpha + (more - fewer - row[label]) / k) / tau))
    return [
        value,
        loss,
        (value - mpmath.fdot(pi, row)) / tau,
        (sum(row[:k]) - value) / tau,
        *map(mpmath.log, pi),
    ]


@pytest.mark.parametrize("tau", [2.0, 2.0**-7, 2.0**-20])
@pytest.mark.parametrize(
    ("dtype", "name"), [(torch.float32, "simd"), (torch.float64, "simd"), (torch.float64, "torch")]
)
@pytest.mark.parametrize(("k", "above", "masked"), [(2, 0, 1), (5, 0, 1), (3, 0, 300), (3, 12, 300)])
@pytest.mark.parametrize(
    "gaps", [(0.5, 0, -1, 2, -30, -200, 0), (40, 0, 900, -100, -103, -5000, 1), (0, 1, 0, 3, 2, 1, 0)]
)
def test_derivatives_against_mpmath_in_the_far_tail(gaps, k, above, masked, dtype, name, tau):
    live = [1 + tau * 2000] * above + [1 + tau * gap for gap in gaps]
    k, n, label = k + above, len(live), above + 1
    scores = torch.tensor(live + [-INF] * masked, dtype=dtype)
    assert scores[:n].tolist() == live

    def results(s, t):
        options = {"tau": t, "method": name}
        parts = [
            logesp.logsumexp_k(s, k, **options),
            logesp.topk_loss(s, label, k, alpha=0.25, **options),
            logesp.entropy_k(s, k, **options),
            logesp.log_prob_k(s, torch.arange(len(s)) < k, **options),
        ]
        return torch.cat([torch.stack(parts), logesp.log_softmax_k(s, k, **options)[:n]])

    inputs = leaves(scores, tau)
    outputs = results(*inputs)
    found = [torch.autograd.grad(each, inputs, retain_graph=True) for each in outputs]
    in_scores, in_tau = (torch.stack(each).double().numpy() for each in zip(*found, strict=True))
    assert not in_scores[:, n:].any()

    with mpmath.workdps(80):
        point, step = [*map(mpmath.mpf, [*live, tau])], mpmath.mpf(10) ** -35

        def at(i, change):
            *row, t = (each + change * (i == j) for j, each in enumerate(point))
            return np.array(exact_results(row, k, t, label, 0.25))

        exact = np.array([(at(i, step) - at(i, -step)) / (2 * step) for i in range(n + 1)], float).T
    scale = np.r_[1, 1, [tau] * (n + 2)]
    tolerance = dict.fromkeys(("rtol", "atol"), 128 * torch.finfo(dtype).eps)
    assert_allclose(in_scores[:, :n] * scale[:, None], exact[:, :n] * scale[:, None], **tolerance)
    assert_allclose(in_tau * scale, exact[:, n] * scale, **tolerance)


@pytest.mark.parametrize(("n", "k"), [(4, 1), (70, 9), (1003, 3), (1003, 200)])
@pytest.mark.parametrize("tau", [30.0, 0.1, 1e-4])
def test_the_kernel_for_the_gradient_of_log_pi_agrees_with_the_formula(n, k, tau):
    """The formula serves where a further derivative may be wanted."""
    scores, incoming = torch.randn(2, 300, n, generator=torch.Generator().manual_seed(0))
    scores[::3, 1::4] = -INF
    inputs = scores.requires_grad_(), scores.double()
    found, expected = (
        torch.autograd.grad(logesp.log_softmax_k(s, k, tau), s, incoming.to(s), create_graph=s is not scores)[
            0
        ]
        for s in inputs
    )
    assert ((found - expected).abs().amax(1) <= 64 * 2.0**-23 * expected.abs().amax(1).clamp(1 / tau)).all()


@pytest.mark.parametrize("name", ["log_softmax", "log_prob"])
def test_a_gradient_in_tau_may_be_too_large_for_the_scores_dtype(name):
    found, expected = (
        gradients(FUNCTIONS[name], *leaves(SCORES.to(each), 1e-30))[2]
        for each in (torch.float32, torch.float64)
    )
    assert abs(expected) > 1e58
    assert abs(found / expected - 1) < 1e-5


@each_function
@pytest.mark.parametrize("tau", [0.5, 1e-30, 0.0])
def test_no_gradient_is_nan_on_masks(function, tau):
    scores = SCORES.clone()
    scores[0, 3], scores[1, :4], scores[2, 0], scores[2, 1] = -INF, -INF, -1e30, INF
    _, in_scores, in_tau = gradients(function, *leaves(scores, tau))
    assert in_scores.isfinite().all()
    assert in_tau.isfinite()
    assert not in_scores[scores == -INF].any()


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "log_softmax"])
def test_the_lowest_number_serves_as_a_mask(name):
    def derivatives(mask):
        def total(tau):
            return (
                FUNCTIONS[name](SCORES.float().index_fill(1, torch.tensor([5]), mask), tau)[::2].sin().sum()
            )

        return [outer(total)(torch.tensor(0.5)) for outer in (torch.func.jacfwd, torch.func.hessian)]

    torch.testing.assert_close(derivatives(torch.finfo().min), derivatives(-INF))


def test_tau_on_rows_that_are_ignored_empty_infinite_or_nan():
    def in_tau(scores, labels):
        module = SmoothTopkLoss(
            2, *(torch.nn.Parameter(torch.tensor(0.5)) for _ in range(2)), reduction="sum"
        )
        module(scores, torch.tensor(labels, dtype=torch.int64)).backward()
        return [module.tau.grad.item(), module.alpha.grad.item()]

    spoilt = SCORES.clone()
    spoilt[0, 2] = math.nan
    assert in_tau(spoilt, [-100, 1, 2]) == pytest.approx(in_tau(SCORES[1:], [1, 2]))
    assert np.isnan(in_tau(spoilt, [2, 1, 2])).all()
    assert in_tau(SCORES[:0], []) == [0, 0]
    scores, tau = leaves(torch.tensor([INF, 0, 0]))
    assert torch.autograd.grad(logesp.logsumexp_k(scores, 2, tau), tau)[0].item() == pytest.approx(
        math.log(2)
    )


@pytest.mark.parametrize("tau", [1.0, 1e-6, 5e-324, 0.0])
def test_the_derivative_of_f_in_tau_is_the_entropy(tau):
    scores, learned = leaves(torch.tensor([0, 0, -INF]), tau)
    logesp.logsumexp_k(scores, 1, learned).backward()
    assert learned.grad.item() == pytest.approx(math.log(2))
    assert scores.grad.tolist() == [0.5, 0.5, 0]


def test_all_the_orders_of_a_row_and_images_have_it_too():
    row, tau = leaves(torch.randn(300, dtype=torch.float64))
    logesp.logsumexp_k(row.detach(), torch.arange(301), tau).sum().backward()
    assert_allclose(tau.grad, logesp.entropy_k(row.detach(), torch.arange(301), 0.7).sum())
    images = leaves(torch.randn(2, 4, 3, 3, dtype=torch.float64))
    labels = torch.randint(4, (2, 3, 3))
    assert gradcheck(lambda s, t: logesp.topk_loss(s, labels, 2, t, axis=1), images, fast_mode=True)
    assert gradcheck(lambda s, t: logesp.softmax_k(s, 2, t, axis=1), images, fast_mode=True)
    assert gradcheck(
        lambda s, t: logesp.hessian_k(s, 2, t, vector=images[0].detach() > 0, axis=1), images, fast_mode=True
    )
    assert gradcheck(lambda t: logesp.hessian_k(SCORES, 2, t), images[1:])


@each_function
def test_transforms(function):
    scores, taus = torch.stack([SCORES, -SCORES]), torch.tensor([0.7, 0.2], dtype=torch.float64)

    def total(s, t):
        return function(s, t).sin().sum()

    if function is FUNCTIONS["hessian"]:
        with pytest.raises(NotImplementedError, match="under vmap over τ"):
            torch.func.vmap(torch.func.grad(total))(scores, taus)
    over_tau = None if function is FUNCTIONS["hessian"] else 0
    found = torch.func.vmap(torch.func.grad(total, (0, 1)), (0, over_tau))(
        scores, taus if over_tau == 0 else taus[1]
    )
    in_scores = torch.func.vmap(torch.func.grad(total), (0, None))(scores, 0.2)
    inputs = leaves(scores[1], 0.2)
    expected = torch.autograd.grad(total(*inputs), inputs)
    torch.testing.assert_close((found[0][1], found[1][1], in_scores[1]), (*expected, expected[0]))


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "hessian"])
def test_compile(name):
    torch.compiler.reset()
    compiled = torch.compile(FUNCTIONS[name], backend="aot_eager", fullgraph=True)
    for tau in (0.7, 0.01):
        torch.testing.assert_close(
            gradients(compiled, *leaves(tau=tau)), gradients(FUNCTIONS[name], *leaves(tau=tau))
        )


@pytest.mark.parametrize("name", ["log_softmax", "log_prob", "entropy", "softmax", "loss"])
@pytest.mark.parametrize("is_learned", [False, True])
def test_export(name, is_learned):
    class Model(torch.nn.Module):
        def forward(self, scores, tau=0.3):
            return FUNCTIONS[name](scores, tau)

    inputs = leaves()[: 1 + is_learned]
    exported = torch.export.export(Model(), inputs, strict=False).module()
    torch.testing.assert_close(gradients(exported, *inputs), gradients(Model(), *inputs))


@each_function
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_another_device(function, device):
    scores, tau = SCORES.to("meta").requires_grad_(), torch.tensor(0.5, device=device, requires_grad=True)
    value = function(scores, tau)
    assert (value.device.type, value.shape) == ("meta", function(SCORES, 0.5).shape)
    assert torch.autograd.grad(value.sum(), scores)[0].shape == scores.shape


def test_draws_under_transforms():
    scores = torch.zeros(5, 2, 200)

    def draw(s, **options):
        return logesp.sample_k(s, torch.tensor([50, 70]), size=3, **options)

    for randomness in ("same", "different"):
        draws = torch.vmap(draw, randomness=randomness)(scores)
        assert draws.shape == (5, 3, 2, 200)
        assert (draws.sum(-1) == torch.tensor([50, 70])).all()
        assert draws[0].equal(draws[1]) == (randomness == "same")
    assert torch.vmap(lambda s: draw(s, rng=4))(scores)[2].equal(draw(scores[2], rng=4))
    compiled = torch.compile(draw, backend="aot_eager", fullgraph=True)
    assert not compiled(scores[0]).equal(compiled(scores[0]))
    assert all(compiled(scores[0], rng=seed).equal(draw(scores[0], rng=seed)) for seed in range(12))
    assert draw(scores.to("meta")).shape == (3, 5, 2, 200)


@pytest.mark.parametrize(("learns_tau", "learns_alpha"), [*itertools.product((True, False), repeat=2)][:3])
def test_a_module_learns_its_parameters(learns_tau, learns_alpha):
    numbers = [
        torch.nn.Parameter(torch.tensor(value, dtype=torch.float64)) if is_learned else value
        for value, is_learned in ((0.5, learns_tau), (0.25, learns_alpha))
    ]
    for module in (SmoothTopkLoss(2, *numbers), SmoothTopkSVM(6, *reversed(numbers), k=2)):
        module = copy.deepcopy(module)
        assert [name for name, _ in module.named_parameters()] == ["tau"] * learns_tau + [
            "alpha"
        ] * learns_alpha
        assert "(learned)" in repr(module)
        module(SCORES, LABELS).backward()
        for name, parameter in module.named_parameters():
            ahead, behind = (
                logesp.topk_loss(
                    SCORES,
                    LABELS,
                    2,
                    **{
                        key: value + step * (key == name)
                        for key, value in {"tau": 0.5, "alpha": 0.25}.items()
                    },
                )
                for step in (1e-6, -1e-6)
            )
            assert parameter.grad.item() == pytest.approx((ahead - behind).mean().item() / 2e-6, rel=1e-7)


def test_a_bad_tau_is_named():
    with pytest.raises(ValueError, match=r"tau=-1.0 must be positive"):
        logesp.softmax_k(SCORES, 2, leaves(tau=-1.0)[1])
    with pytest.raises(TypeError, match="must be one real number"):
        logesp.softmax_k(SCORES, 2, torch.ones(3, requires_grad=True))
    with pytest.raises(TypeError, match="the scores are not a tensor"):
        logesp.softmax_k(SCORES.numpy(), 2, leaves()[1])
