"""Both indices of a memory agree with comparing every pair of spans and trying every place."""

import itertools
import random
from dataclasses import dataclass

import pytest

from nki_lowering.backend.allocate.interval_index import IntervalIndex, filed
from nki_lowering.backend.allocate.occupancy import AdjacencyIndex, adjacency_lists, empty_memory

LANES = 4
STARTS = {1: [0, 1, 2, 3], 2: [0, 2], 3: [0], 4: [0]}
INDICES = {
    "adjacency": lambda nodes: AdjacencyIndex(adjacency_lists(nodes)),
    "intervals": lambda nodes: IntervalIndex(filed(nodes), LANES),
}


@dataclass(eq=False)
class Node:
    spans: list
    size: int = 1


def meet(one, other):
    return any(a <= d and c <= b for a, b in one.spans for c, d in other.spans)


def cells(unit, size, lane, height):
    return set(itertools.product(range(unit, unit + size), range(lane, lane + height)))


@pytest.mark.parametrize("index_of", INDICES.values(), ids=INDICES)
@pytest.mark.parametrize("crowds", [[], [0, 999], [300, 301, 700]])
def test_first_fit_is_the_lowest_place_that_no_neighbour_holds(index_of, crowds):
    chance = random.Random(0)

    def time():
        return chance.choice([*crowds, chance.randrange(1000)])

    def random_node():
        a, b, c, d = sorted(time() for _ in range(4))
        spans = [(a, b), (c, d)] if b < c and chance.random() < 0.3 else [(b, c)]
        return Node(spans, chance.randint(1, 3))

    nodes = [random_node() for _ in range(200)]
    index, held = index_of(nodes), {}
    for node in nodes:
        height, lowest = chance.randint(1, LANES), chance.choice((0, 0, 5))
        taken = set().union(*(held[other] for other in held if meet(node, other)))
        unit, lane = next(
            (unit, lane)
            for unit in itertools.count(lowest)
            for lane in STARTS[height]
            if taken.isdisjoint(cells(unit, node.size, lane, height))
        )
        assert index.first_fit(node, height, STARTS[height], lowest) == (unit, lane)
        index.take(node, unit, range(lane, lane + height))
        held[node] = cells(unit, node.size, lane, height)


@pytest.mark.parametrize(("live", "kind"), [(20, AdjacencyIndex), (500, IntervalIndex)])
def test_edges_are_listed_only_where_they_are_few(live, kind):
    nodes = [Node([(start, start + live)]) for start in range(1000)]
    assert isinstance(empty_memory(nodes, LANES)(), kind)
