"""Sets of bytes at known addresses, and an index that finds those which overlap."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from nki_dialect.analysis.access import reach
from nki_dialect.analysis.dependence import Term, may_sum_to
from nki_dialect.ir.syntax import Pattern

T = TypeVar("T")


class ByteSpan(NamedTuple):
    start: int
    dimensions: Pattern

    def meets(self, other: ByteSpan) -> bool:
        return _meet(self.dimensions, other.dimensions, other.start - self.start)

    def repeated(self, stride: int, first: int, end: int) -> ByteSpan:
        """The copies of the span at `stride` times each number from `first` up to `end`."""
        return ByteSpan(self.start + first * stride, (*self.dimensions, (stride, end - first)))


@lru_cache(maxsize=4096)
def _meet(first: Pattern, second: Pattern, distance: int) -> bool:
    terms = [Term(stride, 0, size - 1) for stride, size in first]
    terms += [Term(-stride, 0, size - 1) for stride, size in second]
    return may_sum_to(terms, distance)


class BoundingBox(NamedTuple):
    """The rows and columns that hold a span, the last ones included."""

    top: int
    bottom: int
    left: int
    right: int
    is_full: bool

    @staticmethod
    def round(span: ByteSpan, pitch: int) -> BoundingBox:
        below, extent, width, nbytes = _measure(span.dimensions, pitch)
        top, left = divmod(span.start + below, pitch)
        bottom, right = (span.start + below + extent) // pitch, left + width
        if right >= pitch:
            left, right = 0, pitch - 1
        return BoundingBox(
            top, bottom, left, right, (bottom - top + 1) * (right - left + 1) == nbytes
        )


@lru_cache(maxsize=4096)
def _measure(dimensions: Pattern, pitch: int) -> tuple[int, int, int, int]:
    below, above = reach(dimensions)
    width = sum(abs(stride) % pitch * (size - 1) for stride, size in dimensions)
    return below, above - below, width, math.prod(size for _, size in dimensions)


_Cells = dict[tuple[int, int], list[tuple[BoundingBox, ByteSpan, T]]]


class SpanIndex(Generic[T]):
    """A grid for each size of box, in powers of two, so that a search looks only nearby."""

    def __init__(self, pitch: int) -> None:
        self._pitch = pitch
        self._grids: dict[tuple[int, int], _Cells[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._grids)

    def add(self, span: ByteSpan, item: T) -> None:
        box = BoundingBox.round(span, self._pitch)
        rows, columns = (box.bottom - box.top).bit_length(), (box.right - box.left).bit_length()
        grid = self._grids.setdefault((rows, columns), {})
        grid.setdefault((box.top >> rows, box.left >> columns), []).append((box, span, item))

    def overlapping(self, span: ByteSpan) -> Iterator[T]:
        top, bottom, left, right, is_full = BoundingBox.round(span, self._pitch)
        for (rows, columns), grid in self._grids.items():
            # A box is filed under its top left corner, so it may reach in from the cell before.
            down = range((top >> rows) - 1, (bottom >> rows) + 1)
            across = range((left >> columns) - 1, (right >> columns) + 1)
            is_small = (down.stop - down.start) * (across.stop - across.start) < len(grid)
            for cell in itertools.product(down, across) if is_small else grid:
                for box, other, item in grid.get(cell, ()):
                    if (
                        box.left <= right
                        and left <= box.right
                        and box.top <= bottom
                        and top <= box.bottom
                        and ((is_full and box.is_full) or span.meets(other))
                    ):
                        yield item
