"""Derivatives of the three functions, by every route that torch has, against mpmath."""

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import logesp
from logesp import _dispatch
from logesp._problem import Problem
from logesp._quantities import LOSS
from logesp_verify import reference

K, TAU, LABEL = 3, 0.7, 2
ROW = np.array([0.3, -1.2, 0.8, 0.8, -np.inf, 2.5, 0.1, -0.4])


@pytest.fixture(params=["simd", "torch"])
def name(request):
    return request.param


@pytest.fixture(params=["F", "loss"])
def problem(request, name):
    """A function of one row, with its exact value, gradient and Hessian there."""
    if request.param == "F":
        exact = reference.exact(ROW, K, TAU)
        hessian = [reference.exact_hvp(ROW, K, TAU, e) for e in np.eye(len(ROW))]

        def function(scores):
            return logesp.logsumexp_k(scores, K, TAU, method=name)
    else:
        exact = reference.exact_loss(ROW, LABEL, K, TAU)
        hessian = [reference.exact_loss_hvp(ROW, LABEL, K, TAU, 1.0, e) for e in np.eye(len(ROW))]

        def function(scores):
            return logesp.topk_loss(scores, LABEL, K, TAU, method=name)

    return function, *(torch.tensor(np.array(part)) for part in (exact.value, exact.grad, hessian))


@pytest.fixture
def row():
    return torch.tensor(ROW, requires_grad=True)


@pytest.fixture
def vector():
    return torch.linspace(-1, 2, len(ROW), dtype=torch.float64).sin()


def assert_exact(actual, expected):
    assert_close(actual, expected, rtol=0, atol=5e-15)


def test_backward_and_double_backward(problem, row, vector):
    function, value, grad, hessian = problem
    assert_exact(function(row), value)
    assert_exact(torch.autograd.grad(3 * function(row), row)[0], 3 * grad)
    (first,) = torch.autograd.grad(function(row), row, create_graph=True)
    assert_exact(torch.autograd.grad(first @ vector, row)[0], hessian @ vector)
    assert_exact(torch.autograd.functional.hvp(function, row, vector)[1], hessian @ vector)


def test_forward_mode(problem, row, vector):
    function, _, grad, hessian = problem
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(row, vector)
        assert_exact(forward_ad.unpack_dual(function(dual)).tangent, grad @ vector)
        (first,) = torch.autograd.grad(function(dual), dual)
        assert_exact(forward_ad.unpack_dual(first).tangent, hessian @ vector)


def test_function_transforms(problem, row, vector):
    function, _, grad, hessian = problem
    assert_exact(func.grad(function)(row), grad)
    assert_exact(func.jacfwd(function)(row), grad)
    assert_exact(func.jvp(func.grad(function), (row,), (vector,))[1], hessian @ vector)
    assert_exact(func.hessian(function)(row), hessian)
    assert_exact(func.jacrev(func.jacrev(function))(row), hessian)
    assert_exact(func.jacrev(func.jacfwd(function))(row), hessian)
    assert_exact(func.vmap(func.hessian(function))(row.expand(2, -1)), hessian.expand(2, -1, -1))


def test_forward_within_forward_raises_rather_than_giving_zero(problem, row):
    with pytest.raises(NotImplementedError, match="hessian"):
        func.jacfwd(func.jacfwd(problem[0]))(row)


@pytest.mark.parametrize("argument", ["tau", "alpha"])
def test_tau_and_alpha_are_differentiable_in_every_mode(row, argument):
    def function(number):
        return logesp.topk_loss(row, 0, 2, **{argument: number})

    one = torch.tensor(1.0, dtype=torch.float64)
    found = [func.grad(function)(one), func.jvp(function, (one,), (one,))[1]]
    with forward_ad.dual_level():
        found.append(forward_ad.unpack_dual(function(forward_ad.make_dual(one, one))).tangent)
    expected = (function(1 + 1e-6) - function(1 - 1e-6)).item() / 2e-6
    assert [each.item() for each in found] == pytest.approx([expected] * 3, rel=1e-7)


def test_softmax_k_to_the_third_order(name):
    scores = torch.randn(2, 6, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)

    def function(scores):
        return logesp.softmax_k(scores, torch.tensor([2, 4]), TAU, method=name)

    assert torch.autograd.gradcheck(function, scores, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, scores, check_fwd_over_rev=True, fast_mode=True)
    assert_exact(func.jacfwd(function)(scores), func.jacrev(function)(scores))


