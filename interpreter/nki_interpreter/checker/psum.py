"""What the tensor engine may write in PSUM, and what it may add to.

    total = nl.ndarray(..., buffer=nl.psum)     allocated one loop too far out
    for n in ...:
        for k in ...:
            nisa.nc_matmul(total, ...)          so this adds to the last tile's sum
        nl.store(out[n], nl.copy(total))

A first run notes each read of a sum that a matmul then continues. If there are any, a second run
marks what they read, and reports it only where it reaches an output. A kernel that says itself
where its sums start is taken to mean it.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access, reach
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import note_at
from nki_dialect.ops.instruction import Instruction
from nki_dialect.rulebook import results
from nki_interpreter.checker.log import Log, distinct, place_of
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.engines import Call
from nki_interpreter.stepping.nest import Position

_MATMULS = ops.MatmulOp | ops.MatmulMxOp


def open_sums(instructions: Iterable[Operation]) -> set[SSAValue]:
    """The tiles of matmuls of which none says that it starts a sum."""
    matmuls = [op for op in instructions if isinstance(op, _MATMULS)]
    starting = (op for op in matmuls if op.accumulate is not None and not _always_adds(op))
    return {Access.to(op.dst).root for op in matmuls} - {Access.to(op.dst).root for op in starting}


def _always_adds(op: ops.MatmulOp | ops.MatmulMxOp) -> bool:
    return op.accumulate is not None and (op.accumulate.value or 0) > 0


def stamp_read(touch: Touch, number: int) -> None:
    touch.shadow.sums_read = touch.shadow.sums_read or touch.shadow.blank()
    touch.shadow.sums_read.write(touch.window, number)


def earlier_reads(dst: Touch) -> list[int]:
    """When the elements that a matmul adds to were read, since they were last written."""
    stamps = dst.shadow.sums_read
    if stamps is None or not stamps.highest(dst.window):
        return []
    if stamps.cells is None:
        return [stamps.uniform]
    return [int(stamp) for stamp in np.unique(stamps.read(dst.window)) if stamp]


def check_bank(call: Call, dst: Touch, target: Target, log: Log, position: Position) -> None:
    """A tile without an address will start where a bank does."""
    access, bank = call.decoded.operands["dst"].access, target.psum_bank_bytes
    start, itemsize = dst.tile.address[1] if dst.tile.address else 0, access.view.dtype.itemsize
    offset = call.given["dst"].offset
    first, last = (start + (offset + end) * itemsize for end in reach(access.pattern[1:]))
    if first // bank != last // bank:
        op = call.decoded.op
        message = (
            f"{op.name} writes bytes {first} to {last + itemsize} of each partition, "
            f"but a PSUM bank ends at {(first // bank + 1) * bank}"
        )
        log.report_breach(
            results.ONE_BANK, op, message, dst.tile.label, position, [place_of(dst.tile)]
        )


def foreign_writers(dst: Touch, log: Log) -> list[Operation]:
    """The instructions other than matmuls that wrote what a matmul adds to."""
    foreign = dst.shadow.foreign
    if foreign is None or not foreign.highest(dst.window):
        return []
    return [log.psum_writers[mark - 1] for mark in distinct(foreign.read(dst.window))]


def writes_zeros(op: Operation) -> bool:
    return isinstance(op, ops.MemsetOp) and op.value == 0


def object_to_zeros(
    op: Instruction, dst: Touch, memset: Operation, log: Log, position: Position
) -> None:
    """Kernels that ran on the chip start so, but none with an explicit `accumulate`."""
    if isinstance(op, _MATMULS) and op.accumulate is not None:
        message = f"{op.name} adds onto zeros in `{dst.tile.label}` that no matmul wrote"
        note = note_at(memset, f"{memset.name} wrote them here")
        log.report_breach(results.SUM_ONTO_ZEROS, op, message, dst.tile.label, position, [note])
