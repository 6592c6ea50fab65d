"""Every public function, as test_fallback.py runs them in its own process and in others."""

import numpy as np

import logesp

RNG = np.random.default_rng(0)
ROWS, IMAGES, LONG = RNG.normal(size=(3, 7)), RNG.normal(size=(2, 5, 3, 4)), RNG.normal(size=300)
LABELS, PIXEL_LABELS = np.array([0, 6, 2]), RNG.integers(5, size=(2, 3, 4))


def on_arrays(method="auto"):
    results = [logesp.logsumexp_k(LONG[:3], np.arange(4), method=method)]
    problems = [(ROWS, 2, 0.5), (ROWS, [1, 7, 4], 1e-30), (ROWS, 3, 0.0), (ROWS, 3, 1e100)]
    for scores, k, tau in problems + [(LONG, 140, 1.0)] * (method != "naive"):
        results += logesp.logsumexp_k(scores, k, tau, method=method, return_grad=True)
        results += logesp.topk_loss(scores, LABELS, k, tau, method=method, return_grad=True)
        results += [
            logesp.log_softmax_k(scores, k, tau, method=method),
            logesp.entropy_k(scores, k, tau, method=method),
            logesp.log_prob_k(scores, scores > 0.3, tau, method=method),
            logesp.hessian_k(scores, k, tau, vector=np.sin(scores), method=method),
        ]
    results += logesp.topk_loss(IMAGES, PIXEL_LABELS, 2, axis=1, method=method, return_grad=True)
    return results + [logesp.hessian_k(IMAGES, 2, vector=v, axis=1, method=method) for v in (None, IMAGES)]


def by_auto_alone():
    logesp.warmup("float64")
    return [logesp.logsumexp_k(LONG, np.arange(301)), logesp.sample_k(ROWS, [1, 3, 7], 1e-9)]


def on_tensors():
    import torch

    results, images = [], torch.tensor(IMAGES, requires_grad=True)
    labels, tau = torch.tensor(PIXEL_LABELS), torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    for function in (
        lambda s: logesp.nn.SmoothTopkLoss(2)(s, labels),
        lambda s: logesp.nn.SmoothTopkLoss(2, ignore_index=1)(s, labels),
        lambda s: logesp.compat.SmoothTopkSVM(5, k=2)(s[..., 0, 0], labels[:, 0, 0]),
        lambda s: logesp.softmax_k(s, 2, axis=1),
        lambda s: logesp.logsumexp_k(s, 2, 0.0, axis=1),
        lambda s: logesp.entropy_k(s, 2, tau, axis=1),
    ):
        value = function(images).square().sum()
        (grad,) = torch.autograd.grad(value, images, create_graph=True)
        results += [value, grad, *torch.autograd.grad(grad.square().sum(), images)]
    results += [torch.func.grad(logesp.logsumexp_k)(torch.tensor(LONG), 3), logesp.sample_k(images, 2, 0.0)]
    return [each.detach().numpy() for each in results]
