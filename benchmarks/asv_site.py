"""An asv plugin that makes the published graphs readable across τ, k and n.

asv draws numbers on a linear axis, where τ = 1e-3 and 1e-12 fall together, and cannot draw a shape such as
"32x1000" at all. Results are stored under those values, so they are relabelled only in the published index.
"""

import json
import math
from ast import literal_eval
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from asv.commands.publish import Publish


def _log10(value: float) -> str:
    return f"{round(math.log10(value), 2):g}"


def _log10_of_side(side: int) -> Callable[[str], str]:
    return lambda shape: _log10(int(shape.split("x")[side]))


_TAU = "tau", "log10_tau", _log10
_N = "shape", "log10_n", _log10_of_side(1)
#: For each benchmark, the parameter that it varies, the new name, and each value's new label.
AXES: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "timings.Temperature.time_call": _TAU,
    "timings.Order.time_call": ("k", "log10_k", _log10),
    "timings.Classes.time_call": _N,
    "timings.Map.time_call": _N,
    "timings.Batch.time_call": ("shape", "log10_rows", _log10_of_side(0)),
    "accuracy.Error.track_worst": _TAU,
    "accuracy.Accuracy.track_error": _TAU,
}


def relabel(index: dict[str, Any]) -> None:
    for name, (old_name, new_name, label) in AXES.items():
        benchmark = index["benchmarks"].get(name)
        if benchmark and old_name in benchmark["param_names"]:
            place = benchmark["param_names"].index(old_name)
            benchmark["param_names"][place] = new_name
            benchmark["params"][place] = [label(literal_eval(value)) for value in benchmark["params"][place]]


def setup() -> None:
    """asv calls this when it loads the plugin. It has no hook for the end of publishing."""
    publish = Publish.run

    @wraps(publish)
    def run(conf: Any, *arguments: Any, **options: Any) -> Any:
        status = publish(conf, *arguments, **options)
        path = Path(conf.html_dir, "index.json")
        index = json.loads(path.read_text())
        relabel(index)
        path.write_text(json.dumps(index))
        return status

    Publish.run = staticmethod(run)
