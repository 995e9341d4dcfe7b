"""The Chaitin-Briggs loop: build, simplify, select, spill, and again."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ops.memory import Address, Allocation, Placement
from nki_dialect.remarks import add_remark
from nki_dialect.verification import kernels
from nki_lowering.backend.allocate.colouring import Colour
from nki_lowering.backend.allocate.graph import Graph, Node
from nki_lowering.backend.allocate.report import Shortage, does_not_fit, shortage_of
from nki_lowering.backend.allocate.spilling import Spiller
from nki_lowering.backend.allocate.spreading import spread
from nki_lowering.backend.allocate.trials import (
    ALLOCATION_ORDER,
    PlacingPass,
    Trial,
    TrialCache,
    Trials,
)
from nki_lowering.backend.allocate.victims import choose_victims


@dataclass(frozen=True)
class AllocatePass(PlacingPass):
    """Place the tiles so that two which are live at once share no byte.

    Tiles that have an address keep it. Where the rest do not fit, some wait in HBM between their
    uses, or in SBUF if they belong in PSUM.
    """

    name = "nki-allocate"

    spread: bool = False
    """Whether a small tile avoids the bytes of those that have just died, if nothing spills."""

    def place(self, module: ModuleOp, trials: TrialCache) -> None:
        for function in kernels(module):
            if is_disabled(function, Optimization.ALLOCATION):
                _remark_on_unplaced(function)
            else:
                spreads = self.spread and not is_disabled(function, Optimization.ROTATION)
                allocate(function, trials, spreads=spreads)


def _remark_on_unplaced(function: FuncOp) -> None:
    for op in function.walk():
        if isinstance(op, Allocation) and op.tile.space.on_chip and op.placement is None:
            add_remark(op, "this tile has no address, and the kernel skips the allocators")


def allocate(
    function: FuncOp, cache: TrialCache | None = None, *, spreads: bool = False
) -> list[Shortage]:
    """Place the function's tiles, and say where room ran out."""
    trials, spiller = (cache or TrialCache()).take(function), Spiller(function)
    shortages: list[Shortage] = []
    found: list[Trial] = []
    if not trials.spaces:
        _ = trials.liveness  # which refuses addresses that only a run can tell
    for space in ALLOCATION_ORDER:
        if space not in trials.spaces:
            continue
        rounds = 0
        while not (trial := trials.of(space)).fits():
            graph, victims = trial.graph, choose_victims(trial, spiller, rounds)
            if not victims.nodes:
                raise does_not_fit(graph, trial.colouring, spiller.transfers)
            shortages.append(shortage_of(graph, victims))
            spiller.evict(graph.liveness, victims.nodes, victims.crowded, victims.parked)
            trials, rounds = Trials(function, spilled=space), rounds + 1
        found.append(trial)
    for trial in found:
        graph, places = trial.graph, trial.colouring.places
        _assign(graph, spread(graph, places) if spreads and not shortages else places)
    return shortages


def _assign(graph: Graph, places: dict[Node, Colour]) -> None:
    """Write the addresses into the IR. A tile that nothing uses may lie anywhere."""
    chosen: dict[Allocation, dict[int, Address]] = defaultdict(dict)
    for node, (band, unit) in places.items():
        partition, byte = band * graph.target.quadrant, unit * graph.unit
        for op in node.ops:
            for slot in range(node.slots):
                chosen[op][node.lifetime.member + slot] = partition, byte + slot * node.pitch
    for op in graph.liveness.allocations:
        if op.placement is None and op.tile.space is graph.space:
            count = max(chosen[op], default=0) + 1 if op.ring is None else op.copies
            op.place(Placement.ASSIGNED, [chosen[op].get(n, (0, 0)) for n in range(count)])
