"""Plainly wrong functions fail the default run, and are told why."""

from dataclasses import replace

import numpy as np
import pytest

from logesp_verify import candidates
from logesp_verify.cases.plan import Selection
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.sweep import diagnosis, summary
from logesp_verify.sweep.render import render
from logesp_verify.sweep.run import Sweep

SIMD = candidates.ours()["simd"]


def sound(scores, k, tau):
    return SIMD.functions["F"](scores, k, tau, True)


def plus_one(scores, k, tau):
    value, grad = sound(scores, k, tau)
    return value + (12 <= k <= 19 or 21 <= k <= 31 or 33 <= k <= 53), grad


def tau_off(condition):
    return lambda scores, k, tau: sound(scores, k, tau * 1.01 if condition(scores.shape[1], k) else tau)


def uniform_gradient(scores, k, tau):
    value, grad = sound(scores, k, tau)
    return value, np.full_like(grad, k / scores.shape[1]) if 5 <= tau <= 1e5 else grad


def rows_repeat(scores, k, tau):
    return tuple(part[np.arange(len(scores)) % 32] for part in sound(scores, k, tau))


def small_entries_lost(scores, k, tau):
    value, grad = sound(scores, k, tau)
    return value, np.where(grad < 1e-4, 0, grad)


def best_2048(scores, k, tau):
    if scores.shape[1] > 2048:
        scores = scores.copy()
        np.put_along_axis(scores, np.argpartition(-scores, 2048)[:, 2048:], -np.inf, axis=1)
    return sound(scores, k, tau)


def finite_mask(scores, k, tau):
    return sound(np.where(scores == -np.inf, scores.dtype.type(-1e30), scores), k, tau)


def no_full_subset(scores, k, tau):
    assert k < scores.shape[1]
    return sound(scores, k, tau)


def verify(function, monkeypatch, dtype="float64"):
    monkeypatch.setattr(diagnosis, "SECONDS", 1e3)  # No test depends on the clock.
    functions = {"F": lambda scores, k, tau, want_grad: function(scores, k, tau)}
    mine = replace(
        SIMD, name="mine", kind="outside", functions=functions, tolerance=Tolerance(), want_grads=(True,)
    )
    sweep = Sweep([mine], Selection(dtypes=[dtype]), named=True)
    small = [check for check in sweep.checks if check.case.rows * check.case.n <= 100_000]
    return summary.document(sweep, list(sweep.run(small)), "logesp verify", 0)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (plus_one, "for k from 12 to 53 ("),
        (
            tau_off(lambda n, k: 24 <= k <= 63 and n > 2 * k),
            "fails for k from 24 to 63 and n above about 2·k (",
        ),
        (tau_off(lambda n, k: 40 <= n - k <= 70), "fails for n − k from 40 to 70 ("),
        (tau_off(lambda n, k: 40 <= n <= 70), "fails for n from 40 to 70 ("),
        (uniform_gradient, "to 1e5 (errors above the tolerance in the gradient)"),
        (rows_repeat, "fails for batch sizes above 32 ("),
        (best_2048, "fails for n above about 2,048 ("),
        (
            finite_mask,
            "holds on ordinary scores for τ from 0 to 1e6; a wrong NaN or infinity on masked scores",
        ),
        (no_full_subset, "fails for k = n (an exception); otherwise holds for τ from 0 to 1e6"),
    ],
)
def test_a_fault_is_caught_and_its_cause_named(function, words, monkeypatch):
    document = verify(function, monkeypatch)
    (result,) = document.results
    assert document.status == "failed"
    assert words in result.scope
    assert ("mask" in result.scope) == (function is finite_mask)
    assert "further cases" not in result.scope
    assert "every τ" not in result.scope


def test_small_losses_cannot_add_up(monkeypatch):
    (result,) = verify(small_entries_lost, monkeypatch, "float32").results
    assert result.closest["grad"].error < result.closest["grad"].bound
    assert "small errors in the gradient that add up" in result.scope


def test_a_sound_function_is_told_what_was_covered(monkeypatch):
    text = " ".join(render(verify(sound, monkeypatch, "float32")).split())
    assert "n to 65,536, k to 2,048, n − k to 2,048, batch to 1,024 in steps of at most 1.5×" in text
    assert "holds at every τ tried, from 0 to 1e6" in text
