"""What a core has played and what it has skipped, noted as cheaply as can be."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from nki_dialect.enums import Engine
from nki_interpreter.timing.nodes import Footprint, TimedStep


class Reason(IntEnum):
    """What kept a step from starting earlier."""

    RESULT = auto()
    """Another step writes what it reads."""
    BUFFER = auto()
    """Another step still used the bytes that it overwrites."""
    SCALAR = auto()
    CORE = auto()
    QUEUE = auto()
    """It was ready, but its engine was at work."""
    GENERATOR = auto()
    """It was ready, but the descriptors of another transfer were being made."""
    PORT = auto()
    """It was ready, but another engine held a port."""


@dataclass(eq=False, slots=True)
class Event:
    """An execution of a step, and its position in the log."""

    number: int
    step: TimedStep


class Skipped(NamedTuple):
    """The events from `first` up to `last` stand for `times` as many that were not played."""

    first: int
    last: int
    times: float
    spans: dict[Engine, tuple[int, int]]
    """For each engine in the loop, the ticks from when to when it did the skipped work."""


class EventLog:
    def __init__(self) -> None:
        self.rows = array("d")
        """For each event: its step, when it was ready, why no earlier, the event that caused that,
        when its descriptors were made, and when it was done."""
        self.subjects: list[Footprint | None] = []
        """The operand that each waited for."""
        self.skips: list[Skipped] = []

    def __len__(self) -> int:
        return len(self.subjects)
