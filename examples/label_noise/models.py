"""The networks of the experiment, one for each kind of data. Each is built from its training inputs."""

import torch
from torch import Tensor, nn

from label_noise.data import PADDING

EMBEDDING, HIDDEN = 64, 128


def mlp(inputs: Tensor, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs.shape[1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, classes))


def convnet(inputs: Tensor, classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in ((inputs.shape[1], 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, classes))


def word_mlp(inputs: Tensor, classes: int) -> nn.Module:
    return nn.Sequential(WordBag(inputs), nn.Linear(EMBEDDING, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, classes))


class WordBag(nn.Module):
    """The sum of a query's word embeddings. It ignores the words that the training queries lack."""

    rows: Tensor

    def __init__(self, queries: Tensor) -> None:
        super().__init__()
        vocabulary = queries[queries != PADDING].unique().cpu()
        # The spare entry at the end stands for every larger word number.
        rows = torch.full((int(queries.max()) + 2,), -1)
        rows[vocabulary] = torch.arange(len(vocabulary))
        self.register_buffer("rows", rows)
        self.embeddings = nn.Parameter(0.1 * torch.randn(len(vocabulary), EMBEDDING))

    def forward(self, queries: Tensor) -> Tensor:
        # Most of a batch is padding, and leaving it out makes this faster than nn.EmbeddingBag.
        rows = self.rows.take(queries.clamp(max=len(self.rows) - 1))
        known = (rows >= 0).flatten().nonzero()[:, 0]
        words = self.embeddings.index_select(0, rows.take(known))
        return words.new_zeros(len(queries), EMBEDDING).index_add_(0, known // queries.shape[1], words)
