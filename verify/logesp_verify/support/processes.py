"""Share work among the cores. joblib's processes take closures, and never run the caller's script again."""

import multiprocessing
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")

#: Each may come to hold torch and JAX, which take most of a gigabyte.
MOST_PROCESSES = 16
#: A thread that was sending a large task to a killed worker never ends.
_FEEDER_SECONDS = 2


def process_count() -> int:
    from joblib import cpu_count

    return min(int(cpu_count()), MOST_PROCESSES)


def shared(tasks: Sequence[Callable[[], Result]], in_order: bool = True) -> Iterator[Result]:
    """The tasks' results, in their order or else as they finish. They are started in their order."""
    from unittest.mock import patch

    from joblib import Parallel

    manner = "generator" if in_order else "generator_unordered"
    pool = Parallel(process_count() if len(tasks) > 1 else 1, return_as=manner, batch_size=1, max_nbytes=None)
    # Or a file in the working folder could hide a standard module from a process that is starting.
    with patch.dict(os.environ, PYTHONSAFEPATH="1"):
        results = pool((_run, (task, os.getpid()), {}) for task in tasks)
    try:
        for result in results:  # noqa: UP028  (yield from would close it before the filter is set)
            yield result
    except BaseException:
        with warnings.catch_warnings(action="ignore"):  # After Ctrl-C, joblib would warn of unused results.
            results.close()
        _wait_for_feeder()
        raise


def _wait_for_feeder() -> None:
    """After the workers are killed, this daemon removes semaphores. If we exit first, they seem to leak."""
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread" and not multiprocessing.active_children():
            thread.join(_FEEDER_SECONDS)


def _run(task: Callable[[], Result], caller: int) -> Result:
    if os.getpid() != caller:
        _end_with_parent()
    return task()


@cache
def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