@pytest.mark.parametrize(("n", "k"), [(9, 3), (150, 70)])
@pytest.mark.parametrize("tau", [30, 0.05, 1e-30, 0])
def test_hessian_products_at_any_temperature(name, n, k, tau):
    scores, vector = np.random.default_rng(0).normal(size=(2, n))
    softmax = func.vjp(lambda s: logesp.softmax_k(s, k, tau, method=name), torch.tensor(scores))[1]
    expected = reference.exact_hvp(scores, k, tau, vector)
    np.testing.assert_allclose(softmax(torch.tensor(vector))[0], expected, atol=1e-13 * abs(expected).max())


def test_vmap_over_scores_and_labels(name):
    scores, labels = torch.randn(7, 4, generator=torch.manual_seed(0)), torch.tensor([0, 6, 2, 3])

    def function(row, label):
        return logesp.topk_loss(row, label, K, method=name)

    value, grad = logesp.topk_loss(scores, labels, K, axis=0, method=name, return_grad=True)
    assert torch.equal(func.vmap(function, in_dims=(1, 0))(scores, labels), value)
    assert torch.equal(func.vmap(func.grad(function), in_dims=(1, 0), out_dims=1)(scores, labels), grad)
    assert_close(func.vmap(function, in_dims=(None, 0))(scores[:, 0], labels), function(scores[:, 0], labels))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile(name, backend, row, vector):
    def function(scores):
        value = logesp.logsumexp_k(scores, K, TAU, method=name)
        mask = logesp.softmax_k(scores, K, TAU, method=name)
        return value + mask @ vector + logesp.topk_loss(scores, LABEL, K, TAU, method=name)

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend=backend)(row)
    assert_exact(compiled, function(row))
    assert_exact(torch.autograd.grad(compiled, row), torch.autograd.grad(function(row), row))


def test_compile_of_broadcast_orders_and_of_the_hessian(row, vector):
    def function(scores):
        return logesp.logsumexp_k(scores[None], torch.arange(4)), logesp.hessian_k(scores, K, vector=vector)

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert_exact(compiled(row.detach()), function(row.detach()))


def test_compile_of_a_transform(problem, row):
    function, _, grad, _ = problem
    torch.compiler.reset()
    assert_exact(torch.compile(func.grad(function), fullgraph=True, backend="aot_eager")(row.detach()), grad)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_is_the_rounded_exact_result(name, half):
    scores = (20 * torch.randn(4, 300, generator=torch.manual_seed(0))).to(half).requires_grad_()
    value, grad = logesp.topk_loss(scores.detach().double(), 0, 5, 0.01, return_grad=True)
    loss = logesp.topk_loss(scores, 0, 5, 0.01, method=name)
    assert_close(loss, value.to(half))
    assert_close(torch.autograd.grad(loss.sum(), scores)[0], grad.to(half))
    with torch.autocast("cpu", dtype=half):
        assert_close(logesp.topk_loss(scores, 0, 5, 0.01, method=name), value.float())


def test_tensors_by_every_method(method, row):
    value = logesp.logsumexp_k(row, [0, 3, 7], TAU, method=method.name)
    expected_value, expected_grad = logesp.logsumexp_k(ROW, [0, 3, 7], TAU, return_grad=True)
    assert_exact(value, torch.tensor(expected_value))
    assert_exact(torch.autograd.grad(value.sum(), row)[0], torch.tensor(expected_grad).sum(0))


def test_tensor_conventions():
    assert logesp.logsumexp_k(torch.arange(4), 2).dtype == torch.float64
    empty = torch.zeros(0, 5, requires_grad=True)
    assert torch.autograd.grad(logesp.logsumexp_k(empty, 2).sum(), empty)[0].shape == (0, 5)
    with pytest.raises(TypeError, match="complex64"):
        logesp.logsumexp_k(torch.zeros(3, dtype=torch.complex64), 1)
    with pytest.raises(ValueError, match="labels=3"):
        logesp.topk_loss(torch.zeros(2, 3), torch.tensor([0, 3]), 1, method="torch")
    with pytest.raises(ValueError, match="k=4"):
        logesp.logsumexp_k(torch.zeros(2, 3), torch.tensor([0, 4]))
    with pytest.raises(TypeError, match="k must be an integer"):
        logesp.logsumexp_k(torch.zeros(2, 3), torch.tensor(1.0))


class CountOperations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("k", [5, 400])
def test_no_host_synchronisation_and_no_loop_over_rows_or_classes(k):
    def operations(rows, n):
        # A meta tensor has no values, so reading one back would raise.
        scores = torch.empty(rows, n, device="meta", requires_grad=True)
        labels = torch.empty(rows, dtype=torch.int64, device="meta")
        logesp.topk_loss(scores, labels, k).sum().backward()
        assert scores.grad.is_meta
        with CountOperations() as counter:
            _dispatch.solve(
                "torch", Problem(LOSS, scores.detach(), k, 1.0, want_grad=True, alpha=1.0, labels=labels)
            )
        return counter.count

    # Chunks are a fixed share of the batch, and so are the blocks of a long row.
    assert operations(10**7, 2**10) == operations(10**5, 2**10) < 8 * operations(2, 2**10)
    assert operations(1, 2**24) == operations(1, 2**20) < 4 * operations(2, 2**10)


