"""The executions of an op, all at once: its iteration domain, enumerated in NumPy arrays.

```mlir
nki.for affine %i = 0 to 3 {
  nki.for affine %j = 0 to %i + 1 {
    nki.memset(...)    // %i: 0 1 1 2 2 2    %j: 0 0 1 0 1 2    time: 0 6 8 12 14 16
```

The invariant is that times are ordered as the executions are. An instruction reads at its time, and
writes a tick later. A loop whose index the caller does not care about is cut short, so the work
follows the number of places that a tensor is touched at, and not how often.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ir.affine import Expr, Predicate
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.ops.instruction import Instruction

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]

MOST_LISTED = 1 << 22
_LONGEST = 1 << 40
"""In ticks. It leaves room for another factor in 64 bits."""
_RUN_TIME_TRIPS = 2


class TooManyError(Exception):
    """An enumeration would take too much memory."""


@dataclass(eq=False, slots=True)
class Level:
    """A loop, one side of a branch, or a scope."""

    op: Operation
    start: int
    index: SSAValue | None = None
    bounds: Sequence[Expr] = ()
    tests: Sequence[Predicate] = ()
    outcome: bool = True
    is_static: bool = True
    """Whether no run-time value has a say in how often the body runs."""
    deciders: Sequence[SSAValue] = ()
    """The values that are looked at first, to tell how often."""
    period: int = 0
    """The ticks from one iteration to the next. Only a loop has any."""
    variables: set[SSAValue] = field(default_factory=set)


Nest = tuple[Level, ...]


class Instances(NamedTuple):
    time: Numbers
    life: Numbers
    """Tells apart the iterations of the loops that lie outside what is looked at."""
    values: dict[SSAValue, Any]
    is_sure: bool = True
    """False if a run-time value may keep them from running."""

    def of(self, index: Expr) -> Numbers:
        return np.broadcast_to(index.evaluate(self.values), self.time.shape)

    def select(self, chosen: Flags | Numbers) -> Instances:
        values = {variable: column[chosen] for variable, column in self.values.items()}
        return Instances(self.time[chosen], self.life[chosen], values, self.is_sure)


def expanded(counts: Numbers) -> tuple[Numbers, Numbers]:
    """Each position as often as its count says, and the number of each repeat."""
    if counts.sum(dtype=np.float64) > MOST_LISTED:
        raise TooManyError
    positions = np.repeat(np.arange(len(counts)), counts)
    return positions, np.arange(len(positions)) - (np.cumsum(counts) - counts)[positions]


class Schedule:
    """Where each op of a function stands among the loops and branches, and when it first runs."""

    def __init__(self, function: FuncOp, taken: Collection[Operation] = ()) -> None:
        """`taken` are branches without an `else` whose conditions are assumed to hold."""
        self.ranges, self.taken = Ranges(), taken
        self.nests: dict[Operation, Nest] = {}
        """In program order."""
        self.starts: dict[Operation, int] = {}
        self.static: set[SSAValue] = set()
        """The indices whose values are known before the run."""
        self._narrowed: dict[Nest, Ranges | None] = {(): self.ranges}
        self.duration = self._block(function.body.block, (), 0) + 1
        if self.duration > _LONGEST:
            raise TooManyError

    def _block(self, block: Block, nest: Nest, time: int) -> int:
        for op in block.ops:
            self.nests[op], self.starts[op] = nest, time
            if isinstance(op, Instruction):
                time += 2
            for number, region in enumerate(op.regions):
                for inner in region.blocks:
                    level, trips = self._level(op, time, outcome=not number)
                    ticks = self._block(inner, (*nest, level), time) - time
                    level.period = max(ticks, 1) if isinstance(op, ForOp | WhileOp) else 0
                    time += (level.period or ticks) * trips
        return time

    def _level(self, op: Operation, start: int, outcome: bool) -> tuple[Level, int]:
        """It also gives the most trips."""
        level = Level(op, start, outcome=outcome)
        if isinstance(op, WhileOp):
            level.is_static, level.deciders = False, [op.condition]
            return level, _RUN_TIME_TRIPS
        if isinstance(op, ForOp):
            level.index, level.bounds = op.index, op.bounds()
            level.variables = variables_of(level.bounds)
            level.is_static, level.deciders = level.variables <= self.static, [*level.variables]
            if not level.is_static:
                return level, _RUN_TIME_TRIPS
            self.static.add(op.index)
            lower, upper = level.bounds
            return level, max(1, -(-self.ranges.of(upper - lower)[1] // op.step))
        if isinstance(op, IfOp) and op not in self.taken:
            if isinstance(condition := op.condition(), SSAValue):
                level.is_static, level.deciders = False, [condition]
            else:
                level.tests = condition
                level.variables = variables_of(test.difference for test in condition)
                level.is_static = level.variables <= self.static
                level.deciders = [*variables_of(test.difference for test in condition[:1])]
        return level, 1

    def ranges_in(self, nest: Nest) -> Ranges | None:
        """Those under the nest's static branches. None if these surely exclude each other."""
        if nest not in self._narrowed:
            ranges, level = self.ranges_in(nest[:-1]), nest[-1]
            if ranges is not None and level.is_static and level.tests:
                ranges = ranges.assuming(_assumed(level))
            self._narrowed[nest] = ranges
        return self._narrowed[nest]


