"""Accesses to shared HBM that no meeting puts in order.

Each core numbers its accesses, and leaves the numbers on the elements. A vector clock says up to
which number it has heard from each other core, through any chain of meetings. The programs of a
grid that never meet have no order at all. Two writes of the same bits are no race.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access
from nki_dialect.diagnostics import ERROR, WARNING, Code, note_at
from nki_dialect.ops import CoreBarrierOp
from nki_interpreter.checker.log import Log, place_of
from nki_interpreter.checker.marks import Marks
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.memory import Array
from nki_interpreter.stepping import Stepper
from nki_interpreter.world import Seat, Visit

_WRITES, _READS = 0, 1
_PERHAPS_SAME = "; that is harmless only if the values are the same"
_OTHER_TENSORS = " but a barrier whose `data` is another tensor"


class _Access(NamedTuple):
    op: Operation
    program: tuple[int, ...]


class Conflict(NamedTuple):
    core: int
    writes: Marks
    reads: Marks
    heard: int
    """The numbers up to this one came earlier for certain."""


class History:
    """That of one core."""

    def __init__(self, seat: Seat, stepper: Stepper, log: Log, peers: dict[Seat, History]) -> None:
        self._seat, self._stepper, self._log, self._peers = seat, stepper, log, peers
        peers[seat] = self
        self.clock: dict[Seat, int] = {}
        self.guarded: dict[SSAValue | None, dict[Seat, int]] = {}
        """The clock at the last barrier on each tensor, and under None at any other meeting."""
        self.accesses: list[_Access] = []
        self._numbers: dict[Operation, int] = {}
        self._unpublished: list[tuple[Touch, int, int]] = []

    def publish(self) -> None:
        """Before another core or program runs."""
        for touch, kind, number in self._unpublished:
            shadow = touch.shadow
            if self._seat.core not in shadow.histories:
                shadow.histories[self._seat.core] = shadow.blank(), shadow.blank()
            shadow.histories[self._seat.core][kind].write(touch.window, number)
        self._unpublished, self._numbers = [], {}

    def read(self, op: Operation, touch: Touch) -> None:
        for other in self._others(touch):
            if (number := other.writes.highest(touch.window)) > other.heard:
                self._report(op, touch, "reads", other, number, "writes", ERROR)
            elif number > self._guarded(touch, other.core):
                self._report(op, touch, "reads", other, number, "writes", WARNING, _OTHER_TENSORS)
        self._note(op, touch, _READS)

    def _guarded(self, touch: Touch, core: int) -> int:
        seat, clocks = Seat(self._seat.rank, core), (touch.tile.root, None)
        return max(self.guarded.get(key, {}).get(seat, 0) for key in clocks)

    def conflicts(self, touch: Touch) -> list[Conflict]:
        """For a write that is about to happen."""
        return [
            other
            for other in self._others(touch)
            if max(other.writes.highest(touch.window), other.reads.highest(touch.window))
            > other.heard
        ]

    def wrote(
        self, op: Operation, touch: Touch, conflicts: list[Conflict], changed: Array | None
    ) -> None:
        """`changed` says which elements got other bits, if that is known."""
        for other in conflicts:
            writes, reads = other.writes.read(touch.window), other.reads.read(touch.window)
            rewritten = writes > other.heard
            if (number := int(np.max(reads * ~rewritten))) > other.heard:
                self._report(op, touch, "writes", other, number, "reads", ERROR)
            elif changed is None:
                self._report(
                    op, touch, "writes", other, int(writes.max()), "writes", WARNING, _PERHAPS_SAME
                )
            elif (number := int(np.max(writes * changed))) > other.heard:
                self._report(op, touch, "writes", other, number, "writes", ERROR)
            other.writes.write(touch.window, 0)
            other.reads.write(touch.window, 0)
        self._note(op, touch, _WRITES)

    def _others(self, touch: Touch) -> Iterator[Conflict]:
        if not self._stepper.program:
            return
        has_one_core = Seat(self._seat.rank, 1) not in self._peers
        for core, (writes, reads) in touch.shadow.histories.items():
            if has_one_core:
                yield Conflict(core, writes, reads, 0)
            elif core != self._seat.core:
                yield Conflict(core, writes, reads, self.clock.get(Seat(self._seat.rank, core), 0))

    def _note(self, op: Operation, touch: Touch, kind: int) -> None:
        if not self._stepper.program:  # what stands outside the programs runs before or after all
            return
        if op not in self._numbers:
            self.accesses.append(_Access(op, self._stepper.program))
            self._numbers[op] = len(self.accesses)
        self._unpublished.append((touch, kind, self._numbers[op]))

    def _report(
        self,
        op: Operation,
        touch: Touch,
        verb: str,
        conflict: Conflict,
        number: int,
        other_verb: str,
        severity: str,
        remark: str = "",
    ) -> None:
        if not self._log.is_new(Code.CORE_RACE, op):
            return
        other = self._peers[Seat(self._seat.rank, conflict.core)].accesses[number - 1]
        if (lines := frozenset((op.location, other.op.location))) in self._log.racing_lines:
            return  # as when each core reads what the other writes
        if severity == ERROR:
            self._log.racing_lines.add(lines)
        me, rival = (f"program {', '.join(map(str, p))}" for p in (self._stepper.program, other[1]))
        message = (
            f"{me} {verb} elements of `{touch.tile.label}` that {rival} {other_verb}, "
            f"and nothing orders the two{remark}"
        )
        notes = [note_at(other.op, f"{rival} {other_verb} them here"), place_of(touch.tile)]
        position = self._stepper.nest.position()
        self._log.report(Code.CORE_RACE, severity, op, message, touch.tile.label, position, notes)


def synchronise(histories: Mapping[Seat, History], visits: Mapping[Seat, Visit]) -> None:
    """Each core learns all that those whom it meets have done or heard of."""
    known = {
        seat: histories[seat].clock | {seat: len(histories[seat].accesses)}
        for visit in visits.values()
        for seat in visit.members
    }
    for seat, visit in visits.items():
        clock = histories[seat].clock
        for member in visit.members:
            for other, number in known[member].items():
                clock[other] = max(clock.get(other, 0), number)
        tensor = Access.to(visit.op.data).root if isinstance(visit.op, CoreBarrierOp) else None
        histories[seat].guarded[tensor] = dict(clock)
