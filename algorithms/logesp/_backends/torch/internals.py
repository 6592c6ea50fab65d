"""Every use of torch's private interface.

Where a release of torch lacks one of these, the answer is the one that is always safe: it leads to a slower
path or to an error, and never to a wrong derivative.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

#: Older compilers say that they are exporting whenever they trace.
KNOWS_IF_EXPORTING = torch.__version__ >= "2.13"
#: In 2.7 the backward pass of ``to_local`` cuts the graph, and second derivatives silently go missing.
DTENSOR_KEEPS_GRAPHS = torch.__version__ >= "2.13"
#: Whether ``addmm`` on CUDA is known to add a product in half precision to a float32 matrix.
ADDS_WIDE_PRODUCTS = torch.__version__ >= "2.11"


def under_transform() -> bool:
    """Whether a ``torch.func`` transform may be active."""
    try:
        return bool(torch._C._are_functorch_transforms_active())
    except AttributeError:
        return True


def dynamo_only_compiles() -> bool:
    """Whether dynamo is tracing, and not for an export."""
    try:
        tracer = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx()
        return not (tracer.export or torch.compiler._is_exporting_flag)
    except AttributeError:
        return False


# This is ``assume_constant_result``, without the second that importing dynamo takes.
dynamo_only_compiles._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_watching() -> bool:
    """Whether a transform, forward mode, a dispatch mode or ``jit.trace`` may be active."""
    try:
        c = torch._C
        is_intercepted = c._are_functorch_transforms_active() or c._len_torch_dispatch_stack()
        return bool(is_intercepted or forward_ad._current_level >= 0 or c._is_tracing())
    except AttributeError:
        return True


def in_forward_mode() -> bool:
    try:
        return forward_ad._current_level >= 0
    except AttributeError:
        pass
    try:
        with forward_ad.dual_level():  # It refuses to be nested.
            return False
    except RuntimeError:
        return True


def in_nested_forward_mode() -> bool:
    try:
        functorch = torch._C._functorch
        levels = functorch.get_interpreter_stack() or ()
        return sum(level.key() == functorch.TransformType.Jvp for level in levels) > 1
    except AttributeError:
        return in_forward_mode()


def is_batched(incoming: Tensor) -> bool:
    """Whether a gradient may stand for many, as under ``is_grads_batched``."""
    try:
        return bool(torch._C._functorch.is_legacy_batchedtensor(incoming))
    except AttributeError:
        return True


def may_overwrite_saved_tensors(incoming: Tensor) -> bool:
    """Whether this backward pass is the graph's last, and its incoming gradient is not batched."""
    try:
        return not (torch._C._autograd._get_current_graph_task_keep_graph() or is_batched(incoming))
    except AttributeError:
        return False


def is_transformed(tensor: Tensor) -> bool:
    """Whether the tensor may belong to a ``torch.func`` transform."""
    try:
        return bool(torch._C._functorch.is_functorch_wrapped_tensor(tensor))
    except AttributeError:
        return under_transform()


def stream_handle(device: int) -> int:
    """Of the current stream of a CUDA device. The public way builds a Stream at every call."""
    try:
        return torch._C._cuda_getCurrentRawStream(device)
    except AttributeError:
        return torch.cuda.current_stream(device).cuda_stream


def autograd_inside_operator() -> AbstractContextManager[Any]:
    """Switch autograd back on inside an operator, where torch has switched it off."""
    try:
        return torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False)
    except AttributeError:
        raise NotImplementedError(
            f"with torch {torch.__version__}, second derivatives are available only outside torch.compile"
        ) from None
