"""Which cells of a memory are taken while a tile is live, where many tiles are live at once.

A cell is one unit in one lane, and a set of cells is the bits of an integer: bit
`unit * lanes + lane`. One `|` then merges any number of neighbours.

With one lane, neighbours at units 0 to 1 and at unit 4 give `0b10011`, and the first fit for two
units is 2.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from nki_lowering.backend.allocate.graph import Node

_BLOCK = 32
"""How many starts and ends are searched as a list. Trees are kept over whole blocks only."""


@dataclass(slots=True)
class Span:
    """A closed interval, and where the index files it."""

    start: int
    end: int
    listed: Sequence[int]
    """The lists of the blocks that it covers in part: `2 * block` of starts, the next of ends."""
    searched: Sequence[int]
    """Those in which the trees do not show all its neighbours."""
    whole: Sequence[int]
    """The vertices whose ranges make up the other blocks."""
    above: Sequence[int]
    """The vertices whose ranges hold its start, as far as any span has them in `whole`."""


def filed(nodes: Sequence[Node]) -> dict[Node, list[Span]]:
    """Many starts with no end between them, as where a list is filled, count as one. So do ends."""
    intervals = [span for node in nodes for span in node.spans]
    times = [2 * time + is_end for interval in intervals for is_end, time in enumerate(interval)]
    blocks: dict[int, int] = {}
    crowds: set[int] = set()
    position = 0
    for _, group in itertools.groupby(sorted(times), key=(1).__and__):
        if len(run := list(group)) < _BLOCK:
            blocks.update((time, (position + n) // _BLOCK) for n, time in enumerate(run))
            position += len(run)
        else:
            crowds.add(block := -(-position // _BLOCK))
            blocks.update(dict.fromkeys(run, block))
            position = (block + 1) * _BLOCK
    leaves = 1 << (position // _BLOCK).bit_length()
    ends = [(blocks[2 * start], blocks[2 * end + 1]) for start, end in intervals]
    covers = {
        (first, last): (
            [n for n in {2 * first, 2 * last + (last > first)} if n // 2 not in crowds],
            [n for n in {2 * first, 2 * first + 1, 2 * last} if n // 2 not in crowds],
            _cover(leaves + first + (first not in crowds), leaves + last + (last in crowds)),
        )
        for first, last in set(ends)
    }
    used = set().union(*(whole for *_, whole in covers.values()))
    paths = {
        first: [v for up in range(leaves.bit_length()) if (v := (leaves + first) >> up) in used]
        for first in {first for first, _ in covers}
    }
    spans = (
        Span(*interval, *covers[pair], paths[pair[0]])
        for interval, pair in zip(intervals, ends, strict=True)
    )
    return {node: list(itertools.islice(spans, len(node.spans))) for node in nodes}


def _cover(low: int, high: int) -> list[int]:
    """The fewest vertices of a segment tree whose ranges make up a range of its leaves."""
    vertices = []
    while low < high:
        if low & 1:
            vertices.append(low)
        if high & 1:
            vertices.append(high - 1)
        low, high = (low + 1) >> 1, high >> 1
    return vertices


class IntervalIndex:
    """A span meets those that hold its start, and those that start within it."""

    def __init__(self, spans: dict[Node, list[Span]], lanes: int) -> None:
        self._spans, self._lanes = spans, lanes
        self._ends: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        """The spans in each list, with their cells and shifts."""
        self._holding: dict[int, int] = defaultdict(int)
        """A segment tree of the cells that are taken throughout a range of blocks."""
        self._starting: dict[int, int] = defaultdict(int)
        """One of the cells of the spans that start in a range of blocks."""

    def take(self, node: Node, unit: int, lanes: range) -> None:
        shape = _repeated((1 << len(lanes)) - 1, self._lanes, node.size)
        shift = unit * self._lanes + lanes.start
        cells, starting, holding = shape << shift, self._starting, self._holding
        for span in self._spans[node]:
            for block in span.listed:
                self._ends[block].append((span.start, span.end, shape, shift))
            for vertex in span.whole:
                holding[vertex] |= cells
            for vertex in span.above:
                if (merged := starting[vertex] | cells) == starting[vertex]:
                    break
                starting[vertex] = merged

    def _taken(self, node: Node) -> int:
        cells, starting, holding = 0, self._starting, self._holding
        for span in self._spans[node]:
            start, end = span.start, span.end
            for block in span.searched:
                for other_start, other_end, shape, shift in self._ends[block]:
                    if other_start <= end and start <= other_end:
                        cells |= shape << shift
            for vertex in span.whole:
                if more := starting[vertex]:
                    cells |= more
            for vertex in span.above:
                if more := holding[vertex]:
                    cells |= more
        return cells

    def first_fit(
        self, node: Node, height: int, starts: Sequence[int], lowest: int = 0
    ) -> tuple[int, int]:
        """The first unit from `lowest` on where the node fits, and which of `starts`."""
        lanes, size = self._lanes, node.size
        taken = self._taken(node) >> lowest * lanes
        blocked, covered = taken, 1
        for lane in range(1, height):
            blocked |= taken >> lane
        while covered < size:
            step = min(covered, size - covered)
            blocked |= blocked >> step * lanes
            covered += step
        if illegal := (1 << lanes) - 1 - sum(1 << lane for lane in starts):
            units = taken.bit_length() // lanes + 2
            blocked |= _repeated(illegal, lanes, 1 << units.bit_length())
        unit, lane = divmod((blocked ^ (blocked + 1)).bit_length() - 1, lanes)
        return lowest + unit, lane


@lru_cache(maxsize=1024)
def _repeated(pattern: int, width: int, count: int) -> int:
    return ((1 << width * count) - 1) // ((1 << width) - 1) * pattern
