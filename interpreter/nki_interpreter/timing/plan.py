"""From the IR to the nodes that are timed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, Region, SSAValue

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.effects import new_variable
from nki_dialect.analysis.periods import period_of
from nki_dialect.analysis.trip_counts import LIKELY_TRIPS
from nki_dialect.chip.targets import Target, target_of
from nki_dialect.diagnostics import Frame, RuleError, call_stack
from nki_dialect.enums import Engine
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.markers import REORDERED
from nki_dialect.ops import AccessPatternOp, ContinueOp, ForOp, IfOp, MemberOp, WhileOp
from nki_dialect.ops.control import RegionOp, ScopeKind, is_scope
from nki_dialect.ops.cores import CoreBarrierOp, SendRecvOp
from nki_dialect.ops.directives import NoReorderDirective
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_interpreter.timing import periods, resources
from nki_interpreter.timing.nodes import (
    ControlBarrier,
    Node,
    PortReservation,
    TimedBranch,
    TimedLoop,
    TimedStep,
    TimingPlan,
    ticks,
)
from nki_interpreter.timing.places import Places
from nki_interpreter.timing.run_time import RunTime, RunTimeFacts
from nki_interpreter.timing.steady import LONG_PERIOD
from nki_interpreter.timing.tables import ALL_TABLES, need_several_tables, tables_for


def make_plan(function: FuncOp, facts: RunTimeFacts, target: Target | None = None) -> TimingPlan:
    """`target` may be the function's own with other speeds."""
    run_time = RunTime(facts)
    try:
        facts.check()
        planner = _Planner(function, run_time, target or target_of(function))
        programs = planner.programs(function)
        run_time.check_all_used()
    except RuleError as error:
        raise error.at_op(function) from None
    resources.drop_uncontended(planner.steps)
    pitches, assumptions = planner.places.pitches(), tuple(run_time.assumptions)
    return TimingPlan(planner.target, programs, planner.steps, pitches, assumptions)


@dataclass
class _Contents:
    """The expressions in a loop's body that decide how it repeats."""

    indices: set[Expr] = field(default_factory=set)
    tests: set[Expr] = field(default_factory=set)
    rhythms: set[Expr] = field(default_factory=set)
    """The tests inside inner loops, and the iterations at which those turn."""
    runs: int = 0
    """About how many instructions an iteration runs."""


class _Work(NamedTuple):
    """The fields of a `TimedStep` that do not depend on where it stands."""

    engine: Engine
    busy: int
    latency: int
    ports: Sequence[PortReservation]
    hbm_bytes: tuple[int, int]
    peak: int


