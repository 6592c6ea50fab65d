"""Count torch's operations. On a GPU nearly every one is a launch, and they decide a small batch's time."""

from collections.abc import Callable
from typing import Any


def operations(call: Callable[[], object]) -> int:
    """Views are left out, since they launch nothing. What one of logesp's own operators runs is counted."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Counter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if operation.namespace != "logesp":
                self.count += not operation.is_view
                return operation(*args, **kwargs or {})
            with self:
                return operation.redispatch(
                    torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs or {}
                )

    with (counter := Counter()):  # type: ignore[no-untyped-call]
        call()
    return counter.count
