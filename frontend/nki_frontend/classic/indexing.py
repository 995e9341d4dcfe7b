"""Classic subscripts. Unlike current ones they may be out of bounds, for a mask to leave out."""

from __future__ import annotations

from dataclasses import dataclass
from types import NoneType

from nki_dialect.diagnostics import Code, KernelIndexError
from nki_dialect.ir import dtypes
from nki_dialect.rulebook import classic
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.objections import object_here
from nki_dialect.tracer.recording.ranges import LoopIndex
from nki_dialect.tracer.recording.sites import current_stack, error_here
from nki_dialect.tracer.recording.symbols import Symbol
from nki_dialect.tracer.values.index_tiles import (
    IndexGrid,
    IndexTile,
    OverhangingView,
    Ramp,
    common_shape,
    index_by_tiles,
)
from nki_dialect.tracer.values.keys import DynamicSlice, one_key_per_dimension
from nki_dialect.tracer.values.tensor import (
    GatherView,
    NkiTensor,
    Shift,
    Wrapper,
    new_view,
    run_time_index,
)
from nki_frontend.api.functions import broadcasting
from nki_frontend.api.functions.operands import copied

_STATIC = {IndexTile, IndexGrid, slice, DynamicSlice, int, LoopIndex, Symbol}


@dataclass(frozen=True)
class Offset:
    """A tile of run-time indices, plus static ones."""

    indices: NkiTensor
    ramp: Ramp

    def __add__(self, other: IndexTile | int) -> Offset:
        return Offset(self.indices, (IndexTile(self.ramp) + other).ramp)

    __radd__ = __add__


class OverhangingGather(GatherView):
    """Its rows reach out of bounds, so it serves only under a mask."""

    __slots__ = ("row",)

    row: OverhangingView


def indexed(view: NkiTensor, keys: tuple[object, ...]) -> NkiTensor:
    if len(keys) == 2 and type(keys[0]) is type(keys[1]) is IndexTile and keys[0].ramp.shape[1:]:
        return index_by_tiles(view, keys)
    if len(keys) == 1 and keys[0] is ...:
        return view
    kinds = set(map(type, keys))
    if not kinds <= _STATIC and any(issubclass(kind, Wrapper | Offset) for kind in kinds):
        return _indirectly(view, keys)
    if IndexTile in kinds or IndexGrid in kinds:
        if slice in kinds or DynamicSlice in kinds:
            message = "a subscript cannot mix slices with nl.arange or nl.mgrid indices"
            raise classic.MIXED_INDICES.broken(message).at(current_stack())
        if IndexGrid not in kinds and all(len(k.shape) < 2 for k in keys if type(k) is IndexTile):
            object_here(classic.FLAT_INDICES, "the indices have only one dimension")
        return index_by_tiles(view, keys)
    if NoneType in kinds:
        return _with_new_axes(view, keys)
    if DynamicSlice in kinds:
        keys = tuple(map(_with_plain_start, keys))
    try:
        return view[keys]
    except KernelIndexError:
        if len(keys) > view.ndim or type(view) is not NkiTensor:
            raise
        return index_by_tiles(view, _as_tiles(view, keys))


def _with_plain_start(key: object) -> object:
    if isinstance(key, DynamicSlice) and isinstance(key.start, Wrapper):
        return DynamicSlice(key.start.unwrapped(), key.size)
    return key


def _with_new_axes(view: NkiTensor, keys: tuple[object, ...]) -> NkiTensor:
    others = tuple(key for key in keys if key is not None)
    selected = indexed(view, others)
    new_axes: list[int] = []
    axis = position = 0  # of `view`, and of the result
    for key in keys:
        if key is None:
            new_axes.append(position)
            position += 1
        elif key is ...:
            width = view.ndim - len(others) + 1
            axis, position = axis + width, position + width
        else:  # a lone index drops any dimension but the partitions
            position += isinstance(key, slice | DynamicSlice) or (view.buffer.on_chip and not axis)
            axis += 1
    return broadcasting.expand_dims(selected, new_axes)


