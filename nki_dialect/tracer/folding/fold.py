"""Loop rerolling: finds the iterations that one `nki.for` can stand for.

Each part of a trace is reduced to a key and a row of numbers, innermost loops first. Iterations
with one key differ only in their rows. Where the rows follow an `IndexRecurrence`, they become one
piece, whose own row is the trip count, the first value of the loop's variable, and the first row.
So an inner loop's bounds and offsets can in turn follow an outer loop's index:

    load(x[0]) load(x[4]) load(x[8]) load(x[12])     nki.for %i = 0 to 4 { load(x[%i * 4]) }

A long series of pieces that are left over is tried as one guarded `Nest`.

Invariant: the pieces, expanded, are the records of the trace in their order.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from nki_dialect.analysis.index_recurrences import IndexRecurrence, fits, fits_of_steps, next_equal
from nki_dialect.tracer.folding.nests import Nest, longest_nest
from nki_dialect.tracer.folding.rows import describe
from nki_dialect.tracer.recording.records import Loop, Record, Region, Scope
from nki_dialect.tracer.recording.symbols import (
    IS_TENTATIVE,
    Abandoned,
    Symbol,
    extremes,
    firsts,
    moved,
    symbol,
)

_FEWEST_MERGED = 6
"""Copies of the body. Nearly any few numbers fit an expression with some jumps."""
_MOST_MERGED = 1024
"""Pieces."""
_SMALLEST_MERGED = 1000
"""Numbers, or some 120 instructions. Less reads better as it is, and passes see through it."""
_MAX_INDEX = 2**48
"""Larger values are hashes or seeds, and expressions in them might overflow."""


@dataclass(slots=True)
class KeyedIteration:
    key: int
    numbers: list[int]
    scope: Scope
    index: int | None
    """The value of the loop's variable."""
    iterations: int = 1
    """More if the scope has a span, with which the numbers and the index then move."""

    def at(self, position: int) -> KeyedIteration:
        """One of the iterations that it stands for."""
        if self.iterations == 1 or (span := self.scope.span) is None:
            return self
        steps = {span: position}
        numbers = [moved(number, steps) for number in self.numbers]
        index = None if self.index is None else moved(self.index, steps)
        return KeyedIteration(self.key, numbers, self.scope, index)


@dataclass(slots=True)
class Run:
    key: int
    numbers: list[int]
    recurrence: IndexRecurrence
    body: Sequence[Piece]
    """The first iteration, which stands for all."""
    step: int
    """What an iteration adds to the loop's variable."""
    iterations: int
    """How many of the loop's iterations it stands for."""


@dataclass(slots=True)
class Merged:
    """Unlike iterations. Its row is the trip count and the constant terms of the nest's numbers."""

    key: int
    numbers: list[int]
    nest: Nest
    iterations: int


Piece = KeyedIteration | Run | Merged


