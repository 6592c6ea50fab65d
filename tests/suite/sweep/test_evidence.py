"""The verdict on a user's function: nothing that it calls safe fails, and a cause is named only if true."""

import itertools
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import logesp
from logesp_verify import candidates
from logesp_verify.candidates import baselines
from logesp_verify.cases import survey
from logesp_verify.cases.arguments import Arguments
from logesp_verify.cases.plan import Selection
from logesp_verify.judging import cures
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import F
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.judging.trial import Trial, shrunk
from logesp_verify.sweep import run, summary
from logesp_verify.sweep.evidence import Evidence, is_ordinary
from logesp_verify.sweep.render import render
from logesp_verify.sweep.run import Sweep

sound = partial(logesp.logsumexp_k, return_grad=True)


@np.errstate(all="ignore")
def on_weights(scores, k, tau, centre, dtype, floor=0.0, limit=np.inf):
    """The recursion on weights, with one of the usual ways to centre, to clamp and to keep log from 0."""
    top = np.sort(scores)[:, -k:]
    centre = {"none": 0 * top[:, 0], "max": top[:, -1], "mean": scores.mean(1), "kth": top[:, 0]}[centre]
    weights = np.exp(np.clip((scores - centre[:, None]) / tau, -limit, limit).astype(dtype))
    before, after = (
        baselines._prefix_table(weights, k),
        baselines._prefix_table(weights[:, ::-1], k)[:, :, ::-1],
    )
    without, sigma = (before[:k, :, :-1] * after[:k, :, 1:][::-1]).sum(axis=0), before[k, :, -1] + floor
    return k * centre + tau * np.log(sigma), weights * without / sigma[:, None]


def only_the_best(scores, k, tau, spare):
    cut = np.sort(scores)[:, -min(k + spare, scores.shape[1])]
    return sound(np.where(scores >= cut[:, None], scores, -np.inf), k, tau)


def hard_past(scores, k, tau, spread):
    is_wide = np.ptp(scores, axis=1) * k > spread * tau
    pairs = zip(sound(scores, k, 0.0), sound(scores, k, tau), strict=True)
    return [np.where(is_wide, hard.T, smooth.T).T for hard, smooth in pairs]


def divided_first(scores, k, tau, dtype):
    with np.errstate(all="ignore"):
        value, grad = sound((scores / tau).astype(dtype), k)
    return tau * value.astype(float), grad


CENTRES, PRECISIONS = ("none", "max", "mean", "kth"), (np.float32, np.float64)
FAULTY = [
    *(partial(on_weights, centre=c, dtype=d) for c, d in itertools.product(CENTRES, PRECISIONS)),
    *(partial(on_weights, centre=c, dtype=float, floor=f) for c in ("none", "max") for f in (1e-8, 1e-30)),
    *(partial(on_weights, centre=c, dtype=float, limit=x) for c in CENTRES for x in (15, 80)),
    *(partial(only_the_best, spare=spare) for spare in (8, 64, 500)),
    *(partial(hard_past, spread=spread) for spread in (100, 1000, 10_000)),
    *(partial(divided_first, dtype=dtype) for dtype in (np.float16, np.float32)),
    *(lambda s, k, tau, floor=floor: sound(s, k, max(tau, floor)) for floor in (0.05, 1e-4)),
    lambda s, k, tau: sound(s, k, tau * (1 + 0.01 * (12 <= k <= 19))),
    lambda s, k, tau: sound(s, k, tau * (1 + 0.01 * (200 <= s.shape[1] <= 400))),
    *(partial(each, want_grad=True) for each in (baselines.log_tree, baselines.untilted_fft)),
]


def as_outside(function):
    def call(scores, k, tau, want_grad):
        return tuple(np.asarray(each, scores.dtype) for each in function(scores, k, tau))

    return Candidate(
        "mine", "outside", {"F": call}, work=lambda n, k: n, tolerance=Tolerance(), want_grads=(True,)
    )


@cache
def posed(rows, shape, k, tau):
    return pose(F, np.frombuffer(rows, "float32").reshape(shape), k, tau)


def fails_on_a_fresh_draw(function, box, rng):
    """By rows and a tolerance of its own, against the library in float64."""
    n, k, tau = (low * (high / low) ** rng.random() for low, high in box)
    n, k = round(n), round(k)
    row = (rng.choice([1, 2, 3]) * rng.standard_normal((1, n))).astype("float32")
    row[0, 0] = rng.choice([row[0, 0], rng.uniform(8, 20)])
    row = (row.view("u4") & rng.choice([0xFFFF0000, 0xFFFFFFFF]).astype("u4")).view("float32")
    (value, grad), (right, pi) = function(row, k, tau), sound(row.astype(float), k, tau)
    scale, tol = (pi * abs(row)).sum() + abs(right - (pi * row).sum()) + tau, 1024 * 2.0**-23
    return not (abs(value - right) <= tol * scale and abs(grad - pi).max() <= tol)


@pytest.mark.parametrize("function", FAULTY)
def test_nothing_that_is_called_safe_fails(function, monkeypatch):
    monkeypatch.setattr(survey, "NS", (10, 100, 1000))
    monkeypatch.setattr(run, "pose", lambda _, s, k, tau, *rest: posed(s.tobytes(), s.shape, k, tau))
    sweep = Sweep([as_outside(function)], Selection(dtypes=["float32"]), named=True)
    checks = [c for c in sweep.checks if is_ordinary(c.case) and c.case.n <= 1000 and 0 < c.case.k <= 50]
    records = list(sweep.run(check for check in checks if not check.case.batch))
    failed = [record.check.case for record in records if record.outcome.verdict == "failed"]
    boxes, rng = Evidence(sweep.survey, records).safe(), np.random.default_rng(0)
    assert failed
    assert not any(box.contains(case) for box in boxes for case in failed)
    draws = (
        fails_on_a_fresh_draw(function, box, rng) for box in itertools.islice(itertools.cycle(boxes), 200)
    )
    assert sum(draws) <= 1