def _span(key: object, extent: int) -> range | int:
    if isinstance(key, DynamicSlice):
        return range(key.start, key.start + key.size)
    if isinstance(key, slice):
        return range(key.start or 0, extent if key.stop is None else key.stop, key.step or 1)
    return arguments.integer(key, "an index")


def _as_tiles(view: NkiTensor, keys: tuple[object, ...]) -> list[IndexTile]:
    """Slices and integers as the tiles of indices that select the same."""
    spans = list(map(_span, one_key_per_dimension(keys, view.shape), view.shape))
    on_chip = view.buffer.on_chip
    if on_chip and isinstance(spans[0], int):
        spans[0] = range(spans[0], spans[0] + 1)
    shape = [len(span) for span in spans if isinstance(span, range)]
    if 0 in shape:
        raise error_here("the index is out of bounds: a slice is empty", Code.OUT_OF_BOUNDS)
    shape += [1] * (1 + on_chip - len(shape))
    tiles, axis = [], 0
    for span in spans:
        steps = [0] * len(shape)
        if isinstance(span, range):
            steps[axis], axis = span.step, axis + 1
        start = span if isinstance(span, int) else span.start
        tiles.append(IndexTile(Ramp(start, tuple(shape), tuple(steps))))
    return tiles


def _indirectly(view: NkiTensor, keys: tuple[object, ...]) -> NkiTensor:
    """One key is a tile: of one index, or of one for each partition."""
    keys = one_key_per_dimension(keys, view.shape)
    (axis, key), *others = [(n, k) for n, k in enumerate(keys) if isinstance(k, Wrapper | Offset)]
    if others:
        raise error_here("a subscript may hold only one tile of run-time indices")
    indices, ramp = (
        (key.indices, key.ramp) if isinstance(key, Offset) else (key.unwrapped(), Ramp(0))
    )
    if indices.size != len(indices):
        message = f"run-time indices must be one integer for each partition, found {indices!r}"
        raise classic.INDIRECT_DIMENSION.broken(message).at(current_stack())
    if not indices.dtype.is_integer:
        object_here(classic.FLOAT_INDICES, f"the run-time indices are of {indices.dtype}")
    if indices.dtype not in dtypes.WORDS:
        indices = copied(indices, dtypes.int32)

    rest = [*keys[:axis], *keys[axis + 1 :]]
    if ramp.shape or any(isinstance(other, IndexTile) for other in rest):
        rank = len(common_shape([ramp, *(k.ramp for k in rest if isinstance(k, IndexTile))]))
        column = Ramp(0, (len(indices), *[1] * (rank - 1)), (0,) * rank)
        first = index_by_tiles(view, [*keys[:axis], IndexTile(ramp + column), *keys[axis + 1 :]])
    elif indices.size == 1:
        return view[(*keys[:axis], indices, *keys[axis + 1 :])]
    else:
        row = view[(*keys[:axis], 0, *keys[axis + 1 :])]
        first = row.expand_dim(0).broadcast(0, len(indices))

    below, above = ramp.extremes()
    stride, count = view.strides[axis], view.shape[axis] - above
    if indices.size == 1:
        if isinstance(first, OverhangingView):
            message = "beside one run-time index, the others must be in bounds"
            raise error_here(message, Code.OUT_OF_BOUNDS)
        index = run_time_index(indices, view.layout, view.layout.on_chip and axis == 0)
        shifts = (*first.shifts, Shift(index, stride, -below, count - 1))
        return new_view(first.storage, first.layout, first.partition, first.start, shifts)
    if first.strides[0]:
        message = "only the run-time indices may vary along the first dimension"
        raise classic.INDIRECT_DIMENSION.broken(message).at(current_stack())
    if isinstance(first, OverhangingView):
        gather = OverhangingGather.of(view, first.layout, first.start, indices, stride, count)
        gather.row = first
        return gather
    return GatherView.of(view, first.layout, first.start, indices, stride, count)
