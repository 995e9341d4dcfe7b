"""How a step is done by calls of compiled kernels. `products` has the matmuls."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nki_dialect.ir import dtypes
from nki_dialect.ir.types import dense_strides
from nki_dialect.ops.fields import Use
from nki_interpreter.memory import Array
from nki_interpreter.native.calls import NativeCall, Source
from nki_interpreter.native.copies import Strided, copy_call
from nki_interpreter.native.expression_graph import LOAD, NUMBER, GraphBuilder, Lanes, Unsupported
from nki_interpreter.native.formats import converts
from nki_interpreter.native.rows import LANES, row_call
from nki_interpreter.semantics import Compute, Move
from nki_interpreter.semantics.conversion import FLOAT, INTEGER
from nki_interpreter.tuned.plan import DST, Step, View


class Temporary(NamedTuple):
    """Memory for the length of one step."""

    slot: int
    nbytes: int


Operand = str | Temporary | Array | int
"""The name of a step's view or number, memory of the recipe's own, or a number."""
Calls = list[tuple[NativeCall, Sequence[Operand]]]


class Premise(NamedTuple):
    """What the calls take for granted about some operands' values. Each run checks it."""

    operands: Sequence[str]
    holds: Callable[..., bool]


@dataclass(eq=False)
class Recipe:
    """How to run any step of one meaning and one layout."""

    calls: Calls
    reads_first: bool = False
    """Whether an element is read before it is written, so that a result may replace an input."""
    premise: Premise | None = None

    def sources(self) -> set[Source]:
        return {source for call, _ in self.calls for source in call.sources()}


def strided(view: View) -> Strided:
    return Strided(view.dtype, tuple(zip(view.byte_strides(), view.shape, strict=True)))


def dense(shape: tuple[int, ...]) -> Strided:
    strides = (FLOAT.itemsize * stride for stride in dense_strides(shape))
    return Strided(dtypes.float32, tuple(zip(strides, shape, strict=True)))


def copying(step: Step, meaning: Move) -> Recipe:
    source = strided(step.views[meaning.source])
    if meaning.axes:
        source = source._replace(pattern=tuple(source.pattern[axis] for axis in meaning.axes))
    call = copy_call(strided(step.views[DST]), source)
    return Recipe([(call, [DST, meaning.source])], reads_first=not meaning.axes)


def pointwise(step: Step, meaning: Compute) -> Recipe:
    views, domain = step.views, meaning.domain
    if not all(converts(view.dtype, domain) for view in views.values()):
        raise Unsupported
    size = max(view.size for view in views.values())
    groups = {size // view.size for view in views.values() if Use.WRITE in view.use} - {1}
    if len(groups) > 1:
        raise Unsupported
    outer = views[DST].shape[: views[DST].batch + 1]
    space = (*outer, size // math.prod(outer))

    recorder, numbers = GraphBuilder(len(views), reduces=bool(groups)), list[str]()
    given: dict[str, Lanes] = {}
    for position, name in enumerate(views):
        given[name] = recorder.add(LOAD, domain, detail=position)
        given[name].shape = (*outer, views[name].size // math.prod(outer))
    for name in meaning.parameters:
        if name in step.indices or step.others.get(name) is not None:
            dtype = INTEGER if name in step.indices else domain
            given[name] = recorder.add(NUMBER, dtype, detail=len(numbers))
            numbers.append(name)
    meaning.run(*map(given.get, meaning.parameters))
    written = (pair for pair in enumerate(views) if Use.WRITE in views[pair[1]].use)
    tape = recorder.tape({position: given[name] for position, name in written})
    if not tape.stores:
        raise Unsupported

    operands = [*map(strided, views.values()), *(_constant(a, space) for a in recorder.arrays)]
    patterns = [(*p, (0, size // math.prod(count for _, count in p))) for _, p in operands]
    kinds = [operand.dtype for operand in operands]
    call = row_call(tape, kinds, patterns, len(numbers), max(groups, default=1))
    return Recipe([(call, [*views, *recorder.arrays, *numbers])], reads_first=True)


def _constant(array: Array, space: tuple[int, ...]) -> Strided:
    dtype = dtypes.find_dtype(array.dtype)
    if dtype is None:
        raise Unsupported
    return Strided(dtype, tuple(zip(np.broadcast_to(array, space).strides, space, strict=True)))


def scanning(step: Step, meaning: Compute) -> Recipe:
    """The inputs are transposed, so that a vector holds one step of many partitions."""
    assert meaning.recurrence is not None
    dst, (first, second, initial) = step.views[DST], meaning.parameters[1:]
    lanes = math.prod(dst.shape[: dst.batch + 1])
    length, pitch = dst.size // lanes, FLOAT.itemsize * (lanes + LANES)
    if lanes == 1 or length == 1:
        raise Unsupported
    line = Strided(dtypes.float32, ((FLOAT.itemsize, lanes),))
    turned = Strided(dtypes.float32, (*line.pattern, (pitch, length)))
    values, others = (Temporary(slot, pitch * (length + 1)) for slot in range(2))

    def after_a_line(call: NativeCall, *operands: int) -> NativeCall:
        call.offsets = [pitch * (position in operands) for position in range(len(call.offsets))]
        return call

    if initial in step.views:
        start = copy_call(line, strided(step.views[initial]))
    else:
        recorder = GraphBuilder(1)
        tape = recorder.tape({0: recorder.add(NUMBER, FLOAT, detail=0)})
        start = row_call(tape, [line.dtype], [line.pattern], numbers=1)
    recorder = GraphBuilder(3)
    current, other, previous = (recorder.add(LOAD, FLOAT, detail=n) for n in range(3))
    meaning.recurrence(current, other, previous)
    # The lines are padded, so they stay the rows of one task, which takes them in order.
    tape = recorder.tape({0: current})
    scan = row_call(tape, [turned.dtype] * 3, [turned.pattern] * 3, in_one_task=True)
    calls: Calls = [
        (start, [values, initial]),
        (after_a_line(copy_call(turned, strided(step.views[first])), 0), [values, first]),
        (copy_call(turned, strided(step.views[second])), [others, second]),
        (after_a_line(scan, 0), [values, others, values]),
        (after_a_line(copy_call(strided(dst), turned), 1), [DST, values]),
    ]
    return Recipe(calls, reads_first=True)
