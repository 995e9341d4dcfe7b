"""Memory effects: which bytes the instructions of a region read and write, and on what conditions.

An effect lies in a store. That is a tensor as long as the tensor has no address, a whole memory
once it has one, or a piece of machine state. So tiles that share bytes depend on each other.

```mlir
nki.for affine %j = 0 to 4 {
  %part = nki.ap %x[%i * 32 + %j * 8] [[1, 8]] : !nki.tensor<8xf32, shared_hbm>
  nki.dma_copy(dst = %tile, src = %part)
}
```

This loop reads the store `%x`: 32 bytes from `%i * 128 + u * 32`, for an unknown `0 <= u < 4`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, is_side_effect_free

from nki_dialect.analysis.access import Access, Footprint, accesses
from nki_dialect.analysis.scalars import as_affine
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Comparison, Space
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ops import ForOp, IfOp, IndexOp
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import OTHER_CORES, PSUM_ACCUMULATION, Instruction, MachineState
from nki_dialect.ops.memory import Allocation

Store: TypeAlias = SSAValue | Space | MachineState
Conditions: TypeAlias = tuple[Predicate, ...]


class _Variable(BlockArgument[IndexType]):
    __hash__ = object.__hash__  # xDSL's is written in Python


def new_variable() -> SSAValue:
    """An index that stands for an unknown, and is no part of any program."""
    return _Variable(IndexType(), Block(), 0)


@dataclass(frozen=True)
class Effect:
    op: Instruction
    use: Use
    access: Access | None
    """The operand, unless the store is machine state."""
    store: Store
    footprint: Footprint
    conditions: Conditions
    """What is known of the indices whenever the effect happens."""
    unknowns: frozenset[SSAValue]
    """The indices that an iteration chooses: those of inner loops, and run-time ones."""

    def at(self, indices: Mapping[SSAValue, Expr]) -> Effect:
        """The effect in the iteration with these indices, which chooses its unknowns anew."""
        renamed = {unknown: new_variable() for unknown in self.unknowns}
        values = {**indices, **{old: Expr.of(new) for old, new in renamed.items()}}
        return replace(
            self,
            footprint=replace(self.footprint, start=self.footprint.start.substitute(values)),
            conditions=tuple(
                Predicate(p.difference.substitute(values), p.comparison) for p in self.conditions
            ),
            unknowns=frozenset(renamed.values()),
        )


def carried_effects(body: Block) -> list[Effect]:
    """Those of a loop's body, less the ones on tensors that end with an iteration."""
    scan = _Scan(body, has_meetings=any(isinstance(op, SyncOp) for op in body.walk()))
    return [
        effect
        for effect in scan.effects(body.walk())
        if not (isinstance(effect.store, SSAValue) and scan.is_local(effect.store))
    ]


def effects_of(op: Operation, among: Iterable[Operation] | None = None) -> list[Effect]:
    """Those of an op and of all that it holds, or only of the ones `among` these."""
    ops = op.walk() if among is None else filter(op.is_ancestor, among)
    return list(_Scan(op, has_meetings=True).effects(ops))


def has_unknown_effects(op: Operation) -> bool:
    """Whether it ends its block, or holds an op of another dialect that may do anything."""
    return op.has_trait(IsTerminator) or any(
        not inner.name.startswith("nki.") and not is_side_effect_free(inner) for inner in op.walk()
    )


def state_read_in(root: Operation | Block | Region) -> set[MachineState]:
    instructions = (op for op in root.walk() if isinstance(op, Instruction))
    return {state for op in instructions for state, use in op.state().items() if Use.READ in use}


