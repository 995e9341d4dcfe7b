"""`nki-allocate`: give every on-chip tile an address."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from nki_dialect.analysis.liveness import Lifetime, births, lifetimes
from nki_dialect.diagnostics import Code, KernelError, RuleError, note_at
from nki_dialect.enums import ON_CHIP, Space
from nki_dialect.ops.memory import Allocation, AllocOp, Placement
from nki_dialect.targets import Target, target_of
from nki_dialect.types import member_count
from nki_dialect.verification import kernels

_TILES_LISTED = 12


@dataclass(frozen=True)
class AllocatePass(ModulePass):
    """Colour the tiles so that two which are live at once share no byte.

    Tiles that have an address keep it. The others go, largest first, to the lowest address that
    their neighbours leave free.
    """

    name = "nki-allocate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernels(op):
            _allocate(function)


def _allocate(function: FuncOp) -> None:
    tiles = [t for t in lifetimes(function) if t.address or not (_is_run(t) and t.member)]
    chosen: dict[tuple[Allocation, int], int] = {}
    for space in ON_CHIP:
        here = [tile for tile in tiles if tile.op.tile.space is space]
        for tile, byte in _Colouring(here, space, target_of(function)).solve().items():
            chosen[tile.op, tile.member] = byte
    for op in function.walk():
        if isinstance(op, Allocation) and op.tile.space.on_chip and op.placement is None:
            members = range(member_count(op.results[0]) if op.ring is None else op.copies)
            if isinstance(op, AllocOp):
                first, pitch = chosen.get((op, 0), 0), _pitch(op, target_of(function))
                op.place(Placement.ASSIGNED, [(0, first + slot * pitch) for slot in members])
                continue
            op.place(Placement.ASSIGNED, [(0, chosen.get((op, member), 0)) for member in members])


def _is_run(tile: Lifetime) -> bool:
    """Whether the tile stands for all the slots of a ring, which lie side by side."""
    return isinstance(tile.op, AllocOp) and tile.op.turn is not None


def fits(function: FuncOp, *spaces: Space) -> bool:
    """Whether the function's tiles can be placed without a spill. It is left as it is."""
    tiles = [t for t in lifetimes(function) if t.address or not (_is_run(t) and t.member)]
    try:
        for space in spaces or ON_CHIP:
            here = [tile for tile in tiles if tile.op.tile.space is space]
            _Colouring(here, space, target_of(function)).solve()
    except KernelError:
        return False
    return True


def _pitch(op: Allocation, target: Target) -> int:
    return op.tile.row_bytes + -op.tile.row_bytes % target.alignment(op.tile.space)


class _Colouring:
    """The tiles of one memory. Each that lacks an address starts at partition 0."""

    def __init__(self, tiles: Sequence[Lifetime], space: Space, target: Target) -> None:
        self.space, self.target = space, target
        self.capacity, self.alignment = target.capacity(space), target.alignment(space)
        self.size = {tile: tile.op.tile.row_bytes for tile in tiles}
        for tile in filter(_is_run, tiles):
            self.size[tile] += (tile.op.copies - 1) * _pitch(tile.op, target)
        self.free = [tile for tile in tiles if tile.address is None]
        self.neighbours: dict[Lifetime, set[Lifetime]] = defaultdict(set)
        for tile, live in births(tiles):
            self._meet(tile, [other for other in live if other is not tile])

    def _meet(self, tile: Lifetime, others: Sequence[Lifetime]) -> None:
        demand = sum(self.size[t] for t in (tile, *others) if t.address is None)
        if demand > self.capacity:
            raise self._does_not_fit(tile, others)
        for other in others:
            if _share_partitions(tile, other):
                self.neighbours[tile].add(other)
                self.neighbours[other].add(tile)

    def solve(self) -> dict[Lifetime, int]:
        """Try two orders and keep the better: by size packs tightly, but not always."""
        by_size = sorted(self.free, key=lambda tile: -self.size[tile])
        attempts = [self._first_fit(order) for order in (by_size, self.free)]
        best = min(attempts, key=self._high_water)
        for tile, byte in best.items():
            if byte + self.size[tile] > self.capacity:
                raise self._does_not_fit(tile, self._crowd_round(tile))
        return best

    def _first_fit(self, order: Iterable[Lifetime]) -> dict[Lifetime, int]:
        placed: dict[Lifetime, int] = {}
        for tile in order:
            taken = []
            for other in self.neighbours[tile]:
                start = other.address[1] if other.address else placed.get(other)
                if start is not None:
                    taken.append((start, start + self.size[other]))
            byte = 0
            for start, end in sorted(taken):
                if byte + self.size[tile] <= start:
                    break
                byte = max(byte, -(-end // self.alignment) * self.alignment)
            placed[tile] = byte
        return placed

    def _high_water(self, placed: Mapping[Lifetime, int]) -> int:
        return max((byte + self.size[tile] for tile, byte in placed.items()), default=0)

    def _crowd_round(self, tile: Lifetime) -> list[Lifetime]:
        """The largest set of neighbours that are live together with the tile."""
        moments = ([born, *live] for born, live in births([tile, *self.neighbours[tile]]))
        crowd = max(
            (m for m in moments if tile in m), key=lambda m: sum(map(self.size.__getitem__, m))
        )
        return [other for other in crowd if other is not tile]

    def _does_not_fit(self, tile: Lifetime, others: Sequence[Lifetime]) -> KernelError:
        groups: dict[Allocation, int] = defaultdict(int)
        for live in (tile, *others):
            groups[live.op] += 1
        need = sum(-(-self.size[t] // self.alignment) * self.alignment for t in (tile, *others))
        gaps = "" if need > self.capacity else ", but no gap between them is large enough"
        problem = RuleError(
            f"`{tile.op.label}` does not fit in {self.space}: {self.target.name} has "
            f"{self.capacity} bytes in each partition, and the {len(others) + 1} tiles that are "
            f"live at once need {need}{gaps}",
            Code.OVER_CAPACITY,
        )
        largest = sorted(groups, key=lambda op: -op.tile.row_bytes * groups[op])[:_TILES_LISTED]
        return problem.at_op(tile.op, [note_at(op, _describe(op, groups[op])) for op in largest])


def _share_partitions(first: Lifetime, second: Lifetime) -> bool:
    a, b = (tile.address[0] if tile.address else 0 for tile in (first, second))
    return a < b + second.op.tile.rows and b < a + first.op.tile.rows


def _describe(op: Allocation, count: int) -> str:
    copies = f"{count} x " if count > 1 else ""
    pinned = ", pinned" if op.placement is Placement.PINNED else ""
    return f"`{op.label}` is live: {op.tile.describe()}, {copies}{op.tile.row_bytes} bytes{pinned}"
