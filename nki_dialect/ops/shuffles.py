"""Instructions that pick or reorder elements on the chip, and keep their bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from xdsl.ir import SSAValue

from nki_dialect.chip.targets import TRN3, Target
from nki_dialect.enums import (
    ON_CHIP,
    SBUF,
    Engine,
)
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.markers import BROADCAST
from nki_dialect.ops import costs, rules
from nki_dialect.ops.fields import (
    Integer,
    Integers,
    Switch,
    Tile,
    reads,
    reads_or_number,
    updates,
    writes,
)
from nki_dialect.ops.flow import Flow
from nki_dialect.ops.instruction import (
    Cost,
    Instruction,
    Setting,
    instruction,
)
from nki_dialect.rulebook import engines, indirection
from nki_dialect.rulebook.rule import Objection

KEEP = 255
"""In a shuffle's mask, it leaves a partition as it is."""

_UNSIGNED = (dtypes.bool_, dtypes.uint8, dtypes.uint16, dtypes.uint32)
_GATHER_WIDTHS = (1, 2, 4, 8, 16, 32)


@instruction
class CopyPredicatedOp(Instruction):
    """Copy where `predicate` is not zero, and leave the rest of `dst` as it is."""

    name = "nki.tensor_copy_predicated"
    ENGINE: ClassVar = Engine.vector
    FLOW: ClassVar = Flow.CUSTOM
    INDIRECT: ClassVar = ("dst", "predicate")
    FREE_DIMENSIONS: ClassVar = 3

    dst = updates(ON_CHIP)
    src = reads_or_number(ON_CHIP, optional=False)
    predicate = reads(ON_CHIP)
    reverse_pred = Switch()

    def cost(self, target: Target) -> Cost:
        turns = costs.turns(self, target, *(u.value for u in self.tensors() if u.field != "dst"))
        return costs.streaming(self, target, turns * self.dst.type.row_elements)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "src", "predicate")
        rules.not_both_in_psum(self, "src", "predicate")
        rules.dtype_in(self, _UNSIGNED, "predicate")
        rules.dtype_in(self, [self.dst.type.dtype], "src")
        if not isinstance(self.src, SSAValue):
            rules.unpacked(self)

    def objections(self, setting: Setting) -> Iterator[Objection]:
        if self.reverse_pred and isinstance(self.src, SSAValue):
            yield Objection(engines.REVERSED_PREDICATE, "`reverse_pred` needs a number as `src`")


@instruction
class StreamShuffleOp(Instruction):
    """In each quadrant, partition `p` of `dst` gets partition `shuffle_mask[p]` of `src`."""

    name = "nki.nc_stream_shuffle"
    ENGINE: ClassVar = Engine.vector
    FLOW: ClassVar = Flow.CUSTOM

    dst = updates(ON_CHIP)
    src = reads(ON_CHIP)
    shuffle_mask = Integers()

    def sources(self) -> dict[int, int]:
        """The partition of `src` for each one of `dst` that is written."""
        mask = self.shuffle_mask
        picks = ((row, mask[row % len(mask)]) for row in range(self.dst.type.rows))
        return {row: row - row % len(mask) + pick for row, pick in picks if pick != KEEP}

    def sets(self, field: str, first_pass: Mapping[SSAValue, Expr]) -> bool:
        return KEEP not in self.shuffle_mask[: self.dst.type.rows]

    def runs_on(self, target: Target) -> Engine:
        return Engine.tensor if BROADCAST in self.attributes else self.ENGINE

    def cost(self, target: Target) -> Cost:
        if self.runs_on(target) is Engine.tensor:
            count = max(target.speeds.initiation_cycles, self.src.type.row_elements)
            passes = costs.array_passes(target, self.src, is_transpose=False)
            return costs.cycles(self, target, count * passes * target.quadrant / target.partitions)
        return costs.streaming(self, target, self.src.type.row_elements)

    def check(self, target: Target) -> None:
        src, mask, quadrant = self.src.type, self.shuffle_mask, target.quadrant
        rules.dtype_in(self, [src.dtype], "dst")
        rules.extent(self, self.dst.type.rows, src.row_elements, "dst")
        engines.SHUFFLE_MASK.require(
            len(mask) == quadrant and all(0 <= pick < quadrant or pick == KEEP for pick in mask),
            f"`shuffle_mask` must be {quadrant} numbers, each below {quadrant} or {KEEP}, "
            f"found {list(mask)}",
        )
        # `sources` lists every partition, and a view that is yet to be refused may claim billions.
        rows = self.dst.type.rows
        picks = ((row, pick) for row, pick in enumerate(mask[:rows]) if pick != KEEP)
        highest = ((rows - 1 - row) // quadrant * quadrant + pick for row, pick in picks)
        last = max(highest, default=0)
        engines.SHUFFLE_MASK.require(
            last < src.rows, f"`shuffle_mask` picks partition {last}, but `src` has {src.rows}"
        )


@instruction
class GatherOp(Instruction):
    """`dst[p, i] = data[p, index[p, i]]`, with the free dimensions flattened."""

    name = "nki.nc_n_gather"
    ENGINE: ClassVar = Engine.gpsimd
    FLOW: ClassVar = Flow.CUSTOM

    dst = writes(SBUF)
    data = reads(SBUF)
    index = reads(SBUF)

    def cost(self, target: Target) -> Cost:
        return costs.on_gpsimd(self, target, target.gpsimd_partitions * self.dst.type.row_elements)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "index")
        rules.extent(self, self.dst.type.rows, self.data.type.row_elements, "data")
        rules.dtype_in(self, [self.data.type.dtype], "dst")
        rules.dtype_in(self, [dtypes.uint32], "index")


