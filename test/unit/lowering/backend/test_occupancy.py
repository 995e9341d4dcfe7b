"""The index of taken cells agrees with comparing every pair of spans."""

import random

import pytest

from nki_lowering.backend.allocate.occupancy import IntervalIndex, filed


@pytest.mark.parametrize("crowds", [[], [0, 999], [300, 301, 700]])
def test_the_cells_are_those_of_the_spans_that_meet(crowds):
    chance, index = random.Random(0), IntervalIndex(1)

    def time():
        return chance.choice([*crowds, chance.randrange(1000)])

    intervals = [tuple(sorted((time(), time()))) for _ in range(400)]
    for unit, span in enumerate(filed(intervals)):
        earlier = enumerate(intervals[:unit])
        met = sum(1 << n for n, (start, end) in earlier if start <= span.end and span.start <= end)
        assert index.taken([span]) == met
        index.take([span], unit, 1, range(1))
