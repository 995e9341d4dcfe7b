"""Walking a dimension tile by tile."""

import sys
from collections.abc import Iterable, Iterator

from nki_dialect.tracer.recording.ranges import LoopRange, is_called_for_a_loop
from nki_dialect.tracer.skipping.state import Stateful
from nki_frontend.api.objects import NKIObject
from nki_frontend.nkilib.checks import at_least

__all__ = ["TiledRange", "TiledRangeIterator"]


class TiledRangeIterator(Stateful, NKIObject):
    """One tile. Its offsets count from the start of the whole dimension, even for a subtile."""

    def __init__(self, tile_size: int, tile_index: int, start_offset: int, end_offset: int) -> None:
        self.size = tile_size
        self.index = tile_index
        self.start_offset = start_offset
        self.end_offset = end_offset

    def _state(self) -> Iterable[object]:
        return self.__dict__.items()

    def __repr__(self) -> str:
        return (
            f"TiledRangeIterator(size={self.size}, index={self.index}, "
            f"start_offset={self.start_offset}, end_offset={self.end_offset})"
        )


def TiledRange(size: int | TiledRangeIterator, tile_size: int) -> tuple[TiledRangeIterator, ...]:
    """The tiles that cover `size` elements, or another tile. The last one holds the remainder."""
    tiles = _Tiles(size, tile_size)
    return tuple(map(tiles.at, range(tiles.count)))


def tiles_in_turn(size: int | TiledRangeIterator, tile_size: int) -> Iterable[TiledRangeIterator]:
    """What a kernel in the sandbox has for `TiledRange`, so that its loop may skip tiles."""
    if is_called_for_a_loop(sys._getframe(1)):
        return _TilesInTurn(size, tile_size)
    return TiledRange(size, tile_size)


class _Tiles:
    def __init__(self, size: int | TiledRangeIterator, tile_size: int) -> None:
        if isinstance(size, TiledRangeIterator):
            self._first, self._size = size.start_offset, size.size
        else:
            self._first, self._size = 0, at_least(0, size, "`size`")
        self._step = at_least(1, tile_size, "`tile_size`")
        self.count = -(-self._size // self._step)

    def at(self, index: int) -> TiledRangeIterator:
        start, left = self._first + index * self._step, self._size - index * self._step
        size = self._step if left >= self._step else left
        return TiledRangeIterator(size, index, start, start + size)


class _TilesInTurn(_Tiles):
    def __iter__(self) -> Iterator[TiledRangeIterator]:
        return map(self.at, LoopRange(0, self.count, 1, None).for_frame(sys._getframe(1)))
