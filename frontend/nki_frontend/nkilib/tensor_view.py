"""Strided views that are composed step by step and end as one access pattern."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from nki_dialect.diagnostics import Code, KernelTypeError, KernelValueError
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import dense_strides, restride
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.recorder import is_dead
from nki_dialect.tracer.recording.sites import error_here, locating
from nki_dialect.tracer.values.layout import layout_of
from nki_dialect.tracer.values.reshaping import Names, rearrange
from nki_dialect.tracer.values.scalars import NkiScalar
from nki_dialect.tracer.values.tensor import Cell, NkiTensor
from nki_frontend.api.memory import is_hbm, is_on_chip
from nki_frontend.api.objects import NKIObject
from nki_frontend.nkilib.checks import at_least, integers
from nki_frontend.nkilib.kernel_assert import failure, kernel_assert
from nki_frontend.nkilib.kernel_helpers import get_ceil_quotient

__all__ = ["TensorView"]


class TensorView(NKIObject):
    """A tensor seen through a shape, strides and an offset, which count elements of `dtype`.

    Each operation returns a new view, copies no data and records nothing. `get_view` gives the
    tensor that instructions take. On the chip, dimension 0 stays the partitions.
    """

    base_tensor: NkiTensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: DType
    scalar_offset: NkiScalar | NkiTensor | Cell | None = None
    vector_offset: NkiTensor | None = None
    indirect_dim: int | None = None
    """The dimension of `base_tensor` whose steps the run-time index counts."""

    def __init__(self, base_tensor: NkiTensor | TensorView) -> None:
        if isinstance(base_tensor, TensorView):
            other = base_tensor
            self.base_tensor, self.offset, self.dtype = other.base_tensor, other.offset, other.dtype
            self.shape, self.strides = other.shape, other.strides
            self.scalar_offset, self.vector_offset = other.scalar_offset, other.vector_offset
            self.indirect_dim = other.indirect_dim
            return
        if not isinstance(base_tensor, NkiTensor):
            message = f"TensorView: expected a tensor or a TensorView, found {base_tensor!r}"
            raise error_here(message, kind=KernelTypeError)
        self.base_tensor = base_tensor
        self.shape, self.strides = base_tensor.shape, base_tensor.strides
        self.offset, self.dtype = 0, base_tensor.dtype

    def __repr__(self) -> str:
        return (
            f"TensorView(shape={self.shape}, strides={self.strides}, "
            f"offset={self.offset}, dtype={self.dtype})"
        )

    @staticmethod
    def get_trivial_strides(shape: Sequence[int]) -> tuple[int, ...]:
        """The strides of a dense tensor in row-major order."""
        return dense_strides(arguments.shape(shape))

    def get_dim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def is_sbuf(self) -> bool:
        """Whether dimension 0 counts partitions, as it does in PSUM too."""
        return is_on_chip(self.base_tensor.buffer)

    def is_hbm(self) -> bool:
        return is_hbm(self.base_tensor.buffer)

    def has_dynamic_access(self) -> bool:
        return self.indirect_dim is not None

    def get_view(self) -> NkiTensor:
        """The view as a tensor."""
        return self.base_tensor.ap(
            pattern=list(zip(self.strides, self.shape, strict=True)) or [(1, 1)],
            offset=self.offset,
            scalar_offset=self.scalar_offset,
            vector_offset=self.vector_offset,
            indirect_dim=self.indirect_dim or 0,
            dtype=self.dtype,
        )

    # Picking elements.

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> TensorView:
        """Every `step`-th element from `start` up to `end`, or up to the end of the dimension."""
        dim = self._dimension(dim, "slice")
        if self.vector_offset is not None:
            self._keep_first_dimension(dim == 0, "slice")
        start = arguments.integer(start, "`start`")
        end = at_least(start + 1, end, "slice: `end`")
        step = at_least(1, step, "slice: `step`")
        if self._has_element(dim, start, "slice"):
            end = min(end, self.shape[dim])
        size, stride = get_ceil_quotient(end - start, step), self.strides[dim]
        view = self._splice(dim, dim + 1, [size], [stride * step])
        view.offset += start * stride
        return view

    def select(self, dim: int, index: int | NkiScalar | NkiTensor | Cell) -> TensorView:
        """Pick one element of a dimension, and drop the dimension.

        An `NkiScalar`, a register or a tile of one integer picks it at run time.
        """
        dim = self._dimension(dim, "select")
        self._keep_first_dimension(dim == 0, "select")
        view = self._splice(dim, dim + 1, [], [])
        if isinstance(index, NkiScalar | NkiTensor | Cell):
            view.base_tensor, view.indirect_dim = self._base_to_index(dim, "select")
            view.scalar_offset = index
        else:
            index = arguments.integer(index, "`index`")
            self._has_element(dim, index, "select")
            view.offset += index * self.strides[dim]
        return view

    def vector_select(self, dim: int = 0, vector_offset: NkiTensor | None = None) -> TensorView:
        """Pick a row of dimension 0 at run time for each partition of the tile `vector_offset`."""
        kernel_assert(
            self._dimension(dim, "vector_select") == 0,
            f"vector_select: `dim` must be 0, found {dim}",
        )
        if not isinstance(vector_offset, NkiTensor):
            message = f"vector_select: expected a tile of indices, found {vector_offset!r}"
            raise error_here(message, kind=KernelTypeError)
        kernel_assert(
            self.strides[0] == max(self.strides),
            f"vector_select: dimension 0 must have the largest stride, found {self.strides}",
        )
        view = self._splice(0, 1, vector_offset.shape[:1], self.strides[:1])
        view.base_tensor, view.indirect_dim = self._base_to_index(0, "vector_select")
        view.vector_offset = vector_offset
        return view

    def broadcast(self, dim: int, size: int) -> TensorView:
        """Repeat a dimension of size 1."""
        dim = self._unit_dimension(dim, "broadcast")
        return self._splice(dim, dim + 1, [at_least(1, size, "broadcast: `size`")], [0])

    # Arranging dimensions.

    def permute(self, dims: Sequence[int]) -> TensorView:
        """Dimension `i` of the result is dimension `dims[i]` of this view."""
        order = [self._dimension(dim, "permute") for dim in integers(dims, "`dims`")]
        if sorted(order) != list(range(self.get_dim())):
            raise failure(f"permute: expected each dimension of {self.shape} once, found {dims}")
        self._keep_first_dimension(any(order[:1]), "permute")
        return self._copy([self.shape[dim] for dim in order], [self.strides[dim] for dim in order])

    def expand_dim(self, dim: int) -> TensorView:
        """Insert a dimension of size 1, which becomes dimension `dim`."""
        dim = self._dimension(dim, "expand_dim", extra=1)
        self._keep_first_dimension(dim == 0, "expand_dim")
        stride = self.strides[dim] * self.shape[dim] if dim < self.get_dim() else 1
        return self._splice(dim, dim, [1], [stride])

    def squeeze_dim(self, dim: int) -> TensorView:
        """Drop a dimension of size 1."""
        dim = self._unit_dimension(dim, "squeeze_dim")
        return self._splice(dim, dim + 1, [], [])

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> TensorView:
        """Split a dimension. One of the new sizes may be -1, for what the others leave."""
        dim = self._dimension(dim, "reshape_dim")
        sizes = _sizes(shape, self.shape[dim], "reshape_dim")
        self._keep_first_dimension(dim == 0 and sizes[0] != self.shape[0], "reshape_dim")
        strides = [self.strides[dim] * stride for stride in dense_strides(sizes)]
        return self._splice(dim, dim + 1, sizes, strides)

    def flatten_dims(self, start_dim: int, end_dim: int) -> TensorView:
        """Merge the dimensions from `start_dim` to `end_dim`, both included."""
        first = self._dimension(start_dim, "flatten_dims")
        stop = self._dimension(end_dim, "flatten_dims") + 1
        if first >= stop:
            raise failure(f"flatten_dims: dimension {start_dim} comes after dimension {end_dim}")
        self._keep_first_dimension(first == 0 and stop > 1, "flatten_dims")
        return self._reshaped(first, stop, (math.prod(self.shape[first:stop]),), "flatten_dims")

    def reshape(self, new_shape: Sequence[int]) -> TensorView:
        """The same elements in the same order under another shape, if strides can give that."""
        sizes = _sizes(new_shape, math.prod(self.shape), "reshape")
        kept = int(sizes[:1] == self.shape[:1])
        self._keep_first_dimension(not kept, "reshape")
        return self._reshaped(kept, self.get_dim(), sizes[kept:], "reshape")

    def rearrange(
        self,
        src_pattern: Names,
        dst_pattern: Names,
        fixed_sizes: Mapping[str, int] | None = None,
    ) -> TensorView:
        """Split, permute and merge by name, such as from `("p", ("h", "w"))` to `("p", "w", "h")`.

        `fixed_sizes` gives all factors but one of each dimension that is split.
        """
        is_fixed = self.is_sbuf() or self.vector_offset is not None
        try:
            with locating("rearrange"):
                layout = layout_of(self.shape, self.strides, self.dtype, self.base_tensor.buffer)
            layout = rearrange(layout, is_fixed, src_pattern, dst_pattern, fixed_sizes or {})
        except KernelValueError as error:
            raise failure(error.findings[0].message) from None
        return self._copy(layout.shape, layout.strides)

    def reinterpret_cast(self, new_dtype: object) -> TensorView:
        """The same bytes as another dtype. The last dimension scales with the element size."""
        dtype = arguments.dtype(new_dtype)
        kernel_assert(
            not self.has_dynamic_access(), "reinterpret_cast: cast before the run-time selection"
        )
        view = self._copy(self.shape, self.strides)
        view.dtype = dtype
        if dtype.itemsize == self.dtype.itemsize:
            return view

        def rescaled(elements: int, what: str) -> int:
            nbytes = elements * self.dtype.itemsize
            if nbytes % dtype.itemsize:
                raise failure(
                    f"reinterpret_cast: {what} must be a multiple of {dtype.itemsize} bytes "
                    f"for {dtype}, found {nbytes}"
                )
            return nbytes // dtype.itemsize

        last = self._dimension(-1, "reinterpret_cast")
        self._keep_first_dimension(last == 0, "reinterpret_cast")
        kernel_assert(
            self.strides[last] == 1,
            f"reinterpret_cast: the last dimension must have stride 1, found {self.strides[last]}",
        )
        view.shape = (*self.shape[:last], rescaled(self.shape[last], "the last dimension"))
        view.strides = (*(rescaled(stride, "a stride") for stride in self.strides[:last]), 1)
        view.offset = rescaled(self.offset, "the offset")
        return view

    # What the operations share.

    def _copy(self, shape: Iterable[int], strides: Iterable[int]) -> TensorView:
        view = TensorView(self)
        view.shape, view.strides = tuple(shape), tuple(strides)
        if min(view.strides, default=0) < 0:
            raise failure(f"a TensorView cannot have a negative stride, found {view.strides}")
        return view

    def _splice(
        self, first: int, stop: int, sizes: Iterable[int], strides: Iterable[int]
    ) -> TensorView:
        """A copy with other dimensions in place of those from `first` up to `stop`."""
        return self._copy(
            (*self.shape[:first], *sizes, *self.shape[stop:]),
            (*self.strides[:first], *strides, *self.strides[stop:]),
        )

    def _reshaped(self, first: int, stop: int, sizes: tuple[int, ...], caller: str) -> TensorView:
        old_sizes, old_strides = self.shape[first:stop], self.strides[first:stop]
        strides = old_strides if sizes == old_sizes else restride(old_sizes, old_strides, sizes)
        if strides is None:
            raise failure(
                f"{caller}: dimensions must be contiguous to merge, "
                f"found the sizes {old_sizes} with the strides {old_strides}"
            )
        return self._splice(first, stop, sizes, strides)

    def _dimension(self, dim: object, caller: str, extra: int = 0) -> int:
        number, count = arguments.integer(dim, "a dimension"), self.get_dim() + extra
        if not -count <= number < count:
            raise failure(f"{caller}: the shape {self.shape} has no dimension {number}")
        return number % count

    def _unit_dimension(self, dim: object, caller: str) -> int:
        number = self._dimension(dim, caller)
        self._keep_first_dimension(number == 0, caller)
        if self.shape[number] != 1:
            raise failure(f"{caller}: dimension {number} of {self.shape} must have size 1")
        return number

    def _keep_first_dimension(self, would_change: bool, caller: str) -> None:
        if would_change and self.vector_offset is not None:
            raise failure(f"{caller}: dimension 0 cannot change after vector_select")
        if would_change and self.is_sbuf():
            raise failure(f"{caller}: dimension 0 of a tile must stay the partition dimension")

    def _has_element(self, dim: int, index: int, caller: str) -> bool:
        """Refuse an index outside the dimension, unless a false predicate guards it."""
        is_inside = 0 <= index < self.shape[dim]
        if not is_inside and not is_dead():
            raise failure(
                f"{caller}: dimension {dim} has elements 0 to {self.shape[dim] - 1}, found {index}",
                Code.OUT_OF_BOUNDS,
            )
        return is_inside

    def _base_to_index(self, dim: int, caller: str) -> tuple[NkiTensor, int]:
        """The base tensor, reshaped if need be, and a dimension of it with the stride of `dim`."""
        kernel_assert(
            not self.has_dynamic_access(), f"{caller}: a view can have only one run-time selection"
        )
        kernel_assert(self.strides[dim] != 0, f"{caller}: dimension {dim} is a broadcast")
        base = self.base_tensor
        if self.dtype.itemsize < base.dtype.itemsize and base.strides[-1] == 1:
            base = base.view(self.dtype)  # so that a step may be less than one of its elements
        wanted = self.strides[dim] * self.dtype.itemsize
        steps = [stride * base.dtype.itemsize for stride in base.strides]
        # Only the partitions themselves can be indexed by the partition dimension.
        candidates = range(base.ndim)[int(self.is_sbuf() and dim > 0) :][::-1]
        for axis in candidates:
            if steps[axis] == wanted:
                return base, axis
        for axis in candidates:
            if steps[axis] and wanted % steps[axis] == 0:
                outer, left = divmod(base.shape[axis], inner := wanted // steps[axis])
                if not left:
                    shape = (*base.shape[:axis], outer, inner, *base.shape[axis + 1 :])
                    return base.reshape(shape), axis
        raise failure(
            f"Cannot create base dim with stride {self.strides[dim]} "
            f"from a tensor of the shape {self.base_tensor.shape}"
        )


def _sizes(shape: Sequence[int], total: int, caller: str) -> tuple[int, ...]:
    """Positive sizes whose product is `total`, with a -1 filled in."""
    sizes = integers(shape, "a shape")
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = total // others
    if min(sizes, default=0) < 1 or math.prod(sizes) != total:
        raise failure(f"{caller}: expected a shape of {total} elements, found {tuple(shape)}")
    return tuple(sizes)
