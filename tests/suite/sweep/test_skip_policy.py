from dataclasses import replace

import pytest

from logesp_verify.cases import plan
from logesp_verify.cases.case import Case
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome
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


@pytest.mark.parametrize(("seconds_per_step", "longest"), [(1e-6, 2000), (1e-10, 100_000)])
def test_slow_work_is_left_out_and_fast_work_is_not(seconds_per_step, longest):
    forecast = Forecast()
    sweep = Sweep([Candidate("mine", "outside", {}, work=forecast.work)], plan.Selection(), True)
    tried = []
    for case in (check.case for check in sweep.checks if check.case.k):
        if not sweep.policies["mine"].skipped(case):
            forecast.note(case.n, case.k, seconds_per_step * case.n * case.k)
            tried.append(case)
    assert max(seconds_per_step * case.n * case.k for case in tried) <= 0.5
    assert max(case.n for case in tried if case.k == 5 and case.n <= longest) == longest
    assert any(case.k == 15_000 for case in tried) == (longest > 2000)
