"""Groups records by the loops and regions that they were made in.

A Python loop needs no hook. Its extent is in the bytecode, and a record that stands no later in
the code than the one before it begins a new iteration. If the variable of a loop further out has
changed by then, the iteration is that loop's. The range functions add exact boundaries, an axis
and directives. The grouping decides only how far a trace folds: the records keep their order
whatever it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from nki_dialect.enums import Axis
from nki_dialect.tracer.bytecode.statements import loop_variable
from nki_dialect.tracer.recording.loop_watch import LoopWatch
from nki_dialect.tracer.recording.records import Boundary, Loop, LoopKind, Record, Region, Scope
from nki_dialect.tracer.recording.sites import LoopId, Site, frame_of
from nki_dialect.tracer.recording.symbols import index

_UNROLLED, _SEQUENTIAL = LoopKind(None), LoopKind(Axis.SEQUENTIAL)


@dataclass(slots=True)
class _Level:
    """A loop that is being executed."""

    id: LoopId
    loop: Loop | None
    """None if the loop is unrolled without a trace."""
    outside: Scope
    is_plain: bool
    nest: tuple[LoopId, ...] | None = None
    """The loops of a site for which this level is the innermost."""
    frame: FrameType | None = None
    """The frame that runs a plain loop, if that has a variable."""
    variable: str = ""
    value: object = None
    """What the variable was when the iteration began."""


class Nesting:
    def __init__(self, owner: object, start: Site, unroll_plain_loops: bool) -> None:
        self.owner = owner
        self.scope = Scope(owner, boundary=Boundary.KERNEL)
        """Where the next record goes."""
        self.site = start
        self.unrolls_plain_loops = unroll_plain_loops
        self.watch: LoopWatch | None = None
        self._levels: list[_Level] = []
        self._outer_loops: tuple[LoopId, ...] = ()
        """The loops round the innermost region, which cannot advance while it is open."""
        self._locals: dict[FrameType, Mapping[str, object]] = {}
        """Those that one move has read. Before Python 3.13, each read copies them all."""

    def arrive(self, site: Site) -> Scope:
        """The scope for a record made at `site`."""
        previous = self.site
        if site.loops is not previous.loops or site.order <= previous.order:
            self._move(site)
        self.site = site
        return self.scope

    def begin_iteration(self, header: Site, kind: LoopKind, is_first: bool) -> None:
        self._move(header, kind, is_first)
        self.site = header

    def note_index(self, value: int, stop: int) -> None:
        """Say what a range function yields in the iteration that has just begun."""
        if self._levels and (loop := self._levels[-1].loop) is not None:
            self.scope.index, loop.stop = value, stop

    def iteration_of(self, loop: LoopId) -> Scope | None:
        """The current one, if the loop has begun."""
        for level in self._levels:
            if level.id is loop and level.loop is not None:
                return level.loop.iterations[-1]
        return None

    @contextmanager
    def region(self, head: Record, boundary: Boundary) -> Iterator[None]:
        """Open a region in the current scope."""
        outside = self.scope, self.site, self._levels, self._outer_loops
        region = Region(head)
        self.scope.items.append(region)
        self.scope = region.body = Scope(self.owner, self.scope, region, boundary)
        self._levels, self._outer_loops = [], self._outer_loops + head.site.loops
        try:
            yield
        finally:
            self.leave_loops()
            region.body.owner = None
            self.scope, self.site, self._levels, self._outer_loops = outside

    def _move(self, site: Site, kind: LoopKind | None = None, restarts: bool = False) -> None:
        loops, levels = site.loops, self._levels
        if levels and levels[-1].nest is loops and not restarts:
            if site.order <= self.site.order:
                self._advance()
                self._locals.clear()
            return
        if self._outer_loops:
            loops = tuple(loop for loop in loops if loop not in self._outer_loops)
        shared, most = 0, min(len(levels), len(loops) - restarts)
        while shared < most and levels[shared].id is loops[shared]:
            shared += 1
        self.leave_loops(shared)
        if shared and site.order <= self.site.order:
            self._advance()
        for loop in loops[shared:]:
            self._enter_loop(loop, kind if loop is loops[-1] else None)
        if levels:
            levels[-1].nest = site.loops
        self._locals.clear()

    def _read_variable(self, level: _Level) -> object:
        if (frame := level.frame) is None:
            return None
        if frame not in self._locals:
            self._locals[frame] = frame.f_locals
        return self._locals[frame].get(level.variable)

    def _advance(self) -> None:
        """Begin an iteration of the innermost loop, or of a plain one whose variable has moved."""
        levels = self._levels
        moved = depth = len(levels) - 1
        while depth and levels[depth].is_plain and levels[depth - 1].is_plain:
            depth -= 1
            if self._read_variable(levels[depth]) is not levels[depth].value:
                moved = depth
        if inner := levels[moved + 1 :]:
            self.leave_loops(moved + 1)
        self._next_iteration(levels[moved])
        for level in inner:
            self._enter_loop(level.id, None)
            levels[-1].nest = level.nest

    def _enter_loop(self, loop_id: LoopId, declared: LoopKind | None) -> None:
        kind, loop = declared or (_UNROLLED if self.unrolls_plain_loops else _SEQUENTIAL), None
        if kind.axis is not None:
            in_plain_loop = bool(self._levels) and self._levels[-1].is_plain
            loop = Loop(loop_id, kind, may_be_a_nest=in_plain_loop and declared is None)
            self.scope.items.append(loop)
        level = _Level(loop_id, loop, self.scope, is_plain=declared is None)
        code, start, is_users = loop_id.header
        if level.is_plain and loop and is_users and (variable := loop_variable(code, start)):
            level.variable, level.frame = variable, frame_of(loop_id)
        self._levels.append(level)
        self._next_iteration(level)

    def _next_iteration(self, level: _Level) -> None:
        if level.loop is not None:
            if level.loop.iterations:
                self.scope.owner = None
            self.scope = Scope(self.owner, level.outside, level.loop)
            if level.frame is not None:
                level.value = value = self._read_variable(level)
                if isinstance(value, int):
                    self.scope.index = value if type(value) is int else index(value)
            level.loop.iterations.append(self.scope)
            if self.watch is not None and not level.loop.kind.is_static:
                self.watch.begin_iteration(level.loop, is_declared=not level.is_plain)

    def leave_loops(self, depth: int = 0) -> None:
        while len(self._levels) > depth:
            level = self._levels.pop()
            if level.loop is not None:
                self.scope.owner = None
                self.scope = level.outside
