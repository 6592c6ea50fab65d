"""Cross-entropy against the smooth and hard top-5 losses, under label noise and with less data.

The experiment is from Berrada, Zisserman and Kumar (ICLR 2018). By default it runs on generated data and
takes a few minutes of one core. It needs logesp[torch,report].
"""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import label_noise_data as data
import label_noise_report as report
import torch
from label_noise_training import Trainer, accuracy, convnet, mlp, search

from logesp.nn import SmoothTopkLoss
from logesp_verify import machine

LOSSES = {
    "cross-entropy": torch.nn.CrossEntropyLoss(),
    "smooth": SmoothTopkLoss(k=5, tau=1.0),
    "hard": SmoothTopkLoss(k=5, tau=0.0),
}
TUNING_SEED = 0
GENERATED_POOL, GENERATED_TEST = 100_000, 10_000
GENERATED_DEFAULTS = {"sizes": [5000, 2000, 1000, 500], "validation": 2000, "steps": 400}
CIFAR_DEFAULTS = {"sizes": [45_000, 20_000, 10_000, 5000], "validation": 5000, "steps": 4000}


def measure(trainer: Trainer, draw: Callable[[int], data.Splits], trials: int, seeds: int) -> dict[str, Any]:
    """Tune on one seed's validation data, then train and test the best setting on fresh seeds."""
    train, validation, _ = draw(TUNING_SEED)
    scores = search(lambda point: trainer.fit(train, validation, point, TUNING_SEED).validation_top5, trials)
    best = max(scores, key=scores.__getitem__)

    steps, top1, top5 = [], [], []
    for seed in range(TUNING_SEED + 1, TUNING_SEED + 1 + seeds):
        splits = draw(seed)
        fit = trainer.fit(splits.train, splits.validation, best, seed)
        steps.append(fit.step)
        top1.append(accuracy(fit.model, splits.test, k=1))
        top5.append(accuracy(fit.model, splits.test, k=5))
    return {
        "trials": [
            {
                "learning_rate": point.learning_rate,
                "weight_decay": point.weight_decay,
                "validation_top5": score,
            }
            for point, score in scores.items()
        ],
        "learning_rate": best.learning_rate,
        "weight_decay": best.weight_decay,
        "at_edge": any(near not in scores for near in best.neighbours()),
        "chosen_steps": steps,
        "top1": top1,
        "top5": top5,
    }


def run(args: argparse.Namespace, pool: data.Samples, test: data.Samples) -> list[dict[str, Any]]:
    """Every noise level at the largest size, then the smaller sizes at the least noise."""

    def draw(size: int, p: float, seed: int) -> data.Splits:
        splits = data.split(pool, test, size, args.validation, p, seed)
        return data.Splits(*(samples.to(args.device) for samples in splits))

    settings = [(args.sizes[0], p) for p in args.noise] + [(size, args.noise[0]) for size in args.sizes[1:]]
    rows = []
    for size, p in settings:
        losses = {}
        for name, loss in LOSSES.items():
            trainer = Trainer(convnet if args.cifar100 else mlp, loss, args.steps)
            losses[name] = measure(trainer, partial(draw, size, p), args.trials, args.seeds)
            print(f"{size:,} samples, p={p:g}, {name}: top-5 {report.spread(losses[name]['top5'])}")
        rows.append({"size": size, "p": p, "losses": losses})
    return rows


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cifar100", type=Path, metavar="DIR", help="use train.bin and test.bin in DIR, with a convnet")
    add("--out", type=Path, default="build/label_noise", help="the report's folder (default: %(default)s)")
    add("--noise", type=float, nargs="+", default=[0, 0.2, 0.4, 0.6, 0.8, 1], metavar="P", help="values of p")
    add("--sizes", type=int, nargs="+", metavar="N", help="sizes of the training set")
    add("--validation", type=int, metavar="N", help="size of the validation set")
    add("--steps", type=int, help="optimizer steps for each model")
    add("--trials", type=int, default=14, help="settings tried for each result (default: %(default)s)")
    add("--seeds", type=int, default=5, help="models tested for each result (default: %(default)s)")
    add("--threads", type=int, default=1, help="CPU threads (default: %(default)s)")
    add("--device", default="cpu", help="a torch device (default: %(default)s)")
    return parser


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    parser.set_defaults(**(CIFAR_DEFAULTS if parser.parse_args(argv).cifar100 else GENERATED_DEFAULTS))
    args = parser.parse_args(argv)
    if not all(0 <= p <= 1 for p in args.noise):
        parser.error("--noise takes probabilities, from 0 to 1")
    if min(*args.sizes, args.validation, args.steps, args.trials, args.threads) < 1:
        parser.error("--sizes, --validation, --steps, --trials and --threads must be positive")
    if args.seeds < 2:
        parser.error("--seeds must be at least 2, to measure a spread")
    args.noise, args.sizes = sorted(set(args.noise)), sorted(set(args.sizes), reverse=True)
    return args


def main(argv: Sequence[str]) -> None:
    parser = make_parser()
    args = parse(parser, argv)
    torch.set_num_threads(args.threads)
    start = time.process_time()
    try:
        pool, test = (
            data.load_cifar100(args.cifar100)
            if args.cifar100
            else data.generate(GENERATED_POOL, GENERATED_TEST)
        )
        data.check_sizes(pool, args.sizes[0], args.validation)
        args.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    rows = run(args, pool, test)
    recorded = ("validation", "steps", "trials", "seeds", "threads", "device")
    results = {
        "command": shlex.join(["python", "examples/label_noise.py", *argv]),
        "data": "CIFAR-100" if args.cifar100 else "generated",
        "test": len(test.labels),
        **{name: getattr(args, name) for name in recorded},
        "processor_seconds": round(time.process_time() - start),
        "machine": machine.describe(),
        "rows": rows,
    }
    report.write(results, args.out)
    print(f"Wrote {args.out / 'README.md'}")


if __name__ == "__main__":
    main(sys.argv[1:])
