"""Drafts a legal kernel as a Python syntax tree. This file has its loops, branches and scopes.

The draft is explicit: each operand is sliced in every dimension, and no 0 or 1 is left out. So
drafts of one kernel at different shapes differ in little but their numbers.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.traversal import ancestors, keeps_order
from nki_dialect.diagnostics import Frame, RuleError, call_stack
from nki_dialect.enums import Axis
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ir.markers import CLASSIC, ONE_PROGRAM
from nki_dialect.ir.source_range import SourceRange
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.control import RegionOp, ScopeKind, is_scope
from nki_dialect.rulebook.releases import Release
from nki_lowering.export import syntax
from nki_lowering.export.context import CASTS, Context, inexpressible
from nki_lowering.export.names import identifier
from nki_lowering.export.pieces import Index, joined, spans_of
from nki_lowering.export.signature import Header
from nki_lowering.export.statements import Statements
from nki_lowering.export.tails import rerolled
from nki_lowering.legalize.branches import guarded_transfer
from nki_lowering.legalize.choices import splits_a_ring
from nki_lowering.legalize.share_cores import CORES

_PREPARATIONS = (
    *(ops.AccessPatternOp, ops.AllocOp, ops.IndirectReadOp, ops.MemberOp, ops.ScalarLoadOp),
    *CASTS,
)
"""What may be spelled as a part of the next instruction."""
_LOOP_FUNCTIONS = Release.V0_6
"""The first release with `fori_loop` and `while_loop`."""


def cores_of(function: FuncOp) -> int:
    scopes = (op for op in function.body.ops if isinstance(op, ops.ScopeOp))
    loops = (op for scope in scopes for op in scope.block.ops if isinstance(op, ops.ForOp))
    return next((loop.trips() or 1 for loop in loops if CORES in loop.attributes), 1)


def _grid_assertions(function: FuncOp) -> list[ast.stmt]:
    """A kernel that never asks for its grid does the same in any."""

    def equals(count: ast.expr, number: int) -> ast.expr:
        return syntax.compare(count, ast.Eq(), ast.Constant(number))

    cores = cores_of(function)
    has_them = equals(syntax.call("nl.num_programs", ast.Constant(0)), cores)
    if cores > 1:
        return [ast.Assert(has_them)]
    if ONE_PROGRAM not in function.attributes:
        return []
    has_no_grid = equals(syntax.call("nl.program_ndim"), 0)
    return [ast.Assert(ast.BoolOp(ast.Or(), [has_no_grid, has_them]))]


def _sink_allocations(function: FuncOp) -> None:
    """Tracing declares early the tiles of an unrolled loop. Each goes back to its first use."""
    for block in function.walk_blocks():
        positions = {op: position for position, op in enumerate(block.ops)}
        tiles = [op for op in block.ops if isinstance(op, ops.AllocOp) and op.tile.on_chip]
        lines = Counter(tile.location for tile in tiles)
        for tile in (tile for tile in tiles if lines[tile.location] > 1):
            uses = (block.find_ancestor_op_in_block(use.operation) for use in tile.result.uses)
            first = min(filter(None, uses), key=positions.__getitem__, default=None)
            while first and first.prev_op is not tile and isinstance(first.prev_op, _PREPARATIONS):
                first = first.prev_op
            if first is not None and tile.next_op is not first:
                block.insert_op_before(block.detach_op(tile), first)


class Printer:
    def __init__(self, function: FuncOp, releases: tuple[Release, ...]) -> None:
        _sink_allocations(function)
        self._function, self._header = function, Header(function)
        self._name = identifier(function.sym_name.data)
        self._context = context = Context(function, [*self._header.parameters, "_"], releases)
        for tensor, path in self._header.tensors.items():
            context.require(f"nki.language.{tensor_type(tensor).dtype}")
            context.names.bind(tensor, identifier(ast.unparse(path)))
            if not isinstance(path, ast.Name):
                context.spelled[tensor] = path
        self._statements = Statements(function, context)
        self._registers = self._statements.registers
        self._frames: dict[int, Sequence[Frame]] = {}

    def module(self) -> ast.Module:
        header, body = self._header, self._block(self._function.body.block)
        opening = [*header.assertions, *_grid_assertions(self._function)]
        opening += self._statements.ordering.declarations()
        kernel = syntax.function(self._name, header.parameters, opening + body, header.defaults)
        kernel.decorator_list.append(syntax.dotted("nki.jit"))
        return ast.Module([*self._statements.constants, kernel], [])

    def _block(self, block: Block) -> list[ast.stmt]:
        return self._sequence(block.ops)

    def _sequence(self, sequence: Iterable[Operation]) -> list[ast.stmt]:
        body: list[ast.stmt] = []
        for op in sequence:
            try:
                if isinstance(op, RegionOp) and op not in self._statements.broadcasts:
                    made = list(self._region(op))
                else:
                    made = list(self._statements.of(op))
            except RuleError as error:
                raise error.at_op(op) from None
            if made:
                if id(op.location) not in self._frames:
                    self._frames[id(op.location)] = tuple(call_stack(op))
                # Tracing has moved a result's allocation out of the calls that made it.
                is_moved = op.parent_op() is self._function and not op.regions
                syntax.locate(made[0], self._frames[id(op.location)][: 1 if is_moved else None])
            body += made
        return body

    def _body(self, op: RegionOp) -> list[ast.stmt]:
        body = self._block(op.block)
        if not keeps_order(op) or not body:
            return body
        return [ast.With([ast.withitem(syntax.call("nl.no_reorder"))], body, lineno=0)]

    def _region(self, op: RegionOp) -> Iterable[ast.stmt]:
        match op:
            case ops.ForOp() if CORES in op.attributes:
                return self._shared_body(op)
            case ops.ForOp():
                return self._run_time_loop(op) if op.axis is Axis.DYNAMIC else [self._loop(op)]
            case ops.UnrolledOp() if not keeps_order(op):
                return self._unrolled(op)
            case ops.IfOp():
                return self._branch(op)
            case ops.WhileOp():
                return self._while(op, None)
        return self._body(op)

    def _shared_body(self, loop: ops.ForOp) -> list[ast.stmt]:
        name, body = self._context.count(loop.index, loop), self._body(loop)
        core = syntax.call("nl.program_id", ast.Constant(0))
        return [syntax.assign(name, core), *body] if loop.index.uses else body

    def _loop(self, op: ops.ForOp) -> ast.For:
        self._context.count(op.index, op)
        if written := op.source_range:
            self._context.source_ranges[op.index] = written
        lower, upper = op.bounds()
        return self._counted(
            op.index, written or SourceRange(lower, upper, op.step), self._body(op)
        )

    def _counted(self, index: SSAValue, values: SourceRange, body: list[ast.stmt]) -> ast.For:
        context, stop = self._context, values.stop
        last = context.index(stop) if stop.terms else syntax.size(stop.constant)
        bounds = context.index(values.start), last, ast.Constant(values.step)
        loop = syntax.loop(context.names[index], syntax.call("range", *bounds), body)
        context.loops[loop] = index
        return loop

    def _unrolled(self, op: ops.UnrolledOp) -> list[ast.stmt]:
        """The last piece joins the one before it, if it is much the same."""
        pieces = list(op.block.ops)
        has_tail = len(pieces) > 1 and is_scope(pieces[-1], ScopeKind.ITERATION)
        may_join = CLASSIC in self._function.attributes and len(pieces) > (2 if has_tail else 1)
        is_split = may_join and any(map(splits_a_ring, (op, *ancestors(op))))
        if is_split and (spans := spans_of(pieces)):
            return self._joined(pieces, *spans)
        if not has_tail:
            return self._sequence(pieces)
        context, (*before, main, tail) = self._context, pieces
        statements, loop = self._sequence(before), None
        if isinstance(main, ops.ForOp):
            trips = main.trips()
            if not trips or main.axis is Axis.DYNAMIC or (main.bounds()[0], main.step) != (ZERO, 1):
                return statements + self._sequence([main, tail])
            index, loop = main.index, self._loop(main)
            body = loop.body
        else:
            trips, index = 1, Block(arg_types=[IndexType()]).args[0]
            context.count(index, main)
            body = self._sequence([main])
        context.names.keep(context.names[index], until=context.names.end[tail])
        last = self._sequence([tail])
        taken = {n.id for part in body + last for n in ast.walk(part) if isinstance(n, ast.Name)}

        nest = (*ancestors(op), *main.walk())
        is_nested = any(isinstance(other, ops.UnrolledOp) for other in nest)

        def fresh(wanted: str) -> str:
            wanted = f"{context.names[index]}_size" if is_nested else wanted
            return context.names.fresh(wanted, op, context.names.end[op], besides=taken)

        if (merged := rerolled(context, index, trips, (body, last), fresh)) is None:
            return statements + ([loop, *syntax.tail(last)] if loop else body + last)
        values = context.source_ranges.get(index) or SourceRange(ZERO, ZERO, 1)
        return [*statements, self._counted(index, values.lasting(Expr(trips + 1)), merged)]

    def _joined(self, pieces: list[Operation], start: Expr, spans: list[range]) -> list[ast.stmt]:
        """The pieces stay apart unless one name can be the index of them all."""
        drafts = [self._sequence([piece]) for piece in pieces]
        indices, bodies, others = list[SSAValue](), list[list[ast.stmt]](), list[ast.stmt]()
        for piece, statements in zip(pieces, drafts, strict=True):
            match piece, statements:
                case ops.ForOp(index=index), [ast.For(body=body)]:
                    indices.append(index)
                    bodies.append(body)
                case _:
                    others += statements
                    bodies.append(statements)
        name, *more = {self._context.names[index] for index in indices}
        taken = {n.id for part in others for n in ast.walk(part) if isinstance(n, ast.Name)}
        if more or name in taken:
            return [statement for statements in drafts for statement in statements]
        values = SourceRange(start, start + spans[-1].stop, 1)
        names, whole = self._context.names, pieces[0].parent_op()
        assert whole is not None
        counter = Index(
            name,
            value_at=lambda iteration: self._context.index(start + iteration),
            fresh=lambda wanted: names.fresh(wanted, whole, names.end[whole]),
        )
        return [self._counted(indices[0], values, joined(counter, spans, bodies))]

    def _branch(self, op: ops.IfOp) -> Iterable[ast.stmt]:
        condition = op.condition()
        if isinstance(condition, SSAValue):
            loop = op.block.first_op
            if not isinstance(loop, ops.WhileOp) or loop.next_op or op.orelse.blocks:
                raise inexpressible("a branch on a run-time condition")
            return self._while(loop, self._registers.tested(condition))
        differences = (self._context.resolved(test.difference) for test in condition)
        if not all(map(self._context.is_static, differences)) and (dma := guarded_transfer(op)):
            return self._statements.instruction(dma, skips=True)
        test = syntax.all_of(list(map(self._context.test, condition)))
        body = self._assuming(condition, op.block)
        opposite = [Predicate(one.difference, one.comparison.negated) for one in condition]
        otherwise = [
            statement
            for block in op.orelse.blocks
            for statement in self._assuming(opposite if len(opposite) == 1 else [], block)
        ]
        return [ast.If(test, syntax.block(body), otherwise)] if body or otherwise else []

    def _assuming(self, predicates: Sequence[Predicate], block: Block) -> list[ast.stmt]:
        context, ranges = self._context, self._context.ranges
        context.ranges = ranges.assuming(predicates) or ranges if predicates else ranges
        body = self._block(block)
        context.ranges = ranges
        return body

    def _run_time_loop(self, op: ops.ForOp) -> list[ast.stmt]:
        names = self._context.names
        lower, upper = map(self._registers.index, op.bounds())
        index = names.for_index(op.index, op)
        step = {"step": ast.Constant(op.step)} if op.step > 1 else {}
        if self._context.release < _LOOP_FUNCTIONS:
            values = syntax.call("nl.dynamic_range", lower, upper, **step)
            return [syntax.loop(index, values, self._body(op))]
        name = names.fresh("body", op, names.end[op])
        call = syntax.call("nl.fori_loop", lower, upper, syntax.name(name), **step)
        return [syntax.function(name, [index], self._body(op)), ast.Expr(call)]

    def _while(self, op: ops.WhileOp, first: SSAValue | None) -> Iterator[ast.stmt]:
        """Without a `first` condition, the body runs at least once."""
        names, registers = self._context.names, self._registers
        name, going = (names.fresh(word, op, names.end[op]) for word in ("body", "going"))
        body = self._body(op)
        following = registers.tested(op.condition)
        cell = registers.cell_of(following)
        if first is not None and cell is not None and registers.cell_of(first) is cell:
            going = names[cell]
        else:
            yield syntax.assign(going, syntax.call("nisa.register_alloc"))
            yield _move(going, ast.Constant(1) if first is None else registers.value(first))
            body.append(_move(going, registers.value(following)))
        if self._context.release < _LOOP_FUNCTIONS:
            yield ast.While(syntax.name(going), syntax.block(body), [])
        else:
            yield syntax.function(name, ["_"], [*body, ast.Return(syntax.name(going))])
            yield ast.Expr(syntax.call("nl.while_loop", syntax.name(going), syntax.name(name)))


def _move(register: str, value: ast.expr) -> ast.stmt:
    return ast.Expr(syntax.call("nisa.register_move", dst=syntax.name(register), src=value))
