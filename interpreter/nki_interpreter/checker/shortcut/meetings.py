"""The order in which two cores run, if each of their meetings is one of both.

They go in lockstep: core 0 up to its first meeting, then core 1 up to its first, and so on. What a
core does after `n` meetings is in epoch `n`.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.instances import Domain, Numbers, TooManyError
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.cores import SyncOp
from nki_interpreter.checker.shortcut.survey import Survey


class _Agenda(NamedTuple):
    """One core's meetings, in order."""

    times: Numbers
    meetings: Numbers
    """The position of each among all the ops that meet."""


class Lockstep:
    def __init__(self, survey: Survey, programs: list[Operation], meetings: list[Operation]):
        self._survey, self._meetings = survey, meetings
        nests = survey.schedule.nests
        self.indices = {level.index for op in meetings for level in nests[op] if level.index}
        """Those that an epoch follows."""
        domain = Domain(survey.schedule, meetings, self.indices)
        self._agendas: dict[Operation | None, _Agenda] = {}
        for program in programs:
            own = [at for at, op in enumerate(meetings) if survey.program_of(op) is program]
            each = [domain.instances(meetings[at]).time for at in own]
            times = np.concatenate([np.zeros(0, np.int64), *each])
            order, numbers = np.argsort(times), np.repeat(np.array(own, int), list(map(len, each)))
            self._agendas[program] = _Agenda(times[order], numbers[order])

    @staticmethod
    def of(survey: Survey) -> Lockstep | None:
        programs = [op for op in survey.function.body.ops if is_scope(op, ScopeKind.KERNEL)]
        meetings: list[Operation] = [op for op in survey.accesses if isinstance(op, SyncOp)]
        if len(survey.parts) != 2:
            return None
        for op in meetings:
            nest = survey.schedule.nests[op]
            if survey.may_be_skipped(op) or not all(level.is_static for level in nest):
                return None
            if not _is_with(op, 1 - programs.index(nest[0].op)):
                return None
        try:
            return Lockstep(survey, programs, meetings)
        except TooManyError:
            return None

    def in_turn(self, op: Operation, times: Numbers) -> Numbers:
        """Times that order the executions of both cores. The epoch is their highest digit."""
        if (agenda := self._agendas.get(self._survey.program_of(op))) is None:  # the return
            epochs = np.full_like(times, max(len(each.times) for each in self._agendas.values()))
        else:
            epochs = np.searchsorted(agenda.times, times)
        return epochs * self._survey.schedule.duration + times

    def guards(self, root: SSAValue, times: Numbers) -> Numbers:
        """For times in turn, how many meetings have put the accesses to a tensor in order."""
        accesses = self._survey.accesses
        is_guard = np.array(
            [
                isinstance(op, ops.SendRecvOp) or accesses[op][0].root is root
                for op in self._meetings
            ]
        )
        first, second = (is_guard[agenda.meetings] for agenda in self._agendas.values())
        held = min(len(first), len(second))
        counts = np.concatenate([[0], np.cumsum(first[:held] & second[:held])])
        guards: Numbers = counts[np.minimum(times // self._survey.schedule.duration, held)]
        return guards

    def always_agrees(self) -> bool:
        """Whether the cores come to the same meetings, so that neither waits for ever."""
        purposes = list(map(_purpose, self._meetings))
        numbers = {purpose: number for number, purpose in enumerate(purposes)}
        kinds = np.array([numbers[purpose] for purpose in purposes])
        first, second = (kinds[agenda.meetings] for agenda in self._agendas.values())
        return np.array_equal(first, second)


def _is_with(op: Operation, other: int) -> bool:
    if isinstance(op, ops.CoreBarrierOp):
        return sorted(op.cores) == [0, 1]
    return isinstance(op, ops.SendRecvOp) and op.send_to_rank == op.recv_from_rank == other


def _purpose(op: Operation) -> Hashable:
    if isinstance(op, ops.SendRecvOp):
        return op.src.type.size, op.src.type.dtype, op.pipe_id
    return op.name
