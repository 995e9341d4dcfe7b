"""`nki-stream{transfer=T factor=4}`: a panel that stays in SBUF passes through it in pieces.

```mlir
nki.dma_copy(dst = %panel, src = %w)          nki.for affine %m = 0 to 8 {
nki.for affine %m = 0 to 32 {                   nki.for affine %k = 0 to 40 {
  nki.for affine %k = 0 to 40 {         =>        nki.dma_copy(dst = %piece, src = %w[%k])
    use(%panel[%k], %m)                           nki.for affine %i = 0 to 4 {
  }                                                 use(%piece, %m * 4 + %i)
}                                                 }
```

It trades transfers for room. The loop that used the panel again and again runs `factor` iterations
side by side (unroll-and-jam), so that they share each piece, and each takes its own sums in PSUM.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.loop_dependence import most_trips
from nki_dialect.analysis.traversal import ancestors, root_of, users
from nki_dialect.ops import DmaCopyOp, ForOp
from nki_dialect.ops.memory import Allocation
from nki_lowering.transforms.loops.base import check_factor, even_strip
from nki_lowering.transforms.loops.interchange import (
    growth_of_interchange,
    inner_loops,
    require_interchangeable,
)
from nki_lowering.transforms.loops.split import require_splittable
from nki_lowering.transforms.movement.block_for_reuse import jam
from nki_lowering.transforms.movement.mirrors import Mirror, address_of
from nki_lowering.transforms.movement.reload import is_large, plan_reloading
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, Role, TargetedPass, number

_PIECE = 4096
"""The most bytes of each partition that one load takes."""
_FACTORS = 8, 4
"""All the banks of PSUM, and half of them."""


@dataclass(frozen=True)
class StreamPass(TargetedPass):
    name = "nki-stream"
    DONE: ClassVar = "streamed"
    ROLE: ClassVar = Role.ARRANGING

    transfer: int
    """The identifier of the load."""
    factor: int
    """How many iterations share a piece."""

    def target(self, ops: Ops) -> DmaCopyOp:
        return ops.find(self.transfer, DmaCopyOp)

    def planned(self, ops: Ops) -> Plan:
        mirror = ops.once(Mirror, load := self.target(ops))
        reloading, loop = ops.once(plan_reloading, load), _reusing_loop(mirror)
        check_factor(loop, self.factor)
        if self.factor != most_trips(loop):
            require_splittable(loop, self.factor)
        if not (inners := _reading_loops(mirror.near.root, loop)):
            raise Refusal(f"no inner loop goes through `{mirror.tile.label}`")
        assumptions = ops.once(require_interchangeable, loop, inners[0], ops)
        growth_of_interchange(loop, inners[0], self.factor)

        def rewrite() -> None:
            reloading.assumptions.record()
            jam(loop, self.factor, lambda outer: _reading_loops(mirror.near.root, outer))
            with contextlib.suppress(Refusal):
                plan_reloading(load, _PIECE, restage=False).carry_out()

        summary = f"loaded `{mirror.label}` in pieces, each for {self.factor} iterations at once"
        return Plan(load, summary, rewrite, assumptions)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if not isinstance(op, DmaCopyOp) or op.src.type.on_chip:
            return
        if isinstance(tile := root_of(op.dst).owner, Allocation) and is_large(tile):
            with contextlib.suppress(Refusal):
                trips = most_trips(_reusing_loop(Mirror(op)))
                factors = dict.fromkeys(even_strip(trips, most) for most in _FACTORS)
                yield from (cls(number(op), factor) for factor in factors)


def _reusing_loop(mirror: Mirror) -> ForOp:
    """The innermost loop round the first reader whose iterations all read the same."""
    op, access = mirror.operands[0]
    for loop in ancestors(op, mirror.tile.parent):
        if not isinstance(loop, ForOp) or address_of(access).depends_on(loop.index):
            continue
        if (loop.trips() or 0) > 1:
            return loop
    raise Refusal(f"no loop uses `{mirror.tile.label}` again")


def _reading_loops(panel: SSAValue, loop: ForOp) -> Sequence[ForOp]:
    return [inner for inner in inner_loops(loop) if any(map(inner.is_ancestor, users(panel)))]
