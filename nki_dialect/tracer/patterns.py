"""Where an explicit access pattern lies in its storage, and how far it may move."""

from __future__ import annotations

from typing import NamedTuple

from nki_dialect.analysis.access import reach
from nki_dialect.dtypes import DType
from nki_dialect.ops.views import check_partition_stride
from nki_dialect.tracer import arguments
from nki_dialect.tracer.layout import Layout, layout_of
from nki_dialect.tracer.recorder import out_of_bounds
from nki_dialect.tracer.sites import locating
from nki_dialect.types import TensorType


class PlacedPattern(NamedTuple):
    layout: Layout
    partition: int
    start: int
    lowest: int
    highest: int
    """The least and the greatest element that it touches."""
    extent: int
    """The elements of the storage, or of each of its partitions."""

    def check_bounds(self) -> None:
        if self.lowest < 0 or self.highest >= self.extent:
            where = "each partition" if self.layout.on_chip else "the tensor"
            out_of_bounds(
                f"ap: the pattern is out of bounds: {where} has elements 0 to {self.extent - 1}, "
                f"found {self.lowest} to {self.highest}"
            )

    def steps_in_bounds(self, stride: int) -> tuple[int, int]:
        """The least and the greatest number of strides by which it may move."""
        low, high = -(self.lowest // stride), (self.extent - 1 - self.highest) // stride
        if high < low:
            out_of_bounds("ap: the pattern is out of bounds at every run-time offset")
        return low, high


def place_pattern(
    whole: TensorType, pattern: object, dtype: DType, partition: int, start: int, gathers: bool
) -> PlacedPattern:
    """Place a pattern over flattened storage. A gather makes no use of the first stride."""
    pairs, on_chip = arguments.pattern(pattern), whole.space.on_chip
    extent = (whole.row_bytes if on_chip else whole.nbytes) // dtype.itemsize
    if on_chip:
        (stride, rows), *free = pairs
        with locating("ap"):
            check_partition_stride(whole, dtype.itemsize, extent if rows == 1 else stride)
        skipped, start = divmod(start, extent)
        partition += skipped
        if not 0 <= partition <= whole.rows - rows:
            out_of_bounds(
                f"ap: the pattern is out of bounds: the tile has partitions 0 to {whole.rows - 1}, "
                f"found {partition} to {partition + rows - 1}"
            )
        pairs = ((extent, rows), *(free or [(1, 1)]))
    strides, shape = zip(*pairs, strict=True)
    below, above = reach(pairs[on_chip or gathers :])
    layout = layout_of(shape, strides, dtype, whole.space)
    return PlacedPattern(layout, partition, start, start + below, start + above, extent)
