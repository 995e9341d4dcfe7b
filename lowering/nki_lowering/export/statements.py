"""Spells the ops without a body: allocations and instructions."""

from __future__ import annotations

import ast
import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.traversal import ancestors, users
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Comparison, Engine, Keyword, OutOfBoundsMode, Space
from nki_dialect.ir.affine import Expr, Predicate
from nki_dialect.ir.names import name_of
from nki_dialect.ir.types import member_count, tensor_type
from nki_dialect.ops.fields import Condition
from nki_dialect.ops.instruction import NAME_ATTRIBUTE, Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.rulebook.releases import Release
from nki_lowering.export import syntax
from nki_lowering.export.boxes import Box
from nki_lowering.export.broadcasts import Broadcast, find_broadcast
from nki_lowering.export.constants import spell_array
from nki_lowering.export.context import CASTS, Context, inexpressible, spell_dtype
from nki_lowering.export.ordering import Ordering
from nki_lowering.export.registers import Registers, is_register
from nki_lowering.export.signature import spell_result
from nki_lowering.export.spellings import SPELLINGS, Gathered, spell_keyword
from nki_lowering.export.views import Views
from nki_lowering.legalize.scalars import DIVISIONS

_SPELLED_WHERE_USED: tuple[type[Operation], ...] = (
    *(ops.AccessPatternOp, ops.MemberOp, ops.ContinueOp, *CASTS),
    *(arith.ConstantOp, arith.CmpiOp, affine.ApplyOp),
    *DIVISIONS,
)
_Indirect = ops.IndirectReadOp | ops.IndirectWriteOp


