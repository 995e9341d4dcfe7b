"""Shares out the room that a kernel leaves among its recurring tiles.

It is a greedy knapsack over a profile of the bytes that are live at each instruction. Wishes are
ranked, and each is granted if the profile stays within capacity wherever the ring is held. With
room for two more tiles, a loaded one and a computed one get two copies each, not three and one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.liveness import Lifetime, most_at_once
from nki_dialect.analysis.ranges import loop_of
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ops import AllocOp, FamilyOp
from nki_dialect.ops.memory import Allocation
from nki_lowering.backend.allocate import TrialCache
from nki_lowering.backend.multi_buffer.recurrences import Recurrence
from nki_lowering.utils.linear_live_ranges import LinearLiveRanges, LiveInterval, slots_of

COPIES = 2
"""One that an engine fills while another engine reads the one before."""
PSUM_COPIES = 4
"""A product is slow to leave the array. Published profiles go round all the banks."""
TRANSFER_COPIES = 4
"""A DMA has a long latency, which only several transfers in flight can hide."""
STATIC_COPIES = 8
"""For small tiles whose transfers wait for no descriptors, so that more are in flight."""


class Grant(NamedTuple):
    """A larger ring for a tile. It overrides the earlier grants to that tile."""

    tile: Recurrence
    copies: int


class _SpaceReservation(NamedTuple):
    span: LiveInterval
    size: int


class Budget:
    """An estimate for one memory. The allocator has the last word unless `is_ample`."""

    def __init__(
        self,
        function: FuncOp,
        live_ranges: LinearLiveRanges,
        space: Space,
        tiles: Sequence[Recurrence],
        trials: TrialCache,
    ) -> None:
        self._function, self._live_ranges, self._trials = function, live_ranges, trials
        target = target_of(function)
        self._capacity, self._aligned = target.capacity(space), partial(target.aligned, space)
        self._is_static = is_disabled(function, Optimization.ARGUMENT_DESCRIPTORS)
        self._residents = [tile for tile in live_ranges.lives if tile.tile.space is space]
        self._wishes = list(self._ranked([t for t in tiles if t.kind.space is space]))

    @cached_property
    def is_ample(self) -> bool:
        """Whether every tile could have bytes of its own, with all that it wishes for."""
        rings = dict(self._wishes)
        total = sum(copies * self._slot(ring) for ring, copies in rings.items())
        in_rings = {tile for ring in rings for tile in ring.turns}
        for tile in self._residents:
            if tile.placement is not None:
                return False
            if tile not in in_rings:
                total += self._size(tile) * slots_of(tile)
        return total <= self._capacity

    @cached_property
    def is_overdrawn(self) -> bool:
        """Whether the tiles seem not to fit even without the rings that they wish for."""
        return not self.is_ample and bool(self._load.max(initial=0) > self._capacity)

    @cached_property
    def _load(self) -> NDArray[np.int64]:
        changes = [0] * (self._live_ranges.length + 1)
        for (start, end), size in self._reservations.values():
            changes[start] += size
            changes[end] -= size
        return np.cumsum(changes)

    def grants(self) -> list[Grant]:
        """The wishes for which there is room, the most useful first."""
        if self.is_ample or not self._wishes:
            return self._wishes
        load = self._load.copy()

        def add(reservations: Sequence[_SpaceReservation], sign: int) -> None:
            for (start, end), size in reservations:
                load[start:end] += sign * size

        alone = self._reservations
        held = {ring: [alone[tile] for tile in ring.turns] for ring, _ in self._wishes}
        granted = []
        for ring, copies in self._wishes:
            span = self._held_over(ring.life, list(ring.turns_for(copies).values()))
            reservation = _SpaceReservation(span, copies * self._slot(ring))
            add(held[ring], -1)
            if load[span.start : span.end].max() + reservation.size <= self._capacity:
                held[ring] = [reservation]
                granted.append(Grant(ring, copies))
            add(held[ring], 1)
        return granted

    def _ranked(self, tiles: Sequence[Recurrence]) -> Iterator[Grant]:
        """Every second copy comes before any third; then inner loops, transfers and small tiles."""
        transfers = {t for t in tiles if not self._live_ranges.transferred.isdisjoint(t.turns)}
        depths = {t: max(self._live_ranges.depths[tile] for tile in t.turns) for t in tiles}
        ordered = sorted(tiles, key=lambda t: (-depths[t], t not in transfers, self._slot(t)))
        for copies in range(2, STATIC_COPIES + 1):
            for tile in ordered:
                most = PSUM_COPIES if tile.kind.space is Space.PSUM else COPIES
                most = self._in_flight(tile) if tile in transfers else most
                executions = None if tile.executions is None else tile.executions.value
                if copies <= min(most, executions or most):
                    yield Grant(tile, copies)

    def _in_flight(self, ring: Recurrence) -> int:
        """Enough copies to cover the product of the bandwidth and the latency."""
        target = target_of(self._function)
        rate = target.speeds.dma_engines * target.speeds.dma_engine_bytes_per_second
        moving = TRANSFER_COPIES * self._slot(ring) * target.partitions / rate
        is_small = moving < target.speeds.dma_latency_seconds
        return STATIC_COPIES if is_small and self._is_static else TRANSFER_COPIES

    def _size(self, tile: Allocation) -> int:
        return self._aligned(tile.tile.row_bytes)

    def _slot(self, ring: Recurrence) -> int:
        return max(map(self._size, ring.turns))

    def _held_over(self, life: LiveInterval, turns: Sequence[Expr]) -> LiveInterval:
        loops = filter(None, {loop_of(index) for turn in turns for index in turn.variables()})
        starts, ends = zip(life, *(self._live_ranges.spans[loop] for loop in loops), strict=True)
        return LiveInterval(min(starts), max(ends))

    @cached_property
    def _reservations(self) -> dict[Allocation, _SpaceReservation]:
        """What each tile takes as the kernel stands."""
        reservations = {}
        for tile in self._residents:
            span, slots = self._live_ranges.lives[tile], tile.copies
            if isinstance(tile, AllocOp) and tile.turn is not None:
                span = self._held_over(span, [tile.turn])
            elif isinstance(tile, FamilyOp) and tile.ring is None:
                slots = self._members_at_once[tile]
            reservations[tile] = _SpaceReservation(span, slots * self._size(tile))
        return reservations

    @cached_property
    def _members_at_once(self) -> Counter[Allocation]:
        """A name that a loop rebinds makes a long family, of which few members live together."""
        members: dict[Allocation, list[Lifetime]] = defaultdict(list)
        for member in self._trials.current(self._function).liveness.lifetimes:
            if isinstance(member.op, FamilyOp):
                members[member.op].append(member)
        return Counter({family: most_at_once(group) for family, group in members.items()})
