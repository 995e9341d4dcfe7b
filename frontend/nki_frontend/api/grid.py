"""A program's place in the launch grid."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nki_dialect.tracer import arguments
from nki_dialect.tracer.recorder import active
from nki_dialect.tracer.sites import error_here


def _axis(axis: object) -> int:
    """A kernel without a grid is one program along axis 0."""
    number, rank = arguments.integer(axis, "an axis"), max(program_ndim(), 1)
    if not 0 <= number < rank:
        raise error_here(f"the launch grid has axes 0 to {rank - 1}, found {number}")
    return number


def program_ndim() -> int:
    """How many axes the launch grid has: 0 if the kernel was launched without one."""
    return len(active().grid)


def program_id(axis: int = 0) -> int:
    """This program's index along an axis of the grid."""
    return (active().program or (0,))[_axis(axis)]


def num_programs(axes: int | Sequence[int] | None = None) -> int:
    """How many programs lie along the axes, or in the whole grid."""
    grid = active().grid or (1,)
    if axes is None:
        return math.prod(grid)
    return math.prod(grid[_axis(axis)] for axis in (axes if isinstance(axes, Sequence) else [axes]))
