"""The results.json of the experiment, and the statistics that the page and the figures draw from it.

A row holds one setting. Its "losses" have tuned weight decay, and its "no_decay" have none. Files from
logesp 0.1.0 lack "no_decay" and the learning curves, so they give only one view.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Record = dict[str, Any]
Array = NDArray[np.float64]

BASELINE = "cross-entropy"
METRICS = {"top5": "Top-5", "top1": "Top-1"}
REGIMES = {"losses": "Tuned", "no_decay": "No weight decay"}


class View(NamedTuple):
    """One way to train the models, and one checkpoint at which to test them."""

    regime: str
    checkpoint: str

    @property
    def title(self) -> str:
        return f"{REGIMES[self.regime]}, {self.checkpoint} checkpoint"


VIEWS = [View(regime, checkpoint) for regime in REGIMES for checkpoint in ("chosen", "last")]


def save(results: Record, directory: Path) -> None:
    text = json.dumps(results, indent=1)
    # A line for each number would make the curves unreadable.
    text = re.sub(r"\[\n[\d\s.,e-]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
    (directory / "results.json").write_text(text + "\n", encoding="utf-8")


def load(directory: Path) -> Record:
    path = directory / "results.json"
    try:
        results = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ValueError(f"{path} is missing: give --out the folder of an earlier run") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error})") from None
    if not isinstance(results, dict) or not {"command", "data", "rows"} <= results.keys():
        raise ValueError(f"{path} was not written by label_noise.py")
    return results


def has_curves(results: Record) -> bool:
    return "checkpoints" in results


def views(results: Record) -> list[View]:
    return VIEWS if has_curves(results) else VIEWS[:1]


def by_noise(rows: list[Record]) -> list[Record]:
    return [row for row in rows if row["size"] == rows[0]["size"]]


def by_size(rows: list[Record]) -> list[Record]:
    return [row for row in rows if row["p"] == rows[0]["p"]]


def curve(result: Record, name: str) -> Array:
    """Percent, with a row for each seed and a column for each checkpoint."""
    return 100 * np.array(result["curves"][name], dtype=np.float64)


def scores(row: Record, view: View, metric: str, loss: str) -> Array:
    """Each seed's test accuracy in percent."""
    result = row[view.regime][loss]
    if view.checkpoint == "last":
        return curve(result, f"test_{metric}")[:, -1]
    return 100 * np.array(result[metric], dtype=np.float64)


class Interval(NamedTuple):
    mean: float
    margin: float

    @property
    def sign(self) -> int:
        """Zero when the interval holds zero."""
        return int(self.mean > self.margin) - int(self.mean < -self.margin)


def interval(values: Array) -> Interval:
    """The mean over seeds, and the half-width of its 95% interval by Student's t."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    return Interval(float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * error))


def lead(row: Record, view: View, metric: str, loss: str = "smooth", other: str = BASELINE) -> Interval:
    """The lead of one loss over another in points, paired by seed."""
    return interval(scores(row, view, metric, loss) - scores(row, view, metric, other))
