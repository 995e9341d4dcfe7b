"""Progressive sequence alignment: one loop body of which every iteration is a subsequence.

Each iteration is matched against the body so far, and what finds no match is put in where it
stands. Inner loops are aligned likewise, over all their executions. A slot of the body lists the
points of the nest at which it ran:

    iteration 0: load mul store             load   at 0, 1, 2
    iteration 1: load mul mask store        mul    at 0, 1, 2
    iteration 2: load mul store             mask   at 1
                                            store  at 0, 1, 2

Invariant: the slots that have a point, in order, are the records of that point, in order.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from nki_dialect.tracer.folding.interpolation import Point
from nki_dialect.tracer.folding.rows import describe, is_declared_elsewhere
from nki_dialect.tracer.recording.records import Loop, Record, Scope
from nki_dialect.tracer.recording.symbols import Span, Symbol, moved

_ROWS_PER_NUMBER = 16
"""Aligning takes time for each record, and saves time only for each op that is not built."""


class _Unalignable(Exception):
    """The iteration has a region or a directed loop, whose passes would not expect a guard."""


@dataclass(slots=True, eq=False)
class Slot:
    key: Hashable
    item: Record | Loop
    """The first that was matched, which stands for all."""
    name: int
    """Stands for the name of the result, which differs among unlike iterations."""
    operands: dict[int, int] = field(default_factory=dict)
    """For each name in `item` that the body defines, the name of the slot that does."""
    points: list[Point] = field(default_factory=list)
    rows: list[list[int]] = field(default_factory=list)
    """The numbers at each point. Those of a loop are its trip count."""
    body: list[Slot] = field(default_factory=list)


class Alignment:
    def __init__(self) -> None:
        self.body: list[Slot] = []
        self._size = self._rows = 0
        self._sizes = [0]
        """How many numbers the slots had, before the first iteration and after each."""
        self._is_stuck = False
        self._new_name = itertools.count(-1, -1).__next__
        self._slot_names: dict[int, int] = {}
        self._steps: dict[Span, int] = {}
        """Which of its iterations each span is being aligned for."""

    def extend(self, iterations: Sequence[tuple[Scope, int]], count: int, budget: int) -> bool:
        """Align the first `count` iterations, if their slots need at most `budget` numbers."""
        while (done := len(self._sizes) - 1) < count:
            if self._is_stuck or self._size > budget or self._rows > _ROWS_PER_NUMBER * budget:
                return False
            try:
                self._scope(*iterations[done], self.body, (done,))
                self._sizes.append(self._size)
            except _Unalignable:
                self._is_stuck = True
        return self._sizes[count] <= budget

    def _scope(self, scope: Scope, step: int, body: list[Slot], point: Point) -> None:
        if scope.span is not None:
            self._steps[scope.span] = step
        position = 0
        for item in scope.items:
            if isinstance(item, Record):
                position = self._record(item, body, position, point)
                continue
            if not isinstance(item, Loop) or item.kind.directives or item.has_stages:
                raise _Unalignable
            for family in item.families:
                position = self._record(family, body, position, point)
            position = self._loop(item, body, position, point)

    def _record(self, record: Record, body: list[Slot], start: int, point: Point) -> int:
        if is_declared_elsewhere(record):
            return start
        names, used = self._slot_names, _names_used(record)
        row: list[int] = []
        describe(record, [], row)
        if Symbol in map(type, row):
            row = [moved(number, self._steps) for number in row]
        operands = tuple([names.get(name, name) for name in used])
        key = record.site, record.template, record.label, operands, _shifts(record), len(row)
        position = self._match(key, record, body, start, point, row)
        slot = body[position]
        if slot.item is record:
            slot.operands = {name: names[name] for name in used if name in names}
        if record.result is not None and record.result.anchor is None:
            names[record.result.name] = slot.name
        return position + 1

    def _loop(self, loop: Loop, body: list[Slot], start: int, point: Point) -> int:
        iterations = list(loop.each_iteration())
        trips = len(iterations)
        while trips and not iterations[trips - 1][0].items:
            trips -= 1
        position = self._match((loop.id, loop.kind), loop, body, start, point, [trips])
        for trip in range(trips):
            self._scope(*iterations[trip], body[position].body, (*point, trip))
        return position + 1

    def _match(
        self,
        key: Hashable,
        item: Record | Loop,
        body: list[Slot],
        start: int,
        point: Point,
        row: list[int],
    ) -> int:
        """The position of the first slot from `start` on that has the key, which may be new."""
        for position in range(start, len(body)):
            if body[position].key == key:
                break
        else:
            position = start
            body.insert(position, Slot(key, item, self._new_name()))
            self._size += len(row)
        self._rows += 1
        body[position].points.append(point)
        body[position].rows.append(row)
        return position


def _names_used(record: Record) -> list[int]:
    names = [operand.storage.name for operand in record.operands]
    names += [shift.scalar.storage.name for operand in record.operands for shift in operand.shifts]
    if record.result is not None and record.result.anchor is not None:
        names.append(record.result.name)  # the register that an escaping scalar is kept in
    return names


def _shifts(record: Record) -> Hashable:
    """The stride of each run-time offset, with the position of its operand."""
    operands = enumerate(record.operands)
    return tuple([(at, shift.stride) for at, operand in operands for shift in operand.shifts])
