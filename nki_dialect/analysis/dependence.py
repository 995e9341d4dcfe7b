"""Whether two strided accesses can touch the same byte.

The question is a linear equation over bounded integers. It is solved exactly by a search that
nested strides make short, and the answer is "yes" whenever the search runs long.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from nki_dialect.affine import Atom, Expr
from nki_dialect.analysis.access import Footprint
from nki_dialect.analysis.ranges import Interval, Ranges

_SEARCH_STEPS = 500


class Term(NamedTuple):
    """`coefficient * x`, for any `x` from `low` to `high`."""

    coefficient: int
    low: int
    high: int


def may_meet(
    first: Footprint,
    second: Footprint,
    ranges: Ranges,
    index: SSAValue,
    distance: Interval,
    *,
    step: int = 1,
    inner: Container[SSAValue] = (),
) -> bool:
    """Whether `second` may touch a byte of `first`, `distance` iterations of a loop later.

    `index` and `step` are that loop's. `inner` holds the indices defined inside it, which the two
    accesses choose freely. They agree on all others.
    """
    terms = [Term(stride, 0, size - 1) for stride, size in first.dimensions]
    terms += [Term(-stride, 0, size - 1) for stride, size in second.dimensions]
    starts = [first.start, -second.start]
    slope = first.start.slope(index)
    if slope is not None and slope == second.start.slope(index):
        terms.append(Term(-slope * step, *distance))
        starts = [start.substitute({index: Expr()}) for start in starts]

    shared: dict[Atom, int] = {}
    for start in starts:
        for atom, coefficient in start.terms.items():
            if any(v is index or v in inner for v in Expr.of(atom).variables()):
                terms.append(Term(coefficient, *ranges.of_atom(atom)))
            else:
                shared[atom] = shared.get(atom, 0) + coefficient
    terms += [Term(coefficient, *ranges.of_atom(atom)) for atom, coefficient in shared.items()]
    return may_sum_to(terms, -sum(start.constant for start in starts))


def may_sum_to(terms: Iterable[Term], total: int) -> bool:
    merged: dict[int, Interval] = {}
    for coefficient, low, high in terms:
        if low > high:
            return False
        if coefficient < 0:
            coefficient, low, high = -coefficient, -high, -low
        if coefficient:
            earlier_low, earlier_high = merged.get(coefficient, (0, 0))
            merged[coefficient] = earlier_low + low, earlier_high + high
    return _search([Term(c, *merged[c]) for c in sorted(merged, reverse=True)], total)


def _search(terms: Sequence[Term], total: int) -> bool:
    """Choose the largest term first, and only so that the others can make up the difference."""
    pending, steps = [(0, total)], 0
    while pending:
        position, left = pending.pop()
        if position == len(terms):
            if left == 0:
                return True
            continue
        (coefficient, low, high), *rest = terms[position:]
        if left % math.gcd(coefficient, *(term.coefficient for term in rest)):
            continue
        least = sum(term.coefficient * term.low for term in rest)
        most = sum(term.coefficient * term.high for term in rest)
        low, high = (
            max(low, -((most - left) // coefficient)),
            min(high, (left - least) // coefficient),
        )
        steps += max(0, high - low + 1)
        if steps > _SEARCH_STEPS:
            return True
        pending += [(position + 1, left - coefficient * x) for x in range(low, high + 1)]
    return False
