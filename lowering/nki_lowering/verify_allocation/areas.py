"""Sets of bytes of one memory."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Area(NamedTuple):
    """The same bytes in each of some partitions. Both are sets, held as bit masks."""

    partitions: int
    columns: int

    def meets(self, other: Area) -> bool:
        return bool(self.partitions & other.partitions and self.columns & other.columns)


class Box(NamedTuple):
    """The partitions from `top` to `bottom`, by the bytes from `left` to `right`, ends excluded."""

    top: int
    bottom: int
    left: int
    right: int

    def meets(self, other: Box) -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

    @property
    def area(self) -> Area:
        return Area(run_of_bits(self.top, self.bottom), run_of_bits(self.left, self.right))

    def __str__(self) -> str:
        return (
            f"bytes {self.left} to {self.right - 1} of partitions {self.top} to {self.bottom - 1}"
        )


def run_of_bits(start: int, end: int) -> int:
    return (1 << end) - (1 << start)


def strided_bits(dimensions: Iterable[tuple[int, int]]) -> int:
    """The positions that (stride, size) pairs reach from zero. Strides must be positive."""
    bits = 1
    for stride, size in dimensions:
        copies = 1
        while copies < size:
            more = min(copies, size - copies)
            bits |= bits << (stride * more)
            copies += more
    return bits
