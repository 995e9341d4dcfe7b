"""Tries to prove each kind of fault absent from each tensor, and lists what stays open.

The affine forms are asked first, which costs the same however long the loops are. Then comes the
tensor's history, which is exact for ragged tiles, masks and triangles too.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access
from nki_dialect.analysis.accumulation import may_cross_banks
from nki_dialect.analysis.dataflow import Part
from nki_dialect.analysis.dependence import may_meet, may_overlap
from nki_dialect.analysis.instances import Flags, Level, TooManyError, positions
from nki_dialect.dialect import NKI
from nki_dialect.enums import Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.instruction import Instruction, LaneState
from nki_dialect.ops.memory import Allocation
from nki_dialect.support import limits
from nki_interpreter.checker import carried, psum
from nki_interpreter.checker.plan import Uses
from nki_interpreter.checker.shortcut.history import Detail, TensorHistory
from nki_interpreter.checker.shortcut.knowledge import Knowledge
from nki_interpreter.checker.shortcut.meetings import Lockstep
from nki_interpreter.checker.shortcut.survey import Site, Survey
from nki_interpreter.checker.slicing import unset_registers
from nki_interpreter.stepping.nest import is_piece
from nki_interpreter.storage import disturbed_tiles, is_placed

_OUR_OPS = frozenset(NKI.operations)
_MAY_FAIL = (ops.IndexOp, arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)
_MOST_PAIRS = 64


class Questions:
    def __init__(self, survey: Survey, given: Collection[SSAValue]) -> None:
        """`given` are the arguments that have data."""
        self.survey, self.lockstep = survey, Lockstep.of(survey)
        knowledge = self.knowledge = Knowledge(survey, self.lockstep, given)
        self._histories: dict[tuple[SSAValue, Detail], TensorHistory | None] = {}
        self.exposed: set[SSAValue] = set()
        """The tensors that may be read where nothing has written them."""
        self.gaps: dict[SSAValue, Part] = {}
        """The results that are only returned so, each with exactly what is missing."""
        self.sums: set[SSAValue] = set()
        """The tiles in which a matmul may add to what it must not."""
        self.continued: set[SSAValue] = set()
        """Those in which it may add to a sum that has been read."""
        self.carrying: Uses = set()
        """The reads that may find what an earlier iteration of an affine loop wrote."""
        self.racing: Uses = set()
        for root, sites in survey.sites.items():
            if root in survey.exposed and isinstance(root.owner, Allocation):
                self._ask_coverage(root, sites)
            if tensor_type(root).space is Space.PSUM and survey.plan.is_whole_check:
                self._ask_sums(root, sites)
            self._ask_dependences(root, sites)
            self._ask_races(root, sites)
        has_addresses = any(map(is_placed, survey.schedule.nests))
        self.disturbed = disturbed_tiles(survey.function, self.exposed) if has_addresses else set()
        self.registers = self._unset_registers()
        asked = survey.schedule.nests if survey.plan.is_whole_check else {}
        self.misaligned = set(filter(self._may_be_misaligned, asked))
        self.computed = set(filter(self._may_have_bad_values, knowledge.known.intersection(asked)))
        """The ops whose values must be looked at."""
        self.indirect = set(filter(self._may_follow_indices, asked))
        self.controls = set(filter(self._may_not_end, asked))

    def _history(self, root: SSAValue, detail: Detail) -> TensorHistory | None:
        """None if the accesses are too many, or in no sure order."""
        if (root, detail) not in self._histories:
            survey, history = self.survey, None
            is_interleaved = survey.is_interleaved(root)
            exchanges = (isinstance(s.op, ops.SendRecvOp) for s in survey.sites[root])
            is_ordered = self.lockstep and not tensor_type(root).on_chip and not any(exchanges)
            reads = (site.reads and site.op is not survey.end for site in survey.sites[root])
            if not is_interleaved or is_ordered or (detail is not Detail.ORDER and not any(reads)):
                lockstep = self.lockstep if is_interleaved else None
                try:
                    history = TensorHistory(survey, self.knowledge, root, lockstep, detail)
                except TooManyError:
                    history = None
            self._histories[root, detail] = history
        return self._histories[root, detail]

    # Undefined data.

    def _ask_coverage(self, root: SSAValue, sites: Sequence[Site]) -> None:
        survey = self.survey
        if (history := self._history(root, Detail.FIRST)) is None:
            self.exposed.add(root)
            return

        def needs_data(site: Site) -> bool:
            return site.reads or survey.accumulate(site.op) is not None

        written = history.table.latest(history.where(lambda use: use.writes and use.is_sure))
        missing = history.where(lambda u: not u.writes and needs_data(u.site)) & (written < 0)
        if not missing.any():
            return
        is_exact = all(use.is_sure for use in history.uses if use.writes)
        is_left = history.ops_of(missing) == {survey.end} and self._is_returned_whole(root)
        if is_exact and is_left and (gap := history.table.part(missing)):
            self.gaps[root] = gap
        else:
            self.exposed.add(root)

    def _is_returned_whole(self, root: SSAValue) -> bool:
        results = self.survey.end.operands
        return all(value is root for value in results if Access.to(value).root is root)

    def last_writers(self, root: SSAValue) -> set[Operation]:
        """For an output that nothing reads, the instructions whose marks are sure to stay on it."""
        survey, sites = self.survey, self.survey.sites[root]
        if any(site.reads and site.op is not survey.end for site in sites):
            return set()
        if not self._is_returned_whole(root):
            return set()
        for detail in Detail.REPEATS, Detail.ORDER:
            if (history := self._history(root, detail)) is None:
                return set()
            table, is_write = history.table, history.where(lambda use: use.writes)
            is_covered = np.zeros_like(is_write)
            is_covered[:-1] = (table.cell[:-1] == table.cell[1:]) & is_write[1:]
            if not (covered := history.ops_of(is_covered)):
                break
        return {site.op for site in sites if site.writes} - covered

    def _unset_registers(self) -> set[LaneState]:
        survey = self.survey
        users = [(op, each.lanes) for op, each in survey.decoded.items() if each.reads_lanes]
        read = {lanes for op, lanes in users if lanes and survey.profiles[op].has_registers}
        if not read:
            return set()
        for op in filter(survey.may_be_skipped, survey.accesses):
            if isinstance(op, Instruction) and op.lane_state():
                return read
        return unset_registers(survey.function, survey.accesses)

    # PSUM.

    def _ask_sums(self, root: SSAValue, sites: Sequence[Site]) -> None:
        survey = self.survey
        matmuls = [site.op for site in sites if survey.is_sum(site)]
        conditions = [survey.accumulate(op) for op in matmuls]
        explicit = [c for c in conditions if c and survey.schedule.ranges.of(c)[1] > 0]
        if not explicit and None not in conditions:
            return
        writers = (site.op for site in sites if site.writes and site.role)
        foreign = [op for op in writers if not survey.profiles[op].suits_matmuls]
        is_harmless = not foreign or (not explicit and all(map(psum.writes_zeros, foreign)))
        is_harmless |= survey.plan.target.accumulates_onto_any_data
        if root in self.exposed or not is_harmless:
            self.sums.add(root)
        readers = [s.op for s in sites if s.reads and s.role and s.role.is_open_sum]
        if self._may_precede(readers, matmuls, root) and self._continues_a_sum(root, sites):
            self.continued.add(root)

    def _may_precede(self, first: list[Operation], second: list[Operation], root: SSAValue) -> bool:
        """Whether, by the text alone, one of `first` may run before one of `second`."""
        if not first or not second:
            return False
        schedule, depth = self.survey.schedule, self.survey.depth_of(root)
        ours, theirs = (
            {level for op in group for level in schedule.nests[op][depth:] if level.period}
            for group in (first, second)
        )
        start = schedule.starts.__getitem__
        return not ours.isdisjoint(theirs) or min(map(start, first)) < max(map(start, second))

    def _exact_history(self, root: SSAValue, sites: Sequence[Site]) -> TensorHistory | None:
        """One in which the last write before each access is certain."""
        survey = self.survey
        if survey.is_interleaved(root):
            return None
        if any(site.writes and survey.may_be_skipped(site.op) for site in sites):
            return None
        history = self._history(root, Detail.ORDER)
        return history if history and all(u.is_sure for u in history.uses if u.writes) else None

    def _continues_a_sum(self, root: SSAValue, sites: Sequence[Site]) -> bool:
        if (history := self._exact_history(root, sites)) is None:
            return True
        read = history.table.latest(history.where(lambda u: not u.writes and u.site.reads))
        written = history.table.latest(history.where(lambda use: use.writes))
        adds = history.where(lambda use: not use.writes and not use.site.reads)
        return bool((adds & (read > written)).any())

    # Classic loops.

    def _ask_dependences(self, root: SSAValue, sites: Sequence[Site]) -> None:
        survey = self.survey
        stamping = [site for site in sites if site.writes and site.role and site.role.may_carry]
        if not stamping:
            return
        depth, nests = survey.depth_of(root), survey.schedule.nests
        writing = {level for site in stamping for level in nests[site.op][depth:]}
        is_interleaved = survey.is_interleaved(root)
        loops: dict[Site, list[Level]] = {}
        for site in sites:
            is_sum = survey.is_sum(site)
            if is_sum or (site.role and site.role.may_carry and site.reads and not site.writes):
                levels = (each for each in nests[site.op][depth:] if each in writing)
                affine = (e for e in levels if carried.is_affine(e.op) and not is_piece(e.op))
                found = [e for e in affine if not (is_sum and carried.is_a_reduction(e.op, root))]
                found = [level for level in found if self._may_carry(level, stamping, site)]
                if found or is_interleaved:
                    loops[site] = found
        if not loops:
            return
        history = self._exact_history(root, sites)
        suspects = _carried_reads(history, loops, survey) if history else {s.op for s in loops}
        self.carrying.update((op, root) for op in suspects)

    def _may_carry(self, level: Level, writes: Sequence[Site], read: Site) -> bool:
        """Whether, on the affine forms, a read may meet a write of an earlier iteration."""
        loop, schedule = level.op, self.survey.schedule
        if not isinstance(loop, ops.ForOp) or is_piece(loop.block.first_op):
            return True
        later, ranges = read.access.footprint(), schedule.ranges
        inner = {v for v in later.start.variables() if loop.is_ancestor(v.owner)} - {loop.index}
        low, high = ranges[loop.index]
        earlier = (site.access.footprint() for site in writes if level in schedule.nests[site.op])
        return any(
            may_meet(each, later, ranges, loop.index, (1, high - low), step=loop.step, inner=inner)
            for each in earlier
        )

    # Races.

    def _ask_races(self, root: SSAValue, sites: Sequence[Site]) -> None:
        contested = (site for site in sites if site.role and site.role.is_contested)
        rivals = [site for site in contested if not self.knowledge.is_blind(site.op)]
        if not rivals or self._lie_apart(rivals):
            return
        # Without an order of the meetings, accesses are judged as if there were none.
        lockstep = self.lockstep if self.survey.is_interleaved(root) else None
        try:
            history = TensorHistory(self.survey, self.knowledge, root, lockstep, Detail.FIRST)
            suspects = history.ops_of(self._contests(root, history, lockstep))
        except TooManyError:
            suspects = {site.op for site in rivals}
        if suspects and len(self.survey.parts) > 1 and lockstep is None:
            suspects = {site.op for site in rivals}
        self.racing.update((op, root) for op in suspects)

    def _lie_apart(self, sites: Sequence[Site]) -> bool:
        program_of, ranges = self.survey.program_of, self.survey.schedule.ranges
        if len(sites) ** 2 > 4 * _MOST_PAIRS:
            return False
        return not any(
            may_overlap(first.access.footprint(), second.access.footprint(), ranges)
            for first, second in itertools.combinations(sites, 2)
            if (first.writes or second.writes) and program_of(first.op) is not program_of(second.op)
        )

    def _contests(self, root: SSAValue, history: TensorHistory, lockstep: Lockstep | None) -> Flags:
        """The entries that follow another program's, in a cell and an epoch that have a write."""
        survey, table = self.survey, history.table
        counts = history.where(
            lambda u: u.may_run and bool(u.site.role and u.site.role.is_contested)
        )
        starts = [
            survey.schedule.starts[survey.program_of(u.site.op) or u.site.op] for u in history.uses
        ]
        program, cell = np.array(starts, int)[table.sweep[counts]], table.cell[counts]
        epoch = lockstep.guards(root, table.time[counts]) if lockstep else np.zeros_like(cell)
        is_new = (np.diff(cell, prepend=-1) != 0) | (np.diff(epoch, prepend=-1) != 0)
        group = np.cumsum(is_new)
        is_written = np.bincount(group, history.where(lambda use: use.writes)[counts]) > 0
        has_changed = ~is_new & (np.diff(program, prepend=-1) != 0)
        follows_another = np.maximum.accumulate(group * has_changed) == group
        counts[counts] = follows_another & is_written[group]
        return counts

    # Single ops.

    def _may_be_misaligned(self, op: Operation) -> bool:
        if op not in self.survey.profiles:
            return False
        profile, target = self.survey.profiles[op], self.survey.plan.target
        for access, role in zip(self.survey.accesses[op], profile.roles, strict=True):
            owner, keeps_to_a_bank = access.root.owner, profile.keeps_to_a_bank and role.writes
            if role.starts_every == 1 and not keeps_to_a_bank:
                continue
            addresses = owner.addresses() if isinstance(owner, Allocation) else []
            starts = [access.partition, *(partition for partition, _ in addresses)]
            if not all(_is_multiple(start, role.starts_every) for start in starts):
                return True
            if keeps_to_a_bank and (
                may_cross_banks(access, target)
                or not all(_is_multiple(byte, target.psum_bank_bytes) for _, byte in addresses)
            ):
                return True
        return False

    def _may_have_bad_values(self, op: Operation) -> bool:
        if (profile := self.survey.profiles.get(op)) is None:
            return isinstance(op, _MAY_FAIL)
        if profile.risks_integers or profile.risks_invalid_values or type(op) not in _OUR_OPS:
            return True
        return isinstance(op, SyncOp) and not isinstance(op, ops.CoreBarrierOp)

    def _may_follow_indices(self, op: Operation) -> bool:
        """Those in a tile may be out of bounds."""
        operands = self.survey.accesses[op] if op in self.survey.decoded else ()
        tiles = (a.root for a in operands if a.field in ("index", "rows"))
        return any(self.knowledge.may_know(op, root) for root in tiles)

    def _may_not_end(self, op: Operation) -> bool:
        """Whether a loop may pass a limit on its trips."""
        if isinstance(op, ops.WhileOp):
            return not self.knowledge.is_unknown(op.condition)
        if not isinstance(op, ops.ForOp) or self.knowledge.is_unknown(op.index):
            return False
        lower, upper = op.bounds()
        return self.survey.schedule.ranges.of(upper - lower)[1] > limits.COUNTED_TRIPS.value()


def _is_multiple(index: Expr, unit: int) -> bool:
    return not any(number % unit for number in (index.constant, *index.terms.values()))


def _carried_reads(
    history: TensorHistory, loops: dict[Site, list[Level]], survey: Survey
) -> set[Operation]:
    """Those that find a write from an earlier iteration of one of their loops."""
    table, found = history.table, set()
    stamps = history.where(lambda u: u.writes and bool(u.site.role and u.site.role.may_carry))
    stamp = table.latest(stamps)
    for number, (site, writes, *_) in enumerate(history.uses):
        if writes or not loops.get(site):
            continue
        entries = (table.sweep == number) & (stamp >= 0)
        written, nest = table.time[stamp[entries]], survey.schedule.nests[site.op]
        levels = list(positions(nest, survey.schedule.starts[site.op], table.time[entries]))
        for at, (level, entered, advanced) in enumerate(levels):
            if level not in loops[site]:
                continue
            for inner, _, began in levels[at + 1 :]:  # an iteration is one of the innermost piece
                if not is_piece(inner.op) and not is_scope(inner.op, ScopeKind.ITERATION):
                    break
                advanced = began
            if ((entered <= written) & (written < advanced)).any():
                found.add(site.op)
    return found
