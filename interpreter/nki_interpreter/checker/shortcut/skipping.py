"""A checker that leaves out the ops outside its focus, and the iterations that tell nothing new.

If an iteration leaves the followed state as it found it, then so does each later one of its class,
until something else changes that state. Their findings would be repeats, which are not reported.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.instances import Flags, Numbers
from nki_dialect.chip.targets import Target
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support.progress import Meter
from nki_interpreter.checker.core import Checker
from nki_interpreter.checker.log import Log
from nki_interpreter.checker.plan import CheckPlan, OperandRole
from nki_interpreter.checker.races import History
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.checker.shortcut.focus import Focus, Recurrence
from nki_interpreter.checker.taint import Marks
from nki_interpreter.engines import BoundOperand, Call
from nki_interpreter.memory import Machine, TensorBytes
from nki_interpreter.stepping import Tile
from nki_interpreter.stepping.stepper import Action
from nki_interpreter.world import Seat

_PATIENCE = 16
"""After so many iterations in a row that change the state, it is no longer compared."""
_MOST_COMPARED = 1 << 22


class MarksArise(Exception):
    """The focus does not spread marks, so the run must start again with one that does."""


class BranchNotTaken(Exception):
    """The proofs assumed that it would be, so they must be made again without that."""


class SkippingChecker(Checker):
    def __init__(
        self,
        focus: Focus,
        plans: Sequence[CheckPlan],
        log: Log,
        histories: dict[Seat, History],
        seat: Seat,
        target: Target,
        machine: Machine,
        meter: Meter,
    ) -> None:
        super().__init__(plans, log, histories, False, seat, target, machine, meter)
        self.omitted.update(focus.slice.omitted)
        self._focus = focus
        self._used: dict[SSAValue, dict[Tile, None]] = defaultdict(dict)
        """For a tensor or a family, the members that were used since it was last allocated."""

    def knows(self, tile: TensorBytes) -> bool:
        assert isinstance(tile, Tile)
        return tile.root in self._focus.slice.known and super().knows(tile)

    def knows_inputs(self, call: Call) -> bool:
        return call.decoded.op in self._focus.slice.computed and super().knows_inputs(call)

    def execute(self, call: Call) -> None:
        super().execute(call)
        if not self._focus.spreads and self._log.has_marks:
            raise MarksArise

    def decided(self, op: Operation, outcome: int | None) -> None:
        super().decided(op, outcome)
        if not outcome and op in self._focus.questions.survey.schedule.taken:
            raise BranchNotTaken

    def _allocate(self, op: Any, addresses: Any) -> None:
        super()._allocate(op, addresses)
        self._used.pop(op.results[0], None)

    def _touch(self, call: Call, role: OperandRole) -> Touch:
        touch = super()._touch(call, role)
        self._used[touch.tile.root][touch.tile] = None
        return touch

    def assume_written(self, op: Instruction, operand: BoundOperand, tile: Tile, at: Any) -> None:
        super().assume_written(op, operand, tile, at)
        self._used[tile.root][tile] = None

    def repeat(self, op: ops.ForOp, indices: range, body: Action) -> None:
        if len(indices) < 2 or (recurrence := self._focus.recurrence(op)) is None:
            super().repeat(op, indices, body)
            return
        pending, done = list(recurrence.pending), 0
        while pending and done < len(indices):
            if self._log.is_new(*pending[-1]):
                super().repeat(op, indices[done : done + 1], body)
                done += 1
            else:
                pending.pop()
        if done < len(indices):
            self._repeat_distinct(op, indices[done:], body, recurrence)

    def _repeat_distinct(
        self, op: ops.ForOp, indices: range, body: Action, recurrence: Recurrence
    ) -> None:
        classes, level = recurrence.keys.classes(indices, self.values), self.nest.levels[-1]
        is_steady = np.zeros(classes.max() + 1, bool)
        counts = np.zeros(len(is_steady), np.int64)
        """How many iterations of the source loop one of each class stands for."""
        position, changes, state = 0, 0, self._state(recurrence)

        def step(at: int) -> None:
            self.values[op.index], number = indices[at], level.number
            body()
            counts[classes[at]] = level.number - number

        while position < len(indices):
            step(position)
            earlier, state = state, self._state(recurrence) if changes < _PATIENCE else [object()]
            if state == earlier:
                is_steady[classes[position]], changes = True, 0
            else:
                is_steady[:], changes = False, changes + 1
            position += 1
            end = _first_unsteady(classes, is_steady, position)
            for last in _last_of_each(classes, position, end) if recurrence.overwrites else ():
                level.number += int(counts[classes[position:last]].sum())
                step(last)
                position = last + 1
            level.number += int(counts[classes[position:end]].sum())
            position = end

    def _state(self, recurrence: Recurrence) -> list[Hashable]:
        """Two are equal only if nothing that a later iteration may look at has changed."""
        registers = (self._registers.get(lanes) for lanes in recurrence.registers)
        state: list[Hashable] = [None if marks is None else marks.tobytes() for marks in registers]
        for root in recurrence.carried:
            state += map(self._state_of, self._used[root])
        return state

    def _state_of(self, tile: Tile) -> Hashable:
        shadow, kind, values = tile.shadow, tile.type, None
        if self.knows(tile):
            if kind.nbytes > _MOST_COMPARED:
                return object()
            values = tile.view(kind.dtype, kind.shape, kind.strides, 0, 0).tobytes()
        marks = map(_contents, (shadow.marks, shadow.foreign, shadow.sums_read))
        return tile, shadow.tenant, values, tile.accumulation.regions, *marks


def _contents(marks: Marks | None) -> Hashable:
    if marks is None:
        return None
    if (cells := marks.cells) is None:
        return marks.uniform
    return cells.tobytes() if cells.size <= _MOST_COMPARED else object()


def _first_unsteady(classes: Numbers, is_steady: Flags, start: int) -> int:
    """It looks twice as far each time, so that the cost follows what is skipped."""
    reach = 1
    while start < len(classes):
        ahead = is_steady[classes[start : start + reach]]
        if not ahead.all():
            return start + int(ahead.argmin())
        start, reach = start + reach, 2 * reach
    return len(classes)


def _last_of_each(classes: Numbers, start: int, end: int) -> list[int]:
    _, from_the_end = np.unique(classes[start:end][::-1], return_index=True)
    return sorted((end - 1 - from_the_end).tolist())
