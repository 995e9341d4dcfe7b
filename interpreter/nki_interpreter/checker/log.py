"""The findings of a run, each once, and the reasons behind the marks on its data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation

from nki_dialect.analysis.traversal import program_of
from nki_dialect.diagnostics import (
    ERROR,
    WARNING,
    Code,
    Finding,
    Iteration,
    KernelError,
    Note,
    call_stack,
    note_at,
)
from nki_dialect.rulebook.rule import Rule
from nki_interpreter.checker.taint_kinds import (
    INVALID,
    MADE_NON_FINITE,
    TAKEN,
    UNDEFINED,
    Breach,
    Origin,
    TaintTable,
    Taker,
)
from nki_interpreter.memory import Array
from nki_interpreter.stepping import Tile
from nki_interpreter.stepping.nest import Position, iterations
from nki_interpreter.world import Seat

_COUNTED_AT_ONCE = 1 << 20


class Log:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.undefined = TaintTable[Origin](UNDEFINED)
        self.non_finite = TaintTable[Origin](MADE_NON_FINITE)
        self.breaches = TaintTable[Breach](INVALID)
        self.continued_sums: dict[tuple[Seat, int], Operation] = {}
        """The matmul that went on adding to what an instruction read, by the read's number."""
        self.takers = TaintTable[Taker](TAKEN)
        self.clobbered_reads: set[int] = set()
        """The marks of those whose instruction made use of the bytes."""
        self.racing_lines: set[frozenset[object]] = set()
        self.psum_writers: list[Operation] = []
        self._psum_marks: dict[Operation, int] = {}
        self._reported: set[tuple[object, ...]] = set()

    @property
    def has_marks(self) -> bool:
        """Whether any value has been found undefined or invalid, or a second run would."""
        return bool(self.undefined.events or self.breaches.events or self.continued_sums)

    def is_new(self, code: Code, op: Operation) -> bool:
        return (code, op) not in self._reported

    def report(
        self,
        code: Code,
        severity: str,
        op: Operation,
        message: str,
        tile: str | None = None,
        position: Position = (),
        notes: Iterable[Note | None] = (),
        fix: str | None = None,
    ) -> None:
        if (code, op, tile) not in self._reported:
            self._reported.update(((code, op), (code, op, tile)))
            stack, related, where = call_stack(op), filter(None, notes), iterations(position)
            finding = Finding.at(stack, code, severity, message, related, tile=tile, fix=fix)
            self.findings.append(replace(finding, iteration=where, program=program_of(op)))

    def report_breach(
        self,
        rule: Rule,
        op: Operation,
        message: str,
        tile: str | None = None,
        position: Position = (),
        notes: Iterable[Note | None] = (),
    ) -> None:
        if (rule, op) not in self._reported:
            self._reported.add((rule, op))
            finding = rule.finding(call_stack(op), message, filter(None, notes))
            where, program = iterations(position), program_of(op)
            self.findings.append(replace(finding, tile=tile, iteration=where, program=program))

    def mark_of(self, breach: Breach) -> int:
        key = breach.rule, breach.op
        return self.breaches.shared(key) or self.breaches.add(breach, key)

    def adopt(self, error: KernelError, iteration: tuple[Iteration, ...] = ()) -> None:
        for finding in error.findings:
            same = (finding.code, finding.file, finding.line, finding.notes)
            if all((old.code, old.file, old.line, old.notes) != same for old in self.findings):
                self.findings.append(replace(finding, iteration=iteration))

    def psum_writer(self, op: Operation) -> int:
        """A mark that counts from 1 in `psum_writers`."""
        if op not in self._psum_marks:
            self.psum_writers.append(op)
            self._psum_marks[op] = len(self.psum_writers)
        return self._psum_marks[op]

    def reached(self, marks: Iterable[int], sink: Operation, what: str) -> None:
        """Report where marked data began, now that it has come to matter."""
        for mark in marks:
            if mark in UNDEFINED:
                self._undefined(
                    self.undefined.events[mark], note_at(sink, f"it reaches {what} here")
                )
            elif mark in INVALID:
                rule, op, message, tile, position, notes = self.breaches.events[mark]
                reaches = note_at(sink, f"it reaches {what} here")
                self.report_breach(rule, op, message, tile, position, [*notes, reaches])
            elif mark in MADE_NON_FINITE:
                op, kind, tile, position, *_ = self.non_finite.events[mark]
                message = f"{op.name} makes {kind} in `{tile}`, which reaches {what}"
                self.report(Code.NON_FINITE, WARNING, op, message, tile, position)

    def report_harmless_clobbers(self) -> None:
        for mark in sorted(self.clobbered_reads, reverse=True):
            self._undefined(self.undefined.events[mark], None)

    def _undefined(self, origin: Origin, sink: Note | None) -> None:
        op, field, tile, position, place, taker = origin
        reads = f"`{field}` of {op.name} reads"
        if taker is None:
            message = f"{reads} elements of `{tile}` that nothing has written"
            self.report(Code.UNINITIALIZED_READ, ERROR, op, message, tile, position, [place, sink])
            return
        other = f"another `{tile}`" if taker.tile == tile else f"`{taker.tile}`"
        message = f"{reads} bytes of `{tile}` that {other} has overwritten"
        notes = [note_at(taker.op, f"{taker.op.name} takes them here"), place, taker.place, sink]
        severity = WARNING if sink is None else ERROR
        self.report(Code.CLOBBERED_TILE, severity, op, message, tile, position, notes)


def place_of(tile: Tile) -> Note:
    kind, where = tile.type, ""
    if tile.address is not None:
        partition, byte = tile.address
        where = f", at bytes {byte} to {byte + kind.row_bytes} from partition {partition}"
    return note_at(tile.definition, f"`{tile.label}` is {kind.describe()}{where}")


def distinct(marks: Array) -> list[int]:
    """Those above 0, highest first. It is much quicker than `np.unique`."""
    is_present, flat = np.zeros(1 << 16, bool), marks.reshape(-1)
    for start in range(0, flat.size, _COUNTED_AT_ONCE):
        is_present[flat[start : start + _COUNTED_AT_ONCE]] = True
    return [int(mark) for mark in np.flatnonzero(is_present)[::-1] if mark]
