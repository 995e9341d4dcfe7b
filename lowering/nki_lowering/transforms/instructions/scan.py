"""`nki-scan{at=I}`: a loop that makes each column from the one before becomes one scan.

```mlir
nki.for sequential %j = 1 to 512 {                nki.memset(dst = %ones, value = 1.0)
  %sums[:, %j] = %sums[:, %j - 1] + %x[:, %j] =>  %sums[:, 1:] = (%ones * previous) + %x[:, 1:]
}                                                 // tensor_tensor_scan, from %sums[:, 0]
```

The loop may also keep its state in a column of its own, and copy that out each time. A step is one
instruction with one or two operators. The state must be float32, as that of a scan is. A step that
makes several columns, as after `nki-merge`, has so many lanes, and each gets a scan of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.rewriter import InsertPoint

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.objections import merged
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Axis
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.operators import BITWISE, Operator
from nki_dialect.ops import (
    ForOp,
    MemsetOp,
    ScalarTensorTensorOp,
    TensorCopyOp,
    TensorScalarOp,
    TensorTensorOp,
    TensorTensorScanOp,
)
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import label_of
from nki_dialect.remarks import line_of
from nki_dialect.rewriting.rewriter import KernelRewriter
from nki_lowering.transforms.instructions.base import InstructionPass
from nki_lowering.transforms.instructions.calls import (
    Call,
    erase,
    is_plain_tile,
    new_tile,
    same_elements,
    with_shape,
)
from nki_lowering.transforms.instructions.links import operand, require_rewritable
from nki_lowering.transforms.instructions.stages import Stage, stages_of
from nki_lowering.transforms.loops.base import require_plain
from nki_lowering.transforms.loops.keep import erase_idle
from nki_lowering.transforms.loops.nests import peel, statements
from nki_lowering.transforms.movement.layouts import is_nested
from nki_lowering.transforms.targeted import Ops, Plan, Refusal


@dataclass(frozen=True)
class ScanPass(InstructionPass):
    name = "nki-scan"
    DONE: ClassVar = "made a scan"
    AIMS_AT: ClassVar = (TensorTensorOp, TensorScalarOp, ScalarTensorTensorOp)

    def planned(self, ops: Ops) -> Plan:
        step = self.subject(ops)
        loop, state = step.parent_op(), operand(step, "dst")
        if state.view.dtype is not float32:
            raise Refusal("its result is not float32")
        if not isinstance(loop, ForOp) or not loop.trips():
            raise Refusal("no loop with a fixed count repeats it")
        require_plain(loop)
        recurrence = _Recurrence(loop, step)
        calls = list(recurrence.calls())
        require_rewritable(recurrence.body)
        for call in calls:
            call.require_legal(target_of(step))

        def rewrite() -> None:
            peel(loop)
            rewriter = KernelRewriter(InsertPoint.before(loop), step)
            if lanes := recurrence.lanes:
                rewriter = rewriter.inside(rewriter.insert(lanes).block)
            for call in calls:
                call.emit(rewriter)
            erase(recurrence.body)
            erase_idle([loop])

        summary = f"made the columns of `{label_of(recurrence.results.root)}` in one scan"
        return Plan(step, summary, rewrite)


class _Recurrence:
    def __init__(self, loop: ForOp, step: Instruction) -> None:
        self.loop, self.step, self.state = loop, step, operand(step, "dst")
        self.count, self.lanes = loop.trips() or 0, None
        if (width := self.state.view.row_elements) > 1:
            self.lanes = ForOp.of(Axis.SEQUENTIAL, ZERO, Expr(width))
            self.lanes.index.name_hint = "lane"
        match statements(loop.block):
            case [_]:
                self.body, self.results = [step], self.state
                back = {loop.index: Expr.of(loop.index) - 1}
                self.previous = replace(self.state, offset=self.state.offset.substitute(back))
            case [_, TensorCopyOp() as copy] if self._is_copied_out(copy):
                self.body, self.results = [step, copy], operand(copy, "dst")
                self.previous = self.state
            case _:
                raise Refusal("the loop does more than this step")
        reached = self.count + (self.results is self.state)  # with the one that it starts from
        if not is_nested([(abs(self._stride(self.results)), reached), *self.results.pattern[1:]]):
            raise Refusal("it comes back to a column")

    def _is_copied_out(self, copy: TensorCopyOp) -> bool:
        dst, src = operand(copy, "dst"), operand(copy, "src")
        is_apart = dst.root is not src.root and dst.view.dtype is float32
        return is_apart and same_elements(src, self.state) and not self._stride(src)

    def calls(self) -> Iterator[Call]:
        first, second = self._stages()
        fields: dict[str, object] = {}
        for n, (operator, given, reverse) in enumerate((first, second)):
            if isinstance(given, Access):
                is_in_place = self.results is self.state and same_elements(given, self.state)
                if given.root in (self.state.root, self.results.root) and not is_in_place:
                    raise Refusal(f"it reads more of `{label_of(given.root)}` than the last column")
                data = self._all_columns(given)
            else:
                data = new_tile((self.state.view.rows, self.count), float32, "constant")
                yield Call.to(MemsetOp, dst=data, value=given)
            # A scan has its state on the right of the first operator, and on the left of the next.
            fields |= {f"data{n}": data, f"op{n}": operator, f"reverse{n}": reverse == bool(n)}
        initial, dst = self._column(self.previous, 0), self._all_columns(self.results)
        yield Call.to(TensorTensorScanOp, dst=dst, initial=initial, **fields)
        if self.results is not self.state:
            last = self._column(self.results, self.count - 1)
            yield Call.to(TensorCopyOp, dst=self._column(self.state, 0), src=last)

    def _stages(self) -> tuple[Stage, Stage]:
        """What a step does to the previous column."""
        start, (first, *rest) = _chain(self.step)
        if not same_elements(start, self.previous):
            other = first.operand
            if not isinstance(other, Access) or not same_elements(other, self.previous):
                raise Refusal("its first operator does not take the previous column")
            first = Stage(first.operator, start, not first.reverse)
        if any(stage.operator in BITWISE for stage in (first, *rest)):
            raise Refusal("a scan only does arithmetic")
        if any(stage.operand is None for stage in (first, *rest)):
            raise Refusal("an operator has one operand")
        return (first, rest[0]) if rest else (Stage(Operator.multiply, 1.0, True), first)

    def _stride(self, column: Access) -> int:
        index, tile = self.loop.index, column.root.owner
        stride = column.offset.slope(index)
        is_fixed = not column.member.depends_on(index) and not column.partition.depends_on(index)
        is_a_column = len(merged(column.pattern[1:])) < 2 and column.view.dtype.is_float
        is_lasting = is_plain_tile(tile) and not self.loop.is_ancestor(tile)
        if stride is None or not (is_fixed and is_a_column and is_lasting):
            raise Refusal(f"{line_of(self.step)} does not go along `{label_of(column.root)}`")
        return stride

    def _column(self, access: Access, position: int) -> Access:
        """That of one lane, in a given step."""
        offset = access.offset.substitute({self.loop.index: Expr(position)})
        for stride, _ in merged(access.pattern[1:]):
            assert self.lanes is not None
            offset += Expr.of(self.lanes.index) * stride
        column = with_shape(access, (access.view.rows, 1), (access.strides[0], 1))
        return replace(column, offset=offset)

    def _all_columns(self, column: Access) -> Access:
        shape, strides = (column.view.rows, self.count), (column.strides[0], self._stride(column))
        return with_shape(self._column(column, 0), shape, strides)


def _chain(op: Instruction) -> tuple[Access, list[Stage]]:
    """An instruction as its first operand, and what is done to that."""
    call = Call.of(op)
    if isinstance(op, TensorTensorOp):
        return call["data1"], [Stage(op.op, call["data2"])]
    if isinstance(op, ScalarTensorTensorOp):
        first = Stage(op.op0, call["operand0"], op.reverse0)
        return call["data"], [first, Stage(op.op1, call["operand1"], op.reverse1)]
    return call["data"], stages_of(op)
