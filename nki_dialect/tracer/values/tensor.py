"""The tensors that a kernel handles while it is traced. Views are free: they record nothing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, NamedTuple, NoReturn, Self

from nki_dialect.diagnostics import KernelError, KernelIndexError, KernelTypeError
from nki_dialect.enums import Space
from nki_dialect.ir import dtypes
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import dense_strides
from nki_dialect.rulebook import indirection, views
from nki_dialect.rulebook import operands as rules
from nki_dialect.tracer import arguments
from nki_dialect.tracer.bytecode.code import Bytecode
from nki_dialect.tracer.bytecode.statements import is_asserted
from nki_dialect.tracer.recording.objections import is_kernels_call, object_here
from nki_dialect.tracer.recording.recorder import out_of_bounds
from nki_dialect.tracer.recording.records import Boundary, Scope, Storage
from nki_dialect.tracer.recording.reporting import COLLECTED, survive
from nki_dialect.tracer.recording.sites import Site, error_here, locating
from nki_dialect.tracer.typing.classes import tensor
from nki_dialect.tracer.typing.metaclasses import concrete_tensor_type
from nki_dialect.tracer.values import reshaping
from nki_dialect.tracer.values.debug_values import Peekable
from nki_dialect.tracer.values.geometry import Geometry
from nki_dialect.tracer.values.keys import (
    EmptyRange,
    RunTimeKey,
    one_key_per_dimension,
    plain_part,
    selection,
)
from nki_dialect.tracer.values.layout import Layout, layout_of
from nki_dialect.tracer.values.patterns import in_storage_terms, place_pattern
from nki_dialect.tracer.values.python_tests import Incomparable, check_truth_test, rows_of
from nki_dialect.tracer.values.reshaping import rescale
from nki_dialect.tracer.values.scalars import NkiScalar

_ROWS_CHANGED = "the first dimension of a view with a `vector_offset` cannot change"


class Shift(NamedTuple):
    """A run-time part of a view's offset: `scalar * stride`, for `low <= scalar <= high`."""

    scalar: NkiScalar | NkiTensor
    stride: int
    low: int
    high: int


class TileKey:
    """A key that is a tile of indices. It makes the view itself, from all the keys together."""

    __slots__ = ()

    def view_of(self, source: NkiTensor, keys: Sequence[object]) -> NkiTensor:
        raise NotImplementedError


class Cell(RunTimeKey):
    """Holds a run-time integer, which is read where it is used."""

    __slots__ = ("cell",)

    cell: NkiTensor


