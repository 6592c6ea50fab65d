"""Cross-entropy against the smooth and hard top-5 losses, under label noise and with less data.

The experiment is from Berrada, Zisserman and Kumar (ICLR 2018). The published result uses --clinc150.
With no data option it runs on generated data, in several minutes of one core. It needs
logesp[torch,report].
"""

import argparse
import shlex
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from label_noise import clinc, data, models, protocol, report
from label_noise import results as record
from label_noise.training import Trainer, checkpoint_steps
from logesp.nn import SmoothTopkLoss
from logesp_verify import machine

LOSSES = {
    "cross-entropy": torch.nn.CrossEntropyLoss(),
    "smooth": SmoothTopkLoss(k=5, tau=1.0),
    "hard": SmoothTopkLoss(k=5, tau=0.0),
}
CREDIT = f"""CLINC150 was written by crowd workers for Larson et al., "An Evaluation Dataset for Intent
Classification and Out-of-Scope Prediction" (EMNLP 2019), and its licence is CC BY 3.0. Download
{clinc.QUERIES} and {clinc.DOMAINS} from {clinc.SOURCE}"""


class Task(NamedTuple):
    """A data set with its network, and the defaults that suit them."""

    name: str
    network: Callable[[torch.Tensor, int], torch.nn.Module]
    batch: int
    sizes: list[int]
    validation: int
    steps: int
    trials: int


GENERATED = Task("generated", models.mlp, 128, [5000, 2000, 1000, 500], 2000, 400, 14)
CIFAR100 = Task("CIFAR-100", models.convnet, 128, [45_000, 20_000, 10_000, 5000], 5000, 4000, 14)
CLINC150 = Task("CLINC150", models.word_mlp, 256, [15_000, 7500, 3750, 1500, 750], 3000, 800, 18)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, epilog=CREDIT)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--clinc150", type=Path, metavar="DIR", help=f"use {clinc.QUERIES} and {clinc.DOMAINS} in DIR")
    add("--cifar100", type=Path, metavar="DIR", help="use train.bin and test.bin in DIR, with a convnet")
    add("--render", action="store_true", help="only redraw the page and figures from results.json in --out")
    add = parser.add_argument
    add("--out", type=Path, default="build/label_noise", help="the report's folder (default: %(default)s)")
    add("--noise", type=float, nargs="+", default=[0, 0.2, 0.4, 0.6, 0.8, 1], metavar="P", help="values of p")
    add("--sizes", type=int, nargs="+", metavar="N", help="sizes of the training set")
    add("--validation", type=int, metavar="N", help="size of the validation set")
    add("--steps", type=int, help="optimizer steps for each model")
    add("--trials", type=int, help="tuning trials for each result (default: 14, or 18 for CLINC150)")
    add("--seeds", type=int, default=5, help="models tested for each result (default: %(default)s)")
    add("--threads", type=int, default=1, help="CPU threads (default: %(default)s)")
    add("--device", default="cpu", help="a torch device (default: %(default)s)")
    return parser


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    args = parser.parse_args(argv)
    task = CLINC150 if args.clinc150 else CIFAR100 if args.cifar100 else GENERATED
    parser.set_defaults(
        task=task, sizes=task.sizes, validation=task.validation, steps=task.steps, trials=task.trials
    )
    args = parser.parse_args(argv)
    if not all(0 <= p <= 1 for p in args.noise):
        parser.error("--noise takes probabilities, from 0 to 1")
    if min(*args.sizes, args.validation, args.steps, args.trials, args.threads) < 1:
        parser.error("--sizes, --validation, --steps, --trials and --threads must be positive")
    if args.seeds < 2:
        parser.error("--seeds must be at least 2, to measure a spread")
    args.noise, args.sizes = sorted(set(args.noise)), sorted(set(args.sizes), reverse=True)
    return args


def check_device(name: str) -> None:
    try:
        torch.zeros(1, device=name)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"torch cannot use --device {name}: {str(error).splitlines()[0]}") from None


def load(args: argparse.Namespace) -> tuple[data.Samples, data.Samples]:
    if args.clinc150:
        return clinc.load(args.clinc150)
    if args.cifar100:
        return data.load_cifar100(args.cifar100)
    return data.generate(pool_size=100_000, test_size=10_000)


def run(args: argparse.Namespace, pool: data.Samples, test: data.Samples) -> record.Record:
    """Every noise level at the largest size, then the smaller sizes at the least noise."""

    def draw(size: int, p: float, seed: int) -> data.Splits:
        splits = data.split(pool, test, size, args.validation, p, seed)
        return data.Splits(*(samples.to(args.device) for samples in splits))

    start = time.process_time()
    classes = int(pool.labels.max()) + 1
    network = partial(args.task.network, classes=classes)
    trainers = {name: Trainer(network, loss, args.steps, args.task.batch) for name, loss in LOSSES.items()}
    settings = [(args.sizes[0], p) for p in args.noise] + [(size, args.noise[0]) for size in args.sizes[1:]]
    rows = []
    for row in protocol.run(trainers, draw, settings, args.trials, args.seeds):
        rows.append(row)
        print(f"{len(rows)} of {len(settings)}: {row['size']:,} samples, p={row['p']:g}")
        for view in record.VIEWS:
            means = (f"{loss} {record.scores(row, view, 'top5', loss).mean():.1f}" for loss in LOSSES)
            print(f"  {view.title}, top-5: {', '.join(means)}", flush=True)

    recorded = ("validation", "steps", "trials", "seeds", "threads", "device")
    return {
        "data": args.task.name,
        "classes": classes,
        "pool": len(pool.labels),
        "test": len(test.labels),
        "batch": args.task.batch,
        **{name: getattr(args, name) for name in recorded},
        "checkpoints": checkpoint_steps(args.steps),
        "processor_seconds": round(time.process_time() - start),
        "machine": machine.describe(),
        "rows": rows,
    }


def main(argv: Sequence[str]) -> None:
    parser = make_parser()
    args = parse(parser, argv)
    torch.set_num_threads(args.threads)
    try:
        if args.render:
            results = record.load(args.out)
        else:
            check_device(args.device)
            pool, test = load(args)
            data.check_sizes(pool, args.sizes[0], args.validation)
            args.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    if not args.render:
        command = shlex.join(["python", "examples/label_noise.py", *argv])
        results = {"command": command, **run(args, pool, test)}
        record.save(results, args.out)
    report.write(results, args.out)
    print(f"Wrote {args.out / 'README.md'}")
