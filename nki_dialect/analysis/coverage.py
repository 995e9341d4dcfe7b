"""Which tensors are certain to be written before they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, SSAValue

from nki_dialect.affine import ZERO, Expr
from nki_dialect.analysis.access import Access, Footprint, accesses
from nki_dialect.ops import ForOp, IfOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.types import member_count, tensor_type


def read_before_written(function: FuncOp) -> set[SSAValue]:
    """The tensors of which some instruction, or the caller, may read a byte that none wrote."""
    scan = _Scan()
    scan.block(function.body.block)
    return scan.exposed


class _Scan:
    def __init__(self) -> None:
        self.exposed: set[SSAValue] = set()
        self.written: dict[SSAValue, set[Footprint]] = defaultdict(set)
        self.journal: list[tuple[SSAValue, Footprint]] = []
        self.first_pass: dict[SSAValue, Expr] = {}

    def block(self, block: Block) -> None:
        for op in block.ops:
            match op:
                case Instruction():
                    self.instruction(op)
                case ReturnOp():
                    for value in op.operands:
                        self.read(Access.to(value))
                case ForOp():
                    self.loop(op)
                case IfOp():
                    for region in op.regions:
                        for branch in region.blocks:
                            self.tentatively(branch)
                case _:
                    for region in op.regions:
                        self.block(region.block)

    def instruction(self, op: Instruction) -> None:
        operands = list(accesses(op))
        for access in operands:
            sets = Use.WRITE in access.use and op.sets(access.field, self.first_pass)
            if Use.READ in access.use and not sets:
                self.read(access)
        for access in operands:
            if Use.WRITE in access.use:
                self.write(access.root, access.footprint())

    def loop(self, loop: ForOp) -> None:
        lower, trips = loop.bounds()[0], loop.trips()
        self.first_pass[loop.index] = lower
        inside = self.tentatively(loop.block)
        del self.first_pass[loop.index]
        for root, footprint in inside:
            slope = footprint.start.slope(loop.index)
            if trips and slope is not None:
                start = footprint.start.substitute({loop.index: lower})
                swept = Footprint.of(start, [*footprint.dimensions, (slope * loop.step, trips)])
                self.write(root, swept)

    def tentatively(self, block: Block) -> list[tuple[SSAValue, Footprint]]:
        """Scan a block that may not run, and take back its writes."""
        mark = len(self.journal)
        self.block(block)
        undone = self.journal[mark:]
        del self.journal[mark:]
        for root, footprint in undone:
            self.written[root].remove(footprint)
        return undone

    def write(self, root: SSAValue, footprint: Footprint) -> None:
        if footprint not in self.written[root]:
            self.written[root].add(footprint)
            self.journal.append((root, footprint))

    def read(self, access: Access) -> None:
        root, written = access.root, self.written[access.root]
        if root in self.exposed:
            return
        tile, members = tensor_type(root), member_count(root)
        whole = Footprint.of(ZERO, [(1, tile.nbytes * members)])
        member = Footprint.of(access.member * tile.nbytes, [(1, tile.nbytes)])
        if whole in written or member in written or access.footprint() in written:
            return
        if _tile_a_rectangle(written, tile.rows * members, tile.row_bytes):
            self.write(root, whole)
        else:
            self.exposed.add(root)


def _tile_a_rectangle(pieces: Iterable[Footprint], rows: int, row_bytes: int) -> bool:
    """Whether runs of bytes, or strips of whole columns, leave no gap."""
    runs, strips = [], []
    for piece in pieces:
        start, dimensions = piece.start.value, list(piece.dimensions)
        width = dimensions.pop(0)[1] if dimensions and dimensions[0][0] == 1 else 1
        if start is not None and not dimensions:
            runs.append((start, start + width))
        elif start is not None and dimensions == [(row_bytes, rows)]:
            strips.append((start, start + width))
    return _reach(runs) >= rows * row_bytes or _reach(strips) >= row_bytes


def _reach(spans: list[tuple[int, int]]) -> int:
    """How far from zero the spans extend without a gap."""
    reached = 0
    for start, end in sorted(spans):
        if start <= reached:
            reached = max(reached, end)
    return reached
