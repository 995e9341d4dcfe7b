"""One core's timelines. Steps are scheduled in program order, each as early as it can start."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace

from nki_dialect.enums import Engine, Space
from nki_interpreter.timing.channel import Channel
from nki_interpreter.timing.lives import Lives
from nki_interpreter.timing.log import Event, EventLog, Reason, Skipped
from nki_interpreter.timing.nodes import (
    ENGINES,
    ControlBarrier,
    Counters,
    Footprint,
    Node,
    Port,
    PortReservation,
    TimedBranch,
    TimedLoop,
    TimedStep,
    TimingPlan,
)
from nki_interpreter.timing.operands import Operands, Scoreboard
from nki_interpreter.timing.periods import end_of_pattern
from nki_interpreter.timing.skip import Offer, PastAccess, Played, Skip, last_touches
from nki_interpreter.timing.steady import TOLERANCE, Sample, find_lockstep, find_trend
from nki_interpreter.timing.streams import Stream
from nki_interpreter.timing.tables import ALL_TABLES

_LANDING = 2
"""Iterations that are played after a skip, in which steps that drifted apart meet again."""
_SHORTEST_SKIP = 4
"""In short periods. To play fewer costs less than to skip them."""
_OVERLOAD = 1.05
"""More work than time, by more than the jitter of a sample."""
_DMA, _TENSOR = Engine.dma, Engine.tensor
_RESULT, _BUFFER, _SCALAR = Reason.RESULT, Reason.BUFFER, Reason.SCALAR


def _in_array(event: Event | None) -> int:
    """The array is a pipeline: its next instruction need not wait for a result to come out."""
    return event.step.latency if event is not None and event.step.engine is _TENSOR else 0


_Run = Generator[int | Offer, int, None]
_Frontiers = Mapping[Channel | Stream, int]


class Core:
    def __init__(self, plan: TimingPlan, *, extrapolate: bool, lives: Lives | None = None) -> None:
        self.counts = [0] * len(plan.steps)
        """How often each step has run."""
        self.log = EventLog()
        self.effort = 0
        """The steps and the iterations that were played, and not skipped."""
        self._ends = [0] * len(plan.steps)
        """When the last result of each step was there."""
        self._events: dict[int, Event] = {}
        """The last execution of each step that loads a scalar."""
        self._steps, self._extrapolate = plan.steps, extrapolate
        self._lives, self._target = lives, plan.target
        self._streams = {engine: Stream() for engine in ENGINES}
        self._stream_of = [self._streams[step.engine] for step in plan.steps]
        self._channel = Channel()
        self._ports: dict[tuple[Port, int], Channel] = defaultdict(Channel)
        self._scoreboard = Scoreboard(plan)
        self._tables = ALL_TABLES
        """Those that would have served every activation since the last load."""
        self._decided = 0
        """When the last decision was taken, before which nothing more starts."""
        self._decider: Event | None = None
        self._deciding: set[int] = set()
        self._counters: Counters = {}
        """Each iteration has its own, so that a note of an access can keep them."""
        self._played: list[Played] = []
        self._skipped: list[PastAccess] = []
        """The accesses that a skip may have to continue."""
        self._sampling = 0
        """How many of the loops that are being played may still skip."""

    @property
    def finish(self) -> int:
        streams = (stream.frontier for stream in self._streams.values())
        return max([self._channel.frontier, *streams, *self._ends])

    def run(self, nodes: Sequence[Node]) -> None:
        """Play nodes, at whose meetings no other core is waited for."""
        for node in nodes:
            if isinstance(node, TimedStep):
                if not node.tables or self._changes_table(node):
                    self._play(node)
            elif isinstance(node, TimedLoop):
                self._loop(node)
            elif isinstance(node, TimedBranch):
                self.run(self._side(node))
            elif isinstance(node, ControlBarrier):
                self._decide(node)
            elif self._lives:
                self._lives.renew(node)

    def run_to_meetings(self, nodes: Sequence[Node]) -> _Run:
        """As `run`, but yield when each meeting could begin, to be told when it does.

        It also yields each offer to skip meetings, to be told how many periods are agreed.
        """
        for node in nodes:
            if isinstance(node, TimedStep) and node.meets:
                operands = self._scoreboard.operands(node, self._counters, 0)
                arrival = max(self._ready(node, operands)[0], self._streams[node.engine].frontier)
                self._play(node, (yield arrival))
            elif isinstance(node, TimedLoop) and any(
                step.meets for step in self._steps[node.steps]
            ):
                for part in self._itinerary(node):
                    if isinstance(part, Offer):
                        part.periods = yield part
                        continue
                    for _ in self._counting(node, part):
                        yield from self.run_to_meetings(node.body)
            elif isinstance(node, TimedBranch):
                yield from self.run_to_meetings(self._side(node))
            else:
                self.run([node])

    def _changes_table(self, load: TimedStep) -> bool:
        """The first table comes with the launch, and each is chosen to last as long as can be."""
        kept = self._tables & load.tables
        self._tables = kept or load.tables
        return not kept

    def _side(self, branch: TimedBranch) -> Sequence[Node]:
        for predicate in branch.predicates:
            if not predicate.comparison.holds(predicate.difference.evaluate(self._counters)):
                return branch.orelse
        return branch.body

    def _decide(self, decision: ControlBarrier) -> None:
        self._deciding.update(decision.sources)
        for source in decision.sources:
            if self._ends[source] > self._decided:
                self._decided, self._decider = self._ends[source], self._events[source]

    def _ready(
        self, step: TimedStep, operands: Operands
    ) -> tuple[int, Reason, Event | None, Footprint | None]:
        """When the last dependence is met, and which that is."""
        ready, reason, cause, subject = self._decided, _SCALAR, self._decider, None
        for source in step.sources:
            if self._ends[source] > ready:
                ready, cause = self._ends[source], self._events[source]
        is_product = step.engine is _TENSOR
        for place, record in operands:
            if (time := record.readable) >= ready:
                time -= is_product and _in_array(record.writer)
                if time > ready or (place.reads and time == ready and reason is _BUFFER):
                    ready, cause, subject = time, record.writer, place
                    reason = _RESULT if place.reads else _BUFFER
            if place.writes:
                for other in record.neighbours:
                    if other.used > ready and (
                        (time := other.used - (is_product and _in_array(other.user))) > ready
                    ):
                        ready, reason, cause, subject = time, _BUFFER, other.user, place
                if record.swept > ready and (
                    (time := record.swept - (is_product and _in_array(record.sweeper))) > ready
                ):
                    ready, reason, cause, subject = time, _BUFFER, record.sweeper, place
        return ready, reason, cause, subject

    def _play(self, step: TimedStep, met: int = 0) -> None:
        number, log = step.number, self.log
        operands = self._scoreboard.operands(step, self._counters, self.counts[number])
        ready, reason, cause, subject = self._ready(step, operands)
        if met > ready:
            ready, reason, cause, subject = met, Reason.CORE, None, None
        if step.engine is _DMA:
            described, done = self._transfer(step, ready)
        else:
            described, done = 0, self._compute(step, operands, ready)

        end, event = done + step.latency, Event(len(log.subjects), step)
        log.rows.fromlist([number, ready, reason, cause.number if cause else -1, described, done])
        log.subjects.append(subject)
        released = step.releases_inputs(end)
        for place, record in operands:
            record.touch(place.writes, end if place.writes else released, event)
        if self._sampling:
            self._played.append((operands, event, end, self._counters))
        if end > self._ends[number]:
            self._ends[number] = end
        if step.op.results:
            self._events[number] = event
        self.counts[number] += 1
        self.effort += 1
        if self._lives:
            self._lives.use(step, self._counters, done - step.busy, end)

    def _transfers_free(self, step: TimedStep) -> int:
        """When the bandwidth and the step's descriptor generator have done all earlier work."""
        free = self._channel.frontier
        for port, _ in step.claims:
            free = max(free, self._ports[port, 0].frontier)
        return free

    def _transfer(self, step: TimedStep, ready: int) -> tuple[int, int]:
        """When its descriptors are made, and when its bytes have moved.

        They move while the descriptors are being made, as the latency includes that.
        """
        described = 0
        if not step.may_overtake:
            ready = max(ready, self._transfers_free(step))
        for port, work in step.claims:
            described = self._ports[port, 0].claim(ready, work)
            ready = described - work
        return described, self._channel.claim(ready, step.busy)

    def _compute(self, step: TimedStep, operands: Operands, ready: int) -> int:
        stream = self._stream_of[step.number]
        may_fill = step.may_overtake and ready < stream.frontier
        early = stream.fill(ready, step.busy) if may_fill else None
        start = stream.start_of(step.frame, ready) if early is None else early
        done = start + step.busy
        for claim in step.claims:
            for bank in self._banks(claim, operands):
                done = max(done, self._ports[claim.port, bank].claim(start, claim.ticks))
        if early is None:
            stream.append(step.frame, ready, start, done, may_be_overtaken=step.may_overtake)
        return done

    def _banks(self, claim: PortReservation, operands: Operands) -> set[int]:
        """An operand holds the bank in which it begins."""
        if claim.port is not Port.PSUM_BANK:
            return {0}
        pitch, size = self._target.capacity(Space.PSUM), self._target.psum_bank_bytes
        return {r.span.start % pitch // size for place, r in operands if place.store is Space.PSUM}

    def _loop(self, loop: TimedLoop) -> None:
        for part in self._itinerary(loop):
            if isinstance(part, range):
                for _ in self._counting(loop, part):
                    self.run(loop.body)

    def _counting(self, loop: TimedLoop, iterations: range) -> Iterator[None]:
        for iteration in iterations:
            self._counters = {**self._counters, loop.counter: iteration}
            self.effort += 1
            yield

    def _itinerary(self, loop: TimedLoop) -> Iterator[range | Offer]:
        """The iterations that the caller is to play, and before each skip the chance to cut it."""
        done, trips = 0, loop.trips.evaluate(self._counters)
        if not self._extrapolate or trips < 3 * loop.period:
            yield range(trips)
            return
        while done < trips:
            end = end_of_pattern(loop, self._counters, done, trips)
            yield from self._follow_pattern(loop, done, end)
            done = end

    def _follow_pattern(self, loop: TimedLoop, first: int, end: int) -> Iterator[range | Offer]:
        """Play a stretch of like iterations until they settle, and skip what that allows."""
        done, samples, is_blocked = first, [self._sample(loop)], False
        resources: list[Channel | Stream] = [self._channel, *self._ports.values()]
        resources += self._streams.values()
        frontiers = {resource: resource.frontier for resource in resources}
        while end - done >= 2 * loop.period:
            played, skipped = len(self._played), len(self._skipped)
            self._sampling += 1
            yield range(done, done + loop.period)
            self._sampling -= 1
            done += loop.period
            samples.append(self._sample(loop))
            left, shortest = (end - done) // loop.period, 1
            if (trend := find_lockstep(samples, left)) is None:
                left, shortest = (end - done - _LANDING) // loop.period, _SHORTEST_SKIP
                trend = find_trend(samples[1:]) if left >= shortest else None
            reach = trend.reach(done - first, end - first) // loop.period if trend else 0
            if trend is None or (periods := min(left, reach)) < shortest:
                continue
            touches = last_touches(self._played[played:], self._skipped[skipped:])
            skip = Skip(loop, self._steps[loop.steps], trend, touches, periods)
            obstacles = skip.obstacles(self._scoreboard.stores)
            periods = min([periods, *obstacles, *self._crossings(skip, samples[1], frontiers)])
            if periods < min(skip.periods, 2) and not is_blocked:
                is_blocked = True  # a ring that is still filling soon lets it pass
                continue
            if periods > 0:
                yield (offer := Offer(periods, skip.meetings))
                if not offer.periods:
                    continue  # the other core may be ready after the next period
                skip = (
                    skip if offer.periods == skip.periods else replace(skip, periods=offer.periods)
                )
                self._skip(skip, samples[-2], frontiers)
                done += skip.periods * loop.period
            samples = [self._sample(loop)]
        yield range(done, end)
        if not self._sampling:
            self._played, self._skipped = [], []

    def _sample(self, loop: TimedLoop) -> Sample:
        return Sample(self.counts[loop.steps], self._ends[loop.steps], self.effort, len(self.log))

    def _crossings(self, skip: Skip, since: Sample, frontiers: _Frontiers) -> Iterator[int]:
        """After how many periods a step, so far living on what earlier ones left, runs out."""
        for step, earlier in zip(skip.steps, since.ends, strict=True):
            delay, passed = skip.delays[step], frontiers[self._channel] + step.latency
            if step.engine is _DMA and delay and earlier < passed:
                yield (passed - self._ends[step.number]) * skip.periods // delay

        if any(work > _OVERLOAD * delay for work, delay in self._loads(skip).values()):
            yield 0  # it fills gaps of the past, and how long those last is not known

        running = [step for step in skip.steps if skip.counts[step]]
        for engine, last in self._last_work(running).items():
            if (room := self._streams[engine].room_after(last)) is not None:
                delay = max(skip.delays[step] for step in running if step.engine is engine)
                yield room * skip.periods // (delay or 1)

    def _loads(self, skip: Skip) -> dict[Channel | Stream, tuple[int, int]]:
        """The skipped work of each resource, and the longest delay of the steps that use it."""
        loads: dict[Channel | Stream, tuple[int, int]] = {}
        for step in filter(skip.counts.__getitem__, skip.steps):
            own = self._channel if step.engine is _DMA else self._streams[step.engine]
            claims = (claim for claim in step.claims if claim.port is not Port.PSUM_BANK)
            ports = [(self._ports[port, 0], work) for port, work in claims]
            for resource, work in (own, step.busy), *ports:
                total, delay = loads.get(resource, (0, 0))
                loads[resource] = total + skip.counts[step] * work, max(delay, skip.delays[step])
        return loads

    def _last_work(self, steps: Sequence[TimedStep]) -> dict[Engine, int]:
        """When each compute engine last finished one of the steps."""
        last: dict[Engine, int] = {}
        for step in steps:
            if step.engine is not _DMA:
                done = self._ends[step.number] - step.latency
                last[step.engine] = max(last.get(step.engine, 0), done)
        return last

    def _skip(self, skip: Skip, since: Sample, frontiers: _Frontiers) -> None:
        """`frontiers` are from before the loop, and `since` from before its last period."""
        steps = [step for step in skip.steps if skip.counts[step]]
        ends = (end for step, end in zip(skip.steps, since.ends, strict=True) if skip.counts[step])
        delays = self._move_together(skip, steps, min(ends, default=0), frontiers)
        delays = delays or self._move_apart(skip, steps)
        for step in steps:
            self.counts[step.number] += skip.counts[step]
            if step.number in self._deciding:
                self._decided = max(self._decided, self._ends[step.number])
        self._log_skip(skip, delays)
        for touch in skip.accesses(delays):
            self._scoreboard.stores[touch.place.store].add(touch.sweep)
            self._skipped.append(touch)

    def _move_together(
        self, skip: Skip, steps: Sequence[TimedStep], time: int, frontiers: _Frontiers
    ) -> dict[TimedStep, int]:
        """Insert the skipped time as one stretch, so that the last period keeps its pattern.

        That needs one delay for all steps, and no work from before the loop after `time`.
        """
        delay = max((skip.delays[step] for step in steps), default=0)
        loads = {resource: work for resource, (work, _) in self._loads(skip).items()}
        if any(delay - skip.delays[step] > TOLERANCE * delay for step in steps) or any(
            work > delay or frontiers.get(resource, 0) > time for resource, work in loads.items()
        ):
            return {}
        for resource, work in loads.items():
            resource.insert(time, delay, work)
        for step in steps:
            self._ends[step.number] += delay
        return dict.fromkeys(steps, delay)

    def _move_apart(self, skip: Skip, steps: Sequence[TimedStep]) -> dict[TimedStep, int]:
        """Each step goes on by its own delay, or by more if the resources are taken."""
        before, delays = self._last_work(steps), dict[TimedStep, int]()
        for step in sorted(steps, key=lambda step: self._ends[step.number]):
            start = self._ends[step.number] - step.latency
            done = start + skip.delays[step]
            for port, work in step.claims:
                if port is not Port.PSUM_BANK:
                    done = self._skip_claims(port, work, step, skip.counts[step], start, done)
            if step.engine is _DMA:
                done = self._channel.spread(start, done, skip.counts[step] * step.busy)
            delays[step] = done - start
            self._ends[step.number] = done + step.latency
        for engine, end in self._last_work(steps).items():
            work = sum(skip.counts[step] * step.busy for step in steps if step.engine is engine)
            self._streams[engine].skip(before[engine], end, work)
        return delays

    def _skip_claims(
        self, port: Port, work: int, step: TimedStep, count: int, start: int, done: int
    ) -> int:
        """The last claim keeps its time, since it decides who comes first after the skip.

        The others are one piece: were they spread, the next claims would be served in slivers.
        """
        channel, lead = self._ports[port, 0], work - step.busy
        last = done - step.busy
        if count > 1:
            last = max(last, channel.claim(max(0, start + lead), (count - 1) * work))
        return channel.claim(max(0, last), work) - lead

    def _log_skip(self, skip: Skip, delays: Mapping[TimedStep, int]) -> None:
        ends = {step: self._ends[step.number] - step.latency for step in delays}
        by_end = sorted(ends, key=ends.__getitem__)
        spans = {step.engine: (ends[step] - delays[step], ends[step]) for step in by_end}
        times = sum(skip.counts.values()) / (skip.trend.instructions or 1)
        self.log.skips.append(Skipped(skip.trend.event, len(self.log), times, spans))


def run_together(cores: Sequence[Core], programs: Sequence[Sequence[Node]]) -> None:
    """The nth meetings of the cores begin together, when the last has come to its own."""
    if len(cores) == 1:
        cores[0].run(programs[0])
        return
    runs = [core.run_to_meetings(nodes) for core, nodes in zip(cores, programs, strict=True)]
    waiting = {run: message for run in runs if (message := next(run, None)) is not None}
    while waiting:
        for run, answer in _answers(waiting).items():
            try:
                waiting[run] = run.send(answer)
            except StopIteration:
                del waiting[run]


def _answers(waiting: Mapping[_Run, int | Offer]) -> dict[_Run, int]:
    """Meetings are skipped only by all cores at once, and equally many by each."""
    offers = {run: offer for run, offer in waiting.items() if isinstance(offer, Offer)}
    if not offers:
        arrivals = (arrival for arrival in waiting.values() if isinstance(arrival, int))
        return dict.fromkeys(waiting, max(arrivals))
    agree = len(offers) == len(waiting) and len({offer.meetings for offer in offers.values()}) == 1
    return dict.fromkeys(offers, min(offer.periods for offer in offers.values()) if agree else 0)
