"""`nki-multi-buffer`: give a recurring tile a ring, so that one use need not wait for the last.

```mlir
nki.for affine %i = 0 to 8 {
  %a = nki.alloc : !tile
```

becomes

```mlir
nki.for affine %i = 0 to 8 {
  %a = nki.alloc ring 4 by %i : !tile
```

This is multiple buffering, or modulo variable expansion without the unrolling. Each execution of
an allocation makes a fresh tile anyway, so a ring changes no meaning: it removes the anti
dependences that one address would bring. Rings that no directive asks for never cause a spill.
`recurrences` finds the tiles, `budget` shares out the room, and `packing` lets lists take part.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from nki_dialect.analysis.liveness import lifetimes
from nki_dialect.analysis.traversal import ancestors, users
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import ON_CHIP
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ops import AllocOp, FamilyOp, ForOp, UnrolledOp
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.remarks import add_remark, line_of
from nki_dialect.verification import kernels
from nki_lowering.backend.allocate import PlacingPass, TrialCache
from nki_lowering.backend.multi_buffer.budget import Budget, Grant
from nki_lowering.backend.multi_buffer.packing import Packing, packable
from nki_lowering.backend.multi_buffer.recurrences import Recurrence, recurrences
from nki_lowering.backend.multi_buffer.widening import widen_pipeline_rings
from nki_lowering.utils.directives import buffering_of, copies_asked_by, filler_of, refolded
from nki_lowering.utils.linear_live_ranges import LinearLiveRanges


@dataclass(frozen=True)
class MultiBufferPass(PlacingPass):
    """A `multi_buffer` directive gives exactly that many copies. It moves no instruction."""

    name = "nki-multi-buffer"

    automatic: bool = True
    """Whether tiles without a directive get copies too, where that causes no spill."""

    def place(self, module: ModuleOp, trials: TrialCache) -> None:
        for function in kernels(module):
            automatic = self.automatic and not is_disabled(function, Optimization.ROTATION)
            _multi_buffer(function, trials, directed=True, automatic=automatic)


def rotate_undirected(function: FuncOp, trials: TrialCache) -> None:
    """Only the automatic part of the pass."""
    _multi_buffer(function, trials, directed=False, automatic=True)


def _multi_buffer(function: FuncOp, trials: TrialCache, *, directed: bool, automatic: bool) -> None:
    requests = [op for op in function.walk() if op.regions and directed and copies_asked_by(op)]
    if not requests and not automatic:
        return
    live_ranges = LinearLiveRanges(function)
    families = list(packable(live_ranges, target_of(function))) if automatic else []
    if packings := list(map(Packing, families)):
        for packing in packings:
            packing.use(wide=True)
        live_ranges = LinearLiveRanges(function)
    tiles = recurrences(function, live_ranges)
    taken = [tile.ring_id or 0 for tile in live_ranges.lives if isinstance(tile, AllocOp)]
    ring_ids = itertools.count(max(taken, default=0) + 1)
    if requests:
        _follow_directives(function, requests, live_ranges, tiles, ring_ids)
    if automatic:
        undirected = [tile for tile in tiles if tile.request is None and tile.recurs]
        _use_spare_room(function, live_ranges, undirected, packings, ring_ids, trials)
    for packing in packings:
        packing.use(wide=packing.tile.ring is not None)
        packing.finish()
    if automatic:
        widen_pipeline_rings(function, live_ranges, trials)


def _rotate(ring: Recurrence, copies: int, ring_ids: Iterator[int]) -> None:
    ring_id = next(ring_ids) if len(ring.turns) > 1 else None
    for tile, turn in ring.turns_for(copies).items():
        tile.rotate(copies, turn, ring_id)


def _use_spare_room(
    function: FuncOp,
    live_ranges: LinearLiveRanges,
    tiles: Sequence[Recurrence],
    packings: Sequence[Packing],
    ring_ids: Iterator[int],
    trials: TrialCache,
) -> None:
    if not tiles:
        return

    def settle(grants: Sequence[Grant], chosen: Sequence[Grant]) -> None:
        for tile in (tile for ring in dict(grants) for tile in ring.turns if tile.ring):
            tile.stop_rotating()
        for ring, copies in dict(chosen).items():
            _rotate(ring, copies, ring_ids)
        for packing in packings:
            packing.use(wide=packing.tile.ring is not None)

    budgets = {space: Budget(function, live_ranges, space, tiles, trials) for space in ON_CHIP}
    if overdrawn := [space for space, budget in budgets.items() if budget.is_overdrawn]:
        settle((), ())
        if any(trials.current(function).of(space).is_hopeless for space in overdrawn):
            return  # it spills as it is, and its spills need the other memory
    offers = {space: budget.grants() for space, budget in budgets.items()}
    doubtful = [space for space, budget in budgets.items() if not budget.is_ample]
    for grants in offers.values():
        settle((), grants)
    # Gaps and alignment can defeat the estimate. The less useful half of the grants then goes.
    while doubtful and any(offers.values()) and not trials.fits(function, *doubtful):
        crowded = [
            space for space in doubtful if len(doubtful) == 1 or not trials.fits(function, space)
        ]
        if not any(offers[space] for space in crowded):
            crowded = list(offers)  # it spills as it is, and its spills need the other memory
        for space in crowded:
            kept = offers[space][: len(offers[space]) // 2]
            settle(offers[space], kept)
            offers[space] = kept


def _follow_directives(
    function: FuncOp,
    requests: Sequence[Operation],
    live_ranges: LinearLiveRanges,
    tiles: Sequence[Recurrence],
    ring_ids: Iterator[int],
) -> None:
    for ring in tiles:
        if ring.kind.copies_asked and (ring.recurs or isinstance(ring.request, ForOp | UnrolledOp)):
            _rotate(ring, ring.kind.copies_asked, ring_ids)
    _rotate_families(function, [tile for tile in live_ranges.lives if isinstance(tile, FamilyOp)])

    reasons: dict[Operation, str] = {}
    served: set[Operation] = set()
    for tile in live_ranges.lives:
        if tile.ring is not None:
            served.update(op for user in users(tile.results[0]) for op in ancestors(user))
        elif request := buffering_of(tile) or filler_of(tile):
            reasons.setdefault(_whole(request), _why_not(tile))
    for request in dict.fromkeys(map(_whole, requests)):
        if request in reasons:
            add_remark(request, f"not multi-buffered: {reasons[request]}")
        elif request not in served:
            add_remark(request, "not multi-buffered: its body allocates no tile")


def _whole(piece: Operation) -> Operation:
    """Each piece of a loop has the loop's directives."""
    while (loop := piece.parent_op()) and (isinstance(loop, UnrolledOp) or refolded(loop) is piece):
        piece = loop
    return piece


def _why_not(tile: Allocation) -> str:
    subject = f"`{tile.label}` at {line_of(tile)}"
    if tile.placement is not None:
        state = "pinned" if tile.placement is Placement.PINNED else "placed already"
        return f"{subject} is {state}"
    if isinstance(tile, FamilyOp):
        return f"{subject} lives for more iterations than there are copies"
    return f"{subject} is in no loop that has an index"


def _rotate_families(function: FuncOp, families: Sequence[FamilyOp]) -> None:
    """A tile that the next iteration reads is a member of a family, which can be a ring too."""
    wanted = {
        family: copies
        for family in families
        if family.placement is None and family.ring is None
        if (copies := copies_asked_by(filler_of(family)))
    }
    slots: dict[tuple[Allocation, int], list[tuple[int, int]]] = defaultdict(list)
    for member in lifetimes(function) if wanted else ():
        if isinstance(member.op, FamilyOp) and member.op in wanted:
            slots[member.op, member.member % wanted[member.op]] += member.spans
    crowded = {
        family
        for (family, _), spans in slots.items()
        if any(end >= start for (_, end), (start, _) in itertools.pairwise(sorted(spans)))
    }
    for family, copies in wanted.items():
        if family not in crowded:
            family.rotate(copies)
