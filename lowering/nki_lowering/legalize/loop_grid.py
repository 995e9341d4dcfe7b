"""`nki-loop-grid`: a launch grid of more programs than the chip has cores becomes loops.

```text
program [0, 0] { f(0) }      program [1, 0] { f(1024) }          nki.for affine %pid0 = 0 to 2 {
program [0, 1] { f(256) }    program [1, 1] { f(1280) }    ->      nki.for affine %pid1 = 0 to 3 {
program [0, 2] { f(512) }    program [1, 2] { f(1536) }              f(%pid0 * 1024 + %pid1 * 256)
```

This is loop rerolling, one axis at a time from the last. Neighbours of one form fold as the
tracer's iterations do, and one that differs, as at a ragged edge, stays an iteration of its own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from nki_dialect.analysis.index_recurrences import IndexRecurrence, fits
from nki_dialect.ir.affine import ZERO
from nki_dialect.ir.markers import ONE_PROGRAM, mark
from nki_dialect.ir.signature import GRID_ATTRIBUTE, set_grid
from nki_dialect.ops import ForOp, ScopeOp, UnrolledOp
from nki_dialect.ops.base import integers_attribute, integers_in
from nki_dialect.ops.control import ScopeKind
from nki_dialect.ops.cores import SyncOp
from nki_dialect.toolkit import Axis, Expr, KernelRewriter, kernels, target_of
from nki_lowering.legalize.programs import (
    expressions_of,
    form_of,
    number_tags_afresh,
    programs_of,
    set_expressions,
)
from nki_lowering.legalize.refusal import refusal


@dataclass(frozen=True)
class LoopGridPass(ModulePass):
    """A grid that the cores can run at once stays, with one axis."""

    name = "nki-loop-grid"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernels(op):
            programs = programs_of(function)
            if len(programs) > target_of(function).cores:
                _into_loops(function, programs)
            elif any(len(program.program or ()) > 1 for program in programs):
                set_grid(function, (len(programs),))
                for core, program in enumerate(programs):
                    program.program = integers_attribute((core,))


def _into_loops(function: FuncOp, programs: Sequence[ScopeOp]) -> None:
    for op in function.walk():
        if isinstance(op, SyncOp):
            raise refusal(op, f"the {len(programs)} programs of its grid cannot run at once")
    last = programs[-1].program
    grid = [len(programs)] if last is None else [index + 1 for index in integers_in(last)]
    if math.prod(grid) != len(programs):
        grid = [len(programs)]
    function.attributes.pop(GRID_ATTRIBUTE, None)
    mark(function, ONE_PROGRAM)
    for program in programs:
        number_tags_afresh(program)

    # A tensor that all programs share may be allocated between two of them.
    kernel = KernelRewriter.after(programs[-1]).insert(ScopeOp.of(ScopeKind.KERNEL))
    blocks = [program.body.detach_block(0) for program in programs]
    for axis, size in reversed(list(enumerate(grid))):
        lines = (blocks[start : start + size] for start in range(0, len(blocks), size))
        blocks = [_reroll(line, f"pid{axis}", kernel) for line in lines]
    Rewriter.inline_block(blocks[0], InsertPoint.at_end(kernel.block))
    for program in programs:
        Rewriter.erase_op(program)


def _reroll(blocks: Sequence[Block], name: str, origin: Operation) -> Block:
    """One block that runs these in turn."""
    if len(blocks) == 1:
        return blocks[0]
    pieces: list[ForOp | ScopeOp] = []
    for _, group in itertools.groupby(blocks, _form):
        alike = list(group)
        rows = [[e.constant for op in b.walk() for e in expressions_of(op)] for b in alike]
        for start, end, recurrence in fits(rows, prefer_affine=False):
            pieces.append(_piece(alike[start], end - start, recurrence, name))
            for spare in alike[start + 1 : end]:
                spare.erase(safe_erase=False)

    rewriter = KernelRewriter.at_end(whole := Block(), origin)
    if len(pieces) > 1:
        rewriter = rewriter.inside(rewriter.insert(UnrolledOp.of(Axis.AFFINE)).block)
    rewriter.insert(pieces)
    return whole


def _piece(
    first: Block, count: int, recurrence: IndexRecurrence | None, name: str
) -> ForOp | ScopeOp:
    if recurrence is None:
        Rewriter.inline_block(
            first, InsertPoint.at_end((once := ScopeOp.of(ScopeKind.ITERATION)).block)
        )
        return once
    loop = ForOp.of(Axis.AFFINE, ZERO, Expr(count))
    loop.index.name_hint = name
    Rewriter.inline_block(first, InsertPoint.at_end(loop.block))
    before = {op: expressions_of(op) for op in loop.block.walk()}
    after = iter(recurrence.at([e for old in before.values() for e in old], Expr.of(loop.index)))
    for op, old in before.items():
        if (new := list(itertools.islice(after, len(old)))) != old:
            set_expressions(op, new)
    return loop


def _form(block: Block) -> list[Hashable]:
    return list(_forms(block, {}))


def _forms(block: Block, numbers: dict[SSAValue, int]) -> Iterator[Hashable]:
    """Values from inside go by the order of their definitions."""

    def define(values: Sequence[SSAValue]) -> None:
        for value in values:
            numbers[value] = len(numbers)

    define(block.args)
    for op in block.ops:
        yield form_of(op, lambda value: numbers.get(value, value))
        define(op.results)
        for inner in (inner for region in op.regions for inner in region.blocks):
            yield tuple(_forms(inner, numbers))
