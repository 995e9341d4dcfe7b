"""Liveness analysis: when each on-chip tile holds its bytes, as live intervals.

The program is replayed on a clock that ticks once for each instruction. The invariant is that every
use of a tile lies in one of its intervals, and so does all that can run between two uses.

```mlir
nki.memset(dst = %a, value = 1.0)          // 0
nki.for affine %i = 0 to 8 {
  %b = nki.alloc : !tile
  nki.reciprocal(dst = %b, data = %a)      // 1
  nki.dma_copy(dst = %x, src = %b)         // 2
}
```

`%b` is live from 1 to 2, and `%a` from 0 to 2: a loop is replayed once, and a tile from outside it
that it touches is live throughout it. The exception is a loop whose index picks a family's member
or an address: that one is replayed iteration by iteration, so that each member has a lifetime of
its own. A ring never calls for that: to use it is to use all its slots.

Of a long such loop only the first and the last period are replayed so. The iterations between take
one pass for each phase of the period, in which an index picks a set of members, and these are live
throughout. That is always safe. It would waste room if one tile were born there and one died, or if
a set were larger than an iteration's own: the replay then starts again, and spells that loop out.
"""

from __future__ import annotations

import itertools
import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from nki_dialect.analysis.decoded_function import (
    DecodedBranch,
    DecodedFunction,
    DecodedLoop,
    DecodedRun,
    Formula,
    Step,
    Tick,
    formula,
)
from nki_dialect.analysis.periods import advance, period_of
from nki_dialect.analysis.points import Mask, Points, Values
from nki_dialect.analysis.ranges import loop_of
from nki_dialect.analysis.rings import Slots, sharers_of, slots_of
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.types import member_count
from nki_dialect.ops.memory import Address, Allocation, Placement
from nki_dialect.support.xdsl_internals import result_of

_MAX_REPLAYED_TRIPS = _MAX_MEMBERS = 1 << 20
_FEW_TICKS = 64
"""Iterations are replayed one by one unless that takes so many more."""


@dataclass(eq=False, slots=True)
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


def lifetimes(function: FuncOp, exposed: set[SSAValue] | None = None) -> list[Lifetime]:
    """Every on-chip tile that is used. `exposed` spares a caller who has `read_before_written`."""
    return Liveness(function, exposed).lifetimes


def most_at_once(tiles: Iterable[Lifetime]) -> int:
    spans = [span for tile in tiles for span in tile.spans]
    starts, ends = sorted(start for start, _ in spans), sorted(end for _, end in spans)
    return max((born - bisect_left(ends, start) for born, start in enumerate(starts, 1)), default=0)


class Liveness:
    """The lifetimes of a function's tiles, and the instructions on whose clock they are told."""

    def __init__(
        self,
        function: FuncOp,
        exposed: set[SSAValue] | None = None,
        decoded: DecodedFunction | None = None,
    ) -> None:
        decoded = decoded or DecodedFunction(function)
        self.operands, self.allocations = decoded.operands, decoded.allocations
        self.sharers = sharers_of(self.allocations)
        """For each tile of a shared ring, all of them, the widest first."""
        exposed = decoded.exposed() if exposed is None else exposed
        spelt_out: set[int | None] = set()
        while True:
            replay = _Replay(decoded, self.sharers, exposed, spelt_out)
            replay.block(decoded.steps, 1)
            if not (blurred := replay.blurred()):
                break
            spelt_out |= blurred
        self.indexed = {self.allocations[number] for number, _ in decoded.picks}
        """The families from which an index picks."""
        self.ticks = replay.ticks
        self.shares = replay.shares
        """Among how many members of a family the executions of a tick are divided."""
        self.picked_at_run_time = replay.picked_at_run_time
        """The families of which some instruction may touch any member."""
        self.lifetimes = replay.lifetimes()


@dataclass(eq=False, slots=True)
class _Tile:
    lifetime: Lifetime
    start: int
    end: int


@dataclass(slots=True)
class _Loop:
    """A loop, or the iterations between its first and its last period."""

    step: DecodedLoop
    start: int
    level: int
    """How many loops lie round it."""
    end: int = 0
    carried: set[_Tile] = field(default_factory=set)


