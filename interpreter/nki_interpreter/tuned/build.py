"""Makes the first plan of a function."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from xdsl.ir import Attribute, Block, Operation, SSAValue

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.accumulation import accumulate_conditions, matmuls_by_tile
from nki_dialect.analysis.ranges import Ranges, Verdict, find_breach
from nki_dialect.chip.targets import target_of
from nki_dialect.ir.affine import ZERO, Division, Expr
from nki_dialect.ir.types import member_count, tensor_type
from nki_dialect.ops import FamilyOp, ForOp, IfOp, ScopeOp, UnrolledOp, WhileOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import (
    OTHER_CORES,
    PSUM_ACCUMULATION,
    Instruction,
    LaneState,
    MachineState,
)
from nki_dialect.ops.memory import Allocation
from nki_dialect.support.xdsl_internals import result_of
from nki_interpreter.memory import partition_lengths
from nki_interpreter.parts import Part
from nki_interpreter.semantics import Compute, Direct, Meaning, Move, meaning_of
from nki_interpreter.semantics.forms import ACCUMULATE, REGISTERS
from nki_interpreter.semantics.scalars import SCALAR_OPS
from nki_interpreter.storage import StorageAnalysis, is_placed
from nki_interpreter.tuned.plan import (
    DST,
    AccumulationRegion,
    Assign,
    Buffer,
    BufferRole,
    Declare,
    Node,
    Plan,
    PlannedBranch,
    PlannedLoop,
    PlannedWhile,
    Ring,
    Step,
    View,
)
from nki_interpreter.tuned.rings import LARGEST_FAMILY


def build_plans(
    storage: StorageAnalysis, parts: Sequence[Part], arguments_alias: bool
) -> list[Plan]:
    return list(map(_Builder(storage, arguments_alias).plan, parts))


class _Builder:
    def __init__(self, storage: StorageAnalysis, arguments_alias: bool) -> None:
        function = storage.function
        self.function, self.target = function, target_of(function)
        self.lengths = partition_lengths(function)
        self.accesses, self.results = storage.accesses, storage.results
        self.exposed, self.disturbed = storage.exposed, storage.disturbed
        self.ranges = Ranges()
        self.unproven = set(self._unproven())
        self.modelled = self.disturbed | self.unproven
        if arguments_alias:
            self.modelled.update(function.args)
        self.returned = storage.returned
        self.serials: dict[Attribute, int] = {}
        self.serial_by_id: dict[int, int] = {}
        self.meanings: dict[Hashable, Meaning] = {}
        self.buffers: dict[SSAValue, Buffer] = {}

        self.tracked: set[SSAValue] = set()
        """The tiles that need a record, at run time, of the elements that matmuls have written."""
        self.adds_if: dict[Instruction, Expr] = {}
        for tile, matmuls in matmuls_by_tile(self.accesses).items():
            if (conditions := accumulate_conditions(tile, matmuls)) is None:
                self.tracked.add(result_of(tile))
            self.adds_if |= conditions or {}
        self.lanes_read: dict[MachineState, None] = {}
        for op in self.accesses:
            if isinstance(op, Instruction) and (state := op.state()):
                self.lanes_read.update((held, None) for held in state if Use.READ in state[held])

    @cached_property
    def written(self) -> set[SSAValue]:
        operands = itertools.chain.from_iterable(self.accesses.values())
        return {access.root for access in operands if access.use is not Use.READ}

    def _unproven(self) -> Iterator[SSAValue]:
        """The tensors with an access that has to be located and checked while the program runs."""
        for op, operands in self.accesses.items():
            for access in operands:
                if access.view is access.root.type and _starts_with_its_tile(access):
                    continue
                verdicts = (find_breach(op, limit, self.ranges) for limit in access.limits())
                if any(verdict is not Verdict.SAFE for verdict in verdicts):
                    yield access.root
                elif tensor_type(access.root).nbytes % access.view.dtype.itemsize:
                    yield access.root  # its elements are not those of a flat buffer

    def plan(self, part: Part) -> Plan:
        self.part = part
        self.registers = {
            state: Buffer(
                BufferRole.PRIVATE,
                state.dtype,
                self.target.partitions * state.words,
                needs_fill=True,
            )
            for state in self.lanes_read
            if isinstance(state, LaneState)
        }
        arguments = [self.buffer(argument, BufferRole.ARGUMENT) for argument in self.function.args]
        shared: dict[Operation, Buffer] = {
            op: self.buffer(op.results[0], BufferRole.ARGUMENT) for op in part.shared
        }
        body = [*map(Declare, self.registers.values()), *self.block(self.function.body.block)]
        partitions = self.target.partitions
        return Plan(
            arguments, body, list(map(self.view, self.results)), shared, partitions, self.lengths
        )

    def fence(self) -> dict[str, View]:
        """What other cores may write, and read, while this one waits for them."""
        roots = [*self.function.args, *(op.results[0] for op in self.part.shared)]
        written = (self.buffers[root] for root in roots if root in self.written)
        buffers = [buffer for buffer in written if buffer.role is not BufferRole.MODELLED]
        return {
            f"shared {number}": View(
                buffer, Use.READ | Use.WRITE, buffer.dtype, ZERO, (buffer.size,), (1,)
            )
            for number, buffer in enumerate(buffers)
        }

    def buffer(self, root: SSAValue, role: BufferRole) -> Buffer:
        tile, members = tensor_type(root), member_count(root)
        slots = len(root.owner.addresses()) if isinstance(root.owner, FamilyOp) else 0
        turns = 0 < slots < members and root not in self.exposed
        # The memory model makes each member when it is first used.
        bulky = tile.nbytes * members > LARGEST_FAMILY and not turns
        if root in self.modelled or (members > 1 and (bulky or role is not BufferRole.PRIVATE)):
            role = BufferRole.MODELLED
        buffer = self.buffers[root] = Buffer(
            role,
            tile.dtype,
            tile.size * members,
            needs_fill=root in self.exposed,
            tracks_accumulation=root in self.tracked,
            ring=Ring(slots, tile.size) if turns and role is BufferRole.PRIVATE else None,
            shares_bytes=root in self.disturbed,
            is_checked=root in self.unproven,
        )
        return buffer

    def block(self, block: Block) -> Iterator[Node]:
        for op in block.ops:
            match op:
                case _ if op in self.part.others or op in self.part.shared:
                    pass
                case Instruction():
                    yield self.step(op)
                case Allocation():
                    root = result_of(op)
                    role = BufferRole.RESULT if root in self.returned else BufferRole.PRIVATE
                    yield Declare(self.buffer(root, role), op)
                case ForOp():
                    lower, upper = op.bounds()
                    yield PlannedLoop(
                        op.index, lower, upper, op.step, list(self.block(op.block)), op
                    )
                case ScopeOp() | UnrolledOp():
                    yield from self.block(op.block)
                case IfOp():
                    orelse = itertools.chain.from_iterable(map(self.block, op.orelse.blocks))
                    yield PlannedBranch(op.condition(), list(self.block(op.block)), list(orelse))
                case WhileOp():
                    yield PlannedWhile(list(self.block(op.block)), op.condition, op)
                case _ if isinstance(op, SCALAR_OPS):
                    yield Assign(op)

    def view(self, access: Access) -> View:
        buffer, tile, kind = self.buffers[access.root], tensor_type(access.root), access.view
        start = access.offset
        if access.member.terms or access.member.constant:
            start += access.member * (tile.nbytes // kind.dtype.itemsize)
        if access.partition.terms or access.partition.constant:
            start += access.partition * (tile.row_bytes // kind.dtype.itemsize)
        start = _simplified(start, self.ranges)
        view = View(buffer, access.use, kind.dtype, start, kind.shape, access.strides)
        if buffer.role is not BufferRole.MODELLED:
            return view
        pitch = tile.row_bytes if tile.space.on_chip else 0
        if isinstance(owner := access.root.owner, Allocation) and is_placed(owner):
            pitch = self.lengths[tile.space]
        return replace(view, access=access, pitch=pitch)

    def serial(self, attribute: Attribute) -> int:
        """Equal for equal attributes, and far quicker to hash."""
        if (serial := self.serial_by_id.get(id(attribute))) is None:
            serial = self.serials.setdefault(attribute, len(self.serials))
            self.serial_by_id[id(attribute)] = serial
        return serial

    def meaning(self, op: Instruction) -> Meaning:
        """Steps that are alike share theirs, unless it may name its op in an error."""
        types = (access.view for access in self.accesses[op])
        key = type(op), *op.properties, *map(self.serial, (*op.properties.values(), *types))
        if (meaning := self.meanings.get(key)) is None:
            meaning = meaning_of(op, self.target)
            if not isinstance(meaning, Direct) or meaning.scale_rows or meaning.takes_rows:
                self.meanings[key] = meaning
        return meaning

    def step(self, op: Instruction) -> Step:
        operands = {access.field: access for access in self.accesses[op]}
        views = {name: self.view(access) for name, access in operands.items()}
        step = Step(op, self.meaning(op), views, op.indices())
        if isinstance(step.meaning, Direct) and step.meaning.takes_rows:
            _shuffle_by_strides(step, step.meaning.takes_rows)
        if isinstance(step.meaning, Move):
            align(step, step.meaning)
            return step
        for name in step.meaning.parameters:
            if name != REGISTERS and name not in views and name not in step.indices:
                step.others[name] = getattr(op, name)
        if not (state := op.state()):
            return step
        if (lanes := op.lane_state()) and lanes[0] in self.registers:
            (held, use), first, rows = lanes, ZERO, self.target.partitions
            if isinstance(step.meaning, Compute):
                data = operands[step.meaning.parameters[1]]
                first, rows = data.partition, data.view.rows
            start, shape = first * held.words, (rows, held.words)
            views[REGISTERS] = View(
                self.registers[held], use, held.dtype, start, shape, (held.words, 1)
            )
        if OTHER_CORES in state and self.part.others:
            views.update(self.fence())
        if op in self.adds_if:
            step.indices[ACCUMULATE] = self.adds_if[op]
        if PSUM_ACCUMULATION in state and views[DST].buffer.tracks_accumulation:
            dst = operands[DST]
            step.claim = AccumulationRegion(dst, dst.member, dst.partition, dst.offset)
        return step


def _starts_with_its_tile(access: Access) -> bool:
    at_start = access.offset is ZERO and access.partition is ZERO and access.member is ZERO
    return at_start and access.strides == access.view.strides


def _simplified(index: Expr, ranges: Ranges) -> Expr:
    """Where `0 <= j < 8`, `(8 * i + j) // 8` is `i`, and its remainder is `j`."""
    for atom, coefficient in index.terms.items():
        if isinstance(atom, Division):
            dividend, divisor = _simplified(atom.dividend, ranges), atom.divisor
            rest = Expr(dividend.constant, {a: c for a, c in dividend.terms.items() if c % divisor})
            first, last = (end // divisor for end in ranges.of(rest))
            if first != last:
                value = atom.of(dividend)
            else:
                rest -= first * divisor
                value = rest if atom.is_remainder else (dividend - rest) // divisor
            index += (value - Expr.of(atom)) * coefficient
    return index


_plain = cache(Move)


def _shuffle_by_strides(step: Step, rows: Sequence[int]) -> None:
    """One whose rows are evenly spaced, as a broadcast's are, is a copy."""
    dst, source = step.views[DST], step.views["src"]
    distances = {second - first for first, second in itertools.pairwise(rows)} or {0}
    if len(distances) > 1 or dst.is_modelled or source.is_modelled or dst.dtype is not source.dtype:
        return
    pitch, *strides = source.strides
    step.meaning, step.views[DST] = _plain("src"), replace(dst, use=Use.WRITE)
    step.views["src"] = replace(
        source,
        start=source.start + rows[0] * pitch,
        shape=(len(rows), *source.shape[1:]),
        strides=(distances.pop() * pitch, *strides),
    )


def align(step: Step, move: Move) -> None:
    """Give both sides of a copy one shape where strides can, so that it can be forwarded."""
    dst, source = step.views[DST], step.views[move.source]
    if source.is_modelled or dst.is_modelled or (dst.shape == source.shape and not move.axes):
        return
    if move.axes:
        shape = tuple(source.shape[axis] for axis in move.axes)
        source = replace(
            source, shape=shape, strides=tuple(source.strides[axis] for axis in move.axes)
        )
        step.meaning = _plain(move.source)
    if same_shape := source.reshaped(dst.shape):
        source = same_shape
    else:
        dst = dst.reshaped(source.shape) or dst
    step.views[DST], step.views[move.source] = dst, source
