"""Turns a loop of accumulating matmuls into one matmul.

The loop must hold that one step, which adds to the same float32 elements in every iteration after
the first, and whose operands each continue where the previous iteration's ended. Only the order
of the additions changes.
"""

from __future__ import annotations

from dataclasses import replace

from nki_dialect import dtypes
from nki_dialect.analysis.ranges import Ranges
from nki_interpreter.semantics import Compute
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.tuned.plan import DST, Loop, Step, View


def contract(loop: Loop, ranges: Ranges) -> Step | None:
    if len(loop.body) != 1 or not isinstance(step := loop.body[0], Step) or not loop.trips:
        return None
    if not isinstance(step.meaning, Compute) or not step.meaning.sums_over:
        return None
    dst = step.views[DST]
    if dst.dtype is not dtypes.float32 or dst.is_modelled or dst.start.depends_on(loop.index):
        return None
    if step.claim and any(index.depends_on(loop.index) for index in step.claim.indices()):
        return None
    if not _adds_after_the_first(step, loop, ranges):
        return None

    views = {DST: dst}
    for name in step.meaning.sums_over:
        joined = _joined(step.views[name], loop, loop.trips)
        if joined is None or joined.buffer is dst.buffer:
            return None
        views[name] = joined
    at_first = {
        name: index.substitute({loop.index: loop.lower}) for name, index in step.indices.items()
    }
    return replace(step, views=views, indices=at_first)


def _adds_after_the_first(step: Step, loop: Loop, ranges: Ranges) -> bool:
    flag = step.indices.get(ACCUMULATE)
    if flag is None:
        return True
    slope, second = flag.slope(loop.index), flag.substitute({loop.index: loop.lower + loop.step})
    return slope is not None and slope >= 0 and ranges.of(second)[0] > 0


def _joined(view: View, loop: Loop, trips: int) -> View | None:
    """One view with the partitions of all iterations."""
    axis, slope = view.batch, view.start.slope(loop.index)
    rows = view.shape[axis]
    if view.is_modelled or slope is None or slope * loop.step != rows * view.strides[axis]:
        return None
    shape = (*view.shape[:axis], rows * trips, *view.shape[axis + 1 :])
    return replace(view, start=view.start.substitute({loop.index: loop.lower}), shape=shape)