class _Scan:
    """Describes effects in the values from outside `scope`, and in unknowns."""

    def __init__(self, scope: Block | Operation, has_meetings: bool) -> None:
        self.scope, self.has_meetings = scope, has_meetings
        self.meanings: dict[SSAValue, Expr] = {}
        self.unknowns: set[SSAValue] = set()
        self.known: dict[Block, Conditions] = {}

    def effects(self, ops: Iterable[Operation]) -> Iterator[Effect]:
        for op in ops:
            if isinstance(op, Instruction):
                yield from self.of_instruction(op, self.conditions(op))

    def conditions(self, op: Operation) -> Conditions:
        """What holds wherever `op` runs."""
        block, parent = op.parent, op.parent_op()
        if block is None or parent is None or op is self.scope or block is self.scope:
            return ()
        if block not in self.known:
            self.known[block] = self.conditions(parent) + self.entering(parent, block)
        return self.known[block]

    def entering(self, op: Operation, block: Block) -> Conditions:
        """What holds inside a block of `op`."""
        if isinstance(op, ForOp):
            lower, upper = map(self.resolved, op.bounds())
            count = self.unknown()
            index = self.meanings[op.index] = lower + count * op.step
            return Predicate(count, Comparison.GE), Predicate(index - upper, Comparison.LT)
        if isinstance(op, IfOp) and not isinstance(condition := op.condition(), SSAValue):
            tests = [Predicate(self.resolved(p.difference), p.comparison) for p in condition]
            if block is op.block:
                return tuple(tests)
            if len(tests) == 1:
                return (Predicate(tests[0].difference, tests[0].comparison.negated),)
        return ()

    def of_instruction(self, op: Instruction, known: Conditions) -> Iterator[Effect]:
        for access in accesses(op):
            for store, footprint, there in self.places(access):
                checked = tuple(self.checks_of(footprint.start))
                footprint = replace(footprint, start=self.resolved(footprint.start))
                conditions = known + checked + there
                mentioned = (footprint.start, *(p.difference for p in conditions))
                unknowns = frozenset(v for e in mentioned for v in e.variables()) & self.unknowns
                yield Effect(op, access.use, access, store, footprint, conditions, unknowns)
            if access.view.space is Space.SHARED_HBM and self.has_meetings:
                unknowns = frozenset(self.unknowns)
                yield Effect(op, Use.READ, None, OTHER_CORES, Footprint(ZERO, ()), known, unknowns)
        for state, use in op.state().items():
            # Accumulation state belongs to the elements of `dst`, whose effect stands for it.
            if state != PSUM_ACCUMULATION:
                unknowns = frozenset(self.unknowns)
                yield Effect(op, use, None, state, Footprint(ZERO, ()), known, unknowns)

    def places(self, access: Access) -> Iterator[tuple[Store, Footprint, Conditions]]:
        """Where an operand may lie. A placed family's member has a case for each address."""
        owner = access.root.owner
        if not isinstance(owner, Allocation) or not (addresses := owner.addresses()):
            yield access.root, access.footprint(), ()
            return
        space = access.view.space
        pitch = target_of(owner).capacity(space)
        view = Footprint.of(*access.in_memory(pitch))
        starts = [partition * pitch + byte for partition, byte in addresses]
        for start, there in _slots(starts, self.resolved(access.member) % len(starts)):
            yield space, replace(view, start=view.start + start), there

    def checks_of(self, start: Expr) -> Iterator[Predicate]:
        """The run stops unless a run-time index is within its limits."""
        for variable in start.variables():
            if isinstance(variable.owner, IndexOp):
                index, (low, high) = Expr.of(variable), variable.owner.limits
                yield Predicate(self.resolved(index - low), Comparison.GE)
                yield Predicate(self.resolved(index - high), Comparison.LE)

    def is_local(self, value: SSAValue) -> bool:
        return value.owner is not self.scope and self.scope.is_ancestor(value.owner)

    def unknown(self) -> Expr:
        variable = new_variable()
        self.unknowns.add(variable)
        return Expr.of(variable)

    def resolved(self, expression: Expr) -> Expr:
        """The expression in the loop's index, in unknowns and in values from outside."""
        for variable in expression.variables():
            if variable not in self.meanings and self.is_local(variable):
                op, computed = variable.owner, None
                if not isinstance(op, Block | Instruction):
                    computed = as_affine(op, self.resolved)
                self.meanings[variable] = self.unknown() if computed is None else computed
        return expression.substitute(self.meanings)


def _slots(starts: Sequence[Expr], slot: Expr) -> list[tuple[Expr, Conditions]]:
    """The address `starts[slot]`: in one expression if they are evenly spaced, or else by case."""
    if slot.value is not None:
        return [(starts[slot.value], ())]
    spacing = (starts[1] - starts[0]).constant
    if all(start == starts[0] + spacing * n for n, start in enumerate(starts)):
        return [(starts[0] + slot * spacing, ())]
    return [(start, (Predicate(slot - n, Comparison.EQ),)) for n, start in enumerate(starts)]
