"""All that the body of a loop can read and change, as a list to compare with a later one."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from types import BuiltinFunctionType, EllipsisType, FunctionType, ModuleType, NoneType

import numpy as np

from nki_dialect.ir.dtypes import DType
from nki_dialect.tracer.recording.ranges import LoopRange
from nki_dialect.tracer.recording.symbols import Symbol, form_of
from nki_dialect.tracer.values.handles import NkiInstruction
from nki_dialect.tracer.values.index_tiles import GridMaker, IndexGrid, IndexTile, Mask
from nki_dialect.tracer.values.keys import DynamicSlice
from nki_dialect.tracer.values.scalars import NkiScalar
from nki_dialect.tracer.values.tensor import Cell, NkiTensor


class Stateful:
    """One of the tracer's own objects that can change, or that holds one which can."""

    __slots__ = ()

    def _state(self) -> Iterable[object]:
        raise NotImplementedError


class Unchanging:
    """What a kernel cannot change, and what holds nothing that it can."""

    __slots__ = ()


class PlainClass(type):
    """One that cannot change, and whose objects are nothing but their attributes."""


UNCHANGING = (
    *(NkiTensor, Unchanging, IndexTile, IndexGrid, GridMaker, Mask, DynamicSlice, DType),
    *(LoopRange, NkiScalar, NkiInstruction, Cell),
)
_BY_VALUE = frozenset((int, bool, str, bytes, range, NoneType, EllipsisType))
_BY_TEXT = (float, complex, np.generic)
_BY_IDENTITY = {*UNCHANGING, Enum, type, np.dtype, np.ufunc, type(np.max)}
_OURS = ("nki_dialect.", "nki_frontend.api.", "nki_frontend.classic.")


class State:
    def __init__(self, *values: object) -> None:
        self._tokens: list[object] = []
        self._seen: dict[int, object] = {}
        """It keeps the objects alive, so that no other gets the same `id`."""
        for value in values:
            self._add(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._tokens == other._tokens

    def __len__(self) -> int:
        return len(self._tokens)

    def _add(self, value: object) -> None:
        kind, tokens = type(value), self._tokens
        if kind in _BY_VALUE:
            tokens += kind, value
        elif isinstance(value, int):  # as it may be a symbol, whose span may have shrunk since
            form = (value.at_first, value.slopes) if isinstance(value, Symbol) else form_of(value)
            tokens += value.__class__, form
        elif isinstance(value, _BY_TEXT):
            tokens += kind, repr(value)
        elif kind is object:
            tokens.append(value)
        elif kind is tuple:
            self._add_all(value)  # type: ignore[arg-type]
        else:
            tokens.append(id(value))
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._add_all(_parts_of(value))

    def _add_all(self, values: Iterable[object]) -> None:
        self._tokens.append("(")
        for value in values:
            self._add(value)
        self._tokens.append(")")


def _parts_of(value: object) -> Iterable[object]:
    if isinstance(value, Stateful):
        return value._state()
    if not _BY_IDENTITY.isdisjoint(type(value).__mro__):
        return ()
    if isinstance(type(value), PlainClass):
        return vars(value).items()
    if isinstance(value, list | tuple | frozenset):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.dtype.str, value.tobytes()
    if isinstance(value, FunctionType):
        return _reach_of(value)
    if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType | None):
        return ()
    return (
        object(),
    )  # such as an iterator, or a set with its next to pop: it never compares equal


def _reach_of(function: FunctionType) -> Iterable[object]:
    if str(function.__globals__.get("__name__")).startswith(_OURS):
        return
    yield function.__defaults__, function.__kwdefaults__, vars(function)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # which has no value yet
            yield ()
