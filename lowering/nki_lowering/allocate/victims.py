"""Which nodes to spill, when the colouring has failed.

The ticks are swept in order. Wherever the live nodes need more than there is, those go that move
the fewest bytes for the crowding that they relieve.
"""

from __future__ import annotations

import heapq
import itertools
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import AllocOp
from nki_lowering.allocate.colouring import Colouring
from nki_lowering.allocate.graph import Graph, Node
from nki_lowering.allocate.spilling import Spiller
from nki_lowering.allocate.staging import staged_bytes


class Victims(NamedTuple):
    nodes: list[Node]
    crowded: set[Instruction] | None
    """Where they must be out of the way. None stands for everywhere."""
    worst: int
    """The tick at which the most was wanted."""


def choose_victims(graph: Graph, colouring: Colouring, spiller: Spiller, rounds: int) -> Victims:
    """No nodes are chosen if no spill could help. Each of `rounds` that failed makes it bolder."""
    ticks, lanes = graph.timeline.ticks, range(graph.lanes)
    in_lane = [
        [node for node in graph.nodes if lane in _lanes(graph, colouring, node)] for lane in lanes
    ]
    demands = [graph.profile((node, node.size) for node in nodes) for nodes in in_lane]
    limits = _limits(graph, colouring, demands, rounds)
    excess = [
        [wanted - limit for wanted, limit in zip(demands[lane], limits[lane], strict=True)]
        for lane in lanes
    ]
    overall = [max(column) for column in zip(*excess, strict=True)]
    worst = overall.index(max(overall))

    sweep = _Sweep(graph)
    for nodes, lane_excess in zip(in_lane, excess, strict=True):
        sweep.relieve(nodes, [node for node in nodes if spiller.can_evict(node)], lane_excess)
    if sweep.chosen:
        crowded = {tick.op for tick, over in zip(ticks, overall, strict=False) if over > 0}
        return Victims(list(sweep.chosen), crowded, worst)

    # No tile is idle where room ran out. Cut loose from their other uses, they may yet fit.
    troubled = _Counter(graph.profile((node, 1) for node in colouring.overflow))
    nodes = [node for node in graph.nodes if spiller.can_evict(node) and troubled.within(node)]
    return Victims([node for node in nodes if node.slots == 1] or nodes, None, worst)


def _lanes(graph: Graph, colouring: Colouring, node: Node) -> range:
    return graph.lanes_of(node, colouring.places[node].band)


def _limits(
    graph: Graph, colouring: Colouring, demands: Sequence[list[int]], rounds: int
) -> list[list[int]]:
    """What each lane may hold at each tick.

    That is its capacity, unless the colouring failed only for gaps. Then it is less than the lane
    holds now, wherever a node that found no place is live.
    """
    limits = [[graph.capacity] * len(demand) for demand in demands]
    if max(map(max, demands)) > graph.capacity:
        return limits
    for node in colouring.overflow:
        missing = (colouring.end_of(node) - graph.capacity) << max(rounds - 2, 0)
        ticks = [tick for start, end in node.spans for tick in range(start, end + 1)]
        for lane in _lanes(graph, colouring, node):
            demand, limit = demands[lane], limits[lane]
            allowed = max(map(demand.__getitem__, ticks)) - missing
            for tick in ticks:
                limit[tick] = min(limit[tick], allowed)
    return limits


class _Counter:
    """Counts the ticks at which a profile is positive."""

    def __init__(self, profile: Sequence[int]) -> None:
        self._before = [0, *itertools.accumulate(value > 0 for value in profile)]

    def within(self, node: Node) -> int:
        return sum(self._before[end + 1] - self._before[start] for start, end in node.spans)


class _Sweep:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.chosen: dict[Node, None] = {}

    def relieve(self, nodes: Sequence[Node], candidates: Sequence[Node], excess: list[int]) -> None:
        """Choose among the candidates of one lane until it has no excess."""
        crowded, peak = _Counter(excess), max(excess)
        for node in nodes:
            if node in self.chosen:
                self.credit(node, excess)
        births: dict[int, list[tuple[float, int, int, Node]]] = defaultdict(list)
        for serial, node in enumerate(candidates):
            if ticks := crowded.within(node):
                price = self.cost(node) / (min(node.size, peak) * ticks)
                for start, end in node.spans:
                    births[start].append((price, -serial, end, node))

        live: list[tuple[float, int, int, Node]] = []
        for tick in range(len(excess)):
            for entry in births.get(tick, ()):
                heapq.heappush(live, entry)
            in_use = []
            while live and excess[tick] > 0:
                _, _, end, node = entry = heapq.heappop(live)
                if end < tick or node in self.chosen:
                    continue
                if self.relief(node, tick) > 0:
                    self.chosen[node] = None
                    self.credit(node, excess)
                else:
                    in_use.append(entry)
            for entry in in_use:
                heapq.heappush(live, entry)

    def credit(self, node: Node, excess: list[int]) -> None:
        idle = self.relief(node, -1)
        for start, end in node.spans:
            excess[start : end + 1] = [over - idle for over in excess[start : end + 1]]
        for tick in set(node.lifetime.uses):
            excess[tick] += idle - self.relief(node, tick)

    def relief(self, node: Node, tick: int) -> int:
        """How many units fewer the node would hold at a tick of its life."""
        if node.slots > 1:
            return node.size - node.size // node.slots
        uses = node.lifetime.uses
        position = bisect_left(uses, tick)
        if uses[position : position + 1] != [tick]:
            return node.size
        return max(node.size + self.moved(node, tick) // -self.graph.unit, 0)

    def moved(self, node: Node, tick: int) -> int:
        """The bytes of each partition that an instruction needs of a node."""
        timeline, root = self.graph.timeline, node.op.results[0]
        operands = timeline.operands[timeline.ticks[tick].op]
        return staged_bytes([access for access in operands if access.root is root])

    def cost(self, node: Node) -> float:
        """The bytes that its uses would move. A ring was asked for, so it is given up last."""
        if isinstance(node.op, AllocOp) and node.slots > 1:
            return math.inf
        ticks, rows = self.graph.timeline.ticks, node.op.tile.rows
        return rows * sum(ticks[t].repeats * self.moved(node, t) for t in set(node.lifetime.uses))
