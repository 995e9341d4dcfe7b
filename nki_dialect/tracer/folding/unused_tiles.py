"""Dead code elimination for the tiles that a loop makes and nothing uses.

An allocator for rings returns a list of the ring's logical length, of which a kernel may use a
part or nothing:

    tiles = [nl.ndarray(..., address=(0, 512 * (i % 2))) for i in range(32)]

Invariant: a tile holds its bytes only from its first use, so no memory and no result changes. A
tile outside any loop costs one line, and stays for the reader and for `dce`.
"""

from __future__ import annotations

from nki_dialect.tracer.calls import AllocationTemplate
from nki_dialect.tracer.recording.records import Loop, Record, Region, Scope, Storage


def drop_unused_tiles(root: Scope) -> list[Storage]:
    """Remove their records, and give the tiles."""
    dropped: list[Storage] = []
    _sweep(root, dropped, in_loop=False)
    return dropped


def _sweep(scope: Scope, dropped: list[Storage], in_loop: bool) -> None:
    """Goes backwards, so that each use is seen before its allocation."""
    count = len(dropped)
    for item in reversed(scope.items):
        if type(item) is Record:
            for operand in item.operands:
                operand.storage.is_used = True
            tile = item.result
            if tile is None or tile.is_used or tile.anchor is not None:
                continue
            if in_loop and isinstance(item.template, AllocationTemplate):
                dropped.append(tile)
        elif isinstance(item, Loop):
            for iteration in reversed(item.iterations):
                _sweep(iteration, dropped, in_loop=True)
        elif isinstance(item, Region):
            _sweep(item.body, dropped, in_loop)
            for operand in item.head.operands:
                operand.storage.is_used = True
    if len(dropped) > count:
        unused = set(dropped[count:])
        scope.items[:] = [
            item for item in scope.items if getattr(item, "result", None) not in unused
        ]
