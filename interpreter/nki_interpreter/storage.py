"""Which tensors may be read before they are written, and which tiles may see another's bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.coverage import read_before_written
from nki_dialect.analysis.liveness import Lifetime, lifetimes
from nki_dialect.diagnostics import KernelError
from nki_dialect.enums import Space
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.support.xdsl_internals import result_of, walk

_CELL_BYTES = 2048

_Extent = tuple[int, int, int, int]
"""The first partition and the end of them, and the first byte and the end of them."""


class StorageAnalysis:
    """A tile that is neither exposed nor disturbed holds only what the program put there."""

    def __init__(self, function: FuncOp) -> None:
        self.function, self.accesses = function, accesses_in(function)
        self.results = next(reversed(self.accesses.values()))
        self.returned = {access.root for access in self.results}
        self.exposed = read_before_written(function, self.accesses)
        self.disturbed = disturbed_tiles(function, self.exposed)


def accesses_in(function: FuncOp) -> dict[Operation, list[Access]]:
    """Those of each instruction, and of the return."""
    found: dict[Operation, list[Access]] = {}
    for op in walk(function):
        if isinstance(op, Instruction):
            found[op] = list(accesses(op))
        elif isinstance(op, ReturnOp):
            found[op] = list(map(Access.to, op.operands))
    return found


def disturbed_tiles(function: FuncOp, exposed: set[SSAValue]) -> set[SSAValue]:
    """The placed tiles that may see another's bytes, and those whose bytes they may see."""
    try:
        placed = [tile for tile in lifetimes(function, exposed) if tile.address is not None]
    except KernelError:  # an address follows a run-time value, and so may be anywhere
        return {op.results[0] for op in function.walk() if is_placed(op)}
    pinned = (op for op in {tile.op for tile in placed} if op.placement is Placement.PINNED)
    overlapping = map(result_of, set(_overlapping(placed)))
    return exposed.intersection(map(result_of, pinned)).union(overlapping)


def is_placed(op: Operation) -> bool:
    return isinstance(op, Allocation) and op.placement is not None


def _overlapping(tiles: Sequence[Lifetime]) -> Iterator[Allocation]:
    """Those that share a byte with another while both are live.

    Of the tiles with one extent, only the one that dies last matters: if two were live together,
    both have been found already. So a birth looks at a few extents, however many tiles are live.
    """
    kinds = {tile.op: tile.op.tile for tile in tiles}
    spans = sorted(((span, tile) for tile in tiles for span in tile.spans), key=lambda s: s[0])
    cells: dict[tuple[bool, int], dict[_Extent, tuple[int, Allocation]]] = defaultdict(dict)
    for (start, end), tile in spans:
        assert tile.address is not None
        (top, left), kind = tile.address, kinds[tile.op]
        bottom, right = top + kind.rows, left + kind.row_bytes
        extent = top, bottom, left, right
        for number in range(left // _CELL_BYTES, (right - 1) // _CELL_BYTES + 1):
            cell = cells[kind.space is Space.PSUM, number]
            for other, (death, op) in list(cell.items()):
                if death < start:
                    del cell[other]
                elif left < other[3] and other[2] < right and top < other[1] and other[0] < bottom:
                    yield from (op, tile.op)
            if extent not in cell or cell[extent][0] < end:
                cell[extent] = end, tile.op
