"""One core of a checked run: each instruction reads marks, passes them on and writes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import ERROR, WARNING, Code, KernelError, note_at
from nki_dialect.enums import ON_CHIP, OutOfBoundsMode, Space
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.instruction import Instruction, LaneState
from nki_dialect.rulebook.results import SUM_AFTER_READ
from nki_dialect.support.progress import Meter
from nki_interpreter.checker import carried, non_finite, precision, psum, validity
from nki_interpreter.checker.divergence import Decision
from nki_interpreter.checker.log import Log, distinct, place_of
from nki_interpreter.checker.overlap import Occupancy
from nki_interpreter.checker.plan import CheckPlan, OperandRole, Profile
from nki_interpreter.checker.races import Conflict, History, Overwriting
from nki_interpreter.checker.shadow import Touch
from nki_interpreter.checker.taint import Window
from nki_interpreter.checker.taint_kinds import (
    INVALID,
    KEPT,
    TAKEN,
    UNDEFINED,
    UNWRITTEN,
    Breach,
    Origin,
)
from nki_interpreter.checker.taint_propagation import Marked, TaintStep, flow, shaped, with_invalid
from nki_interpreter.engines import BoundOperand, Call, Pointer, lanes_used
from nki_interpreter.memory import Array, Machine
from nki_interpreter.semantics import Compute
from nki_interpreter.semantics.conversion import as_rows, bits
from nki_interpreter.semantics.dma import rows_in_bounds
from nki_interpreter.semantics.forms import REGISTERS
from nki_interpreter.semantics.masked import selection
from nki_interpreter.stepping import Stepper, Tile
from nki_interpreter.stepping.nest import iterations
from nki_interpreter.world import Seat

_VIEWS = (ops.AccessPatternOp, ops.MemberOp)
_STORES = (ops.DmaCopyOp, ops.DmaScatterOp)


class Checker(Stepper):
    def __init__(
        self,
        plans: Sequence[CheckPlan],
        log: Log,
        histories: dict[Seat, History],
        follows_non_finite: bool,
        seat: Seat,
        target: Target,
        machine: Machine,
        meter: Meter,
    ) -> None:
        super().__init__(target, machine, meter)
        self._plan, self._log = plans[seat.rank], log
        self._follows_non_finite = follows_non_finite
        self._history = History(seat, self, log, histories)
        self._memories = {space: Occupancy(log) for space in ON_CHIP}
        self._registers: dict[LaneState | None, Array] = {}
        self._scalars: dict[SSAValue, int] = {}
        """The marks of the scalars that are undefined, which also count as unknown."""
        self._carried = carried.Carried(log, self._plan.carrying)
        self._clobbered: list[int] = []
        self._sums_read = 0
        self._seat = seat
        self.flows: dict[tuple[int, ...], list[Decision]] = {}
        """The run-time decisions of each program that has run here."""
        self._flow: list[Decision] = []

    def run_program(self, op: ops.ScopeOp) -> None:
        self._memories = {space: Occupancy(self._log) for space in ON_CHIP}
        self._flow = self.flows.setdefault(op.program.get_values() if op.program else (), [])
        super().run_program(op)
        self._history.publish()
        self._flow = []

    def decided(self, op: Operation, outcome: int | None) -> None:
        if op in self._plan.run_time_flow:
            self._flow.append(Decision(op, outcome))

    def fault(self, error: KernelError) -> None:
        self._log.adopt(error, iterations(self.nest.position()))

    def misplaced(self, error: KernelError) -> None:
        if not self._plan.has_reported_slices:
            self.fault(error)

    # Undefined scalars.

    def derived(self, op: Operation) -> None:
        self._scalars[op.results[0]] = max(self._scalars.get(value, 0) for value in op.operands)

    def undecided(self, op: Operation) -> None:
        if isinstance(op, ops.ScalarStoreOp):
            return
        views = (value.owner for value in op.operands if isinstance(value.owner, _VIEWS))
        for user in (op, *views):
            marks = [self._scalars.get(v, 0) for v in user.operands if v not in self.values]
            self._log.reached(
                marks, op, "an address" if isinstance(op, Instruction) else "a condition"
            )

    def skip(self, op: Instruction) -> None:
        """A store to an unknown place of an output still takes all that it reads there."""
        if isinstance(op, _STORES) and op.oob_mode is OutOfBoundsMode.error:
            dst, src = (BoundOperand.of(Access.to(view, field="src")) for view in (op.dst, op.src))
            at = self.values.get(op.src)
            if dst.access.root in self._plan.outputs and at is not None and src.is_inside(at):
                touch = self._touch_at(op, src.access, at.tensors[at.member], at)
                if (marks := self._marks(op, touch)) is not None:
                    self._log.reached(distinct(marks), op, "an output")
        super().skip(op)

    def _touch_at(self, op: Instruction, access: Access, tile: Tile, at: Pointer) -> Touch:
        shadow = self._plan.cells.shadow(tile)
        window = _placed(self._plan.window(access), at, shadow.marks.shape[1])
        touch = Touch(access.field, tile, shadow, window)
        if tile.address is not None:
            self._memories[tile.type.space].arrive(op, touch, self.declared_at[tile.root])
        return touch

    def assume_written(self, op: Instruction, operand: BoundOperand, tile: Tile, at: Any) -> None:
        super().assume_written(op, operand, tile, at)
        shadow = self._plan.cells.shadow(tile)
        shadow.foreign = None
        if at is None:
            shadow.marks.set_all(0)
            return
        touch = self._touch_at(op, operand.access, tile, at)
        if tile.address is not None:
            self._memories[tile.type.space].write(op, touch)
        mark = self._scalars.get(op.value, 0) if isinstance(op, ops.ScalarStoreOp) else 0
        shadow.marks.write(touch.window, mark)

    # Instructions.

    def execute(self, call: Call) -> None:
        op, profile = call.decoded.op, self._plan.profile(call.decoded)
        touches = {role.field: self._touch(call, role) for role in profile.roles}
        step = TaintStep(call, self.target, {}, self.knows, touches)
        is_known, is_vague = self.knows_inputs(call), False
        if isinstance(op, ops.DmaGatherOp | ops.DmaScatterOp):
            is_vague = not self._narrow_to_rows(op, step, touches)
        elif isinstance(op, ops.MaskedCopyOp):
            is_vague = not self._narrow_to_mask(op, step, touches)
        if is_vague:
            self.skip(op)
            return

        for role in profile.roles:
            if role.reads:
                self._read(step, role, touches[role.field])
        if profile.is_matmul and call.adds is not False:
            self._read_sum(step, touches["dst"])
        if profile.has_registers and call.decoded.reads_lanes:
            self._read_registers(step)
        lost = None
        if is_known and profile.risks_integers and self._log.is_new(Code.INTEGER_PRECISION, op):
            lost = precision.lost_bits(call, self.engines.registers(call))
        if isinstance(op, SyncOp):
            self._history.publish()
        if profile.keeps_to_a_bank:
            psum.check_bank(call, touches["dst"], self.target, self._log, self.nest.position())
        is_risky = is_known and profile.risks_invalid_values
        invalid = self._mark_invalid(step, touches) if is_risky else None

        # A gather may overwrite its own indices, and a meeting must be matched on its real terms.
        needs_flow = step.marks or profile.always_flows or (not is_known and "index" in touches)
        results = flow(step) if needs_flow and not isinstance(op, SyncOp) else {}
        contests = self._contests(call, profile, touches)
        is_known = self.perform(call, is_known)
        if isinstance(op, SyncOp):
            results = flow(step)

        if lost is not None:
            self._report_lost_bits(op, touches["dst"], lost, results.get("dst"))
        for field, marked in (invalid or {}).items():
            results = with_invalid(results, field, marked)
        for role in profile.roles:
            if role.writes and role.field != "metadata":
                marks = results.get(role.field)
                touch = self._write(call, profile, role, touches[role.field], marks, is_known)
                if role.is_contested:
                    conflicts, overwriting = contests[role.field]
                    self._history.wrote(op, touch, conflicts, overwriting if is_known else None)
        if profile.has_registers:
            self._write_registers(call, profile, results)
        if op.results:
            self._load_scalar(op, step.marks.get("src"))
        if self._clobbered:
            self._note_clobbers(results)

    def _touch(self, call: Call, role: OperandRole) -> Touch:
        op, tile, pointer = call.decoded.op, call.tensors[role.field], call.given[role.field]
        assert isinstance(tile, Tile)
        window = _placed(role.window, pointer, role.cells_in_row)
        touch = Touch(role.field, tile, self._plan.cells.shadow(tile), window)
        first = pointer.partition
        if tile.address is not None:
            self._memories[tile.type.space].arrive(op, touch, self.declared_at[tile.root])
            first += tile.address[0]
        if first % role.starts_every and self._log.is_new(Code.START_PARTITION, op):
            rows = window.shape[0]
            message = (
                f"`{role.field}` of {op.name} has {rows} partitions, so it must start at one of "
                f"{list(self.target.start_partitions(rows))}, found {first}"
            )
            self._report(Code.START_PARTITION, ERROR, op, touch, message, place_of(tile))
        return touch

    def _report(
        self, code: Code, severity: str, op: Operation, touch: Touch, message: str, *notes: Any
    ) -> None:
        self._log.report(code, severity, op, message, touch.tile.label, self.nest.position(), notes)

    def _narrow_to_rows(
        self, op: ops.DmaGatherOp | ops.DmaScatterOp, step: TaintStep, touches: dict[str, Touch]
    ) -> bool:
        """Says whether it is known which rows of the table take part."""
        is_gather, rows = isinstance(op, ops.DmaGatherOp), touches["rows"]
        table = touches["src" if is_gather else "dst"]
        used = op.gathered_shape[0] if isinstance(op, ops.DmaGatherOp) else op.rows.type.size
        if (marks := self._marks(op, rows)) is not None:
            found = distinct(as_rows(marks).T.flatten()[:used])
            self._log.reached([mark for mark in found if mark >= INVALID.start], op, "an address")
            if any(mark in UNDEFINED for mark in found):
                return False
        if not self.knows(rows.tile):
            return False
        count = table.window.shape[0]
        step.taking_part, picked = rows_in_bounds(op, step.call.array("rows"), used, count)
        touches[table.field] = table._replace(window=table.window.narrowed(rows=picked))
        return True

    def _narrow_to_mask(
        self, op: ops.MaskedCopyOp, step: TaintStep, touches: dict[str, Touch]
    ) -> bool:
        call, shape = step.call, step.shape("dst")
        selected = selection(op.where, shape, call.given["offsets"])
        if "mask" in touches:
            if not self.knows(touches["mask"].tile):
                return False
            selected = selected & (call.array("mask") != 0)
        for name in ("dst", "src"):
            window = touches[name].window.narrowed(mask=np.broadcast_to(selected, shape))
            touches[name] = touches[name]._replace(window=window)
        return True

    # Reads.

    def _read(self, step: TaintStep, role: OperandRole, touch: Touch) -> None:
        op = step.call.decoded.op
        if (marks := self._marks(op, touch)) is not None:
            step.marks[role.field] = marks
        if self._follows_non_finite:
            self._mark_given(step, touch)
        if role.is_open_sum:
            self._read_open_sum(step, touch)
        if role.is_contested:
            self._history.read(op, touch)
        if role.may_carry and not role.writes:
            self._carried.check_read(op, touch, self.nest)

    def _marks(self, op: Instruction, touch: Touch) -> Array | None:
        """Those that a read finds. What memory lacks becomes the mark of this very read."""
        shadow = touch.shadow
        highest = shadow.marks.highest(touch.window)
        marks = shadow.marks.read(touch.window) if highest else None
        if highest >= TAKEN.start and touch.tile.is_pinned:
            marks = self._memories[touch.tile.type.space].read(op, touch)
            highest = int(marks.max())
        if shadow.tenant is not None:
            shadow.tenant.read_at = self.executed
        if marks is None or not highest:
            return None
        marks = marks.copy()
        while highest >= TAKEN.start:
            np.copyto(marks, np.uint16(self._origin(op, touch, highest)), where=marks == highest)
            highest = int(marks.max())
        return marks

    def _origin(self, op: Instruction, touch: Touch, state: int) -> int:
        table, key = self._log.undefined, (op, touch.field, state == UNWRITTEN)
        taker = self._log.takers.events.get(state)
        mark = table.shared(key) or table.add(
            Origin(
                op, touch.field, touch.tile.label, self.nest.position(), place_of(touch.tile), taker
            ),
            key,
        )
        if taker is not None:
            self._clobbered.append(mark)
        return mark

    def _note_clobbers(self, results: Marked) -> None:
        for mark in self._clobbered:
            if any((marks == mark).any() for marks in results.values()):
                self._log.clobbered_reads.add(mark)
        self._clobbered.clear()

    def _mark_invalid(self, step: TaintStep, touches: dict[str, Touch]) -> Marked:
        """Gives the marks for results. Those for a source join the ones that flow from it."""
        call, position = step.call, self.nest.position()
        dst = touches["dst" if "dst" in touches else "val_dst"]
        made: Marked = {}
        for rule, field, elements, message in validity.invalid_elements(
            call, self.engines.registers(call)
        ):
            breach = Breach(rule, call.decoded.op, message, dst.tile.label, position)
            marks = elements.reshape(step.shape(field)) * np.uint16(self._log.mark_of(breach))
            if field in ("dst", "reduce_res"):
                made[field] = np.maximum(made.get(field, marks), marks)
                continue
            if (rows := touches[field].window.rows) is not None:
                marks = marks[rows]
            step.marks[field] = np.maximum(marks, step.marks.get(field, marks))
        return made

    def _read_open_sum(self, step: TaintStep, touch: Touch) -> None:
        self._sums_read += 1
        psum.stamp_read(touch, self._sums_read)
        if matmul := self._log.continued_sums.get((self._seat, self._sums_read)):
            op, label = step.call.decoded.op, touch.tile.label
            message = f"{matmul.name} goes on adding to `{label}` after its sum was read"
            notes = note_at(op, f"{op.name} reads the earlier sum here"), place_of(touch.tile)
            mark = self._log.mark_of(Breach(SUM_AFTER_READ, matmul, message, label, (), notes))
            step.marks[touch.field] = np.maximum(step.whole(touch.field), np.uint16(mark))

    def _mark_given(self, step: TaintStep, touch: Touch) -> None:
        if self.knows(touch.tile):
            dtype = step.call.decoded.operands[touch.field].access.view.dtype
            if (given := non_finite.as_given(_values(step.call, touch), dtype)) is not None:
                step.marks[touch.field] = np.maximum(given, step.marks.get(touch.field, given))

    def _read_sum(self, step: TaintStep, dst: Touch) -> None:
        """A matmul reads the elements that it adds to."""
        op, adds = step.call.decoded.op, step.call.adds
        if adds is not True:
            dst = dst._replace(window=dst.window.narrowed(mask=np.reshape(adds, step.shape("dst"))))
        shadow = dst.shadow
        is_unwritten = shadow.marks.highest(dst.window) == UNWRITTEN
        if (marks := self._marks(op, dst)) is not None:
            step.marks["dst"] = marks
        if self._follows_non_finite:
            self._mark_given(step, dst)
        if shadow.stamps is not None:
            self._carried.check_read(op, dst, self.nest)
        for number in psum.earlier_reads(dst):
            self._log.continued_sums[self._seat, number] = op
        writers = psum.foreign_writers(dst, self._log)
        if is_unwritten and dst.tile.is_pinned:
            others = (alias.shadow.foreign for alias in self._memories[Space.PSUM].aliases_of(dst))
            found = (mark for other in others if other for mark in distinct(other.array()))
            writers += (self._log.psum_writers[mark - 1] for mark in found)
        if self.target.accumulates_onto_any_data:
            writers = []
        other = next((writer for writer in writers if not psum.writes_zeros(writer)), None)
        if other or (is_unwritten and marks is not None):
            message = (
                f"{op.name} adds onto elements of `{dst.tile.label}` that no matmul wrote, "
                f"which is undefined on {self.target.name}"
            )
            note = note_at(other, f"{other.name} wrote them here") if other else place_of(dst.tile)
            self._report(Code.PSUM_ACCUMULATION, ERROR, op, dst, message, note)
        elif writers:
            psum.object_to_zeros(op, dst, writers[0], self._log, self.nest.position())

    def _lanes(self, call: Call) -> Array:
        state, meaning = call.decoded.lanes, call.decoded.meaning
        assert isinstance(meaning, Compute)
        if state not in self._registers:
            self._registers[state] = np.full((self.target.partitions, 1), UNWRITTEN, np.uint16)
        return self._registers[state][lanes_used(call, meaning)]

    def _read_registers(self, step: TaintStep) -> None:
        op, state, marks = step.call.decoded.op, step.call.decoded.lanes, self._lanes(step.call)
        if not marks.any():
            return
        assert state is not None
        if marks.max() == UNWRITTEN:
            table = self._log.undefined
            origin = Origin(op, "reduce_cmd", state.label, self.nest.position())
            marks = np.where(marks == UNWRITTEN, table.shared(op) or table.add(origin, op), marks)
        step.marks[REGISTERS] = marks.astype(np.uint16)

    # Writes.

    def _write(
        self,
        call: Call,
        profile: Profile,
        role: OperandRole,
        touch: Touch,
        marks: Array | None,
        is_known: bool,
    ) -> Touch:
        """Gives the touch, narrowed to what was written."""
        op, shadow = call.decoded.op, touch.shadow
        if marks is not None:
            marks = shaped(marks, touch.window.elements)
        if self._follows_non_finite and is_known:
            marks = self._settle_non_finite(call, touch, marks)
        highest = 0 if marks is None else int(marks.max(initial=0))
        if marks is not None and highest == KEPT:
            touch = touch._replace(window=touch.window.narrowed(mask=marks != KEPT))
        if touch.tile.address is not None:
            self._memories[touch.tile.type.space].write(op, touch)
        shadow.marks.write(touch.window, marks if marks is not None and highest else 0)

        if touch.tile.type.space is Space.PSUM and not (
            profile.suits_matmuls and not shadow.foreign
        ):
            shadow.foreign = shadow.foreign or shadow.blank()
            shadow.foreign.write(
                touch.window, 0 if profile.suits_matmuls else self._log.psum_writer(op)
            )
        if shadow.sums_read is not None:
            shadow.sums_read.write(touch.window, 0)
        if role.may_carry:
            carried.stamp(op, touch, self.nest)
        return touch

    def _settle_non_finite(self, call: Call, touch: Touch, marks: Array | None) -> Array | None:
        op, table = call.decoded.op, self._log.non_finite
        dtype, values = call.decoded.operands[touch.field].access.view.dtype, _values(call, touch)
        if marks is None and not non_finite.has_any(values, dtype):
            return None

        def new(kind: str) -> int:
            origin = Origin(op, kind, touch.tile.label, self.nest.position())
            return table.shared(op) or table.add(origin, op)

        flowed = np.zeros(values.shape, np.uint16) if marks is None else marks
        given = non_finite.in_constants(call.decoded)
        return non_finite.settled(flowed, values, dtype, given, new)

    def _write_registers(self, call: Call, profile: Profile, results: Marked) -> None:
        self._lanes(call)[...] = (
            UNWRITTEN if profile.spoils_registers else results.get(REGISTERS, 0)
        )

    def _load_scalar(self, op: Instruction, marks: Array | None) -> None:
        mark = self._scalars[op.results[0]] = 0 if marks is None else int(marks.max())
        if mark in UNDEFINED:
            self.values.pop(op.results[0], None)
        elif mark in INVALID:
            self._log.reached([mark], op, "a run-time scalar")

    def _contests(
        self, call: Call, profile: Profile, touches: dict[str, Touch]
    ) -> dict[str, tuple[list[Conflict], Overwriting | None]]:
        """For each write to shared memory, its rivals, and the bits that it is about to replace."""
        contests = {}
        for role in profile.roles:
            if role.writes and role.is_contested:
                touch = touches[role.field]
                conflicts = self._history.conflicts(touch)
                is_telling = conflicts and self.knows(touch.tile)
                contests[role.field] = conflicts, _overwriting(call, touch) if is_telling else None
        return contests

    def _report_lost_bits(
        self, op: Instruction, dst: Touch, lost: tuple[Array, Array, Array], marks: Array | None
    ) -> None:
        is_off, exact, found = lost
        if marks is not None:  # undefined integers may be anything
            is_off = is_off & (shaped(marks, is_off.shape) == 0)
        if is_off.any():
            first = np.unravel_index(is_off.argmax(), is_off.shape)
            message = precision.describe(op, exact[first], found[first])
            self._report(Code.INTEGER_PRECISION, WARNING, op, dst, message)


def _placed(window: Window, pointer: Pointer, cells_in_row: int) -> Window:
    start = pointer.partition * cells_in_row + pointer.offset * window.shape[-1]
    return Window(window.start + start, *window[1:]) if start else window


def _values(call: Call, touch: Touch) -> Array:
    array = call.array(touch.field)
    return array if touch.window.rows is None else array[touch.window.rows]


def _overwriting(call: Call, touch: Touch) -> Overwriting:
    def current() -> Array:
        return bits(_values(call, touch))

    return Overwriting(current().copy(), current)