class NkiTensor(Geometry, Peekable, Incomparable, tensor, metaclass=concrete_tensor_type):
    """A tensor, or a view of one. On the chip, its first dimension counts partitions."""

    __slots__ = ("layout", "partition", "shifts", "start", "storage")

    shifts: tuple[Shift, ...]

    # These record instructions, so the front end supplies them.
    _assign: ClassVar[Callable[[NkiTensor, object], None]]
    _copy_as_row: ClassVar[Callable[[NkiTensor], NkiTensor]]

    def __init__(
        self,
        shape: Sequence[int],
        dtype: object,
        storage: Storage | None,
        buffer: Space = Space.SBUF,
        name: str = "",
    ) -> None:
        """A dense view of another tensor's `storage`. With None, a placeholder for `trace`."""
        sizes, space = arguments.shape(shape), arguments.buffer(buffer)
        with locating("NkiTensor"):
            self.layout = layout_of(sizes, dense_strides(sizes), arguments.dtype(dtype), space)
        self.partition, self.start, self.shifts = 0, 0, ()
        if storage is None:
            nowhere = Scope(None, boundary=Boundary.KERNEL)
            storage = Storage(self.layout.type, Site((), ()), 0, nowhere, 0)
        elif not isinstance(storage, Storage) or not self.layout.fills(storage.type):
            message = f"NkiTensor: `storage` must be that of a tensor as large as {self!r}"
            raise error_here(message, kind=KernelTypeError)
        storage.label = storage.label or arguments.label(name)
        self.storage = storage

    @property
    def data(self) -> Self:
        """The tensor itself, so that it may stand where a grid does."""
        return self

    @property
    def base_tensor(self) -> NkiTensor:
        """The whole tensor that this is a view of, as it was allocated."""
        whole = self.storage.type
        return new_view(
            self.storage, layout_of(whole.shape, whole.strides, whole.dtype, whole.space)
        )

    def is_indirect(self) -> bool:
        """Whether the view's position is known only at run time."""
        return bool(self.shifts)

    def _summary(self) -> str:
        return f"NkiTensor({self.layout.type.describe()})"

    def _viewed(self) -> NkiTensor:
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NkiTensor]:
        """Indexing alone would never stop where a false predicate excuses it."""
        return rows_of(self)

    def __bool__(self) -> bool:
        """Kernels test optional tensors with `if tensor:`. Only `assert` may test the values."""
        try:
            check_truth_test(self, self.storage, self.layout, sys._getframe(1))
        except KernelTypeError:
            if is_asserted(*Bytecode.where(sys._getframe(1))):
                return self._holds_everywhere()
            raise
        return True

    def _derive(
        self, layout: Layout, partition: int, start: int, shifts: tuple[Shift, ...]
    ) -> NkiTensor:
        return new_view(self.storage, layout, partition, start, shifts)

    def _with(self, layout: Layout) -> NkiTensor:
        return self._derive(layout, self.partition, self.start, self.shifts)

    def __getitem__(self, key: object) -> NkiTensor:
        layout = self.layout
        keys = key if type(key) is tuple else (key,)
        if type(self) is NkiTensor and (found := plain_part(layout, keys)):
            part, rows, offset = found
            return new_view(
                self.storage, part, self.partition + rows, self.start + offset, self.shifts
            )
        try:
            view = self._part(keys)
        except KernelError as error:
            if not is_kernels_call():
                raise
            return stand_in(error, self, *keys)
        if len(view.shifts) > max(1, len(self.shifts)) and is_kernels_call():
            object_here(rules.SECOND_RUN_TIME_INDEX, "the view has a second run-time index")
        return view

    def _part(self, keys: tuple[object, ...]) -> NkiTensor:
        layout = self.layout
        for item in keys:
            if isinstance(item, TileKey):
                return item.view_of(self, keys)
        keys = one_key_per_dimension(keys, layout.shape)
        shape: list[int] = []
        strides: list[int] = []
        partition, start, shifts = self.partition, self.start, self.shifts
        for axis, item in enumerate(keys):
            extent, stride = layout.shape[axis], layout.strides[axis]
            try:
                first, size, step = selection(item, axis, extent)
            except EmptyRange as empty:
                return EmptyView.of(self, layout, empty.error)
            across_partitions = layout.on_chip and not axis
            if not isinstance(first, int):
                index = run_time_index(first, layout, across_partitions)
                shifts += (Shift(index, stride, 0, extent - (size or 1)),)
            elif not across_partitions:
                start += first * stride
            elif step == 1 or size == 1:
                partition, size, step = partition + first, size or 1, 1
            else:
                message = f"partitions must be consecutive, found a step of {step}"
                raise error_here(message, rule=rules.PARTITION_STRIDE)
            if size:
                shape.append(size)
                strides.append(stride * step)
        if len(shape) <= layout.on_chip:
            shape.append(1)
            strides.append(1)
        layout = layout_of(tuple(shape), tuple(strides), layout.dtype, layout.space)
        return self._derive(layout, partition, start, shifts)

    def __setitem__(self, key: object, value: object) -> None:
        """Fill the part with a number, or copy, load or store a tensor into it."""
        self[key]._assign(value)

    def select(self, dim: int, index: int | NkiScalar | NkiTensor) -> NkiTensor:
        """Pick one element of a dimension, and drop the dimension."""
        if self.is_indirect() and not isinstance(index, Integral) and is_kernels_call():
            object_here(rules.SECOND_RUN_TIME_INDEX, "select: the view has a run-time index")
        if isinstance(index, int) and arguments.offset(index, "`index`") < 0 and is_kernels_call():
            object_here(views.NEGATIVE_SELECT, f"select: `index` is negative, found {index}")
        return self[(*[slice(None)] * arguments.axis(dim, self.shape), index)]

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> NkiTensor:
        """Keep `start:end:step` of one dimension. Neither bound counts from the end."""
        axis = arguments.axis(dim, self.shape)
        if min(arguments.offset(start, "`start`"), arguments.offset(end, "`end`")) < 0:
            out_of_bounds(f"slice: the range is out of bounds, found {start} to {end}")
        return self[(*[slice(None)] * axis, slice(start, end, step))]

    def vector_select(self, dim: int, vector_offset: NkiTensor) -> NkiTensor:
        """The rows of a tensor in HBM that a tile of one index for each partition picks."""
        if arguments.axis(dim, self.shape) != 0:
            message = f"vector_select: `dim` must be 0, found {dim}"
            raise error_here(message, rule=views.VECTOR_OFFSET)
        if self.is_indirect():
            message = "vector_select: the view already has a run-time offset"
            raise error_here(message, rule=views.ONE_OFFSET)
        if self.dtype is not self.storage.type.dtype and is_kernels_call():
            object_here(views.GATHER_OF_CAST, f"vector_select: the view is cast to {self.dtype}")
        count = vector_offset.size if isinstance(vector_offset, NkiTensor) else 1
        rows = self._with(self.layout.with_dimensions((count, *self.shape[1:]), self.strides))
        return GatherView.of(
            rows, rows.layout, self.start, vector_offset, self.strides[0], len(self)
        )

    def indirect(self, index: NkiTensor, num_elem: int | None = None) -> IndirectView:
        """The elements of each partition at the offsets in `index`, for the compute engines.

        A group of partitions shares its offsets, which count down the group first.
        """
        if not (self.layout.on_chip and isinstance(index, NkiTensor) and len(index) == len(self)):
            message = f"indirect: expected two tiles of equally many partitions, found {self!r}"
            raise error_here(
                f"{message} and {index!r}", kind=KernelTypeError, rule=indirection.INDEX_SHAPE
            )
        count = index.size if num_elem is None else num_elem
        return IndirectView(self, index, arguments.shape((len(self), count)))

    def reshape(self, shape: Sequence[int]) -> NkiTensor:
        """The same elements under another shape. A tile keeps its partitions.

        The exception is a column made into a row. That is a copy, and no view.
        """
        is_column = self.layout.on_chip and self.size == len(self) > 1
        if is_column and arguments.shape(shape, total=self.size) == (1, self.size):
            if is_kernels_call():
                object_here(views.COLUMN_AS_ROW, f"reshape: {self.shape} must keep its partitions")
            return self._copy_as_row()
        return self._with(reshaping.reshape(self.layout, self._has_fixed_rows, shape))

    def view(self, dtype: object) -> NkiTensor:
        """The same bytes as another dtype. The last dimension scales with the element size."""
        new_dtype = arguments.dtype(dtype)
        self._check_element_size(new_dtype, "view")
        if self.is_indirect() and is_kernels_call():
            object_here(rules.CAST_AFTER_INDEX, "view: the view has a run-time index")
        layout = reshaping.reinterpret(self.layout, new_dtype)
        start = rescale(self.start, self.layout, new_dtype, "the offset")
        return self._derive(layout, self.partition, start, self.shifts)

    reinterpret_cast = view

    def _check_element_size(self, dtype: DType, method: str) -> None:
        if dtype.itemsize != self.dtype.itemsize and self.is_indirect():
            message = f"{method}: a view with a run-time offset keeps its element size"
            raise error_here(message, rule=views.CAST_SIZE)

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: NkiScalar | NkiTensor | Cell | None = None,
        vector_offset: NkiTensor | None = None,
        indirect_dim: int = 0,
        dtype: object = None,
    ) -> NkiTensor:
        """View the flattened storage through `[stride, size]` pairs, `offset` after this view.

        A run-time offset counts steps of this tensor's dimension `indirect_dim`. `scalar_offset`
        moves the whole view. `vector_offset` gives each of its rows a place of its own.
        """
        new_dtype = self.dtype if dtype is None else arguments.dtype(dtype)
        self._check_element_size(new_dtype, "ap")
        start = rescale(self.start, self.layout, new_dtype, "the offset")
        further = 0 if offset is None else arguments.offset(offset, "`offset`")
        if self._is_a_dense_strip():
            whole = self.storage.type
            pattern, further = in_storage_terms(self.layout, whole, pattern, new_dtype, further)
        start += further
        gathers = vector_offset is not None
        placed = place_pattern(
            self.storage.type, pattern, new_dtype, self.partition, start, gathers
        )
        if scalar_offset is None and not gathers:
            try:
                if not self.is_indirect():
                    placed.check_bounds()
            except KernelIndexError as error:
                return StrayView.of(self, placed.layout, error)
            return self._derive(placed.layout, placed.partition, placed.start, self.shifts)

        if scalar_offset is not None and gathers:
            message = "ap: give `scalar_offset` or `vector_offset`, not both"
            raise error_here(message, rule=views.ONE_OFFSET)
        axis = arguments.axis(indirect_dim, self.shape)
        stride = rescale(self.strides[axis], self.layout, new_dtype, "the stride of `indirect_dim`")
        if self.is_indirect() or stride <= 0:
            message = "ap: a run-time offset needs a static view with a positive stride"
            raise error_here(message, rule=views.ONE_OFFSET)
        low, high = placed.steps_in_bounds(stride)
        if gathers:
            if axis:
                message = f"ap: a `vector_offset` needs `indirect_dim` 0, found {indirect_dim}"
                object_here(rules.VECTOR_OFFSET_DIMENSION, message)
            return GatherView.of(self, placed.layout, placed.start, vector_offset, stride, high + 1)
        index = run_time_index(scalar_offset, self.layout, self.layout.on_chip and axis == 0)
        shift = Shift(index, stride, low, high)
        return self._derive(placed.layout, placed.partition, placed.start, (shift,))


