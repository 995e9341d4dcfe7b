"""The matrix product, for operands of any float format and any strides.

BLAS would need both as float32 in memory first, which only a large product repays. Here a task
packs one block of each operand at a time into the workspace, and every element of the result is
summed in one order, however the result is divided into tasks.

A word of a block is a float32, or two bfloat16 terms where the processor multiplies such pairs.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nki_dialect.ir import dtypes
from nki_dialect.ir.dtypes import DType
from nki_interpreter.native.assembly import NativeFunction, Value, constant, word
from nki_interpreter.native.calls import LoopDimension, NativeCall, Source
from nki_interpreter.native.copies import Strided, copy_call, pairing_call
from nki_interpreter.native.jit import host, is_available

_DEPTH, _HEIGHT, _WIDTH = 128, 256, 256
"""The most words that are packed at a time. It fits the second cache."""
_PADDING = 16
"""Keeps the lines of a block from falling into the same sets of the cache."""
_ITEM = dtypes.float32.itemsize
_BLOCK_BYTES = _ITEM * (_DEPTH + _PADDING) * (max(_HEIGHT, _WIDTH) + 2 * _PADDING)
WORKSPACE_BYTES = 2 * _BLOCK_BYTES
_SECONDS_PER_TERM, _SECONDS_PER_ELEMENT = 1.2e-11, 1e-10
_WORTH_HALVING = 1 << 20
"""In terms of the sums."""

_Adder = Callable[[Value, Value, Value], Value]
"""Adds the products of two vectors of words to a total."""


class Product(NamedTuple):
    """`dst[m, n] (+)= sum(left[k, m] * right[k, n])`, for a float32 `dst` with dense rows.

    The strides are those of `dst`, `left` and `right`. A fourth operand, a number, is positive if
    the sum is added to `dst`.
    """

    left: DType
    right: DType
    batch: Sequence[LoopDimension]
    m: LoopDimension
    n: LoopDimension
    k: Sequence[LoopDimension]


def fits_pairs(dtype: DType) -> bool:
    """Whether each value is one of bfloat16, on a processor that gains by that."""
    is_narrow = dtype is dtypes.bfloat16 or (dtype.is_float and dtype.itemsize == 1)
    return is_narrow and is_available() and host().multiplies_pairs


def product_calls(product: Product) -> Iterator[NativeCall]:
    m, n, depth = product.m, product.n, math.prod(axis.size for axis in product.k)
    height, width = min(m.size, _HEIGHT), min(n.size, _WIDTH)
    count = math.prod(axis.size for axis in product.batch)
    # The division follows the machine and not the threads, so that they cannot sway any choice.
    while count * (m.size // height) * (n.size // width) < (os.cpu_count() or 1):
        if height * width * depth < _WORTH_HALVING or (height % 32 and width % 64):
            break
        if height % 32 == 0 and (height >= width or width % 64):
            height //= 2
        else:
            width //= 2
    *outer, inner = sorted(product.k, key=_size)
    in_pairs = _takes_pairs(product, inner)
    blocks = _blocks(m, height), _blocks(n, width), _blocks(inner, _DEPTH * (1 + in_pairs))
    for rows, columns, terms in itertools.product(*blocks):
        # The kernel walks one axis of blocks. Each point of the others takes a call of its own.
        *others, each = sorted([*outer, terms.each], key=_size)
        call = _call(product, inner, in_pairs, rows, columns, terms._replace(each=each))
        yield call
        for point in list(itertools.product(*(range(axis.size) for axis in others)))[1:]:
            offsets = list(call.offsets)
            for index, axis in zip(point, others, strict=True):
                offsets[1] += index * axis.strides[1]
                offsets[2] += index * axis.strides[2]
            yield replace(call, parameters=[*call.parameters[:-1], 1], offsets=offsets)


def _size(axis: LoopDimension) -> int:
    return axis.size


def _takes_pairs(product: Product, k: LoopDimension) -> bool:
    """Pairs of fp8 can be made quickly only from dense rows."""
    sides = (product.left, product.m.strides[1]), (product.right, product.n.strides[2])
    is_quick = all(dtype.itemsize > 1 or along == 1 for dtype, along in sides)
    return k.size % 2 == 0 and is_quick and all(fits_pairs(dtype) for dtype, _ in sides)


class _Blocks(NamedTuple):
    first: int
    size: int
    each: LoopDimension


def _blocks(axis: LoopDimension, size: int) -> Iterator[_Blocks]:
    count, left = divmod(axis.size, size)
    if count:
        yield _Blocks(0, size, axis.scaled(count, size))
    if left:
        yield _Blocks(count * size, left, axis.scaled(1, 0))


def _call(
    product: Product,
    k: LoopDimension,
    in_pairs: bool,
    rows: _Blocks,
    columns: _Blocks,
    terms: _Blocks,
) -> NativeCall:
    m, n, words = product.m, product.n, terms.size // (1 + in_pairs)

    def packing(
        dtype: DType, operand: int, along: int, size: int, turns: bool
    ) -> list[int | Source]:
        down, lines = k.strides[operand], (size, words) if turns else (words, size)
        strides = (_ITEM, _pitch(words)) if turns else (_pitch(size), _ITEM)
        block = Strided(dtypes.float32, tuple(zip(strides, (words, size), strict=True)))
        source = Strided(dtype, ((down * (1 + in_pairs), words), (along, size)))
        if not in_pairs:
            call = copy_call(block, source, in_one_task=True)
        elif dtype is dtypes.bfloat16 and down == dtype.itemsize:  # the pairs are words already
            call = copy_call(block, source._replace(dtype=block.dtype), in_one_task=True)
        else:
            call = pairing_call(block.pattern, source)
        own: list[int | Source] = [call.source, terms.each.strides[operand], down, *strides, *lines]
        return [*own, *call.parameters, *[0] * (_SIDE_WORDS - len(own) - len(call.parameters))]

    # The left block may keep its order, since its elements are read one by one.
    turns = abs(k.strides[1]) < abs(m.strides[1]) and words > 1
    parameters = [
        *packing(product.left, 1, m.strides[1], rows.size, turns),
        *packing(product.right, 2, n.strides[2], columns.size, turns=False),
        *(terms.each.size, words, rows.size, columns.size, m.strides[0], terms.first),
    ]
    firsts = zip(m.strides, n.strides, k.strides, strict=True)
    offsets = [rows.first * a + columns.first * b + terms.first * c for a, b, c in firsts]
    each = rows.size * columns.size * _SECONDS_PER_TERM
    each += (rows.size + columns.size) * _SECONDS_PER_ELEMENT
    axes = [*product.batch, columns.each, rows.each]
    seconds = each * words * terms.each.size * math.prod(map(_size, axes))
    source = ProductKernel(rows.size % 8 != 0 or columns.size % 32 != 0, in_pairs)
    return NativeCall(source, parameters, axes, [*offsets, 0], seconds)


def _pitch(size: int) -> int:
    return _ITEM * (size + -size % _PADDING + _PADDING)


class _Side(NamedTuple):
    """An operand's parameters. Those of the kernel that packs it follow them."""

    packer: Value
    next_block: Value
    next_term: Value
    pitch: Value
    """From a word of the packed block to the next one of its sum."""
    step: Value
    """And to that of the next row or column of the result."""
    lines: Value
    length: Value


