"""One core's timelines. Steps are scheduled in program order, each as early as it can start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from nki_dialect.enums import Engine
from nki_interpreter.timing.channel import Channel
from nki_interpreter.timing.hazards import Hazards, Repeat, Sweep
from nki_interpreter.timing.nodes import ENGINES, Branch, Decision, Loop, Node, Place, Plan, Step
from nki_interpreter.timing.periods import advance, end_of_pattern
from nki_interpreter.timing.spans import Span
from nki_interpreter.timing.steady import Sample, Trend, find_trend

_LANDING = 2
"""Iterations that are played after a skip, in which steps that drifted apart meet again."""
_CURVE_PIECES = 8
"""A loop whose iterations grow or shrink is measured anew at least so many times."""


class Touch(NamedTuple):
    """An access that has happened, or the like accesses of skipped iterations."""

    step: Step
    place: Place
    span: Span
    time: int
    repeats: tuple[Repeat, ...] = ()

    @property
    def sweep(self) -> Sweep:
        return Sweep(self.span, self.place.writes, self.time, self.repeats)


class Core:
    def __init__(self, plan: Plan, *, extrapolate: bool) -> None:
        self.counts = [0] * len(plan.steps)
        """How often each step has run."""
        self._ends = [0] * len(plan.steps)
        """When the last result of each step was there."""
        self._steps, self._extrapolate = plan.steps, extrapolate
        self._free = dict.fromkeys(ENGINES, 0)
        self._channel = Channel()
        self._hazards = {store: Hazards(pitch) for store, pitch in plan.pitches.items()}
        self._decided = 0
        self._counters: dict[SSAValue, int] = {}
        self._touches: list[Touch] = []
        self.effort = 0
        """The steps and the iterations that were played, and not skipped."""

    @property
    def finish(self) -> int:
        return max([self._channel.frontier, *self._free.values(), *self._ends])

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            match node:
                case Step():
                    self._play(node)
                case Loop():
                    self._loop(node)
                case Branch():
                    holds = all(
                        predicate.comparison.holds(predicate.difference.evaluate(self._counters))
                        for predicate in node.predicates
                    )
                    self.run(node.body if holds else node.orelse)
                case Decision():
                    self._decided = max(self._decided, *(self._ends[n] for n in node.sources))

    def _play(self, step: Step) -> None:
        ready, records = self._decided, []
        for source in step.sources:
            ready = max(ready, self._ends[source])
        for place in step.places:
            span = Span(place.start(self._counters), place.dimensions)
            records.append(record := self._hazards[place.store].record(span))
            ready = max(ready, record.ready(place.writes))

        if step.engine is Engine.dma:
            ready = ready if step.may_overtake else max(ready, self._channel.frontier)
            done = self._channel.claim(ready, step.busy)
        else:
            done = self._free[step.engine] = max(ready, self._free[step.engine]) + step.busy
        end = done + step.latency

        for place, record in zip(step.places, records, strict=True):
            record.touch(place.writes, end)
            self._touches.append(Touch(step, place, record.span, end))
        self._ends[step.number] = max(self._ends[step.number], end)
        self.counts[step.number] += 1
        self.effort += 1

    def _loop(self, loop: Loop) -> None:
        done, trips = 0, loop.trips.evaluate(self._counters)
        if not self._extrapolate or trips <= loop.period:
            self._iterate(loop, 0, trips)
            return
        while done < trips:
            end = end_of_pattern(loop, self._counters, done, trips)
            self._follow_pattern(loop, done, end)
            done = end

    def _iterate(self, loop: Loop, first: int, end: int) -> None:
        for iteration in range(first, end):
            self._counters[loop.counter] = iteration
            self.run(loop.body)
            self.effort += 1

    def _follow_pattern(self, loop: Loop, first: int, end: int) -> None:
        """Play a stretch of like iterations until they settle, and skip what that allows."""
        done, frontier, samples = first, self._channel.frontier, []
        while (left := (end - done - _LANDING) // loop.period - 1) > 0:
            mark = len(self._touches)
            self._iterate(loop, done, done + loop.period)
            done += loop.period
            samples.append(Sample(self.counts[loop.steps], self._ends[loop.steps], self.effort))
            if (trend := find_trend(samples)) is None:
                continue
            if not trend.is_linear:
                longest = min(done - first, (end - first) // _CURVE_PIECES)
                left = min(left, max(1, longest // loop.period))
            touches = {(t.place, t.span, t.repeats): t for t in self._touches[mark:]}
            skip = _Skip(loop, trend, list(touches.values()), left)
            if (periods := min([left, *self._obstacles(skip, frontier)])) > 0:
                self._skip(skip._replace(periods=periods))
                done += periods * loop.period
                samples = []
        self._iterate(loop, done, end)

    def _obstacles(self, skip: _Skip, frontier: int) -> Iterator[int]:
        """After how many periods something from before the loop may break its trend."""
        delays = skip.delays(self._steps)
        for step, delay in delays.items():
            # Up to the frontier that the loop found, its transfers get only what others left.
            lead = frontier - (self._ends[step.number] - step.latency)
            if step.engine is Engine.dma and 0 < lead < delay:
                yield lead * skip.periods // delay
        for touch in skip.repeated_touches(delays, only_moving=True):
            yield from self._hazards[touch.place.store].obstacles(touch.sweep)

    def _skip(self, skip: _Skip) -> None:
        steps, delays = self._steps[skip.loop.steps], skip.delays(self._steps)
        counts = dict(zip(steps, skip.trend.counts_in(skip.periods), strict=True))
        for step in steps:
            self.counts[step.number] += counts[step]
            if step.engine is not Engine.dma:
                self._free[step.engine] += counts[step] * step.busy

        for step in sorted(filter(counts.get, steps), key=lambda step: self._ends[step.number]):
            start = self._ends[step.number] - step.latency
            done = start + delays[step]
            if step.engine is Engine.dma:
                done = self._channel.spread(start, done, counts[step] * step.busy)
                delays[step] = done - start
            else:
                self._free[step.engine] = max(self._free[step.engine], done)
            self._ends[step.number] = done + step.latency

        for touch in skip.repeated_touches(delays):
            self._hazards[touch.place.store].add(touch.sweep)
            self._touches.append(touch)


class _Skip(NamedTuple):
    """Some periods of a loop, taken to go on like the last one that was played."""

    loop: Loop
    trend: Trend
    touches: Sequence[Touch]
    """Those of that last period."""
    periods: int

    def delays(self, steps: Sequence[Step]) -> dict[Step, int]:
        return dict(zip(steps[self.loop.steps], self.trend.delays_in(self.periods), strict=True))

    def repeated_touches(
        self, delays: dict[Step, int], *, only_moving: bool = False
    ) -> Iterator[Touch]:
        for touch in self.touches:
            delay = delays[touch.step]
            if stride := advance(touch.place.offset, self.loop.counter, self.loop.period):
                repeat = Repeat(self.periods, stride, delay // self.periods)
                yield touch._replace(
                    span=Span(touch.span.start + stride, touch.span.dimensions),
                    time=touch.time + repeat.delay,
                    repeats=(*touch.repeats, repeat),
                )
            elif not only_moving:
                yield touch._replace(time=touch.time + delay)
