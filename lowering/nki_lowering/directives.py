"""Finds the directives that apply to a loop or a tile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from nki_dialect.ops import AccessPatternOp, ForOp, MemberOp, ScopeOp, UnrolledOp, WhileOp
from nki_dialect.ops.control import RegionOp
from nki_dialect.ops.directives import Directive, MultiBufferDirective
from nki_dialect.ops.memory import Allocation

DirectiveT = TypeVar("DirectiveT", bound=Directive)

LOOPS = (ForOp, UnrolledOp, WhileOp)


def directive_of(op: Operation, kind: type[DirectiveT]) -> DirectiveT | None:
    carried = op.directives if isinstance(op, RegionOp) else ()
    return next((directive for directive in carried if isinstance(directive, kind)), None)


def ancestors(op: Operation) -> Iterator[RegionOp]:
    """The loops, branches and scopes round `op`, innermost first."""
    while isinstance(parent := op.parent_op(), RegionOp):
        yield parent
        op = parent


def refolded(piece: Operation | None) -> ForOp | UnrolledOp | None:
    """The loop inside `piece`, if the two are one loop of the source that was folded twice."""
    if not isinstance(piece, ForOp) or (inner := piece.block.first_op) is not piece.block.last_op:
        return None
    if not isinstance(inner, ForOp | UnrolledOp):
        return None
    alike = piece.directives and inner.directives == piece.directives
    return inner if alike or inner.location == piece.location else None


def users(tensor: SSAValue) -> Iterator[Operation]:
    """The ops that use a tensor or a family, directly or through a view."""
    for use in tensor.uses:
        if isinstance(use.operation, AccessPatternOp | MemberOp):
            yield from users(use.operation.result)
        else:
            yield use.operation


def buffering_of(tile: Allocation) -> Operation | None:
    """The nearest loop or block whose `multi_buffer` is meant for `tile`.

    A tile that outlives the block that made it is declared just ahead of that block.
    """
    block = tile.next_op
    while isinstance(block, Allocation):
        block = block.next_op
    is_request = isinstance(block, ScopeOp) and copies_asked_by(block)
    if block and is_request and any(map(block.is_ancestor, users(tile.results[0]))):
        return block
    return next((op for op in ancestors(tile) if copies_asked_by(op)), None)


def copies_asked_by(op: Operation | None) -> int | None:
    directive = None if op is None else directive_of(op, MultiBufferDirective)
    return None if directive is None else directive.factor.data
