"""`nki-merge{loop=L factor=64}`: vectorisation. Iterations become one wider instruction each.

```mlir
nki.for affine %j = 0 to 64 {                     %t = nki.alloc : !nki.tensor<128x256xf32, sbuf>
  %t = nki.alloc : !nki.tensor<128x4xf32, sbuf>   nki.dma_copy(dst = %t, src = %x[0:256])
  nki.dma_copy(dst = %t, src = %x[%j * 4])   =>   nki.for affine %j = 0 to 64 {
  nki.nc_matmul(moving = %t, ...)                   nki.nc_matmul(moving = %t[%j * 4], ...)
}                                                 }
```

This is Allen and Kennedy's method: the loop is distributed round each instruction that lies on no
dependence cycle and has a wide form, and moves into an inner loop that holds only such. The others
stay in loops. One that does the same in every iteration is done once. With a factor the loop is
split first, and its rest is merged too.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.dependence import Dependence
from nki_dialect.analysis.loop_dependence import counts_from_zero, most_trips
from nki_dialect.analysis.traversal import root_of, users, writers
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Axis
from nki_dialect.ir.affine import ZERO
from nki_dialect.ir.types import member_count
from nki_dialect.ops import AllocOp, DmaCopyOp, FamilyOp, ForOp, MatmulOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.ops.streams import streams_of
from nki_dialect.remarks import line_of
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_lowering.transforms.loops.base import (
    LoopPass,
    check_factor,
    even_strip,
    recurrences,
    require_reorderable,
)
from nki_lowering.transforms.loops.distribute import (
    distribute,
    local_tiles,
    shared_tiles,
)
from nki_lowering.transforms.loops.expansion import (
    family_bytes,
    join,
    require_expandable,
    require_room,
    views_of,
)
from nki_lowering.transforms.loops.interchange import interchange
from nki_lowering.transforms.loops.merge.widening import Widening, widened
from nki_lowering.transforms.loops.nests import flatten, is_wrapper, peel, positions, statements
from nki_lowering.transforms.loops.split import require_splittable, split
from nki_lowering.transforms.targeted import Memo, Ops, Plan, Refusal, number


@dataclass(frozen=True)
class MergePass(LoopPass):
    name = "nki-merge"
    DONE: ClassVar = "merged"

    factor: int | None = None
    """How many iterations become one. By default, all."""

    def planned(self, ops: Ops) -> Plan:
        return plan_merge(self.target(ops), self.factor, ops)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, ForOp):
            yield from (cls(number(op), factor) for factor in _good_factors(op))


def _good_factors(loop: ForOp) -> Iterator[int | None]:
    """Those that make its widest instruction fill a bank of PSUM, or four or eight times that."""
    ops = [op for op in loop.walk() if isinstance(op, Instruction) and streams_of(op)]
    kinds = [use.value.type for op in ops for use in op.tensors() if use.value.type.on_chip]
    kinds += [op.dst.type for op in loop.walk() if isinstance(op, MatmulOp) and not op.is_transpose]
    if kinds and loop.axis is not Axis.DYNAMIC:
        bank, trips = target_of(loop).psum_bank_bytes, most_trips(loop)
        most = (bank * banks // max(kind.row_bytes for kind in kinds) for banks in (4, 8, 1))
        for factor in dict.fromkeys(even_strip(trips, limit) for limit in most):
            if factor > 1:
                yield None if factor == loop.trips() else factor


def plan_merge(loop: ForOp, factor: int | None, memo: Memo, *, entirely: bool = False) -> Plan:
    """With `entirely`, no instruction may stay in a loop."""
    check_factor(loop, factor)
    memo.once(require_reorderable, loop)
    if (count := factor or loop.trips()) is None:
        raise Refusal("its trip count varies, so it needs a factor")
    if count != loop.trips():
        require_splittable(loop, count)
    found, assumptions = memo.once(recurrences, loop)
    if found and count != loop.trips():  # they may all be longer than a strip
        found = recurrences(loop, count)[0]
    merger = _Merger(loop, count, found)
    if entirely and len(merger.wide) + len(merger.uniform) < len(statements(loop.block)):
        raise Refusal("some instructions have no wide form")

    def rewrite() -> None:
        if count == loop.trips():
            merger.merge()
            return
        for part in loop, split(loop, count).rest:
            if part is not None:
                _merge_if_possible(part)

    summary = f"merged {count} iterations into wider instructions"
    return Plan(loop, summary, rewrite, assumptions, merger.growth)


def _merge_if_possible(loop: ForOp) -> None:
    """For a loop that a merge has made. A rest may be too short, or vary in length."""
    if (trips := loop.trips() or 0) > 1:
        with contextlib.suppress(Refusal):
            _Merger(loop, trips, recurrences(loop)[0]).merge()


class _Merger:
    """Sorts the statements of a loop, of which `count` iterations are to be merged."""

    def __init__(self, loop: ForOp, count: int, found: Iterable[Dependence]) -> None:
        self.loop, self.count = loop, count
        self.wide: list[Instruction | ForOp] = []
        self.uniform: list[Instruction] = []
        """Those that do the same in each iteration, to a tile that nothing else writes."""
        self.private: dict[SSAValue, Allocation] = {t.results[0]: t for t in local_tiles(loop)}
        body = statements(loop.block)
        if scalar := next((op for op in body if op.results), None):
            raise Refusal(f"it loads a scalar at {line_of(scalar)}")
        cyclic = _on_cycles(body, found)
        self.parts: list[list[Operation]] = []
        is_open = False
        for op in body:
            stays = op in cyclic or not self._take(op)
            if stays and is_open:
                self.parts[-1].append(op)
            else:
                self.parts.append([op])
            is_open = stays
        if not self.wide:
            reason = "depend on each other" if cyclic else "have no wide form"
            raise Refusal(f"the iterations of its instructions {reason}")

        inside = [inner for op in self.wide for inner in op.walk()]
        touched = {root_of(value) for op in inside for value in op.operands}
        self.joined = [tile for root, tile in self.private.items() if root in touched]
        shared = [t for t in shared_tiles(loop, self.parts) if t.results[0] in self.private]
        for tile in shared:
            require_expandable(tile)
        sizes = {tile: family_bytes(tile, count) for tile in shared}
        for tile in *self.joined, *(op for op in inside if isinstance(op, Allocation)):
            sizes[tile] = tile.tile.row_bytes * member_count(tile.results[0]) * count
        self.growth = require_room(sizes)

    def _take(self, op: Operation) -> bool:
        if isinstance(op, ForOp) and self._can_sink_into(op):
            self.wide.append(op)
        elif not isinstance(op, Instruction):
            return False
        elif (tile := self._uniform_result(op)) is not None:
            del self.private[tile]
            self.uniform.append(op)
        elif Widening(self.loop.index, self.count, self.private).views(op):
            self.wide.append(op)
        else:
            return False
        return True

    def _can_sink_into(self, inner: ForOp) -> bool:
        """Outer-loop vectorisation. With no cycle through `inner`, the interchange is legal."""
        tiles = [op.results[0] for op in inner.walk() if isinstance(op, Allocation)]
        widening = Widening(self.loop.index, self.count, {*self.private, *tiles})
        for op in inner.walk():
            if isinstance(op, ForOp):
                if not counts_from_zero(op) or (op.trips() or 0) < 2 or op.axis is Axis.DYNAMIC:
                    return False
            elif isinstance(op, Instruction):
                if not widening.views(op):
                    return False
            elif op.regions and not is_wrapper(op):
                return False
        return any(isinstance(op, Instruction) for op in inner.walk())

    def _uniform_result(self, op: Instruction) -> SSAValue | None:
        operands = list(accesses(op))
        written = [access for access in operands if access.use is not Use.READ]
        if len(written) != 1 or written[0].use is not Use.WRITE or op.state():
            return None
        tile, widening = written[0].root, Widening(self.loop.index, self.count)
        if tile not in self.private or len(op.operands) > len(operands):
            return None
        if any(widening.step(a) != 0 or a.member.depends_on(self.loop.index) for a in operands):
            return None
        if any(access.root in self.private for access in operands if access.use is Use.READ):
            return None
        earlier = positions(self.parts)
        others = [user for user in users(tile) if user is not op]
        if any(isinstance(user, DmaCopyOp) for user in others) and streams_of(op):
            return None  # a transfer that repeats one tile needs a descriptor for each repeat
        return tile if writers(tile) == [op] and earlier.keys().isdisjoint(others) else None

    def merge(self) -> None:
        loop = self.loop
        peel(loop)
        flatten(loop.block)
        for tile in local_tiles(loop):
            if tile.results[0] not in self.private:
                KernelRewriter.before(loop).move(tile, InsertPoint.before(loop))
        loops = distribute(loop, self.parts, self.joined)
        joined: list[AllocOp] = []
        for part, (op, *_) in zip(loops, self.parts, strict=True):
            if op in self.uniform:
                rewriter = KernelRewriter.before(part)
                rewriter.move(op, InsertPoint.before(part))
                rewriter.erase(part)
            elif isinstance(op, Instruction) and op in self.wide:
                joined += _join_families(op, part)
                _widen(op, part, self.count)
            elif isinstance(op, ForOp) and op in self.wide:
                _merge_if_possible(interchange(part, op))
        for tile in joined:
            _take_shape_of_views(tile)


def _on_cycles(body: Sequence[Operation], found: Iterable[Dependence]) -> set[Operation]:
    """The statements that a dependence of an iteration on an earlier one reaches back over."""
    position = positions([[op] for op in body])
    return {op for d in found for op in body[position[d.later.op] : position[d.earlier.op] + 1]}


def _join_families(op: Instruction, loop: ForOp) -> list[AllocOp]:
    families = (a.root.owner for a in accesses(op) if a.member.depends_on(loop.index))
    return [join(family) for family in dict.fromkeys(families) if isinstance(family, FamilyOp)]


def _widen(op: Instruction, loop: ForOp, count: int) -> None:
    """Replace a loop that holds just `op`."""
    views = Widening(loop.index, count).views(op)
    assert views is not None
    rewriter = KernelRewriter(InsertPoint.before(loop), op)
    values = {
        access.field: rewriter.view(views.get(access.field, access)) for access in accesses(op)
    }
    rewriter.update(op, **{field: value for field, value in values.items() if field not in views})
    wide = widened(op, {field: values[field] for field in views})
    rewriter.insert(modelled_on(wide, op)).attributes.update(op.attributes)
    rewriter.erase(loop)


def _take_shape_of_views(tile: AllocOp) -> None:
    """A tile that is only used whole, and in one shape, may as well have that shape."""
    views = list(views_of(tile.result))
    seen = {Access.to(view.result) for view in views}
    if len(seen) != 1 or len(views) != tile.result.uses.get_length():
        return
    (access,) = seen
    is_dense = (access.partition, access.offset, access.strides) == (
        ZERO,
        ZERO,
        access.view.strides,
    )
    if is_dense and (access.view.nbytes, access.view.dtype) == (tile.tile.nbytes, tile.tile.dtype):
        rewriter = KernelRewriter.before(tile)
        shaped = AllocOp.of(access.view)
        for view in views:
            rewriter.replace(view, [], [shaped.result])
        rewriter.replace(tile, shaped)
