"""The recipes of matmuls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from nki_dialect.ir import dtypes
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ops.fields import Use
from nki_dialect.ops.microscaling import GROUP_PARTITIONS, LANES
from nki_interpreter.memory import Array
from nki_interpreter.native import rows
from nki_interpreter.native.calls import LoopDimension, NativeCall
from nki_interpreter.native.copies import Strided
from nki_interpreter.native.expression_graph import LOAD, NUMBER, UNPACK, GraphBuilder, Unsupported
from nki_interpreter.native.formats import converts
from nki_interpreter.native.layout import common_axes
from nki_interpreter.native.product import Product, fits_pairs, product_calls
from nki_interpreter.semantics import Compute, Direct
from nki_interpreter.semantics.conversion import FLOAT, INTEGER, as_rows, bits
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.semantics.packing import LANE_TYPES
from nki_interpreter.tuned.gemm import suits_blas
from nki_interpreter.tuned.plan import DST, Step, View
from nki_interpreter.tuned.recipes import Calls, Operand, Premise, Recipe, Temporary, dense, strided

_WORD = np.dtype(np.uint32)
_TERMS_PER_TURN = 8
"""The terms that need no transposing, to repay that of one element of the result."""
_LEAST_SCALE = 10
"""It takes the least fp8, `2**-16`, to the least bfloat16."""
_MAGNITUDES = {2: 0x7777, 4: 0x7F7F7F7F}
"""All but the signs of four packed values, by their bytes."""


class _Matrix(NamedTuple):
    """A row for each term of the sums. Strides are in bytes."""

    operand: Operand
    dtype: DType
    batch: Sequence[int]
    down: Pattern
    along: int


def multiplying(step: Step, meaning: Compute) -> Recipe:
    dst, (left, right) = step.views[DST], meaning.sums_over
    if suits_blas(step):
        raise Unsupported
    height, width = _sides(dst)
    return Recipe(_product(dst, _matrix(step, left, height), _matrix(step, right, width)))


def transposing(step: Step, meaning: Compute) -> Recipe:
    """For a matmul that picks rows, in the usual case that it picks each in its turn."""
    dst, (data, picker) = step.views[DST], meaning.picks_rows
    height, width = _sides(dst)
    matrix = _matrix(step, data, height)
    if any(step.views[name].shape[dst.batch] != width for name in (data, picker)):
        raise Unsupported
    batch = zip(matrix.batch, dst.shape, strict=False)
    turned = Strided(matrix.dtype, (*batch, (matrix.along, height), *matrix.down))
    premise = Premise([picker], partial(_is_identity, dst.batch))
    return Recipe([(_delivery(dst, turned), [DST, data, ACCUMULATE])], premise=premise)


def _is_identity(batch: int, matrices: Array) -> bool:
    distinct = matrices[tuple(slice(None if step else 1) for step in matrices.strides[:batch])]
    wanted = _identity(matrices.dtype, matrices.shape[batch])
    return bits(distinct).tobytes() == wanted * math.prod(distinct.shape[:batch])


@lru_cache(maxsize=32)
def _identity(dtype: np.dtype[Any], size: int) -> bytes:
    return np.eye(size, dtype=dtype).tobytes()


def multiplying_scaled(step: Step, meaning: Direct) -> Recipe:
    dst, calls, matrices = step.views[DST], Calls(), []
    dtype = dtypes.bfloat16 if fits_pairs(dtypes.bfloat16) else dtypes.float32
    for slot, (name, size) in enumerate(zip(("stationary", "moving"), _sides(dst), strict=True), 1):
        data, scales = step.views[name], step.views[f"{name}_scale"]
        values = Temporary(slot, dtype.itemsize * LANES * data.size)
        call = _dequantizing(data, scales, meaning.scale_rows, dtype)
        calls.append((call, [*[values] * LANES, name, f"{name}_scale"]))
        down = ((dtype.itemsize * size, LANES * data.shape[0]),)
        matrices.append(_Matrix(values, dtype, (), down, dtype.itemsize))
    names = "stationary", "stationary_scale", "moving", "moving_scale"
    premise = Premise(names, partial(_fit_bfloat16, np.array(meaning.scale_rows)))
    calls += _product(dst, *matrices)
    return Recipe(calls, premise=premise if dtype is dtypes.bfloat16 else None)


def _fit_bfloat16(scale_rows: Array, *operands: Array) -> bool:
    """Only a value with a very small scale can have bits that a subnormal bfloat16 lacks."""
    for data, scales in (operands[:2], operands[2:]):
        if (is_small := as_rows(bits(scales)[scale_rows]) < _LEAST_SCALE).any():
            groups = bits(data).reshape(len(scale_rows), GROUP_PARTITIONS, -1)
            if (np.bitwise_or.reduce(groups, axis=1)[is_small] & _MAGNITUDES[data.itemsize]).any():
                return False
    return True


def _dequantizing(data: View, scales: View, scale_rows: Sequence[int], dtype: DType) -> NativeCall:
    """Each of the values in a word goes to a row of its own."""
    recorder, lane_type = GraphBuilder(LANES + 2), np.dtype(LANE_TYPES[data.dtype])
    words, exponents = (recorder.add(LOAD, _WORD, detail=LANES + n) for n in range(2))
    power = recorder.add(UNPACK, FLOAT, exponents, detail=dtypes.float8_e8m0fnu.dtype)
    lanes = (words >> lane * 8 * data.dtype.itemsize // LANES for lane in range(LANES))
    values = (recorder.add(UNPACK, FLOAT, lane, detail=lane_type) * power for lane in lanes)
    tape = recorder.tape(dict(enumerate(values)))

    together = next((n for n, row in enumerate(scale_rows) if row != n), len(scale_rows))
    runs, ((pitch, _), *along) = scale_rows[::together], strided(scales).pattern
    apart = pitch * runs[1] if len(runs) > 1 else 0
    spread = ((apart, len(runs)), (pitch, together), (0, GROUP_PARTITIONS), *along)
    line = dtype.itemsize * data.size // data.shape[0]
    result = ((LANES * line, data.shape[0]), (dtype.itemsize, line // dtype.itemsize))
    kinds = [*[dtype] * LANES, data.dtype, scales.dtype]
    call = rows.row_call(tape, kinds, [*[result] * LANES, strided(data).pattern, spread])
    call.offsets = [*range(0, LANES * line, line), 0, 0]
    return call


def _sides(dst: View) -> tuple[int, int]:
    return dst.shape[dst.batch], math.prod(dst.shape[dst.batch + 1 :])


def _matrix(step: Step, name: str, columns: int) -> _Matrix:
    view = step.views[name]
    axes = common_axes([strided(view).pattern[view.batch :]], columns)
    single = LoopDimension(1, (view.dtype.itemsize,))
    along = axes.pop() if columns > 1 else single
    if along.size != columns or not converts(view.dtype, FLOAT):
        raise Unsupported
    down = tuple((axis.strides[0], axis.size) for axis in axes or [single])
    return _Matrix(name, view.dtype, view.byte_strides()[: view.batch], down, *along.strides)


def _product(dst: View, left: _Matrix, right: _Matrix) -> Calls:
    batch, (height, width) = dst.shape[: dst.batch], _sides(dst)
    # The kernel's vectors lie along a row of the result, so a tall and thin one is transposed.
    is_turned = width < min(rows.LANES, height) or _packs_faster_turned(dst, right)
    if is_turned:
        left, right, height, width = right, left, width, height
    terms = common_axes([left.down, right.down]) or [LoopDimension(1, (0, 0))]

    def calls(result: Operand, layout: Strided, adds: Operand) -> Calls:
        strides = [stride for stride, _ in layout.pattern]
        steps = zip(strides, left.batch, right.batch, strict=False)
        product = Product(
            left.dtype,
            right.dtype,
            batch=[LoopDimension(size, each) for size, each in zip(batch, steps, strict=True)],
            m=LoopDimension(height, (strides[-2], left.along, 0)),
            n=LoopDimension(width, (strides[-1], 0, right.along)),
            k=[LoopDimension(size, (0, *each)) for size, each in terms],
        )
        operands = result, left.operand, right.operand, adds
        return [(call, operands) for call in product_calls(product)]

    shape = (*batch, height, width)
    flat = None if is_turned else dst.reshaped(shape, dst.batch + 1)
    if flat and flat.dtype is dtypes.float32 and (flat.strides[-1] == 1 or width == 1):
        return calls(DST, strided(flat), ACCUMULATE)
    sums, layout = Temporary(0, FLOAT.itemsize * dst.size), dense(shape)
    *outer, down, along = layout.pattern
    as_dst = layout._replace(pattern=(*outer, along, down)) if is_turned else layout
    return [*calls(sums, layout, 0), (_delivery(dst, as_dst), [DST, sums, ACCUMULATE])]


def _packs_faster_turned(dst: View, right: _Matrix) -> bool:
    """Only the right operand must be packed row by row. Is it the larger one, and transposed?"""
    (height, width), depth = _sides(dst), math.prod(size for _, size in right.down)
    is_transposed = any(stride == right.dtype.itemsize != right.along for stride, _ in right.down)
    is_deep = depth * (width - height) > _TERMS_PER_TURN * height * width
    return is_transposed and is_deep and height >= rows.LANES and dst.use is Use.WRITE


def _delivery(dst: View, values: Strided) -> NativeCall:
    if not converts(dst.dtype, FLOAT):
        raise Unsupported
    recorder = GraphBuilder(2)
    old, new = (recorder.add(LOAD, FLOAT, detail=position) for position in range(2))
    choices: tuple[Any, Any] = old + new, new  # NumPy's types do not know that these are arrays
    total: Any = np.where(recorder.add(NUMBER, INTEGER, detail=0) > 0, *choices)
    patterns = [strided(dst).pattern, values.pattern]
    return rows.row_call(recorder.tape({0: total}), [dst.dtype, values.dtype], patterns, numbers=1)
