"""Runs a loop as a series of spans, each for as long as its first iteration can stand for it.

    for k in range(64):                         k = 0       `k > 0` ends the span at once
        nc_matmul(..., accumulate=k > 0)        k = 1 + t   for t < 63

Invariant: after a span, the kernel and the recorder are as all its iterations would leave them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import FrameType
from typing import NamedTuple, TypeAlias, TypeVar, cast

from nki_dialect.chip.targets import Target
from nki_dialect.tracer.bytecode.code import STORES, Bytecode
from nki_dialect.tracer.bytecode.liveness import live_after
from nki_dialect.tracer.bytecode.statements import loop_at, loop_variable
from nki_dialect.tracer.recording.nesting import Nesting
from nki_dialect.tracer.recording.recorder import Accumulator, Recorder
from nki_dialect.tracer.recording.records import LoopKind, Member, Scope, Storage
from nki_dialect.tracer.recording.sites import Site
from nki_dialect.tracer.recording.symbols import Abandoned, Span, Symbol, form_of, symbol
from nki_dialect.tracer.skipping.attempt import LOG
from nki_dialect.tracer.skipping.state import State, Stateful

T = TypeVar("T")

_TRIES = 4
"""After so many spans of one iteration in a row, a loop tries ever more rarely."""
_TOKENS_FOR_A_RECORD = 100
"""Of a state. A span that saves less time than comparing those takes is no success either."""
_SHORT_LOOP, _LONG_LOOP, _LONG_TRACE = 4, 12, 1000
"""Objects take long to compare. Then only a long loop pays, or a short one in a long trace."""


_Watched: TypeAlias = dict[int, tuple[Stateful, State]]


def _has_changed(watched: _Watched) -> bool:
    return any(State(holder) != state for holder, state in watched.values())


class _Variables(NamedTuple):
    carried: tuple[str, ...]
    """Those that an iteration, or what follows it, may read before they are assigned."""
    outlive: bool
    """Whether another one is assigned in the loop, and read after it."""


@lru_cache(maxsize=1024)
def _variables_of(code: Bytecode, header: int) -> _Variables:
    carried = live_after(code, header + 1, False) - {code[header + 1].argval}
    assigned = {code[p].argval for p in loop_at(code, header) if code[p].opname in STORES}
    carried |= assigned.intersection(code.code.co_freevars)
    outliving = assigned & live_after(code, header, False) - carried
    return _Variables(tuple(carried), bool(outliving))


class _Sum(NamedTuple):
    """A matmul, with the count of its accumulator before it and its own."""

    accumulator: Accumulator
    before: int
    number: Symbol


@dataclass(slots=True)
class _Trial:
    """An iteration that is being run for a span, with how things stood when it began."""

    span: Span
    header: Site
    is_plain: bool
    state: State
    scope_before: Scope | None
    comparisons: list[object]
    records: int
    sums: int
    watched: _Watched = field(default_factory=dict)
    first_site: Site | None = None
    scope: Scope | None = None
    """The one that the first record went to."""


class _WatchedNesting(Nesting):
    """Sees how the iterations of a plain loop are told apart, which goes by their records."""

    def __init__(self, owner: object, start: Site, unroll_plain_loops: bool) -> None:
        super().__init__(owner, start, unroll_plain_loops)
        self.waiting: list[_Trial] = []
        """Those that have recorded nothing yet."""
        self.ended: list[Scope] = []
        """Those of spans, which must take no more records."""

    def arrive(self, site: Site) -> Scope:
        super().arrive(site)
        if self.waiting or self.ended:
            self._note_arrival(site)
        return self.scope

    def begin_iteration(self, header: Site, kind: LoopKind, is_first: bool) -> None:
        super().begin_iteration(header, kind, is_first)
        self._note_arrival(header)

    def _note_arrival(self, site: Site) -> None:
        for trial in self.waiting:
            trial.first_site, trial.scope = site, self.iteration_of(trial.header.loops[-1])
        if any(scope.owner for scope in self.ended):
            raise Abandoned("what follows a span is taken for a part of its last iteration")
        self.waiting, self.ended = [], []


class SkippingRecorder(Recorder):
    NESTING = _WatchedNesting
    nesting: _WatchedNesting

    def __init__(self, target: Target, grid: tuple[int, ...], *, unroll_plain_loops: bool) -> None:
        super().__init__(target, grid, unroll_plain_loops=unroll_plain_loops)
        self.arguments: Sequence[object] = ()
        """The kernel's tensors, which it may reach through objects that cannot change."""
        self._trials: list[_Trial] = []
        self._misses: Counter[Site] = Counter()
        self._sums: list[_Sum] = []
        self._fixed: _Watched = {}

    def run(self, kernel: Callable[[], T]) -> T:
        result = super().run(kernel)
        if _has_changed(self._fixed):
            raise Abandoned("blocks that were made together have been treated differently")
        return result

    def iterations(
        self,
        header: Site,
        values: range,
        base: int,
        kind: LoopKind | None,
        item: type[int],
        frame: FrameType | None,
    ) -> Iterator[int]:
        code, position, _ = header.calls[-1]
        if kind is None:
            is_kept = loop_variable(code, position) and not self.nesting.unrolls_plain_loops
            frame = frame if is_kept else None
        elif kind.is_static:
            frame = None
        variables, done = _variables_of(code, position), 0
        while done < len(values):
            left, trial = len(values) - done - variables.outlive, None
            if (
                frame is not None
                and left >= self.shortest_span
                and self._is_worth_trying(header, left)
            ):
                trial = self._begin(header, left, kind is None, self._state(frame, variables))
            value = base + (
                symbol(values[done], {trial.span: values.step}) if trial else values[done]
            )
            if kind is not None:
                self.nesting.begin_iteration(header, kind, is_first=not done)
                self.nesting.note_index(value, values.stop)
            try:
                yield item(value) if type(value) is int else symbol(*form_of(value), item)
            except GeneratorExit:  # as after `break`
                if trial is not None:
                    trial.span.count = 1
                    self._leave(trial)
                raise
            if trial is None or frame is None:
                done += 1
                continue
            if self._state(frame, variables) != trial.state:
                trial.span.count = 1
            elif trial.is_plain and 1 < trial.span.count < left:
                trial.span.count -= 1  # the records of the odd one may join the one before
            done += self._end(trial)

    def expect_objects(self) -> None:
        """The kernel has classes of its own."""
        self.shortest_span = _SHORT_LOOP

    def _is_worth_trying(self, header: Site, left: int) -> bool:
        if self.shortest_span > 2 and left < _LONG_LOOP and self.meter.done < _LONG_TRACE:
            return False
        misses = self._misses[header] = self._misses[header] + 1
        return misses <= _TRIES or misses.bit_count() == 1

    def _state(self, frame: FrameType, variables: _Variables) -> State:
        """With the recorder's own, but for its records and what is worked out for a span."""
        values, masked = frame.f_locals, self.masked_result
        tables = self.first_values, self.unfinished, self.while_loops, self.region_closers
        return State(
            *[(values[name],) if name in values else () for name in variables.carried],
            *self.arguments,
            *map(len, (*tables, self.open_scopes, self.open_blocks, self.immutable)),
            *(self.shared_counts.total(), self.has_blocks, masked[0], masked[2] is self.latest),
        )

    def _begin(self, header: Site, count: int, is_plain: bool, state: State) -> _Trial:
        span, scope = Span(count, self.next_serial()), self.nesting.iteration_of(header.loops[-1])
        counts = self.meter.done, len(self._sums)
        trial = _Trial(span, header, is_plain, state, scope, [*self.comparisons[-1:]], *counts)
        self._trials.append(trial)
        self.spans.append(span)
        self.nesting.waiting.append(trial)
        return trial

    def watch(self, holder: Stateful, serial: int, is_shared: bool) -> None:
        """It is about to be used, and no variable leads to it.

        If it is shared by the tiles of a span that has ended, it may never change again.
        """
        if is_shared and id(holder) not in self._fixed:
            self._fixed[id(holder)] = holder, State(holder)
        for trial in self._trials:
            if serial < trial.span.serial and id(holder) not in trial.watched:
                trial.watched[id(holder)] = holder, State(holder)

    def _end(self, trial: _Trial) -> int:
        """Make the iteration stand for as many as it can, and say how many those are."""
        span = trial.span
        if _has_changed(trial.watched) or not self._is_one_scope(trial):
            span.count = 1
        if span.count > 1:
            self._carry_sums(span, self._sums[trial.sums :])
        self._leave(trial)
        LOG.debug("span of %d at %s", span.count, trial.header.stack[:1])
        if span.count == 1:
            return 1
        saved = (self.meter.done - trial.records + 1) * (span.count - 1)
        if span.count >= self.shortest_span and saved * _TOKENS_FOR_A_RECORD >= len(trial.state):
            self._misses[trial.header] = 0
        if trial.scope is not None:
            trial.scope.span = span
            self.nesting.ended.append(trial.scope)
        if list(map(id, self.comparisons[-1:])) != list(map(id, trial.comparisons)):
            self.comparisons = [(symbol(0, {span: 1}), self.comparisons[-1][1])]  # of no more use
        self.meter.done += (self.meter.done - trial.records) * (span.count - 1)
        if self.meter.done > self.most_records:
            raise self.too_long(trial.header)
        return span.count

    def _leave(self, trial: _Trial) -> None:
        trial.span.is_open = False
        self.spans.remove(trial.span)
        self._trials = [other for other in self._trials if other is not trial]
        self.nesting.waiting = [other for other in self.nesting.waiting if other is not trial]
        if not self._trials:
            self._sums.clear()

    def _is_one_scope(self, trial: _Trial) -> bool:
        """Whether the iteration has a scope to itself, as the next one would, or no records."""
        if trial.first_site is None:
            return True
        scope = self.nesting.iteration_of(trial.header.loops[-1])
        is_its_own = scope is trial.scope is not trial.scope_before and scope is not None
        return is_its_own and trial.first_site.order <= self.nesting.site.order

    def count_matmul(self, accumulator: Accumulator, adds: bool) -> int:
        if accumulator[0].is_lazy and adds:
            raise Abandoned("a matmul is told to add to a block")
        before = self.accumulations.get(accumulator, 0)
        count = super().count_matmul(accumulator, adds)
        if not self._trials:
            return count
        self._sums.append(_Sum(accumulator, before, moving := Symbol(count, {})))
        return cast(int, moving)

    def _carry_sums(self, span: Span, sums: list[_Sum]) -> None:
        """Induction variables: a count that no matmul resets grows alike in each iteration."""
        chains: dict[Accumulator, list[_Sum]] = {}
        for one in sums:
            if one.accumulator[0].serial < span.serial:
                chains.setdefault(one.accumulator, []).append(one)
        growths = {key: self.accumulations[key] - chain[0].before for key, chain in chains.items()}
        growing = [
            key for key, chain in chains.items() if growths[key] and chain[0].number.at_first
        ]
        if not all(one.number.at_first for key in growing for one in chains[key]):
            span.count = 1
        for key in growing:
            self.accumulations[key] += growths[key] * (span.count - 1)
            for one in chains[key]:
                one.number.slopes[span] = growths[key]

    def _escape(self, storage: Storage) -> None:
        tile = storage.tile if isinstance(storage, Member) else storage
        scope: Scope | None = tile.home
        if tile.home.owner is not self:
            super()._escape(tile)
        while scope is not None and scope is not tile.home:
            if scope.span is not None:
                tile.spans = (scope.span, *tile.spans)
            scope = scope.parent
        storage.anchor = tile.anchor
