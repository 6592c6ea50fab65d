"""The GPU tests that need a torch that can use the GPU. Each returns, or fails by raising."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import logesp
from logesp._problem import Array
from logesp_verify.gpu.checks import PATHS, Check, Skipped, normal_scores
from logesp_verify.support.device_memory import cuda_tensor_peak

_METHODS = ("cupy", "torch")


def _on_gpu(*shape: int, device: str = "cuda") -> Any:
    import torch

    return torch.tensor(normal_scores(*shape), device=device)


def _two_derivatives(leaf: Any, k: Any, tau: float, method: str) -> list[Any]:
    """The loss of a transposed view, its gradient, and both Hessians' products."""
    import torch

    scores, labels = (2 * leaf.requires_grad_()).T, torch.arange(leaf.shape[1], device=leaf.device)
    loss = logesp.topk_loss(scores, labels, k, tau, method=method)
    (grad,) = torch.autograd.grad(loss.sum(), leaf, create_graph=True)
    chosen = logesp.softmax_k(scores, k, tau, method=method)
    totals = [(each * leaf.detach().cos()).sum() for each in (grad, chosen.T)]
    return [loss, grad, *(torch.autograd.grad(total, leaf, retain_graph=True)[0] for total in totals)]


def tensors_on_each_device_and_stream() -> None:
    import torch

    for index, method, (k, tau) in itertools.product(range(torch.cuda.device_count()), _METHODS, PATHS):
        expected = _two_derivatives(_on_gpu(70, 3, device="cpu"), k, tau, "fft")
        for stream in (None, torch.cuda.Stream(index)):
            with torch.cuda.stream(stream):
                found = _two_derivatives(_on_gpu(70, 3, device=f"cuda:{index}"), k, tau, method)
                for tensor, wanted in zip(found, expected, strict=True):
                    assert_equal(tensor.device.index, index)
                    assert_allclose(tensor.numpy(force=True), wanted.detach(), rtol=1e-12, atol=1e-13)


def tensors_of_any_layout_and_precision() -> None:
    import torch

    batch = _on_gpu(4, 300)
    views = batch[:, 3:204], batch[::2, ::2], batch[0].expand(3, -1), torch._neg_view(batch)
    for method, (k, tau) in itertools.product(_METHODS, PATHS):
        for scores in (*views, *(batch.to(each) for each in (torch.float32, torch.half, torch.bfloat16))):
            found = logesp.softmax_k(scores, k, tau, method=method)
            expected, eps = (
                logesp.softmax_k(scores.cpu().double(), k, tau, method="fft"),
                torch.finfo(found.dtype).eps,
            )
            assert_equal(found.dtype, scores.dtype)
            assert_allclose(found.cpu().double(), expected, rtol=0, atol=min(32 * eps, max(eps, 1e-4)))


def half_precision_steps_are_rounded_once_and_copy_nothing() -> None:
    """With a loss's scale, which lifts gradients that would underflow in float16."""
    import torch

    from logesp.nn import SmoothTopkLoss

    def gradients(scores: Any, k: int) -> list[Any]:
        leaf, labels = scores.detach().requires_grad_(), torch.arange(len(scores), device=scores.device) % 7
        loss = SmoothTopkLoss(k, 0.1, ignore_index=3, reduction="sum")(leaf, labels)
        steps = (loss.float() * 1024, None), (logesp.softmax_k(leaf, k), scores.detach())
        return [torch.autograd.grad(result, leaf, incoming)[0] for result, incoming in steps]

    for dtype, (n, k) in itertools.product((torch.half, torch.bfloat16), ((256, 5), (3001, 5), (300, 20))):
        scores = _on_gpu(512, n).to(dtype)
        for found, wide in zip(gradients(scores, k), gradients(scores.float(), k), strict=True):
            assert_equal(found.equal(wide.to(dtype)), True, f"{dtype}, n={n}, k={k}")
        # One array for each gradient, and one for softmax_k's result.
        np.testing.assert_array_less(cuda_tensor_peak(partial(gradients, scores, k)) / scores.nbytes, 3.5)


def auto_is_the_fused_kernel() -> None:
    scores = _on_gpu(64, 1000).float()
    fused, plain = (logesp.softmax_k(scores, 5, method=method).cpu() for method in _METHODS)
    assert_array_equal(logesp.softmax_k(scores, 5).cpu(), fused)
    assert_equal(fused.equal(plain), False, "the two methods cannot be told apart")


def a_gradient_of_zeros_with_no_memory() -> None:
    """The derivative of sgn is a tensor whose address is 0."""
    for method in _METHODS:
        leaf = _on_gpu(3, 70).requires_grad_()
        logesp.softmax_k(leaf, 5, method=method).sgn().sum().backward()
        assert_array_equal(leaf.grad.cpu(), 0)


