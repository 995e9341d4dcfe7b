"""Recurrence detection by finite differences: rows of integers as functions of their number, `t`.

Where the differences between neighbouring rows repeat with some period, each column is a slope
and a few jumps:

    offsets        0    512      0    512      0
    differences      512   -512    512   -512        become     (t mod 2) * 512

Invariant: a recurrence gives back every row of its stretch exactly.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nki_dialect.ir.affine import Expr

Row = Sequence[int]

_PERIODS_TRIED = 4
_MAX_JUMPS = 2


class Jump(NamedTuple):
    """The term `size * ((t + shift) // period)` of one column."""

    column: int
    period: int
    shift: int
    size: int


class IndexRecurrence(NamedTuple):
    """How a row changes with `t`: each column by its slope, and a few also by jumps.

    Offsets 0, 512, 0, 512 have a slope of 512 and the jump `-1024 * (t // 2)`.
    """

    slopes: tuple[int, ...]
    jumps: tuple[Jump, ...] = ()

    def at(self, first: Sequence[Expr], t: Expr) -> list[Expr]:
        slopes, row = list(self.slopes), list(first)
        for column, period, shift, size in self.jumps:
            if size * slopes[column] < 0:  # it wraps round, which a remainder says better
                row[column] += ((t + shift) % period - shift) * slopes[column]
                size, slopes[column] = size + slopes[column] * period, 0
            row[column] += (t + shift) // period * size
        return [
            start + t * slope if slope else start for start, slope in zip(row, slopes, strict=True)
        ]


def fits(
    rows: Sequence[Row], prefer_affine: bool
) -> Iterator[tuple[int, int, IndexRecurrence | None]]:
    """Cut the rows into stretches: where each starts and ends, and its recurrence if it has one.

    Any two rows lie on a line, so two count as a stretch only if there are no others.
    """
    steps = [tuple(map(operator.sub, b, a)) for a, b in itertools.pairwise(rows)]
    return fits_of_steps(steps, prefer_affine) if rows else iter(())


def fits_of_steps(
    steps: Sequence[tuple[int, ...]], prefer_affine: bool
) -> Iterator[tuple[int, int, IndexRecurrence | None]]:
    """The same, from the differences between neighbouring rows."""
    next_alike: list[int] = []
    start = 0
    while start <= len(steps):
        end = _repeats_until(steps, start, 1)
        recurrence = (
            IndexRecurrence(steps[start]) if end - start >= min(2, len(steps)) > 0 else None
        )
        if end < len(steps) and not (recurrence and prefer_affine):
            next_alike = next_alike or next_equal(steps)
            end, recurrence = _periodic(steps, next_alike, start, end) or (end, recurrence)
        end = end + 1 if recurrence else start + 1
        yield start, end, recurrence
        start = end


def next_equal(items: Sequence[object]) -> list[int]:
    """For each item, the position of the next equal one, or else the number of items."""
    seen: dict[object, int] = {}
    found = [len(items)] * len(items)
    for position in reversed(range(len(items))):
        found[position] = seen.get(items[position], len(items))
        seen[items[position]] = position
    return found


def _repeats_until(steps: Sequence[Row], start: int, period: int) -> int:
    end = min(start + period, len(steps))
    while end < len(steps) and steps[end] == steps[end - period]:
        end += 1
    return end


def _periodic(
    steps: Sequence[Row], next_alike: Sequence[int], start: int, odd: int
) -> tuple[int, IndexRecurrence] | None:
    """The longest stretch whose steps repeat. `odd` is the first step unlike the first."""
    periods = set()
    for anchor in (start, odd):
        position = anchor
        for _ in range(_PERIODS_TRIED):
            position = next_alike[position]
            if position == len(steps):
                break
            periods.add(position - anchor)
    best: tuple[int, IndexRecurrence] | None = None
    for period in sorted(periods):
        end = _repeats_until(steps, start, period)
        longer = end - start >= 2 * period - 1 and end > (best[0] if best else odd)
        if longer and (recurrence := _recurrence(steps[start : start + period])):
            best = end, recurrence
    return best


def _recurrence(cycle: Sequence[Row]) -> IndexRecurrence | None:
    slopes, jumps = [], []
    for column, steps in enumerate(zip(*cycle, strict=True)):
        count = len(steps)
        period = next(p for p in range(1, count + 1) if steps == steps[:p] * (count // p))
        ((slope, _),) = Counter(steps[:period]).most_common(1)
        odd = [(phase, step) for phase, step in enumerate(steps[:period]) if step != slope]
        if len(odd) > _MAX_JUMPS:
            return None
        slopes.append(slope)
        jumps += [Jump(column, period, period - 1 - phase, step - slope) for phase, step in odd]
    return IndexRecurrence(tuple(slopes), tuple(jumps))
