"""A case: one batch of scores with its k and τ, and the options that select it again."""

from dataclasses import dataclass

import numpy as np

from logesp_verify.cases.arguments import Array
from logesp_verify.cases.families import generate
from logesp_verify.cases.sample import Sample

#: What the usual code was written for: a classifier's logits and a small k.
ORDINARY = "ordinary"
EVERYDAY_SHAPES = ((100, 5), (1000, 5))
#: About how many rows a family has.
FAMILY_ROWS = 3


@dataclass(frozen=True)
class Case:
    """``source`` is the name of a family, or rows of a user's file.

    Given a ``batch``, the source's rows are repeated in shuffled order to make that many.
    With ``own_labels``, the loss takes the labels of the file instead of placed ones.
    """

    source: str | Sample
    n: int
    k: int
    tau: float
    dtype: str
    batch: int | None = None
    seed: int = 0
    own_labels: bool = False

    @property
    def family(self) -> str:
        return self.source if isinstance(self.source, str) else "file"

    @property
    def everyday(self) -> bool:
        return self.family == ORDINARY and (self.n, self.k) in EVERYDAY_SHAPES

    @property
    def rows(self) -> int:
        """The size of the batch; only roughly so for a family's own rows."""
        own = FAMILY_ROWS * (2 if self.family == ORDINARY else 1)
        return self.batch or (own if isinstance(self.source, str) else len(self.source.rows))

    def scores(self) -> Array:
        """The source's rows, each once."""
        if isinstance(self.source, str):
            return generate(self.source, self.n, self.k, self.tau, self.dtype, self.seed)
        with np.errstate(over="ignore"):
            return self.source.scores.astype(self.dtype)

    def labels(self) -> Array | None:
        return self.source.labels if self.own_labels and isinstance(self.source, Sample) else None

    def row_number(self, row: int) -> int:
        """Where a row of the batch stands in its source."""
        return row if isinstance(self.source, str) else self.source.rows[row]

    def options(self) -> list[str]:
        """The options of ``logesp verify`` that select exactly this case."""
        if isinstance(self.source, str):
            source = ["--family", self.source, "--n", str(self.n)]
            source += ["--batch", str(self.batch)] if self.batch else []
            source += ["--seed", str(self.seed)] if self.seed else []
        else:
            source = [*self.source.options, "--rows", str(len(self.source.rows))]
        return [*source, "--k", str(self.k), "--tau", repr(self.tau), "--dtype", self.dtype]


def shuffled(distinct: int, batch: int) -> Array:
    """The row at each place of a batch: each in turn, and then at random but never twice running."""
    steps = np.ones(batch, np.int64)
    steps[distinct:] = np.random.default_rng(batch).integers(1, max(distinct, 2), max(batch - distinct, 0))
    return (np.cumsum(steps) - 1) % distinct
