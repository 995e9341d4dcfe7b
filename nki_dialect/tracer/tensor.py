"""The tensors that a kernel handles while it is traced. Views are free: they record nothing."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from nki_dialect import dtypes
from nki_dialect.analysis.access import reach
from nki_dialect.diagnostics import Code, KernelTypeError
from nki_dialect.dtypes import DType
from nki_dialect.enums import Space
from nki_dialect.ops.memory import check_partition_stride
from nki_dialect.tracer import arguments
from nki_dialect.tracer.keys import PLAIN_KEYS, DynamicSlice, TileKey
from nki_dialect.tracer.layout import Layout, layout_of
from nki_dialect.tracer.recorder import is_dead, out_of_bounds
from nki_dialect.tracer.records import Storage
from nki_dialect.tracer.scalars import NkiScalar
from nki_dialect.tracer.sites import error_here, locating
from nki_dialect.types import restride


class Shift(NamedTuple):
    """A run-time part of a view's offset: `scalar * stride`, for `low <= scalar <= high`."""

    scalar: NkiScalar | NkiTensor
    stride: int
    low: int
    high: int


class NkiTensor:
    """A tensor, or a view of one. On the chip, its first dimension counts partitions."""

    __slots__ = ("layout", "partition", "shifts", "start", "storage")

    storage: Storage
    layout: Layout
    partition: int
    start: int
    """The first element within `partition`. HBM counts as one partition."""
    shifts: tuple[Shift, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self.layout.strides

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def buffer(self) -> Space:
        return self.layout.space

    @property
    def offset(self) -> int:
        """The first element's position in the flattened storage."""
        return self.partition * self.strides[0] + self.start

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return self.storage.label

    def get_pattern(self) -> list[list[int]]:
        return [[stride, size] for stride, size in zip(self.strides, self.shape, strict=True)]

    def is_indirect(self) -> bool:
        """Whether the view's position is known only at run time."""
        return bool(self.shifts)

    def __repr__(self) -> str:
        return f"NkiTensor({self.layout.type.describe()})"

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> NoReturn:
        message = "a tensor has no truth value while the kernel is traced"
        raise error_here(message, kind=KernelTypeError)

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        message = "a tensor has no values while the kernel is traced; return it to see them"
        raise error_here(message, kind=KernelTypeError)

    def _derive(
        self, layout: Layout, partition: int, start: int, shifts: tuple[Shift, ...]
    ) -> NkiTensor:
        return new_view(self.storage, layout, partition, start, shifts)

    def __getitem__(self, key: object) -> NkiTensor:
        layout = self.layout
        keys = key if type(key) is tuple else (key,)
        if len(keys) != len(layout.shape) or not PLAIN_KEYS.issuperset(map(type, keys)):
            for item in keys:
                if isinstance(item, TileKey):
                    return item.view_of(self, keys)
            keys = _one_key_per_dimension(keys, layout.shape)
        shape: list[int] = []
        strides: list[int] = []
        partition, start, shifts = self.partition, self.start, self.shifts
        for axis, item in enumerate(keys):
            extent, stride = layout.shape[axis], layout.strides[axis]
            first, size, step = _selection(item, axis, extent)
            across_partitions = layout.on_chip and not axis
            if type(first) is not int:
                index = self._run_time_index(first, across_partitions)
                shifts += (Shift(index, stride, 0, extent - (size or 1)),)
            elif not across_partitions:
                start += first * stride
            elif step == 1 or size == 1:
                partition, size, step = partition + first, size or 1, 1
            else:
                raise error_here(f"partitions must be consecutive, found a step of {step}")
            if size:
                shape.append(size)
                strides.append(stride * step)
        if len(shape) <= layout.on_chip:
            shape.append(1)
            strides.append(1)
        layout = layout_of(tuple(shape), tuple(strides), layout.dtype, layout.space)
        return self._derive(layout, partition, start, shifts)

    def _run_time_index(self, index: object, across_partitions: bool) -> NkiScalar | NkiTensor:
        if across_partitions:
            raise error_here("the first partition must be known when the kernel is traced")
        if not isinstance(index, NkiScalar | NkiTensor):
            message = f"expected an NkiScalar or a tile of one integer, found {index!r}"
            raise error_here(message, kind=KernelTypeError)
        if isinstance(index, NkiTensor) and (index.size != 1 or not index.dtype.is_integer):
            message = f"a run-time index must be one integer, found {index!r}"
            raise error_here(message, kind=KernelTypeError)
        if self.layout.on_chip and index.dtype is dtypes.int64:
            message = f"an offset into {self.buffer} must have 32 bits, found 64"
            raise error_here(message, kind=KernelTypeError)
        return index

    def select(self, dim: int, index: int | NkiScalar | NkiTensor) -> NkiTensor:
        """Pick one element of a dimension, and drop the dimension."""
        return self[(*[slice(None)] * arguments.axis(dim, self.shape), index)]

    def reshape(self, shape: Sequence[int]) -> NkiTensor:
        """The same elements under another shape. A tile keeps its partitions."""
        new_shape = arguments.shape(shape, total=self.size)
        if math.prod(new_shape) != self.size:
            message = f"reshape: expected a shape of {self.size} elements, like {self.shape}"
            raise error_here(f"{message}, found {new_shape}")
        kept = int(self.layout.on_chip)
        if new_shape[:kept] != self.shape[:kept] or len(new_shape) <= kept:
            message = f"reshape: expected {self.shape[0]} partitions and a free dimension"
            raise error_here(f"{message}, found {new_shape}")
        strides = restride(self.shape[kept:], self.strides[kept:], new_shape[kept:])
        if strides is None:
            message = f"reshape: no strides give {new_shape} for the pattern {self.get_pattern()}"
            raise error_here(message)
        layout = self.layout.with_dimensions(new_shape, self.strides[:kept] + strides)
        return self._derive(layout, self.partition, self.start, self.shifts)

    def view(self, dtype: object) -> NkiTensor:
        """The same bytes as another dtype. The last dimension scales with the element size."""
        new_dtype = arguments.dtype(dtype)
        *sizes, last_size = self.shape
        *strides, last_stride = self.strides
        if new_dtype.itemsize != self.dtype.itemsize:
            if self.is_indirect():
                raise error_here("view: a view with a run-time offset keeps its element size")
            if last_stride != 1 and last_size != 1:
                message = f"view: the last dimension must have stride 1, found {last_stride}"
                raise error_here(message)
            strides = [self._rescale(stride, new_dtype, "a stride") for stride in strides]
            last_size, last_stride = self._rescale(last_size, new_dtype, "the last dimension"), 1
        layout = layout_of((*sizes, last_size), (*strides, last_stride), new_dtype, self.buffer)
        start = self._rescale(self.start, new_dtype, "the offset")
        return self._derive(layout, self.partition, start, self.shifts)

    reinterpret_cast = view

    def _rescale(self, elements: int, dtype: DType, what: str) -> int:
        """So many of our elements, counted in those of `dtype`."""
        nbytes = elements * self.dtype.itemsize
        if nbytes % dtype.itemsize:
            message = f"{what} must be a multiple of {dtype.itemsize} bytes for {dtype}"
            raise error_here(f"{message}, found {nbytes}")
        return nbytes // dtype.itemsize

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: NkiScalar | NkiTensor | None = None,
        vector_offset: NkiTensor | None = None,
        indirect_dim: int = 0,
        dtype: object = None,
    ) -> NkiTensor:
        """View the flattened storage through `[stride, size]` pairs, `offset` after this view.

        A run-time offset counts steps of this tensor's dimension `indirect_dim`. `scalar_offset`
        moves the whole view. `vector_offset` gives each of its rows a place of its own.
        """
        new_dtype = self.dtype if dtype is None else arguments.dtype(dtype)
        pairs = arguments.pattern(pattern)
        tile, on_chip = self.storage.type, self.layout.on_chip
        partition, start = self.partition, self._rescale(self.start, new_dtype, "the offset")
        start += 0 if offset is None else arguments.integer(offset, "`offset`")
        extent = (tile.row_bytes if on_chip else tile.nbytes) // new_dtype.itemsize
        if on_chip:
            pairs, partition, start = self._split_partitions(pairs, start, new_dtype)
        strides, shape = zip(*pairs, strict=True)
        layout = layout_of(shape, strides, new_dtype, self.buffer)

        if scalar_offset is not None and vector_offset is not None:
            raise error_here("ap: give `scalar_offset` or `vector_offset`, not both")
        below, above = reach(pairs[on_chip or vector_offset is not None :])
        lowest, highest = -below, extent - 1 - above
        shifts = self.shifts
        if scalar_offset is None and vector_offset is None and not shifts:
            if not lowest <= start <= highest:
                where = "each partition" if on_chip else "the tensor"
                out_of_bounds(
                    f"ap: the pattern is out of bounds: {where} has elements 0 to {extent - 1}, "
                    f"found {start + below} to {start + above}"
                )
            return self._derive(layout, partition, start, ())

        if scalar_offset is None and vector_offset is None:
            return self._derive(layout, partition, start, shifts)
        axis = arguments.axis(indirect_dim, self.shape)
        stride = self._rescale(self.strides[axis], new_dtype, "the stride of `indirect_dim`")
        if shifts or stride <= 0:
            raise error_here("ap: a run-time offset needs a static view with a positive stride")
        low, high = -((start - lowest) // stride), (highest - start) // stride
        if high < low:
            out_of_bounds("ap: the pattern is out of bounds at every run-time offset")
        if vector_offset is not None:
            return GatherView.of(self, layout, start, vector_offset, stride, high + 1)
        index = self._run_time_index(scalar_offset, on_chip and axis == 0)
        return self._derive(layout, partition, start, (Shift(index, stride, low, high),))

    def _split_partitions(
        self, pairs: tuple[tuple[int, int], ...], start: int, dtype: DType
    ) -> tuple[tuple[tuple[int, int], ...], int, int]:
        """A flat pattern and start as a tile's pattern, first partition and start within it."""
        tile = self.storage.type
        (stride, rows), *free = pairs
        length = tile.row_bytes // dtype.itemsize
        with locating("ap"):
            check_partition_stride(tile, dtype.itemsize, length if rows == 1 else stride)
        skipped, start = divmod(start, length)
        partition = self.partition + skipped
        if not 0 <= partition <= tile.rows - rows:
            out_of_bounds(
                f"ap: the pattern is out of bounds: the tile has partitions 0 to {tile.rows - 1}, "
                f"found {partition} to {partition + rows - 1}"
            )
        return ((length, rows), *(free or [(1, 1)])), partition, start


class GatherView(NkiTensor):
    """A view of HBM whose row `p` starts at `rows[p] * row_stride`. Only DMA can follow it."""

    __slots__ = ("row_count", "row_stride", "rows")

    rows: NkiTensor
    row_stride: int
    row_count: int

    @staticmethod
    def of(
        source: NkiTensor, layout: Layout, start: int, rows: object, stride: int, count: int
    ) -> GatherView:
        if layout.on_chip:
            raise error_here(f"ap: `vector_offset` needs a tensor in HBM, found {source!r}")
        if not isinstance(rows, NkiTensor) or rows.size != layout.shape[0]:
            message = f"ap: `vector_offset` must be a tile of {layout.shape[0]} indices"
            raise error_here(f"{message}, found {rows!r}", kind=KernelTypeError)
        view = object.__new__(GatherView)
        view.storage, view.layout, view.shifts = source.storage, layout, ()
        view.partition, view.start = 0, start
        view.rows, view.row_stride, view.row_count = rows, stride, max(count, 1)
        return view

    def table(self) -> NkiTensor:
        """Every row that an index may pick."""
        shape, strides = (self.row_count, *self.shape[1:]), (self.row_stride, *self.strides[1:])
        return new_view(self.storage, self.layout.with_dimensions(shape, strides), 0, self.start)

    def is_indirect(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"a view with a vector_offset, {self.layout.type.describe()}"

    def _derive(
        self, layout: Layout, partition: int, start: int, shifts: tuple[Shift, ...]
    ) -> NkiTensor:
        same_rows = (layout.shape[0], layout.strides[0]) == (self.shape[0], self.strides[0])
        if shifts or not same_rows:
            raise error_here("the first dimension of a view with a `vector_offset` cannot change")
        return GatherView.of(self, layout, start, self.rows, self.row_stride, self.row_count)


def new_view(
    storage: Storage,
    layout: Layout,
    partition: int = 0,
    start: int = 0,
    shifts: tuple[Shift, ...] = (),
) -> NkiTensor:
    view = object.__new__(NkiTensor)
    view.storage = storage
    view.layout = layout
    view.partition = partition
    view.start = start
    view.shifts = shifts
    return view


def _one_key_per_dimension(keys: tuple[object, ...], shape: tuple[int, ...]) -> tuple[object, ...]:
    gaps = [position for position, key in enumerate(keys) if key is ...]
    missing = len(shape) - len(keys) + len(gaps)
    if len(gaps) > 1 or missing < 0:
        message = f"expected at most {len(shape)} indices for the shape {shape}, found {len(keys)}"
        raise error_here(message, Code.OUT_OF_BOUNDS)
    gap = gaps[0] if gaps else len(keys)
    return (*keys[:gap], *[slice(None)] * missing, *keys[gap + 1 :])


_RUN_TIME = (NkiScalar, NkiTensor)


def _selection(key: Any, axis: int, extent: int) -> tuple[Any, int, int]:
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
            if type(first) in _RUN_TIME and 0 < size <= extent:
                return first, size, 1
            first = 0 if type(first) in _RUN_TIME else operator.index(first)
        elif kind in _RUN_TIME:
            return key, 0, 1
        else:
            first = _from_the_end(operator.index(key), extent)
            if not 0 <= first < extent:
                out_of_bounds(_outside(axis, extent, f"index {key}"))
            return first, 0, 1
    except TypeError as error:
        if isinstance(error, KernelTypeError):
            raise
        message = f"expected an integer, a slice of integers or nl.ds as an index, found {key!r}"
        raise error_here(message, kind=KernelTypeError) from None
    if size <= 0:
        raise error_here(_outside(axis, extent, f"the empty range {key}"), Code.OUT_OF_BOUNDS)
    if first < 0 or first + (size - 1) * step >= extent:
        out_of_bounds(_outside(axis, extent, f"{first} to {first + (size - 1) * step}"))
    return first, size, step


def _slice_bounds(key: slice, axis: int, extent: int) -> tuple[int, int, int]:
    step = 1 if key.step is None else operator.index(key.step)
    if step < 1:
        raise error_here(f"the step of a slice must be positive, found {step} on axis {axis}")
    first = 0 if key.start is None else operator.index(key.start)
    stop = extent if key.stop is None else operator.index(key.stop)
    if first < 0 or stop < 0:
        stretch = stop - first
        first, stop = _from_the_end(first, extent), _from_the_end(stop, extent)
        if stop <= first and stretch > 0 and is_dead():
            stop = first + stretch
    return first, -((first - stop) // step), step


def _from_the_end(index: int, extent: int) -> int:
    return index + extent if -extent <= index < 0 else index


def _outside(axis: int, extent: int, found: str) -> str:
    return f"the index is out of bounds: axis {axis} has elements 0 to {extent - 1}, found {found}"
