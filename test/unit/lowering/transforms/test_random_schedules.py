"""Pipelining and rotation change no bit of what a random kernel gives."""

import nki
import pytest

from random_kernels import ALL_FEATURES, Feature, random_kernel
from random_kernels.trial import results, same_bits

SCHEDULES = Feature.STAGES | Feature.AUTO_PIPELINE | Feature.MULTI_BUFFER
REQUESTS = ("stage_scope", "auto_pipeline", "multi_buffer")
COSTLY = Feature.SBUF_PRESSURE | Feature.PSUM_PRESSURE


@pytest.mark.parametrize(
    "others",
    [
        Feature.RAGGED_LOOPS | Feature.PYTHON_CONDITIONS | Feature.TILE_LISTS,
        Feature.CARRIED_VALUES | Feature.UPDATED_INPUTS | Feature.PINS,
        Feature.RUN_TIME_LOOPS | Feature.RUN_TIME_OFFSETS | Feature.PREDICATES,
        ALL_FEATURES & ~COSTLY,
    ],
    ids=["pieces", "dependences", "run-time", "all"],
)
def test_the_bits_stay(others):
    cases = (random_kernel(seed, SCHEDULES | others, size=4) for seed in range(10_000))
    directed = (case for case in cases if any(word in case.source for word in REQUESTS))
    ringed = 0
    for case, _ in zip(directed, range(50), strict=False):
        traced = case.trace()
        try:
            lowered = traced.lower()
        except nki.KernelError as error:
            if error.findings[0].code != "illegal-schedule":
                raise
            continue
        ringed += "nki.family ring" in str(lowered)
        got, want = (results(program, case, reference=True) for program in (lowered, traced))
        assert all(map(same_bits, got, want)), case.source
    assert ringed >= 10
