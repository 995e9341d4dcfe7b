"""Steady-state detection: whether a loop has settled, and where its steps will be later.

How often a step runs is a polynomial in the number of periods, and is continued exactly. When it
ends is continued in proportion to the instructions that run meanwhile. Each step has its own
rate, since engines that do not wait for each other drift apart.

A step that has run 1, 3, 6 and 10 times has the constant second difference 1, so 15 comes next.
"""

from __future__ import annotations

import itertools
import math
import operator
import statistics
from collections.abc import Sequence
from typing import NamedTuple

LONG_PERIOD = 64
"""In instructions. It outlasts the latencies, so it hardly matters which slots of rings it has."""
_JITTER = 0.02
"""By how much of a long period a few steps may lag, as engines happen to order their work."""
_UNCONFIRMED = 6
"""So many long periods may be skipped for one that was timed."""
TOLERANCE = 0.002
"""By how much, of the time that they take, two stretches may differ and still count as alike."""
_LONGEST_RHYTHM = 12
"""In periods. Times may take longer to repeat than addresses do."""
_HIGHEST_DEGREE = 4
_LEAST_EFFORT = 128
"""Steps and iterations to play first. A loop that is shorter than this is timed exactly."""
_PATIENCE = 2048
"""The effort after which the average rate serves, though no rhythm has shown."""
_PATIENT_PERIODS = 8
_REACH = 16
"""A trend is trusted for so many times the iterations before it: it may belong to the start."""
_LOCKSTEP_REACH = 256
"""Where no step gains on another, little is left to change."""
_CURVE_PIECES = 8
"""A loop whose iterations grow or shrink is measured anew at least so many times."""


class Sample(NamedTuple):
    """A loop's steps at the end of a period."""

    counts: list[int]
    ends: list[int]
    effort: int
    event: int
    """The number of the next one in the log."""


class Trend(NamedTuple):
    differences: list[list[int]]
    """The backward differences of the counts, from the first on."""
    delays: list[int]
    instructions: int
    """While so many instructions ran, the end of each step moved by its delay."""
    event: int
    """The first of those that were played meanwhile."""
    trust: int = _REACH

    def reach(self, done: int, trips: int) -> int:
        """For how many more iterations it may be followed."""
        is_linear = len(self.differences) == 1
        return done * self.trust if is_linear else min(done, trips // _CURVE_PIECES)

    def counts_in(self, periods: int) -> list[int]:
        """How often each step will run, by Newton's formula."""
        weights = [math.comb(periods + k, k + 1) for k in range(len(self.differences))]
        return [sum(map(operator.mul, weights, of)) for of in zip(*self.differences, strict=True)]

    def delays_in(self, periods: int) -> list[int]:
        instructions = sum(self.counts_in(periods))
        return [delay * instructions // (self.instructions or 1) for delay in self.delays]


def find_lockstep(samples: Sequence[Sample], left: int) -> Trend | None:
    """Long periods show their trend at once, if each leaves all steps later by the same time.

    The first sample is from before the first period. `left` is how many are still to come.
    """
    if len(samples) < 3:
        return None
    before, earlier, later = samples[-3:]
    counts = _minus(later.counts, earlier.counts)
    if sum(counts) < LONG_PERIOD or counts != _minus(earlier.counts, before.counts):
        return None
    delays, previous = (
        list(itertools.compress(_minus(second.ends, first.ends), counts))
        for first, second in ((earlier, later), (before, earlier))
    )
    pace = statistics.median_low(delays)
    slack = TOLERANCE * pace
    strays = [pair for pair in zip(delays, previous, strict=True) if abs(pair[0] - pace) > slack]
    twice = sum(abs(then - pace) <= slack for then in previous) - len(strays)
    is_confirmed = twice > len(delays) * 2 // 3
    if len(strays) > len(delays) // 2 or not (is_confirmed or left <= _UNCONFIRMED):
        return None
    if is_confirmed:  # a step that gains twice, or loses twice, may be on a way of its own
        strays = [(now, then) for now, then in strays if (now - pace) * (then - pace) > slack**2]
    if any(abs(now - pace) > _JITTER * pace for now, _ in strays):
        return None
    delays = [pace if count else 0 for count in counts]
    return Trend([counts], delays, sum(counts), earlier.event, _LOCKSTEP_REACH)


def find_trend(samples: Sequence[Sample]) -> Trend | None:
    effort = samples[-1].effort - samples[0].effort
    if effort < _LEAST_EFFORT or (differences := _differences(samples)) is None:
        return None
    for rhythm in range(1, min(_LONGEST_RHYTHM, (len(samples) - 1) // 3) + 1):
        marks = samples[-1 - 3 * rhythm :: rhythm]
        *earlier, last = (_trend(differences, *pair) for pair in itertools.pairwise(marks))
        if all(_alike(trend, last) for trend in earlier):
            return last
    if effort >= _PATIENCE and len(samples) >= _PATIENT_PERIODS:
        return _trend(differences, samples[len(samples) // 3], samples[-1])
    return None


def _differences(samples: Sequence[Sample]) -> list[list[int]] | None:
    """Those of the polynomial that the last counts follow, with two samples to confirm it."""
    rows = [sample.counts for sample in samples[-_HIGHEST_DEGREE - 3 :]]
    differences = []
    while len(rows) > 3:
        rows = [_minus(later, earlier) for earlier, later in itertools.pairwise(rows)]
        differences.append(rows[-1])
        if rows[-1] == rows[-2] == rows[-3]:
            return differences
    return None


def _trend(differences: list[list[int]], earlier: Sample, later: Sample) -> Trend:
    instructions = sum(later.counts) - sum(earlier.counts)
    return Trend(differences, _minus(later.ends, earlier.ends), instructions, earlier.event)


def _alike(first: Trend, second: Trend) -> bool:
    slack = TOLERANCE * max(second.delays, default=0) * first.instructions
    return all(
        abs(one * second.instructions - other * first.instructions) <= slack
        for one, other in zip(first.delays, second.delays, strict=True)
    )


def _minus(later: list[int], earlier: list[int]) -> list[int]:
    return list(map(operator.sub, later, earlier))
