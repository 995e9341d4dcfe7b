"""Which bytes of which tensor an instruction touches.

`nki.ap %x[%i * 8] [[64, 4], [1, 8]]` of `f32` is an `Access` to the root `%x`. Its `Footprint` is
four runs of 32 bytes, 256 apart, from byte `%i * 32`: a linear memory access descriptor (LMAD).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from xdsl.ir import SSAValue

from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ir.types import TensorType, member_count, tensor_type
from nki_dialect.ops import AccessPatternOp, MemberOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support.xdsl_internals import operands_of


@dataclass(frozen=True)
class Footprint:
    """A set of bytes of one tensor, or of one family laid end to end.

    It is in normal form: strides are positive and ascend, and adjoining dimensions are merged.
    """

    start: Expr
    dimensions: Pattern

    @staticmethod
    def of(start: Expr, dimensions: Iterable[tuple[int, int]]) -> Footprint:
        merged: list[tuple[int, int]] = []
        for stride, size in sorted(dimensions, key=lambda pair: abs(pair[0])):
            if size == 1 or stride == 0:
                continue
            if stride < 0:
                start, stride = start + stride * (size - 1), -stride
            if merged and stride == merged[-1][0] * merged[-1][1]:
                merged[-1] = (merged[-1][0], merged[-1][1] * size)
            else:
                merged.append((stride, size))
        return Footprint(start, tuple(merged))

    @staticmethod
    def of_elements(start: Expr, pattern: Iterable[tuple[int, int]], itemsize: int) -> Footprint:
        at_zero = _at_zero(tuple(pattern), itemsize)
        return Footprint(start * itemsize + at_zero.start, at_zero.dimensions)


@lru_cache(maxsize=4096)
def _at_zero(pattern: Pattern, itemsize: int) -> Footprint:
    in_bytes = [(stride * itemsize, size) for stride, size in pattern]
    return Footprint.of(ZERO, [(1, itemsize), *in_bytes])


@dataclass(slots=True)
class Limit:
    """A condition for an access to be in bounds: `low <= index <= high`."""

    what: str
    index: Expr
    low: int
    high: int

    def exceeded(self, value: int, subject: str) -> RuleError:
        allowed = f"from {self.low} to {self.high}" if self.low <= self.high else "none"
        message = f"{subject} is out of bounds: its {self.what} may be {allowed}, found {value}"
        return RuleError(message, Code.OUT_OF_BOUNDS)


@dataclass(slots=True, unsafe_hash=True)
class Access:
    """An operand, traced back to the argument, tile or family that it views. Never changed."""

    field: str
    use: Use
    root: SSAValue
    member: Expr
    partition: Expr
    offset: Expr
    view: TensorType
    strides: tuple[int, ...]

    @staticmethod
    def to(value: SSAValue, use: Use = Use.READ, field: str = "result") -> Access:
        view = tensor_type(value)
        member, partition, offset, strides, owner = ZERO, ZERO, ZERO, view.strides, value.owner
        if isinstance(owner, AccessPatternOp):
            (partition, offset), strides = owner.start(), owner.strides
            value, *_ = operands_of(owner)
            owner = value.owner
        if isinstance(owner, MemberOp):
            member, (value, *_) = owner.index, operands_of(owner)
        return Access(field, use, value, member, partition, offset, view, strides)

    @property
    def pattern(self) -> Pattern:
        return tuple(zip(self.strides, self.view.shape, strict=True))

    def footprint(self) -> Footprint:
        tile = tensor_type(self.root)
        within = Footprint.of_elements(self.offset, self.pattern, self.view.dtype.itemsize)
        base = self.member * tile.nbytes + self.partition * tile.row_bytes
        return Footprint(base + within.start, within.dimensions)

    def in_memory(self, pitch: int) -> tuple[Expr, Pattern]:
        """The bytes of a placed operand, in a memory whose partitions lie `pitch` bytes apart.

        The start is counted from the tile's address. The last dimension is that of the partitions.
        """
        row = Footprint.of_elements(self.offset, self.pattern[1:], self.view.dtype.itemsize)
        return row.start + self.partition * pitch, (*row.dimensions, (pitch, self.view.rows))

    def limits(self) -> list[Limit]:
        """Those of the member, the partition and the offset, in that order."""
        tile, itemsize = tensor_type(self.root), self.view.dtype.itemsize
        pattern, extent, spare_rows = self.pattern, tile.nbytes // itemsize, 0
        if tile.on_chip:
            pattern, extent = pattern[1:], tile.row_bytes // itemsize
            spare_rows = tile.rows - self.view.rows
        below, above = reach(pattern)
        return [
            Limit("member", self.member, 0, member_count(self.root) - 1),
            Limit("first partition", self.partition, 0, spare_rows),
            Limit("offset", self.offset, -below, extent - 1 - above),
        ]


def reach(pattern: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The lowest and the highest element of a pattern, counted from its start."""
    spans = [stride * (size - 1) for stride, size in pattern]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def accesses(op: Instruction) -> Iterator[Access]:
    operands = [*operands_of(op)]
    return iter([Access.to(operands[at], f.use, f.name) for f, at in op.tensor_fields()])
