"""Register pressure, in bytes: a quick upper bound on what tiles hold, for passes that want more.

Each tile adds its size over its linear live range. Tiles of 64 bytes that are live at instructions
0 to 2 and 2 to 3 give the profile 64, 64, 128, 64.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Space
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_lowering.utils.linear_live_ranges import LinearLiveRanges, LiveInterval, slots_of


class Pressure:
    """It describes the function as it was when first asked, and what was reserved since."""

    def __init__(self, function: FuncOp, space: Space) -> None:
        self._function, self._space, self._target = function, space, target_of(function)

    @cached_property
    def live_ranges(self) -> LinearLiveRanges:
        return LinearLiveRanges(self._function)

    @cached_property
    def _load(self) -> NDArray[np.int64]:
        load = np.zeros(self.live_ranges.length + 1, np.int64)
        for tile, (start, end) in self.live_ranges.lives.items():
            if tile.tile.space is self._space:
                # Pinned tiles may leave only gaps, so nothing is reserved beside them.
                size = self._target.capacity(self._space) if tile.placement else self._bytes(tile)
                load[start] += size
                load[end] -= size
        return load.cumsum()

    @property
    def fullness(self) -> float:
        """The most that is held at once, as a share of the memory."""
        return float(self._load.max()) / self._target.capacity(self._space)

    def _bytes(self, tile: Allocation) -> int:
        return slots_of(tile) * self._aligned(tile.tile.row_bytes)

    def _aligned(self, nbytes: int) -> int:
        return self._target.aligned(self._space, nbytes)

    def overflows_with(self, loop: Operation, storage: Mapping[Operation, Allocation]) -> bool:
        """Whether a loop that fits would not, if some tiles gave way to lasting storage."""
        spans = [self.live_ranges.spans[op] for op in loop.walk() if isinstance(op, Instruction)]
        if not spans:
            return False
        start, end = spans[0].start, spans[-1].end
        load, capacity = self._load.copy(), self._target.capacity(self._space)
        if load[start:end].max() > capacity:
            return False
        for tile, life in self.live_ranges.lives.items():
            if tile in storage and tile.tile.space is self._space and tile.placement is None:
                load[life.start : life.end] -= self._bytes(tile)
        added = {t for t in storage.values() if t.tile.space is self._space and t.placement is None}
        return bool(load[start:end].max() + sum(map(self._bytes, added)) > capacity)

    def reserve(self, over: Operation | LiveInterval, nbytes: int, share: float = 1.0) -> bool:
        """Take bytes throughout a loop or a span, unless that fills more than `share`."""
        start, end = over if isinstance(over, LiveInterval) else self.live_ranges.spans[over]
        load, nbytes = self._load[start:end], self._aligned(nbytes)
        if load.max(initial=0) + nbytes > share * self._target.capacity(self._space):
            return False
        load += nbytes
        return True
