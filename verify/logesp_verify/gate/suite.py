"""What the gate measures. A folder of asv benchmarks offers it as ``SUITE``, in its module ``tracked``."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from logesp_verify.cases.workloads import Workload
from logesp_verify.gate.errors import Errors
from logesp_verify.support.timing import Call


class Suite(NamedTuple):
    """Its functions run in a process that sees one commit's code.

    Attributes
    ----------
    load
        Raises `UsageError` unless the code can run, and is the commit's own.
    workloads, call_of
        What is counted, timed and weighed. ``call_of`` gives None for a workload that the code does not take.
    cases
        By name, the function that measures a case's errors.
    """

    load: Callable[[], object]
    workloads: Mapping[str, Workload]
    call_of: Callable[[Workload], Call | None]
    cases: Mapping[str, Callable[[], Errors]]
