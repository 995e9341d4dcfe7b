"""Values that pass from one iteration of a classic `affine_range` to a later one."""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access, accesses
from nki_dialect.diagnostics import ERROR, WARNING, Code, note_at
from nki_dialect.enums import Axis
from nki_dialect.operators import Operator
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_interpreter.checker.log import Log
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.stepping.nest import Nest, is_piece

_ASSOCIATIVE = (
    *(Operator.add, Operator.multiply, Operator.maximum, Operator.minimum),
    *(Operator.bitwise_and, Operator.bitwise_or, Operator.bitwise_xor),
    *(Operator.logical_and, Operator.logical_or, Operator.logical_xor),
)
_COPIES = (ops.TensorCopyOp, ops.DmaCopyOp, ops.MaskedCopyOp)


def _is_affine(op: Operation) -> bool:
    return isinstance(op, ops.ForOp | ops.UnrolledOp) and op.axis is Axis.AFFINE


def may_carry(op: Operation, root: SSAValue) -> bool:
    """Whether the tensor outlives an iteration of the innermost affine loop round `op`."""
    loop = op.parent_op()
    while loop is not None and (not _is_affine(loop) or is_piece(loop)):
        loop = loop.parent_op()
    return loop is not None and not loop.is_ancestor(root.owner)


def stamp(op: Instruction, touch: Touch, nest: Nest) -> None:
    shadow = touch.shadow
    if shadow.stamps is None:
        shadow.stamps = shadow.blank()
        if isinstance(op, ops.MemsetOp) and touch.window.is_whole:
            return  # a block of `nl.zeros` is filled where it is first used
    shadow.stamps.write(touch.window, nest.clock)


def check_read(op: Instruction, touch: Touch, nest: Nest, log: Log) -> None:
    stamps = touch.shadow.stamps
    if stamps is None or not log.is_new(Code.LOOP_DEPENDENCE, op):
        return
    latest = stamps.highest(touch.window)
    for level in reversed(nest.levels):
        if latest < level.entered or not level.number or not _is_affine(level.loop):
            continue
        if latest >= level.advanced:
            if stamps.cells is None:
                continue
            times = stamps.read(touch.window)
            if not ((times >= level.entered) & (times < level.advanced)).any():
                continue
        _report(op, touch, level.loop, nest, log)
        return


def _report(op: Instruction, touch: Touch, loop: Operation, nest: Nest, log: Log) -> None:
    root, name = touch.tile.root, touch.tile.label
    users = [
        (user, own)
        for user in loop.walk()
        if isinstance(user, Instruction)
        if (own := [access for access in accesses(user) if access.root is root])
    ]
    writer = next(user for user, own in users if any(Use.WRITE in access.use for access in own))
    notes = [note_at(writer, f"`{name}` is written here"), note_at(loop, "in this affine_range")]
    if _is_a_reduction(users):
        severity, fix = WARNING, "use nl.loop_reduce, or nl.sequential_range"
        message = (
            f"`{name}` is reduced across an affine_range, which the vendor's compiler may refuse"
        )
    else:
        severity, fix = ERROR, "use nl.sequential_range"
        message = f"{op.name} reads what an earlier iteration of an affine_range left in `{name}`"
    log.report(Code.LOOP_DEPENDENCE, severity, op, message, name, nest.position(), notes, fix)


def _is_a_reduction(users: list[tuple[Instruction, list[Access]]]) -> bool:
    """Whether the loop only ever combines each part of the tensor with more, by one operator."""
    operators: dict[Hashable, Operator] = {}
    made_from: dict[SSAValue, Hashable] = {}
    for op, own in users:
        reads = [access for access in own if access.use is Use.READ]
        written = {_part(access) for access in own if Use.WRITE in access.use}
        if not reads:
            is_put_back = (
                isinstance(op, _COPIES) and made_from.get(Access.to(op.src).root) in written
            )
            if is_put_back or isinstance(op, ops.MemsetOp | ops.MatmulOp):
                continue
            return False
        operator, part = _combining(op, reads[0].field), _part(reads[0])
        if len(reads) > 1 or operator not in _ASSOCIATIVE or not written <= {part}:
            return False
        if operators.setdefault(part, operator) is not operator:
            return False
        made_from[next(iter(accesses(op))).root] = part
    return True


def _part(access: Access) -> Hashable:
    return access.member, access.partition, access.offset, access.view.size


def _combining(op: Instruction, field: str) -> Operator | None:
    """The operator by which the instruction's result follows from this operand."""
    match op, field:
        case ops.TensorTensorOp(op=Operator.subtract), "data1":
            return Operator.add
        case ops.TensorScalarOp(op0=Operator.subtract, op1=None, reverse0=False), "data":
            return Operator.add
        case ops.TensorTensorOp(op=operator), _:
            return operator
        case ops.TensorScalarOp(op0=operator, op1=None), _:
            return operator
        case ops.ScalarTensorTensorOp(op1=operator), "operand1":
            return operator
        case ops.DmaComputeOp(), _:
            return Operator.add
    return None
