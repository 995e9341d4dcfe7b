"""Taking loops apart, ragged ones too, and making new ones.

The pieces of a ragged loop count as statements of the block round it:

```mlir
nki.unrolled affine {
  nki.for affine %i = 0 to 7 { A }          nki.for affine %i = 0 to 7 { A }
  nki.scope iteration { B }           =>    B
}
```
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeGuard

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from nki_dialect.analysis.traversal import ancestors
from nki_dialect.canonicalization.findings import may_carry_round
from nki_dialect.enums import Axis
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.markers import LOOP_ID
from nki_dialect.ir.names import name_of
from nki_dialect.ops import ForOp, UnrolledOp
from nki_dialect.ops.control import AxisAttr, ScopeKind, is_scope
from nki_dialect.ops.instruction import Instruction
from nki_dialect.rewriting.rewriter import modelled_on

Parts = Sequence[Sequence[Operation]]
"""All the statements of a body, in order, grouped by the loop that they go to."""


def is_wrapper(op: Operation | None) -> bool:
    if not (isinstance(op, UnrolledOp) or is_scope(op, ScopeKind.ITERATION)):
        return False
    assert op is not None
    return "directives" not in op.properties


def flat_ops(block: Block) -> Iterator[Operation]:
    """The ops that the block has after `flatten`."""
    for op in block.ops:
        yield from flat_ops(op.regions[0].block) if is_wrapper(op) else [op]


def is_statement(op: Operation) -> bool:
    """Whether it does something. Other ops define tiles, views and indices."""
    return isinstance(op, Instruction) or bool(op.regions)


def statements(block: Block) -> list[Operation]:
    return list(filter(is_statement, flat_ops(block)))


def instructions_in(ops: Iterable[Operation]) -> list[Instruction]:
    return [op for top in ops for op in top.walk() if isinstance(op, Instruction)]


def positions(parts: Parts) -> dict[Operation, int]:
    """The part of each op, nested ones too."""
    return {op: at for at, part in enumerate(parts) for top in part for op in top.walk()}


def home_of(op: Operation) -> Block:
    """The block of whose `flat_ops` it is one."""
    while is_wrapper(parent := op.parent_op()):
        assert parent is not None
        op = parent
    assert op.parent is not None
    return op.parent


def flatten(block: Block) -> None:
    for op in list(block.ops):
        if is_wrapper(op):
            _dissolve(op)


def peel(loop: ForOp) -> None:
    """If it is a piece of a ragged loop, make it a loop of its own, beside which ops may stand."""
    if isinstance(parent := loop.parent_op(), UnrolledOp):
        _dissolve(parent)


def _dissolve(wrapper: Operation) -> None:
    flatten(block := wrapper.regions[0].block)
    Rewriter.inline_block(block, InsertPoint.before(wrapper))
    Rewriter.erase_op(wrapper)


def loop_like(model: ForOp, trips: Expr | None = None, *, as_written: bool = True) -> ForOp:
    """An empty loop with the line and the names of another, and perhaps with its source range."""
    loop = ForOp.of(model.axis, ZERO, model.bounds()[1] if trips is None else trips)
    loop.set_source_range(model.source_range if as_written else None)
    modelled_on(loop, model).attributes.pop(LOOP_ID, None)
    return loop


def set_trips(loop: ForOp, trips: Expr) -> None:
    twin = loop_like(loop, trips)
    loop.operands, loop.properties = twin.operands, twin.properties
    twin.erase()


def move_to(ops: Iterable[Operation], point: InsertPoint) -> None:
    """Just these ops, and none of what they use."""
    for op in list(ops):
        assert op.parent is not None
        Rewriter.insert_op(op.parent.detach_op(op), point)


@contextmanager
def in_place_of(ops: Sequence[Operation]) -> Iterator[list[Operation]]:
    """A list that gets the ops which a rewrite leaves where these adjoining ones were."""
    block, before, after = ops[0].parent, ops[0].prev_op, ops[-1].next_op
    assert block is not None
    found: list[Operation] = []
    yield found
    op = block.first_op if before is None else before.next_op
    while op is not None and op is not after:
        found.append(op)
        op = op.next_op


def promise_nothing(loop: ForOp) -> None:
    """A classic `affine_range` that may carry a value after a transform must no longer deny it."""
    loop.attributes.pop(LOOP_ID, None)
    if may_carry_round(loop):
        loop.axis_attr = AxisAttr(Axis.SEQUENTIAL)


def with_tail(loop: ForOp) -> Operation:
    """The whole of a ragged loop, given a piece."""
    parent = loop.parent_op()
    return parent if isinstance(parent, UnrolledOp) else loop


def nest_of(loop: Operation) -> Operation:
    """The loop, with all the ragged ones that it is in a piece or in a tail of."""
    nest: Operation = loop
    while is_wrapper(parent := nest.parent_op()):
        assert parent is not None
        nest = parent
    return nest


def heads_a_nest(op: Operation) -> TypeGuard[ForOp]:
    """Whether it is the one loop that stands for an outermost nest."""
    if not isinstance(op, ForOp) or any(isinstance(outer, ForOp) for outer in ancestors(op)):
        return False
    nest = nest_of(op)
    loops = (inner for inner in nest.walk() if isinstance(inner, ForOp))
    return nest is op or op is min(loops, key=lambda loop: len(list(ancestors(loop))))


def index_name(loop: ForOp) -> str:
    """For a summary."""
    return f"`{name_of(loop.index) or 'i'}`"


def function_of(op: Operation) -> FuncOp:
    while not isinstance(op, FuncOp):
        parent = op.parent_op()
        assert parent is not None
        op = parent
    return op
