"""When a compute engine is free."""

from __future__ import annotations

_WINDOW = 16
"""How many of its latest idle stretches an engine may still fill."""


class Stream:
    """It runs one instruction at a time, and each in one piece."""

    def __init__(self) -> None:
        self.frontier = 0
        """When the last instruction so far ends."""
        self._gaps: list[tuple[int, int]] = []

    def fill(self, ready: int, busy: int) -> int | None:
        """Take the first idle stretch that is long enough, and say when the work starts."""
        gaps = self._gaps
        if not gaps or gaps[-1][1] < ready + busy:
            return None
        for position, (opens, closes) in enumerate(gaps):
            start = max(opens, ready)
            if start + busy <= closes:
                rest = (opens, start), (start + busy, closes)
                gaps[position : position + 1] = [gap for gap in rest if gap[0] < gap[1]]
                del gaps[:-_WINDOW]
                return start
        return None

    def append(self, start: int, end: int, *, may_be_overtaken: bool) -> None:
        if not may_be_overtaken:
            self._gaps.clear()
        elif start > self.frontier:
            self._gaps.append((self.frontier, start))
            del self._gaps[:-_WINDOW]
        self.frontier = end

    def room_after(self, time: int) -> int | None:
        """How long it stays idle from the end of some work on, or None if for good."""
        if time >= self.frontier:
            return None
        return next((closes - time for opens, closes in self._gaps if opens <= time < closes), 0)

    def skip(self, last: int, end: int, work: int) -> None:
        """A loop whose work ended at `last` does so much more of it, until `end`."""
        if last >= self.frontier:
            self.frontier = max(self.frontier + work, end)
        end = max(end, last + work)
        self._gaps = [(max(opens, end), closes) for opens, closes in self._gaps if closes > end]
