"""When each on-chip tile holds its bytes.

The program is replayed on a clock that ticks once for each instruction. A loop is replayed once,
and a tile from outside it that it touches is live throughout it. The exception is a loop whose
index picks a family's member or an address: that one is replayed iteration by iteration, so that
each member has a lifetime of its own. A ring never calls for that: to use it is to use all its
slots.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect.affine import Expr
from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.coverage import read_before_written
from nki_dialect.analysis.ranges import loop_of
from nki_dialect.analysis.rings import Slots, sharers_of, slots_of
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Address, Allocation, Placement
from nki_dialect.types import member_count

_MAX_REPLAYED_TRIPS = _MAX_MEMBERS = 1 << 20
_GUESSED_TRIPS = 8


@dataclass(eq=False)
class Lifetime:
    """A tile, a member or a slot of a ring, over all the times that it is made at one address."""

    op: Allocation
    """For a shared ring, the widest of its tiles."""
    member: int
    address: Address | None
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Disjoint, ascending and closed intervals of the clock."""
    uses: list[int] = field(default_factory=list)
    """The clock at each instruction that touches it."""


class Tick(NamedTuple):
    op: Instruction
    repeats: int
    """How often it runs in the loops that are replayed once, guessed where they do not say."""


def lifetimes(function: FuncOp, exposed: set[SSAValue] | None = None) -> list[Lifetime]:
    """Every on-chip tile that is used. `exposed` spares a caller who has `read_before_written`."""
    return Timeline(function, exposed).lifetimes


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


def likely_trips(op: Operation) -> int:
    """How often the body of `op` runs, for weighing costs."""
    if isinstance(op, ForOp) and (trips := op.trips()) is not None:
        return trips
    return _GUESSED_TRIPS if isinstance(op, ForOp | WhileOp) else 1


class Timeline:
    """The lifetimes of a function's tiles, and the instructions on whose clock they are told."""

    def __init__(self, function: FuncOp, exposed: set[SSAValue] | None = None) -> None:
        self.operands: dict[Instruction, list[Access]] = {}
        """Those on the chip, in program order."""
        self.allocations: list[Allocation] = []
        """Those on the chip, used or not."""
        for op in function.walk():
            if isinstance(op, Instruction):
                self.operands[op] = [access for access in accesses(op) if access.view.space.on_chip]
            elif isinstance(op, Allocation) and op.tile.space.on_chip:
                self.allocations.append(op)
        self.sharers = sharers_of(self.allocations)
        """For each tile of a shared ring, all of them, the widest first."""

        pinned: set[SSAValue] = {
            op.results[0] for op in self.allocations if op.placement is Placement.PINNED
        }
        if pinned and exposed is None:
            exposed = read_before_written(function)
        replay = _Replay(self, pinned & (exposed or set()))
        replay.block(function.body.block, 1)
        self.ticks = replay.ticks
        self.picked_at_run_time = replay.picked_at_run_time
        """The families of which some instruction may touch any member."""
        self.lifetimes = replay.lifetimes()


@dataclass(eq=False, slots=True)
class _Tile:
    lifetime: Lifetime
    start: int
    end: int


@dataclass(slots=True)
class _Instance:
    """One execution of an allocation."""

    op: Allocation
    depth: int
    """How many summarised loops lie round it."""
    addresses: Sequence[Address]
    members: dict[int, _Tile]


@dataclass
class _Loop:
    start: int
    carried: set[_Tile] = field(default_factory=set)


