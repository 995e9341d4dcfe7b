"""A tile that a transfer fills or stores, seen as another name for a part of HBM.

```mlir
nki.for affine %k = 0 to 8 { nki.dma_copy(dst = %tiles[%k], src = %w[%k * 4096 + %n * 512]) }
nki.nc_matmul(moving = %tiles[3], ...)      // reads %w[3 * 4096 + %n * 512]
```

Any other tile that holds this part can then take its place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.analysis.traversal import users
from nki_dialect.enums import OutOfBoundsMode, Space
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops import DmaCopyOp, ForOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, label_of
from nki_dialect.ops.streams import streams_of
from nki_lowering.transforms.loops.base import require_plain, require_undirected
from nki_lowering.transforms.loops.expansion import require_expandable
from nki_lowering.transforms.loops.nests import flat_ops, home_of
from nki_lowering.transforms.movement.layouts import Axis, Layout, is_nested
from nki_lowering.transforms.targeted import Refusal


class Operand(NamedTuple):
    op: Instruction
    access: Access


def address_of(access: Access) -> Expr:
    """Within a partition, as if the members of a family lay side by side."""
    return access.member * tensor_type(access.root).row_elements + access.offset


def operands_on(tile: Allocation) -> list[Operand]:
    """The tile must be expandable."""
    root = tile.results[0]
    ops = (op for op in dict.fromkeys(users(root)) if isinstance(op, Instruction))
    return [Operand(op, access) for op in ops for access in accesses(op) if access.root is root]


def hbm_transfers(op: Operation) -> Iterator[DmaCopyOp]:
    for inner in op.walk():
        if isinstance(inner, DmaCopyOp) and inner.dst.type.on_chip != inner.src.type.on_chip:
            yield inner


def is_plain_transfer(transfer: DmaCopyOp) -> bool:
    """Whether it only moves a tile's bits, between HBM and the first partitions of SBUF."""
    dst, src = accesses(transfer)
    near, far = (dst, src) if dst.view.on_chip else (src, dst)
    is_a_copy = dst.use is Use.WRITE and transfer.oob_mode is OutOfBoundsMode.error
    is_placed = near.view.space is Space.SBUF and near.partition == ZERO and not far.view.on_chip
    return is_a_copy and is_placed and near.view.dtype is far.view.dtype


class Mirror:
    """Raises a `Refusal` unless the tile could do without storage of its own."""

    def __init__(self, transfer: DmaCopyOp) -> None:
        self.transfer, self.is_load = transfer, transfer.dst.type.on_chip
        dst, src = accesses(transfer)
        self.near, self.far = (dst, src) if self.is_load else (src, dst)
        tile = self.near.root.owner
        if self.near.view.space is not Space.SBUF or self.far.view.on_chip:
            raise Refusal("it is no transfer between HBM and SBUF")
        assert isinstance(tile, Allocation)
        self.tile, self.label = tile, label_of(self.far.root)
        require_expandable(tile)
        require_undirected([transfer])
        is_static = all(isinstance(v.owner, Block) for v in self.far.offset.variables())
        if not is_static or transfer.oob_mode is not OutOfBoundsMode.error:
            raise Refusal(f"only a run can tell which part of `{self.label}` it is")
        others = [operand for operand in operands_on(tile) if operand.op is not transfer]
        if any(a.view.dtype is not tile.tile.dtype for _, a in (*others, (transfer, self.near))):
            raise Refusal(f"`{tile.label}` is viewed in another dtype")
        self.rows = self.near.view.rows
        self.row_stride, axes = _paired(self.near.pattern, self.far.pattern)
        self.top: Operation = transfer
        """The transfer, or the loop in which it moves the tile piece by piece."""
        self.home, self.origin = address_of(self.near), self.far.offset
        """Where the first element lies in the tile, and where in HBM."""
        while isinstance(loop := self.top.parent_op(), ForOp) and not loop.is_ancestor(tile):
            if any(loop.is_ancestor(op) for op, _ in others):
                break
            axes.append(self._piece_by_piece(loop))
        self.layout = Layout.of(axes)
        if self.near.partition != ZERO or not is_nested(self.layout.source_pattern):
            raise Refusal(f"`{tile.label}` is not moved in order")
        self.operands = self._readers(others) if self.is_load else self._makers(others)
        """Those that mean the mirrored data."""
        ranges = Ranges()
        if any(ranges.of(a.partition)[1] + a.view.rows > self.rows for _, a in self.operands):
            raise Refusal(f"some partitions of `{tile.label}` are used and not moved")

    @property
    def own_operand(self) -> Operand:
        return Operand(self.transfer, self.near)

    def _piece_by_piece(self, loop: ForOp) -> Axis:
        require_plain(loop)
        trips, slopes = loop.trips(), (self.home.slope(loop.index), self.origin.slope(loop.index))
        if trips is None or slopes[0] is None or slopes[1] is None:
            raise Refusal(f"the pieces of `{self.tile.label}` are not evenly spaced")
        first = {loop.index: ZERO}
        self.top, self.home = loop, self.home.substitute(first)
        self.origin = self.origin.substitute(first)
        return Axis(trips, slopes[0], slopes[1])

    def _later_statements(self) -> list[Operation]:
        ops = list(flat_ops(home_of(self.top)))
        return ops[ops.index(self.top) + 1 :]

    def _readers(self, others: list[Operand]) -> list[Operand]:
        """All that read the loaded data, which must not be changed in part."""
        found: list[Operand] = []
        for statement in self._later_statements():
            inside = [operand for operand in others if statement.is_ancestor(operand.op)]
            found += [operand for operand in inside if operand.access.use is Use.READ]
            if written := [access for _, access in inside if access.use is not Use.READ]:
                if self._is_overwritten(statement, written):
                    return found
                break
        if len(found) < len(others) or not found:
            raise Refusal(f"`{self.tile.label}` is not just loaded and then read")
        return found

    def _is_overwritten(self, op: Operation, written: list[Access]) -> bool:
        if self.top is not self.transfer or not isinstance(op, Instruction) or not streams_of(op):
            return False
        may_skip = isinstance(op, DmaCopyOp) and op.oob_mode is not OutOfBoundsMode.error
        return not may_skip and [a.footprint() for a in written] == [self.near.footprint()]

    def _makers(self, others: list[Operand]) -> list[Operand]:
        """All uses of a stored tile, which must be new each time and final when it is stored."""
        later = self._later_statements()
        writers = [op for op, access in others if access.use is not Use.READ]
        is_changed = any(statement.is_ancestor(op) for statement in later for op in writers)
        if is_changed or home_of(self.tile) is not home_of(self.top):
            raise Refusal(f"`{self.tile.label}` is not just made and then stored")
        return others


def _paired(near: Pattern, far: Pattern) -> tuple[int, list[Axis]]:
    """How far apart the partitions lie in HBM, and the axes that the two sides have in common."""
    theirs: list[tuple[int, int]] = []
    for stride, size in (dimension for dimension in far if dimension[1] > 1):
        adjoins = theirs and theirs[-1][0] == stride * size
        theirs.append((stride, size * theirs.pop()[1] if adjoins else size))
    axes = []
    for stride, size in reversed(near[1:]):
        while size > 1:
            step, length = theirs.pop()
            common = min(size, length)
            if size % common or length % common:
                raise Refusal("the two sides of the transfer have no shape in common")
            axes.append(Axis(common, stride, step))
            stride, size = stride * common, size // common
            theirs += [(step * common, length // common)] if length > common else []
    if len(theirs) > 1:
        raise Refusal("the partitions are not evenly spaced in HBM")
    return (theirs[0][0] if theirs else 0), axes
