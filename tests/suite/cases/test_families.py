import itertools

import numpy as np
import pytest

from logesp_verify.cases import plan
from logesp_verify.cases.families import FAMILIES, generate
from logesp_verify.cases.loss_inputs import with_labels
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import LOSS


@pytest.mark.parametrize("dtype", plan.DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_exists_at_every_shape_and_temperature(family, dtype):
    for n, k in [(1, 0), (1, 1), (2, 1), (7, 0), (7, 6), (7, 7), (70, 30)]:
        for tau in (1.7e308, 1.0, 5e-324, 0.0):
            scores = generate(family, n, k, tau, dtype)
            assert (scores.shape[1], scores.dtype) == (n, dtype)
            assert "mask" in family or "special" in family or family == "groups" or np.isfinite(scores).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_is_seeded_and_its_rows_differ(family):
    scores = generate(family, 400, 200, 0.01, "float32")
    assert scores.tobytes() == generate(family, 400, 200, 0.01, "float32").tobytes()
    assert len({row.tobytes() for row in scores}) == len(scores) >= 2


def test_strided_rows_lie_either_side_of_64_scores_above_the_threshold():
    scores = generate("strided", 320, 5, 1.0, "float32")
    thresholds = np.sort(scores.reshape(-1, 10, 32).max(axis=1))[:, -10]
    assert (scores > thresholds[:, None]).sum(axis=1).tolist() == [63, 64, 65, 90]


def test_variance_rows_lie_either_side_of_30_and_80():
    scores = generate("variance", 400, 200, 1e-300, "float64")
    p = 1 / (1 + np.exp(-scores / 1e-300))
    assert (p * (1 - p)).sum(axis=1) == pytest.approx([24, 29, 31, 36, 70, 79, 81, 95], abs=0.01)


def test_labels_cover_the_ranks_the_hinge_and_tiny_losses():
    k, tau = 3, 0.01
    scores = generate("normal", 20, k, tau, "float64")
    batch, labels = with_labels(scores, k, tau)[0].arrays
    ranks = {int((row > row[label]).sum()) for row, label in zip(batch, labels, strict=True)}
    assert ranks >= {0, k - 1, 19}
    losses = [exact.value for exact in pose(LOSS, scores, k, tau).exact]
    assert any(0.1 * tau < loss < tau for loss in losses)
    assert any(1e-20 < loss < 1e-12 for loss in losses)


def test_the_default_plan_meets_every_family_at_every_temperature_and_dtype():
    cases = [each.case for each in plan.planned_cases(plan.Selection())]
    met = {(case.family, case.tau, case.dtype) for case in cases}
    assert met >= set(itertools.product(FAMILIES, plan.TAUS, plan.DTYPES))
    assert {case.k for case in cases} >= {0, 1, 10, 11}
    assert {case.n - case.k for case in cases} >= {0, 1}


def test_each_placing_meets_each_regime_with_and_without_a_temperature():
    planned = [each.case for each in plan.planned_cases(plan.Selection()) if each.every_quantity]
    met = {(case.family, (case.n, case.k), case.tau, case.dtype) for case in planned}
    assert met >= set(itertools.product(plan.PLACED, plan.REGIMES, (1.0, 0.0), plan.DTYPES))


def test_masks_lie_at_either_end_in_blocks_and_in_stripes():
    start, end, blocks, stripes = generate("placed_masks", 321, 200, 1.0, "float32") == -np.inf
    count = start.sum()
    assert (start[:count].all(), end[-count:].all(), count >= 40) == (True, True, True)
    assert (blocks[:32].any(), blocks[32:64].all(), stripes[31::32].all()) == (False, True, True)


def test_the_full_plan_reaches_the_extreme():
    assert (10**6, 500_000) in {(t.case.n, t.case.k) for t in plan.planned_cases(plan.Selection(full=True))}


@pytest.mark.parametrize(("ns", "ks"), [([37], []), ([], [37]), ([37, 4], [3, 19])])
def test_any_sizes_may_be_chosen(ns, ks):
    cases = [each.case for each in plan.planned_cases(plan.Selection(ns=ns, ks=ks, taus=[0.37]))]
    assert not ns or {case.n for case in cases} == set(ns)
    assert not ks or {case.k for case in cases} == set(ks)
    assert all(case.k <= case.n and case.tau == 0.37 for case in cases)
