"""Which cases a run covers.

The full product of families, sizes, τ and dtypes would take days. So the plan has two parts: ``covering``
leaves no gap in the sizes and τ, on one family; and the blocks here pair every family with a few τ and each
dtype, and deal chosen shapes out among the pairs.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from logesp_verify.cases import covering
from logesp_verify.cases.case import EVERYDAY_SHAPES, ORDINARY, Case
from logesp_verify.cases.families import FAMILIES
from logesp_verify.cases.sample import Sample, working_dtype
from logesp_verify.support.usage import UsageError, check_order

Shape: TypeAlias = tuple[int, int]  # n and k

DTYPES = ("float32", "float64")
TAUS = (1e6, 30.0, 1.0, 0.1, 0.01, 1e-6, 1e-30, 1e-300, 5e-324, 0.0)
FULL_TAUS = (*TAUS, 1e3, 3.0, 0.3, 0.03, 1e-3, 1e-4, 1e-9, 1e-15, 1e-45, 1e-100)


@dataclass(frozen=True)
class Selection:
    """What the user asked for. An empty field leaves the choice to the plan."""

    families: Sequence[str] = ()
    ns: Sequence[int] = ()
    ks: Sequence[int] = ()
    taus: Sequence[float] = ()
    dtypes: Sequence[str] = ()
    quantities: Sequence[str] = ()
    sample: Sample | None = None
    full: bool = False
    seed: int = 0
    batches: Sequence[int] = ()


class PlannedCase(NamedTuple):
    """A case, and whether the laws and the quantities after the first are checked on it."""

    case: Case
    laws: bool
    every_quantity: bool
    #: Whether a slow method may be spared it, to keep the run short.
    optional: bool = False
    #: Whether the slow methods too are called in the other ways.
    ways: bool = False


class Block(NamedTuple):
    """Each pair of a family and a τ gets ``density`` shapes on average, and every shape is used."""

    families: Sequence[str]
    shapes: Sequence[Shape]
    density: float
    #: The laws are checked on one case in this many, and so are the quantities after the first.
    thinning: int = 3
    optional: bool = False
    #: In place of the usual τ, if the user chose none.
    taus: Sequence[float] = ()


#: Small enough to enumerate, with k at both ends.
SMALL = (
    *((1, 0), (1, 1), (2, 1), (3, 1), (3, 2), (4, 2), (5, 0), (5, 4), (6, 6), (7, 3), (8, 1), (8, 4)),
    *((9, 2), (9, 8), (10, 5), (11, 7), (12, 5), (13, 3), (14, 10), (15, 11)),
)
#: Lengths and k either side of whole vectors and blocks.
SEAMS = (
    *((22, 11), (23, 10), (23, 11), (31, 10), (32, 11), (33, 5), (33, 32), (40, 20), (63, 1), (64, 10)),
    *((65, 11), (65, 54), (127, 11), (128, 5), (129, 10), (129, 128), (255, 1), (256, 11), (257, 5)),
)
#: Either side of where simd changes its way on short rows: it negates the scores past k = n/2, centres the
#: Hessian past k = 8, scales its sums past 16, packs the many from a k that depends on the dtype, and at
#: last gives up its lanes.
SHORT_HAND_OVERS = (
    *((16, 8), (17, 9), (40, 8), (40, 9), *((64, k) for k in (14, 15, 16, 17, 18, 19, 20, 21, 25, 26))),
    *((160, 80), (161, 71), (161, 72), (161, 80), (256, 30), (256, 31), (256, 225), (256, 226), (256, 227)),
)
#: The shortest rows that simd takes one at a time; k either side of 5 and 10, where it changes algorithm.
PAST_SHORT = ((256, 10), (257, 1), (257, 10), (257, 11), (263, 5), (264, 6), (260, 130), (289, 288))
LONG = ((511, 10), (512, 11), (1023, 5), (1025, 1), (2000, 5), (300, 150))
#: A shape for each of simd's regimes: lanes, negated and packed; a tail in one chunk and in two; any k; and
#: one subset. The last score of each is alone in its vector.
REGIMES = ((65, 3), (65, 60), (129, 30), (321, 3), (4129, 8), (321, 40), (321, 313), (321, 0), (321, 321))
PLACED = ("placed_masks", "placed_ties", "placed_largest", "placed_specials")
CLOSED_FORMS = ("all_tied", "groups", "progression")

#: Several copies of a batch are held at once.
MAX_BATCH_SCORES = 2**27
#: The laws cost seven more calls, so a covering case with more scores than this is spared them.
MAX_LAW_SCORES = 2000
#: The slow methods are called in the other ways on one in this many cases of every quantity.
WAYS_THINNING = 13

#: A block's place is part of its seed, so inserting one deals new cases to all that follow it.
BLOCKS = (
    Block((ORDINARY,), EVERYDAY_SHAPES, 2, thinning=12),
    Block(tuple(FAMILIES), SMALL, 1, thinning=4),
    Block(tuple(FAMILIES), SEAMS, 0.15),
    Block(("normal", "tau_gaps", "masks"), LONG, 0),
    Block(("normal",), ((20, 10), (21, 10)), 0),  # seams too, but dear to enumerate
    Block(("strided",), ((300, 5), (160, 10), (320, 10), (800, 2)), 0),
    Block(("variance",), ((400, 200), (500, 190)), 0),
    Block(("drift",), ((128, 64), (127, 127), (600, 300), (2048, 1)), 1),
    Block(CLOSED_FORMS, ((2000, 1000), (100_000, 5), (30_000, 15_000)), 0),
    Block(
        ("logits",),
        ((700, 30), (3000, 5), (3000, 400), (12_000, 50), (20_000, 1), (50_257, 5)),
        1,
        optional=True,
    ),
    Block(("masks", "kth_tied"), ((5000, 20),), 0),  # long rows in which no two scores need be equal
    Block(
        ("normal", "kth_tied", "kth_gap", "masks", "drift"), SHORT_HAND_OVERS, 0, thinning=1, optional=True
    ),
    Block(tuple(FAMILIES), PAST_SHORT, 0.25, thinning=2, optional=True),
    Block(("all_tied",), ((160, 80), (161, 71), (200, 39), (256, 30)), 0, thinning=1),  # its largest sums
    Block(("kth_gap",), ((300, 5), (300, 11), (400, 200), (2000, 700)), 1, thinning=1, optional=True),
    *(Block((family,), REGIMES, 0, 1, True, (tau,)) for family in PLACED for tau in (1.0, 0.0)),
    Block(
        ("two_levels",),
        ((256, 4), (256, 6), (256, 8), (256, 250), (300, 6), (300, 30)),
        4,
        1,
        True,
        (1.0, 0.1, 1e-6),
    ),
    Block(("two_levels",), ((160, 80), (161, 71), (200, 39), (256, 30)), 0, 1, True, (1.0,)),
    Block(("drift",), ((100_000, 1), (40_000, 5)), 0.4, thinning=1, optional=True),
    Block(tuple(FAMILIES), SEAMS, 0.2, optional=True),
    Block(("special", "huge_range"), ((6, 6), (6, 5), (6, 1)), 3, 1, True, (1.0,)),
)
FULL_BLOCKS = (
    *BLOCKS,
    Block(tuple(FAMILIES), SMALL, 2),
    Block(tuple(FAMILIES), (*SHORT_HAND_OVERS, *PAST_SHORT), 1),
    Block(tuple(FAMILIES), (*LONG[:-1], (150, 75), (2100, 1)), 0.3),
    Block(("normal", "tau_gaps", "sorted"), ((50_257, 5), (10_000, 11), (1000, 500), (2000, 1999)), 0),
    Block(("variance",), ((400, 200), (1000, 500), (5000, 200)), 1),
    Block(CLOSED_FORMS, ((6000, 3000), (50_000, 10), (50_000, 11), (50_000, 49_999)), 0.2),
    *(Block((family,), ((10**6, 5), (10**6, 500_000)), 0) for family in CLOSED_FORMS),
    Block(("groups",), ((10**6, 11), (10**6, 1000)), 0),
    Block(("normal",), ((4096, 5), (4097, 5)), 0),  # simd weighs this many scores at a time
)


def planned_cases(selection: Selection) -> Iterator[PlannedCase]:
    taus = selection.taus or (FULL_TAUS if selection.full else TAUS)
    if sample := selection.sample:
        n = sample.scores.shape[1]
        ks = selection.ks or [min(5, (n + 1) // 2)]
        check_order(max(ks), n)
        dtypes = selection.dtypes or [working_dtype(sample.scores.dtype)]
        for k, tau, dtype in itertools.product(ks, taus, dtypes):
            yield PlannedCase(Case(sample, n, k, tau, dtype), True, True, ways=True)
            if sample.labels is not None:
                yield PlannedCase(Case(sample, n, k, tau, dtype, own_labels=True), True, True)
        return
    dtypes = selection.dtypes or DTYPES
    batches: Sequence[int | None] = [*selection.batches] or [None]
    for place, block in enumerate(_blocks(selection)):
        _check_size(max(selection.batches, default=1), max(block.shapes)[0])
        for i, (family, tau, (n, k)) in enumerate(
            _deal(block, selection.taus or block.taus or taus, [place, selection.seed])
        ):
            for j, (dtype, batch) in enumerate(itertools.product(dtypes, batches)):
                case = Case(family, n, k, tau, dtype, batch, selection.seed)
                turn = (sum(divmod(i, len(block.shapes))) + j) % block.thinning  # A shape takes each in turn.
                ways = bool(selection.ns and selection.ks) or (
                    turn == block.thinning - 1 and i % WAYS_THINNING == 0
                )
                yield PlannedCase(case, turn == 0, turn == block.thinning - 1, block.optional, ways)
    sizes_chosen = selection.ns or selection.ks or selection.batches
    if not sizes_chosen and covering.FAMILY in (selection.families or FAMILIES):
        for i, (case, essential) in enumerate(
            covering.covering_cases(selection.seed, selection.taus, dtypes)
        ):
            laws = i % 6 == 0 and case.rows * case.n <= MAX_LAW_SCORES
            yield PlannedCase(case, laws, every_quantity=True, optional=not essential)


def _check_size(batch: int, n: int) -> None:
    if batch * n > MAX_BATCH_SCORES:
        raise UsageError(
            f"--batch {batch} at n = {n:,} is past the limit of {MAX_BATCH_SCORES:,} scores; "
            "choose a smaller batch, or shorter rows with --n"
        )


def _deal(block: Block, taus: Sequence[float], seed: Sequence[int]) -> Iterator[tuple[str, float, Shape]]:
    rng = np.random.default_rng(seed)
    pairs = list(itertools.product(block.families, taus))
    order = rng.permutation(len(pairs))  # or a shape would keep meeting the same τ
    count = max(len(block.shapes), round(block.density * len(pairs)))
    for i in range(count):
        family, tau = pairs[order[i * len(pairs) // count]]
        yield family, tau, block.shapes[i % len(block.shapes)]


def _blocks(selection: Selection) -> Sequence[Block]:
    families = selection.families
    for family in families:
        if family not in FAMILIES:
            raise UsageError(f"unknown family {family!r}; choose from {', '.join(FAMILIES)}")
    if selection.ns or selection.ks:
        shapes = _shapes(selection.ns, selection.ks)
        if selection.ns and selection.ks:
            return [Block(families or tuple(FAMILIES), shapes, len(shapes), thinning=1)]
        return [Block(families or tuple(FAMILIES), shapes, len(selection.ns or selection.ks))]
    blocks = [
        block._replace(families=[family for family in block.families if not families or family in families])
        for block in (FULL_BLOCKS if selection.full else BLOCKS)
    ]
    return [block for block in blocks if block.families]


def _shapes(ns: Sequence[int], ks: Sequence[int]) -> list[Shape]:
    """The shapes asked for, with the edges and a few ordinary values for whichever side is missing."""
    if not ns:
        return sorted({(n, k) for k in ks for n in (k, k + 1, k + 3, 2 * k, 2 * k + 33, k + 100) if n >= 1})
    if not ks:
        return sorted({(n, k) for n in ns for k in (0, 1, 2, 5, 10, 11, n // 2, n - 1, n) if k <= n})
    check_order(max(ks), max(ns))
    return sorted({(n, k) for n in ns for k in ks if k <= n})
