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
from logesp._quantities import GATES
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


def _awkward_rows(n: int, dtype: str) -> Any:
    """Tied, under causal masks, with a NaN, with infinities, with the least number as a mask, and tiny."""
    import torch

    scores = (3 * _on_gpu(14, n)).round().to(getattr(torch, dtype))
    for row, length in enumerate((0, 1, 4, 5, 6, 40, 41)):
        scores[row, length:] = -np.inf
    limits = torch.finfo(scores.dtype)
    scores[7, 3], scores[8, ::9], scores[9, 2:], scores[10] = np.nan, np.inf, limits.min, 0
    scores[11] = scores[11].cpu() * (limits.tiny / 16)
    scores[12] = 20 * _on_gpu(n)
    return scores


def the_gate_mends_rows_as_on_the_host_and_never_waits() -> None:
    from logesp.nn import TopkGate

    for n, dtype in ((70, "float64"), (70, "bfloat16"), (1100, "float32")):
        leaf = _awkward_rows(n, dtype).requires_grad_()
        for method, mode, (k, tau) in itertools.product(_METHODS, GATES, (*PATHS, (0, 0.7), (5, 1e30))):
            with _never_waiting():
                (mask := TopkGate(k, tau, mode=mode, method=method)(leaf)).backward(leaf.detach().sign())
            found, eps = mask.detach().cpu().double(), 2.0**-7 if dtype == "bfloat16" else 1e-5
            wanted = TopkGate(k, tau, mode=mode, method="simd")(leaf.detach().cpu()).double()
            if mode == "sample":
                assert_array_equal(found.sum(1), wanted.sum(1))
                assert_array_equal(found[(leaf == -np.inf).cpu()], 0)
            else:
                assert_allclose(found, wanted, rtol=0, atol=eps, err_msg=f"{method}, {mode}, {k}, {tau}")


def derivatives_on_awkward_rows() -> None:
    """Those that take the k-th largest score, or split log π into near and far."""
    import torch

    def gradients(scores: Any, k: int, tau: float, method: str) -> Iterator[Any]:
        leaf, incoming = scores.requires_grad_(), _on_gpu(*scores.shape).to(scores).cos()
        yield torch.autograd.grad(logesp.log_softmax_k(leaf, k, tau, method=method), leaf, incoming)[0]
        yield torch.autograd.grad(logesp.entropy_k(leaf, k, tau, method=method), leaf, incoming[:, 0])[0]

    for n, dtype in ((70, "float64"), (70, "float32"), (1100, "float32")):
        scores, limits = _awkward_rows(n, dtype), np.finfo(dtype)
        for k, tau in (*PATHS, (5, 0.01), (0, 0.7), (5, 64 * float(limits.tiny))):
            on_host = gradients(scores.cpu().detach(), k, tau, "simd")
            for found, wanted in zip(gradients(scores.detach(), k, tau, "cupy"), on_host, strict=True):
                size = wanted.nan_to_num().abs().amax(1, keepdim=True).clamp(min=1 / (tau or 1)).double()
                assert_allclose(found.cpu() / size, wanted / size, rtol=0, atol=256 * limits.eps)


def the_linear_loss_is_a_layer_and_then_the_loss() -> None:
    """With an odd number of classes, and in several chunks."""
    import torch

    from logesp.nn import SmoothTopkLoss, linear_topk_loss

    target = torch.arange(5000, device="cuda") % 301
    for dtype in (torch.float32, torch.half, torch.bfloat16):
        leaves = [
            (_on_gpu(*shape) / 3).to(dtype).requires_grad_() for shape in ((5000, 24), (301, 24), (301,))
        ]
        wide = [leaf.detach().double().requires_grad_() for leaf in leaves]
        found = linear_topk_loss(leaves[0], leaves[1], target, 5, linear_bias=leaves[2], ignore_index=3)
        wanted = SmoothTopkLoss(5, ignore_index=3)(torch.nn.functional.linear(*wide), target)
        grads = (torch.autograd.grad(1024 * a.float(), b) for a, b in ((found, leaves), (wanted, wide)))
        for own, exact in ((found, wanted), *zip(*grads, strict=True)):
            error = (own - exact).abs().max() / exact.abs().max()
            np.testing.assert_array_less(error.item(), max(2 * torch.finfo(dtype).eps, 1e-5))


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
        the_gate_mends_rows_as_on_the_host_and_never_waits,
        derivatives_on_awkward_rows,
        the_linear_loss_is_a_layer_and_then_the_loss,
        a_captured_graph_replays_on_new_scores,
        memory_stays_within_six_times_the_scores,
        compiled_graphs_follow_tau_and_alpha,
    )
}
