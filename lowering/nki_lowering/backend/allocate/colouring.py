"""Simplify and select: find each node a band and a first unit.

The number of colours is not the capacity but the least room that any placement needs, so that a
small kernel is packed as tightly as a large one.

This is Briggs's optimistic colouring, for nodes of unequal size. Simplify sets aside the nodes that
find a place wherever their neighbours go. Select puts the others, the largest first, at the lowest
place that is free (first fit). With `a` live at 0 to 2, `b` at 1 to 4 and `c` at 3 to 5, all of one
unit, `a` and `c` share unit 0 and `b` takes unit 1.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nki_lowering.backend.allocate.graph import Graph, Node
from nki_lowering.backend.allocate.occupancy import Occupancy, empty_memory
from nki_lowering.backend.allocate.partitions import Group

_SIMPLIFY_ROUNDS = 3
_CLOSE_ENOUGH = 1.01
_MAX_ATTEMPTS = 24
_SPANS_TO_TIGHTEN = 400
"""How many spans may be placed in the search for a better order, once all nodes fit."""
_SPANS_TO_FIT = 2000
"""And while some do not, for then a better order saves a spill."""


class Colour(NamedTuple):
    band: int
    unit: int


class Colouring:
    """Select. Nodes go one by one to the lowest place that their neighbours leave free."""

    def __init__(self, graph: Graph, occupancy: Occupancy) -> None:
        self._graph, self._occupancy = graph, occupancy
        self._bands: dict[Group, int] = {}
        self.places: dict[Node, Colour] = {}
        self.overflow: list[Node] = []
        """The nodes whose lowest free place ends beyond the memory. They take no room."""
        self.top = 0

    def select(self, nodes: Iterable[Node]) -> Colouring:
        for node in nodes:
            band, unit = self.places[node] = self._lowest(node)
            self._bands[node.group] = band - node.offset
            self.top = max(self.top, unit + node.size)
            if unit + node.size <= self._graph.capacity or node.fixed_at is not None:
                self._occupancy.take(node, unit, self._graph.lanes_of(node, band))
            else:
                self.overflow.append(node)
        return self

    def end_of(self, node: Node) -> int:
        return self.places[node].unit + node.size

    def _lowest(self, node: Node) -> Colour:
        settled = self._bands.get(node.group)
        bands = node.bands if settled is None else [settled + node.offset]
        if node.fixed_at is not None:
            return Colour(bands[0], node.fixed_at)
        if self._graph.lanes == 1:
            return Colour(bands[0], self._occupancy.first_fit(node, 1, [0])[0])
        unit, band = self._occupancy.first_fit(node, node.height, bands)
        return Colour(band, unit)


def colour(graph: Graph, has_spilled: bool = False) -> Colouring:
    """The best colouring found. It has failed if it has an `overflow`."""
    empty = empty_memory(graph.nodes, graph.lanes)
    fixed = [node for node in graph.nodes if node.fixed_at is not None]
    bound = graph.lower_bound
    core, stack = _simplify(graph, min(bound, graph.capacity))

    def attempt(order: Sequence[Node]) -> Colouring:
        return Colouring(graph, empty()).select(fixed).select(order)

    order = _largest_first(core)
    best = latest = attempt(order)
    goal = min(int(bound * _CLOSE_ENOUGH), graph.capacity)
    cost = sum(len(node.spans) for node in (*fixed, *core))
    # To avoid the first spill is worth two further orders, however large the graph.
    to_fit = _SPANS_TO_FIT if has_spilled else max(_SPANS_TO_FIT, 2 * cost)
    others = _other_orders(order)
    for attempts in range(1, _MAX_ATTEMPTS if core and bound <= graph.capacity else 0):
        budget = to_fit if best.overflow else _SPANS_TO_TIGHTEN
        if best.top <= goal or attempts * cost > budget:
            break
        other = next(others, None) if attempts % 4 == 0 else None
        order = other or _promoted(order, latest, goal)
        latest = attempt(order)
        best = min(best, latest, key=lambda colouring: colouring.top)
    return best.select(reversed(stack))


def _simplify(graph: Graph, colours: int) -> tuple[list[Node], list[Node]]:
    """The nodes to be coloured optimistically, and a stack of those that are sure of a place."""
    remaining, stack = graph.nodes, list[Node]()
    for _ in range(_SIMPLIFY_ROUNDS):
        easy = _colourable(remaining, colours, len(graph.liveness.ticks))
        if not easy:
            break
        stack += reversed(_largest_first(easy))
        removed = set(easy)
        remaining = [node for node in remaining if node not in removed]
    return [node for node in remaining if node.fixed_at is None], stack


def _colourable(nodes: Sequence[Node], colours: int, ticks: int) -> list[Node]:
    """Those that have a place wherever their neighbours go.

    A node of size `s` has `colours - s + 1` places, and a neighbour of size `t` can spoil
    `s + t - 1` of them. Its neighbours are those born by its end, less those dead by its start.
    """
    born, born_sizes, dead, dead_sizes = ([0] * (ticks + 1) for _ in range(4))
    for node in nodes:
        for start, end in node.spans:
            born[start] += 1
            born_sizes[start] += node.size
            dead[end + 1] += 1
            dead_sizes[end + 1] += node.size
    for totals in (born, born_sizes, dead, dead_sizes):
        totals[:] = itertools.accumulate(totals)

    def spoiled(node: Node) -> int:
        neighbours = sum(born[end] - dead[start] - 1 for start, end in node.spans)
        sizes = sum(born_sizes[end] - dead_sizes[start] - node.size for start, end in node.spans)
        return sizes + neighbours * (node.size - 1)

    return [n for n in nodes if n.fixed_at is None and spoiled(n) <= colours - n.size]


def _largest_first(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (len(node.group.bands), -node.height, -node.size))


def _other_orders(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    yield sorted(nodes, key=lambda node: node.spans[0][0] - node.spans[-1][1])
    yield sorted(nodes, key=lambda node: node.spans[0][0])
    yield sorted(nodes, key=lambda node: -node.size)
    yield sorted(nodes, key=lambda node: -node.spans[-1][1])


def _promoted(order: Sequence[Node], colouring: Colouring, goal: int) -> list[Node]:
    """The order again, but with the nodes that ended above the goal first."""
    return sorted(order, key=lambda node: colouring.end_of(node) <= goal)
