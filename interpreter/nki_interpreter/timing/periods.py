"""After how many iterations a loop repeats, and where its pattern changes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from xdsl.ir import SSAValue

from nki_dialect.analysis.periods import advance, period_of
from nki_dialect.ir.affine import ZERO, Division, Expr
from nki_interpreter.timing.nodes import Counters, Footprint, Motion, TimedLoop


def quotients_in(expressions: Iterable[Expr]) -> Iterator[Expr]:
    """Over the period of these, the expressions only move in a line or go round a ring."""
    for atom in (atom for expression in expressions for atom in expression.terms):
        if isinstance(atom, Division):
            yield from quotients_in([atom.dividend]) if atom.is_remainder else [Expr.of(atom)]


def motion_of(place: Footprint, loop: TimedLoop) -> Motion:
    if (motion := loop.motions.get(place)) is None:
        cycle = math.lcm(period_of([place.offset, place.slot], loop.counter), loop.period)
        stride = advance(place.offset, loop.counter, cycle)
        motion = loop.motions[place] = Motion(cycle // loop.period, stride)
    return motion


def outer_tests(tests: Iterable[Expr], counter: SSAValue, trips: Expr) -> set[Expr]:
    """A loop's tests as the loop round it sees them: whether it runs, and each at both its ends."""
    ends = {test.substitute({counter: end}) for test in tests for end in (ZERO, trips - 1)}
    return {test for test in (trips, *ends) if test.terms}


def turning_points(tests: Iterable[Expr], counter: SSAValue) -> set[Expr]:
    """Up to their sign, the iterations at which the tests pass zero."""
    slopes = ((test, test.slope(counter)) for test in tests)
    return {test.substitute({counter: ZERO}) // abs(slope) for test, slope in slopes if slope}


def end_of_pattern(loop: TimedLoop, counters: Counters, first: int, trips: int) -> int:
    """Up to which iteration, in whole periods from `first`, none of the tests changes its sign."""
    end = trips
    for test in loop.tests:
        if gain := advance(test, loop.counter, loop.period):
            for iteration in range(first, min(first + loop.period, trips)):
                value = test.evaluate({**counters, loop.counter: iteration})
                if value * gain <= 0:
                    periods = max(1, -(value // gain))
                    end = min(end, first + periods * loop.period)
    return end
