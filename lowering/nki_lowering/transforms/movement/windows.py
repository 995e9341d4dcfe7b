"""A window: one tile for all the parts of HBM that a transfer reaches in some loops.

A load of `%w[%k * 262144 + %i * 128] [[2048, 128], [1, 128]]`, over 8 of `%k` and 16 of `%i`, has
the window `%w[0] [[2048, 128], [262144, 8], [1, 2048]]`. Its free axes lie in the order of HBM, so
one transfer with long runs moves it, and each small tile becomes a view of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access, reach
from nki_dialect.analysis.loop_dependence import counts_from_zero, most_trips
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Axis as LoopAxis
from nki_dialect.enums import Space
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.markers import TILE_GROUP
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import AllocOp, ForOp, IfOp, WhileOp
from nki_dialect.ops.flow import Flow
from nki_dialect.ops.streams import streams_of
from nki_dialect.remarks import line_of
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_lowering.transforms.movement.layouts import Axis, Layout, is_nested, union
from nki_lowering.transforms.movement.mirrors import Mirror, Operand, address_of
from nki_lowering.transforms.targeted import Refusal


def trips_up_to(op: Operation, outermost: Operation) -> dict[ForOp, int]:
    """The loops round `op` within another op, which may be one of them, innermost first."""
    trips = {}
    for region in ancestors(op, outermost.parent):
        is_dynamic = isinstance(region, ForOp) and region.axis is LoopAxis.DYNAMIC
        if is_dynamic or isinstance(region, WhileOp):
            raise Refusal(f"only a run can tell how often {line_of(region)} repeats")
        if isinstance(region, ForOp):
            if not counts_from_zero(region) or not most_trips(region):
                raise Refusal(f"the loop at {line_of(region)} does not count up from 0")
            trips[region] = most_trips(region)
    return trips


def surely_runs(op: Operation, outermost: Operation) -> bool:
    """Whether it runs for every value that the indices in between can take."""
    return not any(
        isinstance(region, IfOp | WhileOp) or (isinstance(region, ForOp) and not region.trips())
        for region in ancestors(op, outermost.parent)
    )


@dataclass(frozen=True)
class Window:
    model: Mirror
    start: Expr
    """Where it begins in HBM."""
    pattern: Pattern
    """The free axes, with their strides in HBM."""
    is_met_once: bool
    """Whether the transfer reaches no element twice."""

    @staticmethod
    def swept(mirror: Mirror, trips: Mapping[ForOp, int]) -> Window:
        """Over the first so many iterations of each loop."""
        steps = []
        for loop, count in trips.items():
            if (slope := mirror.origin.slope(loop.index)) is None:
                raise Refusal(f"the parts of `{mirror.label}` are not evenly spaced")
            steps.append((slope, count))
        first = mirror.origin.substitute({loop.index: ZERO for loop in trips})
        return Window.stepped(mirror, first, steps)

    @staticmethod
    def stepped(mirror: Mirror, first: Expr, steps: Iterable[tuple[int, int]]) -> Window:
        """Over the parts that lie at so many steps of each stride from the `first`."""
        reached = [*mirror.layout.target_pattern, *steps]
        start = first + reach(reached)[0]
        pattern = union(reached) or ((1, 1),)
        if not is_nested(pattern) or len(pattern) > target_of(mirror.tile).max_free_dimensions:
            raise Refusal(f"no one transfer reaches those parts of `{mirror.label}`")
        whole = [(mirror.row_stride, mirror.rows), *reached]
        return Window(mirror, start, pattern, is_nested((abs(s), size) for s, size in whole))

    @cached_property
    def tile(self) -> TensorType:
        shape = self.model.rows, *(size for _, size in self.pattern)
        return TensorType.of(shape, self.model.tile.tile.dtype, Space.SBUF)

    @property
    def far(self) -> Access:
        """All that it mirrors."""
        old, strides = self.model.far, tuple(stride for stride, _ in self.pattern)
        view = TensorType.of(self.tile.shape, old.view.dtype, old.view.space)
        row_stride = self.model.row_stride if self.model.rows > 1 else math.prod(self.pattern[0])
        return replace(old, offset=self.start, view=view, strides=(row_stride, *strides))

    def operands_of(self, mirror: Mirror, *, own: bool = False) -> list[Operand]:
        """A tile's operands as they would be in the window. With `own`, the transfer's too."""
        ours, layout = self.model, self._layout()
        is_alike = _kind(mirror) == _kind(ours)
        is_spaced_alike = mirror.rows == 1 or mirror.row_stride == ours.row_stride
        whole = layout.translate(mirror.origin - self.start, mirror.layout.target_pattern)
        if not is_alike or not is_spaced_alike or mirror.rows > ours.rows or whole is None:
            raise Refusal(f"{line_of(mirror.transfer)} moves another part of `{mirror.label}`")
        pairs = zip(mirror.layout.axes, whole.strides, strict=True)
        within = Layout.of(axis._replace(target=stride) for axis, stride in pairs)
        operands = [*mirror.operands, *([mirror.own_operand] if own else [])]
        return [
            relaid(operand, within, mirror.home, whole.offset, self.tile) for operand in operands
        ]

    def _layout(self) -> Layout:
        pairs = zip(self.pattern, self.tile.strides[1:], strict=True)
        return Layout.of(Axis(size, source, target) for (source, size), target in pairs)

    def allocate(self, ahead_of: Operation) -> SSAValue:
        tile = modelled_on(AllocOp.of(self.tile), self.model.tile)
        tile.attributes.pop(TILE_GROUP, None)
        return KernelRewriter.before(ahead_of).insert(tile).result


def _kind(mirror: Mirror) -> object:
    return mirror.far.root, mirror.far.member, mirror.far.view.dtype, mirror.near.view.dtype


def relaid(operand: Operand, layout: Layout, old: Expr, new: Expr, tile: TensorType) -> Operand:
    """The operand in another tile, where the layout that began at `old` begins at `new`."""
    op, access = operand
    if layout.translate(address_of(access) - old, access.pattern[1:]) is None:
        access = _unflattened(operand, layout)
    free, target = access.pattern[1:], target_of(op)
    placed = layout.translate(address_of(access) - old, free)
    if placed is None:
        raise Refusal(f"no view gives `{access.field}` of {line_of(op)} in the new layout")
    pairs = zip(placed.strides, free, strict=True)
    strides = tuple(stride if size > 1 else was for stride, (was, size) in pairs)
    is_free = len(free) <= (op.free_dimensions(access.field) or len(free))
    is_free &= access.field not in op.contiguous_fields()
    is_free &= all(stride in target.free_strides for stride in strides)
    if strides != access.strides[1:] and not is_free:
        raise Refusal(f"{line_of(op)} cannot take `{access.field}` in the new layout")
    offset, strides = placed.offset + new, (tile.row_elements, *strides)
    return Operand(op, replace(access, member=ZERO, offset=offset, strides=strides))


def _unflattened(operand: Operand, layout: Layout) -> Access:
    """One run of elements as several of the layout's axes, where the shape does not matter."""
    op, access = operand
    if op.FLOW is Flow.ELEMENTWISE and access.field in streams_of(op) and len(access.strides) == 2:
        for first in range(len(layout.axes) - 1):
            axes = layout.source_pattern[first:]
            if union(axes) == access.pattern[1:] and len(axes) <= target_of(op).max_free_dimensions:
                strides, sizes = zip(*axes, strict=True)
                view = TensorType.of((access.view.rows, *sizes), access.view.dtype, Space.SBUF)
                return replace(access, view=view, strides=(access.strides[0], *strides))
    return access


def point_at(storage: SSAValue, operands: Iterable[Operand]) -> None:
    """Give the operands their new views, and erase the tiles that this leaves unused."""
    old: dict[Operation, None] = {}
    for op, access in operands:
        assert isinstance(access.root.owner, Operation)
        old[access.root.owner] = None
        rewriter = KernelRewriter.before(op)
        view = rewriter.view(replace(access, root=storage))
        rewriter.update(op, **{access.field: view})
    for tile in old:
        KernelRewriter.before(tile).erase_if_unused(tile)
