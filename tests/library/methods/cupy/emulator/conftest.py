import cupy
import ml_dtypes
import pytest
import torch

from logesp._backends.torch import cupy_bridge, internals
from logesp._methods.cupy import memory


@pytest.fixture
def cpu_tensors_play_cuda(monkeypatch):
    """The kernels are given them in place, as if they were on device 1 with the current stream 71."""
    views = []

    def address(self, tensor):
        assert not tensor.is_neg()
        is_bfloat = tensor.dtype == torch.bfloat16
        array = tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if is_bfloat else tensor.numpy()
        views[:] = [*views[-20:], cupy.ndarray(array)]
        return views[-1].data.ptr

    monkeypatch.setattr(memory._TorchMemory, "address", address)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: 1)
    monkeypatch.setattr(internals, "stream_handle", lambda device: 70 + device)
    monkeypatch.setattr(cupy_bridge, "serves", lambda method, scores: method in ("auto", "cupy"))
