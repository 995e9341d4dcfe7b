"""Slips of the kinds that a kernel's author makes, drawn into IR. Most give the checker work."""

from __future__ import annotations

import random

from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import InsertPoint, Rewriter

from nki_dialect import ops
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.enums import Axis, Comparison
from nki_dialect.ir.affine import ZERO, Expr, Predicate, to_affine_map
from nki_dialect.ops.control import AxisAttr, ScopeKind, is_scope
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, Placement, PlacementAttr


def with_faults(module: ModuleOp, chance: random.Random) -> ModuleOp:
    """A copy with up to three. It may not verify, like what a check traces past an error."""
    module = module.clone()
    for _ in range(chance.choice((1, 1, 2, 3))):
        kind, slip = chance.choice(SLIPS)
        if sites := [op for op in module.walk() if isinstance(op, kind)]:
            slip(chance.choice(sites), chance)
    return module


def _an_index(op, chance):
    """One of the loops round `op`, which may wrap round or move slowly."""
    loops = [outer for outer in ancestors(op) if isinstance(outer, ops.ForOp)]
    if not loops:
        return ZERO
    index = Expr.of(chance.choice(loops).index)
    mixed = index + Expr.of(chance.choice(loops).index)
    return chance.choice((index, index, index % 2, index // 2, mixed % 3, mixed // 4))


def _a_shift(op, chance):
    return _an_index(op, chance) * chance.choice((0, 1, 1, -1, 4)) + chance.choice((0, 1, -1, 2))


def _enclose(op, region):
    Rewriter.insert_op(region, InsertPoint.before(op))
    op.detach()
    region.block.add_op(op)


def drop(op, chance):
    if not op.results:
        Rewriter.erase_op(op)


def guard(op, chance):
    if not op.results:
        test = Predicate(_an_index(op, chance) - chance.randrange(4), chance.choice([*Comparison]))
        _enclose(op, ops.IfOp.of([test]))


def delay(op, chance):
    last = op.parent.last_op
    if not op.results and last is not op:
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(last))


def shift_a_view(op, chance):
    start = list(op.start()) if op.result.type.on_chip else [op.start()[1]]
    start[chance.choice((0, -1, -1))] += _a_shift(op, chance)
    indices, op.start_map = to_affine_map(start)
    op.operands = [op.source, *indices]


def shift_a_member(op, chance):
    indices, op.index_map = to_affine_map([op.index + _a_shift(op, chance)])
    op.operands = [op.family, *indices]


def change_the_trips(op, chance):
    lower, upper = op.bounds()
    op.source_step = None
    upper += chance.choice((Expr(-1), Expr(1), Expr(5), _an_index(op, chance)))
    op.operands, op.bounds_map = to_affine_map([lower, upper])


def claim_independence(op, chance):
    if op.axis is Axis.SEQUENTIAL:
        op.axis_attr = AxisAttr(Axis.AFFINE)


def hoist(op, chance):
    loop = next((outer for outer in ancestors(op) if isinstance(outer, ops.ForOp)), None)
    if loop and not op.operands and not isinstance(loop.parent_op(), ops.UnrolledOp):
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(loop))


def pin(op, chance):
    if op.placement is Placement.ASSIGNED:
        op.ring, op.placement_attr = None, PlacementAttr(Placement.PINNED)
    elif op.tile.on_chip and op.ring is None and isinstance(op, ops.AllocOp):
        op.place_at(Placement.PINNED, [ZERO, _an_index(op, chance) % 2 * 2048])


def change_the_sum(op, chance):
    condition = chance.choice((None, ZERO, Expr(1), _an_index(op, chance)))
    twin = type(op).of(**op.arguments() | {"accumulate": condition})
    twin.location = op.location
    Rewriter.replace_op(op, twin)


def _programs(op):
    return [top for top in op.body.ops if is_scope(top, ScopeKind.KERNEL)]


def repeat_the_kernel(function, chance):
    """What it allocates first is then carried from one round to the next."""
    trips, axis = Expr(chance.choice((3, 6))), chance.choice((Axis.AFFINE, Axis.SEQUENTIAL))
    for program in _programs(function):
        loop, body = ops.ForOp.of(axis, ZERO, trips), list(program.block.ops)
        program.block.add_op(loop)
        for op in body:
            if not isinstance(op, Allocation) or op.operands or chance.random() < 0.7:
                op.detach()
                loop.block.add_op(op)


def add_a_core(function, chance):
    if len(programs := _programs(function)) == 1:
        programs.append(programs[0].clone())
        Rewriter.insert_op(programs[1], InsertPoint.after(programs[0]))
        for number, program in enumerate(programs):
            program.program = DenseArrayBase.from_list(i64, [number])


def add_barriers(function, chance):
    """On any one tensor, and not always as many on both cores."""
    tensors = [op.result for op in function.body.ops if isinstance(op, ops.AllocOp)]
    data = chance.choice([*tensors, *function.args])
    add_a_core(function, chance)
    for program in _programs(function):
        if places := [op for op in program.walk() if isinstance(op, Instruction)]:
            barrier = ops.CoreBarrierOp.of(data=data, cores=(0, 1))
            Rewriter.insert_op(barrier, InsertPoint.after(chance.choice(places)))


SLIPS = (
    (Instruction, drop),
    (Instruction, guard),
    (Instruction, delay),
    (ops.AccessPatternOp, shift_a_view),
    (ops.MemberOp, shift_a_member),
    (ops.ForOp, change_the_trips),
    (ops.ForOp, claim_independence),
    (Allocation, hoist),
    (Allocation, pin),
    (ops.MatmulOp, change_the_sum),
    (FuncOp, repeat_the_kernel),
    (FuncOp, repeat_the_kernel),
    (FuncOp, add_a_core),
    (FuncOp, add_barriers),
)
