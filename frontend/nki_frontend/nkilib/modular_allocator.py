"""Rings of SBUF tiles, in which many logical tiles take turns in a few physical ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from nki_dialect.enums import Space
from nki_frontend.api.memory import ndarray
from nki_frontend.api.objects import NKIObject
from nki_frontend.nkilib import sizes
from nki_frontend.nkilib.checks import at_least, integers
from nki_frontend.nkilib.kernel_assert import kernel_assert

__all__ = ["ModularAllocator"]


class ModularAllocator(NKIObject):
    """Pins tiles one after another. It frees nothing, but its cursor can be set back."""

    def __init__(self, initial_address: int = 0) -> None:
        self.set_current_address(initial_address)

    def get_current_address(self) -> int:
        return self._current_address

    def set_current_address(self, address: int) -> None:
        self._current_address = at_least(0, address, "an address")

    def alloc_sbuf_tensor(
        self,
        shape: Sequence[int],
        dtype: object,
        block_dim: Sequence[int] | None = None,
        num_free_tiles: Sequence[int] | None = None,
        base_partition: int = 0,
        align_to: int | None = None,
    ) -> Any:
        """Tiles of one shape, in lists nested as `block_dim` says. Without that, a lone tile.

        Along dimension `d`, tile `i` has the bytes of tile `i % num_free_tiles[d]`. By default no
        two tiles share bytes.
        """
        logical = [] if block_dim is None else integers(block_dim, "`block_dim`")
        physical = logical
        if num_free_tiles is not None:
            physical = integers(num_free_tiles, "`num_free_tiles`")
        kernel_assert(
            len(logical) == len(physical),
            f"`block_dim` and `num_free_tiles` must have the same length, "
            f"found {logical} and {physical}",
        )
        for count, ring in zip(logical, physical, strict=True):
            at_least(0, count, "each count of `block_dim`")
            at_least(min(count, 1), ring, "each count of `num_free_tiles`")
        tile_bytes = sizes.bytes_per_partition(shape, dtype)
        start = sizes.align_to(self._current_address, 1 if align_to is None else align_to)

        def tiles(depth: int, slot: int) -> object:
            if depth == len(logical):
                address = base_partition, start + slot * tile_bytes
                return ndarray(shape, dtype, Space.SBUF, address=address)
            ring = physical[depth]
            return [tiles(depth + 1, slot * ring + i % ring) for i in range(logical[depth])]

        result = tiles(0, 0)
        self._current_address = start + math.prod(physical) * tile_bytes
        return result
