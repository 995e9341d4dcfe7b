"""Loop vectorisation: runs many iterations of a loop as one array operation.

Every view gains a leading dimension, and every buffer of the body one copy for each iteration.
That is legal if control flow and indices are the same in all iterations, and if `order` finds an
order for the body that keeps every dependence. The loop's axis plays no part.

```text
for i in 0..8: t = exp(x[i]); y[i] = t * 2    ->    t[0:8] = exp(x[0:8]); y[0:8] = t[0:8] * 2
```
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import Expr
from nki_interpreter.semantics import Compute, Move
from nki_interpreter.tuned.contract import summed_operands
from nki_interpreter.tuned.gemm import LARGE_PRODUCT, terms_of
from nki_interpreter.tuned.order import batchable_order
from nki_interpreter.tuned.plan import (
    DST,
    Buffer,
    BufferRole,
    Declare,
    Node,
    PlannedBranch,
    PlannedLoop,
    Step,
    View,
    executions,
    walk,
)

_CACHE_BYTES = 1 << 20
"""A batch that works on more than this costs more in cache misses than it saves in calls."""
_MOST_BYTES = 128 << 20
"""A lone step gains from long rows, and matmuls that share an operand become one in `gemm`."""
_CONVERTED_BYTES = 16 << 20
"""For a lone step whose operands NumPy would need as float32 first."""
_TERMS_PER_ELEMENT = 128
"""With so many for each element that is written, the cache matters little to the other steps."""


def batch(loop: PlannedLoop, ranges: Ranges) -> list[Node] | None:
    """What to run in the loop's place, if it can be batched."""
    trips, nodes = loop.trips, list(walk(loop.body))
    if not trips:
        return None
    local = {node.buffer for node in nodes if isinstance(node, Declare)}
    views = [view for node in nodes if isinstance(node, Step) for view in node.views.values()]
    room = _CACHE_BYTES
    if len(nodes) == 1:
        room = _MOST_BYTES if all(v.dtype is dtypes.float32 for v in views) else _CONVERTED_BYTES
    if _repays_merging(loop, local, ranges):
        room, views = _MOST_BYTES, [view for view in views if _varies(view, loop, local)]
    size = min(trips, room // max(1, _working_bytes(views, local)) or 1)
    if not any(map(_needs_cache, nodes)):
        size = trips
    if size < 2 or not all(_is_uniform(node, loop.index, local) for node in nodes):
        return None
    body = batchable_order(loop, trips, local, ranges)
    if body is None:
        return None

    whole, left = divmod(trips, size)
    end = loop.lower + whole * size * loop.step
    batched: list[Node]
    if whole > 1:
        each = _Batch(loop, size, Expr.of(loop.index), local).block(body)
        batched = [replace(loop, upper=end, step=size * loop.step, body=each)]
    else:
        batched = _Batch(loop, size, loop.lower, local).block(body)
    return batched + (_Batch(loop, left, end, local).block(body) if left else [])


def _varies(view: View, loop: PlannedLoop, local: set[Buffer]) -> bool:
    return view.buffer in local or view.start.depends_on(loop.index)


def _repays_merging(loop: PlannedLoop, local: set[Buffer], ranges: Ranges) -> bool:
    shared = written = 0
    for step, count in executions(loop.body, Ranges(ranges)):
        written += count * step.views[DST].size if DST in step.views else 0
        if not all(_varies(step.views[name], loop, local) for name in summed_operands(step)):
            shared += count * terms_of(step)
    return shared >= _TERMS_PER_ELEMENT * written and shared * (loop.trips or 0) >= LARGE_PRODUCT


def _needs_cache(node: Node) -> bool:
    """Plain copies between outer buffers keep nothing in flight, however many they are."""
    if isinstance(node, Step) and isinstance(node.meaning, Move):
        return node.views[DST].dtype is not node.views[node.meaning.source].dtype
    return isinstance(node, Step | Declare)


def _working_bytes(views: Sequence[View], local: set[Buffer]) -> int:
    """What one iteration keeps in flight: its largest operand, or a fair share of its tiles."""
    largest = max((4 * view.size for view in views), default=0)
    return max(2 * largest, sum(buffer.nbytes for buffer in local))


def _is_uniform(node: Node, index: SSAValue, local: set[Buffer]) -> bool:
    match node:
        case Declare():
            return node.buffer.role is BufferRole.PRIVATE
        case PlannedLoop():
            return not node.lower.depends_on(index) and not node.upper.depends_on(index)
        case PlannedBranch() if not isinstance(node.condition, SSAValue):
            return not any(p.difference.depends_on(index) for p in node.condition)
        case Step(meaning=Move() | Compute()):
            indices = [*node.indices.values(), *(node.claim.indices() if node.claim else ())]
            return (
                not any(expression.depends_on(index) for expression in indices)
                and (node.claim is None or node.views[DST].buffer in local)
                and all(_advances_evenly(view, index) for view in node.views.values())
            )
    return False


def _advances_evenly(view: View, index: SSAValue) -> bool:
    return not view.is_modelled and view.start.slope(index) is not None


class _Batch:
    """Copies a loop's body for `count` iterations, of which the first has the index `first`."""

    def __init__(self, loop: PlannedLoop, count: int, first: Expr, local: set[Buffer]) -> None:
        self.loop, self.count = loop, count
        self.at_first: Mapping[SSAValue, Expr] = {loop.index: first}
        self.buffers = {buffer: replace(buffer, size=buffer.size * count) for buffer in local}

    def block(self, nodes: Sequence[Node]) -> list[Node]:
        return list(self._nodes(nodes))

    def _nodes(self, nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            match node:
                case Declare():
                    yield replace(node, buffer=self.buffers[node.buffer])
                case Step():
                    yield replace(node, views={n: self._view(v) for n, v in node.views.items()})
                case PlannedLoop():
                    yield replace(node, body=self.block(node.body))
                case PlannedBranch():
                    yield replace(node, body=self.block(node.body), orelse=self.block(node.orelse))

    def _view(self, view: View) -> View:
        stride = (view.start.slope(self.loop.index) or 0) * self.loop.step
        if view.buffer in self.buffers:
            stride += view.buffer.size * view.buffer.dtype.itemsize // view.dtype.itemsize
        return replace(
            view,
            buffer=self.buffers.get(view.buffer, view.buffer),
            start=view.start.substitute(self.at_first),
            shape=(self.count, *view.shape),
            strides=(stride, *view.strides),
            batch=view.batch + 1,
        )
