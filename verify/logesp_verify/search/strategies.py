"""Trials that are likely to hurt, drawn so that they shrink to a few plain numbers.

A row is a few runs of scores. Each is placed by a number or by a multiple of τ, since what matters is
the gaps in units of τ, and it is tied or scattered.
"""

import math
from collections.abc import Callable

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from logesp_verify.cases import subsets
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.case import ORDINARY
from logesp_verify.cases.families import generate
from logesp_verify.cases.plan import DTYPES, Selection
from logesp_verify.cases.vectors import KINDS, vector_for
from logesp_verify.judging.quantities import HESSIAN, LOG_PROB, LOSS, Quantity
from logesp_verify.judging.trial import Trial

_TAUS = st.one_of(
    st.just(1.0),
    st.floats(1e-3, 1e2),
    st.integers(-323, 308).map(lambda exponent: 10.0**exponent),
    st.floats(0, allow_infinity=False),
)
_LENGTHS = st.one_of(st.just(1), st.integers(1, 4), st.integers(1, 40), st.integers(1, 400))
#: In units of τ: out to where a weight is lost beside 1, and to where it underflows.
_GAPS = st.one_of(st.floats(-3, 3), st.floats(-40, 40), st.floats(-38, -30), st.floats(-750, 750))
_SEEDS = st.integers(0, 2**16)


@st.composite
def _run(draw: st.DrawFn, anchor: float, tau: float, dtype: str) -> Array:
    place = draw(
        st.one_of(
            st.integers(-3, 3).map(float),
            st.sampled_from([anchor, 0.49 * float(np.finfo(dtype).eps)]),
            _GAPS.map(lambda gap: anchor + gap * tau),
            _GAPS.map(lambda gap: anchor + gap * tau),  # Twice as likely as the rest.
            st.floats(width=32 if dtype == "float32" else 64, allow_nan=False),
            st.sampled_from([-math.inf, -1e9, -math.inf, math.inf, -math.inf, math.nan]),
        )
    )
    run = np.full(draw(_LENGTHS), place)
    if len(run) > 1 and (spread := draw(st.sampled_from([0, 1, 0.01, 5, 50]))):
        run += spread * tau * np.random.default_rng(draw(_SEEDS)).standard_normal(len(run))
    return run


@st.composite
def trials(draw: st.DrawFn, quantity: Quantity, selection: Selection) -> Trial:
    """The selection's k, τ, n and dtype, where it names any, confine the search."""
    dtype = draw(st.sampled_from(selection.dtypes or DTYPES[::-1]))
    tau = draw(st.sampled_from(selection.taus) if selection.taus else _TAUS)
    anchor = draw(st.one_of(st.just(0.0), st.floats(-1e3, 1e3), st.floats(-1e38, 1e38)))
    lowest_k = quantity.lowest_k
    with np.errstate(all="ignore"):
        row = np.concatenate(draw(st.lists(_run(anchor, tau, dtype), min_size=1, max_size=5))).astype(dtype)
    if selection.ns:
        row = np.resize(row, draw(st.sampled_from(selection.ns)))
    elif len(row) < min(selection.ks, default=0):
        row = np.resize(row, min(selection.ks) + len(row))
    if seed := draw(st.one_of(st.just(0), _SEEDS)):
        row = np.random.default_rng(seed).permutation(row)
    elif len(row) <= 100 and (stride := draw(st.sampled_from([1, 1, 1, 8, 32]))) > 1 and not selection.ns:
        # All in one vector lane.
        with np.errstate(all="ignore"):
            row, spaced = np.full(stride * len(row), anchor - 100 * tau).astype(dtype), row
        row[::stride] = spaced

    n = len(row)
    if selection.ks:
        k = draw(st.sampled_from([k for k in selection.ks if lowest_k <= k <= n] or reject()))
    else:
        few = st.integers(lowest_k, min(n, 12))
        # Just the scores from some level up, which leaves a gap under the k-th.
        level = st.integers(0, n - 1).map(lambda i: max(1, int((row >= row[i]).sum())))
        k = draw(st.one_of(few, st.integers(lowest_k, n), few.map(lambda left: max(n - left, 1)), level))
    arguments = quantity.typical(row[None], k, tau)
    return Trial(quantity, draw(_DELICATE.get(quantity, st.just)(arguments)))


@st.composite
def ordinary_trials(draw: st.DrawFn, quantity: Quantity, selection: Selection) -> Trial:
    """Rows of the family of that name, with 0 < k < n and a τ that people use."""
    dtype = draw(st.sampled_from(selection.dtypes or DTYPES[::-1]))
    taus = (
        st.sampled_from(selection.taus)
        if selection.taus
        else st.floats(-3, 1).map(lambda power: float(f"{10**power:.2g}"))
    )
    least = min(selection.ks, default=1)
    n = draw(
        st.sampled_from(selection.ns)
        if selection.ns
        else st.floats(0, 11).map(lambda power: least + round(2**power))
    )
    orders = [k for k in selection.ks or (1, 2, 5, 10, 20, 50, n // 2) if 0 < k < n]
    k, tau = draw(st.sampled_from(orders or reject())), draw(taus.filter(bool))
    rows = generate(ORDINARY, n, k, tau, dtype, draw(_SEEDS))
    return Trial(quantity, quantity.typical(rows[[draw(st.integers(0, len(rows) - 1))]], k, tau))


@st.composite
def _labelled(draw: st.DrawFn, arguments: Arguments) -> Arguments:
    (row,), k, tau, *_ = arguments
    n = len(row)
    label = draw(st.integers(0, n - 1))
    alpha = draw(st.one_of(st.sampled_from([1.0, 0.0, 0.1]), st.floats(0, 10), st.just(tau)))
    if k < n and draw(st.booleans()):
        # Near the hinge, where the margin cancels.
        rival = float(np.sort(np.delete(row, label))[-k])
        with np.errstate(all="ignore"):
            row[label] = rival + k * alpha + k * tau * draw(_GAPS)
    return Arguments(row[None], k, tau, (np.array([label]),), (alpha,))


@st.composite
def _directed(draw: st.DrawFn, arguments: Arguments) -> Arguments:
    (row,), k, tau, *_ = arguments
    vector = vector_for(row, k, draw(st.sampled_from(KINDS)), np.random.default_rng(draw(_SEEDS)))
    decades = int(math.log10(np.finfo(row.dtype).max)) - 1
    size = 10.0 ** draw(st.one_of(st.just(0), st.integers(-decades, decades)))
    return Arguments(row[None], k, tau, ((size * vector).astype(row.dtype)[None],))


@st.composite
def _with_subset(draw: st.DrawFn, arguments: Arguments) -> Arguments:
    (row,), k, tau, *_ = arguments
    kind, rng = draw(st.sampled_from(subsets.KINDS)), np.random.default_rng(draw(_SEEDS))
    return Arguments(row[None], k, tau, (subsets.subset_of(row, k, tau, kind, rng)[None],))


#: How to draw the operands and parameters of a quantity. One that is not listed keeps its typical ones.
_DELICATE: dict[Quantity, Callable[[Arguments], st.SearchStrategy[Arguments]]] = {
    LOSS: _labelled,
    HESSIAN: _directed,
    LOG_PROB: _with_subset,
}
