"""Code generation: builds the ops of a folded trace.

A run of 4 iterations whose offset starts at 0 and has a slope of 512 becomes

    nki.for %i = 0 to 4 { ... nki.ap %x[%i * 512] ... }

Invariant: the emitter reads numbers in just the order in which `describe` and `Folder` wrote them.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.builtin import LocationAttr, StringAttr
from xdsl.ir import Block, SSAValue

from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ir.arithmetic import OperationT
from nki_dialect.ir.markers import LOOP_ID, STATIC, mark, set_number
from nki_dialect.ir.names import hint_for
from nki_dialect.ir.source_range import SourceRange
from nki_dialect.ir.types import FamilyType
from nki_dialect.ops import (
    AccessPatternOp,
    ForOp,
    IfOp,
    IndexOp,
    MemberOp,
    ScalarLoadOp,
    ScalarStoreOp,
    ScopeOp,
    UnrolledOp,
)
from nki_dialect.ops.control import RegionOp, ScopeKind
from nki_dialect.ops.instruction import NAME_ATTRIBUTE
from nki_dialect.ops.memory import Allocation
from nki_dialect.ops.tile_groups import group_repeated_tiles
from nki_dialect.support.xdsl_internals import append, result_of, set_valid_name
from nki_dialect.tracer.folding.fold import KeyedIteration, Merged, Piece, Run
from nki_dialect.tracer.folding.interpolation import index_at
from nki_dialect.tracer.folding.nests import Guarded, InnerLoop, Node, Statement
from nki_dialect.tracer.folding.rows import is_declared_elsewhere
from nki_dialect.tracer.recording.records import Loop, Record, Region, Scope, Storage, Value
from nki_dialect.tracer.recording.sites import LoopId, Site, Sites
from nki_dialect.tracer.recording.symbols import form_of
from nki_dialect.tracer.values.scalars import widened
from nki_dialect.tracer.values.tensor import NkiTensor

Numbers = Iterator[Expr]


def suggest_name(value: SSAValue, name: str | None) -> None:
    if name and (hint := hint_for(name)):
        set_valid_name(value, hint)


class Emitter:
    """Walks the first iteration of each run, with expressions in the place of its numbers."""

    def __init__(
        self,
        block: Block,
        sites: Sites,
        arguments: Sequence[Storage],
        definition: LocationAttr,
        folded: Mapping[Loop, Sequence[Piece]] = {},
    ) -> None:
        self.block = block
        self.location = self._definition = definition
        self._sites, self._folded = sites, folded
        self._tiles: dict[Site, list[Allocation]] = defaultdict(list)
        self._loop_ids: dict[LoopId, int] = {}
        self._values: dict[int, SSAValue] = {
            storage.name: argument for storage, argument in zip(arguments, block.args, strict=True)
        }

    def insert(self, op: OperationT, /) -> OperationT:
        op.location = self.location
        append(self.block, op)
        return op

    def scope(self, scope: Scope, numbers: Numbers, block: Block) -> None:
        for item in scope.items:
            if isinstance(item, Record):
                self._record(item, numbers, block)
                continue
            for family in item.families:
                self._record(family, numbers, block)
            if isinstance(item, Region):
                body = self._record(item.head, numbers, block)
                assert isinstance(body, Block)
                self.scope(item.body, numbers, body)
            elif pieces := self._folded[item]:
                self._pieces(item, pieces, numbers, block)

    def group_tiles(self) -> None:
        """Once all ops are built, say which allocations one call of the kernel has made."""
        group_repeated_tiles((tuple(site.stack), tiles) for site, tiles in self._tiles.items())

    def _move_to(self, block: Block, site: Site) -> None:
        self.block = block
        self.location = site.location if site.stack else self._definition

    def _record(self, record: Record, numbers: Numbers, block: Block) -> SSAValue | Block | None:
        if is_declared_elsewhere(record):
            return None
        self._move_to(block, record.site)
        result = record.result
        member = next(numbers) if result is not None and result.anchor is not None else None
        operands = [self._operand(operand, numbers) for operand in record.operands]
        built = record.template.build(self, operands, _take(numbers, len(record.numbers)))
        if record.label and block.last_op is not None:
            block.last_op.attributes[NAME_ATTRIBUTE] = StringAttr(record.label)
        if result is not None:
            assert isinstance(built, SSAValue)
            if isinstance(tile := built.owner, Allocation):
                self._tiles[record.site].append(tile)
            suggest_name(built, record.label or result.unpacked_as or record.site.variable)
            if member is None:
                self._values[result.name] = built
            else:  # a scalar that outlives its scope does so in a register
                self.insert(ScalarStoreOp.of(dst=self._whole(result, member), value=built))
        return built

    def _whole(self, storage: Storage, member: Expr) -> SSAValue:
        value = self._values[storage.name]
        if isinstance(value.type, FamilyType):
            return self.insert(MemberOp.of(value, member)).result
        return value

    def _scalar(self, storage: Storage, member: Expr) -> SSAValue:
        value = self._whole(storage, member)
        return self.insert(ScalarLoadOp.of(src=value)).result if storage.anchor else value

    def _operand(self, operand: Value, numbers: Numbers) -> SSAValue:
        member, partition, start = next(numbers), next(numbers), next(numbers)
        if not isinstance(operand, NkiTensor):
            return self._scalar(operand.storage, member)
        whole = self._whole(operand.storage, member)
        for shift in operand.shifts:
            index_member, *limits = _take(numbers, 3)
            scalar = widened(
                self,
                self._scalar(shift.scalar.storage, index_member),
                shift.scalar.storage.type.dtype,
            )
            start += Expr.of(self.insert(IndexOp.of(scalar, limits)).result) * shift.stride
        if partition.value == start.value == 0 and _spans_its_storage(operand):
            return whole
        layout = operand.layout
        begin = [partition, start] if layout.on_chip else [start]
        return result_of(self.insert(AccessPatternOp.of(whole, begin, layout.strides, layout.type)))

    def _pieces(self, loop: Loop, pieces: Sequence[Piece], numbers: Numbers, block: Block) -> None:
        axis, directives, name, _ = loop.kind
        assert axis is not None
        header = self._header(loop)
        self._move_to(block, header)
        # A loop of one trip leaves no op, unless the passes need to know whose body this is.
        is_directed = pieces is self._folded[loop] and (directives or loop.has_stages)
        in_pieces = len(pieces) > 1 or (is_directed and isinstance(pieces[0], KeyedIteration))
        if in_pieces:
            block = self._insert_loop(UnrolledOp.of(axis), loop, pieces).block
        for piece in pieces:
            self._move_to(block, header)
            if isinstance(piece, KeyedIteration):
                body = self.insert(ScopeOp.of(ScopeKind.ITERATION)).block if in_pieces else block
                self.scope(piece.scope, numbers, body)
                continue
            if isinstance(piece, Merged):
                trips, *constants = _take(numbers, len(piece.numbers))
                op = ForOp.of(axis, ZERO, trips)
                self._insert_loop(op, loop, () if in_pieces else pieces)
                suggest_name(op.index, name or header.variable)
                pairs = zip(piece.nest.numbers, constants, strict=True)
                nest = (number - number.constant + constant for number, constant in pairs)
                self._nodes(piece.nest.body, nest, [Expr.of(op.index)], op.block)
                continue
            trips, start, *first = _take(numbers, len(piece.numbers))
            op = ForOp.of(axis, ZERO, trips)
            if start != ZERO or piece.step != 1:
                op.set_source_range(_source_range(loop, piece, start, trips))
            self._insert_loop(op, loop, () if in_pieces else pieces)
            suggest_name(op.index, name or header.variable)
            row = piece.recurrence.at(first, Expr.of(op.index))
            self._pieces(loop, piece.body, iter(row), op.block)

    def _nodes(
        self, nodes: Sequence[Node], numbers: Numbers, indices: Sequence[Expr], block: Block
    ) -> None:
        """Build a part of a nest, within loops that have the given indices."""
        values = {index_at(depth): index for depth, index in enumerate(indices)}
        here = (number.substitute(values) for number in numbers)
        for node in nodes:
            match node:
                case Statement(record, name, operands):
                    self._values |= {own: self._values[slot] for own, slot in operands.items()}
                    built = self._record(record, here, block)
                    if isinstance(built, SSAValue):
                        self._values[name] = built
                case Guarded(comparisons, body):
                    self._move_to(block, _first_site(node))
                    differences = _take(here, len(comparisons))
                    guard = self.insert(IfOp.of(list(map(Predicate, differences, comparisons))))
                    mark(guard, STATIC)
                    self._nodes(body, numbers, indices, guard.block)
                case InnerLoop(_, False, body):
                    self._nodes(body, numbers, [*indices, ZERO], block)
                case InnerLoop(loop, True, body):
                    assert loop.kind.axis is not None
                    self._move_to(block, header := self._header(loop))
                    op = self.insert(ForOp.of(loop.kind.axis, ZERO, next(here)))
                    if loop.kind.is_static:
                        mark(op, STATIC)
                    suggest_name(op.index, loop.kind.name or header.variable)
                    self._nodes(body, numbers, [*indices, Expr.of(op.index)], op.block)

    def _header(self, loop: Loop) -> Site:
        return self._sites.of((*loop.id.callers, loop.id.header))

    def _insert_loop(self, op: RegionOp, loop: Loop, pieces: Sequence[Piece]) -> RegionOp:
        """`op` stands for all of `pieces`. They are the loop's own, or the body of a run of it."""
        if pieces and pieces is not self._folded[loop]:
            outer = self.block.parent_op()
            assert outer is not None
            for part in (outer, op):
                set_number(part, LOOP_ID, self._loop_ids.setdefault(loop.id, len(self._loop_ids)))
        if loop.kind.is_static:
            mark(op, STATIC)
        return self.insert(op.direct(loop.kind.directives))


def _first_site(node: Node) -> Site:
    return node.record.site if isinstance(node, Statement) else _first_site(node.body[0])


def _source_range(loop: Loop, run: Run, start: Expr, trips: Expr) -> SourceRange:
    """A range that ends between two steps, as `range(0, 1000, 128)` does, keeps its own end."""
    count, first = run.numbers[0], form_of(run.numbers[1])[0]
    short = 0 if loop.stop is None else first + count * run.step - loop.stop
    short = short if short // run.step == 0 else 0
    return SourceRange(start, start + trips * run.step - short, run.step)


def _take(numbers: Numbers, count: int) -> list[Expr]:
    return list(itertools.islice(numbers, count))


def _spans_its_storage(view: NkiTensor) -> bool:
    whole = view.storage.type
    layout = view.layout
    return layout.type.data == whole.data and layout.strides == whole.strides
