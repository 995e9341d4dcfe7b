"""When each on-chip tile holds its bytes.

The program is replayed on a clock that ticks once for each instruction. A loop is replayed once,
and a tile from outside it that it touches is live throughout it. The exception is a loop whose
index picks a family's member or an address: that one is replayed iteration by iteration, so that
each member has a lifetime of its own. A ring never calls for that: it holds all its slots for as
long as the loop that turns it runs.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect.affine import Expr
from nki_dialect.analysis.access import accesses
from nki_dialect.analysis.coverage import read_before_written
from nki_dialect.analysis.ranges import loop_of
from nki_dialect.analysis.rings import Slots, slots_of
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Address, Allocation, Placement
from nki_dialect.types import member_count

_MAX_REPLAYED_TRIPS = 1 << 20


@dataclass(eq=False)
class Lifetime:
    """A tile, a member or a slot of a ring, over all the times that it is made at one address."""

    op: Allocation
    member: int
    address: Address | None
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Disjoint, ascending and closed intervals of the clock."""


def lifetimes(function: FuncOp, exposed: set[SSAValue] | None = None) -> list[Lifetime]:
    """Every on-chip tile that is used. `exposed` spares a caller who has `read_before_written`."""
    replay = _Replay(function, exposed)
    replay.block(function.body.block)
    found: dict[tuple[Allocation, int, Address | None], Lifetime] = {}
    for tile in sorted(replay.tiles, key=lambda tile: tile.start):
        key = tile.op, tile.member, tile.address
        if key not in found:
            found[key] = Lifetime(*key)
        spans = found[key].spans
        if spans and tile.start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], tile.end)
        else:
            spans.append((tile.start, tile.end))
    return list(found.values())


def births(tiles: Iterable[Lifetime]) -> Iterator[tuple[Lifetime, Iterable[Lifetime]]]:
    """Each time that a tile becomes live, in order: the tile, and those that are live already."""
    spans = sorted(((span, tile) for tile in tiles for span in tile.spans), key=lambda s: s[0])
    live: dict[int, Lifetime] = {}
    deaths: list[tuple[int, int]] = []
    for serial, ((start, end), tile) in enumerate(spans):
        while deaths and deaths[0][0] < start:
            del live[heapq.heappop(deaths)[1]]
        yield tile, live.values()
        live[serial] = tile
        heapq.heappush(deaths, (end, serial))


@dataclass(eq=False)
class _Tile:
    op: Allocation
    member: int
    address: Address | None
    start: int
    end: int


@dataclass
class _Instance:
    """One execution of an allocation."""

    op: Allocation
    depth: int
    """How many summarised loops lie round it."""
    addresses: Sequence[Address]
    members: dict[int, _Tile] = field(default_factory=dict)


@dataclass
class _Loop:
    start: int
    carried: set[_Tile] = field(default_factory=set)


