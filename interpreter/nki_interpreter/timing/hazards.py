"""A scoreboard: when bytes were last written and read, and so when they may be touched again.

A read waits for the last write of any span that it meets, and a write for the last reads as well.
After a write of bytes 0 to 64 that ends at tick 5 and a read of 32 to 96 that ends at 9, bytes 0 to
48 may be read from tick 5 and written from tick 9.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nki_dialect.ir.syntax import Pattern
from nki_interpreter.timing.log import Event
from nki_interpreter.timing.spans import ByteSpan, SpanIndex

_FEW_REPEATS = 4
"""So many are followed one by one. The box round them all would hold much that they miss."""


class Repetition(NamedTuple):
    """An access happens `times` times, each `stride` bytes further and `delay` ticks later."""

    times: int
    stride: int
    delay: int


class Sweep(NamedTuple):
    """The accesses of an operand in skipped iterations. The first is `span`, and ends at `time`."""

    span: ByteSpan
    writes: bool
    time: int
    repeats: tuple[Repetition, ...]
    """One for each skipped loop in which the operand moves, innermost first."""
    event: Event
    """The played one that stands for them."""

    @property
    def end(self) -> int:
        """When the last of them ends."""
        return self.time + sum((repeat.times - 1) * repeat.delay for repeat in self.repeats)

    def whole(self) -> ByteSpan:
        span = self.span
        for repeat in self.repeats:
            span = span.repeated(repeat.stride, 0, repeat.times)
        return span

    def last_touch(self, other: ByteSpan) -> int:
        """When it last touches a byte of a span that it meets."""
        if not self.repeats:
            return self.time
        (times, stride, _), each = self.repeats[-1], self.repeat(0).whole()
        last = bisect_left(
            range(1, times), True, key=lambda n: not each.repeated(stride, n, times).meets(other)
        )
        return self.repeat(last).last_touch(other)

    def repeat(self, number: int) -> Sweep:
        """One of the outermost repeats."""
        _, stride, delay = self.repeats[-1]
        span = ByteSpan(self.span.start + number * stride, self.span.dimensions)
        return Sweep(span, self.writes, self.time + number * delay, self.repeats[:-1], self.event)

    def first_repeat_to_touch(self, other: ByteSpan) -> int:
        (times, stride, _), each = self.repeats[-1], self.repeat(0).whole()
        return bisect_left(
            range(1, times), True, key=lambda n: each.repeated(stride, 0, n).meets(other)
        )


@dataclass(eq=False, slots=True)
class TouchedSpan:
    """A span that some step has touched."""

    span: ByteSpan
    neighbours: list[TouchedSpan] = field(default_factory=list)
    """The records that share a byte with it, itself included."""
    written: int = 0
    used: int = 0
    """When the last write of this very span ended, and the last access of either kind."""
    readable: int = 0
    """When the last write of any of its bytes ended."""
    swept: int = 0
    """When the last access of any of its bytes in a sweep ended."""
    author: Event | None = None
    user: Event | None = None
    writer: Event | None = None
    sweeper: Event | None = None
    """The events that ended at those four times."""

    def touch(self, writes: bool, time: int, event: Event) -> None:
        if time > self.used:
            self.used, self.user = time, event
        if writes and time > self.written:
            self.written, self.author = time, event
            for other in self.neighbours:
                if time > other.readable:
                    other.readable, other.writer = time, event

    def feel(self, sweep: Sweep) -> None:
        if sweep.end > (self.readable if sweep.writes else self.swept):
            time = sweep.last_touch(self.span)
            if time > self.swept:
                self.swept, self.sweeper = time, sweep.event
            if sweep.writes and time > self.readable:
                self.readable, self.writer = time, sweep.event


class Hazards:
    """The history of one store. Overlaps are worked out once for each span, not for each access."""

    def __init__(self, pitch: int) -> None:
        self.pitch = pitch
        self._by_span: dict[tuple[int, Pattern], TouchedSpan] = {}
        self._records = SpanIndex[TouchedSpan](pitch)
        self._sweeps = SpanIndex[Sweep](pitch)

    def record(self, start: int, dimensions: Pattern) -> TouchedSpan:
        if (record := self._by_span.get((start, dimensions))) is None:
            span = ByteSpan(start, dimensions)
            record = self._by_span[span] = TouchedSpan(span)
            for other in self._records.overlapping(span):
                record.neighbours.append(other)
                other.neighbours.append(record)
                if other.written > record.readable:
                    record.readable, record.writer = other.written, other.author
            record.neighbours.append(record)
            self._records.add(span, record)
            for sweep in self._sweeps.overlapping(span):
                record.feel(sweep)
        return record

    def add(self, sweep: Sweep) -> None:
        if not sweep.repeats:
            self.record(*sweep.span).touch(sweep.writes, sweep.time, sweep.event)
        elif (times := sweep.repeats[-1].times) <= _FEW_REPEATS:
            for number in range(times):
                self.add(sweep.repeat(number))
        else:
            self._sweeps.add(whole := sweep.whole(), sweep)
            for record in self._records.overlapping(whole):
                record.feel(sweep)

    def free_from(self, sweep: Sweep) -> int:
        """When all its bytes may be touched, as far as the played accesses decide."""
        if sweep.repeats:
            records: Iterable[TouchedSpan] = self._records.overlapping(sweep.whole())
        else:
            records = self.record(*sweep.span).neighbours
        return max((other.used if sweep.writes else other.written for other in records), default=0)

    def obstacles(self, sweep: Sweep) -> Iterator[int]:
        """The outermost repeats of a planned sweep that would come too early for some record.

        Earlier sweeps are no obstacles. They advance evenly, so if they hold up any repeat, they
        also hold up the iterations that are played before or after the skip.
        """
        if (times := sweep.repeats[-1].times) <= _FEW_REPEATS:
            repeats = enumerate(map(sweep.repeat, range(times)))
            yield from (number for number, one in repeats if self.free_from(one) > one.end)
            return
        for record in self._records.overlapping(sweep.whole()):
            time = record.used if sweep.writes else record.written
            if time > sweep.time:
                repeat = sweep.first_repeat_to_touch(record.span)
                if time > sweep.time + repeat * sweep.repeats[-1].delay:
                    yield repeat
