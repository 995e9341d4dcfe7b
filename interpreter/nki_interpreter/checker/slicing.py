"""Program slicing: the instructions through which undefined bytes could come to matter.

    a = nl.ndarray(...)      suspect: it may be read before it is written
    a[:, :8] = x             kept, since it writes what is followed
    b = nl.exp(y)            left out: nothing suspect flows into `b`
    c = nl.max(a) + b        kept
    out[rows] = c            kept, and `rows` is computed, since it decides where the marks go

A node is a whole tensor, a scalar or an engine's registers, whatever the order of the accesses.
The slice is the forward closure of the suspects, cut down to the backward closure of the outputs,
addresses and conditions. A node outside it is sound, or else of no consequence.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import (
    Callable,
    Collection,
    Container,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from itertools import takewhile
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access
from nki_dialect.enums import ReduceCommand
from nki_dialect.ir.affine import ZERO
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.types import FamilyType, TensorType
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import (
    OTHER_CORES,
    VECTOR_REGISTERS,
    Instruction,
    LaneState,
    MachineState,
)
from nki_dialect.support.xdsl_internals import operands_of, walk
from nki_interpreter.parts import Part
from nki_interpreter.stepping.nest import is_piece
from nki_interpreter.storage import StorageAnalysis

Node: TypeAlias = SSAValue | MachineState
Accesses: TypeAlias = Mapping[Operation, Sequence[Access]]
T = TypeVar("T")

_VIEWS = (ops.AccessPatternOp, ops.MemberOp)
_DECIDING = ("rows", "index", "mask", "predicate", "bound0", "bound1", "metadata")
"""The fields whose values decide which elements an instruction takes."""


def suspects_of(storage: StorageAnalysis, parts: Sequence[Part]) -> set[Node]:
    """What may be read while it is undefined or clobbered. If nothing may, every run is sound."""
    suspects: set[Node] = {*storage.disturbed, *storage.exposed.difference(storage.function.args)}
    if len(parts) > 1:
        # Cores that meet take turns, so the order of the text proves nothing.
        instructions = (op for op in storage.accesses if isinstance(op, Instruction))
        read = {a.root for op in instructions for a in storage.accesses[op] if Use.READ in a.use}
        suspects.update(read.intersection(op.results[0] for op in parts[0].shared))
    if any(_reads_registers(op) for op in storage.accesses):
        suspects.update(unset_registers(storage.function, storage.accesses))
    return suspects


def unset_registers(function: FuncOp, accesses: Accesses) -> set[LaneState]:
    """The reduction registers that may be read before they are set."""
    return set(_unset_registers(accesses, function.body.block, {}))


def _reads_registers(op: Operation) -> bool:
    lanes = op.lane_state() if isinstance(op, Instruction) else None
    return lanes is not None and lanes[0].dtype is float32 and Use.READ in lanes[1]


def _unset_registers(
    accesses: Accesses, block: Block, ready: dict[LaneState, int]
) -> Iterator[LaneState]:
    """`ready` says how many partitions' reduction registers are sure to have been set."""
    for op in block.ops:
        if op.regions:
            # The vector engine's are undefined after any idle instruction, a later one included.
            ready.pop(VECTOR_REGISTERS, None)
            for inner in (inner for region in op.regions for inner in region.blocks):
                inherited = {} if is_scope(op, ScopeKind.KERNEL) else dict(ready)
                yield from _unset_registers(accesses, inner, inherited)
        elif isinstance(op, Instruction) and (lanes := op.lane_state()):
            state, operands = lanes[0], accesses[op]
            is_at_top = all(access.partition == ZERO for access in operands)
            rows = operands[0].view.rows
            if _reads_registers(op):
                if not is_at_top or ready.get(state, 0) < rows:
                    yield state
            elif getattr(op, "reduce_cmd", None) is ReduceCommand.idle:
                ready.pop(state, None)
            elif is_at_top:
                ready[state] = max(rows, ready.get(state, 0))


class FlowGraph:
    """The nodes that each op reads and writes, and the ops that read and write each node."""

    def __init__(self, function: FuncOp, accesses: Accesses, aliased: Iterable[SSAValue] = ()):
        self.accesses, self._aliased = accesses, set(aliased)
        self.reads: dict[Operation, list[Node]] = {}
        self.writes: dict[Operation, list[Node]] = {}
        self.scalars: dict[Operation, list[SSAValue]] = {}
        self.readers: dict[Node, list[Operation]] = defaultdict(list)
        self.writers: dict[Node, list[Operation]] = defaultdict(list)
        self.everything = [op for op in walk(function) if op is not function]
        for op in self.everything:
            if not isinstance(op, _VIEWS):
                self._enter(op)

    def _enter(self, op: Operation) -> None:
        self.scalars[op] = list(_scalar_operands(op))
        reads: list[Node] = [*self.scalars[op]]
        writes: list[Node] = [result for result in op.results if not _is_tensor(result)]
        if isinstance(op, Instruction):
            uses: list[tuple[Node, Use]] = [(a.root, a.use) for a in self.accesses[op]]
            if lanes := op.lane_state():
                uses.append(lanes)
            if isinstance(op, ops.CoreBarrierOp):
                uses = []
            elif isinstance(op, SyncOp):
                uses.append((OTHER_CORES, Use.READ | Use.WRITE))
            reads += [node for node, use in uses if use is not Use.WRITE]
            writes += [node for node, use in uses if use is not Use.READ]
            if not self._aliased.isdisjoint(writes):
                writes += self._aliased
        self.reads[op], self.writes[op] = reads, writes
        for node in reads:
            self.readers[node].append(op)
        for node in writes:
            self.writers[node].append(op)

    def tainted_by(self, suspects: Iterable[Node]) -> set[Node]:
        def successors(node: Node) -> Iterator[Node]:
            return (written for op in self.readers[node] for written in self.writes[op])

        return _closure(suspects, successors)

    def steered_by(self, tainted: set[Node]) -> Iterator[Operation]:
        """The ops that take an address, a condition or a scalar from these nodes."""
        for op, scalars in self.scalars.items():
            field = "src" if isinstance(op, ops.ScalarLoadOp) else "rows"
            tiles = (access.root for access in self.accesses.get(op, ()) if access.field == field)
            if not tainted.isdisjoint([*scalars, *tiles]):
                yield op

    def users(self, tensors: Container[Node]) -> Iterator[Operation]:
        for op, operands in self.accesses.items():
            if isinstance(op, Instruction) and any(a.root in tensors for a in operands):
                yield op


