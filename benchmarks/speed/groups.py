"""The sections of the speed table, and the groups of rows in each."""

from collections.abc import Sequence

from benchmarks.speed import grids, layers, targets
from benchmarks.speed.hunt import hunt
from benchmarks.speed.peers import peers
from benchmarks.speed.rows import Row

SECTIONS = {
    "Against a softmax": (targets.small_k, grids.any_k, grids.short_rows, grids.hard_limit, targets.cliffs),
    "Training in torch": (targets.losses, grids.criteria, grids.backward),
    "The rest of the distribution": (targets.distribution, grids.derivatives),
    "The gate and the chunked loss": (layers.gate, layers.linear_loss),
    "Random workloads": (hunt,),
    "Published code": (peers,),
    "Threads, one row and JAX": (targets.threads, targets.one_row, targets.jax_calls),
    "Growth, memory and start-up": (targets.growth, targets.peak_memory, targets.first_calls),
    "The regression gate's other workloads": (targets.regimes,),
}
GROUPS = {group.__name__: group for groups in SECTIONS.values() for group in groups}


def measure(names: Sequence[str]) -> dict[str, list[Row]]:
    return {name: list(GROUPS[name]()) for name in names}
