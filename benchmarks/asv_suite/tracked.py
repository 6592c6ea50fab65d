"""What ``logesp compare`` measures in this repository: the table of workloads, and every method's errors."""

import os
from functools import partial
from pathlib import Path

import logesp
from logesp_verify.cases.workloads import Workload
from logesp_verify.gate import errors
from logesp_verify.gate.suite import Suite
from logesp_verify.support.timing import Call
from logesp_verify.support.usage import UsageError

from . import accuracy, candidates, workloads


def _check_library() -> None:
    if not Path(logesp.__file__).is_relative_to(os.environ["ASV_ENV_DIR"]):
        raise UsageError(f"the library was imported from {logesp.__file__}, and not from the commit")


def _call_of(workload: Workload) -> Call | None:
    return workloads.call_of(workload) if workloads.is_available(workload) else None


_FAMILIES = [family for group in errors.FAMILIES.values() for family in group]
SUITE = Suite(
    _check_library,
    workloads.ON_CPU,
    _call_of,
    {
        f"{method} {quantity} {errors.name_of(case)}": partial(accuracy.measure, quantity, method, case)
        for method in candidates.implementations()
        for quantity in accuracy.EXACT
        for case in errors.cases(_FAMILIES, errors.SHAPES, accuracy.TAUS, accuracy.DTYPES)
    },
)