@dataclass
class _Selector:
    """What follows a loop's index, be it through the bounds of other loops."""

    index: SSAValue
    members: set[Expr] = field(default_factory=set)
    addresses: set[Expr] = field(default_factory=set)
    makers: set[int] = field(default_factory=set)
    """The numbers of the allocations that they belong to."""

    @cached_property
    def period(self) -> int | None:
        """None if an address never comes back."""
        period = period_of(self.members | self.addresses, self.index)
        drifts = any(advance(address, self.index, period) for address in self.addresses)
        return None if drifts else period


class _Maker:
    """An allocation, and its latest execution. Of a ring, only the first slot is followed."""

    __slots__ = (
        "addresses",
        "count",
        "depth",
        "formulas",
        "found",
        "inherits",
        "is_shared",
        "members",
        "number",
        "op",
        "ring",
    )

    def __init__(self, number: int, op: Allocation, exposed: set[SSAValue]) -> None:
        self.number = number
        self.op, self.count, self.ring = op, member_count(result_of(op)), slots_of(op)
        self.inherits = op.placement is Placement.PINNED and result_of(op) in exposed
        """Whether it may read what was at its address before it was allocated."""
        self.is_shared = False
        self.formulas: Sequence[Sequence[Formula]] = ()
        """Those of the addresses, if they follow the loop indices."""
        self.addresses: Sequence[Address] = self.ring.addresses if self.ring else ()
        self.depth = 0
        """How many summarised loops lie round it."""
        self.members: dict[int, _Tile] = {}
        self.found: dict[tuple[int, Address | None], Lifetime] = {}


