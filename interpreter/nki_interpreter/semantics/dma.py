"""Transfers."""

from __future__ import annotations

import numpy as np

from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.enums import OutOfBoundsMode
from nki_dialect.ops import DmaCopyOp, DmaGatherOp, DmaScatterOp
from nki_dialect.targets import Target
from nki_interpreter.memory import Array
from nki_interpreter.semantics.conversion import move
from nki_interpreter.semantics.forms import Direct, Meaning, Move, meaning_of


@meaning_of.register
def _copy(op: DmaCopyOp, target: Target) -> Meaning:
    return Move("src")


def _in_bounds(op: DmaGatherOp | DmaScatterOp, rows: Array, count: int) -> tuple[Array, Array]:
    """Which partitions take part, and their rows."""
    rows = rows.reshape(-1).astype(np.int64)
    inside = (rows >= 0) & (rows < count)
    if op.oob_mode is OutOfBoundsMode.error and not inside.all():
        partition = int(np.argmin(inside))
        message = (
            f"{op.name}: the index in partition {partition} is out of bounds: "
            f"it may be from 0 to {count - 1}, found {rows[partition]}"
        )
        raise RuleError(message, Code.OUT_OF_BOUNDS).at_op(op)
    return inside, rows[inside]


@meaning_of.register
def _gather(op: DmaGatherOp, target: Target) -> Meaning:
    def run(dst: Array, src: Array, rows: Array) -> None:
        inside, picked = _in_bounds(op, rows, len(src))
        result = dst.copy().reshape(len(inside), *src.shape[1:])
        converted = np.empty_like(result[inside])
        if converted.size:
            move(converted, op.dst.type.dtype, src[picked], op.src.type.dtype)
        result[inside] = converted
        dst[...] = result.reshape(dst.shape)

    return Direct(run)


@meaning_of.register
def _scatter(op: DmaScatterOp, target: Target) -> Meaning:
    def run(dst: Array, src: Array, rows: Array) -> None:
        inside, picked = _in_bounds(op, rows, len(dst))
        converted = np.empty((len(inside), *dst.shape[1:]), dst.dtype)
        move(converted, op.dst.type.dtype, src, op.src.type.dtype)
        dst[picked] = converted[inside]

    return Direct(run)
