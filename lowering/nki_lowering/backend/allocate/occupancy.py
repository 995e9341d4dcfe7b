"""Where a node fits, among those of its neighbours that have a place.

A sparse graph has adjacency lists, and first fit walks over the neighbours from the lowest up until
a gap is wide enough. With neighbours at units 0 to 1 and at unit 4, two units fit at 2 and three at
5. That takes the same steps however long the kernel is and however large its tiles are. A dense
graph has too many edges to list, and takes an `IntervalIndex`, which gives the same answers in a
time that grows with the memory in use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from nki_lowering.backend.allocate.graph import Node
from nki_lowering.backend.allocate.interval_index import IntervalIndex, filed

_MOST_EDGES_PER_SPAN = 128
"""About where the two cost the same. Large tiles would bear more, and tiny ones fewer."""


class AdjacencyIndex:
    def __init__(self, neighbours: dict[Node, list[Node]]) -> None:
        self._neighbours = neighbours
        self._places: dict[Node, tuple[int, int, int]] = {}
        """The first unit, the one after the last, and a bit for each lane."""

    def take(self, node: Node, unit: int, lanes: range) -> None:
        self._places[node] = unit, unit + node.size, (1 << lanes.stop) - (1 << lanes.start)

    def first_fit(
        self, node: Node, height: int, starts: Sequence[int], lowest: int = 0
    ) -> tuple[int, int]:
        """The first unit from `lowest` on where the node fits, and which of `starts`."""
        taken = sorted(filter(None, map(self._places.get, self._neighbours[node])))
        fits = []
        for lane in starts:
            unit, wanted = lowest, ((1 << height) - 1) << lane
            for first, end, lanes in taken:
                if end > unit and lanes & wanted:
                    if first - unit >= node.size:
                        break
                    unit = end
            fits.append((unit, lane))
        return min(fits)


Occupancy = AdjacencyIndex | IntervalIndex


def empty_memory(nodes: Sequence[Node], lanes: int) -> Callable[[], Occupancy]:
    """Each call of the result gives a new one, so that many attempts share the preparation."""
    if (neighbours := adjacency_lists(nodes)) is None:
        return partial(IntervalIndex, filed(nodes), lanes)
    return partial(AdjacencyIndex, neighbours)


def adjacency_lists(nodes: Sequence[Node]) -> dict[Node, list[Node]] | None:
    """A sweep over the starts and ends of the spans. None if the graph is dense."""
    owners = [node for node in nodes for _ in node.spans]
    starts = [start for node in nodes for start, _ in node.spans]
    ends = [end for node in nodes for _, end in node.spans]
    times, count = starts + ends, len(owners)
    events = sorted(range(2 * count), key=times.__getitem__)  # stable, so starts go first
    born = (position for position, event in enumerate(events) if event < count)
    # Of the events before the nth start, n are starts and the others are ends.
    if sum(2 * n - position for n, position in enumerate(born)) > _MOST_EDGES_PER_SPAN * count:
        return None
    neighbours: dict[Node, list[Node]] = {node: [] for node in nodes}
    live: dict[Node, list[Node]] = {}
    for event in events:
        node = owners[event % count]
        if event >= count:
            del live[node]
            continue
        for others in live.values():
            others.append(node)
        neighbours[node] += live
        live[node] = neighbours[node]
    return neighbours