def test_a_derivative_in_tau_from_an_outer_transform(row):
    def inner(tau):
        return func.grad(lambda scores: logesp.logsumexp_k(scores, 2, tau * 1))(row)[0]

    expected = -logesp.hessian_k(row, 2, vector=row.nan_to_num(neginf=0))[0]
    for outer in (func.grad, func.jacfwd):
        assert_exact(outer(inner)(torch.tensor(1.0, dtype=torch.float64)), expected)


@pytest.mark.parametrize("strict", [False, True])
def test_export(problem, row, vector, strict):
    function, value, grad, hessian = problem

    class Wrapper(torch.nn.Module):
        def forward(self, scores):
            return function(scores)

    exported = torch.export.export(Wrapper(), (row.detach(),), strict=strict).module()
    assert_exact(exported(row), value)
    assert_exact(torch.autograd.grad(exported(row), row)[0], grad)
    assert_exact(torch.autograd.functional.vhp(exported, row, vector)[1], hessian @ vector)
    with pytest.raises(NotImplementedError, match="forward mode"):
        func.jvp(exported, (row,), (vector,))


def test_compile_of_second_derivatives(problem, row):
    function, _, _, hessian = problem
    torch.compiler.reset()
    compiled = torch.compile(func.hessian(function), fullgraph=True, backend="aot_eager")
    assert_exact(compiled(row.detach()), hessian)


@pytest.mark.parametrize("kind", [int, np.float64, torch.tensor])
def test_compile_with_other_kinds_of_number(row, kind):
    def function(scores, k, tau):
        return logesp.logsumexp_k(scores, k, tau)

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for tau in (1, 2, 3):
        assert_exact(compiled(row, np.int64(K), kind(tau)), function(row, K, tau))


def test_saved_tensor_hooks(row, vector):
    def function(scores):
        return logesp.softmax_k(scores, K, TAU) @ vector

    expected = torch.tensor(reference.exact_hvp(ROW, K, TAU, vector.numpy()))
    assert_exact(torch.autograd.grad(checkpoint(function, row, use_reentrant=False), row)[0], expected)
    with torch.autograd.graph.save_on_cpu():
        assert_exact(torch.autograd.grad(function(row), row)[0], expected)


def test_unusual_arguments(name, row):
    def function(scores, k=K):
        return logesp.logsumexp_k(scores, k, method=name)

    assert_exact(function(row, range(3)), function(row, [0, 1, 2]))
    assert_exact(torch.autograd.grad(function(row[None]).mul_(2), row)[0], 2 * logesp.softmax_k(row, K))
    assert_exact(function(torch.complex(row, -row).conj().imag), function(row))
    assert_exact(logesp.topk_loss(row, np.arange(3)[::-1], K), logesp.topk_loss(row, [2, 1, 0], K))
    assert func.vmap(function)(torch.zeros(0, 7)).shape == (0,)
    with pytest.raises(ValueError, match="k=1 is out of range"):
        function(torch.zeros(2, 0), [1, 1])


ON_ONE_ROW = (logesp.logsumexp_k, logesp.softmax_k, logesp.log_softmax_k, logesp.entropy_k, logesp.hessian_k)


@pytest.mark.parametrize("function", ON_ONE_ROW)
def test_one_row_with_a_tensor_for_k_or_no_stride(function):
    rows, k = torch.linspace(0, 1, 15).reshape(3, 5), torch.tensor([1, 2, 3])
    torch.testing.assert_close(torch.vmap(function)(rows, k), function(rows, k))
    torch.testing.assert_close(function(rows[0], k[1]), function(rows[0], 2))
    torch.testing.assert_close(function(torch.ones(()).expand(5), 2), function(torch.ones(5), 2))
    assert function(torch.zeros(0), 0).sum() == 0


@pytest.mark.parametrize("options", [{"method": "torch"}, {"tau": torch.nn.Parameter(torch.ones(()))}])
def test_the_target_may_be_reused_before_the_backward_pass(options):
    scores, target = torch.zeros(2, 3, requires_grad=True), torch.tensor([1, 2])
    loss = logesp.nn.SmoothTopkLoss(1, **options)(scores, target)
    target.zero_()
    assert torch.autograd.grad(loss, scores)[0].argmin(1).tolist() == [1, 2]
