"""Which nodes to spill, when the colouring has failed.

The ticks are swept in order. Wherever the live nodes need more than there is, those go that move
the fewest bytes for the crowding that they relieve.

This is Chaitin's heuristic of cost over degree. Of two tiles of one size that are live across the
same crowded loop, one that is used only after it goes before one that each iteration reads.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_lowering.backend.allocate.graph import Graph, Node
from nki_lowering.backend.allocate.spilling import Spiller, is_evicted_whole
from nki_lowering.backend.allocate.staging import staged_bytes
from nki_lowering.backend.allocate.trials import Trial

_PATIENT_ROUNDS = 2
"""After so many, each round asks for twice the room that was missing in the one before."""

Profile = NDArray[np.int64]
"""A number of units for each tick."""


class Victims(NamedTuple):
    nodes: list[Node]
    crowded: set[Instruction] | None
    """Where they must be out of the way. None stands for everywhere."""
    parked: set[Allocation]
    """Those that can wait in other partitions."""
    worst: int
    """The tick at which the most was wanted."""


def choose_victims(trial: Trial, spiller: Spiller, rounds: int) -> Victims:
    """No nodes are chosen if no spill could help. `rounds` is how many have been tried."""
    graph = trial.graph
    lanes = dict.fromkeys(graph.nodes, range(1))
    if graph.lanes > 1:
        lanes = {node: graph.lanes_of(node, trial.colouring.places[node].band) for node in lanes}
    in_lane = [[node for node in graph.nodes if n in lanes[node]] for n in range(graph.lanes)]
    demand = np.array([graph.profile((node, node.size) for node in nodes) for nodes in in_lane])
    limit = np.full_like(demand, graph.capacity)
    if rounds or demand.max() <= graph.capacity:
        # Where only gaps kept a node from a place, aim lower throughout its life.
        colouring = trial.colouring
        for node in colouring.overflow:
            missing = (colouring.end_of(node) - graph.capacity) << max(rounds - _PATIENT_ROUNDS, 0)
            for area in _areas(node, lanes[node]):
                if (most := demand[area].max()) <= graph.capacity:
                    limit[area] = np.minimum(limit[area], max(most - missing, 0))
    excess = demand - limit
    overall = excess.max(axis=0)
    worst = int(overall.argmax())

    by_op = {node.op: node for node in graph.nodes}
    free = {op for op, node in by_op.items() if spiller.can_evict(node, graph)}
    evictable = dict.fromkeys(node for node in graph.nodes if node.op in free)
    sweep = _Sweep(graph, lanes, excess)
    for lane, nodes in enumerate(in_lane):
        sweep.relieve(lane, [node for node in nodes if node in evictable])
    if sweep.chosen:
        crowded = {graph.liveness.ticks[tick].op for tick in np.flatnonzero(overall > 0)}
        movable = list(filter(spiller.can_park, sweep.chosen)) if graph.lanes > 1 else []
        return Victims(list(sweep.chosen), crowded, sweep.park(movable), worst)

    # No tile is idle where room ran out. Cut loose from their other uses, they may yet fit.
    troubled = _Counter(np.array(graph.profile((node, 1) for node in trial.colouring.overflow)))
    nodes = list(filter(troubled.within, evictable))
    return Victims([node for node in nodes if node.slots == 1] or nodes, None, set(), worst)


def _areas(node: Node, lanes: range) -> list[tuple[slice, slice]]:
    """The parts of a table of lanes by ticks that a node takes."""
    return [(slice(lanes.start, lanes.stop), slice(start, end + 1)) for start, end in node.spans]


class _Counter:
    """Counts the ticks at which a profile is positive."""

    def __init__(self, profile: Profile) -> None:
        self._before: list[int] = [0, *np.cumsum(profile > 0).tolist()]

    def within(self, node: Node) -> int:
        return sum(self._before[end + 1] - self._before[start] for start, end in node.spans)


class _Demand(NamedTuple):
    """What the uses of a node would ask for, once it is evicted."""

    cost: float
    """The bytes that they would move. A ring was asked for, so it is given up last."""
    idle: int
    """How many units fewer it would hold between them."""
    needs: dict[int, int]
    """How many of those units each still needs, by its tick."""


class _Sweep:
    def __init__(self, graph: Graph, lanes: dict[Node, range], excess: Profile) -> None:
        self.graph, self.lanes = graph, lanes
        self.changes: list[list[int]] = np.diff(excess, prepend=0, append=0).tolist()
        """For each lane, by how much the excess at each tick is above that at the one before."""
        self.chosen: dict[Node, None] = {}
        self.bytes_moved: dict[tuple[Instruction, Allocation], int] = {}
        self.demands: dict[tuple[object, ...], _Demand] = {}
        self.inseparable: dict[Allocation, list[Node]] = defaultdict(list)
        self.members: dict[Allocation, dict[int, Node]] = defaultdict(dict)
        self.runs: dict[Allocation, range] = {}
        whole = {op for op in graph.liveness.allocations if is_evicted_whole(op, graph.liveness)}
        for node in graph.nodes:
            if node.op in whole:
                self.inseparable[node.op].append(node)
            elif node.op in graph.liveness.indexed:
                self.members[node.op][node.lifetime.member] = node

    def relieve(self, lane: int, candidates: Sequence[Node]) -> None:
        """Choose among the candidates of one lane until it has no excess."""
        changes = self.changes[lane]
        profile = np.cumsum(changes)
        crowded, peak = _Counter(profile), int(profile.max())
        unborn: list[tuple[int, float, int, int, Node]] = []
        for serial, node in enumerate(candidates):
            if node not in self.chosen and (ticks := crowded.within(node)):
                price = self.demand(node).cost / (min(node.size, peak) * ticks)
                unborn += [(start, price, -serial, end, node) for start, end in node.spans]
        unborn.sort(reverse=True)

        live: list[tuple[float, int, int, Node]] = []
        excess = 0
        for tick in range(len(changes)):
            if (excess := excess + changes[tick]) <= 0:
                continue
            while unborn and unborn[-1][0] <= tick:
                heapq.heappush(live, unborn.pop()[1:])
            in_use = []
            while live and excess > 0:
                _, _, end, node = entry = heapq.heappop(live)
                if end < tick or node in self.chosen:
                    continue
                if (demand := self.demand(node)).needs.get(tick, 0) == demand.idle:
                    in_use.append(entry)
                    continue
                for victim in self.inseparable.get(node.op) or [self.towards(node)]:
                    excess -= self.choose(victim, lane, tick)
                if node not in self.chosen:
                    heapq.heappush(live, entry)
            for entry in in_use:
                heapq.heappush(live, entry)

    def towards(self, node: Node) -> Node:
        """The members that an index picks are evicted as one run, so that grows one at a time."""
        if (members := self.members.get(node.op)) is None:
            return node
        number = node.lifetime.member
        if (run := self.runs.get(node.op)) is None:
            run = range(number, number)
        steps = (
            range(run.stop, number + 1) if number >= run.stop else range(number, run.start)[::-1]
        )
        nearest = next(filter(members.__contains__, steps))
        self.runs[node.op] = range(min(run.start, nearest), max(run.stop, nearest + 1))
        return members[nearest]

    def choose(self, node: Node, lane: int, now: int) -> int:
        """Say how many units that frees in one lane at one tick."""
        self.chosen[node] = None
        (_, idle, needs), lanes = self.demand(node), self.lanes[node]
        for changes in self.changes[lanes.start : lanes.stop]:
            for start, end in node.spans:
                changes[start] -= idle
                changes[end + 1] += idle
            for tick, needed in needs.items():
                changes[tick] += needed
                changes[tick + 1] -= needed
        is_there = lane in lanes and any(start <= now <= end for start, end in node.spans)
        return idle - needs.get(now, 0) if is_there else 0

    def park(self, nodes: Sequence[Node]) -> set[Allocation]:
        """The tiles for all of whose chosen members another band has room."""
        excess = np.cumsum(self.changes, axis=1)
        homeless = {node.op for node in nodes if not self.find_room(node, excess)}
        return {node.op for node in nodes} - homeless

    def find_room(self, node: Node, excess: Profile) -> bool:
        target = self.graph.target
        for start in target.start_partitions(node.op.tile.rows):
            lanes = self.graph.lanes_of(node, start // target.quadrant)
            areas = _areas(node, lanes) if lanes != self.lanes[node] else []
            if areas and all(excess[area].max() + node.size <= 0 for area in areas):
                for area in areas:
                    excess[area] += node.size
                return True
        return False

    def demand(self, node: Node) -> _Demand:
        """Many members of a family have the same."""
        key = node.op, *node.lifetime.uses
        if (demand := self.demands.get(key)) is None:
            demand = self.demands[key] = self.demand_of(node)
        return demand

    def demand_of(self, node: Node) -> _Demand:
        if node.slots > 1:
            return _Demand(math.inf, node.size - node.size // node.slots, {})
        liveness, total, needs = self.graph.liveness, 0.0, {}
        for tick in dict.fromkeys(node.lifetime.uses):
            moved, share = self.moved(node, tick), liveness.shares.get((tick, node.op), 1)
            total += liveness.ticks[tick].repeats * moved / share
            if share == 1:  # or else one stand-in serves many members
                needs[tick] = min(node.size, -(-moved // self.graph.unit))
        cost = node.op.tile.rows * total / len(self.inseparable.get(node.op, [node]))
        return _Demand(cost, node.size, needs)

    def moved(self, node: Node, tick: int) -> int:
        """The bytes of each partition that an instruction needs of a node."""
        liveness, root = self.graph.liveness, node.op.results[0]
        key = op, _ = liveness.ticks[tick].op, node.op
        if key not in self.bytes_moved:
            operands = [access for access in liveness.operands[op] if access.root is root]
            self.bytes_moved[key] = staged_bytes(operands)
        return self.bytes_moved[key]