def verify(function, **selection):
    sweep = Sweep([as_outside(function)], Selection(dtypes=["float64"], **selection), named=True)
    document, verdicts = summary.summarise(sweep, list(sweep.run()), "logesp verify", 0)
    return document.results[0], " ".join(render(document, False, verdicts, True).split())


def test_a_sound_function_is_safe_everywhere_that_was_asked():
    result, screen = verify(sound, ns=[20])
    assert result.safe == [{"n": (20, 20), "k": (1, 5), "tau": (1e-30, 100)}]
    assert screen.count(" holds ") == 7


def test_a_function_is_never_called_outside_what_was_asked():
    def one_problem(scores, k, tau):
        calls.add((scores.shape, k, tau))
        return sound(scores, k, 1.01 * tau)

    calls = set()
    result, _ = verify(one_problem, ns=[9], ks=[3], taus=[0.5], batches=[4])
    assert (calls, result.safe) == ({((4, 9), 3, 0.5)}, [])


@pytest.mark.parametrize(
    ("line", "spoilt"),
    [
        ("masks fails", lambda s, k, tau: (s == -np.inf).any()),
        ("NaN and inf fails", lambda s, k, tau: np.isnan(s).any()),
        ("fails for k = n", lambda s, k, tau: k == s.shape[1]),
        ("τ = 0 fails", lambda s, k, tau: tau == 0),
    ],
)
def test_the_checklist_blames_the_right_line(line, spoilt):
    def function(scores, k, tau):
        assert not spoilt(scores, k, tau)
        return sound(scores, k, tau)

    result, screen = verify(function, ns=[12])
    assert line in screen
    assert "ties holds large offsets holds huge range holds" in screen
    assert result.safe


def test_the_most_ordinary_failure_is_small_and_true():
    function = partial(on_weights, centre="none", dtype=float)
    result, screen = verify(function, ks=[2])
    scores, k, tau, got, expected = result.failures[0].example.values()
    assert (len(scores), k, got) == (3, 2, function(np.array([scores]), k, tau)[0][0])
    assert expected == pytest.approx(logesp.logsumexp_k(scores, k, tau), rel=1e-15)
    assert f"np.array([{scores}]" in screen
    assert "exp overflows" in screen


def nan_at_masks(scores, k, tau):
    value, grad = sound(scores, k, tau)
    with np.errstate(invalid="ignore"):
        return value, grad + (scores - scores)


@pytest.mark.parametrize(
    ("function", "row", "tau", "cause"),
    [
        (partial(on_weights, centre="none", dtype="f4"), [9, 8, 1, 0], 0.1, cures.OVERFLOW),
        (partial(on_weights, centre="max", dtype="f4"), [20, 2, 1, 0], 0.1, cures.UNDERFLOW),
        (partial(baselines.log_recursion, want_grad=True), [9, 8, 8, 0], 1e-4, cures.UNCENTRED),
        (partial(baselines.log_tree, want_grad=True), [12, 1, 0.5, 0], 1.0, cures.SUBTRACTED),
        (nan_at_masks, [2, 1, 0, -np.inf], 1.0, cures.MASKS),
        (partial(hard_past, spread=10), [20, 2, 1, 0], 1.0, None),
        (partial(on_weights, centre="kth", dtype=float, limit=3), [12, 1, 0.5, 0], 1.0, None),
        (lambda s, k, tau: (np.full(len(s), np.inf), s), [9, 8, 1, 0], 0.1, None),
        (
            lambda s, k, tau: (sound(s, k, tau)[0], sound(s, k, tau)[1].clip(0, 0.99)),
            [12, 1, 0.5, 0],
            1.0,
            None,
        ),
    ],
)
def test_a_cause_is_named_only_if_it_is_the_cause(function, row, tau, cause):
    candidate, trial = as_outside(function), Trial(F, Arguments(np.float32([row]), 2, tau))
    outcome = trial.put_to(candidate)
    assert outcome.verdict == "failed"
    assert cures.cause_of(trial, outcome, candidate) == cause


def test_shrinking_makes_no_edge_case():
    candidate = as_outside(lambda s, k, tau: sound(s + 1, k, tau))
    trial = Trial(F, Arguments(np.random.default_rng(0).normal(size=(1, 300)), 40, 1.0))
    small = shrunk(trial, trial.put_to(candidate), candidate)[0].arguments
    assert (small.scores.shape, small.k) == ((1, 2), 1)
    assert (small.scores == small.scores.round()).all()


@pytest.mark.parametrize("full", [False, True])
def test_near_ties_show_where_a_baseline_stops_holding(full):
    baseline = replace(candidates.ours()["log_recursion"])
    sweep = Sweep([baseline], Selection(dtypes=["float32"], families=["ordinary"], full=full))
    checks = [check for check in sweep.checks if check.case.everyday and check.case.n == 100]
    failed = {r.check.case.tau for r in sweep.run(checks) if r.outcome.verdict == "failed"}
    assert {1e-6, 1e-30} <= failed
    assert max(failed) <= 0.01
