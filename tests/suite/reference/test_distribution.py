"""The reference's distribution against mpmath's enumeration of the subsets, in each of its forms."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from logesp_verify.reference import exact_distribution, exact_log_prob

ROWS = {
    "coins": [0.3, -1.2, 0.3, 2.5, -0.7, -4000.0, 3000.0],
    "progression": [0.0, 0.5, 1.0, 1.5, 2.0, -5000.0],
    "tie": [1.0, 1.0, 1.0, 1.0, -9000.0, -9001.0],
}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("tau", [1e6, 1.0, 0.01, 1e-200])
def test_against_enumeration(row, tau):
    for k in range(1, len(row) + 1):
        subsets = [*itertools.combinations(range(len(row)), k)]
        with mpmath.workdps(300):
            weights = [mpmath.exp(mpmath.fsum(row[i] for i in subset) / tau) for subset in subsets]
            chances = [weight / sum(weights) for weight in weights]
            logs = [float(mpmath.log(chance)) for chance in chances]
            entropy = float(-sum(chance * mpmath.log(chance) for chance in chances))
            pi = [
                sum(c for c, subset in zip(chances, subsets, strict=True) if i in subset)
                for i in range(len(row))
            ]
            log_pi = [float(mpmath.log(each)) for each in pi]
        exact = exact_distribution(row, k, tau, cache=False)
        found = [
            exact_log_prob(row, np.isin(range(len(row)), subset), tau, cache=False) for subset in subsets
        ]
        assert_allclose(
            [exact.entropy, *exact.log_pi, *found], [entropy, *log_pi, *logs], rtol=3e-16, atol=1e-30
        )