class Statements:
    def __init__(self, function: FuncOp, context: Context) -> None:
        self._function, self._context = function, context
        self.registers: Registers = Registers(context, lambda tensor: self._views.operand(tensor))
        self._views: Views = Views(context, self.registers.register)
        self.ordering = Ordering(function, context.names)
        self.broadcasts: dict[Operation, Broadcast] = {}
        """By the op that each stands for."""
        self.constants: list[ast.stmt] = []
        """The arrays that stand before the kernel."""
        self._labels = collections.Counter(
            op.attributes.get(NAME_ATTRIBUTE) for op in context.names.start
        )

    def of(self, op: Operation) -> Iterable[ast.stmt]:
        match op:
            case _ if op in self.broadcasts:
                tile, row, _ = self.broadcasts[op]
                shape = syntax.shape(tile.tile.shape)
                call = syntax.call("nl.broadcast_to", self._views.operand(row), shape)
                return [syntax.assign(self._context.names[tile.result], call)]
            case _ if isinstance(op, _SPELLED_WHERE_USED):
                return ()
            case ops.AllocOp():
                return self._tile(op)
            case Instruction() if type(op) in SPELLINGS:
                return self.instruction(op)
            case ops.FamilyOp():
                return self._family(op)
            case ops.MaskedCopyOp():
                return self._box(op)
            case ops.ScalarLoadOp():
                return self.registers.load(op)
            case ops.ScalarStoreOp():
                return self.registers.store(op)
            case ops.IndirectReadOp() | ops.IndirectWriteOp():
                return self._indirect_copy(op)
            case ops.ConstantOp():
                return self._constant(op)
            case ReturnOp():
                result = spell_result(self._function, map(self._views.operand, op.arguments))
                return () if result is None else [ast.Return(result)]
        raise inexpressible(op.name)

    def instruction(self, op: Instruction, *, skips: bool = False) -> Iterable[ast.stmt]:
        """With `skips`, it is a transfer that leaves out what is out of bounds."""
        fields, release = op.arguments(), self._context.release
        if isinstance(op, ops.QuantizeMxOp) and op.saturating == release.doubles_mx_scale:
            raise inexpressible(f"the scales of another release's quantize_mx in NKI {release}")
        for field in op.FIELDS:
            if isinstance(field, Condition) and field.name in fields:
                fields[field.name] = self._truth(fields[field.name])
        function, arguments = SPELLINGS[type(op)](op, fields)
        if skips:
            arguments["oob_mode"] = OutOfBoundsMode.skip
        if isinstance(position := arguments.get("tile_position"), tuple):
            # As indices, so that iterations which differ only here are rolled into one body.
            arguments["tile_position"] = tuple(map(Expr, position))
        module, _, name = function.partition(".")
        form = f"{syntax.MODULES[module].split()[1]}.{name}"
        for used in (form, *(f"{form}({key}=)" for key in arguments)):
            self._context.require(used)
        keywords = {key: self._argument(value, skips) for key, value in arguments.items()}
        call = syntax.call(function, **keywords, **self._label(op))
        if op.results:
            name = self._context.names.for_scalar(op.results[0], op, "rank")
            return [syntax.assign(name, call)]
        return self.ordering.statements(op, call)

    def _box(self, op: ops.MaskedCopyOp) -> Iterable[ast.stmt]:
        box = Box(op, self._context)
        dst, src = (box.cut(self._views.operand(side)) for side in (op.dst, op.src))
        if op.engine is Engine.dma:
            call = syntax.call("nisa.dma_copy", dst=dst, src=src)
        else:
            engine = spell_keyword(op.engine)
            call = syntax.call("nisa.tensor_copy", dst=dst, src=src, engine=engine)
        return box.guarded(list(self.ordering.statements(op, call)))

    def _truth(self, count: Expr) -> ast.expr:
        test = Predicate(count, Comparison.GT)
        if count.terms:
            return self._context.test(test)
        return ast.Constant(count.constant > 0)

    def _argument(self, value: object, skips: bool = False) -> ast.expr:
        match value:
            case SSAValue():
                return self._views.operand(value, skips=skips)
            case Keyword():
                self._context.require(f"nki.language.{value.name}")
                return spell_keyword(value)
            case Expr():
                return self.registers.index(value)
            case ast.expr():
                return value
            case Gathered(table, rows, count):
                picks = self._views.operand(rows)
                return self._views.gathered(table, picks, count, tensor_type(rows).size)
            case tuple([tuple(), *_]):
                return syntax.list_of(syntax.list_of(map(syntax.size, pair)) for pair in value)
            case tuple() if len(value) <= 4:
                return syntax.tuple_of(map(self._argument, value))
            case list() | tuple():
                return syntax.list_of(self._argument(item, skips) for item in value)
        assert value is None or isinstance(value, int | float | str)
        return ast.Constant(value)

    def _label(self, op: Operation) -> dict[str, ast.expr]:
        """The vendor's compiler needs names to differ, so one that would repeat is left out."""
        label = op.attributes.get(NAME_ATTRIBUTE)
        if not isinstance(label, StringAttr) or self._labels[label] > 1:
            return {}
        if op.results and label.data == name_of(op.results[0]):
            return {}
        repeats = any(isinstance(around, ops.ForOp) for around in ancestors(op))
        return {} if repeats else {"name": ast.Constant(label.data)}

    def _ndarray(self, op: Allocation, **more: ast.expr) -> ast.expr:
        tile = op.tile
        if tile.space is Space.TILED_HBM:
            raise inexpressible(f"a tensor in {tile.space}")
        buffer = {} if tile.space is Space.SBUF else {"buffer": syntax.dotted(f"nl.{tile.space}")}
        self._context.require(f"nki.language.{tile.dtype}")
        dtype = spell_dtype(tile.dtype)
        return syntax.call("nl.ndarray", syntax.shape(tile.shape), dtype=dtype, **buffer, **more)

    def _tile(self, op: ops.AllocOp) -> Iterable[ast.stmt]:
        if is_register(op.result):
            return self.registers.allocate(op)
        uses = list(users(op.result))
        if not uses or self._stands_for_indirect_view(op, uses):
            return ()
        name = self._context.names.for_tensor(op)
        if any(isinstance(user, ops.ConstantOp) for user in uses):
            return ()
        if self._context.release >= Release.V0_3 and (broadcast := find_broadcast(op)):
            self.broadcasts[broadcast.filling] = broadcast
            return ()
        more = self._label(op)
        for address in op.addresses():
            more["address"] = syntax.tuple_of(map(self._context.index, address))
        return [syntax.assign(name, self._ndarray(op, **more))]

    def _constant(self, op: ops.ConstantOp) -> Iterator[ast.stmt]:
        if not isinstance(op.dst.owner, ops.AllocOp):
            raise inexpressible("a constant in a part of a tensor")
        name = self._context.names[op.dst]
        array = f"{name.upper()}_VALUES_{len(self.constants) + 1}".removesuffix("_1")
        array = self._context.names.fresh(array, self._function, len(self._context.names.start))
        self.constants.append(syntax.assign(array, spell_array(op.data, op.dst.type.shape)))
        yield syntax.assign(name, syntax.call("nl.shared_constant", syntax.name(array)))

    def _family(self, op: ops.FamilyOp) -> Iterator[ast.stmt]:
        names = self._context.names
        name = names.for_tensor(op)
        addresses = [[part.constant for part in address] for address in op.addresses()]
        slot = names.fresh("slot", op, names.start[op]) if addresses else "_"
        more = (
            {"address": _address_in(addresses, slot, member_count(op.result))} if addresses else {}
        )
        append = syntax.method(syntax.name(name), "append", self._ndarray(op, **more))
        count = syntax.size(member_count(op.result))
        members = syntax.call("range", ast.Constant(0), count, ast.Constant(1))
        yield syntax.assign(name, syntax.list_of([]))
        yield syntax.loop(slot, members, [ast.Expr(append)])

    def _stands_for_indirect_view(self, op: ops.AllocOp, uses: Sequence[Operation]) -> bool:
        """Whether the tile only carries one instruction's operand from or to its table."""
        moves = [
            user for user in uses if isinstance(user, _Indirect) and _dense_side(user) is op.result
        ]
        others = set(uses) - set(moves)
        is_direct = all(use.operation in uses for use in op.result.uses)
        if not moves or len(others) != 1 or not is_direct:
            return False
        (user,) = others
        if isinstance(user, _Indirect) or not all(_are_neighbours(move, user) for move in moves):
            return False
        self._views.indirect[op.result] = lambda: self._indirect_view(moves[0])
        return True

    def _indirect_view(self, op: _Indirect) -> ast.expr:
        count = syntax.size(tensor_type(_dense_side(op)).row_elements)
        table, index = map(self._views.operand, (_table(op), op.index))
        return syntax.method(table, "indirect", index, num_elem=count)

    def _indirect_copy(self, op: _Indirect) -> Iterable[ast.stmt]:
        if _dense_side(op) in self._views.indirect:
            return ()
        if op.group != target_of(op).gpsimd_partitions:
            raise inexpressible(f"an indirect copy in groups of {op.group} partitions")
        sides = [self._views.operand(_dense_side(op)), self._indirect_view(op)]
        dst, src = sides if isinstance(op, ops.IndirectReadOp) else reversed(sides)
        return self.ordering.statements(op, syntax.call("nisa.tensor_copy", dst=dst, src=src))


