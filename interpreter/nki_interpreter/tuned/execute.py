"""Makes closures of a plan's control flow, and runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from nki_dialect.progress import Meter
from nki_dialect.targets import target_of
from nki_interpreter.loops import counted, repeated
from nki_interpreter.memory import Array, Family, Machine, Tensor, fill_undefined, partition_lengths
from nki_interpreter.parts import Shared
from nki_interpreter.semantics.scalars import scalar_function
from nki_interpreter.tuned.plan import (
    Assign,
    Branch,
    Declare,
    Loop,
    Node,
    Plan,
    Repeat,
    Role,
    Step,
    blocks_of,
)
from nki_interpreter.tuned.state import Action, State
from nki_interpreter.tuned.steps import bind_step

_STEPS_PER_REPORT = 64
_GUESSED_TRIPS = 8


def work_of(nodes: Sequence[Node]) -> int:
    """About how many steps run."""
    total = 0
    for node in nodes:
        if isinstance(node, Step):
            total += 1
        elif blocks := blocks_of(node):
            trips = 1 if isinstance(node, Branch) else getattr(node, "trips", None)
            total += max(map(work_of, blocks)) * (_GUESSED_TRIPS if trips is None else trips)
    return total


class BoundPlan:
    """A plan with scratch memory of its own. It serves one run at a time."""

    def __init__(self, plan: Plan, function: FuncOp) -> None:
        self._arguments, self._shared = plan.arguments, plan.shared
        self._memories = target_of(function).partitions, partition_lengths(function)
        self._state = State(plan)
        self._actions = self._metered_block(plan.body)
        self._results = [self._state.array(function, view) for view in plan.results]

    def run(self, arguments: Sequence[Tensor], shared: Shared, meter: Meter) -> list[Array]:
        state = self._state
        state.machine, state.meter = Machine(*self._memories), meter
        for buffer, tensor in zip(self._arguments, arguments, strict=True):
            state.memory[buffer], state.tensors[buffer] = tensor.data, [tensor]
        for op, buffer in self._shared.items():
            state.tensors[buffer] = shared[op]
            if buffer.role is not Role.MODELLED:
                state.memory[buffer] = shared[op][0].defined_bytes()
        try:
            for action in self._actions:
                action()
            return [result() for result in self._results]
        finally:
            state.clear()

    def _block(self, nodes: Sequence[Node]) -> list[Action]:
        return [action for node in nodes if (action := self._node(node))]

    def _metered_block(self, nodes: Sequence[Node]) -> list[Action]:
        """Actions that also add the block's work to the meter, a little at a time."""
        actions: list[Action] = []
        unreported = 0
        for node in nodes:
            if isinstance(node, Loop | Repeat):
                actions.append(self._metered_loop(node))
            elif action := self._node(node):
                actions.append(action)
                unreported += work_of([node])
            if unreported and (unreported >= _STEPS_PER_REPORT or node is nodes[-1]):
                actions.append(partial(self._report, unreported))
                unreported = 0
        return actions

    def _report(self, work: int) -> None:
        self._state.meter.done += work

    def _metered_loop(self, node: Loop | Repeat) -> Action:
        if isinstance(node, Loop) and node.trips is not None:
            return self._loop(node, self._metered_block(node.body))
        whole = left = work_of([node])

        def report_a_share() -> None:
            """The number of iterations is not known, so each takes a share of what is left."""
            nonlocal left
            self._report(share := left // _GUESSED_TRIPS)
            left -= share

        body = [*self._block(node.body), report_a_share]
        loop = self._loop(node, body) if isinstance(node, Loop) else self._repeat(node, body)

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
            case Declare() if node.buffer.role is Role.MODELLED:
                return self._declare_modelled(node)
            case Declare():
                return self._declare(node)
            case Assign():
                return self._assign(node)
            case Loop():
                return self._loop(node, self._block(node.body))
            case Branch():
                return self._branch(node)
            case Repeat():
                return self._repeat(node, self._block(node.body))

    def _declare(self, node: Declare) -> Action | None:
        buffer, state = node.buffer, self._state
        scratch = state.scratch.get(buffer)
        if scratch is not None and not buffer.needs_fill and not buffer.tracks_accumulation:
            return None

        def declare() -> None:
            memory = scratch
            if memory is None:
                memory = state.memory[buffer] = np.empty(buffer.nbytes, np.uint8)
            if buffer.needs_fill:
                fill_undefined(memory.view(buffer.held.dtype), buffer.held)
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

    def _loop(self, node: Loop, body: Sequence[Action]) -> Action:
        state = self._state
        lower, upper = state.index(node.lower), state.index(node.upper)
        values, slot = state.values, state.slot(node.index)
        indices = range if node.trips is not None else partial(counted, node.op)

        def loop() -> None:
            for values[slot] in indices(lower(), upper(), node.step):
                for action in body:
                    action()

        return loop

    def _branch(self, node: Branch) -> Action:
        holds = self._condition(node)
        body, orelse = self._block(node.body), self._block(node.orelse)

        def branch() -> None:
            for action in body if holds() else orelse:
                action()

        return branch

    def _condition(self, node: Branch) -> Callable[[], bool]:
        state = self._state
        if isinstance(node.condition, SSAValue):
            slot = state.slot(node.condition)
            return lambda: bool(state.values[slot])
        tests = [(p.comparison, state.index(p.difference)) for p in node.condition]
        return lambda: all(comparison.holds(difference()) for comparison, difference in tests)

    def _repeat(self, node: Repeat, body: Sequence[Action]) -> Action:
        values, slot = self._state.values, self._state.slot(node.condition)

        def repeat() -> None:
            for _ in repeated(node.op):
                for action in body:
                    action()
                if not values[slot]:
                    return

        return repeat
