"""Idiom recognition: a chain of accumulating matmuls, a loop or a row of them, becomes one matmul.

Each link after the first must add to the same float32 elements. In a loop its operands must move by
even steps, and in a row they must continue where those of the link before ended. Only the order of
the additions changes.

```text
c = a[0:128].T @ b[0:128]; c += a[128:256].T @ b[128:256]    ->    c = a[0:256].T @ b[0:256]
```
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nki_dialect.analysis.dependence import may_overlap
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ops.fields import Use
from nki_interpreter.semantics import Compute
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.tuned.plan import DST, Buffer, Declare, Node, PlannedLoop, Step, View, steps

_MOST_CHAINS = 32
_MOST_GATHERED = 1 << 24
"""The elements of an operand whose parts lie apart. NumPy would copy them together."""


def contract_loop(loop: PlannedLoop, ranges: Ranges) -> list[Step] | None:
    """The body may hold a link of each of several chains, if they keep apart."""
    links = [node for node in loop.body if isinstance(node, Step) and summed_operands(node)]
    if len(links) != len(loop.body) or len(links) > _MOST_CHAINS or not loop.trips:
        return None
    chains = [chain for link in links if (chain := _whole_chain(link, loop, ranges))]
    if len(chains) < len(links):
        return None
    pairs = itertools.combinations(links, 2)
    return chains if all(_are_apart(*pair, ranges) for pair in pairs) else None


def _are_apart(first: Step, second: Step, ranges: Ranges) -> bool:
    one, other = first.views[DST], second.views[DST]
    if one.buffer is other.buffer:  # then neither has an operand there
        return not may_overlap(one.footprint(), other.footprint(), ranges)
    return all(
        view.buffer is not dst.buffer
        for dst, step in ((one, second), (other, first))
        for view in step.views.values()
    )


def _whole_chain(step: Step, loop: PlannedLoop, ranges: Ranges) -> Step | None:
    operands = summed_operands(step)
    claimed = step.claim.indices() if step.claim else ()
    if any(i.depends_on(loop.index) for i in (step.views[DST].start, *claimed)):
        return None
    if not _adds_after_the_first(step, loop, ranges):
        return None
    views, at_first, trips = dict(step.views), {loop.index: loop.lower}, loop.trips or 0
    for name in operands:
        view = step.views[name]
        slope = view.start.slope(loop.index)
        if slope is None:
            return None
        first = replace(view, start=view.start.substitute(at_first))
        if slope * loop.step == _length(view):
            views[name] = _with_rows(first, _rows(view) * trips)
        elif view.size * trips <= _MOST_GATHERED:
            views[name] = _repeated(first, trips, slope * loop.step)
        else:
            return None
    indices = {name: index.substitute(at_first) for name, index in step.indices.items()}
    return replace(step, views=views, indices=indices)


def contract_neighbours(block: Sequence[Node], ranges: Ranges) -> list[Node]:
    contracted: list[Node] = []
    for node in block:
        last = contracted[-1] if contracted else None
        joined = None
        if isinstance(last, Step) and isinstance(node, Step):
            joined = _joined(last, node, ranges)
        if joined:
            contracted[-1] = joined
        else:
            contracted.append(node)
    return contracted


def settle_accumulation(block: Sequence[Node]) -> bool:
    """Decide before the run whether a matmul adds, where it is the only one on a fresh tile.

    One that does not add does not read `dst`, which lets a copy of its result be forwarded. The
    result says whether there is such a one.
    """
    overwrites = False
    tracked = {n.buffer for n in block if isinstance(n, Declare) and n.buffer.tracks_accumulation}
    claims: dict[Buffer, list[Step]] = defaultdict(list)
    for step in steps(block if tracked else ()):
        if step.claim:
            claims[step.views[DST].buffer].append(step)
    for step in (node for node in block if isinstance(node, Step)):
        if not summed_operands(step):
            continue
        dst = step.views[DST]
        if dst.buffer in tracked and claims[dst.buffer] == [step]:
            step.claim, step.indices = None, {ACCUMULATE: ZERO, **step.indices}
            dst.buffer.tracks_accumulation = False
        flag = step.indices.get(ACCUMULATE)
        if step.claim is None and flag is not None and flag.value == 0:
            step.views[DST] = replace(dst, use=Use.WRITE)
            overwrites = True
    return overwrites


def summed_operands(step: Step) -> tuple[str, ...]:
    """Those of a step that may be a link of a chain."""
    if not isinstance(step.meaning, Compute) or not step.meaning.sums_over:
        return ()
    dst, names = step.views[DST], step.meaning.sums_over
    if dst.dtype is not dtypes.float32 or any(view.is_modelled for view in step.views.values()):
        return ()
    return () if any(step.views[name].buffer is dst.buffer for name in names) else names


def _adds_after_the_first(step: Step, loop: PlannedLoop, ranges: Ranges) -> bool:
    flag = step.indices.get(ACCUMULATE)
    if flag is None:
        return True
    slope, second = flag.slope(loop.index), flag.substitute({loop.index: loop.lower + loop.step})
    return slope is not None and slope >= 0 and ranges.of(second)[0] > 0


def _joined(first: Step, second: Step, ranges: Ranges) -> Step | None:
    operands = summed_operands(first)
    if not operands or operands != summed_operands(second):
        return None
    adds = ranges.of(second.indices.get(ACCUMULATE, Expr(1)))[0] > 0
    if not adds or not first.views[DST].is_same_as(second.views[DST]):
        return None
    views = dict(first.views)
    for name in operands:
        view, following = first.views[name], second.views[name]
        expected = replace(view, start=view.start + _length(view))
        if view.batch != following.batch:
            return None
        if not _with_rows(expected, _rows(following)).is_same_as(following):
            return None
        views[name] = _with_rows(view, _rows(view) + _rows(following))
    return replace(first, views=views)


def _rows(view: View) -> int:
    return view.shape[view.batch]


def _length(view: View) -> int:
    """How far from its start the next partition would begin."""
    return _rows(view) * view.strides[view.batch]


def _with_rows(view: View, rows: int) -> View:
    return replace(view, shape=(*view.shape[: view.batch], rows, *view.shape[view.batch + 1 :]))


def _repeated(view: View, count: int, stride: int) -> View:
    """With one more dimension to sum over."""
    shape, strides = list(view.shape), list(view.strides)
    shape.insert(view.batch, count)
    strides.insert(view.batch, stride)
    return replace(view, shape=tuple(shape), strides=tuple(strides))
