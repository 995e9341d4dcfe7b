"""A program's place in the launch grid."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from nki_dialect.ops.control import ScopeKind
from nki_dialect.rulebook import language
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording import scopes
from nki_dialect.tracer.recording.objections import uses
from nki_dialect.tracer.recording.recorder import active
from nki_dialect.tracer.recording.sites import error_here
from nki_frontend.api.ranges import affine_range


def _grid() -> tuple[int, ...]:
    recorder = active()
    recorder.asks_for_grid = True
    return recorder.grid


def _axis(axis: object) -> int:
    """A kernel without a grid is one program along axis 0."""
    number, rank = arguments.integer(axis, "an axis"), max(program_ndim(), 1)
    if not 0 <= number < rank:
        message = f"the launch grid has axes 0 to {rank - 1}, found {number}"
        raise error_here(message, rule=language.GRID_AXIS)
    return number


def _axes(given: int | Sequence[int]) -> tuple[int, ...]:
    axes = sorted(map(_axis, given if isinstance(given, Sequence) else [given]))
    if len(set(axes)) < len(axes):
        raise error_here(f"each axis of the launch grid may be named once, found {given}")
    return tuple(axes)


def program_ndim() -> int:
    """How many axes the launch grid has: 0 if the kernel was launched without one."""
    return len(_grid())


def program_id(axis: int = 0) -> int:
    """This program's index along an axis of the grid."""
    return (active().program or (0,))[_axis(axis)]


def num_programs(axes: int | Sequence[int] | None = None) -> int:
    """How many programs lie along the axes, or in the whole grid."""
    grid = _grid() or (1,)
    return math.prod(grid if axes is None else (grid[axis] for axis in _axes(axes)))


class sync_program:
    """Marks work that is the same in all programs along `axes`, which are by default all.

    In a `with` statement, every program runs the block. In a `for` statement, it counts through
    the programs along those axes.
    """

    def __init__(self, axes: int | Sequence[int] | None = None) -> None:
        uses("nki.language.sync_program")
        self._count, self._axes = num_programs(axes), () if axes is None else _axes(axes)
        if axes is not None and not self._axes:
            raise error_here("sync_program: `axes` must name at least one axis")

    def __iter__(self) -> Iterator[int]:
        return iter(affine_range(self._count))

    def __enter__(self) -> None:
        self._block = scopes.scope(ScopeKind.SYNC, axes=self._axes)
        self._block.__enter__()

    def __exit__(self, *error: Any) -> bool | None:
        return self._block.__exit__(*error)
