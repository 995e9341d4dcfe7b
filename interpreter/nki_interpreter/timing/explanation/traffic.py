"""What a kernel moves between HBM and the chip, and how much of that its job needs.

```python
for i in range(8):
    for k in range(4):
        load(weights[k])    # 32 loads from 4 places: `weights` is read 8 times, by the loop over i
```
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access, accesses, reach
from nki_dialect.analysis.aliasing import is_argument
from nki_dialect.analysis.traversal import ancestors, root_of
from nki_dialect.analysis.trip_counts import trip_count
from nki_dialect.enums import HBM, Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.syntax import Pattern
from nki_dialect.ir.types import member_count, tensor_type
from nki_dialect.ops import ForOp, IfOp
from nki_dialect.ops.collectives import Collective
from nki_dialect.ops.dma import DmaGatherOp, DmaScatterOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.memory import Allocation
from nki_interpreter.timing.explanation.lattices import Lattice, count_of
from nki_interpreter.timing.nodes import TimedStep
from nki_interpreter.timing.resources import hbm_traffic

_MOST_POINTS = 1 << 20
"""Beyond so many iterations, the places that an operand visits count as unknown."""


class Role(StrEnum):
    ARGUMENT = auto()
    RESULT = auto()
    SCRATCH = auto()
    EXCHANGE = auto()
    """Scratch that a collective works on, or through which one core passes data to another."""
    SPILL = auto()


class Transfer(NamedTuple):
    """One operand in HBM of one step."""

    step: TimedStep
    runs: int
    nbytes: int
    """Of each execution."""
    start: Expr
    pattern: Pattern
    places: frozenset[int] | Lattice | None
    """The values of `start`, or None if they are not known."""

    def loops(self) -> tuple[list[ForOp], list[ForOp]]:
        """Those that move it, and those that only repeat it. Both are innermost first."""
        nest = [op for op in ancestors(self.step.op) if isinstance(op, ForOp)]
        moving = _with_bounds(self.start.variables(), nest)
        repeating = [op for op in nest if op.index not in moving and trip_count(op) > 1]
        return [op for op in nest if op.index in moving], repeating if self.places else []


@dataclass
class Flow:
    """The reads, or the writes, of one tensor."""

    tensor: SSAValue
    transfers: list[Transfer] = field(default_factory=list)

    @property
    def moved(self) -> int:
        return sum(transfer.runs * transfer.nbytes for transfer in self.transfers)

    def distinct(self) -> int:
        """How many different bytes. Tiles that overlap in part count as far as their extent."""
        listed: dict[Pattern, set[int]] = defaultdict(set)
        lattices: dict[Pattern, set[Lattice]] = defaultdict(set)
        total, whole = 0, member_count(self.tensor) * tensor_type(self.tensor).nbytes
        for transfer in self.transfers:
            if transfer.places is None:
                total += transfer.runs * transfer.nbytes
            elif isinstance(transfer.places, Lattice):
                lattices[transfer.pattern].add(transfer.places)
            elif transfer.places:
                listed[transfer.pattern] |= transfer.places
        tiles, starts, ends = 0, [], []
        for pattern in {*listed, *lattices}:
            count = count_of(listed[pattern], lattices[pattern], _MOST_POINTS)
            tiles += count * math.prod(size for _, size in pattern)
            extremes = [*listed[pattern], *(at for one in lattices[pattern] for at in one.ends)]
            starts.append(min(extremes))
            ends.append(max(extremes) + reach(pattern)[1] + 1)
        if tiles:
            total += min(tiles, max(ends) - min(starts))
        return min(total, whole, self.moved)

    def times(self) -> float:
        """How often a core moves each byte. What two cores share, both have to fetch."""
        cores = {transfer.step.core for transfer in self.transfers}
        parts = ([t for t in self.transfers if t.step.core == core] for core in cores)
        return self.moved / (sum(Flow(self.tensor, part).distinct() for part in parts) or 1)


@dataclass
class TensorTraffic:
    role: Role
    reads: Flow
    writes: Flow
    is_read_first: bool
    """Otherwise its reads may fetch what the kernel itself has stored."""

    def needed(self) -> tuple[int, int]:
        """The bytes that the job has to read, and those that it has to write."""
        if self.role in (Role.SCRATCH, Role.SPILL):
            return 0, 0
        read, written = self.reads.distinct(), self.writes.distinct()
        if self.role is Role.EXCHANGE or self.is_read_first or not read:
            return read, written
        touched = Flow(self.reads.tensor, self.reads.transfers + self.writes.transfers).distinct()
        return min(read, max(touched - written, 0)), written

    def is_exchanged(self) -> bool:
        steps = [transfer.step for transfer in (*self.reads.transfers, *self.writes.transfers)]
        is_shared = tensor_type(self.reads.tensor).space is Space.SHARED_HBM
        has_cores = is_shared and len({step.core for step in steps}) > 1
        return has_cores or any(isinstance(step.op, Collective) for step in steps)


def traffic(
    function: FuncOp, steps: Sequence[TimedStep], counts: Sequence[int]
) -> list[TensorTraffic]:
    returned = function.get_return_op()
    results = set(map(root_of, returned.operands if returned else ()))
    found: dict[SSAValue, TensorTraffic] = {}
    for step, count in zip(steps, counts, strict=True):
        operands = accesses(step.op) if count and any(step.hbm_bytes) else ()
        for access in sorted(operands, key=lambda access: Use.WRITE in access.use):
            if access.view.space not in HBM:
                continue
            root, (read, written) = access.root, hbm_traffic(step.op, [access])
            if root not in found:
                role = _role(root, root in results)
                found[root] = TensorTraffic(role, Flow(root), Flow(root), bool(read))
            for flow, nbytes in ((found[root].reads, read), (found[root].writes, written)):
                if nbytes:
                    flow.transfers.append(_transfer(step, count, access, nbytes))
    for tensor in found.values():
        if tensor.role is Role.SCRATCH and tensor.is_exchanged():
            tensor.role = Role.EXCHANGE
    return list(found.values())


def _role(root: SSAValue, is_returned: bool) -> Role:
    if is_argument(root):
        return Role.ARGUMENT
    if is_returned:
        return Role.RESULT
    if not isinstance(root.owner, Allocation):
        return Role.ARGUMENT  # a constant
    return Role.SPILL if root.owner.is_spill_slot else Role.SCRATCH


def _transfer(step: TimedStep, count: int, access: Access, nbytes: int) -> Transfer:
    footprint, is_indirect = access.footprint(), isinstance(step.op, DmaGatherOp | DmaScatterOp)
    places = None if is_indirect else _values(footprint.start, step.op)
    return Transfer(step, count, nbytes, footprint.start, footprint.dimensions, places)


def _with_bounds(variables: Iterable[SSAValue], nest: Sequence[Operation]) -> set[SSAValue]:
    """The variables, and those that the bounds of their loops follow. `nest` is innermost first."""
    wanted = set(variables)
    for op in nest:
        if isinstance(op, ForOp) and op.index in wanted:
            wanted.update(v for bound in op.bounds() for v in bound.variables())
    return wanted


def _holds(branch: IfOp, points: Mapping[SSAValue, Any], count: int) -> NDArray[np.bool_] | None:
    """The condition at each point, or None if it follows something else."""
    tests, holds = branch.condition(), np.ones(count, bool)
    if not isinstance(tests, list):
        return None
    for test in tests:
        if any(variable not in points for variable in test.difference.variables()):
            return None
        holds &= test.comparison.function(test.difference.evaluate(points), 0)
    return holds


def _values(index: Expr, op: Operation) -> frozenset[int] | Lattice | None:
    """All that an index takes where `op` runs, or None if only a run could tell."""
    if index.value is not None:
        return frozenset([index.value])
    nest = list(ancestors(op))
    if lattice := Lattice.of(index, nest):
        return lattice
    wanted, count = _with_bounds(index.variables(), nest), 1
    points: dict[SSAValue, Any] = {}  # an array for each index, on which `Expr` works as on an int
    for region in reversed(nest):
        if isinstance(region, ForOp) and region.index in wanted:
            if any(v not in points for bound in region.bounds() for v in bound.variables()):
                return None
            lower, upper = (np.broadcast_to(b.evaluate(points), count) for b in region.bounds())
            trips = np.maximum(-((lower - upper) // region.step), 0)
            if (count := int(trips.sum())) > _MOST_POINTS:
                return None
            number = np.arange(count) - np.repeat(np.cumsum(trips) - trips, trips)
            points = {variable: np.repeat(values, trips) for variable, values in points.items()}
            points[region.index] = np.repeat(lower, trips) + number * region.step
        elif isinstance(region, IfOp) and (holds := _holds(region, points, count)) is not None:
            holds = holds if region.block.is_ancestor(op) else ~holds
            points, count = {v: values[holds] for v, values in points.items()}, int(holds.sum())
    if not wanted.issubset(points):
        return None
    return frozenset(np.ravel(index.evaluate(points)).tolist())
