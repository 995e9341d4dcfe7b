"""Kernels that play a tape over rows of elements, in one pass and with no temporary array.

A kernel's parameters are the numbers of rows and columns, and then each operand's stride along
both. The addresses of the operands are followed by the tape's numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

import numpy as np

from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.syntax import Pattern
from nki_interpreter.native import formats
from nki_interpreter.native.arithmetic import REDUCTIONS, UFUNCS
from nki_interpreter.native.assembly import NativeFunction, Value, constant, integers, word
from nki_interpreter.native.calls import LEAST_SHARE, LoopDimension, NativeCall
from nki_interpreter.native.expression_graph import (
    CAST,
    LITERAL,
    LOAD,
    NUMBER,
    PAIR,
    REDUCE,
    ROUND,
    SELECT,
    UNPACK,
    ExpressionNode,
    Tape,
    Unsupported,
)
from nki_interpreter.native.layout import common_axes, in_memory_order

LANES = 16
"""The same on every host, so that a row is summed in the same order on each."""
_SECONDS_PER_BYTE, _SECONDS_PER_NODE = 1.5e-11, 1e-11
_ROWS_AHEAD, _LONGEST_PREFETCHED = 8, 1024
_LONGEST_TASK = 16 * LEAST_SHARE


class Walk(Enum):
    """How an operand lies along a row."""

    DENSE = auto()
    FIXED = auto()
    STRIDED = auto()
    ACROSS = auto()
    """Dense from row to row. A square of it is read at a time, and transposed."""


class _Stage(IntEnum):
    BEFORE = auto()
    """The same for a whole row."""
    ALONG = auto()
    AFTER = auto()
    """It follows from a reduction."""


def row_call(
    tape: Tape,
    dtypes: Sequence[DType],
    patterns: Sequence[Pattern],
    numbers: int = 0,
    group: int = 1,
    *,
    in_one_task: bool = False,
) -> NativeCall:
    """`patterns` are in bytes. Each `group` of elements reduces to one of a smaller result."""
    axes, lead = common_axes(patterns, group), tape.stores[0][0]
    single = LoopDimension(1, tuple(dtype.itemsize for dtype in dtypes))
    if group == 1:
        *outer, columns = in_memory_order(axes, lead) or [single]
    elif axes[-1].size == group:
        outer, columns = in_memory_order(axes[:-1], lead), axes[-1]
    else:
        raise Unsupported
    walks = [
        Walk.DENSE if stride == dtype.itemsize else Walk.STRIDED if stride else Walk.FIXED
        for stride, dtype in zip(columns.strides, dtypes, strict=True)
    ]
    if group == 1 and (axis := _across(tape, dtypes, walks, outer, columns)):
        outer.remove(axis)
        outer.append(axis)
        for n, (stride, dtype) in enumerate(zip(axis.strides, dtypes, strict=True)):
            if walks[n] is Walk.STRIDED and stride == dtype.itemsize and n not in dict(tape.stores):
                walks[n] = Walk.ACROSS
    rows = outer.pop() if outer else single._replace(size=1)

    moved = sum(d.itemsize for d, walk in zip(dtypes, walks, strict=True) if walk is not Walk.FIXED)
    each = _SECONDS_PER_BYTE * moved + _SECONDS_PER_NODE * len(tape.nodes)
    seconds = each * rows.size * columns.size
    total = seconds * math.prod(axis.size for axis in outer)
    wanted = 0 if in_one_task else seconds / min(_LONGEST_TASK, max(LEAST_SHARE, total / 8))
    if rows.size > 1:
        rows = _split(rows, wanted, LANES if Walk.ACROSS in walks else 1, outer)
    elif group == 1:
        columns = _split(columns, wanted, LANES, outer)

    is_ragged = columns.size % LANES != 0 and Walk.ACROSS not in walks
    source = RowKernel(tape, tuple(dtypes), tuple(walks), is_ragged)
    source.stages()
    strides = (s for pair in zip(rows.strides, columns.strides, strict=True) for s in pair)
    parameters = [rows.size, columns.size, *strides]
    return NativeCall(source, parameters, outer, [0] * (len(dtypes) + numbers), total)


def _across(
    tape: Tape,
    dtypes: Sequence[DType],
    walks: Sequence[Walk],
    outer: Sequence[LoopDimension],
    columns: LoopDimension,
) -> LoopDimension | None:
    """An axis along which a strided input is dense, if squares can cover it and the columns.

    The last square overlaps the one before, if that is harmless: if no result could be an input.
    """
    loaded = {node.detail for node in tape.nodes if node.operation == LOAD}
    may_repeat = len(dtypes) == 2 and loaded == {1} and walks[0] is Walk.DENSE
    for operand in sorted(loaded.difference(dict(tape.stores))):
        for axis in outer if walks[operand] is Walk.STRIDED else ():
            sizes = axis.size, columns.size
            fits = min(sizes) >= LANES if may_repeat else math.gcd(*sizes) % LANES == 0
            if fits and axis.strides[operand] == dtypes[operand].itemsize:
                return axis
    return None


def _split(
    axis: LoopDimension, wanted: float, unit: int, outer: list[LoopDimension]
) -> LoopDimension:
    """Move up to `wanted` equal parts of the axis, of whole units, to a new axis of tasks."""
    if wanted < 2 or axis.size % unit:
        return axis
    parts = math.gcd(axis.size // unit, 1 << int(math.log2(wanted)))
    outer.append(axis.scaled(parts, axis.size // parts))
    return axis._replace(size=axis.size // parts)


@dataclass(frozen=True)
class RowKernel:
    tape: Tape
    dtypes: tuple[DType, ...]
    walks: tuple[Walk, ...]
    is_ragged: bool
    """Whether a row ends in part of a vector."""

    def stages(self) -> list[_Stage]:
        """When each node is computed. This refuses a tape that would take a second pass."""
        stages: list[_Stage] = []
        for node in self.tape.nodes:
            inputs = {stages[number] for number in node.inputs}
            if _Stage.AFTER in inputs and (_Stage.ALONG in inputs or node.operation == REDUCE):
                raise Unsupported
            if node.operation == REDUCE:
                stages.append(_Stage.AFTER)
            elif node.operation == LOAD and self.walks[node.detail] is not Walk.FIXED:
                stages.append(_Stage.ALONG)
            else:
                stages.append(max(inputs, default=_Stage.BEFORE))
        for operand, number in self.tape.stores:
            is_fixed = self.walks[operand] is Walk.FIXED
            if stages[number] is (_Stage.ALONG if is_fixed else _Stage.AFTER):
                raise Unsupported
        return stages

    def write(self, k: NativeFunction) -> None:
        writer = _RowWriter(self, k)
        if Walk.ACROSS in self.walks:
            writer.squares()
        else:
            writer.rows()


class _RowWriter:
    def __init__(self, source: RowKernel, k: NativeFunction) -> None:
        self.source, self.k, self.nodes = source, k, source.tape.nodes
        self.stages, operands = source.stages(), range(len(source.dtypes))
        self.height, self.width = k.entry(k.PARAMETERS, 0), k.entry(k.PARAMETERS, 1)
        self.starts = [k.entry(k.ADDRESSES, n, "ptr") for n in operands]
        self.row_strides = [k.entry(k.PARAMETERS, 2 + 2 * n) for n in operands]
        self.column_strides = [k.entry(k.PARAMETERS, 3 + 2 * n) for n in operands]
        self.numbers = {
            node.detail: k.entry(k.ADDRESSES, len(operands) + node.detail)
            for node in self.nodes
            if node.operation == NUMBER
        }
        self.reductions = [n for n, node in enumerate(self.nodes) if node.operation == REDUCE]
        is_copy = all(node.operation in (LOAD, PAIR) for node in self.nodes)
        is_short = k.apply("icmp sle", self.width, _LONGEST_PREFETCHED)
        self.ahead = k.select(is_short, _ROWS_AHEAD if is_copy else 1, word(0))
        self.values: dict[int, Value] = {}
        self.pointers: list[Value] = []
        """To the current row of each operand."""

    def rows(self) -> None:
        k, is_ragged = self.k, self.source.is_ragged
        whole = k.apply("and", self.width, -LANES)
        with k.loop(self.height) as row:
            self.begin_row(row.index)
            nodes = [self.nodes[number] for number in self.reductions]
            totals = [_vector(node.dtype, REDUCTIONS[node.detail]) for node in nodes]
            with k.loop(whole, LANES, totals, may_skip=is_ragged) as column:
                column.carried = self.vector(column.index, column.carried)
            totals = column.carried
            if is_ragged:
                totals = self.vector(
                    whole, totals, k.first_lanes(k.apply("sub", self.width, whole), LANES)
                )
            self.end_row(totals)

    def squares(self) -> None:
        k, walks = self.k, self.source.walks
        operands = [n for n, walk in enumerate(walks) if walk is Walk.ACROSS]
        line_bytes = 8 * LANES
        copies = {
            n: k.value("ptr", 0, f"alloca i8, i64 {LANES * line_bytes}, align 64") for n in operands
        }
        last_row, last_column = (k.apply("sub", end, LANES) for end in (self.height, self.width))
        with k.loop(self.height, LANES) as rows, k.loop(self.width, LANES) as columns:
            top = k.intrinsic("smin", rows.index, last_row)
            left = k.intrinsic("smin", columns.index, last_column)
            for operand, copy in copies.items():
                corner = k.moved(self.starts[operand], self.row_strides[operand], top)
                corner = k.moved(corner, self.column_strides[operand], left)
                places = (k.moved(corner, self.column_strides[operand], n) for n in range(LANES))
                lines = [k.load(place, self.element(operand), LANES) for place in places]
                for n, line in enumerate(_transposed(k, lines)):
                    k.store(k.moved(copy, n * line_bytes), line)
            with k.loop(word(LANES)) as row:
                self.begin_row(k.apply("add", top, row.index))
                for operand, copy in copies.items():
                    self.pointers[operand] = k.moved(copy, row.index, line_bytes)
                self.vector(left, [])

    def begin_row(self, row: Value) -> None:
        pairs = zip(self.starts, self.row_strides, strict=True)
        self.pointers = [self.k.moved(start, stride, row) for start, stride in pairs]
        for number, node in self.of_stage(_Stage.BEFORE):
            if node.operation == LOAD:
                bits = self.k.load(self.pointers[node.detail], self.element(node.detail), 0)
                self.values[number] = self.decoded(node, self.k.splat(bits, LANES))
            else:
                self.values[number] = self.computed(node)

    def vector(
        self, column: Value, totals: Sequence[Value], mask: Value | None = None
    ) -> list[Value]:
        """One vector of a row. Every load comes before any store."""
        k = self.k
        for number, node in self.of_stage(_Stage.ALONG):
            if node.operation != LOAD:
                self.values[number] = self.computed(node)
            else:
                place = self.at(node.detail, column)
                if self.source.walks[node.detail] is Walk.DENSE:
                    # Short rows that lie far apart are not fetched unasked.
                    k.prefetch(k.moved(place, self.row_strides[node.detail], self.ahead))
                bits = k.load(place, self.element(node.detail), LANES, mask)
                self.values[number] = self.decoded(node, bits)
        for operand, number in self.source.tape.stores:
            if self.source.walks[operand] is not Walk.FIXED:
                k.store(self.at(operand, column), self.encoded(operand, number), mask)
        updated = []
        for number, total in zip(self.reductions, totals, strict=True):
            node = self.nodes[number]
            combined = UFUNCS["f"][node.detail](k, self.values[node.inputs[0]], total)
            updated.append(k.select(mask, combined, total) if mask else combined)
        return updated

    def end_row(self, totals: Sequence[Value]) -> None:
        k = self.k
        for number, total in zip(self.reductions, totals, strict=True):
            for distance in (LANES >> n for n in range(1, LANES.bit_length())):
                other = k.shuffle(total, total, (lane ^ distance for lane in range(LANES)))
                total = UFUNCS["f"][self.nodes[number].detail](k, total, other)
            self.values[number] = total
        for number, node in self.of_stage(_Stage.AFTER):
            if node.operation != REDUCE:
                self.values[number] = self.computed(node)
        for operand, number in self.source.tape.stores:
            if self.source.walks[operand] is Walk.FIXED:
                bits = self.encoded(operand, number)
                first = k.value(bits.element, 0, f"extractelement {bits}, i32 0")
                k.store(self.pointers[operand], first)

    def of_stage(self, stage: _Stage) -> list[tuple[int, ExpressionNode]]:
        return [(n, node) for n, node in enumerate(self.nodes) if self.stages[n] is stage]

    def element(self, operand: int) -> str:
        return f"i{8 * self.source.dtypes[operand].itemsize}"

    def at(self, operand: int, column: Value) -> Value:
        k, pointer, stride = self.k, self.pointers[operand], self.column_strides[operand]
        if self.source.walks[operand] is Walk.ACROSS:
            return pointer
        if self.source.walks[operand] is Walk.DENSE:
            return k.moved(pointer, column, self.source.dtypes[operand].itemsize)
        first = k.moved(pointer, column, stride)
        return k.moved(first, k.splat(stride, LANES), integers("i64", range(LANES)))

    def decoded(self, node: ExpressionNode, bits: Value) -> Value:
        return formats.decode(self.k, bits, self.source.dtypes[node.detail], node.dtype)

    def encoded(self, operand: int, number: int) -> Value:
        domain, dtype = self.nodes[number].dtype, self.source.dtypes[operand]
        return formats.encode(self.k, self.values[number], domain, dtype)

    def computed(self, node: ExpressionNode) -> Value:
        k, inputs = self.k, [self.values[number] for number in node.inputs]
        if node.operation == LITERAL:
            return _vector(node.dtype, np.frombuffer(node.detail, node.dtype).item())
        if node.operation == NUMBER:
            bits = k.cast("trunc", self.numbers[node.detail], f"i{8 * node.dtype.itemsize}")
            return k.splat(k.cast("bitcast", bits, formats.element_of(node.dtype)), LANES)
        if node.operation == SELECT:
            return k.select(*inputs)
        if node.operation == ROUND:
            bits = formats.encode(k, inputs[0], node.dtype, node.detail)
            return formats.decode(k, bits, node.detail, node.dtype)
        if node.operation == UNPACK:
            return formats.widened(k, inputs[0], node.detail)
        if node.operation == PAIR:
            low, high = (k.cast("bitcast", value, "i32") for value in inputs)
            return k.apply("or", k.apply("lshr", low, 16), k.apply("and", high, -1 << 16))
        given = self.nodes[node.inputs[0]].dtype
        if node.operation == CAST:
            return formats.recast(k, inputs[0], given, node.dtype)
        return UFUNCS[given.kind][node.operation](k, *inputs)


def _vector(dtype: np.dtype[Any], number: float) -> Value:
    return constant(formats.element_of(dtype), LANES, number)


def _transposed(k: NativeFunction, lines: list[Value]) -> list[Value]:
    """Each round of interleaving moves one bit of the line's number into the lane's."""
    half = LANES // 2
    zips = [[first + n // 2 + n % 2 * LANES for n in range(LANES)] for first in (0, half)]
    for _ in range(half.bit_length()):
        lines = [k.shuffle(lines[n], lines[n + half], picks) for n in range(half) for picks in zips]
    return lines
