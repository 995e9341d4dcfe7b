"""Transfers between HBM and SBUF."""

from __future__ import annotations

from typing import ClassVar

from nki_dialect import dtypes
from nki_dialect.enums import HBM, SBUF, DescriptorMode, Engine, OutOfBoundsMode
from nki_dialect.ops import costs, rules
from nki_dialect.ops.fields import Choice, Integer, Tile, reads, updates, writes
from nki_dialect.ops.instruction import Cost, Instruction, instruction
from nki_dialect.targets import Target

_INDEX_DTYPES = (dtypes.int32, dtypes.uint32)


def _check_transfer(op: DmaCopyOp | DmaGatherOp | DmaScatterOp, target: Target) -> None:
    rules.convertible(op, "dst", "src")
    if op.priority is not None:
        rules.require(target.dma_priorities, f"{target.name} has no DMA priorities")
        rules.require(
            0 <= op.priority < target.dma_priorities,
            f"`priority` must be from 0 to {target.dma_priorities - 1}, found {op.priority}",
        )


@instruction
class DmaCopyOp(Instruction):
    """Copy elements in row-major order, converting through float32 if the dtypes differ."""

    name = "nki.dma_copy"
    ENGINE: ClassVar = Engine.dma

    dst = writes(SBUF + HBM)
    src = reads(SBUF + HBM)
    priority = Integer(optional=True)
    oob_mode = Choice(list(OutOfBoundsMode), OutOfBoundsMode.error)
    dge_mode = Choice(list(DescriptorMode), DescriptorMode.unknown)
    engine = Choice([Engine.unknown, Engine.sync, Engine.scalar], Engine.unknown)
    """Which sequencer asks the hardware for descriptors."""

    def cost(self, target: Target) -> Cost:
        return costs.transfer(target, self.dst, self.src)

    def check(self, target: Target) -> None:
        dst, src = self.dst.type, self.src.type
        rules.require(
            dst.size == src.size,
            f"`src` must have {dst.size} elements, like `dst` {dst.shape}, "
            f"found {src.size} in {src.shape}",
        )
        _check_transfer(self, target)
        if self.dge_mode is DescriptorMode.hwdge:
            rules.require(target.has_hardware_descriptors, f"{target.name} has no hwdge mode")
            rules.dtype_in(self, [dst.dtype], "src")
        else:
            rules.require(self.engine is Engine.unknown, "`engine` needs `dge_mode` hwdge")


def _check_rows(op: DmaGatherOp | DmaScatterOp, tile: Tile, table: Tile) -> None:
    rules.dtype_in(op, _INDEX_DTYPES, "rows")
    count = op.rows.type.rows
    rules.one_per_partition(op, count, "rows")
    rules.require(
        tile.type.size == count * table.type.row_elements,
        f"expected {count} rows of {table.type.row_elements} elements, found {tile.type.shape}",
    )


@instruction
class DmaGatherOp(Instruction):
    """`dst[p] = src[rows[p]]`, which is a `dma_copy` from a view with a `vector_offset`."""

    name = "nki.dma_gather"
    ENGINE: ClassVar = Engine.dma

    dst = updates(SBUF + HBM)
    src = reads(HBM)
    rows = reads(SBUF)
    priority = Integer(optional=True)
    oob_mode = Choice(list(OutOfBoundsMode), OutOfBoundsMode.error)

    def cost(self, target: Target) -> Cost:
        return costs.transfer(target, self.dst, self.src)

    def check(self, target: Target) -> None:
        _check_rows(self, self.dst, self.src)
        _check_transfer(self, target)


@instruction
class DmaScatterOp(Instruction):
    """`dst[rows[p]] = src[p]`, which is a `dma_copy` to a view with a `vector_offset`."""

    name = "nki.dma_scatter"
    ENGINE: ClassVar = Engine.dma

    dst = updates(HBM)
    src = reads(SBUF + HBM)
    rows = reads(SBUF)
    priority = Integer(optional=True)
    oob_mode = Choice(list(OutOfBoundsMode), OutOfBoundsMode.error)

    def cost(self, target: Target) -> Cost:
        return costs.transfer(target, self.src, self.dst)

    def check(self, target: Target) -> None:
        _check_rows(self, self.src, self.dst)
        _check_transfer(self, target)