class Folder:
    def __init__(self) -> None:
        self.pieces: dict[Loop, Sequence[Piece]] = {}
        """What each loop was folded into."""
        self._keys: dict[Hashable, int] = {}
        self._has_symbols = IS_TENTATIVE.get()

    def _intern(self, key: Hashable) -> int:
        return self._keys.setdefault(key, len(self._keys))

    def scope(self, scope: Scope) -> KeyedIteration | None:
        """Fold every loop inside. The emitter reads the numbers in the order given here."""
        key: list[Hashable] = []
        numbers: list[int] = []
        for item in scope.items:
            if isinstance(item, Record):
                describe(item, key, numbers)
                continue
            for family in item.families:
                describe(family, key, numbers)
            if isinstance(item, Region):
                describe(item.head, key, numbers)
                pieces: Sequence[Piece] = [body] if (body := self.scope(item.body)) else []
            else:
                pieces = self.pieces[item] = self._loop(item)
                if pieces:
                    key += item.id, item.kind
            for piece in pieces:
                key.append((piece.key,))
                numbers += piece.numbers
        if not key:
            return None
        if self._has_symbols and Symbol in map(type, numbers):
            numbers = [moved(number, {}) for number in numbers]
        index = moved(scope.index, {}) if isinstance(scope.index, Symbol) else scope.index
        count = scope.span.count if scope.span else 1
        return KeyedIteration(self._intern(tuple(key)), numbers, scope, index, count)

    def _loop(self, loop: Loop) -> Sequence[Piece]:
        iterations = [piece for scope in loop.iterations if (piece := self.scope(scope))]
        if len(iterations) == 1 and iterations[0].iterations == 1:
            return iterations
        pieces = self._fold_neighbours(iterations, KeyedIteration, prefer_affine=loop.may_be_a_nest)
        while len(pieces) > 1:
            folded = self._fold_neighbours(pieces, Run, prefer_affine=loop.may_be_a_nest)
            if len(folded) == len(pieces):
                folded = self._fold_cycles(pieces)
            if len(folded) == len(pieces):
                break
            pieces = folded
        if sum(map(_copies, pieces)) < _FEWEST_MERGED or loop.kind.directives or loop.has_stages:
            return pieces
        return self._merge_unlike(pieces, iterations)

    def _merge_unlike(
        self, pieces: Sequence[Piece], iterations: Sequence[KeyedIteration]
    ) -> Sequence[Piece]:
        """Put a nest in place of each series of pieces of which it has at most half the size."""
        sizes = [0, *itertools.accumulate(len(piece.numbers) for piece in pieces)]
        if sizes[-1] < _SMALLEST_MERGED or len({piece.key for piece in iterations}) == 1:
            return pieces
        edges = [0, *itertools.accumulate(piece.iterations for piece in pieces)]
        copies = [0, *itertools.accumulate(map(_copies, pieces))]
        scopes = [(one.scope, at) for one in iterations for at in range(one.iterations)]
        merged: list[Piece] = []
        start, skip = 0, 1
        while start < len(pieces):
            budgets = {
                edges[end] - edges[start]: (sizes[end] - sizes[start]) // 2
                for end in range(start + 1, min(start + _MOST_MERGED, len(edges)))
                if copies[end] - copies[start] >= _FEWEST_MERGED
            }
            if nest := longest_nest(scopes[edges[start] :], budgets):
                merged.append(self._merged(nest))
                start, skip = edges.index(edges[start] + nest.trips, start), 1
            else:  # ever longer skips keep a loop that has no nest cheap
                merged += pieces[start : start + (skip + 3) // 4]
                start, skip = start + (skip + 3) // 4, 2 * skip
        return merged

    def _merged(self, nest: Nest) -> Merged:
        constants = [number.constant for number in nest.numbers]
        key = nest.shape, *(number - number.constant for number in nest.numbers)
        for position, slopes in nest.slopes.items():
            constants[position] = symbol(constants[position], slopes)
        return Merged(self._intern(key), [nest.trips, *constants], nest, nest.trips)

    def _fold_neighbours(
        self, pieces: Sequence[Piece], kind: type[Piece], prefer_affine: bool
    ) -> list[Piece]:
        """Fold pieces of one kind that follow each other and have one key."""
        folded: list[Piece] = []
        for _, group in itertools.groupby(pieces, lambda piece: piece.key):
            alike = list(group)
            if kind is KeyedIteration and any(piece.iterations > 1 for piece in alike):
                folded += self._fold_spans(cast(list[KeyedIteration], alike), prefer_affine)
            elif isinstance(alike[0], kind):
                rows = [piece.numbers for piece in alike]
                folded += self._fold_rows(alike, rows, 1, prefer_affine)
            else:
                folded += alike
        return folded

    def _fold_spans(self, spans: Sequence[KeyedIteration], prefer_affine: bool) -> list[Piece]:
        """As `_fold_rows` would each iteration. Only those at the ends of spans are spelt out."""
        starts = [0, *itertools.accumulate(span.iterations for span in spans)]
        corners = sorted({*starts[:-1], *(end - 1 for end in starts[1:])})

        @functools.cache
        def at(position: int) -> KeyedIteration:
            which = bisect.bisect_right(starts, position) - 1
            return spans[which].at(position - starts[which])

        rows, lengths = firsts(at(corner).numbers for corner in corners), _differences(corners)
        steps = [
            tuple((b - a) // length for a, b in zip(*pair, strict=True))
            for pair, length in zip(itertools.pairwise(rows), lengths, strict=True)
        ]
        stretches: Iterable[tuple[int, int, IndexRecurrence | None]]
        if len(set(steps)) == 1:
            stretches = [(0, starts[-1], IndexRecurrence(steps[0]))]
        else:
            each = itertools.chain.from_iterable(map(itertools.repeat, steps, lengths))
            stretches = fits_of_steps(list(each), prefer_affine)
        folded: list[Piece] = []
        for start, end, recurrence in stretches:
            if recurrence is None:
                folded.append(at(start))
                continue
            inner = corners[bisect.bisect(corners, start + 1) : bisect.bisect_left(corners, end)]
            positions = start, start + 1, *inner, end - 1
            first, step = _progression({n - start: at(n).index for n in positions})
            key = self._intern((recurrence, step, at(start).key))
            row = [end - start, first, *at(start).numbers]
            folded.append(Run(key, row, recurrence, [at(start)], step, end - start))
        return folded

    def _fold_cycles(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Fold a sequence of keys that repeats, as when every third iteration does more."""
        keys = [piece.key for piece in pieces]
        next_alike = next_equal(keys)
        folded: list[Piece] = []
        start = 0
        while start < len(pieces):
            period = next_alike[start] - start
            end = start + period
            while period > 1 and end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            cycles = (end - start) // period
            if cycles < (2 if cycles * period == len(pieces) else 3):
                folded.append(pieces[start])
                start += 1
                continue
            span = pieces[start : start + cycles * period]
            rows = [
                [number for piece in span[first : first + period] for number in piece.numbers]
                for first in range(0, len(span), period)
            ]
            folded += self._fold_rows(span, rows, period, prefer_affine=False)
            start += len(span)
        return folded

    def _fold_rows(
        self, pieces: Sequence[Piece], rows: Sequence[list[int]], period: int, prefer_affine: bool
    ) -> list[Piece]:
        """Each row holds the numbers of `period` pieces."""
        folded: list[Piece] = []
        for start, end, recurrence in fits(self._comparable(rows), prefer_affine):
            body = pieces[start * period : (start + 1) * period]
            if recurrence is None:
                folded += body
            else:
                first, step = _progression(_indices(pieces[start:end])) if period == 1 else (0, 1)
                key = self._intern((recurrence, step, *(piece.key for piece in body)))
                count = sum(piece.iterations for piece in pieces[start * period : end * period])
                row = [end - start, first, *rows[start]]
                folded.append(Run(key, row, recurrence, body, step, count))
        return folded

    def _comparable(self, rows: Sequence[list[int]]) -> Sequence[list[int]]:
        has_symbols = self._has_symbols and Symbol in map(type, itertools.chain(*rows))
        return firsts(rows) if has_symbols else rows


def _copies(piece: Piece) -> int:
    """How often the piece spells out the loop's body."""
    return sum(map(_copies, piece.body)) if isinstance(piece, Run) else 1


def _differences(numbers: Sequence[int]) -> list[int]:
    return [b - a for a, b in itertools.pairwise(numbers)]


def _indices(pieces: Sequence[Piece]) -> dict[int, int | None]:
    return dict(enumerate(one.index if isinstance(one, KeyedIteration) else None for one in pieces))


def _progression(indices: Mapping[int, int | None]) -> tuple[int, int]:
    """The start and step of the loop's variable, or those of a counter if it has no such.

    `indices` has its values in iterations 0, 1 and the last, and wherever else they may bend.
    """
    known = [index for index in indices.values() if index is not None]
    if len(known) < len(indices):
        return 0, 1
    first = known[0]
    if Symbol in map(type, known):
        (known,) = map(list, zip(*firsts(zip(known)), strict=True))
    step = known[1] - known[0]
    if not step or known != [known[0] + position * step for position in indices]:
        return 0, 1
    (low, high), length = extremes(first), (max(indices) + 1) * step
    if max(map(abs, (low, high, low + length, high + length))) < _MAX_INDEX:
        return first, step
    if low < high:
        raise Abandoned("an index is too large for the IR, but perhaps not in each iteration")
    return 0, 1
