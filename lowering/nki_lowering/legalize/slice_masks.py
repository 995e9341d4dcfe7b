"""`nki-slice-masks`: a mask that selects a box becomes shorter slices.

```mlir
nki.masked_copy(dst = %tile, src = %rows, where = [[1, 0] + -60 lt 0])
```

becomes

```mlir
%0 = nki.ap %tile[0, 0] [[96, 60], [1, 96]] : !nki.tensor<60x96xf32, sbuf>
%1 = nki.ap %rows[0] [[96, 60], [1, 96]] : !nki.tensor<60x96xf32, shared_hbm>
nki.dma_copy(dst = %0, src = %1)
```

A predicate that is the same for all elements becomes an `nki.if`. A side of the box that follows a
loop's index stays a predicate, for a type has one size: Python says it with `min` or `max`. So
does a first row at which no engine can start.

A classic masked load that is assigned passes through a tile of its own. Once it is a plain load it
goes straight to its place, as in the iterations that need no mask.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from nki_dialect.ir.markers import CLASSIC, STATIC, mark
from nki_dialect.ops import (
    AccessPatternOp,
    AllocOp,
    DmaCopyOp,
    IfOp,
    MaskedCopyOp,
    MemberOp,
    TensorCopyOp,
)
from nki_dialect.ops.masked import ElementPredicate
from nki_dialect.ops.ordering import is_ordered
from nki_dialect.toolkit import (
    Access,
    Engine,
    Expr,
    KernelRewriter,
    Predicate,
    Ranges,
    Space,
    modelled_on,
    root_of,
    target_of,
    users,
)
from nki_lowering.legalize.boxes import box_of, is_side_of_box, moving_axes
from nki_lowering.legalize.tiles import part_of
from nki_lowering.transforms.loops.nests import function_of
from nki_lowering.transforms.predicates import undecided


@dataclass(frozen=True)
class SliceMasksPass(ModulePass):
    name = "nki-slice-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        copies = [inner for inner in op.walk() if isinstance(inner, MaskedCopyOp)]
        filled = dict.fromkeys(root_of(copy.dst).owner for copy in copies)
        for copy in copies:
            slice_mask(copy)
        for tile in filled:
            if isinstance(tile, AllocOp) and tile.tile.on_chip and tile.placement is None:
                _bypass(tile)


def slice_mask(copy: MaskedCopyOp) -> MaskedCopyOp | None:
    """Gives the masked copy that is left, if any."""
    rewriter, shape = KernelRewriter.before(copy), copy.dst.type.shape
    where = undecided(copy, copy.where, Ranges())
    if where is None:
        rewriter.erase_with_views(copy)
        return None
    fixed = [p for p in where if is_side_of_box(p, shape) and not p.difference.terms]
    if not all(box := _box(fixed, shape)):
        rewriter.erase_with_views(copy)
        return None
    if not _can_start(copy, box[0]):
        fixed = [p for p in fixed if not p.steps[0]]
        box = _box(fixed, shape)

    sizes = list(map(len, box))
    where = [_within(predicate, box) for predicate in where if predicate not in fixed]
    uniform = [predicate for predicate in where if not moving_axes(predicate, sizes)]
    inside = rewriter
    if uniform:
        guard = rewriter.insert(IfOp.of([Predicate(p.difference, p.comparison) for p in uniform]))
        mark(guard, STATIC)
        inside = rewriter.inside(guard.block)

    fields = copy.arguments() | {"where": tuple(p for p in where if p not in uniform)}
    starts = [Expr(span.start) for span in box]
    for field, value, _ in copy.tensors():
        fields[field] = inside.view(part_of(Access.to(value), starts, sizes))
    shorter = inside.insert(modelled_on(MaskedCopyOp.of(**fields), copy))
    rewriter.erase_with_views(copy)
    if not shorter.where and shorter.mask is None:
        KernelRewriter.before(shorter).replace(shorter, shorter.unmasked())
        return None
    # In a smaller box, the other predicates may be decided, or look along fewer axes.
    return slice_mask(shorter) if fixed else shorter


def _box(sides: Sequence[ElementPredicate], shape: tuple[int, ...]) -> list[range]:
    return [range(s.starts[0].constant, s.stops[0].constant) for s in box_of(sides, shape)]


def _can_start(copy: MaskedCopyOp, rows: range) -> bool:
    """A classic kernel's operands are aligned later, wherever they start."""
    if copy.engine is Engine.dma or CLASSIC in function_of(copy).attributes:
        return True
    return rows.start in target_of(copy).start_partitions(len(rows))


def _within(predicate: ElementPredicate, box: Sequence[range]) -> ElementPredicate:
    skipped = sum(step * span.start for step, span in zip(predicate.steps, box, strict=True))
    return replace(predicate, difference=predicate.difference + skipped)


def _bypass(tile: AllocOp) -> None:
    """Remove a tile that only takes a load to the copy that follows it."""
    uses = list(users(tile.result))
    load = next((op for op in uses if isinstance(op, DmaCopyOp)), None)
    if len(uses) != 2 or load is None or load.src.type.on_chip or any(map(is_ordered, uses)):
        return
    copy = load.next_op
    while isinstance(copy, AllocOp | AccessPatternOp | MemberOp):
        copy = copy.next_op
    if not isinstance(copy, TensorCopyOp) or Access.to(copy.src) != Access.to(load.dst):
        return
    rounds_once = copy.src.type.dtype in (load.src.type.dtype, copy.dst.type.dtype)
    if rounds_once and copy.dst.type.space is Space.SBUF and copy.engine is not Engine.scalar:
        rewriter = KernelRewriter.before(copy)
        rewriter.move(load, rewriter.insertion_point)
        rewriter.update(load, dst=copy.dst)
        rewriter.erase(copy)
        rewriter.erase_if_unused(tile)
