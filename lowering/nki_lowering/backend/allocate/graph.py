"""Build: the tiles of one memory, as rectangles that last for a while.

Two nodes interfere if their spans meet. The graph does not list its edges, since thousands of live
tiles would make millions of them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from nki_dialect.analysis.liveness import Lifetime, Liveness
from nki_dialect.chip.targets import Target
from nki_dialect.enums import Space
from nki_dialect.ops.memory import Allocation, AllocOp
from nki_lowering.backend.allocate.partitions import Group, Ties


@dataclass(eq=False, slots=True)
class Node:
    """A tile, a family's member, or the slots of an `nki.alloc` ring, which lie end to end."""

    lifetime: Lifetime
    op: Allocation
    spans: list[tuple[int, int]]
    """Those of the lifetime."""
    ops: Sequence[Allocation]
    """Several if they share a ring."""
    slots: int
    pitch: int
    """The bytes from one slot to the next."""
    height: int
    """In bands."""
    group: Group
    offset: int
    """How many bands after the start of its group it starts."""
    size: int = 0
    """In units."""
    fixed_at: int | None = None
    """The first unit, if the tile has an address already."""

    @property
    def bands(self) -> list[int]:
        """Those in which it may start."""
        return [band + self.offset for band in self.group.bands]


class _Shape(NamedTuple):
    """What the nodes of one allocation share."""

    ops: Sequence[Allocation]
    slots: int
    pitch: int
    height: int
    is_one_run: bool
    """Whether it is a ring whose address will be one expression."""


class Graph:
    """A band is a quadrant of partitions, and a unit divides every size and every fixed address."""

    def __init__(self, liveness: Liveness, space: Space, target: Target) -> None:
        self.liveness, self.space, self.target = liveness, space, target
        self._alignment, self._aligned = target.alignment(space), partial(target.aligned, space)
        self._ties = Ties(liveness, space, target)
        used = {tile.op for tile in liveness.lifetimes}
        self._shapes = {op: self._shape(op) for op in used if op.tile.space is space}
        self.nodes = [
            self._node(tile)
            for tile in liveness.lifetimes
            if tile.op in self._shapes and not (tile.member and self._shapes[tile.op].is_one_run)
        ]
        extents = list(map(self._extent, self.nodes))
        self.unit = math.gcd(*itertools.chain(*extents)) or self._alignment
        self.capacity = target.capacity(space) // self.unit
        for node, (start, end) in zip(self.nodes, extents, strict=True):
            node.size = (end - start) // self.unit
            node.fixed_at = None if node.lifetime.address is None else start // self.unit

        # A bank of PSUM has one port, so tiles in different partitions do not share it.
        bands = target.partitions // target.quadrant
        packs = space is Space.SBUF and any(node.height < bands for node in self.nodes)
        self.lanes = bands if packs else 1
        """How many tiles can hold the same unit at once."""

    def _shape(self, op: Allocation) -> _Shape:
        ops = self.liveness.sharers.get(op, [op])
        height = -(-max(sharer.tile.rows for sharer in ops) // self.target.quadrant)
        is_one_run = op.ring is not None and op.placement is None and isinstance(op, AllocOp)
        slots = op.copies if is_one_run else 1
        return _Shape(ops, slots, self._aligned(op.tile.row_bytes), height, is_one_run)

    def _node(self, tile: Lifetime) -> Node:
        ops, slots, pitch, height, _ = self._shapes[tile.op]
        group, offset = self._ties.group_of(tile)
        return Node(tile, tile.op, tile.spans, ops, slots, pitch, height, group, offset)

    def _extent(self, node: Node) -> tuple[int, int]:
        if node.lifetime.address is None:
            return 0, node.slots * node.pitch
        start = node.lifetime.address[1]
        end = start + node.op.tile.row_bytes
        return start - start % self._alignment, self._aligned(end)

    def lanes_of(self, node: Node, band: int) -> range:
        """The lanes that a node takes if it starts in `band`."""
        return range(band, min(band + node.height, self.lanes)) if self.lanes > 1 else range(1)

    def profile(self, loads: Iterable[tuple[Node, int]]) -> list[int]:
        """At each tick, the sum of the loads of the nodes that are live."""
        changes = [0] * (len(self.liveness.ticks) + 1)
        for node, load in loads:
            for start, end in node.spans:
                changes[start] += load
                changes[end + 1] -= load
        return list(itertools.accumulate(changes))

    @cached_property
    def lower_bound(self) -> int:
        """No placement ends below this many units."""
        area = self.profile((n, n.size * min(n.height, self.lanes)) for n in self.nodes)
        bounds = [-(-max(area) // self.lanes)]
        bounds += [(node.fixed_at or 0) + node.size for node in self.nodes]
        if self.lanes > 1:
            settled = [node for node in self.nodes if len(node.group.bands) == 1]
            bounds.append(max(self.profile((n, n.size) for n in settled if n.bands == [0])))
        return max(bounds)
