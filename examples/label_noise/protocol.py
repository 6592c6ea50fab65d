"""What the experiment measures: every loss in every setting, with tuned weight decay and with none."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from label_noise.data import Splits
from label_noise.results import Record
from label_noise.training import Point, Trainer, accuracy, checkpoint_steps, rank, search

TUNING_SEED = 0
RATE_TRIALS = 5  # A search of the learning rate alone needs fewer trials than one of the whole grid.
TRAINING_SAMPLE = 3000  # Scoring every training sample at every checkpoint would rival the training.
DECIMALS = 4


def run(
    trainers: dict[str, Trainer],
    draw: Callable[[int, float, int], Splits],
    settings: Sequence[tuple[int, float]],
    trials: int,
    seeds: int,
) -> Iterator[Record]:
    """Yield a row of results for each setting, which is a training set's size and a noise level."""
    # A rate tuned under noise can be so low that nothing overfits, so this one is tuned once and held.
    first = draw(*settings[0], TUNING_SEED)
    held = {
        loss: tune(trainer, first, Point(0, None), min(trials, RATE_TRIALS))
        for loss, trainer in trainers.items()
    }
    for size, p in settings:
        row: Record = {"size": size, "p": p, "losses": {}, "no_decay": {}}
        for loss, trainer in trainers.items():
            tuned = tune(trainer, draw(size, p, TUNING_SEED), Point(0, 0), trials)
            for regime, curves in (("losses", tuned), ("no_decay", held[loss])):
                row[regime][loss] = measure(trainer, partial(draw, size, p), curves, seeds)
        yield row


def tune(trainer: Trainer, splits: Splits, start: Point, trials: int) -> dict[Point, list[float]]:
    def validate(point: Point) -> list[float]:
        models = trainer.fit(splits.train, point, TUNING_SEED)
        return [round(accuracy(model, splits.validation).top5, DECIMALS) for model in models]

    return search(validate, start, trials)


def measure(
    trainer: Trainer, draw: Callable[[int], Splits], trials: dict[Point, list[float]], seeds: int
) -> Record:
    """Train the best trial again on fresh seeds. Each curve has a row a seed and a column a checkpoint."""
    best = rank(trials)[0]
    runs = [
        follow(trainer, draw(seed), best, seed) for seed in range(TUNING_SEED + 1, TUNING_SEED + 1 + seeds)
    ]
    chosen = [run["validation_top5"].index(max(run["validation_top5"])) for run in runs]
    return {
        "trials": [
            {**describe(point), "validation_top5": max(curve), "last_validation_top5": curve[-1]}
            for point, curve in trials.items()
        ],
        **describe(best),
        "at_edge": any(near not in trials for near in best.neighbours()),
        "chosen_steps": [checkpoint_steps(trainer.steps)[index] for index in chosen],
        "top1": [run["test_top1"][index] for run, index in zip(runs, chosen, strict=True)],
        "top5": [run["test_top5"][index] for run, index in zip(runs, chosen, strict=True)],
        "curves": {name: [run[name] for run in runs] for name in runs[0]},
    }


def follow(trainer: Trainer, splits: Splits, point: Point, seed: int) -> dict[str, list[float]]:
    """The learning curves of one model."""
    scored = splits._replace(train=splits.train.take(slice(TRAINING_SAMPLE)))
    curves: dict[str, list[float]] = {}
    for model in trainer.fit(splits.train, point, seed):
        for part, samples in scored._asdict().items():
            for metric, score in accuracy(model, samples)._asdict().items():
                curves.setdefault(f"{part}_{metric}", []).append(round(score, DECIMALS))
    return curves


def describe(point: Point) -> Record:
    return {"learning_rate": point.learning_rate, "weight_decay": point.weight_decay}
