"""Reads the patterns of `TensorView.rearrange`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from nki_frontend.nkilib.checks import at_least
from nki_frontend.nkilib.kernel_assert import failure, kernel_assert

Pattern: TypeAlias = Sequence[str | Sequence[str]]
"""For each dimension, its name or the names of its factors, outermost first."""


class Plan(NamedTuple):
    splits: list[list[int]]
    """The factors of each source dimension."""
    order: list[int]
    """The permutation of all the factors."""
    merges: list[int]
    """How many factors each result dimension takes."""


def plan(shape: Sequence[int], src: Pattern, dst: Pattern, fixed: Mapping[str, int]) -> Plan:
    sources, results = _groups(src), _groups(dst)
    before = [name for group in sources for name in group]
    after = [name for group in results for name in group]
    kernel_assert(
        len(sources) == len(shape),
        f"rearrange: the source pattern must have {len(shape)} dimensions, found {src}",
    )
    kernel_assert(
        len(set(before)) == len(before) and sorted(before) == sorted(after),
        f"rearrange: both patterns must have the same names, once each, found {src} and {dst}",
    )
    for name in fixed:
        kernel_assert(name in before, f"rearrange: `fixed_sizes` has the unknown name {name!r}")
    return Plan(
        [_factors(size, group, fixed) for size, group in zip(shape, sources, strict=True)],
        [before.index(name) for name in after],
        [len(group) for group in results],
    )


def _groups(pattern: object) -> list[Sequence[str]]:
    if isinstance(pattern, tuple | list):
        groups = [item if isinstance(item, tuple | list) else [item] for item in pattern]
        if all(group and all(isinstance(name, str) for name in group) for group in groups):
            return list(groups)
    raise failure(f"rearrange: expected a tuple of names and tuples of names, found {pattern!r}")


def _factors(size: int, names: Sequence[str], fixed: Mapping[str, int]) -> list[int]:
    known = {n: at_least(1, fixed[n], f"the size of {n!r}") for n in names if n in fixed}
    kernel_assert(
        len(names) - len(known) <= 1,
        f"rearrange: `fixed_sizes` must give all but one of {tuple(names)}",
    )
    factors = [known.get(name, size // math.prod(known.values())) for name in names]
    kernel_assert(
        math.prod(factors) == size,
        f"rearrange: the sizes {known} do not fit a dimension of {size}",
    )
    return factors
