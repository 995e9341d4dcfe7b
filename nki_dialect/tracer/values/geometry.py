"""What a view's layout and place say of it, and the views that only rearrange its dimensions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Self

from nki_dialect.enums import Space
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import dense_strides
from nki_dialect.tracer.recording.records import Storage
from nki_dialect.tracer.values import reshaping
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.reshaping import Names


class Geometry:
    __slots__ = ()

    storage: Storage
    layout: Layout
    partition: int
    start: int
    """The first element within `partition`. HBM counts as one partition."""

    def _with(self, layout: Layout) -> Self:
        raise NotImplementedError

    @property
    def _has_fixed_rows(self) -> bool:
        return self.layout.on_chip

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

    @property
    def address(self) -> tuple[int, ...] | None:
        """The partition and byte that the storage is pinned to, if it is."""
        return self.storage.address or None

    def is_contiguous(self) -> bool:
        """Whether the elements follow one another in storage, within each partition of a tile."""
        free = slice(int(self.layout.on_chip), None)
        shape = self.shape[free]
        dimensions = zip(shape, self.strides[free], dense_strides(shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in dimensions)

    def get_pattern(self) -> list[list[int]]:
        return [[stride, size] for stride, size in zip(self.strides, self.shape, strict=True)]

    def _is_a_dense_strip(self) -> bool:
        """Whether it takes a run of each of its partitions, and not all."""
        is_narrower = self.layout.on_chip and self.size < self.shape[0] * self.strides[0]
        return is_narrower and self.is_contiguous()

    def permute(self, dims: Sequence[int]) -> Self:
        """The dimensions in the order `dims`."""
        return self._with(reshaping.permute(self.layout, self._has_fixed_rows, dims))

    def broadcast(self, dim: int, size: int) -> Self:
        """Repeat a dimension of size 1."""
        return self._with(reshaping.broadcast(self.layout, self._has_fixed_rows, dim, size))

    def expand_dim(self, dim: int) -> Self:
        """Add a dimension of size 1, which becomes number `dim`."""
        return self._with(reshaping.expand_dim(self.layout, self._has_fixed_rows, dim))

    def squeeze_dim(self, dim: int) -> Self:
        """Drop a dimension of size 1, unless it is the only one besides the partitions."""
        return self._with(reshaping.squeeze_dim(self.layout, self._has_fixed_rows, dim))

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> Self:
        """Split one dimension. One size may be -1."""
        return self._with(reshaping.reshape_dim(self.layout, self._has_fixed_rows, dim, shape))

    def flatten_dims(self, start_dim: int, end_dim: int) -> Self:
        """Merge the dimensions from `start_dim` to `end_dim`, both included."""
        fixed = self._has_fixed_rows
        return self._with(reshaping.flatten_dims(self.layout, fixed, start_dim, end_dim))

    def rearrange(
        self, src_pattern: Names, dst_pattern: Names, fixed_sizes: Mapping[str, int] | None = None
    ) -> Self:
        """Split, reorder and merge dimensions by name: `("p", ("h", "w"))` to `("p", "w", "h")`."""
        fixed, known = self._has_fixed_rows, fixed_sizes or {}
        return self._with(reshaping.rearrange(self.layout, fixed, src_pattern, dst_pattern, known))