class Wrapper:
    """What another generation of the language hands to kernels in a tensor's place."""

    __slots__ = ()

    def unwrapped(self) -> NkiTensor:
        raise NotImplementedError

    @property
    def wrapped(self) -> NkiTensor | None:
        """The view that it has now, if any. Unlike `unwrapped`, this records nothing."""
        return None


class StrayView(NkiTensor):
    """A pattern that is out of bounds. Kernels make such views and leave them unused."""

    __slots__ = ("error",)

    error: KernelError

    @classmethod
    def of(cls, source: NkiTensor, layout: Layout, error: KernelError) -> Self:
        view = object.__new__(cls)
        view.storage, view.layout, view.error = source.storage, layout, error
        view.partition, view.start, view.shifts = 0, 0, ()
        return view

    def _derive(self, *_: object) -> NoReturn:
        raise self.error


class EmptyView(StrayView):
    """A slice with no elements, which has no layout of its own."""

    __slots__ = ()

    @property
    def shape(self) -> NoReturn:
        raise self.error


class RefusedView(EmptyView):
    """Stands for the result of a call that was refused, so that a check can go on."""

    __slots__ = ()

    def __getitem__(self, key: object) -> Self:
        return self

    def depends_on(self, *_: object) -> Self:
        """It may stand for an instruction too."""
        return self


