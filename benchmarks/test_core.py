"""The core timings for the edit loop: ``pytest benchmarks/test_core.py``. A plain ``pytest`` skips them."""

import itertools

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from .asv_suite import points, timings


@pytest.mark.benchmark(max_time=0.2)
@pytest.mark.parametrize(points.PARAM_NAMES, list(itertools.product(*timings.Core.params)))
def test_core(
    benchmark: BenchmarkFixture, operation: str, method: str, shape: str, k: int, tau: float, dtype: str
) -> None:
    benchmark.group = f"{operation}, k = {k}"
    benchmark(points.warmed(operation, method, shape, k, tau, dtype))
