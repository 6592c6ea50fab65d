"""Two devices and their streams, as names only."""

from types import SimpleNamespace

#: Each launch as (kernel, device, stream), and each "read back".
log = []
_devices, _streams = [0], []


class Device:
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


def get_current_stream():
    return _streams[-1] if _streams else Stream()


runtime = SimpleNamespace(
    getDevice=lambda: _devices[-1],
    getDeviceCount=lambda: 2,
    getDeviceProperties=lambda device: {"name": b"CPU emulator"},
    memGetInfo=lambda: (2**30, 2**30),
)
