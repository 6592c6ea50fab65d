"""What torch is doing round a call, which decides how cheaply its derivatives can be attached."""

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from logesp._backends.torch import internals


def is_exporting() -> bool:
    return torch.compiler.is_exporting() and (
        internals.KNOWS_IF_EXPORTING or not internals.dynamo_only_compiles()
    )


def is_differentiated() -> bool:
    """Whether a derivative may be taken of what is being computed."""
    return torch.is_grad_enabled() or internals.under_transform() or internals.in_forward_mode()


def is_recorded(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def is_learned(number: Tensor) -> bool:
    """Whether τ or α may be differentiated. Inside a transform, a tensor does not show what is wanted."""
    if torch.compiler.is_compiling():
        return is_recorded(number) or internals.under_transform()
    return is_recorded(number) or internals.is_transformed(number) or unpack_dual(number).tangent is not None


def is_unwatched(*tensors: Tensor) -> bool:
    """Whether a kernel may be given them directly, since nothing follows what is done with them."""
    return all(is_plain(each) and not internals.is_batched(each) for each in tensors) and not is_recorded(
        *tensors
    )


def refuse_nested_forward_mode() -> None:
    if internals.in_nested_forward_mode():
        raise NotImplementedError(
            "torch would silently give 0 for forward mode within forward mode here, as in "
            "jacfwd(jacfwd(f)); use torch.func.hessian, jacfwd(jacrev(f)) or jacrev(jacfwd(f))"
        )


def is_plain(scores: Tensor) -> bool:
    """Whether the scores are a real tensor, under no transform, tracer or forward mode."""
    return not (
        torch.compiler.is_compiling()
        or type(scores) not in (Tensor, torch.nn.Parameter)
        or internals.is_watching()
    )
