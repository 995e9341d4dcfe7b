"""Turns pinned tiles that share bytes into views of one buffer, which stands for their memory.

A pinned tile is no more than a window on those bytes. So if every tile that shares bytes in a
memory is pinned, and every access to them is in bounds, nothing need be located or checked while
the program runs, and the other rewrites see each overlap as one within a buffer.

Tiles at bytes 0 to 16 and 4 to 12 become `memory[0:16]` and `memory[4:12]`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from nki_dialect.analysis.ranges import Ranges
from nki_dialect.enums import Space
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.types import member_count
from nki_dialect.ops.memory import Allocation, Placement
from nki_interpreter.semantics import Move
from nki_interpreter.tuned.build import align
from nki_interpreter.tuned.plan import (
    Buffer,
    BufferRole,
    Declare,
    Node,
    Plan,
    Step,
    View,
    blocks_of,
    steps,
    walk,
)


def flatten(plan: Plan) -> None:
    sharing: dict[Space, dict[Buffer, Allocation]] = defaultdict(dict)
    for node in walk(plan.body):
        if isinstance(node, Declare) and node.buffer.shares_bytes and node.op:
            sharing[node.op.tile.space][node.buffer] = node.op
    for space, tiles in sharing.items():
        if any(result.buffer in tiles for result in plan.results):
            continue
        pitch = plan.partition_lengths[space]
        is_exposed = any(tile.needs_fill for tile in tiles)
        memory = Buffer(BufferRole.CHIP, dtypes.uint8, plan.partitions * pitch, is_exposed)
        if (views := _flat_views(plan, tiles, memory, pitch)) is None:
            continue
        for (step, name), view in views.items():
            step.views[name] = view
        for step in {step for step, _ in views}:
            if isinstance(step.meaning, Move):
                align(step, step.meaning)
        plan.body = [Declare(memory), *_without(plan.body, tiles)]


def _flat_views(
    plan: Plan, tiles: dict[Buffer, Allocation], memory: Buffer, pitch: int
) -> dict[tuple[Step, str], View] | None:
    ranges, starts = Ranges(), dict[Buffer, list[Expr]]()
    for buffer, op in tiles.items():
        if op.placement is not Placement.PINNED or buffer.is_checked or buffer.tracks_accumulation:
            return None
        starts[buffer], room = [], (plan.partitions - op.tile.rows, pitch - op.tile.row_bytes)
        for address in op.addresses():
            for (low, high), most in zip(map(ranges.of, address), room, strict=True):
                if low < 0 or high > most:
                    return None
            starts[buffer].append(address[0] * pitch + address[1])

    views = {}
    for step in steps(plan.body):
        for name, view in step.views.items():
            if view.buffer not in tiles or (access := view.access) is None:
                continue
            base = _member_start(starts[view.buffer], access.member, member_count(access.root))
            size = view.dtype.itemsize
            if base is None or (base % size).value != 0 or pitch % size:
                return None
            start = base // size + access.partition * (pitch // size) + access.offset
            strides = (pitch // size, *view.strides[1:])
            views[step, name] = View(memory, view.use, view.dtype, start, view.shape, strides)
    return views


def _member_start(starts: Sequence[Expr], member: Expr, members: int) -> Expr | None:
    """The addresses are repeated if members remain. A varying member needs them evenly spaced."""
    if member.value is not None or len(starts) == 1:
        return starts[member.constant % len(starts)]
    distance = (starts[1] - starts[0]).value
    if distance is None or any(s != starts[0] + n * distance for n, s in enumerate(starts)):
        return None
    return starts[0] + (member if members <= len(starts) else member % len(starts)) * distance


def _without(block: Sequence[Node], tiles: dict[Buffer, Allocation]) -> list[Node]:
    for node in block:
        for inner in blocks_of(node):
            inner[:] = _without(inner, tiles)
    return [node for node in block if not (isinstance(node, Declare) and node.buffer in tiles)]
