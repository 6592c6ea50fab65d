"""`hessian_k`, and the loss's Hessian that autograd uses."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp_verify import reference
from logesp_verify.cases.families import FAMILIES, generate
from logesp_verify.cases.loss_inputs import with_labels
from logesp_verify.cases.vectors import KINDS, vector_for
from logesp_verify.judging import units

INF = np.inf
SCORES = np.random.default_rng(0).normal(size=(2, 7, 3))


def error(row, vector, k, tau, method="auto"):
    found = logesp.hessian_k(row, k, tau, vector=vector, method=method)
    assert found.dtype == row.dtype
    return units.product_error(reference.exact_product(row, vector, k, tau), found, row.dtype)


def test_the_matrix_by_every_method(method):
    row = np.array([0.3, -INF, 2.0, -1.0, 0.3, 40.0])
    expected = [reference.exact_hvp(row, 3, 0.7, column) for column in np.eye(6)]
    found = logesp.hessian_k(row, 3, 0.7, method=method.name)
    assert_allclose(found, expected, rtol=1e-12, atol=0)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "k"), [(16, 8), (229, 16), (128, 64), (315, 9), (315, 10), (600, 300)])
def test_vectors_whose_sums_cancel_among_ties(dtype, kind, n, k):
    for row in (np.where(np.arange(n) < 2 * k, 0, -39.5), np.where(np.arange(n) < k, 0.5, 0), np.zeros(n)):
        vector = vector_for(row, k, kind, np.random.default_rng(0)).astype(dtype)
        assert error(row.astype(dtype), vector, k, 1.0) <= 32


#: Runs of equal weights, which round alike in every block: k, and each level's score, count and vector entry.
TIED_LEVELS = [
    (6, [(15, 92, 1), (0, 164, -1)]),
    (6, [(20, 124, 1), (0, 132, -1)]),
    (5, [(0, 6, 1), (-13.00796, 177, 0.2), (0, 70, -1)]),
    (8, [(0, 9, -1), (-36.181768576814125, 123, 1), (0, 77, 1)]),
    (3, [(22.965952, 4, 1), (0, 234, -1), (22.965952, 18, 0.99)]),
    (2, [(0, 3, 1), (-28.700286813757385, 149, -0.92), (0, 101, -1)]),
    (248, [(0, 246, 1), (-1.6017671985991173, 10, -1)]),
    (10, [(0, 16, -0.95), (-8.835046979251008, 1648, -1), (0, 6, 1), (-8.835046979251008, 312, -1)]),
    (169, [(0, 147, -1), (-0.4313918366278593, 9, -1), (0, 100, -1)]),
    (66, [(0, 45, -1), (0.15186723628008392, 20, -1), (0, 67, 1)]),
    (75, [(0, 83, -1), (-0.016, 70, 1)]),
]


@pytest.mark.parametrize(("k", "levels"), TIED_LEVELS)
def test_tied_levels_stay_well_inside_the_bound(dtype, k, levels):
    scores, counts, entries = zip(*levels, strict=True)
    row, vector = (np.repeat(each, counts).astype(dtype) for each in (scores, entries))
    assert error(row, vector, k, 1.0) <= 12
    leaf, label = torch.tensor(k * row, requires_grad=True), len(row) - 1
    grad = logesp.topk_loss(leaf, label, k, alpha=0, return_grad=True)[1]
    (found,) = torch.autograd.grad(grad, leaf, torch.tensor(vector))
    exact = reference.exact_loss_product(k * row, label, vector, k, 1.0, 0.0)
    assert units.product_error(exact, found.numpy(), dtype) <= 12


@pytest.mark.parametrize("name", ["simd", "fft"])
@pytest.mark.parametrize(("n", "k"), [(30, 3), (300, 5), (300, 10), (300, 11), (300, 200)])
def test_any_gap_under_the_kth_score(dtype, name, n, k):
    vector = np.random.default_rng(0).integers(-2, 3, n).astype(dtype)
    for gap in (1, 3, 10, 30, 43, 60, 69, 70, 150, 280, 350, 400, 620, 630):
        row = np.where(np.arange(n) < k, np.arange(n) % 3, -gap - np.arange(n) % 2).astype(dtype)
        assert error(row, vector, k, 1.0, name) <= 32


@pytest.mark.parametrize("k", [5, 11, 1000, 1995])
@pytest.mark.parametrize("tau", [1.0, 1e-3])
def test_two_thousand_distinct_scores(dtype, k, tau):
    row, vector = np.random.default_rng(k).normal(size=(2, 2000)).astype(dtype)
    assert error(row, vector, k, tau) <= 32


@pytest.mark.parametrize("k", [5, 500_000])
def test_a_million_scores(dtype, k):
    groups = np.random.default_rng(0).integers(0, 3, 10**6)
    assert (
        error(np.array([0.3, -0.9, -7.1], dtype)[groups], np.array([0.7, -0.3, 1], dtype)[groups], k, 1.0)
        <= 32
    )


@pytest.mark.parametrize(("n", "k"), [(9, 3), (300, 5), (300, 100)])
@pytest.mark.parametrize("name", ["simd", "fft"])
def test_the_vector_is_ignored_at_a_masked_score(dtype, n, k, name):
    row, vector = np.random.default_rng(0).normal(size=(2, n)).astype(dtype)
    row[[1, 4]], vector[[1, 4]] = -INF, 0
    expected = logesp.hessian_k(row, k, vector=vector, method=name)
    vector[[1, 4]] = np.nan, INF
    assert_array_equal(logesp.hessian_k(row, k, vector=vector, method=name), expected)
    assert not expected[[1, 4]].any()
    vector[0] = np.nan
    assert np.isnan(logesp.hessian_k(row, k, vector=vector, method=name)[0])


@pytest.mark.parametrize("name", ["simd", "torch"])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_axes_and_broadcasting(name, convert):
    k, vector = np.array([[0], [3]]) + np.array([0, 2, 4]), np.arange(7.0)[:, None]
    matrices = np.asarray(logesp.hessian_k(convert(SCORES), k, axis=1, method=name))
    assert matrices.shape == (2, 3, 7, 7)
    assert_allclose(matrices[1, 1], logesp.hessian_k(SCORES[1, :, 1], 5), rtol=1e-12)
    found = logesp.hessian_k(convert(SCORES), k, vector=vector, axis=1, method=name)
    assert type(found) is type(convert(SCORES))
    assert_allclose(np.asarray(found), (matrices @ vector[:, 0]).swapaxes(1, 2), atol=1e-14)


@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0,), (2, 1)])
def test_the_smallest_inputs(shape):
    scores = np.zeros(shape, np.float16)
    assert_array_equal(logesp.hessian_k(scores, 0), np.zeros((*shape, shape[-1]), np.float16), strict=True)
    assert_array_equal(logesp.hessian_k(scores, 0, vector=scores), scores, strict=True)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"vector": [1, 2]}, ValueError, r"vector has shape \(2,\).* needs 3 entries"),
        ({"vector": 1.0}, ValueError, r"vector has shape \(\)"),
        ({"vector": np.ones((5, 3))}, ValueError, "vector has shape .* does not broadcast"),
        ({"vector": [1j, 0, 0]}, TypeError, "vector must be real"),
        ({"vector": [[1], [2, 3]]}, ValueError, "vector must be rectangular"),
        ({"tau": -1}, ValueError, "tau"),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_bad_arguments(arguments, kind, message, convert):
    with pytest.raises(kind, match=message):
        logesp.hessian_k(convert(SCORES), 1, **arguments)


@pytest.mark.parametrize("shape", [(10**6,), (10**6, 100)])
def test_a_huge_matrix_is_refused(shape):
    with pytest.raises(ValueError, match="vector="):
        logesp.hessian_k(np.broadcast_to(0.0, shape), 5)


def test_derivatives_of_the_product_and_of_the_matrix():
    scores, vector = (torch.tensor(each[:5].T, requires_grad=True) for each in SCORES)
    k = torch.tensor([1, 2, 4])

    def product(scores, vector):
        return logesp.hessian_k(scores, k, 0.7, vector=vector)

    assert torch.autograd.gradcheck(product, (scores, vector), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(product, (scores, vector), fast_mode=True)
    assert torch.autograd.gradcheck(lambda scores: logesp.hessian_k(scores, k), scores, fast_mode=True)


def test_under_vmap_and_compile():
    scores, vector = map(torch.tensor, SCORES)

    def both(scores, vector):
        return logesp.hessian_k(scores, 2, vector=vector), logesp.hessian_k(scores, 2)

    torch.compiler.reset()
    for transformed in (torch.func.vmap(both), torch.compile(both, fullgraph=True, backend="aot_eager")):
        torch.testing.assert_close(transformed(scores, vector), both(scores, vector), rtol=0, atol=0)


def test_an_exported_product_has_its_gradients():
    class Module(torch.nn.Module):
        def forward(self, scores, vector):
            return logesp.hessian_k(scores, 2, vector=vector).square().sum()

    inputs = tuple(torch.tensor(each, requires_grad=True) for each in SCORES)
    exported = torch.export.export(Module(), inputs).module()
    torch.testing.assert_close(*(torch.autograd.grad(each(*inputs), inputs) for each in (exported, Module())))


def test_the_scores_as_their_own_vector_have_a_finite_gradient_despite_masks():
    row = torch.tensor([0, 1, -INF, 2], requires_grad=True)
    found, expected = (
        torch.autograd.grad(logesp.hessian_k(row, 2, vector=vector).square().sum(), row)[0]
        for vector in (row, row.nan_to_num(neginf=0))
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("tau", [1, 0])
@pytest.mark.parametrize("name", ["simd", "torch"])
def test_too_few_unmasked_scores(name, tau):
    scores = torch.tensor([[0, -INF, -INF], [0, 1, -INF]], requires_grad=True)
    for own in (scores, scores.detach().numpy()):
        for found in (
            logesp.hessian_k(own, [2, 2], tau, method=name),
            logesp.hessian_k(own, 2, tau, vector=[1, 2, 3], method=name),
        ):
            assert (found[0] != found[0]).all()
            assert not found[1].any()
    assert not torch.autograd.grad(logesp.softmax_k(scores, 2, tau, method=name)[:, 0].sum(), scores)[0].any()


def test_second_derivatives_never_run_the_plain_operations(monkeypatch):
    monkeypatch.setattr("logesp._backends.torch.hessian.plain_derivative", None)
    scores, vector = map(torch.tensor, SCORES)
    for function in (
        lambda s: logesp.logsumexp_k(s, 2).sum(),
        lambda s: logesp.topk_loss(s, 0, 2).sum(),
        lambda s: logesp.nn.SmoothTopkLoss(2)(s, torch.zeros(7, dtype=torch.int64)),
    ):
        expected = torch.autograd.functional.vhp(function, scores, vector, create_graph=True)[1]
        assert expected.any()
        torch.testing.assert_close(
            torch.func.jvp(torch.func.grad(function), (scores,), (vector,))[1], expected
        )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n", "k", "tau"), [(7, 3, 1.0), (40, 30, 1e-30), (150, 80, 1.0), (270, 5, 0.01), (270, 12, 30.0)]
)
def test_the_loss(dtype, family, n, k, tau):
    (scores, _, _, (labels,), (alpha,)), _ = with_labels(
        generate(family, n, k, tau, np.dtype(dtype).name), k, tau
    )
    rng = np.random.default_rng(0)
    vectors = np.array([vector_for(row, k, rng.choice(KINDS), rng) for row in scores], dtype)
    leaf = torch.tensor(scores, requires_grad=True)
    grad = logesp.topk_loss(leaf, labels, k, tau, alpha=alpha, return_grad=True)[1]
    (found,) = torch.autograd.grad(grad, leaf, torch.tensor(vectors))
    for row, label, vector, product in zip(scores, labels, vectors, found.numpy(), strict=True):
        exact = reference.exact_loss_product(row, label, vector, k, tau, alpha)
        assert units.product_error(exact, product, dtype) <= 32


@pytest.mark.parametrize("name", ["simd", "torch", "sequential"])
def test_the_loss_on_images_with_a_k_a_row(name):
    scores, k = torch.tensor(SCORES, requires_grad=True), torch.tensor([1, 3, 7])
    assert torch.autograd.gradgradcheck(lambda s: logesp.topk_loss(s, 2, k, axis=1, method=name), scores)


@pytest.mark.parametrize(("n", "k"), [(9, 3), (300, 3), (300, 10), (300, 40)])
def test_a_few_ties_at_the_kth_place_give_zero_at_tau_zero(dtype, n, k):
    scores = -np.arange(n, dtype=dtype)
    scores[k] = scores[k - 1]
    assert not logesp.hessian_k(scores, k, 0.0, vector=np.arange(n)).any()
