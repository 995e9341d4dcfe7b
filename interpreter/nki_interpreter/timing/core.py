"""One core's timelines. Steps are scheduled in program order, each as early as it can start."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from nki_dialect.enums import Engine
from nki_dialect.ops.memory import Allocation
from nki_interpreter.timing.channel import Channel
from nki_interpreter.timing.hazards import Hazards
from nki_interpreter.timing.lives import Lives
from nki_interpreter.timing.nodes import ENGINES, Branch, Decision, Loop, Node, Plan, Step
from nki_interpreter.timing.periods import end_of_pattern
from nki_interpreter.timing.skip import Skip, Touch, with_strides
from nki_interpreter.timing.spans import Span
from nki_interpreter.timing.steady import Sample, find_trend

_LANDING = 2
"""Iterations that are played after a skip, in which steps that drifted apart meet again."""
_SHORTEST_SKIP = 4
"""In periods. To play fewer costs less than to skip them."""


class Log:
    def __init__(self) -> None:
        self.steps, self.starts, self.ends, self.causes = (array("q") for _ in range(4))


class Core:
    def __init__(self, plan: Plan, *, extrapolate: bool, lives: Lives | None = None) -> None:
        self.log, self._lives = Log(), lives
        self._enders: dict[int, int] = {}
        self.counts = [0] * len(plan.steps)
        """How often each step has run."""
        self._ends = [0] * len(plan.steps)
        """When the last result of each step was there."""
        self._steps, self._extrapolate = plan.steps, extrapolate
        self._free = dict.fromkeys(ENGINES, 0)
        self._channel = Channel()
        self._hazards = {store: Hazards(pitch) for store, pitch in plan.pitches.items()}
        self._decided = 0
        """When the last decision was taken, before which nothing more starts."""
        self._deciding: set[int] = set()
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
                case Allocation() if self._lives:
                    self._lives.renew(node)
                case Loop():
                    self._loop(node)
                case Branch():
                    holds = all(
                        predicate.comparison.holds(predicate.difference.evaluate(self._counters))
                        for predicate in node.predicates
                    )
                    self.run(node.body if holds else node.orelse)
                case Decision():
                    self._deciding.update(node.sources)
                    self._decided = max(self._decided, *(self._ends[n] for n in node.sources))

    def _play(self, step: Step) -> None:
        ready, records = self._decided, []
        for source in step.sources:
            ready = max(ready, self._ends[source])
        for place in step.places:
            span = Span(place.start(self._counters), place.dimensions)
            records.append(record := self._hazards[place.store].record(span))
            ready = max(ready, record.ready(place.writes))

        idle = self._channel.frontier if step.engine is Engine.dma else self._free[step.engine]
        cause = self._enders.get(ready, -1) if ready > idle else -1
        if step.engine is Engine.dma:
            ready = ready if step.may_overtake else max(ready, self._channel.frontier)
            done = self._channel.claim(ready, step.busy)
        else:
            done = self._free[step.engine] = max(ready, self._free[step.engine]) + step.busy
        end = done + step.latency
        if self._lives:
            self._enders[end] = len(self.log.steps)
            self.log.steps.append(step.number)
            self.log.starts.append(done - step.busy)
            self.log.ends.append(done)
            self.log.causes.append(cause)
            self._lives.use(step, self._counters, done - step.busy, end)

        for place, record in zip(step.places, records, strict=True):
            record.touch(place.writes, end)
            if self._extrapolate:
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
        done, frontier = first, self._channel.frontier
        samples: list[Sample] = []
        while (left := (end - done - _LANDING) // loop.period - 1) >= _SHORTEST_SKIP:
            mark = len(self._touches)
            self._iterate(loop, done, done + loop.period)
            done += loop.period
            samples.append(Sample(self.counts[loop.steps], self._ends[loop.steps], self.effort))
            if (trend := find_trend(samples)) is None:
                continue
            longest = trend.reach(done - first, end - first) // loop.period
            if longest < _SHORTEST_SKIP:
                continue
            touches = with_strides(self._touches[mark:], loop)
            skip = Skip(self._steps[loop.steps], trend, touches, min(left, longest))
            limits = *skip.obstacles(self._hazards), *self._crossings(skip, samples[0], frontier)
            if (periods := min([skip.periods, *limits])) > 0:
                self._skip(replace(skip, periods=periods))
                done += periods * loop.period
            samples = []
        self._iterate(loop, done, end)

    def _crossings(self, skip: Skip, since: Sample, frontier: int) -> Iterator[int]:
        """After how many periods a transfer, so far living on what was left, passes `frontier`."""
        for step, earlier in zip(skip.steps, since.ends, strict=True):
            delay, passed = skip.delays[step], frontier + step.latency
            if step.engine is Engine.dma and delay and earlier < passed:
                yield (passed - self._ends[step.number]) * skip.periods // delay

    def _skip(self, skip: Skip) -> None:
        steps = [step for step in skip.steps if skip.counts[step]]
        for step in steps:
            self.counts[step.number] += skip.counts[step]
            if step.engine is not Engine.dma:
                self._free[step.engine] += skip.counts[step] * step.busy

        delays = dict(skip.delays)
        for step in sorted(steps, key=lambda step: self._ends[step.number]):
            start = self._ends[step.number] - step.latency
            done = start + delays[step]
            if step.engine is Engine.dma:
                done = self._channel.spread(start, done, skip.counts[step] * step.busy)
                delays[step] = done - start
            else:
                self._free[step.engine] = max(self._free[step.engine], done)
            self._ends[step.number] = done + step.latency
            if step.number in self._deciding:
                self._decided = max(self._decided, self._ends[step.number])

        for touch, stride in skip.touches:
            later = touch.continued(skip.periods, stride, delays[touch.step])
            self._hazards[touch.place.store].add(later.sweep)
            self._touches.append(later)
