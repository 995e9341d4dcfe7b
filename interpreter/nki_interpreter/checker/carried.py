"""Loop-carried dependences in a classic `affine_range`, found by time stamps in shadow memory.

Each element holds the time of its last write. A read is carried if that lies after the loop was
entered and before this iteration began, as in `x[i + 1] = x[i] * 2` from the second iteration on.
"""

from __future__ import annotations

from collections.abc import Container, Hashable

from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access, accesses
from nki_dialect.diagnostics import ERROR, WARNING, Code, note_at
from nki_dialect.enums import Axis
from nki_dialect.ir.operators import Operator
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_interpreter.checker.log import Log
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.stepping.nest import LoopStack, is_piece

_ASSOCIATIVE = (
    *(Operator.add, Operator.multiply, Operator.maximum, Operator.minimum),
    *(Operator.bitwise_and, Operator.bitwise_or, Operator.bitwise_xor),
    *(Operator.logical_and, Operator.logical_or, Operator.logical_xor),
)
_COPIES = (ops.TensorCopyOp, ops.DmaCopyOp, ops.MaskedCopyOp)


def is_affine(op: Operation) -> bool:
    return isinstance(op, ops.ForOp | ops.UnrolledOp) and op.axis is Axis.AFFINE


def may_carry(op: Operation, root: SSAValue) -> bool:
    """Whether the tensor outlives an iteration of the innermost affine loop round `op`."""
    loop = op.parent_op()
    while loop is not None and (not is_affine(loop) or is_piece(loop)):
        loop = loop.parent_op()
    return loop is not None and not loop.is_ancestor(root.owner)


def stamp(op: Instruction, touch: Touch, nest: LoopStack) -> None:
    shadow = touch.shadow
    if shadow.stamps is None:
        shadow.stamps = shadow.blank()
        if isinstance(op, ops.MemsetOp) and touch.window.is_whole:
            return  # a block of `nl.zeros` is filled where it is first used
    shadow.stamps.write(touch.window, nest.clock)


class Carried:
    def __init__(self, log: Log, reads: Container[tuple[Operation, SSAValue]] | None) -> None:
        """If `reads` are given, the others have been proved to carry nothing."""
        self._log, self._reads = log, reads
        self._reductions: dict[tuple[Operation, SSAValue], bool] = {}

    def check_read(self, op: Instruction, touch: Touch, nest: LoopStack) -> None:
        stamps, root = touch.shadow.stamps, touch.tile.root
        if stamps is None or not self._log.is_new(Code.LOOP_DEPENDENCE, op):
            return
        if self._reads is not None and (op, root) not in self._reads:
            return
        latest = stamps.highest(touch.window)
        for level in reversed(nest.levels):
            if latest < level.entered or not level.number or not is_affine(level.loop):
                continue
            if latest >= level.advanced:
                if stamps.cells is None:
                    continue
                times = stamps.read(touch.window)
                if not ((times >= level.entered) & (times < level.advanced)).any():
                    continue
            if (level.loop, root) not in self._reductions:
                self._reductions[level.loop, root] = is_a_reduction(level.loop, root)
            is_reduction = self._reductions[level.loop, root]
            if not (is_reduction and touch.field == "dst"):  # a matmul may sum across the loop
                self._report(op, touch, level.loop, nest, is_reduction)
                return

    def _report(
        self, op: Instruction, touch: Touch, loop: Operation, nest: LoopStack, is_reduction: bool
    ) -> None:
        root, name = touch.tile.root, touch.tile.label
        writers = [
            note_at(user, f"`{name}` is written here")
            for user in _instructions(loop)
            if any(access.root is root and Use.WRITE in access.use for access in accesses(user))
        ]
        through = "" if writers else f", where `{name}` is written through another argument"
        notes = [*writers[:1], note_at(loop, f"in this affine_range{through}")]
        if is_reduction:
            severity, fix = WARNING, "use nl.loop_reduce, or nl.sequential_range"
            message = f"`{name}` is reduced across an affine_range, which the vendor may refuse"
        else:
            severity, fix = ERROR, "use nl.sequential_range"
            message = f"{op.name} reads what an earlier iteration left in `{name}`"
        position = nest.position()
        self._log.report(Code.LOOP_DEPENDENCE, severity, op, message, name, position, notes, fix)


def _instructions(loop: Operation) -> list[Instruction]:
    return [op for op in loop.walk() if isinstance(op, Instruction)]


def is_a_reduction(loop: Operation, root: SSAValue) -> bool:
    """Whether each part of the tensor is only combined with more by one operator, and put back."""
    operators: dict[Hashable, Operator] = {}
    made_from: dict[SSAValue, Hashable] = {}
    is_put_back = False
    for op in _instructions(loop):
        operands = list(accesses(op))
        carried = [
            a for a in operands if a.use is Use.READ and (a.root is root or a.root in made_from)
        ]
        dst = next((access for access in operands if access.field == "dst"), None)
        if not carried:
            is_put_back |= isinstance(op, ops.MatmulOp) and dst is not None and dst.root is root
            continue
        part = made_from.get(carried[0].root) or _part(carried[0])
        if len(carried) > 1 or dst is None:
            return False
        if not isinstance(op, _COPIES):
            operator = _combining(op, carried[0].field)
            if operator not in _ASSOCIATIVE or operators.setdefault(part, operator) is not operator:
                return False
        if dst.root is root and _part(dst) == part:
            is_put_back = True
        elif dst.root is not root and loop.is_ancestor(dst.root.owner):
            made_from[dst.root] = part
        else:
            return False
    return is_put_back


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
        case ops.ScalarTensorTensorOp(op1=last) | ops.TensorScalarOp(op1=last), "operand1":
            return last
        case ops.TensorScalarOp(op0=first, op1=second), _ if first is second:
            return first
        case ops.ActivationOp(op=Operator.copy), "bias":
            return Operator.add
        case ops.DmaComputeOp(), _:
            return Operator.add
    return None
