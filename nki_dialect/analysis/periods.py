"""How quasi-affine expressions repeat as an index grows.

`(i mod 3) * 8 + i floordiv 2` has the period 6, over which it advances by 3.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import SSAValue

from nki_dialect.ir.affine import Division, Expr


def period_of(expressions: Iterable[Expr], index: SSAValue) -> int:
    """A number of steps over which each expression always changes by the same amount."""
    period = 1
    for atom in {atom for expression in expressions for atom in expression.terms}:
        if isinstance(atom, Division):
            inner = period_of([atom.dividend], index)
            gain = advance(atom.dividend, index, inner)
            period = math.lcm(period, inner * atom.divisor // math.gcd(gain, atom.divisor))
    return period


def advance(expression: Expr, index: SSAValue, period: int) -> int:
    """What one period adds to an expression."""
    if (slope := expression.slope(index)) is not None:
        return slope * period
    before, after = (expression.evaluate(defaultdict(int, {index: n})) for n in (0, period))
    return after - before
