"""When a compute engine is free."""

from __future__ import annotations

from typing import NamedTuple

from nki_dialect.diagnostics import Frame

_WINDOW = 16
"""How many of its latest idle stretches an engine may still fill."""


class _Gap(NamedTuple):
    opens: int
    closes: int
    due: int
    """When the step that ends it was ready."""
    source: Frame | None
    """Where that step is written."""


class Stream:
    """It runs one instruction at a time, and each in one piece.

    A scheduler would start a ready instruction in a gap that is a little too short, and so delay
    the one after. That one has its time already, so its next execution leaves the room.
    """

    def __init__(self) -> None:
        self.frontier = 0
        """When the last instruction so far ends."""
        self._gaps: list[_Gap] = []
        self._yields: dict[Frame | None, int] = {}
        """By how much the next step of each source position that waits is to start late."""

    def fill(self, ready: int, busy: int) -> int | None:
        """Take the first idle stretch that is long enough, and say when the work starts."""
        gaps, has_asked = self._gaps, False
        if not gaps or gaps[-1].closes <= ready:
            return None
        for position, (opens, closes, due, source) in enumerate(gaps):
            start = max(opens, ready)
            if not has_asked and 0 < start + busy - due <= busy // 2:
                self._yields[source], has_asked = start + busy - due, True
            if start + busy <= closes:
                rest = _Gap(opens, start, start, None), _Gap(start + busy, closes, due, source)
                gaps[position : position + 1] = [gap for gap in rest if gap.opens < gap.closes]
                del gaps[:-_WINDOW]
                return start
        return None

    def start_of(self, source: Frame, ready: int) -> int:
        """When a step that comes after all the others begins."""
        return ready + self._yields.pop(source, 0) if ready > self.frontier else self.frontier

    def append(
        self, source: Frame, ready: int, start: int, end: int, *, may_be_overtaken: bool
    ) -> None:
        if not may_be_overtaken:
            self._gaps.clear()
        elif start > self.frontier:
            self._gaps.append(_Gap(self.frontier, start, ready, source))
            del self._gaps[:-_WINDOW]
        self.frontier = end

    def room_after(self, time: int) -> int | None:
        """How long it stays idle from the end of some work on, or None if for good."""
        if time >= self.frontier:
            return None
        return next((gap.closes - time for gap in self._gaps if gap.opens <= time < gap.closes), 0)

    def insert(self, time: int, length: int, work: int) -> None:
        """Put a stretch with so much work at `time`. Its own gaps would have left the window."""
        self.frontier += length
        self._gaps = [
            _Gap(max(opens, time) + length, closes + length, due + length, source)
            for opens, closes, due, source in self._gaps
            if closes > time
        ]

    def skip(self, last: int, end: int, work: int) -> None:
        """A loop whose work ended at `last` does so much more of it, until `end`."""
        if last >= self.frontier:
            self.frontier = max(self.frontier + work, end)
        end = max(end, last + work)
        later = (gap for gap in self._gaps if gap.closes > end)
        self._gaps = [gap._replace(opens=max(gap.opens, end)) for gap in later]
