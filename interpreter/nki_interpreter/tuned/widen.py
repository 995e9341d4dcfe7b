"""Holds narrow floats as float32, so that each value is widened once and not at every read.

A buffer may be wide if only float arithmetic and copies touch it, and if no bit-exact copy leads
from it to one that is not: widening loses the payload of a NaN. What is stored is still rounded.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nki_dialect.affine import ZERO
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ops.fields import Use
from nki_interpreter.semantics import Compute, Move
from nki_interpreter.semantics.conversion import FLOAT
from nki_interpreter.tuned.plan import (
    DST,
    Buffer,
    Declare,
    Loop,
    Node,
    Plan,
    Role,
    Step,
    View,
    blocks_of,
    steps,
)

_READS_WORTH_A_COPY = 3
_SPARE_BYTES = 256 << 20
"""Wide copies may take this much beyond twice the inputs."""


def widen(plan: Plan) -> None:
    _widen_tiles(plan)
    _widen_arguments(plan)


def _is_narrow_float(buffer: Buffer) -> bool:
    return buffer.dtype.is_float and buffer.dtype.itemsize < FLOAT.itemsize


def _widen_tiles(plan: Plan) -> None:
    touched: set[Buffer] = set()
    narrow: set[Buffer] = set()
    copied_from: dict[Buffer, list[Buffer]] = defaultdict(list)
    for step in steps(plan.body):
        meaning = step.meaning
        on_floats = isinstance(meaning, Move) or (
            isinstance(meaning, Compute) and meaning.domain == FLOAT
        )
        for view in step.views.values():
            buffer = view.buffer
            touched.add(buffer)
            suits = buffer.role is Role.PRIVATE and _is_narrow_float(buffer)
            if not (suits and on_floats and view.dtype is buffer.dtype):
                narrow.add(buffer)
        if isinstance(meaning, Move) and step.views[DST].dtype is step.views[meaning.source].dtype:
            copied_from[step.views[DST].buffer].append(step.views[meaning.source].buffer)

    pending = list(narrow)
    while pending:
        sources = set(copied_from[pending.pop()]) - narrow
        narrow |= sources
        pending += sources
    for buffer in touched - narrow:
        buffer.is_wide = True


def _widen_arguments(plan: Plan) -> None:
    """Convert an input up front if the kernel never writes it, and loads it several times over."""
    written: set[Buffer] = set()
    loads: dict[Buffer, list[tuple[Step, str]]] = defaultdict(list)
    traffic: Counter[Buffer] = Counter()
    for step, count in _executions(plan.body, Ranges(), 1):
        written |= {view.buffer for view in step.views.values() if Use.WRITE in view.use}
        if isinstance(step.meaning, Move):
            dst, source = step.views[DST], step.views[step.meaning.source]
            converts = dst.buffer.is_wide or dst.dtype is not source.dtype
            if converts and source.dtype is source.buffer.dtype:
                loads[source.buffer].append((step, step.meaning.source))
                traffic[source.buffer] += count * source.size

    room = _SPARE_BYTES + 2 * sum(argument.nbytes for argument in plan.arguments)
    for argument in plan.arguments:
        suits = argument.role is Role.ARGUMENT and _is_narrow_float(argument)
        if not suits or argument in written:
            continue
        copy = Buffer(Role.PRIVATE, argument.dtype, argument.size, is_wide=True)
        if traffic[argument] >= _READS_WORTH_A_COPY * argument.size and copy.nbytes <= room:
            room -= copy.nbytes
            for step, name in loads[argument]:
                step.views[name] = replace(step.views[name], buffer=copy)
            views = {DST: _whole(copy, Use.WRITE), "src": _whole(argument, Use.READ)}
            plan.body[:0] = Declare(copy), Step(loads[argument][0][0].op, Move("src"), views)


def _whole(buffer: Buffer, use: Use) -> View:
    return View(buffer, use, buffer.dtype, ZERO, (buffer.size,), (1,))


def _executions(nodes: Sequence[Node], ranges: Ranges, count: int) -> Iterator[tuple[Step, int]]:
    """Each step, and about how often it runs. A run-time loop counts as one pass."""
    for node in nodes:
        trips = 1
        if isinstance(node, Step):
            yield node, count
        elif isinstance(node, Loop):
            node.bound_index(ranges)
            fewest, most = ranges.of(node.upper - node.lower)
            trips = max(1, (fewest + most) // 2 // node.step) if most < 2**31 else 1
        for block in blocks_of(node):
            yield from _executions(block, ranges, count * trips)
