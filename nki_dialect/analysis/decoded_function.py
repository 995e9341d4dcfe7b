"""A function as liveness replays it: decoded once, with numbers in place of its values.

It says nothing of rings, so it stays true while tiles without an address gain or lose theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.coverage import read_before_written
from nki_dialect.analysis.trip_counts import LIKELY_TRIPS, trip_count
from nki_dialect.enums import ON_CHIP, Comparison, Space
from nki_dialect.ir.affine import Division, Expr
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.support.xdsl_internals import result_of

Formula: TypeAlias = int | Callable[[Mapping[int, Any]], Any]
"""An index, from the values of its variables by their `id`. It raises a `KeyError` without one.

The values may be arrays."""


MODEST = 1 << 20
"""Arrays of 64-bit integers hold what formulas make of numbers up to this."""


class Tick(NamedTuple):
    op: Instruction
    repeats: int
    """How often it runs in the loops that are replayed once, guessed where they do not say."""


@dataclass(slots=True)
class DecodedRun:
    tick: Tick
    """The latest, which the next execution mostly shares."""
    touches: Sequence[tuple[int, Formula, Expr]]
    """The number of each operand's allocation, and its member in both forms."""


@dataclass(slots=True)
class DecodedLoop:
    index: int | None
    """The `id` of the index, which an `nki.while` lacks."""
    bounds: Sequence[Formula]
    step: int
    likely_trips: int
    allocated: int
    """How many allocations come before it."""
    body: Sequence[Step]


@dataclass(slots=True)
class DecodedBranch:
    tests: Sequence[tuple[Formula, Comparison]]
    then: Sequence[Step]
    otherwise: Sequence[Step]


Step: TypeAlias = DecodedRun | DecodedLoop | DecodedBranch | int
"""A number stands for an execution of that allocation."""


def formula(index: Expr) -> Formula:
    """`Expr.evaluate` is several times slower, since xDSL hashes its values in Python."""
    if not index.terms:
        return index.constant
    constant, terms = index.constant, index.terms.items()
    plain = [(id(atom), factor) for atom, factor in terms if not isinstance(atom, Division)]
    divided = [
        (formula(atom.dividend), atom.divisor, atom.is_remainder, factor)
        for atom, factor in terms
        if isinstance(atom, Division)
    ]

    def evaluate(values: Mapping[int, Any]) -> Any:
        total = constant
        for variable, factor in plain:
            total = total + factor * values[variable]
        for dividend, divisor, is_remainder, factor in divided:
            number = dividend if isinstance(dividend, int) else dividend(values)
            total = total + factor * (number % divisor if is_remainder else number // divisor)
        return total

    def exactly(values: Mapping[int, Any]) -> Any:
        return evaluate({k: v if type(v) is int else v.astype(object) for k, v in values.items()})

    numbers = constant, *index.terms.values(), *(divisor for _, divisor, _, _ in divided)
    return evaluate if max(map(abs, numbers)) <= MODEST else exactly


class DecodedFunction:
    def __init__(self, function: FuncOp) -> None:
        self._function = function
        self.operands: dict[Instruction, list[Access]] = {}
        """Those on the chip, in program order."""
        self.allocations: list[Allocation] = []
        """Those on the chip, used or not. The position of each is its number."""
        self.picks: list[tuple[int, Expr]] = []
        """The members that are not constant, each with the number of its family."""
        self.last_loops: dict[int, Sequence[int]] = {}
        """For each family that an index picks from, the indices round its last use in the text."""
        self._indices: tuple[int, ...] = ()
        self._numbers: dict[int, int] = {}
        self.steps = self._steps([function.body.block])

    def exposed(self, spaces: Container[Space] = ON_CHIP) -> set[SSAValue]:
        """The pinned tiles that may be read before they are written."""
        tiles = (op for op in self.allocations if op.tile.space in spaces)
        pinned = {result_of(op) for op in tiles if op.placement is Placement.PINNED}
        if not pinned:
            return set()
        of_pinned: dict[Operation, list[Access]] = {
            op: [access for access in operands if access.root in pinned]
            for op, operands in self.operands.items()
        }
        return read_before_written(self._function, of_pinned) & pinned

    def _steps(self, blocks: Iterable[Block]) -> list[Step]:
        steps: list[Step] = []
        for op in (op for block in blocks for op in block.ops):
            if isinstance(op, Instruction):
                steps.append(self._run(op))
            elif isinstance(op, Allocation):
                if op.tile.on_chip:
                    steps.append(len(self.allocations))
                    self._numbers[id(result_of(op))] = len(self.allocations)
                    self.allocations.append(op)
            elif op.regions:
                steps += self._regions(op)
        return steps

    def _run(self, op: Instruction) -> DecodedRun:
        operands = self.operands[op] = [access for access in accesses(op) if access.view.on_chip]
        touches = [(self._numbers[id(a.root)], formula(a.member), a.member) for a in operands]
        for number, _, member in touches:
            if member.terms:
                self.picks.append((number, member))
            if member.terms or number in self.last_loops:
                self.last_loops[number] = self._indices
        return DecodedRun(Tick(op, 1), touches)

    def _regions(self, op: Operation) -> list[Step]:
        if isinstance(op, ForOp):
            bounds, trips = list(map(formula, op.bounds())), trip_count(op, LIKELY_TRIPS)
            allocated, outer = len(self.allocations), self._indices
            self._indices = *outer, id(op.index)
            body, self._indices = self._steps([op.block]), outer
            return [DecodedLoop(id(op.index), bounds, op.step, trips, allocated, body)]
        if isinstance(op, WhileOp):
            trips, allocated = trip_count(op, LIKELY_TRIPS), len(self.allocations)
            return [DecodedLoop(None, (), 1, trips, allocated, self._steps([op.block]))]
        if isinstance(op, IfOp) and not isinstance(condition := op.condition(), SSAValue):
            tests = [(formula(test.difference), test.comparison) for test in condition]
            return [
                DecodedBranch(tests, self._steps(op.body.blocks), self._steps(op.orelse.blocks))
            ]
        return self._steps(block for region in op.regions for block in region.blocks)
