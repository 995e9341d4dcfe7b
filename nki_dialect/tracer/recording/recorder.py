"""The tracing context: what the kernel's calls are recorded in."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from numpy.typing import NDArray

from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Code, Frame, KernelError, Note, RuleError
from nki_dialect.enums import Comparison
from nki_dialect.ir.optimizations import Optimization
from nki_dialect.ir.types import TensorType
from nki_dialect.ops.control import ScopeKind
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support import limits
from nki_dialect.support.progress import begin_phase
from nki_dialect.tracer.recording.loop_watch import LoopWatch
from nki_dialect.tracer.recording.nesting import Nesting
from nki_dialect.tracer.recording.orders import Orders
from nki_dialect.tracer.recording.records import (
    Boundary,
    LoopKind,
    Member,
    Record,
    Scope,
    Storage,
    Template,
    Value,
)
from nki_dialect.tracer.recording.reporting import surviving
from nki_dialect.tracer.recording.sites import ROOT_FRAME, Site, Sites, current_stack, error_here
from nki_dialect.tracer.recording.symbols import Span

T = TypeVar("T")
Accumulator = tuple[Storage, int, int]
"""A tile, with the partition and the offset at which matmuls write it."""

_COMPARISONS_KEPT = 16

ACTIVE: ContextVar[Recorder | None] = ContextVar("nki_recorder", default=None)


def active() -> Recorder:
    """The recorder of the kernel that this thread is tracing."""
    recorder = ACTIVE.get()
    if recorder is None:
        message = "this call belongs in a kernel: run one with nki.simulate, or with its .trace"
        raise error_here(message, Code.ILLEGAL_SCOPE, KernelError)
    return recorder


class Recorder:
    NESTING = Nesting

    def __init__(
        self, target: Target, grid: tuple[int, ...] = (), *, unroll_plain_loops: bool = False
    ) -> None:
        self.target = target
        self.grid = grid
        self.program: tuple[int, ...] = ()
        """Which point of the launch grid is being traced."""
        self.asks_for_grid = False
        self.shared: dict[Hashable, Storage] = {}
        self.shared_counts: Counter[Site] = Counter()
        self.result_stacks: Sequence[Sequence[Frame]] = ()
        """Where the programs allocate private HBM that they return, and so share after all."""
        self.sites = Sites()
        self.nesting = self.NESTING(self, self.sites.of(()), unroll_plain_loops)
        self.root = self.nesting.scope
        self.templates: dict[Hashable, Template] = {}
        self.escaped: list[Storage] = []
        self.first_users: set[Scope] = set()
        """The scopes that allocated a lazy tile which then escaped."""
        self.spans: list[Span] = []
        """The open ones, if iterations are being skipped."""
        self.shortest_span = 2
        """That is worth trying."""
        self.members: list[Member] = []
        self.immutable: set[Storage] = set()
        self.is_classic = False
        self.is_repeatable = True
        """Not if it has read what no fingerprint covers: an annotation's text, a file or a tile."""
        self.ignores_addresses = False
        """Whether classic tiles with a direct allocation are placed automatically."""
        self.names_its_target = False
        """Whether the launch chose its chip, and so outranks the kernels that it calls."""
        self.disabled: frozenset[Optimization] = frozenset()
        self.flags: frozenset[str] = frozenset()
        """The vendor's `experimental_flags` that hold for what is being traced."""
        self.latest: tuple[Record, type[Instruction], Mapping[str, Any]] | None = None
        """The last instruction, with what it was recorded from."""
        self.masked_result: tuple[object, object, object] = None, None, None
        """The last one in a current kernel: its view, its classic form, and `latest` then."""
        self.has_blocks = False
        """Whether a current kernel has called `par_dim`."""
        self.orders = Orders()
        self.is_dead = False
        """Whether a false predicate guards what is being traced."""
        self.comparisons: list[tuple[int, Comparison]] = []
        """The latest run of comparisons of loop indices, each as its left side less its right."""
        self._compared_at = self.root, 0
        self.accumulations: dict[Accumulator, int] = {}
        self.visits: Counter[tuple[Scope, Site]] = Counter()
        self.first_values: dict[Hashable, tuple[int, ...]] = {}
        """The classic addresses that a loop's first iteration has settled."""
        self.tests_of_presence: set[Hashable] = set()
        """The truth tests that are known to ask only whether there is a tensor."""
        self.latest_row: object = None
        """What iterating over a tensor last gave."""
        self.loop_watch = LoopWatch()
        self.open_scopes: list[ScopeKind] = []
        self.open_blocks: list[AbstractContextManager[None]] = []
        """Those that directives have opened. A directive itself may serve many threads."""
        self.unfinished: list[KernelError] = []
        """What to raise for each run-time loop or profiler region that has not reached its end."""
        self.while_loops: list[Any] = []
        """The run-time loops that a classic `while` is driving, innermost last."""
        self.region_closers: list[Callable[[], None]] = []
        """One for each profiler region that is open."""
        self.next_serial = itertools.count(1).__next__
        self.meter, self.most_records = begin_phase("tracing"), limits.TRACED.value()
        self.peek: Callable[[Value], NDArray[Any]] | None = None
        """Gives a tensor's values at this point of the kernel, if the launch has data."""

    def run(self, kernel: Callable[[], T]) -> T:
        """Call the kernel with this recorder active."""
        self.sites.root = sys._getframe()
        self.nesting.watch = self.loop_watch if self.is_classic else None
        tokens = ACTIVE.set(self), ROOT_FRAME.set(self.sites.root)
        try:
            result = kernel()
            if self.unfinished:
                raise self.unfinished[-1]
            return result
        finally:
            ACTIVE.reset(tokens[0])
            ROOT_FRAME.reset(tokens[1])
            self.sites.root = None

    def release(self) -> None:
        self.root.release()
        self.loop_watch.release()
        self.latest_row, self.masked_result = None, (None, None, None)
        self.first_users.clear()
        for table in (self.escaped, self.accumulations, self.visits, self.first_values):
            table.clear()

    def arrive(self, depth: int = 1) -> Site:
        """Move to the call that is `depth` frames above the caller."""
        site = self.sites.at(sys._getframe(depth + 1))
        self.nesting.arrive(site)
        return site

    def iterations(
        self,
        header: Site,
        values: range,
        base: int,
        kind: LoopKind | None,
        item: type[int],
        frame: FrameType | None,
    ) -> Iterator[int]:
        """Drive the loop over `base` plus each value, as an `item`.

        `frame` is that of a `for` statement which may skip some.
        """
        assert kind is not None
        nesting = self.nesting
        for position, value in enumerate(values):
            nesting.begin_iteration(header, kind, is_first=not position)
            nesting.note_index(value, values.stop)
            yield item(value)

    def count_matmul(self, accumulator: Accumulator, adds: bool) -> int:
        """How many have now added to it in a row."""
        count = self.accumulations.get(accumulator, 0) + 1 if adds else 0
        self.accumulations[accumulator] = count
        return count

    def note_comparison(self, difference: int, comparison: Comparison) -> None:
        here = self.nesting.scope, len(self.nesting.scope.items)
        if here != self._compared_at or len(self.comparisons) == _COMPARISONS_KEPT:
            self._compared_at, self.comparisons = here, []
        self.comparisons.append((difference, comparison))

    def template(self, key: Hashable, make: Callable[[], Template]) -> Template:
        if key not in self.templates:
            self.templates[key] = make()
        return self.templates[key]

    def new_storage(self, tile: TensorType, site: Site) -> Storage:
        scope = self.nesting.scope
        scope.next_name = name = scope.next_name + 1
        return Storage(tile, site, self.next_serial(), scope, name)

    def add(self, record: Record) -> None:
        """Add a record, after `arrive`."""
        for value in record.operands:
            if value.storage.home.owner is not self or value.shifts:
                self.use(record.operands)
                break
        self.nesting.scope.items.append(record)
        meter = self.meter
        meter.done += 1
        if meter.done > self.most_records:
            raise self.too_long(record.site)

    @staticmethod
    def too_long(site: Site) -> KernelError:
        return limits.TRACED.exceeded("the trace is too long").at(site.stack)

    def region(self, head: Record, boundary: Boundary) -> AbstractContextManager[None]:
        """Open a region, after `arrive`."""
        self.use(head.operands)
        return self.nesting.region(head, boundary)

    def use(self, values: Sequence[Value]) -> None:
        for value in values:
            if value.storage.home.owner is not self:
                self._escape(value.storage)
            if value.shifts:
                self.use([shift.scalar for shift in value.shifts])

    def _escape(self, storage: Storage) -> None:
        """Move the storage's home out to the innermost scope that is still open."""
        scope, anchor = storage.home, None
        while scope.owner is not self:
            if scope.parent is None or self._confines(scope, storage):
                raise self._escape_error(storage, scope.boundary)
            scope, anchor = scope.parent, scope.part_of
        if storage.anchor is None:
            self.escaped.append(storage)
            if storage.is_lazy:
                self.first_users.add(storage.home)
        storage.home, storage.anchor = scope, anchor

    @staticmethod
    def _confines(scope: Scope, storage: Storage) -> bool:
        if scope.boundary is Boundary.TILES:
            return storage.type.space.on_chip and not storage.is_lazy
        return scope.boundary is not Boundary.NONE and not storage.is_lazy

    @staticmethod
    def _escape_error(storage: Storage, boundary: Boundary) -> KernelError:
        name = storage.variable
        problem = RuleError(
            f"{f'`{name}`' if name else 'a value'} is used outside {boundary.value}",
            Code.ILLEGAL_SCOPE,
        )
        notes = [Note(file, line, "it was made here") for file, line, _ in storage.site.stack[:1]]
        return problem.at(current_stack(), notes)


def is_dead() -> bool:
    """Whether what is being traced can never run."""
    recorder = ACTIVE.get()
    return recorder is not None and recorder.is_dead


def out_of_bounds(message: str) -> None:
    """Refuse an access, unless it can never run."""
    if not is_dead():
        raise error_here(message, Code.OUT_OF_BOUNDS)


def slice_out_of_bounds(message: str) -> None:
    """A check goes on from this, except in a classic kernel, where a mask may yet excuse it."""
    recorder = ACTIVE.get()
    with surviving() if recorder and not recorder.is_classic else nullcontext():
        out_of_bounds(message)
