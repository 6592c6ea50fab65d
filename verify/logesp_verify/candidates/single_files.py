"""The two files that ``logesp export`` writes, as candidates. They are held to the default tolerance."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from logesp_verify import export
from logesp_verify.candidates.autograd import on_tensors, tensors_on, training_code
from logesp_verify.candidates.methods import library_call, library_code
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import BY_NAME, LOSS, SOFTMAX, F, Quantity
from logesp_verify.judging.tolerance import Tolerance

_NUMPY, _TORCH = map(export.module_name, export.LIBRARIES)


def single_files(has_backward: bool = False) -> tuple[Candidate, Candidate]:
    candidate = partial(Candidate, kind="single_file", work=_work, tolerance=Tolerance())
    return (
        candidate(
            "export_numpy",
            functions={q.name: library_call(_late(_NUMPY, q), q) for q in (F, LOSS, SOFTMAX)},
            code=partial(library_code, _NUMPY, ""),
        ),
        candidate(
            "export_torch",
            functions=on_tensors(partial(_late, _TORCH), "cpu", has_backward),
            needs=("torch",),
            device=tensors_on("cpu"),
            unavailable=None if find_spec("torch") else "torch is not installed",
            code=_torch_code,
        ),
    )


def library_of(name: str) -> str:
    """What ``logesp export`` is given to write the candidate of this name."""
    return name.removeprefix("export_")


def _late(module: str, quantity: Quantity) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        return getattr(import_module(f"{export.__name__}.{module}"), quantity.function)(*arguments, **options)

    return call


def _work(n: int, k: int) -> float:
    return 20_000 + 400 * n


def _torch_code(workload: Workload) -> str:
    if workload.library == "torch":
        return training_code(_TORCH, "", workload)
    quantity = BY_NAME[workload.quantity]
    tensor = "torch.tensor(scores, requires_grad=True)" if workload.want_grad else "torch.as_tensor(scores)"
    arrays = ", ".join(["tensor", *(f"torch.as_tensor({operand})" for operand in quantity.operands)])
    value, call = (
        quantity.value_measure,
        f"{quantity.function}({arrays}, k={workload.k}, tau={workload.tau!r})",
    )
    backward = f"; (grad,) = torch.autograd.grad({value}.sum(), tensor)" if workload.want_grad else ""
    return f"import torch, {_TORCH}; tensor = {tensor}; {value} = {_TORCH}.{call}{backward}"
