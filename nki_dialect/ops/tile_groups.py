"""Which allocations are one tile of the source.

A `static_range`, a peeled iteration or a pipeline's prologue repeats an allocation. The copies
share a number, so that `nki-multi-buffer` can let them take turns in one ring.

```mlir
%tile = nki.alloc {nki.tile_group = 0} : !nki.tensor<128x512xf32, sbuf>
%tile_1 = nki.alloc {nki.tile_group = 0} : !nki.tensor<128x512xf32, sbuf>
```
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from xdsl.ir import Operation

from nki_dialect.ir.markers import TILE_GROUP, number_of, set_number
from nki_dialect.ops.memory import Allocation
from nki_dialect.support.xdsl_internals import walk


def group_of(tile: Operation) -> int | None:
    """A tile that is allocated in one place only need have none."""
    return number_of(tile, TILE_GROUP)


def group_repeated_tiles(
    origins: Iterable[tuple[Hashable, Iterable[Allocation]]], first: int = 0
) -> None:
    """Make a group of the tiles that have one origin, dtype and space, if there are several.

    The groups are numbered from `first`.
    """
    alike: dict[Hashable, list[Allocation]] = defaultdict(list)
    for origin, tiles in origins:
        for tile in tiles:
            if (kind := tile.tile).on_chip:
                alike[origin, kind.dtype, kind.space].append(tile)
    repeated = (group for group in alike.values() if len(group) > 1)
    for number, group in enumerate(repeated, first):
        for tile in group:
            set_number(tile, TILE_GROUP, number)


@contextmanager
def copying_tiles(function: Operation) -> Iterator[None]:
    """For a pass that repeats code: the copies that it makes of an allocation form a group."""
    tiles = [op for op in walk(function) if isinstance(op, Allocation) and op.tile.on_chip]
    taken = set(map(group_of, tiles))
    free = (number for number in itertools.count() if number not in taken)
    for tile in tiles:
        if group_of(tile) is None:
            set_number(tile, TILE_GROUP, next(free))
    try:
        yield
    finally:
        grouped = [op for op in walk(function) if TILE_GROUP in op.attributes]
        sizes = Counter(map(group_of, grouped))
        for op in grouped:
            if sizes[group_of(op)] == 1:
                del op.attributes[TILE_GROUP]
