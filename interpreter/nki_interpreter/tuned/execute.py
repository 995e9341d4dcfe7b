"""Makes closures of a plan's control flow, and runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from nki_dialect.analysis.trip_counts import LIKELY_TRIPS
from nki_dialect.support.progress import Meter
from nki_interpreter.loops import counted, repeated
from nki_interpreter.memory import (
    Array,
    Family,
    Machine,
    TensorBytes,
    fill_undefined,
    starting_byte,
)
from nki_interpreter.native.driver import LONGEST_TABLE, CallTable, thread_count
from nki_interpreter.parts import Shared
from nki_interpreter.recycling import aligned_bytes
from nki_interpreter.semantics.scalars import scalar_function
from nki_interpreter.tuned.plan import (
    Assign,
    BufferRole,
    Declare,
    Node,
    Plan,
    PlannedBranch,
    PlannedLoop,
    PlannedWhile,
    Step,
    blocks_of,
)
from nki_interpreter.tuned.recipes import Recipe
from nki_interpreter.tuned.state import Action, State
from nki_interpreter.tuned.steps import bind_step
from nki_interpreter.tuned.tables import BoundCall, bind_recipe, tabled

_STEPS_PER_REPORT = 64
_LEAST_ROUNDS, _SECONDS_PER_ROUND = 3, 1e-6


def work_of(nodes: Sequence[Node]) -> int:
    """About how many steps run."""
    total = 0
    for node in nodes:
        if isinstance(node, Step):
            total += 1
        elif blocks := blocks_of(node):
            trips = 1 if isinstance(node, PlannedBranch) else getattr(node, "trips", None)
            total += max(map(work_of, blocks)) * (LIKELY_TRIPS if trips is None else trips)
    return total


class BoundPlan:
    """A plan with scratch memory of its own. It serves one run at a time."""

    def __init__(self, plan: Plan, function: FuncOp, recipes: Mapping[Step, Recipe]) -> None:
        self._recipes = recipes
        self._arguments, self._shared = plan.arguments, plan.shared
        self._memories = plan.partitions, plan.partition_lengths
        self._state = State(plan)
        self._actions = self._metered_block(plan.body)
        self._results = [self._state.array(function, view) for view in plan.results]

    def run(self, arguments: Sequence[TensorBytes], shared: Shared, meter: Meter) -> list[Array]:
        state = self._state
        state.machine, state.meter = Machine(*self._memories), meter
        state.crew.helpers = thread_count() - 1
        for buffer, tensor in zip(self._arguments, arguments, strict=True):
            state.hold(buffer, tensor.data)
            state.tensors[buffer] = [tensor]
        for op, buffer in self._shared.items():
            state.tensors[buffer] = shared[op]
            if buffer.role is not BufferRole.MODELLED:
                state.hold(buffer, shared[op][0].defined_bytes())
        try:
            for action in self._actions:
                action()
            return [result() for result in self._results]
        finally:
            state.clear()

    def _block(self, nodes: Sequence[Node]) -> list[Action]:
        return self._joined(part for node in nodes for part in self._parts(node))

    def _parts(self, node: Node) -> Sequence[BoundCall | Action]:
        if isinstance(node, Step) and (recipe := self._recipes.get(node)):
            return bind_recipe(node, recipe, self._state)
        return [action] if (action := self._node(node)) else []

    def _joined(self, parts: Iterable[BoundCall | Action]) -> list[Action]:
        actions: list[Action] = []
        calls: list[BoundCall] = []
        for part in chain(parts, [None]):
            if isinstance(part, BoundCall):
                calls.append(part)
                continue
            if calls:
                actions += tabled(calls, self._state)
                calls = []
            if part:
                actions.append(part)
        return actions

    def _metered_block(self, nodes: Sequence[Node]) -> list[Action]:
        return self._joined(self._metered_parts(nodes))

    def _metered_parts(self, nodes: Sequence[Node]) -> Iterator[BoundCall | Action]:
        """They also add the block's work to the meter, a little at a time."""
        unreported = 0
        for node in nodes:
            if isinstance(node, PlannedLoop | PlannedWhile):
                yield self._metered_loop(node)
            else:
                yield from self._parts(node)
                unreported += work_of([node])
            if unreported and (unreported >= _STEPS_PER_REPORT or node is nodes[-1]):
                yield partial(self._report, unreported)
                unreported = 0

    def _report(self, work: int) -> None:
        self._state.meter.done += work

    def _metered_loop(self, node: PlannedLoop | PlannedWhile) -> Action:
        if isinstance(node, PlannedLoop) and node.trips is not None:
            tight = self._tight_loop(node, work_of(node.body))
            return tight or self._loop(node, self._metered_block(node.body))
        whole = left = work_of([node])

        def report_a_share() -> None:
            """The number of iterations is not known, so each takes a share of what is left."""
            nonlocal left
            self._report(share := left // LIKELY_TRIPS)
            left -= share

        body = [*self._block(node.body), report_a_share]
        loop = self._loop(node, body) if isinstance(node, PlannedLoop) else self._repeat(node, body)

        def run() -> None:
            nonlocal left
            left = whole
            loop()
            self._report(left)

        return run

    def _node(self, node: Node) -> Action | None:
        match node:
            case Step():
                return bind_step(node, self._state)
            case Declare() if node.buffer.role is BufferRole.MODELLED:
                return self._declare_modelled(node)
            case Declare():
                return self._declare(node)
            case Assign():
                return self._assign(node)
            case PlannedLoop():
                return self._tight_loop(node) or self._loop(node, self._block(node.body))
            case PlannedBranch():
                return self._branch(node)
            case PlannedWhile():
                return self._repeat(node, self._block(node.body))

    def _declare(self, node: Declare) -> Action | None:
        buffer, state = node.buffer, self._state
        scratch = state.scratch.get(buffer)
        if scratch is not None and not buffer.needs_fill and not buffer.tracks_accumulation:
            return None

        def declare() -> None:
            memory = scratch
            if memory is None:
                for dead in state.outlived.get(buffer, ()):
                    state.memory.pop(dead, None)
                state.hold(buffer, memory := aligned_bytes(buffer.nbytes))
            if buffer.needs_fill and buffer.role is BufferRole.CHIP:
                memory[...] = starting_byte()
            elif buffer.needs_fill:
                fill_undefined(memory.view(buffer.dtype.dtype), buffer.dtype)
            if buffer.tracks_accumulation:
                state.accumulations[buffer] = {}

        return declare

    def _declare_modelled(self, node: Declare) -> Action:
        state, op = self._state, node.op
        assert op is not None
        addresses = [(state.index(p), state.index(byte)) for p, byte in op.addresses()]

        def declare() -> None:
            assert state.machine is not None
            here = [(partition(), byte()) for partition, byte in addresses]
            state.tensors[node.buffer] = Family(state.machine, op, here)

        return declare

    def _assign(self, node: Assign) -> Action:
        function, values = scalar_function(node.op), self._state.values
        operands = [self._state.slot(operand) for operand in node.op.operands]
        result = self._state.slot(node.op.results[0])

        def assign() -> None:
            values[result] = function(*[values[slot] for slot in operands])

        return assign

    def _loop(self, node: PlannedLoop, body: Sequence[Action]) -> Action:
        state = self._state
        lower, upper = state.index(node.lower), state.index(node.upper)
        values, slot = state.values, state.slot(node.index)
        indices = range if node.trips is not None else partial(counted, node.op)

        def loop() -> None:
            for values[slot] in indices(lower(), upper(), node.step):
                for action in body:
                    action()

        return loop

    def _tight_loop(self, node: PlannedLoop, work: int = 0) -> Action | None:
        """Many short iterations of compiled steps run with no Python between them."""
        trips, table, state = node.trips or 0, CallTable(), self._state
        if trips < _LEAST_ROUNDS or not all(self._moves_evenly(n, node.index) for n in node.body):
            return None
        for part in chain.from_iterable(map(self._parts, node.body)):
            if not isinstance(part, BoundCall):
                return None
            table.add(part.call, range(part.call.tasks), part.places)
        rounds = int(LONGEST_TABLE / (table.seconds + _SECONDS_PER_ROUND))
        if not table.seconds or rounds < _LEAST_ROUNDS:
            return None
        lower, values, slot = state.index(node.lower), state.values, state.slot(node.index)

        def advance() -> None:
            values[slot] += node.step

        run = table.runner(state.crew, advance)

        def loop() -> None:
            for done in range(0, trips, rounds):
                values[slot] = lower() + done * node.step
                run(count := min(rounds, trips - done))
                self._report(count * work)

        return loop

    def _moves_evenly(self, node: Node, index: SSAValue) -> bool:
        if not isinstance(node, Step) or node not in self._recipes:
            return isinstance(node, Declare)
        places = [*node.indices.values(), *(view.start for view in node.views.values())]
        return all(place.slope(index) is not None for place in places)

    def _branch(self, node: PlannedBranch) -> Action:
        holds = self._condition(node)
        body, orelse = self._block(node.body), self._block(node.orelse)

        def branch() -> None:
            for action in body if holds() else orelse:
                action()

        return branch

    def _condition(self, node: PlannedBranch) -> Callable[[], bool]:
        state = self._state
        if isinstance(node.condition, SSAValue):
            slot = state.slot(node.condition)
            return lambda: bool(state.values[slot])
        tests = [(p.comparison, state.index(p.difference)) for p in node.condition]
        return lambda: all(comparison.holds(difference()) for comparison, difference in tests)

    def _repeat(self, node: PlannedWhile, body: Sequence[Action]) -> Action:
        values, slot = self._state.values, self._state.slot(node.condition)

        def repeat() -> None:
            for _ in repeated(node.op):
                for action in body:
                    action()
                if not values[slot]:
                    return

        return repeat