@instruction
class LocalGatherOp(Instruction):
    """Gather runs of elements. A processor's partitions share indices, which count down them."""

    name = "nki.local_gather"
    ENGINE: ClassVar = Engine.gpsimd
    FLOW: ClassVar = Flow.CUSTOM

    dst = writes(SBUF)
    src_buffer = reads(SBUF)
    index = reads(SBUF)
    num_elem_per_idx = Integer(1)
    num_valid_indices = Integer(optional=True)
    """As in the vendor's own example, 0 also means all."""

    def index_count(self, target: Target) -> int:
        """How many indices each processor follows."""
        return self.num_valid_indices or self.index.type.row_elements * target.gpsimd_partitions

    def cost(self, target: Target) -> Cost:
        width, dst = self.num_elem_per_idx, self.dst.type
        rate = (28 + 4 * width) / (4 * width) / min(4 / dst.dtype.itemsize, width)
        return costs.on_gpsimd(self, target, dst.row_elements / rate)

    def check(self, target: Target) -> None:
        source, index = self.src_buffer.type, self.index.type
        rules.rows_in_multiples(self, target.gpsimd_partitions, "src_buffer")
        rules.extent(self, source.rows, index.row_elements, "index")
        rules.dtype_in(self, [source.dtype], "dst")
        rules.dtype_in(self, [dtypes.uint16], "index")
        width, count = self.num_elem_per_idx, self.index_count(target)
        engines.LOCAL_GATHER_SIZE.require(
            width in _GATHER_WIDTHS,
            f"`num_elem_per_idx` must be one of {_GATHER_WIDTHS}, found {width}",
        )
        most = min(target.local_gather_indices, index.row_elements * target.gpsimd_partitions)
        engines.LOCAL_GATHER_SIZE.require(
            0 < count <= most, f"it can follow 1 to {most} indices, found {count}"
        )
        rules.extent(self, source.rows, count * width, "dst")

    def objections(self, setting: Setting) -> Iterator[Objection]:
        if self.num_valid_indices is None:
            yield Objection(engines.LOCAL_GATHER_COUNT, "`num_valid_indices` is left out")


def _check_indirection(op: IndirectReadOp | IndirectWriteOp, dense: Tile, table: Tile) -> None:
    rows, count, index = table.type.rows, dense.type.row_elements, op.index.type
    rules.dtype_in(op, [op.src.type.dtype], "dst")
    rules.dtype_in(op, (dtypes.int16, dtypes.uint16, *dtypes.WORDS), "index")
    indirection.INDEX_SHAPE.require(
        dense.type.rows == index.rows == rows,
        f"every operand must have {rows} partitions, found {dense.type.shape} and {index.shape}",
    )
    rules.require(op.group > 0, f"`group` must be positive, found {op.group}")
    rules.rows_in_multiples(op, op.group, "index")
    most = index.row_elements * op.group
    indirection.INDEX_SHAPE.require(
        count <= most, f"`index` has {most} offsets for each group, but needs {count}"
    )


@instruction
class IndirectReadOp(Instruction):
    """`dst[p, i] = src[p, offset i]`. Each `group` of partitions has offsets that count down it."""

    name = "nki.indirect_read"
    ENGINE: ClassVar = Engine.vector
    SINCE: ClassVar = TRN3
    FLOW: ClassVar = Flow.CUSTOM

    dst = writes(ON_CHIP)
    src = reads(ON_CHIP)
    index = reads(SBUF)
    group = Integer()

    def cost(self, target: Target) -> Cost:
        return costs.streaming(self, target, self.dst.type.row_elements)

    def check(self, target: Target) -> None:
        _check_indirection(self, self.dst, self.src)


@instruction
class IndirectWriteOp(Instruction):
    """`dst[p, offset i] = src[p, i]`, with the offsets of `nki.indirect_read`."""

    name = "nki.indirect_write"
    ENGINE: ClassVar = Engine.vector
    SINCE: ClassVar = TRN3
    FLOW: ClassVar = Flow.CUSTOM

    dst = updates(ON_CHIP)
    src = reads(ON_CHIP)
    index = reads(SBUF)
    group = Integer()

    def cost(self, target: Target) -> Cost:
        return costs.streaming(self, target, self.src.type.row_elements)

    def check(self, target: Target) -> None:
        _check_indirection(self, self.src, self.dst)