class _Replay:
    def __init__(self, program: Timeline, inheriting: set[SSAValue]) -> None:
        self.operands, self.sharers = program.operands, program.sharers
        self.inheriting = inheriting
        """Pinned tiles that may read what was at their address before they were allocated."""
        self.ticks: list[Tick] = []
        self.picked_at_run_time: set[SSAValue] = set()
        self.values: dict[SSAValue, int] = {}
        self.summarised: list[_Loop] = []
        self.running: dict[SSAValue, _Loop] = {}
        self.instances: dict[SSAValue, _Instance] = {}
        self.shared_slots: dict[Allocation, dict[int, _Tile]] = {}
        self.tiles: list[_Tile] = []
        self.found: dict[tuple[Allocation, int, Address | None], Lifetime] = {}

        self.rings: dict[SSAValue, Slots] = {}
        self.addresses: dict[Operation, list[Sequence[Expr]]] = {}
        self.selectors: set[SSAValue] = set()
        for op in program.allocations:
            if ring := slots_of(op):
                self.rings[op.results[0]] = ring
            self.addresses[op] = [] if ring else op.addresses()
            self.select_by(part for address in self.addresses[op] for part in address)
        for operands in self.operands.values():
            self.select_by(a.member for a in operands if a.root not in self.rings)

    def lifetimes(self) -> list[Lifetime]:
        ordered: dict[Lifetime, None] = {}
        for tile in sorted(self.tiles, key=lambda tile: tile.start):
            ordered[tile.lifetime] = None
            spans = tile.lifetime.spans
            if spans and tile.start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], tile.end)
            else:
                spans.append((tile.start, tile.end))
        return list(ordered)

    def select_by(self, expressions: Iterable[Expr]) -> None:
        for expression in expressions:
            for variable in expression.variables() if expression.terms else ():
                if variable not in self.selectors:
                    self.selectors.add(variable)
                    if loop := loop_of(variable):
                        self.select_by(loop.bounds())

    def evaluate(self, expression: Expr) -> int | None:
        try:
            return expression.evaluate(self.values)
        except KeyError:
            return None

    def block(self, block: Block, repeats: int) -> None:
        for op in block.ops:
            if isinstance(op, Instruction):
                for access in self.operands[op]:
                    self.touch(access.root, access.member)
                self.ticks.append(Tick(op, repeats))
            elif isinstance(op, ForOp | WhileOp):
                self.loop(op, repeats)
            elif op.regions:
                for region in op.regions[self.branches(op)]:
                    for inner in region.blocks:
                        self.block(inner, repeats)
            elif isinstance(op, Allocation) and op in self.addresses:
                self.allocate(op)

    def allocate(self, op: Allocation) -> None:
        root = op.results[0]
        addresses = list(self.rings[root].addresses) if root in self.rings else []
        for expressions in self.addresses[op]:
            partition, byte = map(self.evaluate, expressions)
            if partition is None or byte is None:
                message = "an address may follow only loops whose bounds are known before the run"
                raise RuleError(message, Code.INVALID_IR).at_op(op)
            addresses.append((partition, byte))
        members: dict[int, _Tile] = {}
        if op in self.sharers:
            op = self.sharers[op][0]
            members = self.shared_slots.setdefault(op, members)
        self.instances[root] = _Instance(op, len(self.summarised), addresses, members)

    def loop(self, op: ForOp | WhileOp, repeats: int) -> None:
        loop = _Loop(len(self.ticks))
        self.running.update(dict.fromkeys(op.block.args, loop))
        if isinstance(op, ForOp) and (iterations := self.iterations(op)) is not None:
            for self.values[op.index] in iterations:
                self.block(op.block, repeats)
            self.values.pop(op.index, None)
        else:
            self.summarised.append(loop)
            self.block(op.block, repeats * likely_trips(op))
            self.summarised.pop()
        for tile in loop.carried:
            tile.end = len(self.ticks) - 1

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
        if not isinstance(op, IfOp) or isinstance(condition := op.condition(), SSAValue):
            return slice(None)
        regions = slice(1)
        for predicate in condition:
            difference = self.evaluate(predicate.difference)
            if difference is None:
                regions = slice(None)
            elif not predicate.comparison.holds(difference):
                return slice(1, None)
        return regions

    def touch(self, root: SSAValue, member: Expr) -> None:
        instance, inherits, clock = self.instances[root], root in self.inheriting, len(self.ticks)
        depth = 0 if inherits else instance.depth
        holders = self.summarised[depth : depth + 1]
        if ring := self.rings.get(root):
            members = range(ring.size)
            turning = (*ring.turned_by, *member.variables())
            holders += [self.running[index] for index in turning if index in self.running]
        else:
            members = self.members(root, member)
        for index in members:
            tile = instance.members.get(index) or self.begin(instance, index, inherits)
            tile.end = clock
            tile.lifetime.uses.append(clock)
            for loop in holders:
                tile.start = min(tile.start, loop.start)
                loop.carried.add(tile)

    def members(self, root: SSAValue, member: Expr) -> range:
        """Those that an index may pick."""
        count, picked = member_count(root), self.evaluate(member)
        if picked is None:
            self.picked_at_run_time.add(root)
        members = range(count) if picked is None else range(picked, picked + (0 <= picked < count))
        if members and members[-1] >= _MAX_MEMBERS:
            message = f"a family that is no ring may use {_MAX_MEMBERS} members, found {count}"
            raise RuleError(message, Code.OVER_CAPACITY).at_op(self.instances[root].op)
        return members

    def begin(self, instance: _Instance, member: int, inherits: bool) -> _Tile:
        addresses, clock = instance.addresses, len(self.ticks)
        key = instance.op, member, addresses[member % len(addresses)] if addresses else None
        if key not in self.found:
            self.found[key] = Lifetime(*key)
        tile = instance.members[member] = _Tile(self.found[key], 0 if inherits else clock, clock)
        self.tiles.append(tile)
        return tile
