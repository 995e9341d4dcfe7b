"""What may stand in a tensor's square brackets, and which elements each key selects."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any

from nki_dialect.diagnostics import Code, KernelError, KernelTypeError
from nki_dialect.rulebook import views
from nki_dialect.rulebook.operands import STATIC_INTEGER
from nki_dialect.tracer.recording.ranges import LoopIndex
from nki_dialect.tracer.recording.recorder import is_dead, out_of_bounds, slice_out_of_bounds
from nki_dialect.tracer.recording.sites import current_stack, error_here
from nki_dialect.tracer.recording.symbols import Symbol, index
from nki_dialect.tracer.typing.classes import scalar, tensor
from nki_dialect.tracer.values.layout import Layout


class DynamicSlice:
    """`size` elements from `start`, which may be known only at run time."""

    __slots__ = ("size", "start")

    def __init__(self, start: Any, size: int) -> None:
        self.start = start
        self.size = size

    def __repr__(self) -> str:
        return f"nl.ds({self.start}, {self.size})"


class RunTimeKey:
    """An index that is neither a scalar nor a tile, but has a value only at run time."""

    __slots__ = ()


class EmptyRange(Exception):
    """A key selects nothing. That is an error only if the view is used."""

    def __init__(self, error: KernelError) -> None:
        self.error = error


_INTEGERS = frozenset((int, LoopIndex, Symbol))


def is_run_time(key: object) -> bool:
    return isinstance(key, scalar | tensor | RunTimeKey)


def one_key_per_dimension(keys: tuple[object, ...], shape: tuple[int, ...]) -> tuple[object, ...]:
    gaps = [position for position, key in enumerate(keys) if key is ...]
    missing = len(shape) - len(keys) + len(gaps)
    if len(gaps) > 1 or missing < 0:
        message = f"expected at most {len(shape)} indices for the shape {shape}, found {len(keys)}"
        raise error_here(message, Code.OUT_OF_BOUNDS)
    gap = gaps[0] if gaps else len(keys)
    return (*keys[:gap], *[slice(None)] * missing, *keys[gap + 1 :])


def plain_part(layout: Layout, keys: tuple[Any, ...]) -> tuple[Layout, int, int] | None:
    """The layout, first partition and offset of the usual subscript, or None for any other.

    It has integers, `nl.ds` and slices without a step, all in bounds and counted from the start.
    """
    extents = layout.shape
    if len(keys) > len(extents):
        return None
    sizes: list[int] = []
    partition = offset = 0
    for key in keys:
        kind, axis = type(key), len(sizes)
        if kind is slice:
            first, end = key.start, key.stop
            if key.step is not None:
                return None
            if first is None:
                if end is None:
                    sizes.append(extents[axis])
                    continue
                first = 0
            end = extents[axis] if end is None else end
        elif kind is DynamicSlice:
            first, end = key.start, key.size
        else:
            first, end = key, 1
        if type(first) is not int or type(end) is not int:
            if type(first) not in _INTEGERS or type(end) not in _INTEGERS:
                return None
            first, end = index(first), index(end)
        if kind is slice:
            sizes.append(operator.index(end - first))
        else:
            sizes.append(operator.index(end) if kind is DynamicSlice else 0)
            end += first
        if not 0 <= first < end <= extents[axis]:
            return None
        if axis or not layout.on_chip:
            offset += first * layout.strides[axis]
        else:
            partition = first
    return _part(layout, *sizes), partition, offset


@lru_cache(maxsize=8192)
def _part(layout: Layout, *given: int) -> Layout:
    """A size of 0 stands for a lone index, which drops any dimension but the partitions."""
    sizes = [*given, *layout.shape[len(given) :]]
    sizes[0] = sizes[0] or int(layout.on_chip)
    kept = [pair for pair in zip(sizes, layout.strides, strict=True) if pair[0]]
    shape, strides = zip(*kept, *[(1, 1)] * (len(kept) <= layout.on_chip), strict=True)
    return layout.with_dimensions(shape, strides)


def selection(key: Any, axis: int, extent: int) -> tuple[Any, int, int]:
    """The first element, size and step that a key selects. The size is 0 for a lone index."""
    kind = type(key)
    step = 1
    try:
        if kind is slice:
            if key.start is None and key.stop is None and key.step is None:
                return 0, extent, 1
            first, size, step = _slice_bounds(key, axis, extent)
        elif kind is DynamicSlice:
            first, size = key.start, operator.index(key.size)
            if isinstance(first, int) or not is_run_time(first):
                first = index(first)
            elif 0 < size <= extent:
                return first, size, 1
            else:
                first = 0
        elif kind not in _INTEGERS and is_run_time(key):
            return key, 0, 1
        else:
            first = _from_the_end(index(key), extent)
            if not 0 <= first < extent:
                out_of_bounds(outside_axis(axis, extent, f"index {key}"))
            return first, 0, 1
    except TypeError as error:
        if isinstance(error, KernelTypeError):
            raise
        message = f"expected an integer, a slice of integers or nl.ds as an index, found {key!r}"
        if "'float'" in str(error):
            raise STATIC_INTEGER.broken(message).at(current_stack()) from None
        raise error_here(message, kind=KernelTypeError, rule=views.INDEX_KIND) from None
    if size <= 0:
        found = f"the empty range {key}"
        raise EmptyRange(error_here(outside_axis(axis, extent, found), Code.OUT_OF_BOUNDS))
    if first < 0 or first + (size - 1) * step >= extent:
        slice_out_of_bounds(outside_axis(axis, extent, f"{first} to {first + (size - 1) * step}"))
    return first, size, step


def _slice_bounds(key: slice, axis: int, extent: int) -> tuple[int, int, int]:
    step = 1 if key.step is None else operator.index(key.step)
    if step < 1:
        message = f"the step of a slice must be positive, found {step} on axis {axis}"
        raise error_here(message, rule=views.INDEX_KIND)
    first = 0 if key.start is None else index(key.start)
    stop = extent if key.stop is None else index(key.stop)
    if first < 0 or stop < 0:
        stretch = stop - first
        first, stop = _from_the_end(first, extent), _from_the_end(stop, extent)
        if stop <= first and stretch > 0 and is_dead():
            stop = first + stretch
    return first, -(operator.index(first - stop) // step), step


def _from_the_end(position: int, extent: int) -> int:
    return position + extent if -extent <= position < 0 else position


def outside_axis(axis: int, extent: int, found: str) -> str:
    return f"the index is out of bounds: axis {axis} has elements 0 to {extent - 1}, found {found}"
