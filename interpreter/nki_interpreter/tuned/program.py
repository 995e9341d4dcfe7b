"""The order of the rewrites, and the reuse of their result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.ranges import Ranges
from nki_dialect.support.progress import Meter
from nki_interpreter.memory import Array, TensorBytes
from nki_interpreter.parts import Part, Shared
from nki_interpreter.storage import StorageAnalysis
from nki_interpreter.tuned.batch import batch
from nki_interpreter.tuned.build import build_plans
from nki_interpreter.tuned.compiled import choose_recipes
from nki_interpreter.tuned.contract import contract_loop, contract_neighbours, settle_accumulation
from nki_interpreter.tuned.execute import BoundPlan, work_of
from nki_interpreter.tuned.flatten import flatten
from nki_interpreter.tuned.forward import forward
from nki_interpreter.tuned.gemm import as_one_product, has_large_product
from nki_interpreter.tuned.hoist import hoist
from nki_interpreter.tuned.localise import localise
from nki_interpreter.tuned.plan import Node, Plan, PlannedLoop, blocks_of
from nki_interpreter.tuned.rings import fold_rings


def tuned_programs(
    storage: StorageAnalysis, parts: Sequence[Part], arguments_alias: bool
) -> list[TunedProgram]:
    plans = build_plans(storage, parts, arguments_alias)
    return [TunedProgram(storage.function, tuned(plan)) for plan in plans]


def tuned(plan: Plan) -> Plan:
    flatten(plan)
    localise(plan.body, Ranges())
    plan.body = _inside_out(hoist, plan.body, Ranges())
    # Copies go first. A loop that multiplies the tiles may then turn out to be one matmul, which
    # batching it would have hidden.
    plan.body = _inside_out(forward, plan.body, Ranges())
    fold_rings(plan)
    plan.body = _inside_out(_merge_iterations, plan.body, Ranges())
    if has_large_product(plan.body):
        plan.body = _inside_out(_merge_products, plan.body, Ranges())
    return plan


def _inside_out(
    rewrite: Callable[[list[Node], Ranges], list[Node]], block: list[Node], ranges: Ranges
) -> list[Node]:
    for node in block:
        if isinstance(node, PlannedLoop):
            node.bound_index(ranges)
        for inner in blocks_of(node):
            inner[:] = _inside_out(rewrite, inner, ranges)
    return rewrite(block, ranges)


def _merge_iterations(block: list[Node], ranges: Ranges) -> list[Node]:
    merged: list[Node] = []
    for node in block:
        if not isinstance(node, PlannedLoop):
            merged.append(node)
        elif products := contract_loop(node, ranges):
            merged += products
        elif node.body:
            merged += batch(node, ranges) or [node]
    merged = contract_neighbours(merged, ranges)
    # Only what has changed here, or in an inner block, can let more copies be forwarded.
    has_changed = settle_accumulation(merged) or merged != block or any(map(blocks_of, merged))
    return forward(merged, ranges) if has_changed else merged


def _merge_products(block: list[Node], ranges: Ranges) -> list[Node]:
    merged = [new for node in block for new in as_one_product(node)]
    return block if merged == block else forward(merged, ranges)


class TunedProgram:
    def __init__(self, function: FuncOp, plan: Plan) -> None:
        self._function, self._plan = function, plan
        self._recipes = choose_recipes(plan.body)
        self.work = work_of(plan.body)
        """What a run adds to its meter."""
        self._idle: list[BoundPlan] = []

    def run(self, arguments: Sequence[TensorBytes], shared: Shared, meter: Meter) -> list[Array]:
        try:
            bound = self._idle.pop()
        except IndexError:  # the first run, or one beside another thread's
            bound = BoundPlan(self._plan, self._function, self._recipes)
        try:
            return bound.run(arguments, shared, meter)
        finally:
            self._idle.append(bound)
