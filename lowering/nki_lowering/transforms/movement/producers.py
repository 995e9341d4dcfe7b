"""`nki-fuse-producers{loop=L}`: make each part of a large tensor just before a nest uses it.

```mlir
nki.for affine %i = 0 to 32 {                   nki.for affine %i = 0 to 32 {
  make(%a, %i)                                    make(%a, %i)
  nki.dma_copy(dst = %tmp[%i], src = %a)    =>    use(%a, %i)
}                                               }
nki.for affine %i = 0 to 32 {
  nki.dma_copy(dst = %b, src = %tmp[%i])
  use(%b, %i)
}
```

The tensor is in HBM, or is a list of tiles that would spill. The nests that write it are fused with
this one, along the loop that takes the longest steps through it. Then loads of what was just stored
are dropped, and lists shrink to what one iteration needs. All this is repeated within the new body.
At last, what is now made again and again is kept, where there is room.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.traversal import ancestors, root_of, written_roots
from nki_dialect.enums import Space
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops import ForOp
from nki_dialect.ops.memory import Allocation, label_of
from nki_lowering.transforms.loops.base import LoopPass
from nki_lowering.transforms.loops.keep import Keeper
from nki_lowering.transforms.loops.nests import function_of, home_of, instructions_in
from nki_lowering.transforms.movement.fusing import (
    SMALL,
    forward_stores,
    join_producers,
    large_inputs,
    slicing_for,
)
from nki_lowering.transforms.movement.mirrors import hbm_transfers
from nki_lowering.transforms.movement.recompute import plan_recomputing
from nki_lowering.transforms.movement.reload import is_crowding, plan_reloading
from nki_lowering.transforms.movement.skew import ends_of_gaps, plan_skew
from nki_lowering.transforms.movement.slicing import Slicing
from nki_lowering.transforms.targeted import Memo, Ops, Plan, Refusal, Role, number
from nki_lowering.utils.pressure import Pressure

_ROOM = 0.85
"""The share of SBUF that kept tiles may fill."""


@dataclass(frozen=True)
class FuseProducersPass(LoopPass):
    name = "nki-fuse-producers"
    DONE: ClassVar = "fused"
    ROLE: ClassVar = Role.ARRANGING

    largest: int = SMALL
    """A list of tiles with no more bytes in each partition is small enough."""
    overlap: bool = False
    """Whether to go on with `nki-reload` and `nki-recompute` for room, and then with `nki-skew`."""

    def planned(self, ops: Ops) -> Plan:
        slicing, tensor = slicing_for(loop := self.target(ops), self.largest)
        summary = f"made each part of `{label_of(tensor)}` just before it is used"
        if self.largest != SMALL:
            summary += f", with up to {self.largest} bytes"
        if self.overlap:
            summary += ", and made room for two iterations to overlap"
        return Plan(loop, summary, lambda: self._fuse(loop, slicing))

    def _fuse(self, consumer: ForOp, slicing: Slicing) -> None:
        function, last = function_of(consumer), instructions_in([consumer])[-1]
        loop = join_producers(slicing, self.largest)
        _keep_repeated(loop)
        forward_stores(home_of(loop))  # those of a ragged tail
        if self.overlap:
            _relieve(function)
            _skew_round(last)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, ForOp) and any(map(_crowds, large_inputs(op, SMALL))):
            written = (root for inner in instructions_in([op]) for root in written_roots(inner))
            if not any(map(_crowds, dict.fromkeys(written))):
                yield cls(number(op), overlap=True)
        if isinstance(op, ForOp) and any(large_inputs(op, SMALL)):
            yield cls(number(op))
            if any(tensor_type(tensor).on_chip for tensor in large_inputs(op, 2 * SMALL)):
                yield cls(number(op), 2 * SMALL)


def _crowds(tensor: SSAValue) -> bool:
    return isinstance(tensor.owner, Allocation) and is_crowding(tensor.owner)


def _skew_round(op: Operation) -> None:
    for loop in (outer for outer in ancestors(op) if isinstance(outer, ForOp)):
        for cut in ends_of_gaps(loop):
            with contextlib.suppress(Refusal):
                plan_skew(loop, cut, Memo()).carry_out()
                return


def _relieve(function: Operation) -> None:
    """A load costs less than a computation, so loaded tiles go first."""
    for load in [op for op in hbm_transfers(function) if op.dst.type.on_chip]:
        if load.parent is not None and _crowds(root_of(load.dst)):
            with contextlib.suppress(Refusal):
                plan_reloading(load).carry_out()
    for tile in [op for op in function.walk() if isinstance(op, Allocation)]:
        if function.is_ancestor(tile) and is_crowding(tile):
            with contextlib.suppress(Refusal):
                plan_recomputing(tile).carry_out()


def _keep_repeated(nest: ForOp) -> None:
    """Later tiles go first, since keeping one makes those that it is computed from needless."""
    tiles = [op for op in nest.walk() if isinstance(op, Allocation)]
    for tile in (tile for tile in reversed(tiles) if tile.tile.space is Space.SBUF):
        loops = [op for op in ancestors(tile, nest.parent) if isinstance(op, ForOp)]
        for loop in reversed(loops):
            with contextlib.suppress(Refusal):
                keeper, pressure = Keeper(loop, tile), Pressure(function_of(loop), Space.SBUF)
                if pressure.reserve(loop, keeper.growth[Space.SBUF], _ROOM):
                    keeper.plan().carry_out()
                    break
