"""A script that times the first run of lines of code, each in a process that has imported nothing of ours.

``start_up`` runs it. It must not import ``logesp_verify``, which imports the library.
"""

import faulthandler
import json
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any


def main(folder: str) -> None:
    arrays, on_torch, lines, patience = pickle.loads(Path(folder, "job").read_bytes())
    sys.path.insert(0, folder)  # The single files are there.
    if on_torch:
        __import__("torch")  # Whoever trains has imported it already.
    for number, line in enumerate(lines):
        # Forking spares each line the seconds that it takes to get so far.
        if number < len(lines) - 1 and os.fork():
            os.wait()
            continue
        try:
            faulthandler.dump_traceback_later(patience, exit=True)
            result: object = _first_run(line, _in_training(arrays) if on_torch else arrays)
        except BaseException as error:
            result = f"raised {type(error).__name__}: {error}"
        Path(folder, str(number)).write_text(json.dumps(result))
        os._exit(0)


def _in_training(arrays: dict[str, Any]) -> dict[str, Any]:
    """Tensors, with autograd started. Where torch sees a GPU, a process cannot fork after that."""
    import torch

    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    for tensor in tensors.values():
        if tensor.is_floating_point():
            tensor.requires_grad_().sum().backward()
    return tensors


def _first_run(line: str, names: dict[str, Any]) -> tuple[float, list[str]]:
    """How much longer it takes than the second, and the modules of ours that it loads."""
    start = time.perf_counter()
    exec(line, dict(names))
    middle = time.perf_counter()
    exec(line, dict(names))
    seconds = max((middle - start) - (time.perf_counter() - middle), 0.0)
    return seconds, sorted(name for name in sys.modules if name.startswith("logesp."))


if __name__ == "__main__":
    main(*sys.argv[1:])
