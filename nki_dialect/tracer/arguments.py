"""Checks of the plain Python arguments of the kernel API."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from nki_dialect.diagnostics import KernelTypeError, RuleError
from nki_dialect.enums import Space
from nki_dialect.ir.dtypes import ALL_DTYPES, DType, find_dtype
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ops.fields import Pairs
from nki_dialect.rulebook import views
from nki_dialect.rulebook.operands import ARGUMENT_TYPE, STATIC_INTEGER
from nki_dialect.tracer.recording.sites import current_stack, error_here, locating
from nki_dialect.tracer.recording.symbols import Symbol, index

_PATTERN = Pairs()
_PATTERN.name = "pattern"
_checked = lru_cache(maxsize=4096)(_PATTERN.accept)
_LISTS, _INT = frozenset((list, tuple)), frozenset((int,))
_BUFFERS = {space.value: space for space in Space if space is not Space.REGISTER}


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except KernelTypeError:
        raise
    except TypeError:
        message = f"{what} must be an integer, found {value!r}"
        if isinstance(value, float):
            raise STATIC_INTEGER.broken(message).at(current_stack()) from None
        remedy = "pass an int, or where a register may stand, load the tile's value into one"
        raise STATIC_INTEGER.broken(message, remedy).at(current_stack()) from None


def offset(value: Any, what: str) -> int:
    """An integer that may follow the loops' indices, and so may be left a symbol."""
    return index(value) if type(value) is Symbol else integer(value, what)


def axis(value: object, shape: tuple[int, ...]) -> int:
    number = integer(value, "a dimension")
    if not -len(shape) <= number < len(shape):
        message = f"expected a dimension of the shape {shape}, found {number}"
        raise error_here(message, rule=views.DIMENSIONS)
    return number % len(shape)


def shape(value: Any, total: int | None = None) -> tuple[int, ...]:
    """Positive sizes. If the `total` is known, one of them may be left as -1."""
    if type(value) is tuple and _INT.issuperset(map(type, value)) and min(value, default=0) > 0:
        return value
    items = value if isinstance(value, Iterable) else [value]
    sizes = tuple(integer(size, "each size of a shape") for size in items)
    if total is not None and sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
        sizes = tuple(max(total // others, 1) if size == -1 else size for size in sizes)
    if not sizes or min(sizes) < 1:
        message = f"expected a shape of positive sizes, found {sizes}"
        raise error_here(message, rule=views.POSITIVE_SIZES)
    return sizes


def dtype(value: object) -> DType:
    found = find_dtype(value)
    if found is None:
        expected = ", ".join(map(str, ALL_DTYPES))
        message = f"expected one of {expected}, found {value!r}"
        raise error_here(message, kind=KernelTypeError, rule=views.DTYPE)
    return found


def buffer(value: object) -> Space:
    if not isinstance(value, str) or value not in _BUFFERS:
        message = f"`buffer` must be nl.sbuf, nl.psum, nl.shared_hbm or nl.hbm, found {value!r}"
        raise error_here(message, kind=KernelTypeError)
    return _BUFFERS[value]


def label(value: object) -> str:
    if not isinstance(value, str):
        message = f"`name` must be a string, found {value!r}"
        raise error_here(message, kind=KernelTypeError, rule=ARGUMENT_TYPE)
    return value


def pattern(value: Any) -> Pattern:
    try:
        if type(value) in _LISTS and _LISTS.issuperset(map(type, value)):
            return _checked(tuple([(operator.index(a), operator.index(b)) for a, b in value]))
    except (TypeError, ValueError, RuleError):
        pass
    with locating("ap"):
        return _PATTERN.accept(value)