def stand_in(error: KernelError, *operands: object) -> RefusedView:
    """Raise the error, or in a check report it. What follows from an earlier one is no news."""
    if (collection := COLLECTED.get()) is None:
        raise error from None
    for operand in operands:
        if isinstance(operand, RefusedView):
            return operand
    survive(error)
    collection.is_incomplete = collection.has_stand_ins = True
    model = NkiTensor((1, 1), dtypes.float32, None)
    return RefusedView.of(model, model.layout, error)


@dataclass(frozen=True, eq=False)
class IndirectView(Incomparable):
    """What `NkiTensor.indirect` gives. It serves only as an instruction's operand."""

    table: NkiTensor
    index: NkiTensor
    shape: tuple[int, ...]

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    @property
    def buffer(self) -> Space:
        return self.table.buffer

    def is_indirect(self) -> bool:
        return True


class GatherView(NkiTensor):
    """A view of HBM whose row `p` starts at `rows[p] * row_stride`. Only DMA can follow it."""

    __slots__ = ("row_count", "row_stride", "rows")

    rows: NkiTensor
    row_stride: int
    row_count: int

    @classmethod
    def of(
        cls, source: NkiTensor, layout: Layout, start: int, rows: object, stride: int, count: int
    ) -> Self:
        if isinstance(source, StrayView):
            raise source.error
        if layout.on_chip:
            message = f"`vector_offset` needs a tensor in HBM, found {source!r}"
            raise error_here(message, rule=views.VECTOR_OFFSET)
        if not isinstance(rows, NkiTensor) or rows.size < layout.shape[0]:
            message = f"`vector_offset` must be a tile of {layout.shape[0]} indices"
            raise error_here(
                f"{message}, found {rows!r}", kind=KernelTypeError, rule=views.VECTOR_OFFSET
            )
        view = object.__new__(cls)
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

    @property
    def _has_fixed_rows(self) -> bool:
        return True

    def __getitem__(self, key: object) -> NkiTensor:
        first, *_ = one_key_per_dimension(key if type(key) is tuple else (key,), self.shape)
        view = super().__getitem__(key)
        if not isinstance(view, StrayView) and selection(first, 0, len(self))[1] != len(self):
            raise error_here(_ROWS_CHANGED, rule=views.FIRST_DIMENSION)
        return view

    def __repr__(self) -> str:
        return f"a view with a vector_offset, {self.layout.type.describe()}"

    def _derive(
        self, layout: Layout, partition: int, start: int, shifts: tuple[Shift, ...]
    ) -> NkiTensor:
        same_rows = (layout.shape[0], layout.strides[0]) == (self.shape[0], self.strides[0])
        if shifts:
            message = "a view with a `vector_offset` takes no other run-time offset"
            raise error_here(message, rule=views.ONE_OFFSET)
        if not same_rows:
            raise error_here(_ROWS_CHANGED, rule=views.FIRST_DIMENSION)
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


def run_time_index(index: object, layout: Layout, across_partitions: bool) -> NkiScalar | NkiTensor:
    if across_partitions:
        message = "the first partition must be known when the kernel is traced"
        raise error_here(message, rule=views.RUN_TIME_PARTITION)
    if isinstance(index, Cell):
        return index.cell
    if not isinstance(index, NkiScalar | NkiTensor):
        message = f"expected an NkiScalar or a tile of one integer, found {index!r}"
        raise error_here(message, kind=KernelTypeError, rule=views.RUN_TIME_INDEX)
    if isinstance(index, NkiTensor) and (index.size != 1 or not index.dtype.is_integer):
        message = f"a run-time index must be one integer, found {index!r}"
        raise error_here(message, kind=KernelTypeError, rule=views.RUN_TIME_INDEX)
    if isinstance(index, NkiTensor) and index.buffer not in (Space.SBUF, Space.REGISTER):
        object_here(views.INDEX_MEMORY, f"a run-time index must be in sbuf, found {index.buffer}")
    if layout.on_chip and index.dtype == dtypes.int64:
        message = f"an offset into {layout.space} must have 32 bits, found 64"
        raise error_here(message, kind=KernelTypeError, rule=views.RUN_TIME_INDEX)
    return index
