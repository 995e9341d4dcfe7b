"""Polyhedral trace compression: one guarded loop nest for iterations that differ in what they do.

In a causal attention, each block of queries meets more blocks of keys than the one before, and
masks only the last. No two iterations are alike, yet all run the same few statements. So they are
aligned into one body, and each statement gets a guard for its points and an expression for each
of its numbers:

    nki.for %i = 0 to 16 {
      nki.if (%i mod 8 eq 0) { load }
      nki.for %j = 0 to %i floordiv 4 + 1 {
        multiply
        nki.if (%j - %i floordiv 4 eq 0) { mask }
      }
    }

Invariant: the nest runs exactly the aligned records, in their order and with their numbers.
"""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nki_dialect.enums import Comparison
from nki_dialect.ir.affine import Expr
from nki_dialect.tracer.folding.alignment import Alignment, Slot
from nki_dialect.tracer.folding.guards import guard_for
from nki_dialect.tracer.folding.interpolation import Domain, Point
from nki_dialect.tracer.recording.records import Loop, Record, Scope
from nki_dialect.tracer.recording.symbols import Slopes, Symbol, firsts, form_of


class Statement(NamedTuple):
    record: Record
    name: int
    operands: Mapping[int, int]
    """As those of a `Slot`."""


class InnerLoop(NamedTuple):
    """Its number is the trip count. A loop that never repeats has none, and leaves no op."""

    loop: Loop
    repeats: bool
    body: Sequence[Node]


class Guarded(NamedTuple):
    """Its numbers are the differences that are compared with zero."""

    comparisons: Sequence[Comparison]
    body: Sequence[Node]


Node: TypeAlias = Statement | InnerLoop | Guarded


@dataclass(slots=True)
class Nest:
    trips: int
    body: Sequence[Node]
    shape: Hashable
    """All of the body but its numbers."""
    numbers: Sequence[Expr]
    """Those of the nodes, in pre-order, over the indices of `index_at`."""
    slopes: Mapping[int, Slopes]
    """How some of them, by position, move with the spans round the nest."""


class _Irregular(Exception):
    """No guard or no expression was found."""


def longest_nest(
    iterations: Sequence[tuple[Scope, int]], budgets: Mapping[int, int]
) -> Nest | None:
    """The longest nest that is found for the first iterations.

    `budgets` has the trip counts to try, ascending, each with the most numbers that its body may
    have. The search is exponential, so a loop that has no nest costs one short attempt.
    """
    alignment, best, ends = Alignment(), None, list(budgets)
    good, bad = -1, len(ends)
    while good + 1 < bad:
        tried = min(3 * good + 3, bad - 1) if bad == len(ends) else (good + bad) // 2
        nest = None
        trips = ends[tried]
        if alignment.extend(iterations, trips, budgets[trips]):
            nest = _nest_for(alignment, trips)
        if nest is None:
            bad = tried
        else:
            good, best = tried, nest
    return best


def _nest_for(alignment: Alignment, trips: int) -> Nest | None:
    builder = _NestBuilder(trips)
    try:
        body = builder.block(alignment.body, [(trip,) for trip in range(trips)], set())
    except _Irregular:
        return None
    return Nest(trips, body, tuple(builder.shape), builder.numbers, builder.slopes)


class _NestBuilder:
    def __init__(self, trips: int) -> None:
        self.shape: list[Hashable] = []
        self.numbers: list[Expr] = []
        self.slopes: dict[int, Slopes] = {}
        self._end = (trips,)
        self._domains: dict[tuple[Point, ...], Domain] = {}

    def block(self, slots: Sequence[Slot], points: list[Point], defined: set[int]) -> list[Node]:
        """The nodes of a block that runs at `points`, and sees the results of `defined`."""
        slots = [slot for slot in slots if self._does_something(slot)]
        defined = set(defined)
        nodes: list[Node] = []
        start = 0
        while start < len(slots):
            slot, end = slots[start], start + 1
            chosen = self._points(slot)
            if len(chosen) < len(points):
                within = set(chosen)
                while end < len(slots) and within.issuperset(self._points(slots[end])):
                    end += 1
                nodes.append(self._guarded(slots[start:end], chosen, points, defined))
            elif isinstance(slot.item, Loop):
                nodes.append(self._loop(slot, slot.item, points, defined))
            else:
                nodes.append(self._statement(slot, slot.item, points, defined))
            start = end
        self.shape.append(None)
        return nodes

    def _points(self, slot: Slot) -> list[Point]:
        return slot.points[: bisect.bisect_left(slot.points, self._end)]

    def _does_something(self, slot: Slot) -> bool:
        if isinstance(slot.item, Loop):
            return any(map(self._does_something, slot.body))
        return slot.points[0] < self._end

    def _domain(self, points: Sequence[Point]) -> Domain:
        if (domain := self._domains.get(key := tuple(points))) is None:
            domain = self._domains[key] = Domain(points)
        return domain

    def _guarded(
        self, slots: Sequence[Slot], chosen: list[Point], points: list[Point], defined: set[int]
    ) -> Guarded:
        if (guard := guard_for(chosen, points)) is None:
            raise _Irregular
        comparisons = tuple(predicate.comparison for predicate in guard)
        self.shape.append(comparisons)
        self.numbers += [predicate.difference for predicate in guard]
        return Guarded(comparisons, self.block(slots, chosen, defined))

    def _loop(self, slot: Slot, loop: Loop, points: list[Point], defined: set[int]) -> InnerLoop:
        counts = [count for (count,) in slot.rows[: len(points)]]
        most = max(counts)
        trips = self._domain(points).interpolate(counts)
        if trips is None:  # as for a `min`: the body's guards end the loop in its place
            trips, counts = Expr(most), [most] * len(points)
        self.shape.append((slot.key, most > 1))
        if most > 1:
            self.numbers.append(trips)
        inside = [(*p, trip) for p, n in zip(points, counts, strict=True) for trip in range(n)]
        return InnerLoop(loop, most > 1, self.block(slot.body, inside, defined))

    def _statement(
        self, slot: Slot, record: Record, points: list[Point], defined: set[int]
    ) -> Statement:
        if not defined.issuperset(slot.operands.values()):
            raise _Irregular  # a value would have to leave its guard
        defined.add(slot.name)
        self.shape.append((slot.key, slot.name))
        domain = self._domain(points)
        for column in zip(*slot.rows[: len(points)], strict=True):
            if Symbol in map(type, column):
                self.slopes[len(self.numbers)] = form_of(column[0])[1]
                column = tuple(first for (first,) in firsts(zip(column)))
            if (number := domain.interpolate(column)) is None:
                raise _Irregular
            self.numbers.append(number)
        return Statement(record, slot.name, slot.operands)
