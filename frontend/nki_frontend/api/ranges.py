"""The range functions. They differ only in the axis that they give their loop.

`name` is what the IR calls the index.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from xdsl.ir import Attribute

from nki_dialect.diagnostics import Code, KernelError
from nki_dialect.enums import Axis
from nki_dialect.ops.directives import check_directives
from nki_dialect.rulebook import control
from nki_dialect.tracer import arguments
from nki_dialect.tracer.bytecode.statements import drives_only_a_for
from nki_dialect.tracer.calls import loaded
from nki_dialect.tracer.recording import scopes
from nki_dialect.tracer.recording.objections import object_here
from nki_dialect.tracer.recording.ranges import LoopRange, static_kind
from nki_dialect.tracer.recording.recorder import active
from nki_dialect.tracer.recording.records import LoopKind
from nki_dialect.tracer.recording.sites import Site, error_here, is_users, locating
from nki_dialect.tracer.recording.traced_once import Block, traced_once
from nki_dialect.tracer.values.scalars import NkiScalar
from nki_frontend.api.directives import Directive

Directives: TypeAlias = Directive | Sequence[Directive] | None
Bound: TypeAlias = int | NkiScalar


def affine_range(
    start: Bound,
    stop: Bound | None = None,
    step: int = 1,
    *,
    directives: Directives = None,
    name: str = "",
) -> Iterable[Any]:
    """A `range` whose iterations the author holds to be independent."""
    return _loop(Axis.AFFINE, start, stop, step, directives, name)


def sequential_range(
    start: Bound,
    stop: Bound | None = None,
    step: int = 1,
    *,
    directives: Directives = None,
    name: str = "",
) -> Iterable[Any]:
    """A `range` whose iterations may depend on each other. A plain `range` means the same."""
    return _loop(Axis.SEQUENTIAL, start, stop, step, directives, name)


def dynamic_range(
    start: Bound,
    stop: Bound | None = None,
    step: int = 1,
    *,
    directives: Directives = None,
    name: str = "",
) -> Iterable[Any]:
    """A loop that runs on the chip. Its body is traced once, with an `NkiScalar` for the index."""
    return _loop(Axis.DYNAMIC, start, stop, step, directives, name)


def static_range(
    start: int, stop: int | None = None, step: int = 1, *, directives: Directives = None
) -> Iterable[Any]:
    """A `range` that is unrolled, and leaves no loop in the IR."""
    if directives:
        raise error_here("static_range leaves no loop that could take a directive")
    return _loop(None, start, stop, step, None)


def _loop(
    axis: Axis | None,
    start: Bound,
    stop: Bound | None,
    step: int,
    directives: Directives,
    name: str = "",
) -> Iterable[Any]:
    lower, upper = (0, loaded(start)) if stop is None else (loaded(start), loaded(stop))
    at_run_time = isinstance(lower, NkiScalar) or isinstance(upper, NkiScalar)
    if axis is Axis.DYNAMIC or (axis is not None and at_run_time):
        if axis is not Axis.DYNAMIC:
            object_here(control.STATIC_BOUNDS, "a bound of this range is a run-time value")
        return _RunTimeRange(lower, upper, step, directives, arguments.label(name))
    first, end, step = (arguments.offset(n, "a loop's bound") for n in (lower, upper, step))
    if step == 0:
        raise error_here("a loop's step cannot be zero")
    if axis is None:
        return LoopRange(first, end, step, static_kind())
    return LoopRange(
        first, end, step, LoopKind(axis, _attributes(directives), arguments.label(name))
    )


def _attributes(directives: Directives) -> tuple[Attribute, ...]:
    if directives is None:
        return ()
    given: Sequence[Any] = directives if isinstance(directives, list | tuple) else [directives]
    for directive in given:
        if not isinstance(directive, Directive):
            raise error_here(f"Unsupported directive {directive!r}")
    attributes = tuple(directive.attribute for directive in given)
    with locating("directives"):
        check_directives(attributes)
    return attributes


def positive_step(step: object) -> int:
    number = arguments.integer(step, "a run-time loop's step")
    if number < 1:
        message = f"a run-time loop's step must be positive, found {number}"
        raise error_here(message, rule=control.LOOP_STEP)
    return number


def counted_loop(
    site: Site, lower: Bound, upper: Bound, step: int, directives: Directives, name: str = ""
) -> AbstractContextManager[NkiScalar]:
    bounds = [
        bound if isinstance(bound, NkiScalar) else arguments.integer(bound, "a loop's bound")
        for bound in (lower, upper)
    ]
    return scopes.counting(site, bounds, positive_step(step), _attributes(directives), name)


class _RunTimeRange:
    def __init__(
        self, lower: Bound, upper: Bound, step: int, directives: Directives, name: str
    ) -> None:
        self._arguments = lower, upper, step, directives, name

    def __iter__(self) -> Iterator[NkiScalar]:
        caller = sys._getframe(1)
        calls = reversed(active().sites.at(caller).calls)
        if is_users(caller) and not drives_only_a_for(call[:2] for call in calls):
            raise _misused()
        return self._once()

    def _once(self) -> Iterator[NkiScalar]:
        recorder = active()
        header = recorder.sites.loop_header(sys._getframe(1))
        if header is None:
            raise _misused()
        recorder.nesting.begin_iteration(header, LoopKind(None), is_first=True)
        recorder.unfinished.append(scopes.left_early())
        with counted_loop(header, *self._arguments) as index, traced_once(Block.LOOP):
            yield index
        recorder.unfinished.pop()


def _misused() -> KernelError:
    message = (
        "a run-time range gives one item while it is traced, so it must drive a `for` statement "
        "itself, with no comprehension, `enumerate`, `zip` or the like"
    )
    return error_here(message, Code.ILLEGAL_SCOPE)
