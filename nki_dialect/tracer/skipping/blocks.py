"""Which blocks of a classic tensor exist, when one subscript stands for those of many iterations.

A block is allocated where it is first used. A subscript that does so in a span makes a *batch*:
one tile for each of the span's iterations. A later subscript is solved for the iteration that made
its block, digit by digit as in a mixed radix:

    for i in range(2):
        for j in range(4):
            tiles[4 * i + j] = ...      makes the batch 4 s + t
    for k in range(8):
        use(tiles[k])                   is s = 0, t = k for k < 4, and then s = 1, t = k - 4

Invariant: the batches have no block in common, and none has a block twice. So in every iteration
of its spans, a subscript finds a block of one batch, or else makes a new one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from nki_dialect.ir.types import dense_strides
from nki_dialect.tracer.recording.symbols import Abandoned, Span, extremes, form_of, symbol

T = TypeVar("T")
Index = tuple[int, ...]

_MOST_BATCHES = 64
"""Each subscript is tried against all."""


@dataclass(slots=True)
class _Batch(Generic[T]):
    tile: T
    index: Index
    number: int
    """The index, flattened."""

    def solve(self, number: int) -> dict[Span, int] | None:
        """Where in its spans that have ended it made the block, if it did."""
        first, slopes = form_of(self.number)
        ended = sorted((s for s in slopes if not s.is_open), key=slopes.__getitem__, reverse=True)
        start, moves = form_of(number - symbol(first, {s: slopes[s] for s in slopes if s.is_open}))

        def digits(rest: int) -> list[int] | None:
            found = []
            for span in ended:
                digit, rest = divmod(rest, slopes[span])
                if not 0 <= digit < span.count:
                    return None
                found.append(digit)
            return None if rest else found

        if (firsts := digits(start)) is None:
            return None
        positions = firsts
        for span, move in moves.items():
            if (seconds := digits(start + move)) is None:
                _end_now([span])
                continue
            steps = map(operator.sub, seconds, firsts)
            positions = [p + symbol(0, {span: n}) for p, n in zip(positions, steps, strict=True)]
        for span, position in zip(ended, positions, strict=True):
            _keep_within(position, 0, span.count - 1)
        return dict(zip(ended, positions, strict=True))


class Batches(Generic[T]):
    def __init__(self, counts: Index, singles: dict[Index, T], serial: int) -> None:
        self._strides, self._counts, self._serial = dense_strides(counts), counts, serial
        self._singles = singles
        """The blocks that stand for no others."""
        self._batches: list[_Batch[T]] = []

    def find(
        self, index: Index, spans: Sequence[Span], make: Callable[[Index], T]
    ) -> tuple[T, dict[Span, int]]:
        """A block in bounds, with the iteration that made it. `spans` are the open ones."""
        for position in index:  # in a span round the declaration, each iteration has its own tensor
            _end_now(span for span in form_of(position)[1] if span.serial < self._serial)
        number = sum(map(operator.mul, index, self._strides))
        for batch in [batch for batch in self._batches if not form_of(batch.number)[1]]:
            self._singles[_first(batch.index)] = batch.tile
            self._batches = [other for other in self._batches if other is not batch]
        if (single := self._singles.get(_first(index))) is not None:
            _end_now(form_of(number)[1])
            return single, {}
        for batch in self._batches:
            if (positions := batch.solve(number)) is not None:
                return batch.tile, positions
        if len(self._batches) == _MOST_BATCHES:
            raise Abandoned("a tensor's blocks are made in too many pieces")
        self._keep_new(index, number, [span for span in spans if span.serial > self._serial])
        self._batches.append(batch := _Batch(make(index), index, number))
        return batch.tile, {}

    def _keep_new(self, index: Index, number: int, spans: Sequence[Span]) -> None:
        """Shorten the spans until each of their iterations has a block that no other has."""
        slopes, reach = form_of(number)[1], 0
        for span in sorted(spans, key=lambda span: slopes.get(span, 0)):
            if slopes.get(span, 0) <= reach:
                span.count = 1
            reach += slopes.get(span, 0) * (span.count - 1)
        hulls = [list(map(extremes, batch.index)) for batch in self._batches]
        if self._singles and form_of(number)[1]:
            hulls.append([(min(axis), max(axis)) for axis in zip(*self._singles, strict=True)])
        for hull in hulls:
            for position, count, (low, high) in zip(index, self._counts, hull, strict=True):
                if not low <= (first := form_of(position)[0]) <= high:
                    _keep_within(position, *((0, low - 1) if first < low else (high + 1, count)))
                    break
            else:
                _end_now(spans)


def _first(index: Index) -> Index:
    return tuple(form_of(position)[0] for position in index)


def _end_now(spans: Iterable[Span]) -> None:
    for span in spans:
        operator.index(symbol(0, {span: 1}))


def _keep_within(number: int, low: int, high: int) -> None:
    is_within = low <= number <= high  # to ask is to make it so throughout
    assert is_within
