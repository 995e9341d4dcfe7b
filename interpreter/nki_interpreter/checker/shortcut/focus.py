"""From the open questions to the part of a program that must be stepped through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import reach
from nki_dialect.analysis.coverage import upward_exposed
from nki_dialect.diagnostics import Code
from nki_dialect.enums import Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction, LaneState
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.support.xdsl_internals import operands_of, walk
from nki_interpreter.checker.shortcut.iterations import Keys
from nki_interpreter.checker.shortcut.questions import Questions
from nki_interpreter.checker.slicing import Accesses, Criterion, FlowGraph, Node, Slice
from nki_interpreter.semantics.forms import ACCUMULATE


@dataclass
class Recurrence:
    """What one iteration of a loop may hand to the next, or to what follows the loop."""

    keys: Keys
    carried: set[SSAValue] = field(default_factory=set)
    """The tensors that an iteration may change, and a later one read."""
    registers: set[LaneState] = field(default_factory=set)
    overwrites: bool = False
    """Whether an iteration leaves something that no other reads."""
    pending: set[tuple[Code, Operation]] = field(default_factory=set)
    """No iteration may be left out until these have been reported."""


class Focus:
    """Unless it `spreads` marks, it serves only to learn whether any arise."""

    def __init__(self, questions: Questions, graph: FlowGraph, *, spreads: bool) -> None:
        self.questions, self.spreads, self._graph = questions, spreads, graph
        self._survey = survey = questions.survey
        self._tainted = self._marked_nodes()
        self._pending: dict[SSAValue, set[tuple[Code, Operation]]] = defaultdict(set)
        orders = {Code.CORE_RACE: questions.racing, Code.LOOP_DEPENDENCE: questions.carrying}
        for code, uses in orders.items():
            for op, root in uses:
                self._pending[root].add((code, op))
        outputs = {root for root, sites in survey.sites.items() if sites[-1].op is survey.end}
        self.slice = Slice(graph, self._criterion(outputs), questions.knowledge)
        self.slice.omitted.difference_update(root.owner for root in questions.gaps)

        marked = self._tainted | self.slice.known
        tallied = set(filter(self._can_tally, outputs & self._tainted))
        gaps = {root: gap for root, gap in questions.gaps.items() if root not in marked - tallied}
        unwritten = questions.exposed | questions.disturbed | questions.gaps.keys() - gaps.keys()
        self._exact = unwritten | (self.slice.followed & self._tainted) - tallied
        """The nodes of which the mark on every element must be right."""
        self.plan = survey.plan.narrowed(questions.racing, questions.carrying, questions.continued)
        self.plan.cells.suspects, self.plan.cells.tallied, self.plan.gaps = unwritten, tallied, gaps
        self._recurrences: dict[ops.ForOp, Recurrence | None] = {}

    def _marked_nodes(self) -> set[Node]:
        questions, profiles = self.questions, self._survey.profiles
        sources: set[Node] = {*questions.exposed, *questions.disturbed, *questions.continued}
        sources.update(questions.registers)
        if self.spreads:
            for op in questions.computed.intersection(profiles):
                sources.update(self._graph.writes[op] if profiles[op].risks_invalid_values else ())
            sources = self._graph.tainted_by(sources)
        return sources | questions.sums

    def _can_tally(self, output: SSAValue) -> bool:
        """Whether it is enough to know which marks were ever written to it."""
        if output in self.questions.exposed or output in self.slice.known:
            return False
        marking = filter(self._may_mark, self._graph.writers[output])
        return self.questions.last_writers(output).issuperset(marking)

    def _criterion(self, outputs: set[SSAValue]) -> Criterion:
        questions, survey, graph = self.questions, self._survey, self._graph
        steered = {*graph.users(self._pending), *questions.indirect}
        blind = filter(questions.knowledge.is_blind, survey.doubted_limits)
        sinks: set[Operation | Node] = {
            *outputs.intersection(self._tainted),
            *graph.steered_by(self._tainted),
            *graph.users(questions.disturbed | questions.sums | questions.continued),
            *steered,
            *survey.doubted_limits.keys() - set(blind),
            *questions.misaligned,
            *questions.controls,
            *survey.schedule.taken,
            *(survey.plan.run_time_flow if self._compares_flows() else ()),
        }
        if not self.spreads:
            sinks.update(graph.users(self._tainted))
            sinks.update(op for lanes in questions.registers for op in graph.readers[lanes])
        # Two cores may write one element if both leave the same bits.
        raced = {root for _, root in questions.racing}
        is_known = questions.knowledge.known.__contains__
        shared = (root for root in raced if any(map(is_known, graph.writers[root])))
        values: list[Operation | Node] = [*questions.computed, *shared]
        if survey.plan.is_whole_check:  # an output may not be finite
            inspected = outputs & {*survey.plan.written, *survey.function.args}
            values += (root for root in inspected if questions.knowledge.may_know(survey.end, root))
        lockstep = questions.lockstep
        if sinks or values or not (lockstep and lockstep.always_agrees()):
            sinks.update(op for op in survey.accesses if isinstance(op, SyncOp))
        return Criterion(self._tainted, sinks, steered, values)

    def _compares_flows(self) -> bool:
        scopes = (op for op in self._survey.function.body.ops if isinstance(op, ops.ScopeOp))
        return sum(op.program is not None for op in scopes) > 1

    def _may_mark(self, op: Operation) -> bool:
        return op in self.slice.computed or not self._tainted.isdisjoint(self._graph.reads[op])

    @property
    def is_empty(self) -> bool:
        """Whether all is proved, so that nothing needs to run."""
        return len(self.slice.omitted) == len(self._graph.everything)

    @property
    def is_possible(self) -> bool:
        if self._survey.may_be_skipped(self._survey.end):  # a result may lie out of bounds
            return False
        # The values in a tile that shares its bytes follow from what is left out.
        return self.slice.known.isdisjoint(self.questions.disturbed)

    def recurrence(self, loop: ops.ForOp) -> Recurrence | None:
        """None if every iteration must run."""
        if loop not in self._recurrences:
            self._recurrences[loop] = self._recurrence(loop)
        return self._recurrences[loop]

    def _recurrence(self, loop: ops.ForOp) -> Recurrence | None:
        survey, questions, kept = self._survey, self.questions, self.slice
        body = [op for op in walk(loop) if op is not loop and op not in kept.omitted]
        if any(isinstance(op, SyncOp) for op in body):
            return None
        if self._compares_flows() and not survey.plan.run_time_flow.isdisjoint(body):
            return None
        inner: set[SSAValue] = {result for op in body for result in op.results}
        inner.update(op.index for op in body if isinstance(op, ops.ForOp))
        found = Recurrence(Keys(loop.index, inner, survey.schedule.ranges))
        for op in body:
            self._add_keys(op, found.keys)
        instructions = [op for op in body if isinstance(op, Instruction)]
        used = {access.root for op in instructions for access in survey.accesses[op]}
        found.pending.update(*(self._pending.get(root, ()) for root in used))
        if found.keys.always_differ or not self._add_state(loop, instructions, used, inner, found):
            return None
        # A second run must number the reads of a sum as the first did.
        reads = (a.root for op in instructions for a in survey.accesses[op] if a.use is Use.READ)
        is_stateful = found.carried or found.registers
        return None if is_stateful and not questions.continued.isdisjoint(reads) else found

    def _add_state(
        self,
        loop: ops.ForOp,
        instructions: list[Instruction],
        used: set[SSAValue],
        inner: set[SSAValue],
        found: Recurrence,
    ) -> bool:
        """Says whether all that the loop may change can be compared."""
        survey, questions, kept, graph = self._survey, self.questions, self.slice, self._graph
        read = {node for op in instructions for node in graph.reads[op]}
        written = {node for op in instructions for node in graph.writes[op]}
        for lanes in (node for node in written if isinstance(node, LaneState)):
            if lanes in read and lanes in kept.known:
                return False
            if lanes in read:
                found.registers.add(lanes)
            found.overwrites |= lanes in kept.followed or lanes in kept.known
        for space in {tensor_type(root).space for root in used & questions.disturbed}:
            tiles = {root for root in questions.disturbed if tensor_type(root).space is space}
            if any(map(_is_pinned, tiles & questions.exposed)):
                return False  # it may be an alias of whichever tile came before
            found.carried |= tiles - inner
        found.carried |= (used & questions.continued) - inner
        lasting = {
            r for r in used - inner if r in written and (r in self._exact or r in kept.known)
        }
        plain = {
            root
            for root in lasting - found.carried - kept.known
            if tensor_type(root).space is not Space.PSUM and not survey.defies_the_text(root)
        }
        if plain:
            ours: Accesses = {
                op: [access for access in survey.accesses[op] if access.root in plain]
                for op in walk(loop)
                if isinstance(op, Instruction)
            }
            plain -= upward_exposed(loop.block, ours)
        found.carried |= lasting - plain
        found.overwrites |= bool(plain)
        return True

    def _add_keys(self, op: Operation, keys: Keys) -> None:
        is_unknown = self.questions.knowledge.lacks_any

        def known(indices: Iterable[Expr]) -> Iterator[Expr]:
            return (index for index in indices if not is_unknown(index.variables()))

        if isinstance(op, Instruction):
            self._add_instruction(op, keys)
        elif isinstance(op, ops.ForOp):
            for bound in known(op.bounds()):
                keys.add_value(bound)
        elif isinstance(op, ops.IfOp):
            tests = () if isinstance(condition := op.condition(), SSAValue) else condition
            for difference in known(test.difference for test in tests):
                keys.add_sign(difference)
        elif isinstance(op, Allocation):
            users = self._survey.sites.get(op.results[0], ())
            is_misaligned = any(site.op in self.questions.misaligned for site in users)
            if is_misaligned or op.results[0] in self.questions.disturbed:
                for part in (part for address in op.addresses() for part in address):
                    keys.add_value(part)
        elif op in self.questions.knowledge.known:  # it computes a scalar
            for operand in operands_of(op):
                keys.add_value(Expr.of(operand))

    def _add_instruction(self, op: Instruction, keys: Keys) -> None:
        survey, kept = self._survey, self.slice
        is_unknown, is_computed = self.questions.knowledge.lacks_any, op in kept.computed
        for limit in survey.doubted_limits.get(op, ()):
            if not is_unknown(limit.index.variables()):
                keys.add_sign(limit.index - limit.low)
                keys.add_sign(limit.index - limit.high)
        for access in survey.accesses[op]:
            root, place = access.root, [access.member, access.partition, access.offset]
            needs_values = root in kept.known and (is_computed or self._steers(op, root))
            if root not in self._exact and not needs_values:
                place = place[: root in kept.known]
            if op in self.questions.misaligned and access.view.on_chip:
                assert isinstance(root.owner, Allocation)
                keys.add_value(access.member, max(1, len(root.owner.addresses())))
                place += [access.partition, access.offset][: 1 + (access.view.space is Space.PSUM)]
            if op.lane_state():
                place.append(access.partition)
            for index in place:
                if not is_unknown(index.variables()):
                    keys.add_value(index)
        if isinstance(op, ops.MaskedCopyOp):
            for test in op.where:
                keys.add_sign(
                    test.difference, *reach(zip(test.steps, op.dst.type.shape, strict=True))
                )
        elif op in survey.decoded:
            for name, content in survey.decoded[op].variables.items():
                if name == ACCUMULATE and isinstance(content, Expr):
                    keys.add_sign(content)
                elif self._may_mark(op):
                    for index in _indices_in(content):
                        keys.add_value(index)

    def _steers(self, op: Instruction, root: SSAValue) -> bool:
        """Whether an op that is not computed may still look at the values of a tensor."""
        reads = (a.use is Use.READ for a in self._survey.accesses[op] if a.root is root)
        return any(reads) and self.questions.knowledge.may_know(op, root)


def _indices_in(content: SSAValue | Expr | tuple[Expr, ...]) -> tuple[Expr, ...]:
    if isinstance(content, SSAValue):
        return (Expr.of(content),)
    return content if isinstance(content, tuple) else (content,)


def _is_pinned(root: SSAValue) -> bool:
    return isinstance(root.owner, Allocation) and root.owner.placement is Placement.PINNED
