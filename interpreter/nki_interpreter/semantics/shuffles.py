"""Instructions that pick or reorder elements on the chip."""

from __future__ import annotations

import numpy as np

from nki_dialect import ops
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ops.instruction import Instruction
from nki_interpreter.memory import Array
from nki_interpreter.semantics.conversion import as_rows, bits, store
from nki_interpreter.semantics.forms import Direct, Meaning, meaning_of


def down_groups(array: Array, group: int) -> Array:
    """One row for each `group` of partitions, with the elements counted down the partitions."""
    rows = as_rows(array)
    return rows.reshape(-1, group, rows.shape[1]).swapaxes(1, 2).reshape(len(rows) // group, -1)


def _checked(op: Instruction, indices: Array, count: int) -> Array:
    outside = (indices < 0) | (indices >= count)
    if outside.any():
        message = (
            f"{op.name}: an index for partition {np.argwhere(outside)[0, 0]} is out of bounds: "
            f"it may be from 0 to {count - 1}, found {indices[outside][0]}"
        )
        raise RuleError(message, Code.OUT_OF_BOUNDS).at_op(op)
    return indices


def _gather(op: Instruction, dst: Array, source: Array, indices: Array) -> None:
    rows = as_rows(bits(source))
    picked = np.take_along_axis(rows, _checked(op, indices, rows.shape[1]), axis=1)
    bits(dst)[...] = picked.reshape(dst.shape)


def _shared_indices(index: Array, group: int, count: int) -> Array:
    return down_groups(index, group)[:, :count].astype(np.int64).repeat(group, axis=0)


@meaning_of.register
def _copy_predicated(op: ops.CopyPredicatedOp, target: Target) -> Meaning:
    holds, dtype = np.equal if op.reverse_pred else np.not_equal, op.dst.type.dtype

    def run(dst: Array, src: Array | float, predicate: Array) -> None:
        values = src.reshape(dst.shape) if isinstance(src, np.ndarray) else np.empty(1, dtype)
        if not isinstance(src, np.ndarray):
            store(values, dtype, np.array([src]))
        np.copyto(bits(dst), bits(values), where=holds(predicate, 0).reshape(dst.shape))

    return Direct(run)


@meaning_of.register
def _stream_shuffle(op: ops.StreamShuffleOp, target: Target) -> Meaning:
    sources = op.sources()
    written, read = np.array(list(sources), int), np.array(list(sources.values()), int)

    def run(dst: Array, src: Array) -> None:
        bits(dst)[written] = bits(src)[read].reshape(len(read), *dst.shape[1:])

    is_whole = len(sources) == op.dst.type.rows
    return Direct(run, takes_rows=tuple(sources.values()) if is_whole else ())


@meaning_of.register
def _n_gather(op: ops.GatherOp, target: Target) -> Meaning:
    def run(dst: Array, data: Array, index: Array) -> None:
        _gather(op, dst, data, as_rows(index))

    return Direct(run)


@meaning_of.register
def _local_gather(op: ops.LocalGatherOp, target: Target) -> Meaning:
    count, run_of = op.index_count(target), np.arange(op.num_elem_per_idx)

    def run(dst: Array, src_buffer: Array, index: Array) -> None:
        starts = _shared_indices(index, target.gpsimd_partitions, count)
        _gather(op, dst, src_buffer, as_rows(starts[..., None] + run_of))

    return Direct(run)


@meaning_of.register
def _indirect_read(op: ops.IndirectReadOp, target: Target) -> Meaning:
    def run(dst: Array, src: Array, index: Array, group: int) -> None:
        _gather(op, dst, src, _shared_indices(index, group, dst[0].size))

    return Direct(run)


@meaning_of.register
def _indirect_write(op: ops.IndirectWriteOp, target: Target) -> Meaning:
    def run(dst: Array, src: Array, index: Array, group: int) -> None:
        result = as_rows(bits(dst)).copy()
        indices = _checked(op, _shared_indices(index, group, src[0].size), result.shape[1])
        np.put_along_axis(result, indices, as_rows(bits(src)), axis=1)
        bits(dst)[...] = result.reshape(dst.shape)

    return Direct(run)
