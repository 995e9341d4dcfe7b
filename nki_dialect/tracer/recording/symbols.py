"""Concolic execution over a box: an integer that stands for its values in many iterations at once.

A `Span` is a run of iterations of one loop, of which only the first is executed. A `Symbol` is an
affine function of the positions within the spans. It answers as the integer of that first
iteration would, and shortens the spans until the answer is the same in all their iterations:

    i = 0 + t, for t < 100      i * 128 + 5     is 5 + 128 t
                                i == 37         is False, and leaves t < 37
                                table[i]        is table[0], and leaves t < 1

It is no `int`, so that not even C code can read its value without asking.

Invariant: whatever was answered holds in every iteration of the spans, as they are now.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from nki_dialect.enums import Comparison

IS_TENTATIVE = ContextVar("nki_is_tentative", default=False)
"""Whether the trace that is going on may be abandoned."""


class Abandoned(BaseException):
    """The proof has failed, so the kernel is traced anew, with every iteration."""


@dataclass(slots=True, eq=False)
class Span:
    count: int
    """It can only shrink, and only while the span is open."""
    serial: int
    """What was made before the span began has a smaller one."""
    is_open: bool = True


Slopes = Mapping[Span, int]


class TrackedIndex(int):
    """An `int` whose arithmetic keeps its type, and whose comparisons are noted."""

    __slots__ = ()

    @staticmethod
    def compared(difference: int, comparison: Comparison) -> Any:
        """The outcome, from the left side less the right."""
        raise NotImplementedError


def symbol(first: int, slopes: Slopes, kind: type[int] = int) -> int:
    """The integer that is `first` at the start of each span. It passes for one of type `kind`."""
    moving = {span: slope for span, slope in slopes.items() if slope and span.count > 1}
    return cast(int, Symbol(first, moving, kind)) if moving else kind(first)


def form_of(number: int) -> tuple[int, Slopes]:
    """The first value and the slopes. Unlike all else, this may be asked after the spans end."""
    if not isinstance(number, Symbol):
        return operator.index(number), {}
    slopes = {span: slope for span, slope in number.slopes.items() if span.count > 1}
    return number.at_first, slopes


def moved(number: int, steps: Mapping[Span, int]) -> int:
    """The number at the given positions in some spans, which may be symbols themselves."""
    if type(number) is int:
        return number
    first, slopes = form_of(number)
    left = {span: slope for span, slope in slopes.items() if span not in steps}
    for span in slopes.keys() - left.keys():
        start, moves = form_of(steps[span])
        first += start * slopes[span]
        for other, slope in moves.items():
            left[other] = left.get(other, 0) + slope * slopes[span]
    return symbol(first, left)


def firsts(rows: Iterable[Iterable[int]]) -> list[list[int]]:
    """The first values of rows that move alike, and so have the same differences throughout."""
    forms = [list(map(form_of, row)) for row in rows]
    slopes = [[form[1] for form in row] for row in forms]
    if slopes.count(slopes[0]) < len(slopes):
        raise Abandoned("an inner loop may fold differently in each iteration")
    return [[form[0] for form in row] for row in forms]


def extremes(number: int) -> tuple[int, int]:
    first, slopes = form_of(number)
    reaches = [slope * (span.count - 1) for span, slope in slopes.items()]
    return first + sum(r for r in reaches if r < 0), first + sum(r for r in reaches if r > 0)


def index(value: Any) -> int:
    """`operator.index`, for code that can do with a symbol."""
    if type(value) is not Symbol:
        return operator.index(value)
    return symbol(value.at_first, value.slopes)


def settled(value: Any) -> Any:
    """The value with plain integers in the place of symbols, whose spans end here."""
    if type(value) is Symbol:
        return value.stands_for(operator.index(value))
    return type(value)(map(settled, value)) if type(value) in (list, tuple) else value


def _kind_of(value: object) -> type[int] | None:
    if isinstance(value, Symbol):
        return value.stands_for
    return type(value) if type(value) is int or isinstance(value, TrackedIndex) else None


def _on_values(function: Callable[..., Any], left: object, right: object) -> Any:
    """What is not affine. An operand that is no number gets its own turn with the symbol."""
    if not all(isinstance(side, int | float | complex) for side in (left, right)):
        return NotImplemented
    return function(settled(left), settled(right))


def _operator(function: Callable[..., Any], affine: Callable[..., Any] | None = None) -> Any:
    """The method and its reflection."""

    def apply(left: Any, right: Any) -> Any:
        first, second = _kind_of(left), _kind_of(right)
        if affine is None or first is None or second is None:
            return _on_values(function, left, right)
        return affine(left, right, second if first is int else first)

    return apply, lambda right, left: apply(left, right)


def _sum(left: int, right: int, kind: type[int], sign: int = 1) -> int:
    (first, ours), (second, theirs) = form_of(left), form_of(right)
    slopes = {span: ours.get(span, 0) + sign * theirs.get(span, 0) for span in {**ours, **theirs}}
    return symbol(first + sign * second, slopes, kind)


def _difference(left: int, right: int, kind: type[int]) -> int:
    return _sum(left, right, kind, -1)


def _product(left: int, right: int, kind: type[int]) -> int:
    if not form_of(left)[1]:
        left, right = right, left
    factor, (first, slopes) = operator.index(right), form_of(left)
    return symbol(first * factor, {span: slope * factor for span, slope in slopes.items()}, kind)


def _quotient(left: int, right: int, _: type[int]) -> int:
    """What the divisor does not divide must stay between two of its multiples."""
    divisor, (first, slopes) = operator.index(right), form_of(left)
    if divisor <= 0:
        return cast(int, settled(left) // divisor)
    rest = {span: slope for span, slope in slopes.items() if slope % divisor}
    Symbol(first % divisor, rest).keep_within(0, divisor - 1)
    whole = {span: slope // divisor for span, slope in slopes.items() if span not in rest}
    return symbol(first // divisor, whole, _kind_of(left) or int)


def _remainder(left: int, right: int, kind: type[int]) -> int:
    multiple = index(_quotient(left, right, kind)) * operator.index(right)
    return _difference(left, multiple, _kind_of(left) or int)


def _comparison(comparison: Comparison) -> Callable[[Any, Any], Any]:
    def compare(left: Symbol, right: Any) -> Any:
        if (theirs := _kind_of(right)) is None:
            return _on_values(comparison.function, left, right)
        difference = _difference(cast(int, left), right, int)
        if issubclass(left.stands_for, TrackedIndex):
            return left.stands_for.compared(difference, comparison)
        if issubclass(theirs, TrackedIndex):  # Python would ask the subclass first
            return comparison.function(settled(left), right)
        first = form_of(difference)[0]
        outcome = comparison.holds(first)
        if isinstance(difference, Symbol):
            alike = [sign for sign in (-1, 0, 1) if comparison.holds(sign) == outcome]
            alike = [1 if first > 0 else -1] if alike == [-1, 1] else alike
            low = -math.inf if alike[0] < 0 else alike[0]
            difference.keep_within(low, math.inf if alike[-1] > 0 else alike[-1])
        return outcome

    return compare


def _on_value(function: Any) -> Callable[..., Any]:
    return lambda self, *others, **options: function(settled(self), *others, **options)


class Symbol:
    __slots__ = ("at_first", "slopes", "stands_for")

    def __init__(self, first: int, slopes: dict[Span, int], kind: type[int] = int) -> None:
        self.at_first, self.slopes, self.stands_for = first, slopes, kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this too."""
        return self.stands_for

    def keep_within(self, low: float, high: float) -> None:
        """Shorten the spans as need be, the outer ones first, since all else repeats them."""
        room = {True: high - self.at_first, False: self.at_first - low}
        for span in sorted(self.slopes, key=lambda span: -span.serial):
            if span.count > 1 and not span.is_open:
                raise Abandoned("a value has outlived the iterations that it stands for")
            rises, size = self.slopes[span] > 0, abs(self.slopes[span])
            if size * (span.count - 1) > room[rises]:
                span.count = int(room[rises] // size) + 1
            room[rises] -= size * (span.count - 1)

    def __index__(self) -> int:
        self.keep_within(self.at_first, self.at_first)
        return self.at_first

    def __bool__(self) -> bool:
        return index(self) != 0

    def __neg__(self) -> int:
        return cast(int, self) * -1

    def __getattr__(self, name: str) -> Any:
        getattr(self.stands_for(), name)  # to lack it does not depend on the value
        return getattr(settled(self), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> Any:
        return getattr(ufunc, method)(*settled(inputs), **options)

    __add__, __radd__ = _operator(operator.add, _sum)
    __sub__, __rsub__ = _operator(operator.sub, _difference)
    __mul__, __rmul__ = _operator(operator.mul, _product)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv, _quotient)
    __mod__, __rmod__ = _operator(operator.mod, _remainder)
    __divmod__, __rdivmod__ = _operator(divmod, lambda a, b, _: (index(a // b), index(a % b)))
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __pow__, __rpow__ = _operator(operator.pow)
    __and__, __rand__ = _operator(operator.and_)
    __or__, __ror__ = _operator(operator.or_)
    __xor__, __rxor__ = _operator(operator.xor)
    __lshift__, __rlshift__ = _operator(operator.lshift)
    __rshift__, __rrshift__ = _operator(operator.rshift)

    __eq__, __ne__ = _comparison(Comparison.EQ), _comparison(Comparison.NE)
    __lt__, __le__ = _comparison(Comparison.LT), _comparison(Comparison.LE)
    __gt__, __ge__ = _comparison(Comparison.GT), _comparison(Comparison.GE)

    __abs__, __invert__, __pos__ = map(_on_value, (abs, operator.invert, operator.pos))
    __ceil__, __floor__, __trunc__ = map(_on_value, (math.ceil, math.floor, math.trunc))
    __int__, __float__, __round__ = map(_on_value, (int, float, round))
    __hash__, __repr__, __format__ = map(_on_value, (hash, repr, format))
    __array__ = _on_value(np.array)
