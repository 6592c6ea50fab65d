"""The groups of rows in the speed table."""

from collections.abc import Sequence

from benchmarks.speed import grids, layers, targets
from benchmarks.speed.hunt import hunt
from benchmarks.speed.peers import peers
from benchmarks.speed.rows import Row

GROUPS = {
    group.__name__: group
    for group in (
        *(targets.small_k, grids.any_k, grids.short_rows, grids.hard_limit, targets.cliffs),
        *(targets.losses, grids.criteria, grids.backward, grids.against_topk),
        *(targets.distribution, grids.derivatives, layers.gate, layers.linear_loss, hunt, peers),
        *(targets.threads, targets.one_row, targets.jax_calls),
        *(targets.growth, targets.peak_memory, targets.first_calls, targets.regimes),
    )
}


def measure(names: Sequence[str]) -> dict[str, list[Row]]:
    return {name: list(GROUPS[name]()) for name in names}
