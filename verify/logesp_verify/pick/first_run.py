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
    if on_torch:  # Whoever trains has imported torch and used autograd already.
        import torch

        arrays = {name: torch.tensor(array) for name, array in arrays.items()}
        for array in arrays.values():
            if array.is_floating_point():
                array.requires_grad_().sum().backward()
    for number, line in enumerate(lines):
        # Forking spares each line the seconds that it takes to get so far.
        if number < len(lines) - 1 and os.fork():
            os.wait()
            continue
        try:
            faulthandler.dump_traceback_later(patience, exit=True)
            Path(folder, str(number)).write_text(json.dumps(_first_run(line, arrays)))
        finally:
            os._exit(0)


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
