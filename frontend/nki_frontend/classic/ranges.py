"""The classic range functions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nki_frontend.api import ranges
from nki_frontend.api.ranges import Directives


def affine_range(
    *bounds: int, directives: Directives = None, name: str = "", precise_schedule: bool = False
) -> Iterable[Any]:
    """A `range` of independent iterations. `precise_schedule` steers only the vendor's compiler."""
    return ranges.affine_range(*bounds, directives=directives, name=name)


def sequential_range(
    *bounds: int, directives: Directives = None, name: str = "", precise_schedule: bool = False
) -> Iterable[Any]:
    """A `range` whose iterations may depend on each other."""
    return ranges.sequential_range(*bounds, directives=directives, name=name)
