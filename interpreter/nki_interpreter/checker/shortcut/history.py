"""All that a run does to one tensor, as the checker would see it, without the run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Footprint, reach
from nki_dialect.analysis.dataflow import CellTable, Sweep, bounding_box
from nki_dialect.analysis.effects import new_variable
from nki_dialect.analysis.instances import (
    Domain,
    Flags,
    Instances,
    Level,
    Numbers,
    expanded,
    variables_of,
)
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ir.types import member_count, tensor_type
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.masked import Conjunction, ElementPredicate
from nki_interpreter.checker.shortcut.knowledge import Knowledge
from nki_interpreter.checker.shortcut.meetings import Lockstep
from nki_interpreter.checker.shortcut.survey import Site, Survey, place_variables
from nki_interpreter.semantics.masked import selection

_STEERING = ("rows", "mask", "predicate", "index")
"""Without their values, an instruction is taken to write all that it might."""
_MOST_MASKS = 64

_Box = Sequence[range]


class Detail(Enum):
    """What a history must get right. The less that is, the shorter it can be."""

    FIRST = auto()
    """Whether a read comes after some write."""
    REPEATS = auto()
    """Also whether a byte is written more than once."""
    ORDER = auto()
    """Which access follows which, and in what iteration."""


class Touching(NamedTuple):
    """What the entries of one sweep are."""

    site: Site
    writes: bool
    is_sure: bool
    """Whether each takes place, and takes all its bytes."""
    may_run: bool
    """False if the instruction is skipped each time."""


class TensorHistory:
    """Where a run may go either way, it has all that may happen, and says what is sure."""

    def __init__(
        self,
        survey: Survey,
        knowledge: Knowledge,
        root: SSAValue,
        lockstep: Lockstep | None,
        detail: Detail,
    ) -> None:
        """`lockstep` orders the cores of a tensor that they share."""
        self._survey, self._knowledge, self._lockstep = survey, knowledge, lockstep
        self._kind, self._count = tensor_type(root), member_count(root)
        sites = survey.sites[root]
        indices = set(lockstep.indices if lockstep else ()).union(*map(self._deciding, sites))
        signs = [survey.accumulate(site.op) or ZERO for site in sites if survey.is_sum(site)]
        self._folded = {} if detail is Detail.ORDER else self._foldable(root, sites, indices)
        indices.update(*(place_variables(site.access) - self._folded.keys() for site in sites))
        domain = Domain(
            survey.schedule,
            [site.op for site in sites],
            indices,
            signs=signs,
            depth=survey.depth_of(root),
            passes=1 if detail is Detail.FIRST else 2,
            once=self._folded,
            runs_anyway=knowledge.lacks_any,
        )
        self.uses: list[Touching] = []
        self._sweeps: list[Sweep] = []
        for site in sites:
            self._enter(site, domain.instances(site.op))
        self.table = CellTable(self._sweeps, self._kind)

    def where(self, test: Callable[[Touching], bool]) -> Flags:
        return self.table.among(map(test, self.uses))

    def ops_of(self, entries: Flags) -> set[Operation]:
        return {self.uses[number].site.op for number in self.table.sweeps_of(entries)}

    def _deciding(self, site: Site) -> set[SSAValue]:
        """The indices that do more to an access than to move it within its tensor."""
        deciding = [site.access.member, *(test.difference for test in self._tests(site.op))]
        return variables_of(deciding)

    def _tests(self, op: Operation) -> Conjunction:
        """Those of a mask that some element may fail."""
        schedule = self._survey.schedule
        if not isinstance(op, ops.MaskedCopyOp):
            return ()
        ranges, shape = schedule.ranges_in(schedule.nests[op]) or schedule.ranges, op.dst.type.shape
        return tuple(test for test in op.where if not _always_holds(test, shape, ranges))

    def _foldable(
        self, root: SSAValue, sites: Sequence[Site], deciding: set[SSAValue]
    ) -> dict[SSAValue, range]:
        """The loops that only move reads, or only writes. Each becomes a dimension of those."""
        survey, inside = self._survey, defaultdict[Level, list[Site]](list)
        for site in sites:
            for level in survey.schedule.nests[site.op][survey.depth_of(root) :]:
                inside[level].append(site)
        deciding, found = deciding.union(*(level.variables for level in inside)), {}
        for level, users in inside.items():
            if not isinstance(loop := level.op, ops.ForOp) or level.variables:
                continue
            kinds = {site.writes for site in users}
            if loop.index in deciding or any(map(survey.is_sum, users)) or len(kinds) > 1:
                continue
            if any(survey.may_miss(site.op) for site in users):
                continue
            indices = range(level.bounds[0].constant, level.bounds[1].constant, loop.step)
            moves = (site.access.footprint().start.slope(loop.index) for site in users)
            if indices and all(moves) and not any(site.reads and site.writes for site in users):
                found[loop.index] = indices
        return found

    def _is_static(self, *indices: Expr) -> bool:
        return variables_of(indices) <= self._survey.schedule.static

    def _enter(self, site: Site, runs: Instances) -> None:
        access, op = site.access, site.op
        if not self._is_static(access.member, access.partition, access.offset):
            self._anywhere(site, runs, self._knowledge.lacks_any(place_variables(access)))
            return
        if op in self._survey.doubted_limits:
            values = ((limit, runs.of(limit.index)) for limit in access.limits())
            is_inside = np.logical_and.reduce([(to.low <= v) & (v <= to.high) for to, v in values])
            self._anywhere(site, runs.select(~is_inside), is_skipped=True)
            runs = runs.select(is_inside)
        may_run, whole = not self._is_vague(op), [range(size) for size in access.view.shape]
        if isinstance(op, ops.MaskedCopyOp) and not self._survey.may_be_skipped(op):
            for some, box, is_full in _selections(self._tests(op), access.view.shape, runs):
                self._add(Touching(site, site.writes, runs.is_sure and is_full, True), some, box)
            return
        if site.reads:
            self._add(Touching(site, False, runs.is_sure, may_run), runs, whole)
        elif self._survey.is_sum(site):
            adds = self._survey.accumulate(op)
            adding = runs.select(runs.of(adds) > 0) if adds and self._is_static(adds) else runs
            self._add(Touching(site, False, runs.is_sure, may_run), adding, whole)
        if site.writes:
            self._add(
                Touching(site, True, runs.is_sure and self._is_full(site), may_run), runs, whole
            )

    def _is_vague(self, op: Operation, fields: Sequence[str] = ("rows", "mask")) -> bool:
        steering = (access for access in self._survey.accesses[op] if access.field in fields)
        knowledge = self._knowledge
        return knowledge.is_blind(op) or not all(knowledge.may_know(op, a.root) for a in steering)

    def _is_full(self, site: Site) -> bool:
        op, access = site.op, site.access
        assert isinstance(op, Instruction)
        if access.use is Use.WRITE or self._survey.is_sum(site) or op.sets(access.field, {}):
            return True
        return self._is_vague(op, _STEERING)

    def _anywhere(self, site: Site, runs: Instances, is_skipped: bool) -> None:
        """A write to an unknown place, or out of bounds, is taken to write the whole tensor."""
        member, is_sure = site.access.member, runs.is_sure and is_skipped
        if self._is_static(member):
            members = runs.of(member)
        else:
            is_sure &= self._knowledge.lacks_any(member.variables())
            parents, members = expanded(np.full_like(runs.time, self._count))
            runs = runs.select(parents)
        is_inside = (members >= 0) & (members < self._count)
        runs, members = runs.select(is_inside), members[is_inside]
        whole = Footprint.of(ZERO, [(1, self._kind.nbytes)])
        if (site.reads or self._survey.is_sum(site)) and not is_skipped:
            self._sweep(Touching(site, False, False, True), runs, members, whole)
        if site.writes:
            self._sweep(Touching(site, True, is_sure, not is_skipped), runs, members, whole)

    def _add(self, use: Touching, runs: Instances, box: _Box) -> None:
        access = use.site.access
        sides = list(zip(access.strides, box, strict=True))
        first = access.offset + sum(stride * side.start for stride, side in sides)
        pattern = [(stride, len(side)) for stride, side in sides]
        within = Footprint.of_elements(first, pattern, access.view.dtype.itemsize)
        start = within.start + access.partition * self._kind.row_bytes
        dimensions = list(within.dimensions)
        for index in self._folded.keys() & set(start.variables()):
            values, slope = self._folded[index], start.slope(index) or 0
            dimensions.append((slope * values.step, len(values)))
            start = start.substitute({index: Expr(values.start)})
        self._sweep(use, runs, runs.of(access.member), Footprint.of(start, dimensions))

    def _sweep(self, use: Touching, runs: Instances, members: Numbers, place: Footprint) -> None:
        if len(time := runs.time):
            time = self._lockstep.in_turn(use.site.op, time) if self._lockstep else time
            tensor, start = runs.life * self._count + members, runs.of(place.start)
            self._sweeps.append(Sweep(time + use.writes, tensor, start, place.dimensions))
            self.uses.append(use)


def _always_holds(test: ElementPredicate, shape: Sequence[int], ranges: Ranges) -> bool:
    element = new_variable()
    (ranges := ranges.branched())[element] = reach(zip(test.steps, shape, strict=True))
    return bool(ranges.decide(Predicate(test.difference + Expr.of(element), test.comparison)))


def _selections(
    where: Conjunction, shape: tuple[int, ...], runs: Instances
) -> Iterator[tuple[Instances, _Box, bool]]:
    """The executions that have each mask, the box round its elements, and whether they fill it."""
    if not where:
        yield runs, list(map(range, shape)), True
        return
    columns = []
    for predicate in where:
        below, above = reach(zip(predicate.steps, shape, strict=True))
        columns.append(np.clip(runs.of(predicate.difference), -above - 1, 1 - below))
    masks, which = np.unique(np.stack(columns, 1), axis=0, return_inverse=True)
    if len(masks) > _MOST_MASKS:
        yield runs, list(map(range, shape)), False
        return
    for number, offsets in enumerate(masks.tolist()):
        if not (selected := np.broadcast_to(selection(where, shape, offsets), shape)).any():
            continue
        box = bounding_box(selected)
        is_full = selected[tuple(slice(side.start, side.stop) for side in box)].all()
        yield runs.select(which.reshape(-1) == number), box, bool(is_full)