class _Replay:
    def __init__(
        self,
        decoded: DecodedFunction,
        sharers: dict[Allocation, list[Allocation]],
        exposed: set[SSAValue],
        spelt_out: set[int | None],
    ) -> None:
        self.ticks: list[Tick] = []
        self.shares: dict[tuple[int, Allocation], int] = {}
        self.picked_at_run_time: set[SSAValue] = set()
        self.points, self.spelt_out, self.last_loops = Points(), spelt_out, decoded.last_loops
        self.level = 0
        self.summarised: list[_Loop] = []
        self.running: dict[int | None, _Loop] = {}
        self.tiles: list[_Tile] = []
        self.picked: list[int] = []
        """The number of the family of each of them that is a member."""
        self.rings: dict[Lifetime, Slots] = {}
        self.selectors: dict[int | None, _Selector] = {}
        self.middles: list[_Loop] = []
        self.widened: set[int | None] = set()
        """The loops in whose middle a family of their own has more members than at their ends."""

        self.makers = [_Maker(n, op, exposed) for n, op in enumerate(decoded.allocations)]
        shared: dict[Allocation, _Maker] = {}
        for maker in self.makers:
            if maker.op in sharers:
                maker.op, maker.is_shared = sharers[maker.op][0], True
                first = shared.setdefault(maker.op, maker)
                maker.members, maker.found = first.members, first.found
            elif not maker.ring and (addresses := maker.op.addresses()):
                if any(part.terms for address in addresses for part in address):
                    maker.formulas = [list(map(formula, address)) for address in addresses]
                    for part in itertools.chain(*addresses):
                        self.select_by(part, maker.number, is_address=True)
                else:
                    maker.addresses = [(row.constant, byte.constant) for row, byte in addresses]
        for number, member in decoded.picks:
            if not self.makers[number].ring:
                self.select_by(member, number)

    def blurred(self) -> set[int | None]:
        """The loops whose middle has made tiles meet that may not."""
        return self.widened | {
            middle.step.index
            for middle in self.middles
            if any(tile.start == middle.start for tile in middle.carried)
            and any(tile.end == middle.end for tile in middle.carried)
        }

    def lifetimes(self) -> list[Lifetime]:
        ordered: list[Lifetime] = []
        for tile in sorted(self.tiles, key=operator.attrgetter("start")):
            spans = tile.lifetime.spans
            if not spans:
                ordered.append(tile.lifetime)
                if ring := self.rings.get(tile.lifetime):
                    ordered += _other_slots(tile.lifetime, ring)
            if spans and tile.start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], tile.end)
            else:
                spans.append((tile.start, tile.end))
        return ordered

    def select_by(self, expression: Expr, maker: int, *, is_address: bool = False) -> None:
        for variable in expression.variables():
            if (selector := self.selectors.get(id(variable))) is None:
                selector = self.selectors[id(variable)] = _Selector(variable)
            (selector.addresses if is_address else selector.members).add(expression)
            if maker not in selector.makers:
                selector.makers.add(maker)
                for bound in loop.bounds() if (loop := loop_of(variable)) else ():
                    self.select_by(bound, maker)

    def block(self, steps: Sequence[Step], repeats: int) -> None:
        makers = self.makers
        for step in steps:
            if isinstance(step, DecodedRun):
                for number, member, index in step.touches:
                    self.touch(makers[number], member, index)
                if step.tick.repeats != repeats:
                    step.tick = Tick(step.tick.op, repeats)
                self.ticks.append(step.tick)
            elif isinstance(step, int):
                self.allocate(makers[step])
            elif isinstance(step, DecodedLoop):
                self.loop(step, repeats)
            else:
                self.branch(step, repeats)

    def allocate(self, maker: _Maker) -> None:
        if maker.formulas:
            maker.addresses = [self.address(maker.op, *address) for address in maker.formulas]
        if not maker.is_shared:
            maker.members = {}
        if not maker.inherits:
            maker.depth = len(self.summarised)

    def address(self, op: Allocation, *parts: Formula) -> Address:
        partition, byte = map(self.points.evaluate, parts)
        if partition is None or byte is None:
            message = "an address may follow only loops whose bounds are known before the run"
            raise RuleError(message, Code.INVALID_IR).at_op(op)
        if isinstance(partition, int) and isinstance(byte, int):
            return partition, byte
        return int(np.max(partition)), int(np.max(byte))  # one phase of a period has one address

    def loop(self, step: DecodedLoop, repeats: int) -> None:
        loop = self.running[step.index] = _Loop(step, len(self.ticks), self.level)
        self.level += 1
        selector = self.selectors.get(step.index)
        if selector and step.index and (iterations := self.iterations(step)) is not None:
            self.select(loop, selector, iterations, repeats)
            self.points.values.pop(step.index, None)
        else:
            self.summarised.append(loop)
            self.block(step.body, repeats * step.likely_trips)
            self.summarised.pop()
        self.level -= 1
        self.close(loop)

    def close(self, loop: _Loop) -> None:
        loop.end = len(self.ticks) - 1
        for tile in loop.carried:
            tile.end = loop.end

    def iterations(self, loop: DecodedLoop) -> range | None:
        """The values to replay the loop with, if they are known: those of any of the points."""
        lower, upper = map(self.points.evaluate, loop.bounds)
        if lower is None or upper is None:
            return None
        first, step = (lower, loop.step) if isinstance(lower, int) else (int(lower.min()), 1)
        end = upper if isinstance(upper, int) else int(upper.max())
        return None if end - first > _MAX_REPLAYED_TRIPS * step else range(first, end, step)

    def select(self, loop: _Loop, selector: _Selector, iterations: range, repeats: int) -> None:
        """Replay a loop whose index picks members or addresses."""
        step, period = loop.step, selector.period
        holder = self.summarised[-1] if self.summarised else None
        if holder and self.points.are_many and max(selector.makers) < holder.step.allocated:
            self.at_once(step, iterations, repeats)  # all that it picks is held anyway
            return
        if period is None or len(iterations) <= 3 * period or step.index in self.spelt_out:
            self.one_by_one(step, iterations, repeats)
            return
        head, between, tail = iterations[:period], iterations[period:-period], iterations[-period:]
        before, most = len(self.picked), self.one_by_one(step, head, repeats)
        saved = (len(self.ticks) - loop.start) * (len(between) - period) // period
        if saved < _FEW_TICKS or self.seems_to_trade(step, set(self.picked[before:])):
            self.one_by_one(step, iterations[period:], repeats)
            return
        self.middles.append(middle := _Loop(step, len(self.ticks), loop.level))
        self.summarised.append(middle)
        members = max(self.at_once(step, between[n::period], repeats) for n in range(period))
        self.close(self.summarised.pop())
        if max(most, self.one_by_one(step, tail, repeats)) < members:
            self.widened.add(step.index)

    def seems_to_trade(self, step: DecodedLoop, filled: set[int]) -> bool:
        """Whether it fills one outer family and drains another, which would mean a second start."""
        outer = {maker for maker in self.selectors[step.index].makers if maker < step.allocated}
        last_uses = (self.last_loops.get(maker, ()) for maker in outer - filled)
        return bool(outer & filled) and any(step.index in loops for loops in last_uses)

    def one_by_one(self, step: DecodedLoop, iterations: range, repeats: int) -> int:
        """Gives the most members of the loop's own families that an iteration used."""
        assert step.index is not None
        most = 0
        for self.points.values[step.index] in iterations:
            most = max(most, self.body(step, self.points.values[step.index], repeats))
        return most

    def at_once(self, step: DecodedLoop, iterations: range, repeats: int) -> int:
        assert step.index is not None
        with self.points.along(step.index, iterations) as values:
            return self.body(step, values, repeats * len(iterations)) if iterations else 0

    def body(self, step: DecodedLoop, index: Values, repeats: int) -> int:
        before = len(self.picked)
        runs: Mask = True
        if self.points.are_many:
            lower, upper = map(self.points.evaluate, step.bounds)
            assert lower is not None
            assert upper is not None
            runs = (lower <= index) & (index < upper) & ((index - lower) % step.step == 0)
        for _ in self.points.where(runs):
            self.block(step.body, repeats)
        return sum(maker >= step.allocated for maker in self.picked[before:])

    def branch(self, branch: DecodedBranch, repeats: int) -> None:
        """Each side that may run, at the points where it may."""
        holds: Mask = True
        is_known = True
        for index, comparison in branch.tests:
            if (difference := self.points.evaluate(index)) is None:
                is_known = False
            else:
                holds = holds & comparison.function(difference, 0)
        for _ in self.points.where(holds):
            self.block(branch.then, repeats)
        for _ in self.points.where(holds ^ True if is_known else True):
            self.block(branch.otherwise, repeats)

    def touch(self, maker: _Maker, member: Formula, index: Expr) -> None:
        """The outermost loop that carries a tile keeps it alive throughout."""
        clock, summarised = len(self.ticks), self.summarised
        holder = summarised[maker.depth] if maker.depth < len(summarised) else None
        members: Sequence[int] = (0,)
        if ring := maker.ring:
            for variable in (
                (*ring.turned_by, *index.variables()) if index.terms else ring.turned_by
            ):
                loop = self.running.get(id(variable))
                if loop and (holder is None or loop.level <= holder.level):
                    holder = loop
        elif member != 0:
            members = self.members(maker, member)
        for number in members:
            tile = maker.members.get(number) or self.begin(maker, number)
            tile.end = clock
            tile.lifetime.uses.append(clock)
            if holder:
                if holder.start < tile.start:
                    tile.start = holder.start
                holder.carried.add(tile)

    def members(self, maker: _Maker, member: Formula) -> Sequence[int]:
        """Those that an index may pick."""
        count, picked = maker.count, self.points.evaluate(member)
        members: Sequence[int]
        if picked is None:
            self.picked_at_run_time.add(result_of(maker.op))
            members = range(count)
        elif isinstance(picked, int):
            members = (picked,) if 0 <= picked < count else ()
        else:
            members = [number for number in self.points.distinct(picked) if 0 <= number < count]
            self.shares[len(self.ticks), maker.op] = len(members)
        if members and members[-1] >= _MAX_MEMBERS:
            message = f"a family that is no ring may use {_MAX_MEMBERS} members, found {count}"
            raise RuleError(message, Code.OVER_CAPACITY).at_op(maker.op)
        return members

    def begin(self, maker: _Maker, member: int) -> _Tile:
        clock, key = len(self.ticks), (member, _address_of(member, maker.addresses))
        if (lifetime := maker.found.get(key)) is None:
            lifetime = maker.found[key] = Lifetime(maker.op, *key, [], [])
            if maker.ring:
                self.rings[lifetime] = maker.ring
        tile = maker.members[member] = _Tile(lifetime, 0 if maker.inherits else clock, clock)
        self.tiles.append(tile)
        if maker.count > 1:
            self.picked.append(maker.number)
        return tile


def _address_of(member: int, addresses: Sequence[Address]) -> Address | None:
    return addresses[member % len(addresses)] if addresses else None


def _other_slots(first: Lifetime, ring: Slots) -> Iterator[Lifetime]:
    for slot in range(1, ring.size):
        yield Lifetime(first.op, slot, _address_of(slot, ring.addresses), first.spans, first.uses)
