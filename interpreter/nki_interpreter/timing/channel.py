"""The one bandwidth that all transfers share."""

from __future__ import annotations

from bisect import bisect_right
from operator import itemgetter
from typing import NamedTuple

_NEVER = 2**200


class Gap(NamedTuple):
    """A stretch of time of which `free` ticks, evenly spread, are not yet taken."""

    start: int
    end: int
    free: int


class Channel:
    """Transfers claim bandwidth in program order, and each takes what the earlier ones left."""

    def __init__(self) -> None:
        self._gaps = [Gap(0, _NEVER, _NEVER)]

    @property
    def frontier(self) -> int:
        """When the last byte so far has moved."""
        return self._gaps[-1].start

    def claim(self, ready: int, work: int) -> int:
        """Take the first `work` free ticks from `ready` on, and say when they end."""
        gaps = self._gaps
        frontier = gaps[-1].start
        if ready >= frontier or len(gaps) == 1 or gaps[-2].end <= ready:
            # Most claims come after all others.
            finish = max(ready, frontier) + work
            left = [Gap(frontier, ready, ready - frontier)] if ready > frontier else []
            gaps[-1:] = *left, Gap(finish, _NEVER, _NEVER - finish)
            return finish
        first = last = self._cut(ready)
        while gaps[last].free < work:
            work -= gaps[last].free
            last += 1
        start, end, free = gaps[last]
        finish = start + work * (end - start) // free
        gaps[first : last + 1] = [Gap(finish, end, free - work)] if work < free else []
        return finish

    def spread(self, start: int, end: int, work: int) -> int:
        """Take `work` ticks evenly from a stretch. Say when they end: later, if it is too full."""
        first, last = self._cut(start), self._cut(end)
        inside = self._gaps[first:last]
        room = sum(gap.free for gap in inside)
        if work < room:
            thinned = (gap._replace(free=gap.free * (room - work) // room) for gap in inside)
            self._gaps[first:last] = thinned
            return end
        del self._gaps[first:last]
        return end if work == room else self.claim(end, work - room)

    def insert(self, time: int, length: int, work: int) -> None:
        """Put a stretch with so much work at `time`, and all that follows so much later."""
        first = self._cut(time)
        *later, last = (
            Gap(start + length, end + length, free) for start, end, free in self._gaps[first:]
        )
        inserted = [Gap(time, time + length, length - work)] if work < length else []
        self._gaps[first:] = *inserted, *later, Gap(last.start, _NEVER, _NEVER - last.start)

    def _cut(self, time: int) -> int:
        """The position of the first gap from `time` on, having split the one that holds it."""
        position = bisect_right(self._gaps, time, key=itemgetter(1))
        start, end, free = self._gaps[position]
        if time <= start:
            return position
        before = free * (time - start) // (end - start)
        halves = Gap(start, time, before), Gap(time, end, free - before)
        self._gaps[position : position + 1] = halves
        return position + 1
