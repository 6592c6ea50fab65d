"""Install one extra alone, with every requirement at its lowest declared version, and run its job once.

    python .ci/extra.py parquet

Without an argument it installs no extra.
"""

import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_SMALL = "--n 20 --k 3 --tau 1"
_WITHOUT_A_GPU = """
import cupy, logesp
reason = next(each for each in logesp.methods() if each.name == "cupy").why_unavailable
assert logesp.softmax_k(cupy.zeros(2), 1).tolist() == [0.5, 0.5] if reason is None else "no GPU" in reason
"""
#: Python to run, and then commands.
JOBS = {
    "": (
        "open('scores.csv', 'w').write('1.5,2.5,0.5')",
        "logesp eval scores.csv --k 2",
        f"logesp verify {_SMALL}",
        f"logesp pick {_SMALL}",
    ),
    "torch": (
        """
import torch, logesp.nn
scores = torch.randn(4, 20, requires_grad=True)
logesp.nn.SmoothTopkLoss(3)(scores, torch.arange(4)).backward()
assert scores.grad.any()
torch.save(scores, "scores.pt")
""",
        "logesp verify --method torch --scores scores.pt --k 3 --tau 1",
    ),
    "jax": (
        """
import jax, logesp
assert jax.jit(jax.grad(lambda scores: logesp.logsumexp_k(scores, 1)))(jax.numpy.zeros(2))[0] == 0.5
""",
        f"logesp verify --method jax --only F {_SMALL}",
    ),
    "cuda12": (_WITHOUT_A_GPU,),
    "cuda13": (_WITHOUT_A_GPU,),
    "parquet": (
        """
import pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table({"a": [1.5, None], "b": [2.5, 0.5], "label": [0, 1]}), "columns")
pyarrow.parquet.write_table(pyarrow.table({"logits": [[1.5, 2.5]]}), "lists")
""",
        "logesp eval columns --k 1 --labels label",
        "logesp eval lists --k 1",
    ),
    "safetensors": (
        "import numpy, safetensors.numpy; safetensors.numpy.save_file({'x': numpy.eye(3)}, 'scores')",
        "logesp eval scores --k 1",
    ),
    "report": (f"import shutil; shutil.copytree({str(ROOT / 'reports')!r}, 'reports')", "logesp report"),
    "search": ("import logesp", "logesp verify --search 3 --method fft"),
    "bench": (
        r"""
open("ours.py", "w").write("import logesp\ndef f(s, k, tau):\n    return logesp.logsumexp_k(s, k, tau)\n")
""",
        "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm First",
        "logesp track --method ours.py:f",
        "asv machine --yes && asv run --quick --show-stderr 'HEAD^!'",
    ),
}


def main(extra: str = "") -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [*project["dependencies"], *(project["optional-dependencies"][extra] if extra else ())]
    lowest = [each.replace(">=", "==") for each in needed]
    script, *commands = JOBS[extra]
    with tempfile.TemporaryDirectory() as environment, tempfile.TemporaryDirectory() as folder:
        venv.create(environment, with_pip=True)
        python = f"{environment}/bin/python"
        subprocess.run([python, "-m", "pip", "install", "--quiet", *lowest, ROOT], check=True)
        subprocess.run([python, "-c", script], cwd=folder, check=True)
        for command in commands:
            subprocess.run(f". {environment}/bin/activate && {command}", shell=True, cwd=folder, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