def the_distribution_and_a_learned_tau() -> None:
    import torch

    def results(device: str, k: int, tau: float) -> list[Any]:
        leaf = _on_gpu(3, 70, device=device).requires_grad_()
        learned = torch.tensor(tau, dtype=torch.float64, device=device, requires_grad=True)
        draws = logesp.sample_k(leaf, k, tau, rng=0)
        functions = logesp.logsumexp_k, logesp.log_softmax_k, logesp.entropy_k
        method = "fft" if device == "cpu" else "auto"
        values = [each(leaf, k, learned, method=method) for each in functions]
        values.append(logesp.log_prob_k(leaf, draws, learned, method=method))
        return [
            draws,
            *values,
            *(grad for each in values for grad in torch.autograd.grad(each.sum(), (leaf, learned))),
        ]

    for k, tau in PATHS[:3]:
        for found, wanted in zip(results("cuda", k, tau), results("cpu", k, tau), strict=True):
            assert_equal(found.device.type, "cuda")
            assert_allclose(found.numpy(force=True), wanted.detach(), rtol=1e-10, atol=1e-10)


@contextmanager
def _never_waiting() -> Iterator[None]:
    import torch

    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def nothing_waits_for_the_device() -> None:
    leaf = _on_gpu(70, 3)
    orders: list[tuple[Any, float]] = [*PATHS, *itertools.product(([1, 2, 5], [1, 20, 70]), (0.7, 0.0))]
    for method, (k, tau) in itertools.product(_METHODS, orders):
        with _never_waiting():
            _two_derivatives(leaf, k, tau, method)
    for k, tau in PATHS:
        with _never_waiting():
            for rng in (None, 0):
                draws = logesp.sample_k(leaf.T, k, tau, rng=rng, method="cupy")
            logesp.log_prob_k(leaf.T, draws, tau).sum().backward()
        assert_array_equal(draws.sum(1).cpu(), k)


def the_gate_takes_short_rows_whole_and_never_waits() -> None:
    from logesp.nn import TopkGate

    scores = _on_gpu(70, 70).round()
    leaf = scores.masked_fill(scores.new_ones(70, 70).triu(1) > 0, -np.inf).requires_grad_()
    for method, mode, (k, tau) in itertools.product(_METHODS, ("sample", "hard", "soft"), PATHS):
        gate = TopkGate(k, tau, mode=mode, method=method)
        with _never_waiting():
            (mask := gate(leaf)).backward(scores)
        assert_allclose(mask.sum(1).numpy(force=True), np.arange(1, 71).clip(max=k))
        if mode != "sample":
            assert_allclose(
                mask.numpy(force=True), TopkGate(k, tau, mode=mode)(leaf.cpu()).detach(), atol=1e-13
            )


def a_captured_graph_replays_on_new_scores() -> None:
    import torch

    for method, (k, tau) in itertools.product(_METHODS, PATHS):
        scores, labels, graph = _on_gpu(3, 200), torch.arange(3, device="cuda"), torch.cuda.CUDAGraph()
        solve = partial(logesp.topk_loss, scores, labels, k, tau, method=method, return_grad=True)
        solve()
        with torch.cuda.graph(graph):
            found = solve()
        scores.neg_()
        graph.replay()
        for tensor, wanted in zip(found, solve(), strict=True):
            assert_array_equal(tensor.cpu(), wanted.cpu())


def compiled_graphs_follow_tau_and_alpha() -> None:
    import torch

    if not hasattr(torch.Tag, "cudagraph_unsafe"):
        raise Skipped("it needs torch 2.8")
    leaf, labels = _on_gpu(8, 200).requires_grad_(), torch.arange(8, device="cuda")

    def loss(scores: Any, tau: float, alpha: float) -> Any:
        return logesp.topk_loss(2 * scores, labels, 5, tau, alpha=alpha).mean()

    def step(function: Any, tau: float, alpha: float) -> Array:
        value = function(leaf, tau, alpha)
        return torch.autograd.grad(value, leaf)[0].numpy(force=True) + value.item()

    compiled = torch.compile(loss, mode="reduce-overhead", fullgraph=True, dynamic=True)
    for tau in np.geomspace(2, 0.01, 8).tolist():
        assert_allclose(step(compiled, tau, 1 + tau), step(loss, tau, 1 + tau), rtol=1e-12)


def memory_stays_within_six_times_the_scores() -> None:
    for shape, method in itertools.product(((4096, 1000), (64, 50_257), (50_000, 40)), _METHODS):
        leaf = _on_gpu(*shape).float().requires_grad_()

        def backward(k: int, leaf: Any = leaf, method: str = method) -> None:
            logesp.softmax_k(leaf.view_as(leaf), k, method=method).backward(leaf.detach())
            leaf.grad = None

        for k in (5, 24, shape[1] // 2, shape[1] - 1):
            backward(k)  # cuBLAS keeps a workspace from its first use.
            if (ratio := cuda_tensor_peak(partial(backward, k)) / leaf.nbytes) > 6:
                raise AssertionError(f"{method} takes {ratio:.1f} times the scores {shape} at k={k}")


CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (
        tensors_on_each_device_and_stream,
        tensors_of_any_layout_and_precision,
        half_precision_steps_are_rounded_once_and_copy_nothing,
        auto_is_the_fused_kernel,
        a_gradient_of_zeros_with_no_memory,
        the_distribution_and_a_learned_tau,
        nothing_waits_for_the_device,
        the_gate_takes_short_rows_whole_and_never_waits,
        a_captured_graph_replays_on_new_scores,
        memory_stays_within_six_times_the_scores,
        compiled_graphs_follow_tau_and_alpha,
    )
}