_SIDE_WORDS = len(_Side._fields) + 8
_MANTISSA, _LEAST_EXPONENTS = 7, 142
"""A product whose factors' biased exponents sum to this is a multiple of the least normal float."""


@dataclass(frozen=True)
class ProductKernel:
    is_ragged: bool
    """Whether the last rows or columns may fill only part of the registers."""
    in_pairs: bool

    def write(self, k: NativeFunction) -> None:
        _ProductWriter(k, self).write()


class _ProductWriter:
    def __init__(self, k: NativeFunction, source: ProductKernel) -> None:
        self.k, self.source, self.lanes = k, source, host().lanes
        self.height, self.vectors = (8, 2) if host().registers >= 32 else (4, 2)
        """Of the part of the result that is held in registers."""
        self.left, self.right = (
            _Side(*(k.entry(k.PARAMETERS, first + n) for n in range(len(_Side._fields))))
            for first in (0, _SIDE_WORDS)
        )
        own = [k.entry(k.PARAMETERS, 2 * _SIDE_WORDS + position) for position in range(6)]
        self.blocks, self.depth, self.rows, self.columns, self.dst_pitch, self.summed = own
        self.dst = k.entry(k.ADDRESSES, 0, "ptr")
        self.packed = k.WORKSPACE, k.moved(k.WORKSPACE, _BLOCK_BYTES)

    def write(self) -> None:
        k = self.k
        addresses = k.value("ptr", 0, "alloca [3 x ptr]")
        asked = k.apply("icmp sgt", k.entry(k.ADDRESSES, 3), 0)
        with k.loop(self.blocks) as block:
            for number, side in enumerate((self.left, self.right)):
                operand = k.entry(k.ADDRESSES, 1 + number, "ptr")
                first = k.moved(operand, side.next_block, block.index)
                for n, place in enumerate(
                    (self.packed[number], first, k.moved(first, side.next_term))
                ):
                    k.store(k.moved(addresses, 8 * n), place)
                words = k.moved(k.PARAMETERS, 8 * (number * _SIDE_WORDS + len(side)))
                packer = k.cast("inttoptr", side.packer, "ptr")
                k.do(f"call void {packer.name}({addresses}, {words}, ptr null)")
            is_later = k.apply("icmp sgt", k.apply("add", block.index, self.summed), 0)
            adds, ways = k.apply("or", asked, is_later), self.ways()
            width = self.vectors * self.lanes
            with k.loop(self.columns, width) as column, k.loop(self.rows, self.height) as row:
                sums = [constant("float", self.lanes, 0)] * (self.height * self.vectors)
                for depth, add in ways:
                    sums = self.sums(row.index, column.index, sums, depth, add)
                self.deliver(sums, row.index, column.index, adds)

    def ways(self) -> list[tuple[Value, _Adder]]:
        """How the block's words are multiplied, and how many in each way.

        A dot product takes subnormal inputs and sums for zero, so it serves where there are none.
        """
        k = self.k
        if not self.source.in_pairs:
            return [(self.depth, self.add_floats)]
        left, right = map(self.least_exponent, (self.left, self.right), self.packed)
        is_normal = k.apply("icmp sgt", k.intrinsic("umin", left, right), 0)
        is_large = k.apply("icmp sge", k.apply("add", left, right), _LEAST_EXPONENTS)
        slowly = k.select(k.apply("and", is_normal, is_large), 0, self.depth)
        return [(k.apply("sub", self.depth, slowly), self.add_pairs), (slowly, self.add_halves)]

    def least_exponent(self, side: _Side, block: Value) -> Value:
        """Biased, among the values of a block that are not zero. It may be one too low."""
        k, lanes = self.k, self.lanes
        pitch = k.intrinsic("umax", side.pitch, side.step)
        with k.loop(side.length, lanes, [constant("i16", 2 * lanes, -1)]) as column:
            mask = k.first_lanes(k.apply("sub", side.length, column.index), lanes)
            top = k.moved(block, column.index, _ITEM)
            with k.loop(side.lines, 1, column.carried) as line:
                words = k.load(k.moved(top, pitch, line.index), "i32", lanes, mask)
                sizes = k.apply("and", k.relaned(words, "i16", 2 * lanes), 0x7FFF)
                line.carried = [k.intrinsic("umin", k.apply("sub", sizes, 1), *line.carried)]
            column.carried = line.carried
        name = f"llvm.vector.reduce.umin.{column.carried[0].suffix}"
        return k.apply("lshr", k.call(name, constant("i16", 0, 0), *column.carried), _MANTISSA)

    def add_floats(self, total: Value, *factors: Value) -> Value:
        left, right = (self.k.cast("bitcast", words, "float") for words in factors)
        return self.k.intrinsic("fmuladd", left, right, total)

    def add_pairs(self, total: Value, *factors: Value) -> Value:
        pairs = (self.k.relaned(words, "bfloat", 2 * self.lanes) for words in factors)
        return self.k.call("llvm.x86.avx512bf16.dpbf16ps.512", total, total, *pairs)

    def add_halves(self, total: Value, *factors: Value) -> Value:
        total = self.add_floats(total, *(self.k.apply("shl", words, 16) for words in factors))
        return self.add_floats(total, *(self.k.apply("and", words, -1 << 16) for words in factors))

    def sums(
        self, row: Value, column: Value, sums: list[Value], depth: Value, add: _Adder
    ) -> list[Value]:
        k, lanes = self.k, self.lanes
        left = k.moved(self.packed[0], self.left.step, row)
        right = k.moved(self.packed[1], column, _ITEM)
        offsets = [k.apply("mul", self.left.step, n) for n in range(self.height)]
        with k.loop(depth, 1, [left, right, *sums], may_skip=self.source.in_pairs) as term:
            left, right, *sums = term.carried
            vectors = [
                k.load(k.moved(right, n * lanes * _ITEM), "i32", lanes) for n in range(self.vectors)
            ]
            term.carried = [k.moved(left, self.left.pitch), k.moved(right, self.right.pitch)]
            for offset in offsets:
                factor = k.splat(k.load(k.moved(left, offset), "i32", 0), lanes)
                term.carried += [add(sums.pop(0), factor, vector) for vector in vectors]
        return term.carried[2:]

    def deliver(self, sums: list[Value], row: Value, column: Value, adds: Value) -> None:
        k, lanes = self.k, self.lanes
        corner = k.moved(k.moved(self.dst, self.dst_pitch, row), column, _ITEM)
        rows, columns = k.apply("sub", self.rows, row), k.apply("sub", self.columns, column)
        places: list[tuple[Value, Value | None]] = []
        for down, along in itertools.product(range(self.height), range(self.vectors)):
            mask = None
            if self.source.is_ragged:
                count = k.apply("sub", columns, along * lanes)
                mask = k.first_lanes(k.select(k.apply("icmp sle", rows, down), 0, count), lanes)
            line = k.moved(corner, self.dst_pitch, down)
            places.append((k.moved(line, word(along * lanes * _ITEM)), mask))
        with k.loop(k.cast("zext", adds, "i64"), 1, sums, may_skip=True) as once:
            once.carried = [
                k.apply("fadd", k.load(place, "float", lanes, mask), total)
                for (place, mask), total in zip(places, once.carried, strict=True)
            ]
        for (place, mask), total in zip(places, once.carried, strict=True):
            k.store(place, total, mask)