class _Planner:
    def __init__(self, function: FuncOp, run_time: RunTime, target: Target) -> None:
        self.target, self.run_time = target, run_time
        self.accesses = {
            op: list(accesses(op)) for op in function.walk() if isinstance(op, Instruction)
        }
        self.places = Places(self.target, run_time, self.accesses)
        self.descriptors = resources.Descriptors(function, target)
        self.changes_tables = need_several_tables(self.accesses)
        self.steps: list[TimedStep] = []
        self.contents = _Contents()
        self.core = 0
        self.works: dict[Hashable, _Work] = {}
        self.frames: dict[tuple[int, int], Frame] = {}
        module = function.parent_op()
        self.is_reordered = module is not None and REORDERED in module.attributes

    def programs(self, function: FuncOp) -> list[list[Node]]:
        """A grid of as many programs as the target has cores runs in parallel."""
        top = list(function.body.ops)
        scopes = [op for op in top if is_scope(op, ScopeKind.KERNEL)]
        outside = (inner for op in top if op not in scopes for inner in op.walk())
        if len(scopes) != self.target.cores or any(op in self.accesses for op in outside):
            if len(scopes) > 1:
                claim = f"the {len(scopes)} programs of the grid take turns on one core"
                self.run_time.assume(function, claim)
            return [self.region(function.body, may_overtake=True)]
        programs: list[list[Node]] = [[] for _ in scopes]
        for op in top:
            self.core = scopes.index(op) if op in scopes else self.core
            programs[self.core] += self.nodes(op, may_overtake=True)
        return programs

    def region(self, region: Region, may_overtake: bool) -> list[Node]:
        ops = (op for block in region.blocks for op in block.ops)
        return [node for op in ops for node in self.nodes(op, may_overtake)]

    def nodes(self, op: Operation, may_overtake: bool) -> Iterator[Node]:
        match op:
            case Instruction():
                if self.changes_tables and (needed := tables_for(op)) != ALL_TABLES:
                    yield self.table_load(op, needed)
                yield self.step(op, may_overtake)
            case Allocation():
                self.places.allocate(op)
                yield op
            case AccessPatternOp() | MemberOp():
                self.run_time.derive(op)
            case RegionOp():
                yield from self.decision(op)
                directed = any(isinstance(given, NoReorderDirective) for given in op.directives)
                keeps_order = directed or is_scope(op, ScopeKind.NO_REORDER)
                yield from self.control(op, may_overtake and not keeps_order)
            case ContinueOp():
                yield from self.decision(op)
            case ReturnOp():
                pass
            case _:
                self.run_time.compute(op)
                self.run_time.derive(op)

    def decision(self, op: Operation) -> list[ControlBarrier]:
        sources = self.run_time.sources(op)
        return [ControlBarrier(sources)] if sources else []

    def step(self, op: Instruction, may_overtake: bool) -> TimedStep:
        operands = self.accesses[op]
        engine, busy, latency, ports, hbm_bytes, peak = self.work(op, operands)
        places = self.places.of(op, operands)
        if engine is Engine.dma:
            claims = self.descriptors.claims(op, operands)
            latency += resources.descriptor_latency(claims)
        else:
            claims = list(ports)
        step = TimedStep(
            op=op,
            frame=self.frame(op),
            number=len(self.steps),
            engine=engine,
            busy=busy,
            latency=latency,
            places=places,
            tiles=self.places.residents(op, operands),
            sources=self.run_time.sources(op),
            may_overtake=may_overtake and (self.is_reordered or engine is Engine.dma),
            claims=claims,
            core=self.core,
            meets=self.meets(op),
            hbm_bytes=hbm_bytes,
            peak=peak,
        )
        self.steps.append(step)
        self.contents.runs += 1
        self.contents.indices.update(i for p in places for i in (p.offset, p.slot) if i.terms)
        if op.results:
            self.run_time.load(op, step.number)
        return step

    def work(self, op: Instruction, operands: Sequence[Access]) -> _Work:
        """The copies of an unrolled instruction differ only in where their operands begin."""
        is_static = not any(a.offset.terms or a.partition.terms for a in operands)
        key = (op.signature(), *(a.strides for a in operands)) if is_static else op
        if (work := self.works.get(key)) is None:
            target = self.target
            cost, engine = op.cost(target), op.runs_on(target)
            busy = ticks(cost.busy)
            work = self.works[key] = _Work(
                engine,
                busy,
                ticks(cost.latency),
                resources.port_claims(engine, busy, operands, target),
                resources.hbm_traffic(op, operands),
                resources.peak_ticks(op, engine, busy, target),
            )
        return work

    def table_load(self, op: Instruction, tables: frozenset[int]) -> TimedStep:
        """It needs no operand, so it fills the time in which the engine would wait for those."""
        busy, number = ticks(self.target.speeds.table_load_seconds), len(self.steps)
        step = TimedStep(op, self.frame(op), number, Engine.scalar, busy, self.core, tables=tables)
        self.steps.append(step)
        return step

    def frame(self, op: Instruction) -> Frame:
        """Most locations that are equal are one object, and a missing one is the parent's."""
        key = id(op.location), id(op.parent)
        if key not in self.frames:
            self.frames[key] = call_stack(op)[0]
        return self.frames[key]

    def meets(self, op: Instruction) -> bool:
        if isinstance(op, CoreBarrierOp):
            return len(op.cores) > 1
        return isinstance(op, SendRecvOp) and {op.send_to_rank, op.recv_from_rank} != {self.core}

    def control(self, op: RegionOp, may_overtake: bool) -> list[Node]:
        run_time = self.run_time
        match op:
            case ForOp():
                lower, upper = map(run_time.resolved, op.bounds())
                trips = (upper - lower + op.step - 1) // op.step
                trips = trips if run_time.is_known(trips) else run_time.trips(op)
                if not run_time.is_known(lower):
                    run_time.assume(op, "the scalars in this loop's start are zero; give `scalars`")
                counter = run_time.count(op.index, lower, op.step)
                return [self.loop(counter, trips, op.body, may_overtake)]
            case WhileOp():
                return [self.loop(new_variable(), run_time.trips(op), op.body, may_overtake)]
            case IfOp():
                predicates = run_time.predicates(op, op.condition())
                self.contents.tests.update(predicate.difference for predicate in predicates)
                body, orelse = (self.region(region, may_overtake) for region in op.regions)
                return [TimedBranch(predicates, body, orelse)]
        return self.region(op.regions[0], may_overtake)

    def loop(self, counter: SSAValue, trips: Expr, region: Region, may_overtake: bool) -> TimedLoop:
        outer, inner, first = self.contents, _Contents(), len(self.steps)
        self.contents = inner
        body = self.region(region, may_overtake)
        self.contents = outer
        control = inner.tests | inner.rhythms
        outer.indices |= inner.indices
        outer.rhythms |= control | periods.turning_points(inner.tests, counter)
        outer.tests |= periods.outer_tests(inner.tests, counter, trips)
        outer.runs += inner.runs * (LIKELY_TRIPS if trips.terms else trips.constant)
        beat = period_of({*control, *periods.quotients_in(inner.indices)}, counter)
        beats = math.ceil(LONG_PERIOD / (beat * max(inner.runs, 1)))
        period = math.lcm(beat, period_of(inner.indices, counter))
        period = min(period, beat << (beats - 1).bit_length())
        # A test on an inner counter has come here as its values at the ends of that loop.
        tests = [test for test in inner.tests if test.depends_on(counter)]
        return TimedLoop(counter, trips, body, slice(first, len(self.steps)), period, tests)
