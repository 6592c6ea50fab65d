"""Training and tuning for the experiment. Nothing here is handed test data before a model is trained."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from label_noise.data import Samples

CHECKPOINTS = 16
START_RATE, START_DECAY, GRID_RATIO = 0.01, 0.3, 3.0


class Point(NamedTuple):
    """A place on the unbounded, logarithmic grid of learning rates and weight decays."""

    row: int
    column: int | None  # None holds the weight decay at zero.

    @property
    def learning_rate(self) -> float:
        return START_RATE * GRID_RATIO**self.row

    @property
    def weight_decay(self) -> float:
        return 0.0 if self.column is None else START_DECAY * GRID_RATIO**self.column

    def neighbours(self) -> list["Point"]:
        near = [Point(self.row + step, self.column) for step in (-1, 1)]
        if self.column is not None:
            near += [Point(self.row, self.column + step) for step in (-1, 1)]
        return near


# Accuracy can have one peak at a low rate and another at a high rate with strong decay. A search that has
# climbed one of them gets to try these points, so that it can find the other.
LOCAL_TRIALS = 14
DISTANT = (Point(1, 2), Point(3, 1), Point(-1, -2))


def search(validate: Callable[[Point], list[float]], start: Point, trials: int) -> dict[Point, list[float]]:
    """The validation curves of `trials` points, which spread outwards from the best so far.

    The losses want different settings, so a fixed grid would be too coarse or leave one at its edge.
    """
    curves = {start: validate(start)}
    while len(curves) < trials:
        candidates = [near for tried in rank(curves) for near in tried.neighbours()]
        if len(curves) >= LOCAL_TRIALS and start.column is not None:
            candidates = [*DISTANT, *candidates]
        point = next(candidate for candidate in candidates if candidate not in curves)
        curves[point] = validate(point)
    return curves


def rank(curves: dict[Point, list[float]]) -> list[Point]:
    """The points from best to worst, each judged by its best checkpoint."""
    return sorted(curves, key=lambda point: max(curves[point]), reverse=True)


def checkpoint_steps(steps: int) -> list[int]:
    """The checkpoints are closest at the start, where a model that overfits has its brief peak."""
    return sorted({math.ceil(steps * i**2 / CHECKPOINTS**2) for i in range(1, CHECKPOINTS + 1)})


class Accuracy(NamedTuple):
    top1: float
    top5: float


@torch.no_grad()
def accuracy(model: nn.Module, samples: Samples) -> Accuracy:
    model.eval()
    ranks = []
    for inputs, labels in zip(samples.inputs.split(1000), samples.labels.split(1000), strict=True):
        scores = model(inputs)
        # Counting the classes beaten gives a collapsed or diverged model no credit for ties or NaN.
        ranks.append(scores.shape[1] - (scores < scores.gather(1, labels[:, None])).sum(dim=1))
    return Accuracy(*(int((torch.cat(ranks) <= k).sum()) / len(samples.labels) for k in (1, 5)))


@dataclass(frozen=True)
class Trainer:
    network: Callable[[Tensor], nn.Module]
    loss: nn.Module
    steps: int
    batch: int

    def fit(self, train: Samples, point: Point, seed: int) -> Iterator[nn.Module]:
        """Train a new model, and yield a copy of it at each checkpoint."""
        torch.manual_seed(seed)
        model = self.network(train.inputs).to(train.inputs.device)
        # Adam's steps ignore the gradient's size, which for the top-k losses is 1/k of cross-entropy's.
        optimizer = torch.optim.AdamW(
            model.parameters(), point.learning_rate, weight_decay=point.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        checkpoints = checkpoint_steps(self.steps)
        for step in range(1, self.steps + 1):
            batch = train.take(torch.randint(len(train.labels), (self.batch,)))
            optimizer.zero_grad()
            self.loss(model(batch.inputs), batch.labels).backward()
            optimizer.step()
            schedule.step()
            if step in checkpoints:
                yield copy.deepcopy(model)