def _dense_side(op: _Indirect) -> SSAValue:
    return op.dst if isinstance(op, ops.IndirectReadOp) else op.src


def _table(op: _Indirect) -> SSAValue:
    return op.src if isinstance(op, ops.IndirectReadOp) else op.dst


def _are_neighbours(move: _Indirect, user: Operation) -> bool:
    """Whether a gather comes just before its instruction, or a scatter just after."""
    first, last = (move, user) if isinstance(move, ops.IndirectReadOp) else (user, move)
    between = first.next_op
    while between is not None and between is not last:
        is_dense_side = isinstance(between, ops.AllocOp) and any(
            isinstance(other, _Indirect) for other in users(between.result)
        )
        if not is_dense_side and not isinstance(between, (*_SPELLED_WHERE_USED, type(move))):
            return False
        between = between.next_op
    return between is last


def _address_in(addresses: Sequence[Sequence[int]], slot: str, members: int) -> ast.expr:
    """That of a family's member: a formula if they are evenly spaced, and else from a table."""

    def turn() -> ast.expr:
        wraps = len(addresses) < members
        count = ast.Constant(len(addresses))
        return ast.BinOp(syntax.name(slot), ast.Mod(), count) if wraps else syntax.name(slot)

    steps = {(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(addresses)} or {(0, 0)}
    if len(steps) > 1:
        table = (syntax.tuple_of(map(ast.Constant, address)) for address in addresses)
        return syntax.subscript(syntax.tuple_of(table), turn())
    return syntax.tuple_of(
        ast.BinOp(ast.BinOp(ast.Constant(step), ast.Mult(), turn()), ast.Add(), ast.Constant(first))
        for first, step in zip(addresses[0], steps.pop(), strict=True)
    )
