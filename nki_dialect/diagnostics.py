"""Findings, the errors that carry them, and the source locations that they point to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    CallSiteLoc,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import DiagnosticException, VerifyException


class Code(StrEnum):
    """The stable name of a kind of fault."""

    ILLEGAL_OPERAND = "illegal-operand"
    OUT_OF_BOUNDS = "out-of-bounds"
    OVER_CAPACITY = "over-capacity"
    START_PARTITION = "start-partition"
    CLOBBERED_TILE = "clobbered-tile"
    DEADLOCK = "deadlock"
    ILLEGAL_SCOPE = "illegal-scope"
    ILLEGAL_SCHEDULE = "illegal-schedule"
    BAD_ARGUMENT = "bad-argument"
    INVALID_IR = "invalid-ir"
    LIMIT_EXCEEDED = "limit-exceeded"
    UNINITIALIZED_READ = "uninitialized-read"
    UNWRITTEN_OUTPUT = "unwritten-output"
    PSUM_ACCUMULATION = "psum-accumulation"
    INTEGER_PRECISION = "integer-precision"
    LOOP_DEPENDENCE = "loop-dependence"
    CORE_RACE = "core-race"
    NON_FINITE = "non-finite"
    INVALID_RESULT = "invalid-result"
    SPILL = "spill"
    LOOP_COUNTER = "loop-counter"
    ESCAPED_TILE = "escaped-tile"
    UNSUPPORTED_FORM = "unsupported-form"
    UNSUPPORTED_PYTHON = "unsupported-python"


ERROR, WARNING = "error", "warning"
CALLED_FROM = "called from here"


class Frame(NamedTuple):
    file: str
    line: int
    column: int = 0


UNKNOWN_FRAME = Frame("<unknown>", 0)


@dataclass(frozen=True)
class Note:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: note: {self.message}"


@dataclass(frozen=True)
class Iteration:
    """One pass of the loop at a line. They count from 0."""

    file: str
    line: int
    number: int

    def __str__(self) -> str:
        return f"iteration {self.number} of the loop at line {self.line}"


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    message: str
    file: str
    line: int
    notes: tuple[Note, ...] = ()
    column: int = 0
    """From 1, or 0 if it is not known."""
    tile: str | None = None
    iteration: tuple[Iteration, ...] = ()
    """Where it first happened, outermost loop first."""
    fix: str | None = None
    rule: str | None = None
    """The id of the documented rule that is broken."""
    program: int | None = None
    """In a launch grid, the position of the first program in which a run showed it."""

    @staticmethod
    def at(
        stack: Sequence[Frame],
        code: Code,
        severity: str,
        message: str,
        notes: Iterable[Note] = (),
        *,
        tile: str | None = None,
        iteration: tuple[Iteration, ...] = (),
        fix: str | None = None,
        rule: str | None = None,
    ) -> Finding:
        """The finding at a call stack, innermost frame first."""
        (file, line, column), *callers = stack or [UNKNOWN_FRAME]
        calls = [Note(caller.file, caller.line, CALLED_FROM) for caller in callers]
        related = (*calls, *notes)
        return Finding(
            code.value, severity, message, file, line, related, column, tile, iteration, fix, rule
        )

    def __str__(self) -> str:
        head = f"{self.file}:{self.line}: {self.severity}: {self.message} [{self.code}]"
        return "\n".join([head, *map(str, self.notes)])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class KernelError(DiagnosticException):
    """A kernel, or its IR, cannot be traced, lowered or run."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class KernelTypeError(KernelError, TypeError):
    pass


class KernelValueError(KernelError, ValueError):
    pass


class KernelIndexError(KernelError, IndexError):
    pass


class KernelAssertionError(KernelError, AssertionError):
    pass


class KernelWarning(UserWarning):
    """A kernel runs, but may not mean here what it means to the vendor's compiler."""

    finding: Finding | None = None

    @classmethod
    def of(cls, finding: Finding, message: str) -> KernelWarning:
        warning = cls(message)
        warning.finding = finding
        return warning


class RuleError(VerifyException):
    """A broken rule. Whoever knows the location turns it into a `KernelError`."""

    def __init__(
        self,
        message: str,
        code: Code = Code.ILLEGAL_OPERAND,
        kind: type[KernelError] = KernelValueError,
        rule: str | None = None,
        fix: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.rule, self.fix = code, rule, fix
        self.kind = KernelIndexError if code is Code.OUT_OF_BOUNDS else kind

    def about(self, subject: str) -> RuleError:
        return RuleError(f"{subject}: {self}", self.code, self.kind, self.rule, self.fix)

    def at(self, stack: Sequence[Frame], notes: Iterable[Note] = ()) -> KernelError:
        """The error at a call stack, innermost frame first."""
        return self.kind(
            Finding.at(stack, self.code, ERROR, str(self), notes, fix=self.fix, rule=self.rule)
        )

    def at_op(self, op: Operation, notes: Iterable[Note] = ()) -> KernelError:
        return self.at(call_stack(op), notes)


def location_of(stack: Sequence[Frame]) -> LocationAttr:
    """The location attribute for a call stack, innermost frame first."""
    return _location_of(*stack) if stack else UNKNOWN_LOC


@lru_cache(maxsize=8192)
def _location_of(innermost: Frame, *callers: Frame) -> LocationAttr:
    """Stacks share their outer frames, and xDSL takes long to verify an attribute."""
    if callers:
        return CallSiteLoc(_location_of(innermost), _location_of(*callers))
    file, line, column = innermost
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def _frames(location: Attribute) -> Iterator[Frame]:
    match location:
        case FileLineColLoc():
            yield Frame(location.filename.data, location.line.data, location.column.data)
        case CallSiteLoc():
            yield from _frames(location.callee)
            yield from _frames(location.caller)
        case NameLoc():
            yield from _frames(location.location)


def call_stack(op: Operation) -> list[Frame]:
    """Where an op came from, innermost frame first. Without a location, its parent's serves."""
    stack = list(_frames(op.location))
    parent = op.parent_op()
    return stack or (call_stack(parent) if parent else [UNKNOWN_FRAME])


def note_at(op: Operation, message: str) -> Note:
    """A note at the op's line that also names the kernel's own line, if a helper made the op."""
    first, *callers = call_stack(op)
    if callers:
        message += f" (called from {callers[-1].file}:{callers[-1].line})"
    return Note(first.file, first.line, message)
