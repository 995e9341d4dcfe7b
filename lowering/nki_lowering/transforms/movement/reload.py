"""`nki-reload{transfer=T}`: what is loaded whole and does not fit is loaded where it is used.

```mlir
nki.dma_copy(dst = %all, src = %v)            nki.for affine %h = 0 to 8 {
nki.for affine %h = 0 to 8 {                    nki.dma_copy(dst = %all, src = %v[%h])
  nki.for affine %i = 0 to 32 {         =>      nki.for affine %i = 0 to 32 { use(%all, %i) }
    use(%all[%h], %i)                         }
  }
}
```

It undoes staging. Each reader gets a load of its own, which leaves as many loops as it can without
passing `largest`, and more where there is room. A spill would store the tile first, and bring it
back for each instruction.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.aliasing import Assumptions
from nki_dialect.analysis.traversal import ancestors, root_of, writers
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Space
from nki_dialect.ir.affine import ZERO
from nki_dialect.ir.markers import TILE_GROUP
from nki_dialect.ir.types import TensorType, member_count
from nki_dialect.ops import AllocOp, DmaCopyOp, ForOp
from nki_dialect.ops.memory import Allocation
from nki_dialect.remarks import line_of
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_lowering.transforms.loops.base import require_movable, require_undirected
from nki_lowering.transforms.loops.keep import erase_idle
from nki_lowering.transforms.loops.keep.inputs import require_unchanged
from nki_lowering.transforms.loops.nests import (
    function_of,
    home_of,
    in_place_of,
    nest_of,
    statements,
)
from nki_lowering.transforms.movement.mirrors import Mirror, Operand, address_of
from nki_lowering.transforms.movement.stage import stage
from nki_lowering.transforms.movement.staging import Staging
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, Role, TargetedPass, number
from nki_lowering.utils.pressure import Pressure

_LARGEST = 16_384


@dataclass(frozen=True)
class ReloadPass(TargetedPass):
    name = "nki-reload"
    DONE: ClassVar = "reloaded"
    ROLE: ClassVar = Role.ARRANGING

    transfer: int
    """The identifier of the load."""
    largest: int = _LARGEST
    """The most bytes of each partition that a new load may take."""

    def target(self, ops: Ops) -> DmaCopyOp:
        return ops.find(self.transfer, DmaCopyOp)

    def planned(self, ops: Ops) -> Plan:
        return plan_reloading(self.target(ops), self.largest)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, DmaCopyOp) and not op.src.type.on_chip:
            tile = root_of(op.dst).owner
            if isinstance(tile, Allocation) and is_crowding(tile):
                yield cls(number(op))


def plan_reloading(load: DmaCopyOp, largest: int = _LARGEST, *, restage: bool = True) -> Plan:
    mirror, assumptions = Mirror(load), Assumptions()
    if not mirror.is_load or writers(mirror.near.root) != [load]:
        raise Refusal(f"`{mirror.tile.label}` is not just loaded and then read")
    body = statements(home_of(mirror.top))
    using = [top for top in body if any(top.is_ancestor(op) for op, _ in mirror.operands)]
    for statement in body[body.index(mirror.top) : body.index(using[-1]) + 1]:
        require_undirected(statement.walk())
        require_movable(statement)
        require_unchanged([load], statement, assumptions, whole=True)
    parts = [(operand, _in_hbm(mirror, operand)) for operand in mirror.operands]

    def rewrite() -> None:
        loads = [_load_for(mirror, operand, far) for operand, far in parts]
        regions = list(ancestors(load))
        KernelRewriter.before(load).erase_with_views(load)
        KernelRewriter.before(mirror.tile).erase_if_unused(mirror.tile)
        erase_idle(regions)
        for nest in dict.fromkeys(map(nest_of, using)):
            with in_place_of([nest]) as raised:
                # The window of one may serve others.
                for new in filter(nest.is_ancestor, loads):
                    _raise(new, largest)
            if restage:
                stage(raised)

    summary = f"loaded `{mirror.label}` in parts of up to {largest} bytes, near their use"
    return Plan(load, summary, rewrite, assumptions)


def is_large(tile: Allocation) -> bool:
    nbytes = tile.tile.row_bytes * member_count(tile.results[0])
    return tile.tile.space is Space.SBUF and 4 * nbytes > target_of(tile).sbuf_bytes


def is_crowding(tile: Allocation) -> bool:
    """Whether it is large, and SBUF overflows while it lives."""
    if not is_large(tile):
        return False
    pressure = Pressure(function_of(tile), Space.SBUF)
    life = pressure.live_ranges.lives.get(tile)
    return life is not None and not pressure.reserve(life, 0)


def _in_hbm(mirror: Mirror, operand: Operand) -> Access:
    op, access = operand
    placed = mirror.layout.translate(address_of(access) - mirror.home, access.pattern[1:])
    if placed is None or access.partition != ZERO:
        raise Refusal(f"no one transfer gives `{access.field}` of {line_of(op)}")
    view = TensorType.of(access.view.shape, mirror.far.view.dtype, mirror.far.view.space)
    strides = mirror.row_stride, *placed.strides
    return replace(mirror.far, offset=mirror.origin + placed.offset, view=view, strides=strides)


def _load_for(mirror: Mirror, operand: Operand, far: Access) -> DmaCopyOp:
    op, access = operand
    rewriter = KernelRewriter(InsertPoint.before(op), mirror.transfer)
    tile = rewriter.insert(modelled_on(AllocOp.of(access.view), mirror.tile))
    tile.attributes.pop(TILE_GROUP, None)
    sides = {"dst": tile.result, "src": rewriter.view(far)}
    load = modelled_on(DmaCopyOp.of(**(mirror.transfer.arguments() | sides)), mirror.transfer)
    rewriter.insert(load)
    rewriter.update(op, **{access.field: tile.result})
    return load


def _raise(load: DmaCopyOp, largest: int) -> None:
    for loop in reversed([op for op in ancestors(load) if isinstance(op, ForOp)]):
        with contextlib.suppress(Refusal):
            if (staging := Staging(Mirror(load), loop)).window.tile.row_bytes <= largest:
                staging.with_tails().carry_out()
                return
