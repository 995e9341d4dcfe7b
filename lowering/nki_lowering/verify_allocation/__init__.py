"""`nki-verify-allocation`: show that each read finds the value that it had before placement.

It reads only the placed program, and shares no liveness code with the allocator. `tiles` finds
the tiles that share bytes within one stretch of the text. For each of those, `watch` follows its
bytes through an abstract execution (`replay`) of the instructions that can reach them.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from nki_dialect.enums import ON_CHIP
from nki_lowering.verify_allocation.addresses import check_placement
from nki_lowering.verify_allocation.peak import live_peak
from nki_lowering.verify_allocation.search import clobbers
from nki_lowering.verify_allocation.tiles import survey

__all__ = ["VerifyAllocationPass", "live_peak"]


@dataclass(frozen=True)
class VerifyAllocationPass(ModulePass):
    """Refuse a program in which a tile is not placed legally, or loses bytes that are read later.

    Pinned tiles that overlap each other are what the kernel asked for, and pass.
    """

    name = "nki-verify-allocation"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.walk():
            if isinstance(function, FuncOp) and function.body.blocks:
                _verify(function)


def _verify(function: FuncOp) -> None:
    tiles = survey(function)
    for tile in tiles:
        check_placement(tile)
    found = [
        clobber
        for space in ON_CHIP
        for clobber in clobbers([tile for tile in tiles if tile.users and tile.type.space is space])
    ]
    if found:
        # Two tiles that overlap often accuse each other. A write explains more than a read.
        raise min(found, key=lambda c: (not c.culprit.writes, c.read.position)).error()
