"""Binding-time analysis: which instructions a run may be able to compute.

    total = nl.zeros(...)      may be known
    total += nl.load(x)        surely unknown, for `x` has no data
    nl.sqrt(total)             surely unknown, for the last write is

Only what is computed can be out of range, lose bits or pick an address. The result is the least
fixed point: an instruction may be known once each of its inputs may be. As in a run, a tensor is
known or unknown as a whole, and only a known write of all of it makes it known again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.dataflow import CellTable, Sweep
from nki_dialect.analysis.instances import Domain, TooManyError
from nki_dialect.ir.types import member_count, tensor_type
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.support.xdsl_internals import operands_of
from nki_interpreter.checker.shortcut.meetings import Lockstep
from nki_interpreter.checker.shortcut.survey import Site, Survey

_NO_SCALARS = (Allocation, ops.AccessPatternOp, ops.MemberOp)


class Knowledge:
    def __init__(self, survey: Survey, lockstep: Lockstep | None, given: Collection[SSAValue]):
        self._survey, self._lockstep, self._given = survey, lockstep, given
        self.known: set[Operation] = set()
        """The instructions and the ops on scalars that may be computed."""
        self._counters: set[SSAValue] = set(survey.schedule.static)
        """The loop indices that may be known."""
        self._readers: dict[SSAValue, Collection[Operation]] = {}
        """For a tensor, those of its readers that may find it known."""
        self._written: set[SSAValue] = set()
        """The tensors that a known instruction writes."""
        waiting = [op for op in survey.schedule.nests if not isinstance(op, _NO_SCALARS)]
        while len(left := [op for op in waiting if not self._learn(op)]) < len(waiting):
            waiting = left

    def is_unknown(self, scalar: SSAValue) -> bool:
        return scalar not in self._counters and scalar.owner not in self.known

    def lacks_any(self, scalars: Iterable[SSAValue]) -> bool:
        return any(map(self.is_unknown, scalars))

    def is_blind(self, op: Operation) -> bool:
        """Whether an instruction surely lacks a scalar, so that it is never executed."""
        survey = self._survey
        is_refused = isinstance(op, Instruction) and op not in survey.decoded
        return is_refused or self.lacks_any(survey.run_time.get(op, ()))

    def may_know(self, op: Operation, root: SSAValue) -> bool:
        """Whether a tensor may be known when `op` reads it."""
        if root not in self._readers:
            self._readers[root] = self._known_readers(root) if self._may_ever_know(root) else ()
        return op in self._readers[root]

    def _learn(self, op: Operation) -> bool:
        """Says whether nothing more can be learnt of it."""
        if isinstance(op, ops.ForOp):
            if op.index in self._counters:
                return True
            if self.lacks_any(v for bound in op.bounds() for v in bound.variables()):
                return False
            self._counters.add(op.index)
        elif isinstance(op, Instruction):
            operands = self._survey.accesses[op]
            inputs = [access.root for access in operands if access.use is Use.READ]
            if not all(map(self._may_ever_know, inputs)) or self.is_blind(op):
                return False
            if not all(self.may_know(op, root) for root in inputs):
                return False
            self.known.add(op)
            for root in (access.root for access in operands if access.use is not Use.READ):
                self._written.add(root)
                self._readers.pop(root, None)
        elif op.results:
            if self.lacks_any(operands_of(op)):
                return False
            self.known.add(op)
        return True

    def _starts_known(self, root: SSAValue) -> bool:
        return isinstance(root.owner, Allocation) or root in self._given

    def _may_ever_know(self, root: SSAValue) -> bool:
        is_fresh = root in self._survey.exposed and isinstance(root.owner, Allocation)
        return is_fresh or root in self._written or root in self._given

    def _known_readers(self, root: SSAValue) -> Collection[Operation]:
        sites, nbytes = self._survey.sites[root], tensor_type(root).nbytes
        readers = [site for site in sites if not site.writes]
        writers = [site for site in sites if site.writes]
        spoilers = [site for site in writers if site.op not in self.known]
        setters = [s for s in writers if s.op in self.known and s.access.view.nbytes == nbytes]
        if not setters and not self._starts_known(root):
            return ()
        if spoilers:
            try:
                return self._by_last_write(root, readers, setters, spoilers)
            except TooManyError:
                pass
        return {site.op for site in readers}

    def _by_last_write(
        self, root: SSAValue, readers: list[Site], setters: list[Site], spoilers: list[Site]
    ) -> set[Operation]:
        """A member is one cell, since any write may spoil all of it."""
        survey, lockstep, count = self._survey, self._lockstep, member_count(root)
        sites, found = [*readers, *setters, *spoilers], set()
        indices = {variable for site in sites for variable in site.access.member.variables()}
        if not indices <= survey.schedule.static:
            return {site.op for site in readers}
        if not survey.is_interleaved(root):
            lockstep = None
        elif tensor_type(root).on_chip or any(isinstance(s.op, SyncOp) for s in setters + spoilers):
            return {site.op for site in readers}
        elif lockstep is None:  # only the return has a sure place in the order
            found = {site.op for site in readers if setters or site.op is not survey.end}
        indices |= lockstep.indices if lockstep else set()
        users, depth = [site.op for site in sites], survey.depth_of(root)
        domain = Domain(survey.schedule, users, indices, depth=depth, passes=2 if setters else 1)
        sweeps, is_sure = [], []
        for site in sites:
            runs = domain.instances(site.op)
            member = runs.of(site.access.member)
            is_inside = (member >= 0) & (member < count)
            time, tensor = runs.time[is_inside], (runs.life * count + member)[is_inside]
            time = lockstep.in_turn(site.op, time) if lockstep else time
            sweeps.append(Sweep(time + site.writes, tensor, np.zeros_like(time), ()))
            is_sure.append(runs.is_sure)
        table, first_spoiler = CellTable(sweeps, tensor_type(root)), len(readers) + len(setters)
        is_read, spoils = table.sweep < len(readers), table.sweep >= first_spoiler
        last = table.latest(~is_read & (~spoils | table.among(is_sure)))
        is_known = np.where(last < 0, self._starts_known(root), ~spoils[last])
        return found | {sites[number].op for number in table.sweeps_of(is_read & is_known)}
