"""Transfers."""

from __future__ import annotations

import numpy as np

from nki_dialect import ops
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.enums import OutOfBoundsMode
from nki_dialect.ops.dma import transposition
from nki_interpreter.memory import Array
from nki_interpreter.semantics.conversion import as_rows, bits, floats, move, put
from nki_interpreter.semantics.forms import Direct, Meaning, Move, meaning_of

_CACHED_BYTES = 1 << 17
"""Gathered rows pass through a temporary, which is quick while it stays in the cache."""


@meaning_of.register
def _copy(op: ops.DmaCopyOp, target: Target) -> Meaning:
    return Move("src")


@meaning_of.register
def _transpose(op: ops.DmaTransposeOp, target: Target) -> Meaning:
    return Move("src", transposition(len(op.src.type.shape)))


@meaning_of.register
def _compute(op: ops.DmaComputeOp, target: Target) -> Meaning:
    dtype = op.dst.type.dtype

    def run(dst: Array, left: Array, right: Array) -> None:
        put(dst, dtype, floats(left).reshape(-1) + floats(right).reshape(-1))

    return Direct(run)


def rows_in_bounds(
    op: ops.DmaGatherOp | ops.DmaScatterOp, rows: Array, used: int, count: int
) -> tuple[Array, Array]:
    """Which of the first `used` indices take part, and their rows."""
    indices = as_rows(rows).T.reshape(-1)[:used].astype(np.int64)
    inside = (indices >= 0) & (indices < count)
    if not inside.all() and op.oob_mode is OutOfBoundsMode.error:
        position = int(np.argmin(inside))
        message = (
            f"{op.name}: the index in partition {position % len(rows)} is out of bounds: "
            f"it may be from 0 to {count - 1}, found {indices[position]}"
        )
        raise RuleError(message, Code.OUT_OF_BOUNDS).at_op(op)
    return inside, indices[inside]


def _rows(array: Array, picked: Array) -> Array:
    """NumPy picks plain integers much faster than narrow floats."""
    rows: Array = bits(array)[picked]
    return rows.view(array.dtype)


@meaning_of.register
def _gather(op: ops.DmaGatherOp, target: Target) -> Meaning:
    shape, adds, transposes = op.gathered_shape, op.adds, op.transposes
    dtype, source_dtype = op.dst.type.dtype, op.src.type.dtype
    axes = transposition(len(shape)) if transposes else tuple(range(len(shape)))

    def run(dst: Array, src: Array, rows: Array) -> None:
        inside, picked = rows_in_bounds(op, rows, shape[0], len(src))
        if not picked.size:
            return
        if len(picked) == len(inside) and not adds:
            if dst.shape != shape or transposes or np.may_share_memory(dst, src):
                move(dst, dtype, _rows(src, picked).reshape(shape).transpose(axes), source_dtype)
                return
            count = max(1, _CACHED_BYTES // dst[0].nbytes)
            for some in (slice(first, first + count) for first in range(0, len(dst), count)):
                move(dst[some], dtype, _rows(src, picked[some]), source_dtype)
            return
        result = dst.copy()
        gathered = result.reshape([shape[axis] for axis in axes]).transpose(axes)
        part = gathered[inside]
        if adds:
            put(part, dtype, floats(part) + floats(src[picked]))
        else:
            move(part, dtype, src[picked], source_dtype)
        gathered[inside] = part
        dst[...] = result

    return Direct(run)


@meaning_of.register
def _scatter(op: ops.DmaScatterOp, target: Target) -> Meaning:
    adds, dtype, source_dtype = op.adds, op.dst.type.dtype, op.src.type.dtype

    def run(dst: Array, src: Array, rows: Array) -> None:
        inside, picked = rows_in_bounds(op, rows, rows.size, len(dst))
        if not picked.size:
            return
        keeps_bits = not adds and dtype is source_dtype and dst.dtype == src.dtype
        if keeps_bits and len(picked) == len(inside):
            words = bits(src).reshape(len(picked), *dst.shape[1:])
            bits(dst)[picked] = words.copy() if np.may_share_memory(dst, src) else words
            return
        values, part = src.reshape(len(inside), *dst.shape[1:])[inside], dst[picked]
        if op.in_turn and len(np.unique(picked)) < len(picked):
            for row, update in zip(picked, floats(values), strict=True):
                put(total := dst[row : row + 1], dtype, floats(total) + update)
            return
        if adds:
            put(part, dtype, floats(part) + floats(values))
        else:
            move(part, dtype, values, source_dtype)
        dst[picked] = part

    return Direct(run)
