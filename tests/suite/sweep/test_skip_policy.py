import itertools
from dataclasses import replace

import pytest

from logesp_verify import candidates
from logesp_verify.cases import plan
from logesp_verify.cases.axes import AXES
from logesp_verify.cases.case import Case
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.outside.forecast import Forecast
from logesp_verify.sweep.run import Sweep
from logesp_verify.sweep.skip_policy import SkipPolicy


def test_hangs_at_one_temperature_spare_only_that_temperature():
    policy, case = SkipPolicy(Candidate("mine", "outside", {}), 1e9), Case("normal", 9, 3, 1.0, "float64")
    for n in (9, 10):
        policy.noted(replace(case, n=n), Outcome("passed"))
        policy.noted(replace(case, n=n, tau=0.0), Outcome("failed", symptom="hang"))
    assert "τ = 0.0" in policy.skipped(replace(case, n=11, tau=0.0)).reason
    assert policy.skipped(replace(case, n=11)) is None


@pytest.mark.parametrize("seconds_per_step", [1e-6, 1e-12])
def test_slow_work_is_left_out_and_fast_work_is_not(seconds_per_step):
    forecast = Forecast()
    sweep = Sweep([Candidate("mine", "outside", {"F": None}, work=forecast.work)], plan.Selection(), True)
    tried, seconds = [], []
    for case, _, _, optional, *_ in sweep.checks:
        if case.k and not sweep.policies["mine"].skipped(case, optional):
            tried.append(case)
            seconds.append(seconds_per_step * case.rows * case.n * case.k)
            forecast.note(case.rows, case.n, case.k, seconds[-1])
    assert all(
        taken <= (2 if case.family == "ordinary" else 0.5) for case, taken in zip(tried, seconds, strict=True)
    )
    assert max(case.n for case in tried) >= 65_536
    assert (len(tried) == sum(check.case.k > 0 for check in sweep.checks)) == (seconds_per_step < 1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["sequential", "divide_conquer", "fft", "simd", "torch"])
def test_what_a_method_is_spared_leaves_no_gap(name, seed):
    sweep = Sweep([candidates.ours()[name]], plan.Selection(seed=seed), named=seed == 2)
    kept = [check for check in sweep.checks if not sweep.policies[name].skipped(check.case, check.optional)]
    assert (len(kept) == len(sweep.checks)) == (name == "simd")
    offered = [each for each in QUANTITIES.values() if name == "simd" or not each.is_random]
    for axis, quantity, dtype in itertools.product(AXES, offered, plan.DTYPES):
        own = [check.case for check in kept if (check.quantity, check.case.dtype) == (quantity, dtype)]
        assert axis.reach(map(axis.of, own)) == axis.high
