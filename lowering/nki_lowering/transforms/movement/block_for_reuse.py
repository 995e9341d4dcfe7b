"""`nki-block-for-reuse{loop=L inner=J panel=3}`: block a nest, and stage it.

```mlir
nki.for affine %m = 0 to 24 {                 nki.for affine %n = 0 to 2 {
  nki.for affine %n = 0 to 6 {                  load(%b, %right[%n * 3 : %n * 3 + 3])
    load(%a, %left[%m])                 =>      nki.for affine %m = 0 to 24 {
    load(%b, %right[%n])                          load(%a, %left[%m])
    use(%a, %b)                                   nki.for affine %j = 0 to 3 { use(%a, %b[%j]) }
```

It is for what a loop loads again and SBUF cannot hold whole. With `panel`, so many iterations of
the inner loop go outside, and their part stays. With `factor`, so many of the outer loop go inside
(unroll-and-jam), and share each load. At `depth` 2 they go into a sum's loop too, and take a bank
of PSUM each. Every sum keeps its order.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation

from nki_dialect.analysis.loop_dependence import most_trips
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Space
from nki_dialect.ops import ForOp
from nki_lowering.transforms.loops.base import LoopPass, check_factor, even_strip
from nki_lowering.transforms.loops.block import BlockPass
from nki_lowering.transforms.loops.distribute import local_tiles
from nki_lowering.transforms.loops.expansion import family_bytes
from nki_lowering.transforms.loops.interchange import (
    growth_of_interchange,
    inner_loops,
    interchange,
    require_interchangeable,
)
from nki_lowering.transforms.loops.nests import in_place_of, index_name, with_tail
from nki_lowering.transforms.loops.split import require_splittable, split
from nki_lowering.transforms.movement.mirrors import Mirror
from nki_lowering.transforms.movement.stage import mirrors_in, stage
from nki_lowering.transforms.movement.windows import Window, trips_up_to
from nki_lowering.transforms.targeted import Memo, Ops, Plan, Refusal, number

_SHARES = 0.35, 0.7
"""Of SBUF, for a block that has a second copy and for one that has none."""
_MOST_JAMMED = 16
_Chooser = Callable[[ForOp], Sequence[ForOp]]


@dataclass(frozen=True)
class BlockForReusePass(LoopPass):
    name = "nki-block-for-reuse"
    DONE: ClassVar = "blocked"

    inner: int | None = None
    """The identifier of a loop that is a statement of the body, and goes outside."""
    panel: int = 1
    """How many of its iterations stay inside."""
    factor: int | None = None
    """Without `inner`: how many iterations go into the inner loops. By default, all."""
    depth: int = 1
    """Into how many levels of them."""

    def planned(self, ops: Ops) -> Plan:
        loop = self.target(ops)
        if self.inner is None:
            plan = self._jamming(loop, ops)
        else:
            panel = None if self.panel == 1 else self.panel
            inner = ops.find(self.inner, ForOp)
            block = BlockPass(self.loop, self.inner, None, panel).planned(ops)
            kept = f"{self.panel} iterations" if panel else "one iteration"
            summary = f"ran the whole loop for {kept} at a time of the one over {index_name(inner)}"
            plan = Plan(loop, f"{summary}, whose loads stay in SBUF", block.carry_out)

        def rewrite() -> None:
            with in_place_of([with_tail(loop)]) as blocked:
                plan.carry_out()
            stage(blocked)

        return Plan(loop, plan.summary, rewrite)

    def _jamming(self, loop: ForOp, memo: Memo) -> Plan:
        check_factor(loop, self.factor)
        if (count := self.factor or most_trips(loop)) != most_trips(loop):
            require_splittable(loop, count)
        if not (inners := _reloading_loops(loop)):
            raise Refusal("no inner loop loads the same in each of its iterations")
        assumptions = memo.once(require_interchangeable, loop, inners[0], memo)
        growth_of_interchange(loop, inners[0], count)

        def rewrite() -> None:
            jam(loop, count, _reloading_loops, self.depth)

        how = ", each with its own sums in PSUM," if self.depth > 1 else ""
        summary = f"ran {count} iterations side by side{how} so that they share their loads"
        return Plan(loop, summary, rewrite, assumptions)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if not isinstance(op, ForOp) or not (inners := _reloading_loops(op)):
            return
        capacity = target_of(op).sbuf_bytes
        sizes = {inner: _reloaded_bytes(op, inner) for inner in inners}
        if sum(size * most_trips(inner) for inner, size in sizes.items()) <= _SHARES[1] * capacity:
            return
        steps = []
        for inner, size in sizes.items():
            for share in _SHARES:
                if size and 1 <= (most := int(share * capacity / size)) < most_trips(inner):
                    steps.append(
                        cls(number(op), number(inner), even_strip(most_trips(inner), most))
                    )
        for depth in (1, 2) if max(sizes.values()) > _SHARES[0] * capacity else (1,):
            most = _most_jammed(op, depth)
            counts = (even_strip(most_trips(op), limit) for limit in (most, most // 2))
            steps += [cls(number(op), factor=n, depth=depth) for n in counts if n > 1]
        yield from dict.fromkeys(steps)


def _reloaded(loop: ForOp, inner: ForOp) -> list[Mirror]:
    return [m for m in mirrors_in(inner) if m.is_load and m.origin.slope(loop.index) == 0]


def _reloading_loops(loop: ForOp) -> list[ForOp]:
    return [inner for inner in inner_loops(loop) if _reloaded(loop, inner)]


def _reloaded_bytes(loop: ForOp, inner: ForOp) -> int:
    """Of what every iteration of `loop` loads, the part of one iteration of `inner`."""
    total = 0
    for mirror in _reloaded(loop, inner):
        with contextlib.suppress(Refusal):
            trips = trips_up_to(mirror.top, inner)
            nbytes = Window.swept(mirror, trips | {inner: 1}).tile.row_bytes
            total += nbytes if inner in trips else nbytes // most_trips(inner)
    return total


def _most_jammed(loop: ForOp, depth: int) -> int:
    """Each iteration needs its own of the tiles that last through the inner loops."""
    target, taken = target_of(loop), Counter[Space]()
    loops = [loop, *(_reloading_loops(loop) if depth > 1 else ())]
    for level in loops:
        sizes = Counter[Space]()
        for tile in local_tiles(level):
            sizes[tile.tile.space] += family_bytes(tile, 1)
        taken |= sizes
    room = {Space.SBUF: _SHARES[1] * target.sbuf_bytes, Space.PSUM: target.capacity(Space.PSUM)}
    return min(_MOST_JAMMED, *(int(room[space] / max(1, taken[space])) for space in room))


def jam(loop: ForOp, count: int, chosen: _Chooser, depth: float = math.inf) -> None:
    """Take strips of `count` iterations into the chosen inner loops, as far as they may go."""
    for part in loop, None if count == most_trips(loop) else split(loop, count).rest:
        if part is not None:
            _sink(part, chosen, depth)


def _sink(loop: ForOp, chosen: _Chooser, depth: float) -> None:
    for inner in chosen(loop) if depth else ():
        # An earlier interchange has left the later statements in a new loop.
        outer = next(op for op in ancestors(inner) if isinstance(op, ForOp))
        with contextlib.suppress(Refusal):
            assumptions = require_interchangeable(outer, inner, Memo())
            growth_of_interchange(outer, inner, most_trips(outer))
            assumptions.record()
            _sink(interchange(outer, inner), chosen, depth - 1)
