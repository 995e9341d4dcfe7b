"""What may stand in a tensor's square brackets, and which elements each key selects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nki_dialect.tracer.ranges import LoopIndex

if TYPE_CHECKING:
    from nki_dialect.tracer.tensor import NkiTensor


class DynamicSlice:
    """`size` elements from `start`, which may be known only at run time."""

    __slots__ = ("size", "start")

    def __init__(self, start: Any, size: int) -> None:
        self.start = start
        self.size = size

    def __repr__(self) -> str:
        return f"nl.ds({self.start}, {self.size})"


class TileKey:
    """A key that is a tile of indices. It makes the view itself, from all the keys together."""

    __slots__ = ()

    def view_of(self, source: NkiTensor, keys: Sequence[object]) -> NkiTensor:
        raise NotImplementedError


PLAIN_KEYS = frozenset((int, slice, LoopIndex, DynamicSlice))
"""The usual keys, each of which selects from one dimension."""
