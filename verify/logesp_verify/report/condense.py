"""Condense one run of asv into the benchmarks document, leaving out the machine's name and paths."""

import itertools
import json
import math
from ast import literal_eval
from datetime import UTC, datetime
from pathlib import Path

from logesp_verify.report.inputs import SWEEPS, fault_of, read_json
from logesp_verify.support.strict_json import FORMAT, Json
from logesp_verify.support.usage import UsageError

ASV_FORMAT = 2
BENCHMARKS = {
    **{sweep: f"timings.{sweep.title()}.time_call" for sweep in SWEEPS},
    "memory": "memory.Memory.track_peak",
    "import": "startup.Import.timeraw_import",
    "first_call": "startup.FirstCall.timeraw_first_call",
    "versions": "versions.Versions.track_installed",
}
REMEDY = "delete it and run: make bench"


def latest(folder: Path) -> Json | None:
    """The most recent run of the whole suite among asv's results, if there is one."""
    paths = [path for path in folder.glob("*/*.json") if path.name != "machine.json"]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        run = read_json(path, REMEDY)
        if not isinstance(run, dict) or run.get("version") != ASV_FORMAT:
            raise UsageError(f"{path} is not in format {ASV_FORMAT} of asv's results; {REMEDY}")
        try:
            if not set(BENCHMARKS.values()) <= set(run["results"]):
                continue
            document = _condense(run)
        except (LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
            raise UsageError(f"{path} is damaged ({error!r}); {REMEDY}") from error
        if fault := fault_of(document, "benchmarks"):
            raise UsageError(f"{path} {fault}; {REMEDY}")
        return document
    return None


def dumps(document: Json) -> str:
    """One point a line, so that a diff can be read."""
    fields = [
        f'"{key}": '
        + ("[\n" + ",\n".join(map(json.dumps, item)) + "\n]" if isinstance(item, list) else json.dumps(item))
        for key, item in document.items()
    ]
    return "{\n" + ",\n".join(fields) + "\n}\n"


def _condense(run: Json) -> Json:
    entries = {
        key: dict(zip(run["result_columns"], run["results"][name], strict=False))  # asv drops trailing nulls
        for key, name in BENCHMARKS.items()
    }
    host = run["params"]
    versions = dict(literal_eval(text).split() for text in entries["versions"]["params"][0])
    started = max(entry["started_at"] for entry in entries.values())
    return {
        "format": FORMAT,
        "kind": "benchmarks",
        "command": "make bench" if run["env_name"].startswith("existing") else "asv run",
        "measured": datetime.fromtimestamp(started / 1000, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "quick": set(entries["classes"].get("stats_repeat") or ()) <= {1, None},
        "machine": {
            "cpu": host["cpu"],
            "cores": int(host["num_cpu"]) if str(host["num_cpu"]).isdecimal() else None,
            "system": f"{host['os'].partition(' ')[0]} {host['arch']}",
            "python": versions.pop("python"),  # asv's own field may be a path
            "versions": versions,
            "commit": run["commit_hash"][:12],
        },
        **{
            sweep: [_point(*params) | {"value": value} for params, value in _grid(entries[sweep])]
            for sweep in SWEEPS
        },
        "import": [{"value": value} for _, value in _grid(entries["import"])],
        "first_call": [{"method": name, "value": value} for (name,), value in _grid(entries["first_call"])],
    }


def _grid(entry: Json) -> list[tuple[list[str], float | str]]:
    points = [list(map(literal_eval, point)) for point in itertools.product(*entry["params"])]
    return list(zip(points, map(_value, entry["result"] or [None] * len(points)), strict=True))


def _value(result: float | None) -> float | str:
    return "failed" if result is None else "skipped" if math.isnan(result) else float(f"{result:.3g}")


def _point(operation: str, method: str, shape: str, k: str, tau: str, dtype: str) -> Json:
    rows, n = map(int, shape.split("x"))
    order = n // 2 if k == "n/2" else int(k)
    return {
        "operation": operation,
        "method": method,
        "rows": rows,
        "n": n,
        "k": order,
        "tau": tau,
        "dtype": dtype,
    }
