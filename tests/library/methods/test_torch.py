"""The torch method's own solvers: their accuracy on hard rows, their memory and their operations."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import logesp
from logesp._dispatch import find
from logesp._methods.torch import kernels, spectrum
from logesp._problem import Problem
from logesp._quantities import HESSIAN, LOSS, LOSS_HESSIAN, F
from logesp_verify.candidates.methods import from_method
from logesp_verify.gpu import accuracy
from logesp_verify.support.device_memory import cpu_tensor_peak
from logesp_verify.support.tensor_costs import operations


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("group", accuracy.GROUPS, ids=lambda group: group.__name__)
def test_hard_rows(group):
    assert accuracy.hold_to_bound(group, from_method(find("torch")))


def test_the_tilt_from_counts_and_small_chances(monkeypatch):
    monkeypatch.setattr(spectrum, "_MOST_IN_PLAIN_SUM", 0)
    assert accuracy.hold_to_bound(accuracy.near_coins, from_method(find("torch")))


@pytest.mark.parametrize("shape", [(8192, 16), (1024, 129), (128, 1000), (3, 50_257), (1, 300_000)])
@pytest.mark.parametrize("tau", [1.0, 0.0])
def test_a_training_step_takes_at_most_six_times_the_scores(shape, tau):
    scores, labels, n = normal(*shape), torch.zeros(shape[0], dtype=torch.int64), shape[1]

    def loss(k):
        logesp.topk_loss(scores.detach().requires_grad_(), labels, k, tau, method="torch").sum().backward()

    def selection(k):
        logesp.softmax_k(scores.detach().requires_grad_(), k, tau, method="torch").backward(scores)

    for k in (5, 15, n - 1, 1 + torch.arange(shape[0]) % 15):
        assert 1 <= cpu_tensor_peak(partial(loss, k)) / scores.nbytes <= 6
    # It goes through the same solver at any k.
    assert 2 <= cpu_tensor_peak(partial(selection, n - 1)) / scores.nbytes <= 6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(1, 6), (256, 1000), (4, 300_000)])
def test_at_most_150_operations_at_k_5(shape, dtype):
    scores, labels = normal(*shape, dtype=dtype), torch.zeros(shape[0], dtype=torch.int64)
    for tau in (1.0, 5e-324):
        assert (
            50
            < operations(
                partial(
                    kernels.topk_loss, Problem(LOSS, scores, 5, tau, want_grad=True, alpha=1.0, labels=labels)
                )
            )
            <= 150
        )
        assert 50 < operations(partial(kernels.logsumexp_k, Problem(F, scores, 5, tau, True))) <= 150


def test_the_count_sees_inside_the_operators():
    scores = normal(4, 100)
    inside = operations(partial(kernels.logsumexp_k, Problem(F, scores, 5, 1.0, True)))
    assert abs(operations(partial(logesp.softmax_k, scores, 5, method="torch")) - inside) < 10


@pytest.mark.parametrize(("k", "tau"), [(5, 1.0), (5, 1e-40), (100, 1.0), (100, 0.0)])
def test_whole_rows_stay_in_float32(k, tau):
    scores, sizes = normal(2, 20_000), []

    class Doubles(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if getattr(result, "dtype", None) == torch.float64:
                sizes.append(result.numel())
            return result

    with Doubles():
        kernels.topk_loss(
            Problem(LOSS, scores, k, tau, want_grad=True, alpha=1.0, labels=torch.tensor([0, 1]))
        )
        kernels.logsumexp_k(Problem(F, scores, k, tau, True))
        kernels.hessian_k(Problem(HESSIAN, scores, k, tau, vector=scores))
    assert 0 < max(sizes) < 1000


@pytest.mark.parametrize("top", [7, 40])
def test_chunks_give_what_the_whole_batch_does(monkeypatch, top):
    scores, labels, k = normal(37, 60, dtype=torch.float64), torch.arange(37), np.arange(37) % top + 1

    def results():
        yield from kernels.topk_loss(Problem(LOSS, scores, k, 0.3, want_grad=True, alpha=1.0, labels=labels))
        yield kernels.logsumexp_k(Problem(F, scores, k - 1, 0.3, False))[0]
        yield kernels.hessian_k(Problem(HESSIAN, scores, k - 1, 0.3, vector=scores.cos()))[0]
        yield kernels.topk_loss_hessian(
            Problem(
                LOSS_HESSIAN, scores, k, 0.3, want_grad=False, alpha=1.0, labels=labels, vector=scores.cos()
            )
        )[0]

    whole = [*results()]
    monkeypatch.setattr(kernels, "_WORKING_BYTES", 50_000)
    torch.testing.assert_close([*results()], whole, rtol=1e-13, atol=1e-14)


def test_the_operators_are_kept_out_of_cuda_graphs():
    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation.namespace == "logesp":
                devices.update(each.device.type for each in args if isinstance(each, torch.Tensor))
            return operation(*args, **kwargs or {})

    devices = set()
    with Record():
        logesp.softmax_k(torch.empty(3, device="meta"), 1)
    assert devices == {"meta", "cpu"}  # torch 2.7 has no tag, and captures no code with a CPU tensor.
    if torch.__version__ >= "2.8":
        for name in ("solve", "solve_exported", "hessian_product", "hessian_product_exported"):
            assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.logesp, name).default.tags
