"""A fault that shows only in one way of calling is caught, and the way is named."""

from dataclasses import replace

import numpy as np
import pytest

from logesp_verify import candidates
from logesp_verify.cases.families import generate
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import QUANTITIES

SOUND = candidates.ours()["simd"]
#: The rows that each fault spoils, given the scores and k.
FAULTS = {
    "with a k for each row": lambda s, k: np.ndim(k) > 0,
    "in a strided array": lambda s, k: s.strides[0] < 0,
    "in a transposed array": lambda s, k: s.ndim == 2 and s.flags.f_contiguous,
    "in a stack of images": lambda s, k: s.ndim == 3,
    "among unlike rows": lambda s, k: np.ndim(k) == 0 and np.roll(np.isnan(s).any(axis=-1), 1),
}


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, way) for name in QUANTITIES for way in [*FAULTS][: 2 if name == "sample" else None]],
)
def test_it_is_caught_only_that_way(name, way):
    quantity = QUANTITIES[name]

    def faulty(scores, *arguments):
        is_spoilt = np.asarray(FAULTS[way](scores, arguments[len(quantity.operands)]))
        return SOUND.functions[name](np.where(is_spoilt[..., None], scores / 3, scores), *arguments)

    problem = pose(quantity, generate("normal", 9, 3, 1.0, "float32"), 3, 1.0)
    mutant = replace(SOUND, functions={name: faulty})
    assert judge(SOUND, problem, False, True).verdict == judge(mutant, problem, False).verdict == "passed"
    assert way.strip() in judge(mutant, problem, False, True).reason


@pytest.mark.parametrize("place", range(8))
def test_a_row_is_seen_at_each_place_of_a_tile(place):
    def faulty(scores, k, tau, want_grad):
        value, grad = SOUND.functions["F"](scores, k, tau, want_grad)
        value.flat[8 + place :: 8] += 1
        return value, grad

    problem = pose(QUANTITIES["F"], generate("normal", 9, 3, 1.0, "float32"), 3, 1.0)
    assert judge(replace(SOUND, functions={"F": faulty}), problem, False, True).symptom == "way"