class Criterion(NamedTuple):
    """What a slice is taken for."""

    tainted: set[Node]
    """The nodes that may have marks."""
    sinks: Collection[Operation | Node]
    """The ops that must run, and the nodes whose marks must be right in the end."""
    steered: Container[Operation] = ()
    """The ops that must take just the elements that they would, though no marks are at stake."""
    values: Collection[Operation | Node] = ()
    """The ops and the nodes whose values are looked at."""


class Binding(Protocol):
    """What a run on too little data may be able to compute."""

    known: set[Operation]

    def may_know(self, op: Operation, root: SSAValue) -> bool: ...


class Slice:
    def __init__(
        self, graph: FlowGraph, criterion: Criterion, binding: Binding | None = None
    ) -> None:
        self._graph, self._criterion, self._binding = graph, criterion, binding
        kept = _closure(criterion.sinks, self._predecessors)
        # What decides where the marks go must be computed, and more may then need to be kept.
        while True:
            deciding = (node for op in kept for node in self._deciding(op))
            wanted = _closure([*criterion.values, *deciding], self._sources)
            self.known = {node for node in wanted if not isinstance(node, Operation)}
            """The nodes whose values are needed."""
            self.computed = {op for op in wanted if isinstance(op, Operation)}
            """The instructions whose arithmetic is done."""
            writers = self.computed.union(*(graph.writers[node] for node in self.known))
            if kept.issuperset(writers):
                break
            kept = _closure(kept | writers, self._predecessors)
        self.followed = {node for node in kept if not isinstance(node, Operation)}
        """The nodes whose marks are right."""

        end = graph.everything[-1]
        is_watched = (self.followed | self.known).__contains__
        results = [v.owner for v in end.operands if is_watched(Access.to(v).root)]
        needed = _closure([*kept, *results], _definitions)
        self.omitted = {op for op in graph.everything if op not in needed}

    def _sources(self, item: Operation | Node) -> Iterable[Operation | Node]:
        if isinstance(item, Operation):
            return self._graph.reads[item]
        writers, binding = self._graph.writers[item], self._binding
        return writers if binding is None else filter(binding.known.__contains__, writers)

    def _predecessors(self, item: Operation | Node) -> Iterable[Operation | Node]:
        if not isinstance(item, Operation):
            return self._graph.writers[item]
        # Registers count as undefined until they are set, so that must be seen even if it is sound.
        reads, tainted = self._graph.reads.get(item, ()), self._criterion.tainted
        followed = [n for n in reads if n in tainted or isinstance(n, LaneState)]
        return [*followed, *_control_of(item)]

    def _deciding(self, op: Operation | Node) -> Iterator[Node]:
        if not isinstance(op, Operation):
            return
        graph, criterion, binding = self._graph, self._criterion, self._binding
        yield from graph.scalars.get(op, ())
        if not isinstance(op, Instruction):
            return
        has_marks = not criterion.tainted.isdisjoint(graph.reads[op])
        if has_marks or op in criterion.steered:
            is_transpose = has_marks and isinstance(op, ops.MatmulOp) and op.is_transpose
            picks = ("moving",) if is_transpose else _DECIDING
            roots = (access.root for access in graph.accesses[op] if access.field in picks)
            yield from (root for root in roots if binding is None or binding.may_know(op, root))


def _closure(seeds: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    found = set(seeds)
    waiting = list(found)
    while waiting:
        for neighbour in neighbours(waiting.pop()):
            if neighbour not in found:
                found.add(neighbour)
                waiting.append(neighbour)
    return found


def _is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType | FamilyType)


def _scalar_operands(op: Operation) -> Iterator[SSAValue]:
    """The run-time scalars that it uses, in its views too."""
    for operand in operands_of(op):
        if isinstance(owner := operand.owner, _VIEWS):
            yield from _scalar_operands(owner)
        elif isinstance(owner, Operation) and not _is_tensor(operand):
            yield operand


def _control_of(op: Operation) -> list[Operation]:
    """The ops that decide whether it runs, how often its body does, and how those are numbered."""
    parent, last = op.parent_op(), op.block.last_op if isinstance(op, ops.WhileOp) else None
    is_loop = isinstance(op, ops.ForOp | ops.UnrolledOp)
    pieces = takewhile(is_piece, op.regions[0].ops) if is_loop else ()
    return [other for other in (parent, last, *pieces) if other is not None]


def _definitions(item: Operation | Node | Block) -> Iterable[Operation | Node | Block]:
    if not isinstance(item, Operation):
        return ()
    return [operand.owner for operand in operands_of(item)]