class _Replay:
    def __init__(self, function: FuncOp, exposed: set[SSAValue] | None) -> None:
        self.clock = 0
        self.values: dict[SSAValue, int] = {}
        self.loops: list[_Loop] = []
        """Those round the clock that are summarised."""
        self.running: dict[SSAValue, _Loop] = {}
        self.rings: dict[SSAValue, Slots] = {}
        self.instances: dict[SSAValue, _Instance] = {}
        self.tiles: list[_Tile] = []

        self.touches: dict[Operation, list[tuple[SSAValue, Expr]]] = {}
        self.addresses: dict[Operation, list[Sequence[Expr]]] = {}
        self.selectors: set[SSAValue] = set()
        pinned: set[SSAValue] = set()
        for op in function.walk():
            if isinstance(op, Instruction):
                on_chip = [access for access in accesses(op) if access.view.space.on_chip]
                self.touches[op] = [(access.root, access.member) for access in on_chip]
                self.select_by(a.member for a in on_chip if a.root not in self.rings)
            elif isinstance(op, Allocation) and op.tile.space.on_chip:
                ring = slots_of(op)
                if ring is not None:
                    self.rings[op.results[0]] = ring
                self.addresses[op] = [] if ring else op.addresses()
                self.select_by(part for address in self.addresses[op] for part in address)
                if op.placement is Placement.PINNED:
                    pinned.add(op.results[0])
        if pinned and exposed is None:
            exposed = read_before_written(function)
        self.inheriting = pinned & (exposed or set())
        """Pinned tiles that may read what was at their address before they were allocated."""

    def select_by(self, expressions: Iterable[Expr]) -> None:
        for expression in expressions:
            for variable in expression.variables():
                if variable not in self.selectors:
                    self.selectors.add(variable)
                    if loop := loop_of(variable):
                        self.select_by(loop.bounds())

    def evaluate(self, expression: Expr) -> int | None:
        try:
            return expression.evaluate(self.values)
        except KeyError:
            return None

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op in self.touches:
                self.clock += 1
                for root, member in self.touches[op]:
                    self.touch(root, member)
            elif op.regions:
                self.regions(op)
            elif isinstance(op, Allocation) and op in self.addresses:
                self.allocate(op)

    def allocate(self, op: Allocation) -> None:
        ring = self.rings.get(op.results[0])
        addresses = list(ring.addresses) if ring else []
        for expressions in self.addresses[op]:
            partition, byte = map(self.evaluate, expressions)
            if partition is None or byte is None:
                message = "an address may follow only loops whose bounds are known before the run"
                raise RuleError(message, Code.INVALID_IR).at_op(op)
            addresses.append((partition, byte))
        self.instances[op.results[0]] = _Instance(op, len(self.loops), addresses)

    def regions(self, op: Operation) -> None:
        if isinstance(op, ForOp | WhileOp):
            self.loop(op)
        else:
            for region in op.regions[self.branches(op)]:
                for block in region.blocks:
                    self.block(block)

    def loop(self, op: ForOp | WhileOp) -> None:
        loop = _Loop(self.clock + 1)
        self.running.update(dict.fromkeys(op.block.args, loop))
        if isinstance(op, ForOp) and (iterations := self.iterations(op)) is not None:
            for self.values[op.index] in iterations:
                self.block(op.block)
            self.values.pop(op.index, None)
        else:
            self.loops.append(loop)
            self.block(op.block)
            self.loops.pop()
        for tile in loop.carried:
            tile.end = self.clock

    def iterations(self, loop: ForOp) -> range | None:
        """The values to replay the loop with, if its index matters and they are known."""
        if loop.index not in self.selectors:
            return None
        lower, upper = map(self.evaluate, loop.bounds())
        if lower is None or upper is None or upper - lower > _MAX_REPLAYED_TRIPS * loop.step:
            return None
        return range(lower, upper, loop.step)

    def branches(self, op: Operation) -> slice:
        """The regions that may run."""
        if isinstance(op, IfOp) and not isinstance(condition := op.condition(), SSAValue):
            for predicate in condition:
                difference = self.evaluate(predicate.difference)
                if difference is not None and not predicate.comparison.holds(difference):
                    return slice(1, None)
        return slice(None)

    def touch(self, root: SSAValue, member: Expr) -> None:
        instance, inherits = self.instances[root], root in self.inheriting
        depth = 0 if inherits else instance.depth
        holders = self.loops[depth : depth + 1]
        if ring := self.rings.get(root):
            members = range(ring.size)
            turning = (*ring.turned_by, *member.variables())
            holders += [self.running[index] for index in turning if index in self.running]
        else:
            members = range(member_count(root))
            if (picked := self.evaluate(member)) is not None:
                members = range(picked, picked + (picked in members))
        for index in members:
            tile = instance.members.get(index)
            if tile is None:
                addresses = instance.addresses
                address = addresses[index % len(addresses)] if addresses else None
                tile = _Tile(instance.op, index, address, 0 if inherits else self.clock, 0)
                instance.members[index] = tile
                self.tiles.append(tile)
            tile.end = self.clock
            for loop in holders:
                tile.start = min(tile.start, loop.start)
                loop.carried.add(tile)
