"""`nki-promote{transfer=T}`: a sum that goes to HBM and back for each term stays in SBUF.

```mlir
nki.for sequential %k = 0 to 8 {                nki.for sequential %m = 0 to 4 {
  nki.for sequential %m = 0 to 4 {                nki.dma_copy(dst = %kept, src = %out[%m])
    nki.dma_copy(dst = %a, src = %out[%m])        nki.for sequential %k = 0 to 8 {
    add(%b, %a, %k, %m)                    =>       nki.tensor_copy(dst = %a, src = %kept)
    nki.dma_copy(dst = %out[%m], src = %b)          add(%b, %a, %k, %m)
  }                                                 nki.tensor_copy(dst = %kept, src = %b)
}                                                 }
                                                  nki.dma_copy(dst = %out[%m], src = %kept)
```

This is register promotion, after the loop of the terms has gone innermost. A nest just ahead that
stores the first values is fused with it, and then hands them over on the chip.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.aliasing import Assumptions
from nki_dialect.analysis.effects import effects_of
from nki_dialect.analysis.loop_dependence import conflicts, most_trips
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.canonicalization.findings import may_be_reported
from nki_dialect.enums import Space
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import AllocOp, DmaCopyOp, ForOp, TensorCopyOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.memory import label_of
from nki_dialect.rewriting.rewriter import KernelRewriter
from nki_lowering.transforms.loops.base import require_movable, require_none, require_reorderable
from nki_lowering.transforms.loops.interchange import (
    growth_of_interchange,
    inner_loops,
    require_interchangeable,
)
from nki_lowering.transforms.loops.nests import (
    home_of,
    index_name,
    peel,
    promise_nothing,
    statements,
)
from nki_lowering.transforms.movement.block_for_reuse import jam
from nki_lowering.transforms.movement.fusing import SMALL, join_producers, slicing_for
from nki_lowering.transforms.movement.mirrors import is_plain_transfer
from nki_lowering.transforms.movement.windows import surely_runs
from nki_lowering.transforms.targeted import Memo, Ops, Plan, Refusal, TargetedPass, number


@dataclass(frozen=True)
class PromotePass(TargetedPass):
    name = "nki-promote"
    DONE: ClassVar = "promoted"

    transfer: int
    """The identifier of the store."""

    def target(self, ops: Ops) -> DmaCopyOp:
        return ops.find(self.transfer, DmaCopyOp)

    def planned(self, ops: Ops) -> Plan:
        trip = _RoundTrip(self.target(ops))
        loop, store = trip.loop, trip.store

        def towards_the_store(outer: ForOp) -> list[ForOp]:
            return [inner for inner in inner_loops(outer) if inner.is_ancestor(store)]

        assumptions = trip.assumptions
        for inner in towards_the_store(loop):
            assumptions = require_interchangeable(loop, inner, Memo())
            growth_of_interchange(loop, inner, most_trips(loop))

        def rewrite() -> None:
            around = set(ancestors(loop))
            jam(loop, most_trips(loop), towards_the_store)
            with contextlib.suppress(Refusal):
                _RoundTrip(store).promote()
                if loops := [op for op in ancestors(store) if op not in around]:
                    join_producers(slicing_for(loops[-1], SMALL)[0], SMALL)
                _erase_overwritten(store)

        summary = f"kept each part of `{trip.label}` in SBUF for the loop over {index_name(loop)}"
        return Plan(store, summary, rewrite, assumptions)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, DmaCopyOp) and not op.dst.type.on_chip:
            yield cls(number(op))


class _RoundTrip:
    """A load, and a store to the same place, which each iteration of a loop repeats."""

    def __init__(self, store: DmaCopyOp) -> None:
        self.store, self.assumptions = store, Assumptions()
        self.far, self.near = accesses(store)
        self.label = label_of(self.far.root)
        if self.far.view.on_chip or not is_plain_transfer(store):
            raise Refusal("it is no plain store")
        loads = [op for op in _plain_transfers_before(store) if self._is_undone_by(op)]
        if not loads:
            raise Refusal(f"nothing beside it loads that part of `{self.label}`")
        self.load, self.loop = loads[0], self._repeating_loop()
        require_reorderable(self.loop)
        if self.loop.is_ancestor(self.far.root.owner) or not surely_runs(store, self.loop):
            raise Refusal(f"not every iteration stores that part of `{self.label}`")
        effects = effects_of(self.loop)
        ours = [e for e in effects if e.op is store and e.store is self.far.root]
        others = (effect for effect in effects if effect.op not in (store, self.load))
        require_none(conflicts(ours, others, self.assumptions))

    def _is_undone_by(self, load: DmaCopyOp) -> bool:
        near, far = accesses(load)
        return _place(far) == _place(self.far) and near.view == self.near.view

    def _repeating_loop(self) -> ForOp:
        indices = {*self.far.offset.variables(), *self.far.member.variables()}
        loops = [op for op in ancestors(self.store) if isinstance(op, ForOp)]
        if indices <= {loop.index for loop in loops}:
            for loop in loops:
                if loop.index not in indices and (loop.trips() or 0) > 1:
                    return loop
        raise Refusal(f"no loop comes back to that part of `{self.label}`")

    def promote(self) -> None:
        load, store, loop = self.load, self.store, self.loop
        if home_of(store) is not loop.block:
            raise Refusal("the loop is not the innermost")
        peel(loop)
        kind = TensorType.of(self.near.view.shape, self.near.view.dtype, Space.SBUF)
        ahead = KernelRewriter.before(loop)
        # Only a tile that is just loaded and read can give way to one that was stored.
        first, kept = (ahead.insert(AllocOp.of(kind)).result for _ in range(2))
        first.name_hint, kept.name_hint = "first", "kept"
        KernelRewriter.before(load).insert(TensorCopyOp.of(dst=load.dst, src=kept))
        KernelRewriter.before(store).insert(TensorCopyOp.of(dst=kept, src=store.src))
        far = ahead.view(self.far)
        for transfer, sides in (load, (first, far)), (store, (far, kept)):
            KernelRewriter.before(transfer).update(transfer, dst=sides[0], src=sides[1])
        ahead.move(load, ahead.insertion_point)
        ahead.insert(TensorCopyOp.of(dst=kept, src=first))
        after = KernelRewriter.after(loop)
        after.move(store, after.insertion_point)
        promise_nothing(loop)
        self.assumptions.record()


def _place(far: Access) -> object:
    return far.root, far.member, far.offset, far.pattern, far.view.dtype


def _plain_transfers_before(op: Operation) -> list[DmaCopyOp]:
    body = statements(home_of(op))
    transfers = (one for one in body[: body.index(op)] if isinstance(one, DmaCopyOp))
    return list(filter(is_plain_transfer, transfers))


def _erase_overwritten(store: DmaCopyOp) -> None:
    """Dead store elimination, for what the fused nest stored to the same place."""
    body, place = statements(home_of(store)), _place(Access.to(store.dst))
    for earlier in _plain_transfers_before(store):
        if _place(Access.to(earlier.dst)) == place and not may_be_reported(earlier):
            written = [effect for effect in effects_of(earlier) if effect.use is Use.WRITE]
            for op in body[body.index(earlier) + 1 : body.index(store)]:
                require_movable(op)
                require_none(conflicts(written, effects_of(op)))
            KernelRewriter.before(earlier).erase_with_views(earlier)