def _assumed(level: Level) -> Sequence[Predicate]:
    if level.outcome:
        return level.tests
    test, *others = level.tests
    return () if others else [Predicate(test.difference, test.comparison.negated)]


def variables_of(expressions: Iterable[Expr]) -> set[SSAValue]:
    return {variable for each in expressions if each.terms for variable in each.variables()}


def positions(nest: Nest, start: int, times: Numbers) -> Iterator[tuple[Level, Numbers, Numbers]]:
    """For executions of an op that starts then: when each level began, and when its iteration."""
    left, shift = times - start, np.zeros_like(times)
    for level in nest:
        entered = level.start + shift
        if level.period:
            shift = shift + left // level.period * level.period
            left = left % level.period
        yield level, entered, level.start + shift


class Domain:
    """The executions of some ops, which all lie in the same `depth` outermost levels.

    Those levels give one life for each value of the indices that matter, and perhaps more. Inside
    them, a loop whose index does not matter runs at most `passes` times, or `once`. So does the
    rest of one, after the last change in the `signs` and in the branches. `runs_anyway` says of
    the values that decide about a run-time region whether it is sure to run in full.
    """

    def __init__(
        self,
        schedule: Schedule,
        ops: Collection[Operation],
        indices: Iterable[SSAValue],
        *,
        signs: Iterable[Expr] = (),
        depth: int = 0,
        passes: int = 1,
        once: Container[SSAValue | None] = (),
        runs_anyway: Callable[[Sequence[SSAValue]], bool] = lambda _: False,
    ) -> None:
        self._schedule, self._depth, self._passes = schedule, depth, passes
        self._once, self._runs_anyway = once, runs_anyway
        inner = {level for op in ops for level in schedule.nests[op][depth:] if level.is_static}
        self._wanted = schedule.static & set(indices)
        self._wanted.update(*(level.variables for level in inner if level.period))
        self._turns: dict[SSAValue | None, int] = {}
        """For an index that is only compared with numbers, the highest of them."""
        for sign in (*signs, *(test.difference for level in inner for test in level.tests)):
            self._note_sign(sign)
        once = np.zeros(1, np.int64)
        self._found: dict[Nest, Instances] = {(): Instances(once, once, {})}

    def _note_sign(self, sign: Expr) -> None:
        variables = variables_of([sign]) & self._schedule.static
        if len(sign.terms) == len(variables) == 1 and (slope := sign.slope(*variables)):
            (index,), turn = variables, -sign.constant // slope
            self._turns[index] = max(turn, self._turns.get(index, turn))
        else:
            self._wanted |= variables

    def _is_needed(self, level: Level) -> bool:
        return level.index in self._wanted or level.index in self._turns

    def instances(self, op: Operation) -> Instances:
        found = self._in(self._schedule.nests[op])
        return found._replace(time=found.time + self._schedule.starts[op])

    def _in(self, nest: Nest) -> Instances:
        if nest not in self._found:
            enter = self._outside if len(nest) <= self._depth else self._inside
            self._found[nest] = enter(self._in(nest[:-1]), nest[-1])
        return self._found[nest]

    def _outside(self, outer: Instances, level: Level) -> Instances:
        if level.tests and level.variables <= outer.values.keys():
            return _guarded(outer, level)
        if level.index is None or not self._is_needed(level):
            return outer
        if level.variables <= outer.values.keys():
            first, trips = _trips(outer, level)
            step = _step(level)
        else:
            low, high = self._schedule.ranges[level.index]
            first, step = np.full_like(outer.time, low), 1
            trips = np.full_like(first, max(0, high + 1 - low))
        parents, numbers = expanded(trips)
        inner = outer.select(parents)
        inner.values[level.index] = first[parents] + numbers * step
        return inner._replace(life=np.arange(len(parents)))

    def _inside(self, outer: Instances, level: Level) -> Instances:
        if not level.is_static:
            outer = outer._replace(is_sure=outer.is_sure and self._runs_anyway(level.deciders))
        if not level.period:
            return _guarded(outer, level) if level.is_static and level.tests else outer
        if level.is_static:
            first, trips = _trips(outer, level)
        else:
            first, trips = outer.time, np.full_like(outer.time, _RUN_TIME_TRIPS)
        passes = 1 if level.index in self._once else self._passes
        if level.index not in self._wanted:
            turn = self._turns.get(level.index)
            before = 0 if turn is None else np.maximum(0, (turn - first) // _step(level) + 1)
            trips = np.minimum(trips, before + passes)
        parents, numbers = expanded(trips)
        inner = outer.select(parents)
        if level.index is not None and self._is_needed(level):
            inner.values[level.index] = first[parents] + numbers * _step(level)
        return inner._replace(time=inner.time + numbers * level.period)


def _step(level: Level) -> int:
    assert isinstance(level.op, ForOp)
    return level.op.step


def _trips(outer: Instances, level: Level) -> tuple[Numbers, Numbers]:
    lower, upper = map(outer.of, level.bounds)
    return lower, np.maximum(0, -((lower - upper) // _step(level)))


def _guarded(outer: Instances, level: Level) -> Instances:
    outcomes = [test.comparison.function(outer.of(test.difference), 0) for test in level.tests]
    return outer.select(np.logical_and.reduce(outcomes) == level.outcome)
