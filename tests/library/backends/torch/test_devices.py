"""What reaches a device, shown with fake tensors; and tangents of another dtype."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import logesp
from logesp._backends.torch.solve import solve
from logesp._problem import Problem
from logesp._quantities import LOSS

CALLS = {
    "F": lambda s, tau: logesp.logsumexp_k(s, 2, tau),
    "softmax": lambda s, tau: logesp.softmax_k(s, 2, tau),
    "log_softmax": lambda s, tau: logesp.log_softmax_k(s, 2, tau),
    "entropy": lambda s, tau: logesp.entropy_k(s, 2, tau),
    "log_prob": lambda s, tau: logesp.log_prob_k(s, s > 0, tau),
    "loss": lambda s, tau: logesp.topk_loss(s, 0, 2, tau, alpha=tau),
    "loss_gradient": lambda s, tau: logesp.topk_loss(s, 0, 2, tau, return_grad=True)[1],
    "product": lambda s, tau: logesp.hessian_k(s, 2, tau, vector=s),
    "draw": lambda s, tau: logesp.sample_k(s, 2, tau, rng=0),
}


class LikeApplesGpu(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        for each in tree_leaves(result):
            assert not (isinstance(each, torch.Tensor) and each.is_mps and each.dtype == torch.float64)
        return result


@pytest.mark.parametrize(
    "name", [name for name in CALLS if name != "product"]
)  # A fake device cannot run it.
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_float64_never_reaches_a_device_that_lacks_it(name, dtype, monkeypatch):
    # Autograd would start the device, so τ only passes for learned.
    monkeypatch.setattr("logesp._backends.torch.internals.is_transformed", lambda tensor: True)
    with FakeTensorMode(allow_non_fake_inputs=True), LikeApplesGpu():
        result = CALLS[name](torch.ones(3, 4, dtype=dtype, device="mps"), torch.ones((), device="mps"))
    assert result.is_mps
    assert result.dtype == (torch.bool if name == "draw" else torch.float32)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "draw"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_tangent_of_another_dtype(name, dtype):
    scores, tangent = torch.tensor([[0.5, -1, 2, 0.25]]), torch.tensor([[1, -2, 0.5, 3]])
    found, expected = (
        torch.func.jvp(lambda s: CALLS[name](s, 0.5), (scores,), (each,))[1]
        for each in (tangent.to(dtype), tangent)
    )
    torch.testing.assert_close(found, expected)


def test_labels_that_come_to_the_host_are_waited_for():
    class OnADevice(torch.Tensor):
        is_cpu = False

        def to(self, device, non_blocking=False):
            """Until it is waited for, the copy holds anything."""
            return self.as_subclass(torch.Tensor) * (not non_blocking)

    scores, labels = torch.tensor([[0.5, -1, 2]]), torch.tensor([2])
    found = solve(
        "torch",
        Problem(LOSS, scores, 1, 1.0, want_grad=False, alpha=1.0, labels=labels.as_subclass(OnADevice)),
    )
    torch.testing.assert_close(found[0], logesp.topk_loss(scores, labels, 1))
