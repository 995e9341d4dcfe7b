"""Walking a dimension tile by tile."""

from nki_frontend.api.objects import NKIObject
from nki_frontend.nkilib.checks import at_least

__all__ = ["TiledRange", "TiledRangeIterator"]


class TiledRangeIterator(NKIObject):
    """One tile. Its offsets count from the start of the whole dimension, even for a subtile."""

    def __init__(self, tile_size: int, tile_index: int, start_offset: int, end_offset: int) -> None:
        self.size = tile_size
        self.index = tile_index
        self.start_offset = start_offset
        self.end_offset = end_offset

    def __repr__(self) -> str:
        return (
            f"TiledRangeIterator(size={self.size}, index={self.index}, "
            f"start_offset={self.start_offset}, end_offset={self.end_offset})"
        )


def TiledRange(size: int | TiledRangeIterator, tile_size: int) -> tuple[TiledRangeIterator, ...]:
    """The tiles that cover `size` elements, or another tile. The last one holds the remainder."""
    if isinstance(size, TiledRangeIterator):
        first, end = size.start_offset, size.start_offset + size.size
    else:
        first, end = 0, at_least(0, size, "`size`")
    step = at_least(1, tile_size, "`tile_size`")
    return tuple(
        TiledRangeIterator(min(step, end - start), index, start, min(start + step, end))
        for index, start in enumerate(range(first, end, step))
    )
