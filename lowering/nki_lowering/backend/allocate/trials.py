"""Trial colourings of a function, while its rings are being chosen.

`nki-multi-buffer` asks again and again whether the tiles fit, `nki-spill` asks too, and the
allocator then colours them once more. A pipeline hands them one `TrialCache`, which keeps what the
rings leave unchanged. Each use compares the function with a snapshot, so no pass has to say what it
has changed.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from nki_dialect.analysis.decoded_function import DecodedFunction
from nki_dialect.analysis.liveness import Liveness
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import ON_CHIP, Space
from nki_dialect.ops import AllocOp
from nki_dialect.ops.memory import RING_ID_ATTRIBUTE
from nki_dialect.support.xdsl_internals import operands_of, walk
from nki_lowering.backend.allocate.colouring import Colouring, colour
from nki_lowering.backend.allocate.graph import Graph

ALLOCATION_ORDER = (Space.PSUM, Space.SBUF)
"""What PSUM spills lands in SBUF."""

Snapshot = list[object]


class Trial:
    """One memory, with one choice of its rings."""

    def __init__(self, graph: Graph, has_spilled: bool) -> None:
        self.graph, self._has_spilled = graph, has_spilled

    @cached_property
    def colouring(self) -> Colouring:
        return colour(self.graph, self._has_spilled)

    @cached_property
    def is_hopeless(self) -> bool:
        """Whether the tiles that are live at once need more than there is."""
        graph = self.graph
        # Tiles with an address may overlap each other.
        may_overlap = sum(node.fixed_at is not None for node in graph.nodes) > 1
        return not may_overlap and graph.lower_bound > graph.capacity

    def fits(self) -> bool:
        return not self.is_hopeless and not self.colouring.overflow


class Trials:
    def __init__(self, function: FuncOp, spilled: Space | None = None) -> None:
        self._function, self._decoded, self._spilled = function, DecodedFunction(function), spilled
        unplaced = {op.tile.space for op in self._decoded.allocations if op.placement is None}
        self.spaces = [space for space in ALLOCATION_ORDER if space in unplaced]
        """Those in which there is anything to place."""
        self._exposed = self._decoded.exposed(self.spaces)
        self._rings: dict[Space, Snapshot] = {}
        self._trials: dict[Space, Trial] = {}
        self._liveness: Liveness | None = None

    @property
    def liveness(self) -> Liveness:
        self._liveness = self._liveness or Liveness(self._function, self._exposed, self._decoded)
        return self._liveness

    def of(self, space: Space) -> Trial:
        if space not in self._trials:
            graph = Graph(self.liveness, space, target_of(self._function))
            self._trials[space] = Trial(graph, space is self._spilled)
        return self._trials[space]

    def notice_rings(self) -> None:
        rings: dict[Space, Snapshot] = {space: [] for space in ON_CHIP}
        for op in self._decoded.allocations:
            if op.properties and isinstance(op, AllocOp):
                ring_id = op.attributes.get(RING_ID_ATTRIBUTE)
                rings[op.tile.space] += op, op.properties.copy(), operands_of(op), ring_id
        for space in ON_CHIP:
            if rings[space] != self._rings.get(space):
                self._liveness = None
                self._trials.pop(space, None)
        self._rings = rings


class TrialCache:
    """The analysis that the passes which place tiles share."""

    def __init__(self) -> None:
        self._kept: dict[FuncOp, tuple[Snapshot, Trials]] = {}

    def fits(self, function: FuncOp, *spaces: Space) -> bool:
        """Whether the tiles of these memories, or of both, can be placed with no spill."""
        trials = self.current(function)
        asked = (space for space in trials.spaces if space in spaces or not spaces)
        return all(trials.of(space).fits() for space in asked)

    def take(self, function: FuncOp) -> Trials:
        """For the last user."""
        if function in self._kept:
            self.current(function)
            return self._kept.pop(function)[1]
        return Trials(function)

    def current(self, function: FuncOp) -> Trials:
        """They hold until the function changes."""
        snapshot = _all_but_rings(function)
        if function not in self._kept or self._kept[function][0] != snapshot:
            self._kept[function] = snapshot, Trials(function)
        trials = self._kept[function][1]
        trials.notice_rings()
        return trials


@dataclass(frozen=True)
class PlacingPass(ModulePass):
    """A pass that asks whether tiles fit. Alone, it starts with an empty cache."""

    @abstractmethod
    def place(self, module: ModuleOp, trials: TrialCache) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.place(op, TrialCache())


def _all_but_rings(function: FuncOp) -> Snapshot:
    snapshot: Snapshot = [target_of(function)]
    for op in walk(function):
        snapshot += op, op.parent, op.results
        if op.regions:
            snapshot.append([[*region.blocks] for region in op.regions])
        if not isinstance(op, AllocOp) or op.placement is not None:
            snapshot += operands_of(op), op.properties.copy()
    return snapshot
