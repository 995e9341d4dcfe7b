"""The closed vocabularies of the dialect. Those that kernels name keep NKI's spelling."""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from xdsl.utils.str_enum import StrEnum


class Space(StrEnum):
    """Where a tensor lives."""

    SBUF = auto()
    PSUM = auto()
    PRIVATE_HBM = auto()
    SHARED_HBM = auto()
    TILED_HBM = auto()
    REGISTER = auto()
    """Holds a run-time scalar that outlives its region. Kernels cannot name it."""

    # The spelling of `nl.MemoryRegion`.
    sbuf = SBUF
    psum = PSUM
    private_hbm = PRIVATE_HBM
    shared_hbm = SHARED_HBM

    @property
    def on_chip(self) -> bool:
        return self in ON_CHIP


SBUF = (Space.SBUF,)
PSUM = (Space.PSUM,)
ON_CHIP = SBUF + PSUM
HBM = (Space.PRIVATE_HBM, Space.SHARED_HBM, Space.TILED_HBM)


class Axis(StrEnum):
    """What the author claims of a loop. No pass takes the claim on trust."""

    AFFINE = auto()
    SEQUENTIAL = auto()
    DYNAMIC = auto()


class Comparison(StrEnum):
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()

    @property
    def function(self) -> Callable[[Any, Any], Any]:
        function: Callable[[Any, Any], Any] = getattr(operator, self.value)
        return function

    @property
    def negated(self) -> Comparison:
        return Comparison(_NEGATIONS[self])

    def holds(self, difference: int) -> bool:
        """Whether `difference` compares so with zero."""
        return bool(self.function(difference, 0))


_NEGATIONS = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class Keyword(Enum):
    """An argument of an instruction, which the IR spells by its name."""

    __hash__ = object.__hash__  # Enum's is written in Python, and tracing hashes these often


class Engine(Keyword):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6

    def or_else(self, default: Engine) -> Engine:
        """This engine, unless the kernel left the choice open."""
        return default if self is Engine.unknown else self


SEQUENCERS = tuple(engine for engine in Engine if engine is not Engine.dma)
"""What an instruction may name if it needs no more of an engine than its sequencer."""


class ReduceCommand(Keyword):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class DescriptorMode(Keyword):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class OutOfBoundsMode(Keyword):
    error = 0
    skip = 1


class MatmulMode(Keyword):
    none = "none"
    double_row = "double_row"


class DmaEngine(Keyword):
    dma = 1
    gpsimd_dma = 2
