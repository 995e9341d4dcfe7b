"""The order of the rewrites, and the reuse of their result."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.ranges import Ranges
from nki_interpreter.memory import Array, Tensor
from nki_interpreter.tuned.batch import batch
from nki_interpreter.tuned.build import build_plan
from nki_interpreter.tuned.contract import contract
from nki_interpreter.tuned.execute import BoundPlan
from nki_interpreter.tuned.forward import forward
from nki_interpreter.tuned.plan import Loop, Node, Plan, blocks_of
from nki_interpreter.tuned.widen import widen


def tuned_plan(function: FuncOp, arguments_alias: bool = False) -> Plan:
    plan = build_plan(function, arguments_alias)
    widen(plan)
    # Loops that only load tiles go first. Once those tiles are forwarded, a loop that multiplies
    # them may turn out to be one matmul, which batching it would have hidden.
    for copies_only in (True, False):
        plan.body = _improve(plan.body, Ranges(), copies_only)
    return plan


def _improve(block: Sequence[Node], ranges: Ranges, copies_only: bool) -> list[Node]:
    improved: list[Node] = []
    for node in block:
        if isinstance(node, Loop):
            node.bound_index(ranges)
        for inner in blocks_of(node):
            inner[:] = _improve(inner, ranges, copies_only)
        if not isinstance(node, Loop):
            improved.append(node)
        elif product := contract(node, ranges):
            improved.append(product)
        else:
            improved += batch(node, ranges, copies_only) or [node]
    return forward(improved, ranges)


class TunedProgram:
    def __init__(self, function: FuncOp, arguments_alias: bool) -> None:
        self._function = function
        self._plan = tuned_plan(function, arguments_alias)
        self._idle: list[BoundPlan] = []

    def run(self, arguments: Sequence[Tensor]) -> list[Array]:
        try:
            bound = self._idle.pop()
        except IndexError:  # the first run, or one beside another thread's
            bound = BoundPlan(self._plan, self._function)
        try:
            return bound.run(arguments)
        finally:
            self._idle.append(bound)
