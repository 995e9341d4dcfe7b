"""What the range functions return, and the indices that it yields."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, overload

from nki_dialect.enums import Axis, Comparison
from nki_dialect.support import limits
from nki_dialect.tracer.bytecode.code import CALLS, Bytecode
from nki_dialect.tracer.bytecode.statements import feeds_a_for_statement
from nki_dialect.tracer.recording.recorder import ACTIVE, active
from nki_dialect.tracer.recording.records import LoopKind
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Symbol, TrackedIndex, form_of, index
from nki_dialect.tracer.recording.truths import Truth

_FOLDS_STATIC_LOOPS = ContextVar("nki_folds_static_loops", default=False)


@contextmanager
def folding_static_loops() -> Iterator[None]:
    """For source that is to be read: a `static_range` was a loop, and it means the same as one."""
    token = _FOLDS_STATIC_LOOPS.set(True)
    try:
        yield
    finally:
        _FOLDS_STATIC_LOOPS.reset(token)


def static_kind() -> LoopKind:
    return LoopKind(Axis.SEQUENTIAL if _FOLDS_STATIC_LOOPS.get() else None, is_static=True)


def _arithmetic(method: Callable[[int, Any], Any]) -> Callable[[int, Any], Any]:
    def apply(self: int, other: Any) -> Any:
        result = method(self, other)
        if result is NotImplemented:
            return result
        return LoopIndex(result)

    return apply


def _comparison(comparison: Comparison) -> Callable[[int, Any], Any]:
    def compare(self: int, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        return LoopIndex.compared(operator.index(self) - index(other), comparison)

    return compare


class LoopIndex(TrackedIndex):
    """An `int` that came from a loop's index.

    Comparing it gives a `bool`, or a `Truth` in a classic kernel, and tells the recorder by how
    much the sides differ. From that, `if_scope` can state its condition in terms of the indices.
    """

    __slots__ = ()

    __add__ = __radd__ = _arithmetic(int.__add__)
    __mul__ = __rmul__ = _arithmetic(int.__mul__)
    __sub__ = _arithmetic(int.__sub__)
    __rsub__ = _arithmetic(int.__rsub__)
    __floordiv__ = _arithmetic(int.__floordiv__)
    __mod__ = _arithmetic(int.__mod__)

    __eq__ = _comparison(Comparison.EQ)
    __ne__ = _comparison(Comparison.NE)
    __lt__ = _comparison(Comparison.LT)
    __le__ = _comparison(Comparison.LE)
    __gt__ = _comparison(Comparison.GT)
    __ge__ = _comparison(Comparison.GE)
    __hash__ = int.__hash__

    @staticmethod
    def compared(difference: int, comparison: Comparison) -> Any:
        result = comparison.holds(difference)
        if (recorder := ACTIVE.get()) is None:
            return result
        recorder.note_comparison(difference, comparison)
        return Truth(result) if recorder.is_classic else result

    def __neg__(self) -> LoopIndex:
        return LoopIndex(-operator.index(self))


class LoopRange(Sequence[int]):
    """A `range` that tells the recorder where each iteration begins, and what the loop claims."""

    def __init__(self, start: int, stop: int, step: int, kind: LoopKind | None) -> None:
        """`kind` is None for a plain `range`. The bounds may be symbols that move together."""
        self._base = start - form_of(start)[0]
        self._offsets = range(form_of(start)[0], stop - self._base, step)
        self._kind = kind

    @property
    def _values(self) -> range:
        base, offsets = operator.index(self._base), self._offsets
        return range(offsets.start + base, offsets.stop + base, offsets.step)

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, key: int) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> LoopRange: ...
    def __getitem__(self, key: int | slice) -> int | LoopRange:
        if isinstance(part := self._values[key], range):
            return LoopRange(part.start, part.stop, part.step, self._kind)
        return part

    def __contains__(self, value: object) -> bool:
        return value in self._values

    def __repr__(self) -> str:
        return repr(self._values)

    def __reversed__(self) -> Iterator[int]:
        return iter(self[::-1])

    def __iter__(self) -> Iterator[int]:
        return self.for_frame(sys._getframe(1))

    def for_frame(self, frame: FrameType) -> Iterator[int]:
        """The iterator that the frame is asking for."""
        is_a_statement = IS_TENTATIVE.get() and feeds_a_for_statement(*Bytecode.where(frame))
        return self._iterate(frame if is_a_statement else None)

    def _iterate(self, frame: FrameType | None) -> Iterator[int]:
        recorder = ACTIVE.get()
        header = recorder.sites.loop_header(sys._getframe(1)) if recorder else None
        if recorder is None or header is None:
            yield from self._values
            return
        if self._kind is not None and self._offsets[recorder.most_records :]:
            raise limits.TRACED.exceeded("the loop is too long to trace").at(header.stack)
        item = int if self._kind is None or self._kind.is_static else LoopIndex
        yield from recorder.iterations(header, self._offsets, self._base, self._kind, item, frame)


def is_called_for_a_loop(caller: FrameType) -> bool:
    """Whether the result of the call goes to a `for` statement, and nowhere else."""
    code, position = Bytecode.where(caller)
    return code[position].opname in CALLS and feeds_a_for_statement(code, position + 1)


def plain_range(*bounds: int) -> Sequence[int]:
    """What a kernel in the sandbox has for `range`, which no one could stop from running all."""
    is_short = Symbol not in map(type, bounds) and not range(*bounds)[active().shortest_span - 1 :]
    if is_short or len(bounds) > 3 or not is_called_for_a_loop(sys._getframe(1)):
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return LoopRange(index(start), index(stop), step, None)


vars(plain_range)["__wrapped__"] = range
