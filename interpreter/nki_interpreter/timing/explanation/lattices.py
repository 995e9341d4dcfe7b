"""The values of an index over a regular nest, counted without being listed.

`i * 512 + j * 8 + 4`, for 1,000 of `i` and 3 of `j`, is the lattice with the start 4 and the
dimensions (8, 3) and (512, 1000). It has 3,000 values.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from nki_dialect.analysis.access import Footprint, reach
from nki_dialect.analysis.dependence import Term, may_sum_to
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ops import ForOp, IfOp

_FEW = 512
"""So many values are listed."""


@dataclass(frozen=True)
class Lattice:
    """Each stride is beyond the reach of the smaller ones, so no two points coincide."""

    start: int
    dimensions: Pattern

    @staticmethod
    def of(index: Expr, nest: Sequence[Operation]) -> Lattice | None:
        """None unless the index is linear, takes many values, and no guard cuts some out."""
        loops = {op.index: op for op in nest if isinstance(op, ForOp)}
        for tests in (op.condition() for op in nest if isinstance(op, IfOp)):
            for test in tests if isinstance(tests, list) else ():
                if all(variable in index.terms for variable in test.difference.variables()):
                    return None
        start, dimensions = index.constant, []
        for variable, loop in loops.items():
            if factor := index.terms.get(variable):
                if (first := loop.bounds()[0].value) is None or not (trips := loop.trips()):
                    return None
                start += factor * first
                dimensions.append((factor * loop.step, trips))
        if len(dimensions) < len(index.terms):
            return None
        normal = Footprint.of(Expr(start), dimensions)
        steps = normal.dimensions
        if any(stride <= reach(steps[:n])[1] for n, (stride, _) in enumerate(steps)):
            return None
        lattice = Lattice(normal.start.constant, steps)
        return lattice if lattice.size > _FEW else None

    @property
    def size(self) -> int:
        return math.prod(size for _, size in self.dimensions)

    @property
    def ends(self) -> tuple[int, int]:
        return self.start, self.start + reach(self.dimensions)[1]

    def values(self) -> Iterator[int]:
        axes = (range(0, stride * size, stride) for stride, size in self.dimensions)
        return (self.start + sum(point) for point in itertools.product(*axes))

    def meets(self, other: Lattice) -> bool:
        terms = [Term(stride, 0, size - 1) for stride, size in self.dimensions]
        terms += [Term(-stride, 0, size - 1) for stride, size in other.dimensions]
        return may_sum_to(terms, other.start - self.start)


def count_of(listed: Collection[int], lattices: Collection[Lattice], most: int) -> int:
    """How many values they have together. Where more than `most` overlap, some count twice."""
    size = sum(lattice.size for lattice in lattices)
    if size <= most and any(a.meets(b) for a, b in itertools.combinations(lattices, 2)):
        return len(set(listed).union(*(lattice.values() for lattice in lattices)))
    if not lattices:
        return len(listed)
    return size + sum(not any(map(Lattice(value, ()).meets, lattices)) for value in listed)
