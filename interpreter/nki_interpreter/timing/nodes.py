"""A program as the timing model sees it.

Every index is an expression in loop counters, which run from zero in steps of one. Times are whole
ticks, so that iterations which repeat do so exactly.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from nki_dialect.analysis.effects import Store
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Frame, Note
from nki_dialect.enums import Engine
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation

TICKS_PER_SECOND = 10**12
ENGINES: tuple[Engine, ...] = tuple(engine for engine in Engine if engine is not Engine.unknown)

Counters: TypeAlias = Mapping[SSAValue, int]


def ticks(seconds: float) -> int:
    return math.ceil(round(seconds * TICKS_PER_SECOND, 3))


class Port(IntEnum):
    """What steps of different engines, or transfers, have to take turns at."""

    SYNC_GENERATOR = auto()
    SCALAR_GENERATOR = auto()
    GPSIMD = auto()
    SBUF = auto()
    PSUM = auto()
    PSUM_BANK = auto()
    """There is one for each bank."""


class PortReservation(NamedTuple):
    port: Port
    ticks: int


@dataclass(frozen=True, eq=False, slots=True)
class Footprint:
    """The bytes that a step reads or writes. They begin at `slots[slot] + offset` of a store."""

    store: Store
    writes: bool
    dimensions: Pattern = ()
    offset: Expr = ZERO
    slots: Sequence[int] = (0,)
    slot: Expr = ZERO
    reads: bool = True
    tensor: SSAValue | None = None
    """The argument, tile or family that it is part of."""

    def start(self, counters: Counters) -> int:
        slot, offset = self.slot, self.offset
        base = self.slots[slot.evaluate(counters) if slot.terms else slot.constant]
        return base + (offset.evaluate(counters) if offset.terms else offset.constant)


class Resident(NamedTuple):
    """The on-chip tile of an operand. It begins at `starts[member mod n]`, in rows of `pitch`."""

    op: Allocation
    member: Expr
    starts: Sequence[Expr]
    pitch: int


@dataclass(frozen=True, eq=False, slots=True)
class TimedStep:
    """An instruction, or the load of a table before it."""

    op: Instruction
    frame: Frame
    number: int
    """Its position among all steps, in program order."""
    engine: Engine
    busy: int
    core: int
    latency: int = 0
    places: Sequence[Footprint] = ()
    tiles: Sequence[Resident] = ()
    sources: Sequence[int] = ()
    """The steps that load the scalars which it uses."""
    may_overtake: bool = False
    """Whether it may use the time or the bandwidth that earlier ones left while they waited."""
    claims: list[PortReservation] = field(default_factory=list)
    meets: bool = False
    """Whether it waits for the other core."""
    hbm_bytes: tuple[int, int] = (0, 0)
    """Those read, and those written."""
    peak: int = 0
    """The ticks of its products at the array's peak rate."""
    tables: frozenset[int] = frozenset()
    """If there are any, it is the load of one for `op`, and runs only if none of them is held."""

    def releases_inputs(self, end: int) -> int:
        """Given when its result is there. A product's are free once they are in the array."""
        return end - self.latency if self.engine is Engine.tensor else end


@dataclass(frozen=True)
class ControlBarrier:
    """A point that no engine passes before some steps have loaded their scalars."""

    sources: Sequence[int]


@dataclass(frozen=True)
class TimedBranch:
    predicates: Sequence[Predicate]
    body: Sequence[Node]
    orelse: Sequence[Node]


class Motion(NamedTuple):
    """An operand comes back after so many periods of a loop, `stride` bytes further on."""

    periods: int
    stride: int


@dataclass(frozen=True)
class TimedLoop:
    counter: SSAValue
    trips: Expr
    body: Sequence[Node]
    steps: slice
    """The numbers of the steps inside."""
    period: int
    """After so many iterations the same steps run again. Unless those are many, each operand has
    then returned or has moved by a constant."""
    tests: Sequence[Expr]
    """What runs inside changes its pattern only where one of these changes its sign."""
    motions: dict[Footprint, Motion] = field(default_factory=dict)
    """Those that a skip has asked for."""


Node: TypeAlias = TimedStep | Allocation | ControlBarrier | TimedBranch | TimedLoop


class TimingPlan(NamedTuple):
    target: Target
    programs: Sequence[Sequence[Node]]
    """What each core runs."""
    steps: Sequence[TimedStep]
    pitches: Mapping[Store, int]
    """For each store, the length of the rows in which most of its places are rectangles."""
    assumptions: tuple[Note, ...]
