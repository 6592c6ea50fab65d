"""Two devices, their streams and their allocators, as names only."""

from contextlib import contextmanager
from types import SimpleNamespace

#: Each launch as (kernel, device, stream), and each "read back".
log = []
MOST_SHARED = "MaxSharedMemoryPerBlockOptin"
_devices, _streams, _allocators = [0], [], []


class Device:
    #: An H100's.
    attributes = {MOST_SHARED: 227 * 1024}  # noqa: RUF012

    def __init__(self, device=None):
        self.id = _devices[-1] if device is None else getattr(device, "id", device)

    def synchronize(self):
        pass

    def __enter__(self):
        _devices.append(self.id)
        return self

    def __exit__(self, *error):
        _devices.pop()


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr = id(self) if non_blocking else 0

    @classmethod
    def from_external(cls, foreign):
        stream = cls()
        version, stream.ptr = foreign.__cuda_stream__()
        assert version == 0
        return stream

    def synchronize(self):
        pass

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *error):
        _streams.pop()


class MemoryPool:
    def __init__(self):
        self.sizes = []
        self.malloc = self.sizes.append

    def total_bytes(self):
        return sum(self.sizes)


def allocate(size):
    for allocator in _allocators[-1:]:
        allocator(size)


@contextmanager
def using_allocator(allocator):
    _allocators.append(allocator)
    try:
        yield
    finally:
        _allocators.pop()


def get_current_stream():
    return _streams[-1] if _streams else Stream()


runtime = SimpleNamespace(
    getDevice=lambda: _devices[-1],
    getDeviceCount=lambda: 2,
    getDeviceProperties=lambda device: {"name": b"CPU emulator"},
    memGetInfo=lambda: (2**30, 2**30),
)
