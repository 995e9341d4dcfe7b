"""One core's walk through a program.

A scalar or a view that is not known is missing from `values`. An instruction computes only if all
that it reads is known. A loop of unknown length runs twice, and both sides of an unknown branch
run. What they write is unknown afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import accesses
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Code, KernelError
from nki_dialect.enums import Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.markers import REFUSED
from nki_dialect.ir.types import member_count
from nki_dialect.ops.control import ScopeKind
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.instruction import Instruction, LaneState
from nki_dialect.ops.memory import Allocation
from nki_dialect.support.progress import Meter
from nki_interpreter.engines import BoundOperand, Call, Engines, Pointer
from nki_interpreter.loops import counted, repeated
from nki_interpreter.memory import Family, Machine, TensorBytes
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.semantics.scalars import scalar_function
from nki_interpreter.stepping.nest import LoopStack, is_piece
from nki_interpreter.stepping.tiles import Tile

Action = Callable[[], None]
_LONGEST_RING = 4096
"""A longer one has a member for each possible trip of a run-time loop, so its slots stand in."""
_FATAL = (Code.DEADLOCK, Code.LIMIT_EXCEEDED)


class Stepper:
    def __init__(self, target: Target, machine: Machine, meter: Meter) -> None:
        self.target, self.machine, self.meter = target, machine, meter
        self.engines, self.nest = Engines(target), LoopStack()
        self.values: dict[SSAValue, Any] = {}
        self.omitted: set[Operation] = set()
        """The other cores' programs, and the allocations that were made for all cores."""
        self.program: tuple[int, ...] = ()
        self.peers_know = True
        """Whether all who came to the last meeting knew what they brought."""
        self.knows_offer = True
        self.executed = 0
        self.declared_at: dict[SSAValue, int] = {}
        """How many instructions had run when each allocation last did."""
        self._doubtful: list[set[Tile]] = []
        self._unknown_state: set[Space | LaneState] = set()
        self._actions: dict[Block, list[Action]] = {}

    # What a subclass may refine.

    def execute(self, call: Call) -> None:
        self.perform(call, self.knows_inputs(call))

    def fault(self, error: KernelError) -> None:
        """If this returns, the op's results count as unknown and the run goes on."""
        raise error

    def misplaced(self, error: KernelError) -> None:
        """The fault of an operand that lies out of bounds."""
        self.fault(error)

    def undecided(self, op: Operation) -> None:
        """An address or a condition of `op` is not known."""

    def decided(self, op: Operation, outcome: int | None) -> None:
        """How often a loop is to run, or whether a condition holds. None if that is not known."""

    def derived(self, op: Operation) -> None:
        """`op` has computed a scalar that is not known."""

    def assume_written(self, op: Instruction, operand: BoundOperand, tile: Tile, at: Any) -> None:
        """For an instruction that cannot be followed. `at` is None if it may write anywhere."""
        self._settle(tile, is_known=False, is_whole=False)

    def run_program(self, op: ops.ScopeOp) -> None:
        self.program = () if op.program is None else op.program.get_values()
        self.run(op.block)
        self.program = ()

    def repeat(self, op: ops.ForOp, indices: range, body: Action) -> None:
        for self.values[op.index] in indices:
            body()

    # Instructions.

    def knows_inputs(self, call: Call) -> bool:
        decoded = call.decoded
        if decoded.lanes in self._unknown_state and decoded.reads_lanes:
            return False
        for name, operand in decoded.operands.items():
            overwrites = operand.writes and ACCUMULATE in call.given and call.adds is False
            if operand.reads and not overwrites and not self.knows(call.tensors[name]):
                return False
        return True

    def knows(self, tile: TensorBytes) -> bool:
        assert isinstance(tile, Tile)
        inherits = tile.is_pinned and not tile.was_written
        return tile.is_known and not (inherits and tile.type.space in self._unknown_state)

    def perform(self, call: Call, is_known: bool) -> bool:
        """Do the arithmetic, if it can be done. Says whether the results are known."""
        decoded, result = call.decoded, None
        if isinstance(decoded.op, SyncOp):
            is_known = self.meet(call, is_known)
        elif is_known and not isinstance(decoded.op, ops.DevicePrintOp):
            result = self.engines.run(call)
        for name, operand in decoded.operands.items():
            if operand.writes:
                tile = call.tensors[name]
                assert isinstance(tile, Tile)
                self._settle(tile, is_known, operand.access.view.nbytes == tile.type.nbytes)
        if decoded.lanes is not None:
            mark = self._unknown_state.discard if is_known else self._unknown_state.add
            mark(decoded.lanes)
        for value in decoded.op.results:
            self._assign(value, result)
        return is_known

    def meet(self, call: Call, is_known: bool) -> bool:
        """It takes place whatever is known, or the others would wait for ever."""
        if "metadata" in call.tensors and not self.knows(call.tensors["metadata"]):
            call.array("metadata")[...] = 0
        self.knows_offer = self.peers_know = is_known
        is_barrier = isinstance(call.decoded.op, ops.CoreBarrierOp)  # it only names its tensor
        self.engines.run(replace(call, tensors={}) if is_barrier else call)
        return self.peers_know

    def _settle(self, tile: Tile, is_known: bool, is_whole: bool) -> None:
        tile.is_known = is_known and (is_whole or tile.is_known)
        tile.was_written = True
        for written in self._doubtful:
            written.add(tile)
        if tile.is_pinned and not is_known:
            self._unknown_state.add(tile.type.space)

    def _instruction(self, op: Instruction) -> None:
        self.meter.done += 1
        self.executed += 1
        call = None
        try:
            if all(map(self.values.__contains__, op.operands)):
                self.execute(call := self.engines.call(op, self.values))
                return
            self.undecided(op)
        except KernelError as error:
            if error.findings[0].code in _FATAL:
                raise
            (self.misplaced if call is None else self.fault)(error)
        self.skip(op)

    def skip(self, op: Instruction) -> None:
        """Take the instruction to have written something unknown."""
        for value in op.results:
            self.values.pop(value, None)
        for operand in map(BoundOperand.of, accesses(op)):
            if operand.writes:
                at = self.values.get(getattr(op, operand.access.field))
                at = at if at is not None and operand.is_inside(at) else None
                for tile in self.candidates(operand):
                    self.assume_written(op, operand, tile, at)

    def candidates(self, operand: BoundOperand) -> Iterator[Tile]:
        """The tensor of an operand, or each member that it may be."""
        root, member = operand.access.root, self._evaluate([operand.access.member])
        members = range(member_count(root))
        if member is None and len(members) > _LONGEST_RING and isinstance(root.owner, Allocation):
            members = members[: root.owner.copies] if root.owner.ring else members
        for index in members if member is None else filter(members.__contains__, member):
            yield self.values[root].tensors[index]

    # Everything else.

    def run(self, block: Block) -> None:
        if (actions := self._actions.get(block)) is None:
            kept = (op for op in block.ops if op not in self.omitted)
            actions = self._actions[block] = list(filter(None, map(self.action, kept)))
        for action in actions:
            action()

    def action(self, op: Operation) -> Action | None:
        match op:
            case ops.AccessPatternOp():
                return partial(self._view, op, op.source, op.start())
            case Instruction():
                return partial(self.skip if REFUSED in op.attributes else self._instruction, op)
            case Allocation():
                return partial(self._allocate, op, op.addresses())
            case ops.MemberOp():
                return partial(self._member, op, op.index)
            case ops.ForOp():
                is_leaf = not is_piece(op.block.first_op)
                return self._in_nest(op, partial(self._for, op, op.bounds(), is_leaf))
            case ops.UnrolledOp():
                return self._in_nest(op, partial(self.run, op.block))
            case ops.WhileOp():
                return self._in_nest(op, partial(self._while, op))
            case ops.IfOp():
                return partial(self._if, op, op.condition())
            case ops.ScopeOp(kind=ScopeKind.KERNEL):
                return partial(self.run_program, op)
            case ops.ScopeOp():
                is_iteration = op.kind is ScopeKind.ITERATION
                return partial(self._iterate if is_iteration else self.run, op.block)
            case ops.ContinueOp() | ReturnOp():
                return None
        return partial(self._scalar, op, scalar_function(op))

    def _assign(self, value: SSAValue, content: object) -> None:
        if content is None:
            self.values.pop(value, None)
        else:
            self.values[value] = content

    def _evaluate(self, expressions: Iterable[Expr]) -> list[int] | None:
        try:
            return [expression.evaluate(self.values) for expression in expressions]
        except KeyError:
            return None

    def _view(self, op: Operation, source: SSAValue, start: Sequence[Expr]) -> None:
        whole, place = self.values.get(source), self._evaluate(start)
        if whole is None or place is None:
            self.values.pop(op.results[0], None)
        else:
            self.values[op.results[0]] = Pointer(whole.tensors, whole.member, *place)

    def _member(self, op: ops.MemberOp, index: Expr) -> None:
        member = self._evaluate([index])
        self._assign(op.result, member and Pointer(self.values[op.family].tensors, *member))

    def _allocate(self, op: Allocation, addresses: Sequence[Sequence[Expr]]) -> None:
        places = [(place[0], place[1]) for place in map(self._evaluate, addresses) if place]
        self.values[op.results[0]] = Pointer(Family(self.machine, op, places))
        self.declared_at[op.results[0]] = self.executed

    def _scalar(self, op: Operation, function: Callable[..., int]) -> None:
        operands, result = [self.values.get(operand) for operand in op.operands], None
        if None in operands:
            self.derived(op)
        else:
            try:
                result = function(*operands)
            except KernelError as error:
                self.fault(error)
        self._assign(op.results[0], result)

    def _in_nest(self, op: Operation, loop: Action) -> Action:
        def whole_loop() -> None:
            self.nest.enter(op)
            loop()
            self.nest.leave()

        return loop if is_piece(op) else whole_loop

    def _iterate(self, block: Block) -> None:
        self.nest.advance()
        self.run(block)

    def _for(self, op: ops.ForOp, bounds: Sequence[Expr], is_leaf: bool) -> None:
        run, block, index = self._iterate if is_leaf else self.run, op.block, op.index
        if (known := self._evaluate(bounds)) is None:
            self.decided(op, None)
            self.undecided(op)
            self.values.pop(index, None)
            for _ in range(2):  # a counter that the first pass bumps is unknown in the second
                with self._in_doubt():
                    run(block)
            return
        self.decided(op, len(indices := counted(op, known[0], known[1], op.step)))
        self.repeat(op, indices, partial(run, block))

    def _while(self, op: ops.WhileOp) -> None:
        for _ in repeated(op):
            self._iterate(op.block)
            holds = self.values.get(op.condition)
            self.decided(op, None if holds is None else bool(holds))
            if not holds:
                break
        if op.condition not in self.values:
            assert op.block.last_op is not None
            self.undecided(op.block.last_op)
            for _ in range(2):
                with self._in_doubt():
                    self._iterate(op.block)

    def _if(self, op: ops.IfOp, condition: Any) -> None:
        self.decided(op, holds := _decide(condition, self.values))
        if holds is not None:
            for block in (op.body if holds else op.orelse).blocks:
                self.run(block)
            return
        self.undecided(op)
        with self._in_doubt():
            for block in (*op.body.blocks, *op.orelse.blocks):
                self.run(block)

    @contextmanager
    def _in_doubt(self) -> Iterator[None]:
        written: set[Tile] = set()
        self._doubtful.append(written)
        yield
        self._doubtful.pop()
        for tile in written:
            tile.is_known = False


def _decide(condition: Any, values: Mapping[SSAValue, int]) -> bool | None:
    try:
        if isinstance(condition, SSAValue):
            return bool(values[condition])
        return all(p.comparison.holds(p.difference.evaluate(values)) for p in condition)
    except KeyError:
        return None
