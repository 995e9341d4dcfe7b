"""The least SBUF that any placement of a function could do with."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect.affine import Expr
from nki_dialect.enums import Space
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.targets import Target, target_of
from nki_lowering.verify_allocation.areas import Box
from nki_lowering.verify_allocation.conditions import predicates_of
from nki_lowering.verify_allocation.replay import is_counted, outline
from nki_lowering.verify_allocation.tiles import Tile, Touch, survey

_MOST_TRIPS = 1 << 16


def live_peak(function: FuncOp) -> int:
    """The most SBUF bytes that are live at once in one partition, in a placed program or not.

    A tile is live from its first use to its last, and throughout a loop that carries it. Narrow
    tiles count as packed side by side, pinned ones by the bytes that they cover together, and the
    spare slots of a ring not at all.
    """
    tiles = [tile for tile in survey(function) if tile.type.space is Space.SBUF]
    timeline = _Timeline([touch for tile in tiles for touch in tile.touches])
    timeline.block(function.body.block)
    changes = [(life.start, False, life) for life in timeline.lives]
    changes += [(life.end, True, life) for life in timeline.lives]
    live: set[_Life] = set()
    peak, total, is_rising, target = 0, 0, False, target_of(function)
    for _, ends, life in sorted(changes, key=lambda change: change[:2]):
        if ends and is_rising and total > peak:
            peak = max(peak, _width(live, target))
        live ^= {life}
        total += -life.tile.type.row_bytes if ends else life.tile.type.row_bytes
        is_rising = not ends
    return peak


@dataclass(eq=False)
class _Life:
    tile: Tile
    pin: Box | None
    start: int
    end: int


def _width(live: Collection[_Life], target: Target) -> int:
    """A lower bound on the bytes of the fullest quadrant."""
    count = target.partitions // target.quadrant
    pinned, full, narrow = [0] * count, 0, list[int]()
    for life in live:
        kind = life.tile.type
        quadrants = target.start_partitions(kind.rows).step // target.quadrant
        if life.pin:
            for lane in range(
                life.pin.top // target.quadrant, -(-life.pin.bottom // target.quadrant)
            ):
                pinned[lane] |= life.pin.area.columns
        elif kind.rows > target.partitions - target.quadrant:
            full += kind.row_bytes
        else:
            narrow += [kind.row_bytes] * min(quadrants, -(-kind.rows // target.quadrant))
    taken = [columns.bit_count() for columns in pinned]
    sums = [0, *itertools.accumulate(sorted(narrow, reverse=True))]
    # Of the widest `count * k + 1` pieces, some quadrant gets `k + 1`.
    crowded = (sums[n + 1] - sums[n - n // count] for n in range(0, len(narrow), count))
    evenly = -(-(sum(taken) + sums[-1]) // count)
    return full + max(*taken, evenly, min(taken) + max(crowded, default=0))


class _Timeline:
    """A clock over the instructions. A loop runs once, unless its index picks a member or a pin."""

    def __init__(self, touches: Iterable[Touch]) -> None:
        self.touches: dict[Operation, list[Touch]] = defaultdict(list)
        self.selectors: set[SSAValue] = set()
        self.allocated: dict[Block | None, set[Tile]] = defaultdict(set)
        for touch in sorted(touches, key=lambda touch: touch.position):
            self.touches[touch.op].append(touch)
            self.allocated[touch.tile.op.parent].add(touch.tile)
            pin = touch.tile.addresses[0] if touch.tile.is_pinned else ()
            self.select(v for index in (touch.access.member, *pin) for v in index.variables())
        self.blocks = outline(self.touches)
        self.clock = 0
        self.values: dict[SSAValue, int] = {}
        self.lives: list[_Life] = []
        self.members: dict[Tile, dict[int, _Life]] = {}
        self.carried: list[set[_Life] | None] = []
        """For each open loop that runs once in the place of many times, what it must keep."""

    def select(self, variables: Iterable[SSAValue]) -> None:
        for variable in variables:
            if is_counted(variable) and isinstance(loop := variable.owner.parent_op(), ForOp):
                self.selectors.add(variable)
                self.select(loop.indices)

    def value(self, index: Expr) -> int | None:
        is_known = all(variable in self.values for variable in index.variables())
        return index.evaluate(self.values) if is_known else None

    def block(self, block: Block) -> None:
        self.members |= {tile: {} for tile in self.allocated[block]}
        for op in self.blocks.get(block, ()):
            if isinstance(op, ForOp | WhileOp):
                self.loop(op)
            elif op.regions:
                for region in op.regions[self.is_skipped(op) :]:
                    for inner in region.blocks:
                        self.block(inner)
            else:
                self.clock += 1
                for touch in self.touches[op]:
                    self.use(touch)

    def is_skipped(self, op: Operation) -> bool:
        if not isinstance(op, IfOp) or not (tests := predicates_of(op)):
            return False
        known = ((test, self.value(test.difference)) for test in tests)
        return any(n is not None and not test.comparison.holds(n) for test, n in known)

    def loop(self, op: ForOp | WhileOp) -> None:
        if isinstance(op, ForOp):
            lower, upper = map(self.value, op.bounds())
            if lower is not None and upper is not None:
                indices = range(lower, upper, op.step)
                if len(indices) <= (_MOST_TRIPS if op.index in self.selectors else 1):
                    self.carried.append(None)
                    for self.values[op.index] in indices:
                        self.block(op.block)
                    self.values.pop(op.index, None)
                    self.carried.pop()
                    return
        start = self.clock + 1
        self.carried.append(set())
        self.block(op.block)
        for life in self.carried.pop() or ():
            life.start, life.end = min(life.start, start), self.clock

    def use(self, touch: Touch) -> None:
        tile, member = touch.tile, self.value(touch.access.member)
        slots = tile.members if tile.op.ring is None else min(tile.members, tile.op.copies)
        if member is not None and not 0 <= member < tile.members:
            return
        lives = self.members[tile]
        carriers = [loop for loop in self.carried[tile.depth :] if loop is not None]
        for number in range(slots) if member is None else [member]:
            if number not in lives:
                lives[number] = _Life(tile, self.pin(tile, number), self.clock, self.clock)
                self.lives.append(lives[number])
            lives[number].end = self.clock
            if carriers:
                carriers[0].add(lives[number])

    def pin(self, tile: Tile, member: int) -> Box | None:
        if not tile.is_pinned:
            return None
        top, left = map(self.value, tile.addresses[member % len(tile.addresses)])
        return tile.boxes[0] if top is None or left is None else tile.box_at(top, left)
