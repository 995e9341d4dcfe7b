"""Iterations that are not played, but taken to go on like the last ones that were.

Each operand goes its own way. Over three skipped periods, a slice of a tensor that was at byte 0
sweeps 512, 1024 and 1536, while a ring of two that was in slot 0 ends with slots 0 and 1.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from nki_dialect.analysis.effects import Store
from nki_interpreter.timing.hazards import Hazards, Repetition, Sweep
from nki_interpreter.timing.log import Event
from nki_interpreter.timing.nodes import Counters, Footprint, Motion, TimedLoop, TimedStep
from nki_interpreter.timing.operands import Operands
from nki_interpreter.timing.periods import motion_of
from nki_interpreter.timing.spans import ByteSpan, SpanIndex
from nki_interpreter.timing.steady import Trend

Played: TypeAlias = tuple[Operands, Event, int, Counters]
"""An execution, with the time at which it ended."""


@dataclass(slots=True)
class PastAccess:
    """An access that has happened, or the like accesses of skipped iterations. Never changed."""

    event: Event
    place: Footprint
    counters: Counters
    start: int
    time: int
    repeats: tuple[Repetition, ...] = ()

    @property
    def sweep(self) -> Sweep:
        span = ByteSpan(self.start, self.place.dimensions)
        return Sweep(span, self.place.writes, self.time, self.repeats, self.event)

    def moved(self, loop: TimedLoop, periods: int) -> PastAccess:
        """Its like so many periods later, but at the same time."""
        counter, place = loop.counter, self.place
        counters = {**self.counters, counter: self.counters[counter] + periods * loop.period}
        start = place.start(counters)
        return PastAccess(self.event, place, counters, start, self.time, self.repeats)


def last_touches(
    played: Iterable[Played], skipped: Iterable[PastAccess]
) -> dict[Footprint, list[PastAccess]]:
    """For each operand, the last access to each span."""
    last: dict[Footprint, dict[object, PastAccess]] = defaultdict(dict)
    for operands, event, end, counters in {id(run[0]): run for run in played}.values():
        for place, record in operands:
            start, known = record.span.start, last[place]
            time = end if place.writes else event.step.releases_inputs(end)
            if start not in known or known[start].time < time:
                known[start] = PastAccess(event, place, counters, start, time)
    for touch in skipped:
        key, known = (
            (touch.start, touch.repeats) if touch.repeats else touch.start,
            last[touch.place],
        )
        if key not in known or known[key].time < touch.time:
            known[key] = touch
    return {place: list(known.values()) for place, known in last.items()}


class _Course(NamedTuple):
    """An access in skipped period `first`, counted from 1, with the time of the played one."""

    touch: PastAccess
    first: int
    motion: Motion
    is_new: bool = False
    """Whether it takes a slot that the last played period did not."""


@dataclass
class Offer:
    """A skip that is about to be made. Another core may shorten it."""

    periods: int
    meetings: tuple[int, ...]
    """How many it leaves out, as the differences of their count from period to period."""


@dataclass(frozen=True)
class Skip:
    loop: TimedLoop
    steps: Sequence[TimedStep]
    trend: Trend
    touches: Mapping[Footprint, Sequence[PastAccess]]
    periods: int

    @cached_property
    def counts(self) -> dict[TimedStep, int]:
        return dict(zip(self.steps, self.trend.counts_in(self.periods), strict=True))

    @cached_property
    def delays(self) -> dict[TimedStep, int]:
        return dict(zip(self.steps, self.trend.delays_in(self.periods), strict=True))

    @property
    def meetings(self) -> tuple[int, ...]:
        meets = [step.meets for step in self.steps]
        return tuple(sum(itertools.compress(row, meets)) for row in self.trend.differences)

    def accesses(self, delays: Mapping[TimedStep, int]) -> Iterator[PastAccess]:
        """Those of the skipped periods, over which each step moves by its delay."""
        return (self._continued(course, delays) for course in self._courses)

    @cached_property
    def _courses(self) -> list[_Course]:
        return [c for place, touches in self.touches.items() for c in self._of(place, touches)]

    def _of(self, place: Footprint, touches: Sequence[PastAccess]) -> Iterator[_Course]:
        loop, motion = self.loop, motion_of(place, self.loop)
        if motion == (1, 0):
            yield from (_Course(touch, 1, motion) for touch in touches)
            return
        starts = {touch.start for touch in touches}
        for first in range(1, min(motion.periods, self.periods) + 1):
            moved = [touch.moved(loop, first) for touch in touches]
            if first == 1 and not motion.stride and starts == {touch.start for touch in moved}:
                # Each period goes round the whole ring, so only the last one counts.
                last = self.periods
                yield from (_Course(touch.moved(loop, last), last, motion) for touch in touches)
                return
            yield from (_Course(touch, first, motion, touch.start not in starts) for touch in moved)

    def _continued(self, course: _Course, delays: Mapping[TimedStep, int]) -> PastAccess:
        touch, first, (cycle, stride), _ = course
        delay, again = delays[touch.event.step], (self.periods - first) // cycle
        repeats = touch.repeats
        if stride and again:
            repeats = *repeats, Repetition(again + 1, stride, delay * cycle // self.periods)
        else:
            first += again * cycle
        time = touch.time + delay * first // self.periods
        return PastAccess(touch.event, touch.place, touch.counters, touch.start, time, repeats)

    def obstacles(self, hazards: Mapping[Store, Hazards]) -> Iterator[int]:
        """Numbers of periods after which an operand that moves has other dependences than now."""
        moving = [course for course in self._courses if course.motion.stride]
        stores = {course.touch.place.store for course in moving}
        fixed = {
            (store, writes): SpanIndex[ByteSpan](hazards[store].pitch)
            for store in stores
            for writes in (False, True)
        }
        for touch, first, (_, stride), is_new in self._courses:
            if not stride and touch.place.store in stores:
                whole = (sweep := touch.sweep).whole()
                fixed[touch.place.store, sweep.writes].add(whole, whole)
            if is_new and not stride:
                delay = self.delays[touch.event.step] * first // self.periods
                if hazards[touch.place.store].free_from(touch.sweep) > touch.sweep.end + delay:
                    yield first - 1
        for course in moving:
            touch, first, (cycle, stride), _ = course
            store, times = touch.place.store, (self.periods - first) // cycle + 1
            ahead = self._continued(course, self.delays).sweep
            if times == 1:
                limits = [0] if hazards[store].free_from(ahead) > ahead.end else []
            else:
                limits = list(hazards[store].obstacles(ahead))
            for writes in (False, True) if ahead.writes else (True,):
                if fixed[store, writes]:
                    here = touch.sweep.whole().repeated(stride, -1, 0)
                    met = fixed[store, writes].overlapping(here.repeated(stride, 0, times + 1))
                    limits += [_until_change(here, stride, times, other) for other in met]
            yield from (first - 1 + limit * cycle for limit in limits)


def _until_change(moving: ByteSpan, stride: int, times: int, fixed: ByteSpan) -> int:
    """For how many more strides two spans keep meeting, or keep apart."""
    met = moving.meets(fixed)

    def has_changed(strides: int) -> bool:
        return moving.repeated(stride, strides if met else 1, strides + 1).meets(fixed) != met

    return bisect_left(range(1, times + 1), True, key=has_changed)
