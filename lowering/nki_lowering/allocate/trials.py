"""Colourings of one function while its rings are being chosen.

`nki-multi-buffer` asks again and again whether the tiles fit, and the allocator then colours them
once more. What the rings leave unchanged is kept on the function until then. Each use compares the
function with a snapshot, so no pass has to say what it has changed.
"""

from __future__ import annotations

from functools import cached_property

from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.liveness import Timeline
from nki_dialect.analysis.survey import Survey
from nki_dialect.enums import Space
from nki_dialect.ops import AllocOp
from nki_dialect.shortcuts import operands_of, walk
from nki_dialect.targets import target_of
from nki_lowering.allocate.colouring import Colouring, colour
from nki_lowering.allocate.graph import Graph

_KEPT = "_nki_trials"

Snapshot = list[object]


class Trial:
    """One memory, with one choice of its rings."""

    def __init__(self, graph: Graph, has_spilled: bool) -> None:
        self.graph, self._has_spilled = graph, has_spilled

    @cached_property
    def colouring(self) -> Colouring:
        return colour(self.graph, self._has_spilled)

    def fits(self) -> bool:
        graph = self.graph
        may_overlap = any(node.fixed_at is not None for node in graph.nodes)
        return (may_overlap or graph.lower_bound <= graph.capacity) and not self.colouring.overflow


class Trials:
    def __init__(self, function: FuncOp, spilled: Space | None = None) -> None:
        self._function, self._survey, self._spilled = function, Survey(function), spilled
        self._trials: dict[Space, tuple[Snapshot, Trial]] = {}
        self._timeline: tuple[Snapshot, Timeline] | None = None

    @staticmethod
    def kept_on(function: FuncOp) -> Trials:
        snapshot = _all_but_rings(function)
        earlier, trials = getattr(function, _KEPT, (None, None))
        if not isinstance(trials, Trials) or earlier != snapshot:
            trials = Trials(function)
            setattr(function, _KEPT, (snapshot, trials))
        return trials

    @staticmethod
    def taken_from(function: FuncOp) -> Trials:
        """For the last user."""
        if not hasattr(function, _KEPT):
            return Trials(function)
        trials = Trials.kept_on(function)
        delattr(function, _KEPT)
        return trials

    def of(self, space: Space) -> Trial:
        rings = self._rings(space)
        if space not in self._trials or self._trials[space][0] != rings:
            all_rings = self._rings(Space.SBUF) + self._rings(Space.PSUM)
            if self._timeline is None or self._timeline[0] != all_rings:
                self._timeline = all_rings, Timeline(self._function, survey=self._survey)
            graph = Graph(self._timeline[1], space, target_of(self._function))
            self._trials[space] = rings, Trial(graph, space is self._spilled)
        return self._trials[space][1]

    def _rings(self, space: Space) -> Snapshot:
        return [
            (op, op.ring, op.turn_map, operands_of(op), op.ring_id)
            for op in self._survey.allocations
            if op.ring is not None and isinstance(op, AllocOp) and op.tile.space is space
        ]


def _all_but_rings(function: FuncOp) -> Snapshot:
    snapshot: Snapshot = [target_of(function)]
    for op in walk(function):
        snapshot += op, op.parent, op.results
        if op.regions:
            snapshot.append([[*region.blocks] for region in op.regions])
        if not isinstance(op, AllocOp) or op.placement is not None:
            snapshot += operands_of(op), op.properties.copy()
    return snapshot
