"""Run-time loops and branches that go one way on one core, and another way on the other."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from nki_dialect.diagnostics import note_at
from nki_dialect.enums import OutOfBoundsMode
from nki_dialect.ops import ForOp, IfOp, IndexOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.rulebook import results
from nki_interpreter.checker.log import Log
from nki_interpreter.stepping.trips import decides_at_run_time


class Decision(NamedTuple):
    op: Operation
    outcome: int | None
    """A loop's iterations, or whether a condition held. None if the data is missing."""

    def __str__(self) -> str:
        if isinstance(self.op, ForOp):
            count = "" if self.outcome is None else f" {self.outcome} times"
            return f"runs a run-time loop{count}"
        if self.outcome is None:
            return "tests a run-time condition"
        if isinstance(self.op, IfOp):
            return f"{'takes' if self.outcome else 'skips'} a run-time branch"
        return f"{'repeats' if self.outcome else 'leaves'} a run-time loop"


def is_compared(op: Operation) -> bool:
    return decides_at_run_time(op) and not _only_skips_a_transfer(op)


def _only_skips_a_transfer(op: Operation) -> bool:
    """`oob_mode.skip` with a `scalar_offset` is a branch in the IR, but none on the chip."""
    if not isinstance(op, IfOp) or op.orelse.blocks:
        return False
    acting = [inner for inner in op.block.ops if isinstance(inner, Instruction) or inner.regions]
    if [getattr(inner, "oob_mode", None) for inner in acting] != [OutOfBoundsMode.skip]:
        return False
    return any(isinstance(inner, IndexOp) for inner in op.block.ops)


def compare_flows(flows: Mapping[tuple[int, ...], Sequence[Decision]], log: Log) -> None:
    """`flows` has the decisions of each program of one rank, in order."""
    if set(flows) != {(0,), (1,)}:
        return
    for pair in itertools.zip_longest(flows[0,], flows[1,]):
        core = int(pair[0] is None)
        ours, theirs = pair[core], pair[1 - core]
        if theirs is None:
            message, notes = f"core {core} {ours} that core {1 - core} does not come to", []
        elif type(ours.op) is type(theirs.op) and None in (ours.outcome, theirs.outcome):
            if ours.outcome != theirs.outcome:
                return  # what follows cannot be paired
            continue
        elif (type(ours.op), ours.outcome) != (type(theirs.op), theirs.outcome):
            message = f"core 0 {ours} where core 1 {theirs}"
            notes = [note_at(theirs.op, "core 1 decides here")]
        else:
            continue
        log.report_breach(results.SAME_FLOW, ours.op, f"{message}, which is undefined", notes=notes)
        return
