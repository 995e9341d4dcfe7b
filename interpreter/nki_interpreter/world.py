"""Runs cores and ranks as coroutines, in lockstep.

In each round every core runs, in order, until it ends or comes to a meeting. The meetings that are
complete then take place together: all read before any writes, and all write before any core goes
on. A round in which none is complete is a deadlock.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from greenlet import getcurrent, greenlet
from xdsl.ir import Operation

from nki_dialect.diagnostics import Code, KernelError, RuleError, note_at


class Seat(NamedTuple):
    rank: int
    core: int

    def __str__(self) -> str:
        return f"core {self.core} of rank {self.rank}"


@dataclass
class Visit:
    """One core's part in a meeting."""

    op: Operation
    purpose: Hashable
    """What the members must agree on, besides who they are."""
    members: tuple[Seat, ...]
    bring: Callable[[], Any] = lambda: None
    take: Callable[[list[Any]], None] = lambda _: None
    """Gets what each member brought."""


Witness = Callable[[dict[Seat, Visit]], None]
"""Is told of the meetings of each round, before they take place."""


class _Core(greenlet):
    def __init__(self, work: Callable[[], Any], seat: Seat, seats: Sequence[Seat]) -> None:
        super().__init__(work)
        self.gr_context = contextvars.copy_context()
        self.seat, self.seats = seat, seats


def my_seat() -> Seat:
    core = getcurrent()
    return core.seat if isinstance(core, _Core) else Seat(0, 0)


def meet(visit: Visit) -> None:
    """Wait until the meeting has taken place."""
    core = getcurrent()
    assert isinstance(core, _Core)
    assert core.parent is not None
    for absent in (member for member in visit.members if member not in core.seats):
        last = core.seats[-1]
        remedy = "use nki.multi_rank_simulate" if absent.rank > last.rank else "launch kernel[2]"
        message = f"{visit.op.name} waits for {absent}, but the last is {last}: {remedy}"
        raise RuleError(message, Code.DEADLOCK).at_op(visit.op)
    core.parent.switch(visit)


def run_together(
    work: dict[Seat, Callable[[], Any]], witness: Witness = lambda _: None
) -> dict[Seat, Any]:
    """What each core returns."""
    cores = {seat: _Core(work[seat], seat, list(work)) for seat in work}
    waiting: dict[Seat, Visit] = {}
    results: dict[Seat, Any] = {}
    try:
        while len(results) < len(cores):
            for seat, core in cores.items():
                if seat not in waiting and seat not in results:
                    outcome = core.switch()
                    (results if core.dead else waiting)[seat] = outcome
            if waiting and not _hold_meetings(waiting, witness):
                raise _deadlock(waiting)
    finally:
        for core in cores.values():
            core.throw()
    return results


def _hold_meetings(waiting: dict[Seat, Visit], witness: Witness) -> bool:
    ready = {seat: visit for seat, visit in waiting.items() if not _missing(visit, waiting)}
    witness(ready)
    brought = {seat: visit.bring() for seat, visit in ready.items()}
    for seat, visit in ready.items():
        visit.take([brought[member] for member in visit.members])
        del waiting[seat]
    return bool(ready)


def _missing(visit: Visit, waiting: dict[Seat, Visit]) -> list[Seat]:
    def agrees(other: Visit) -> bool:
        return (other.purpose, other.members) == (visit.purpose, visit.members)

    return [seat for seat in visit.members if seat not in waiting or not agrees(waiting[seat])]


def _deadlock(waiting: dict[Seat, Visit]) -> KernelError:
    seat, visit = min(waiting.items())
    other = _missing(visit, waiting)[0]
    message = f"deadlock: {seat} waits in {visit.op.name} for {other}, which "
    if other not in waiting:
        return RuleError(f"{message}has ended", Code.DEADLOCK).at_op(visit.op)
    note = note_at(waiting[other].op, f"{other} waits here, in {waiting[other].op.name}")
    problem = RuleError(f"{message}waits for something that does not match", Code.DEADLOCK)
    return problem.at_op(visit.op, [note])
