"""What both kinds of hoisting ask of a loop and of a tile."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from nki_dialect.enums import Space
from nki_dialect.ops import AccessPatternOp, ForOp, MemberOp, UnrolledOp
from nki_dialect.ops.control import RegionOp, ScopeKind, is_scope
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_lowering.directives import ancestors


def is_directed(op: RegionOp) -> bool:
    return bool(op.directives) or is_scope(op, ScopeKind.NO_REORDER)


def may_hoist_from(loop: ForOp) -> bool:
    """Whether it is sure to repeat, is a whole loop, and the kernel says nothing of its order."""
    if (loop.trips() or 0) < 2 or isinstance(loop.parent_op(), UnrolledOp):
        return False
    return not any(map(is_directed, (loop, *ancestors(loop))))


def is_plain(op: object) -> bool:
    """A tile that has no address or ring shares its bytes with no other."""
    if not isinstance(op, Allocation):
        return False
    return op.tile.space is Space.SBUF and op.placement is None and op.ring is None


def may_write(op: Operation, root: SSAValue) -> bool:
    if not isinstance(op, Instruction):
        return True
    for _, value, use in op.tensors():
        viewed: SSAValue = value
        while isinstance(viewed.owner, AccessPatternOp | MemberOp):
            viewed = viewed.owner.operands[0]
        if viewed is root and Use.WRITE in use:
            return True
    return False
