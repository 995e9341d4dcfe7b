"""Attributes that change no result, but tell a pass, the checker or the estimate what was meant."""

from __future__ import annotations

from functools import lru_cache

from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i64
from xdsl.ir import Operation

CLASSIC = "nki.classic"
"""On a function whose `affine` loops promise that no value is carried round them."""
LOOP_REDUCE = "nki.loop_reduce"
"""On the instructions of a declared reduction, which may carry a value round any loop."""
STATIC = "nki.static"
"""On a branch that Python took while tracing, which is free, or on a folded `static_range`."""
ONE_PROGRAM = "nki.one_program"
"""On a function without a grid of its own, whose source would have done otherwise in one."""
REFUSED = "nki.refused"
"""On an illegal instruction that was reported, and is kept only so that checking can go on."""
REORDERED = "nki.reordered"
"""On a module whose engines need not run their instructions in program order."""
BROADCAST = "nki.broadcast"
"""On a shuffle that is one quadrant of the product of a column of ones with its row."""
AS_ACTIVATION = "nki.as_activation"
"""On a copy that a scalar engine without copies does as an `activation`. The IR keeps the bits."""
BROADCAST_TO = "nki.broadcast_to"
"""On a shuffle that the kernel did not spell out: it fills a tile with copies of one row."""
SPILL_HOME = "nki.home"
"""On a tile in SBUF that holds one for which PSUM, or its own partitions, had no room."""
RELOAD = "nki.reload"
"""On a load of an input that the kernel would have kept, had there been room."""

TILE_GROUP = "nki.tile_group"
"""A number, shared by the allocations that are one tile of the source in different iterations."""
LOOP_ID = "nki.loop_id"
"""A number, shared by nested loops that are one loop of the source."""


def mark(op: Operation, marker: str) -> None:
    op.attributes[marker] = UnitAttr()


def set_number(op: Operation, marker: str, number: int) -> None:
    op.attributes[marker] = _number(number)


def number_of(op: Operation, marker: str) -> int | None:
    stored = op.attributes.get(marker)
    return stored.value.data if isinstance(stored, IntegerAttr) else None


@lru_cache(maxsize=4096)
def _number(number: int) -> IntegerAttr:
    return IntegerAttr(number, i64)
