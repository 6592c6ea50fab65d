"""Threads for the serial kernels.

Numba's own parallel loops are not safe in a library: under OpenMP a forked child dies, and under its
workqueue two calling threads abort the process. A plain pool, renewed after a fork, survives both.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _renew_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="logesp")


#: Its ``is_busy`` says that this thread has a share of some work, which it must not share out again.
_own = threading.local()
_pool: ThreadPoolExecutor
_renew_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)


def allowed() -> int:
    """The cores that this process may use, capped by LOGESP_NUM_THREADS."""
    setting = os.environ.get("LOGESP_NUM_THREADS", "").strip()
    if not setting:
        return _cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"LOGESP_NUM_THREADS={setting!r} must be a positive integer, or unset")
    return 1 if setting == "1" else min(int(setting), _cores())


def share(work: Callable[[Iterator[int]], None], jobs: range, threads: int) -> None:
    """Have this thread and up to ``threads`` − 1 others draw jobs from one queue until it is empty."""
    queue, held = iter(jobs), [work]
    helpers = []
    if getattr(_own, "is_busy", False):
        work(queue)
        return

    def take_jobs() -> None:
        _own.is_busy = threads > 1
        try:
            held[0](queue)
        finally:
            _own.is_busy = False

    try:
        with suppress(RuntimeError):  # No thread can be started, as while the interpreter shuts down.
            for _ in range(threads - 1):
                helpers.append(_pool.submit(take_jobs))
        take_jobs()
    finally:
        for _ in queue:  # After Ctrl-C, leave the helpers nothing more to do.
            pass
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    held.clear()  # A cancelled helper stays in the pool's queue, and would keep the arrays alive.
