"""Data for the experiment: 100 classes in 20 groups of 5, generated or read from CIFAR-100.

Classes are numbered group by group, so class c is in group c // 5.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

GROUPS, GROUP_SIZE = 20, 5
CLASSES = GROUPS * GROUP_SIZE

PADDING = 0  # the word number that fills out a short query

FEATURES = 32
GROUP_SPREAD, CLASS_SPREAD = 0.5, 0.35  # in standard deviations of a sample around its class centre

IMAGE_SHAPE = (3, 32, 32)
RECORD_BYTES = 2 + 3 * 32 * 32  # the group, the class, then the red, green and blue planes


class Samples(NamedTuple):
    inputs: Tensor
    labels: Tensor

    def take(self, rows: Tensor | slice) -> "Samples":
        return Samples(self.inputs[rows], self.labels[rows])

    def to(self, device: str) -> "Samples":
        return Samples(self.inputs.to(device), self.labels.to(device))


class Splits(NamedTuple):
    train: Samples
    validation: Samples
    test: Samples


def redraw_labels(labels: Tensor, p: float, generator: torch.Generator) -> Tensor:
    """With probability p, replace each label by a uniform draw from its group, itself included."""
    redrawn = labels - labels % GROUP_SIZE + torch.randint(GROUP_SIZE, labels.shape, generator=generator)
    return torch.where(torch.rand(labels.shape, generator=generator) < p, redrawn, labels)


def check_sizes(pool: Samples, train_size: int, validation_size: int) -> None:
    if train_size + validation_size > len(pool.labels):
        raise ValueError(
            f"{train_size:,} training and {validation_size:,} validation samples are more than "
            f"the {len(pool.labels):,} there are"
        )


def split(pool: Samples, test: Samples, train_size: int, validation_size: int, p: float, seed: int) -> Splits:
    """Draw disjoint training and validation sets from the pool, equally noisy. Test labels stay clean."""
    check_sizes(pool, train_size, validation_size)
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(pool.labels), generator=generator)
    noisy = Samples(pool.inputs, redraw_labels(pool.labels, p, generator))
    return Splits(noisy.take(order[:train_size]), noisy.take(order[-validation_size:]), test)


def generate(pool_size: int, test_size: int) -> tuple[Samples, Samples]:
    """A pool and a test set of Gaussian clusters: samples around classes around groups."""
    generator = torch.Generator().manual_seed(0)
    groups = GROUP_SPREAD * torch.randn(GROUPS, FEATURES, generator=generator)
    offsets = CLASS_SPREAD * torch.randn(CLASSES, FEATURES, generator=generator)
    centres = groups.repeat_interleave(GROUP_SIZE, dim=0) + offsets

    def draw(size: int) -> Samples:
        labels = torch.arange(size) % CLASSES
        return Samples(centres[labels] + torch.randn(size, FEATURES, generator=generator), labels)

    return draw(pool_size), draw(test_size)


def load_cifar100(directory: Path) -> tuple[Samples, Samples]:
    """train.bin and test.bin of the binary version, standardised by the colours of train.bin."""
    pool, test = read_cifar100(directory / "train.bin"), read_cifar100(directory / "test.bin")
    std, mean = torch.std_mean(pool.inputs, dim=(0, 2, 3), keepdim=True)
    for samples in (pool, test):
        samples.inputs.sub_(mean).div_(std)
    return pool, test


def read_cifar100(path: Path) -> Samples:
    content = bytearray(path.read_bytes())
    if not content or len(content) % RECORD_BYTES:
        raise ValueError(
            f"{path} has {len(content):,} bytes, but CIFAR-100's binary files hold records of "
            f"{RECORD_BYTES:,}: it is truncated or in another format"
        )
    records = torch.frombuffer(content, dtype=torch.uint8).view(-1, RECORD_BYTES)

    # The file numbers its classes alphabetically, which scatters each group.
    pairs, labels = records[:, :2].unique(dim=0, return_inverse=True)
    groups, classes = pairs.T.tolist()
    if groups != [c // GROUP_SIZE for c in range(CLASSES)] or sorted(classes) != list(range(CLASSES)):
        raise ValueError(f"{path} does not hold {CLASSES} classes in {GROUPS} groups of {GROUP_SIZE}")
    return Samples(records[:, 2:].reshape(-1, *IMAGE_SHAPE).float(), labels)
