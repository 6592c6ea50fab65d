"""The most memory that a call holds at one time in an array library's own allocator, its results included."""

from collections.abc import Callable


def cupy_peak(call: Callable[[], object]) -> int:
    """In a pool of its own, which reuses what the call frees and gives nothing back."""
    import cupy

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    return int(pool.total_bytes())


def cuda_tensor_peak(call: Callable[[], object]) -> int:
    import torch

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def cpu_tensor_peak(call: Callable[[], object]) -> int:
    """From the profiler's record of every allocation, so that it is the same on any machine."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
        call()
    assert record.profiler is not None
    events = [event for event in record.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak
