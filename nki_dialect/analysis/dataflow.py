"""Array dataflow by coordinate compression: which accesses meet in each part of a tensor, in order.

The bytes are laid out in rows, so that an access is a few rectangles. The edges of all rectangles
cut the plane into cells, and the invariant is that an access takes a cell whole or not at all.

    write columns 0 to 512 at time 1      cell 0 to 256:    write at 1
    write columns 512 to 1024 at time 3   cell 256 to 512:  write at 1, read at 4
    read columns 256 to 1024 at time 4    cell 512 to 1024: write at 3, read at 4

So the work follows the number of tiles, and not of elements.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nki_dialect.analysis.instances import MOST_LISTED, Flags, Numbers, TooManyError, expanded
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ir.types import TensorType


class Sweep(NamedTuple):
    """Accesses with one pattern of bytes, as a `Footprint` has it."""

    time: Numbers
    tensor: Numbers
    """Tells apart the tensors of one type, such as the members of a family."""
    start: Numbers
    dimensions: Pattern


class Part(NamedTuple):
    """Some elements of a tensor."""

    size: int
    box: Sequence[range]
    """The indices that they lie within, for each dimension."""


def bounding_box(is_chosen: Flags) -> list[range]:
    axes = range(is_chosen.ndim)
    others = (tuple(other for other in axes if other != axis) for axis in axes)
    spans = (np.flatnonzero(is_chosen.any(axis=summed)) for summed in others)
    return [range(int(span[0]), int(span[-1]) + 1) for span in spans]


class CellTable:
    """One entry for each access to each cell, sorted by cell and then by time."""

    def __init__(self, sweeps: Sequence[Sweep], kind: TensorType) -> None:
        self._kind = kind
        pitches = {stride for sweep in sweeps for stride, _ in sweep.dimensions if stride > 1}
        self._pitch = pitch = min(
            (kind.row_bytes, *sorted(pitches)), key=lambda pitch: _rectangle_count(sweeps, pitch)
        )
        if _rectangle_count(sweeps, pitch) > MOST_LISTED:
            raise TooManyError
        height = -(-kind.nbytes // pitch)
        parts = [_rectangles(sweep, number, pitch, height) for number, sweep in enumerate(sweeps)]
        sweep, time, top, rows, left, width = np.concatenate([np.zeros((6, 0), int), *parts], 1)
        which, top, bottom, left, right = _wrapped(top, rows, left, width, pitch)

        self._rows, (top, bottom) = _compressed(top, bottom)
        self._columns, (left, right) = _compressed(left, right)
        rectangle, number = expanded((bottom - top) * (right - left))
        row, column = np.divmod(number, (right - left)[rectangle])
        cell = (top[rectangle] + row) * len(self._columns) + left[rectangle] + column
        access = which[rectangle]
        order = np.lexsort((time[access], cell))
        self.cell: Numbers = cell[order]
        self.time: Numbers = time[access[order]]
        self.sweep: Numbers = sweep[access[order]]

    def among(self, sweeps: Iterable[bool]) -> Flags:
        """Which entries belong to the sweeps that are chosen."""
        return np.fromiter(sweeps, bool)[self.sweep]

    def latest(self, chosen: Flags) -> Numbers:
        """For each entry, the last of the chosen ones in its cell up to itself, or else -1."""
        last = np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), -1))
        return np.where(self.cell[last] == self.cell, last, -1)

    def sweeps_of(self, entries: Flags) -> list[int]:
        return np.flatnonzero(np.bincount(self.sweep[entries])).tolist()

    def part(self, entries: Flags) -> Part | None:
        """The elements in these cells of the first tensor, if the rows suit its dimensions."""
        kind, pitch, itemsize = self._kind, self._pitch, self._kind.dtype.itemsize
        row, column = np.divmod(np.unique(self.cell[entries]), len(self._columns))
        top, bottom = self._rows[row], self._rows[row + 1]
        left, right = self._columns[column], self._columns[column + 1]
        if (self._columns % itemsize).any():
            return None
        box = []
        for stride, size in zip(kind.strides, kind.shape, strict=True):
            if size == 1:
                box.append(range(1))
            elif not pitch % (stride * itemsize * size):
                box.append(_span(left, right, stride * itemsize, size))
            elif not stride * itemsize % pitch:
                box.append(_span(top, bottom, stride * itemsize // pitch, size))
            else:
                return None
        return Part(int(((bottom - top) * (right - left)).sum()) // itemsize, box)


def _span(starts: Numbers, ends: Numbers, stride: int, size: int) -> range:
    first, last = starts // stride, (ends - 1) // stride
    if (first // size != last // size).any():
        return range(size)
    return range(int((first % size).min()), int((last % size).max()) + 1)


def _split(dimensions: Pattern, pitch: int) -> tuple[int, int, list[tuple[int, int]]]:
    """The rows and the width of a rectangle, and the dimensions along which it is repeated."""
    others = list(dimensions)
    width = others.pop(0)[1] if others and others[0][0] == 1 else 1
    down = next((at for at, (stride, _) in enumerate(others) if stride == pitch), None)
    return 1 if down is None else others.pop(down)[1], width, others


def _rectangle_count(sweeps: Sequence[Sweep], pitch: int) -> int:
    repeats = (_split(sweep.dimensions, pitch)[2] for sweep in sweeps)
    return sum(
        len(sweep.time) * math.prod(size for _, size in others)
        for sweep, others in zip(sweeps, repeats, strict=True)
    )


def _rectangles(sweep: Sweep, number: int, pitch: int, height: int) -> Numbers:
    """A column for each: its sweep, time, first row, rows, first byte and width."""
    rows, width, others = _split(sweep.dimensions, pitch)
    steps = np.zeros(1, np.int64)
    for stride, size in others:
        steps = np.add.outer(steps, np.arange(size) * stride).reshape(-1)
    found = np.empty((6, len(steps), len(sweep.time)), np.int64)
    top, found[4] = np.divmod(np.add.outer(steps, sweep.start), pitch)
    found[0], found[1], found[2] = number, sweep.time, top + sweep.tensor * height
    found[3], found[5] = rows, width
    return found.reshape(6, -1)


def _wrapped(top: Numbers, rows: Numbers, left: Numbers, width: Numbers, pitch: int) -> Numbers:
    """What passes the end of a row goes on in the next: each rectangle makes up to three."""
    which, (below, right) = np.arange(len(top)), np.divmod(left + width, pitch)
    bottom, zero = top + rows, np.zeros_like(top)
    first = np.stack([which, top, bottom, left, np.minimum(left + width, pitch)])
    middle = np.stack([which, top + 1, bottom - 1 + below, zero, zero + pitch])
    last = np.stack([which, top + below, bottom + below, zero, right])
    return np.concatenate([first, middle[:, below > 1], last[:, (below > 0) & (right > 0)]], 1)


def _compressed(starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """All the edges in order, and the position of each start and end among them."""
    edges, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    return edges, places.reshape(2, -1)
