"""Makes one large matrix product of a batch of matmuls that share their operands.

A dimension of the batch along which only one operand moves becomes part of the rows or the columns.
An operand or a result that is then no matrix in memory passes through a buffer that is one. So does
a narrow operand, as float32 for BLAS, unless the compiled kernel is faster on it as it is.

```text
c[i, j] = a[:, i].T @ b[:, j], for all i and j    ->    t = a.T @ b; c[i, j] = t[i, j]
```
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import ZERO
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import dense_strides
from nki_dialect.ops.fields import Use
from nki_interpreter.memory import Array
from nki_interpreter.native.product import fits_pairs
from nki_interpreter.semantics import Compute, Move
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.tuned.contract import summed_operands
from nki_interpreter.tuned.plan import DST, Buffer, BufferRole, Declare, Node, Step, View, steps

LARGE_PRODUCT = 1 << 28
"""In terms. A few milliseconds' work repays waking the threads of BLAS."""
_LEAST_SIDE = 16
"""A thinner product takes as long, since it waits for memory."""
_LEAST_REUSE = 256
"""How often each element must be used, to repay a copy of an operand."""
_PADDING = 16
"""Keeps the rows of a result from falling into the same sets of the cache."""
_SOURCE = "source"
_COPY = Move(_SOURCE)


def _add(dst: Array, source: Array, accumulate: int) -> None:
    dst[...] = np.where(accumulate > 0, dst + source, source)


_ADD = Compute(_add, is_pointwise=True)


def _sizes(step: Step) -> tuple[int, int, int]:
    """The rows, the columns and the terms of each sum, of one matmul in the batch."""
    dst, left = step.views[DST], step.views[summed_operands(step)[0]]
    rows, columns = dst.shape[dst.batch], math.prod(dst.shape[dst.batch + 1 :])
    return rows, columns, math.prod(left.shape[left.batch :]) // rows


def _padded_terms(rows: int, columns: int, depth: int) -> int:
    return max(rows, _LEAST_SIDE) * max(columns, _LEAST_SIDE) * depth


def terms_of(step: Step) -> int:
    dst = step.views[DST]
    return math.prod(dst.shape[: dst.batch]) * _padded_terms(*_sizes(step))


def has_large_product(body: Sequence[Node]) -> bool:
    return any(summed_operands(step) and terms_of(step) >= LARGE_PRODUCT for step in steps(body))


def suits_blas(step: Step) -> bool:
    if not summed_operands(step) or _padded_terms(*_sizes(step)) < LARGE_PRODUCT:
        return False
    return all(view.dtype is dtypes.float32 and _is_matrix(view) for view in step.views.values())


def _is_matrix(view: View) -> bool:
    return len(view.shape) == view.batch + 2 and min(view.strides[-2:]) == 1


def as_one_product(node: Node) -> list[Node]:
    """What to run in the node's place."""
    if not isinstance(node, Step) or node.claim or not (names := summed_operands(node)):
        return [node]
    dst, (left, right) = node.views[DST], (node.views[name] for name in names)
    batch, (height, width, depth) = range(dst.batch), _sizes(node)
    down = [axis for axis in batch if left.strides[axis] and not right.strides[axis]]
    along = [axis for axis in batch if right.strides[axis] and not left.strides[axis]]
    kept = [axis for axis in batch if axis not in down + along]
    rows = height * math.prod(dst.shape[axis] for axis in down)
    columns = width * math.prod(dst.shape[axis] for axis in along)
    if _padded_terms(rows, columns, depth) < LARGE_PRODUCT:
        return [node]

    may_copy = min(rows, columns) >= _LEAST_REUSE
    widens = may_copy and not (fits_pairs(left.dtype) and fits_pairs(right.dtype))
    outer, views, nodes = [dst.shape[axis] for axis in kept], {}, list[Node]()
    for name, own, size in zip(names, (down, along), (height, width), strict=True):
        view = node.views[name]
        if (first := _first_axis_of_a_row(view, size)) is None:
            return [node]
        summed, free = list(range(view.batch, first)), [*own, *range(first, len(view.shape))]
        view = _transposed(view, [*kept, *summed, *free], len(kept))
        shape = (*outer, depth, view.size // (depth * math.prod(outer)))
        dtype = dtypes.float32 if widens else view.dtype
        matrix = view.reshaped(shape, len(kept))
        if not (matrix and _is_matrix(matrix) and view.dtype is dtype):
            if not may_copy:
                return [node]
            # The copy is quicker if it keeps together what lies together.
            is_turned = view.strides[len(kept) + len(summed) - 1] == 1
            matrix = _new_matrix(view, dtype, shape, is_turned)
            copy = {DST: _as(matrix, view.shape, Use.WRITE), _SOURCE: view}
            nodes += Declare(matrix.buffer), Step(node.op, _COPY, copy)
        views[name] = matrix

    order = [*kept, *down, dst.batch, *along, *range(dst.batch + 1, len(dst.shape))]
    dst, shape = _transposed(dst, order, len(kept)), (*outer, rows, columns)
    if (result := dst.reshaped(shape, len(kept))) and result.strides[-1] == 1:
        return [*nodes, replace(node, views={DST: result, **views})]
    result = _new_matrix(replace(dst, use=Use.WRITE), dst.dtype, shape, is_turned=False)
    product = replace(node, views={DST: result, **views}, indices={ACCUMULATE: ZERO})
    delivery = Step(node.op, _COPY, {DST: dst, _SOURCE: _as(result, dst.shape, Use.READ)})
    if dst.use is not Use.WRITE:
        delivery.meaning, delivery.indices = _ADD, node.indices
    return [*nodes, Declare(result.buffer), product, delivery]


def _first_axis_of_a_row(view: View, size: int) -> int | None:
    axes = range(view.batch + 1, len(view.shape))
    return next((axis for axis in axes if math.prod(view.shape[axis:]) == size), None)


def _transposed(view: View, axes: Sequence[int], batch: int) -> View:
    """The view does not move along the axes that are left out."""
    shape, strides = (tuple(each[axis] for axis in axes) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides, batch=batch)


def _new_matrix(like: View, dtype: DType, shape: tuple[int, ...], is_turned: bool) -> View:
    lines, length = reversed(shape[-2:]) if is_turned else shape[-2:]
    padded = (*shape[:-2], lines, length + _PADDING)
    *outer, pitch, _ = dense_strides(padded)
    strides = (*outer, 1, pitch) if is_turned else (*outer, pitch, 1)
    buffer = Buffer(BufferRole.PRIVATE, dtype, math.prod(padded))
    return View(buffer, like.use, dtype, ZERO, shape, strides, batch=like.batch)


def _as(matrix: View, shape: tuple[int, ...], use: Use) -> View:
    view = matrix.reshaped(shape, matrix.batch)
    assert view is not None
    return replace(view, use=use)
