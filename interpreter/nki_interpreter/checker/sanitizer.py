"""Tells an ordinary run whether undefined or clobbered bytes reach its outputs.

Most programs are proved sound by the analyses that the tuned path makes anyway. For the others,
the checker follows its marks through a slice of the program, and does no arithmetic but what
decides where they go. The verdict holds for as long as the arguments that decide that are the same.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from xdsl.ir import SSAValue

from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import ERROR, Code, Finding, KernelError
from nki_dialect.ops.control import IfOp
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.memory import Address, Allocation
from nki_dialect.support.progress import Meter
from nki_interpreter.arguments import Arrays, alias_sets, private_copies
from nki_interpreter.checker.core import Checker
from nki_interpreter.checker.log import Log
from nki_interpreter.checker.outputs import inspect_outputs
from nki_interpreter.checker.plan import CheckPlan, plans_for
from nki_interpreter.checker.races import History
from nki_interpreter.checker.shortcut import Focus, SkippingChecker, by_shortcut
from nki_interpreter.checker.slicing import Accesses, Criterion, FlowGraph, Node, Slice, suspects_of
from nki_interpreter.engines import Call
from nki_interpreter.memory import Array, Machine
from nki_interpreter.parts import Part
from nki_interpreter.stepping import Tile, step_through
from nki_interpreter.stepping.launch import likely_instructions
from nki_interpreter.stepping.tiles import TileMachine
from nki_interpreter.storage import StorageAnalysis
from nki_interpreter.world import Seat

_GARBAGE = (Code.UNINITIALIZED_READ, Code.CLOBBERED_TILE, Code.UNWRITTEN_OUTPUT)
_VERDICTS_KEPT = 256
WORTHWHILE_REPEATS = 10
"""The slice is already small, so only long loops pay for the shortcut's proofs."""


class Sanitizer:
    def __init__(self, storage: StorageAnalysis, parts: Sequence[Part]) -> None:
        self._storage, self._suspects = storage, suspects_of(storage, parts)
        self._slices: dict[frozenset[SSAValue], Slice] = {}
        self._verdicts: dict[Hashable, list[Finding]] = {}

    def findings(self, ranks: Sequence[Sequence[Array]], written: Sequence[bool]) -> list[Finding]:
        """For a run on these dense arrays, which it leaves unchanged."""
        if not self._suspects:
            return []
        roots = self._storage.function.args
        aliases = tuple(alias_sets(arrays, written) for arrays in ranks)
        aliased = frozenset(roots[at] for rank in aliases for at, _ in itertools.chain(*rank))
        if aliased not in self._slices:
            self._slices[aliased] = self._slice(aliased)
        kept = self._slices[aliased]
        is_needed = [root in kept.known or root in aliased for root in roots]
        key = aliases, _digest(ranks, [root in kept.known for root in roots])
        if (verdict := self._verdicts.get(key)) is None:
            given = [
                [array if needed else None for array, needed in zip(arrays, is_needed, strict=True)]
                for arrays in ranks
            ]
            verdict = None if aliased else self._by_shortcut(kept, given, written)
            if verdict is None:
                verdict = self._follow(kept, given, written)
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            self._verdicts[key] = verdict
        return verdict

    def _slice(self, aliased: frozenset[SSAValue]) -> Slice:
        storage = self._storage
        graph = FlowGraph(storage.function, storage.accesses, aliased)
        tainted = graph.tainted_by(self._suspects)
        outputs = tainted.intersection([*storage.function.args, *storage.returned])
        meetings = (op for op in storage.accesses if isinstance(op, SyncOp))
        # A tile that shares bytes can damage any other, whether or not it is of use itself.
        sinks = [*outputs, *meetings, *graph.steered_by(tainted), *graph.users(storage.disturbed)]
        return Slice(graph, Criterion(tainted, sinks))

    def _follow(
        self, kept: Slice, given: Sequence[Arrays], written: Sequence[bool]
    ) -> list[Finding]:
        storage = self._storage
        ranks = [private_copies(arrays, written) for arrays in given]
        new_plan = partial(CheckPlan, storage.function, storage.accesses, suspects=self._suspects)
        plans = plans_for(ranks, written, new_plan)
        follower = partial(_Follower, kept, storage.disturbed, plans, log := Log(), {})
        return _garbage(plans, log, ranks, follower)

    def _by_shortcut(
        self, kept: Slice, given: Sequence[Arrays], written: Sequence[bool]
    ) -> list[Finding] | None:
        storage = self._storage
        if likely_instructions(storage.function) < WORTHWHILE_REPEATS * len(storage.accesses):
            return None

        def run(focus: Focus) -> list[Finding]:
            plans, ranks = [focus.plan] * len(given), [private_copies(a, written) for a in given]
            new = partial(SkippingChecker, focus, plans, log := Log(), {})

            def follower(seat: Seat, target: Target, machine: Machine, meter: Meter) -> Checker:
                sparing = _SparingMachine(machine, focus.slice, storage.disturbed)
                return new(seat, target, sparing, meter)

            return _garbage(plans, log, ranks, follower)

        plan = CheckPlan(storage.function, storage.accesses, (), suspects=self._suspects)
        guards = set(_guards(storage.accesses, self._suspects & kept.followed))
        return by_shortcut(plan, storage.accesses, given, run, guards)


def _guards(accesses: Accesses, tensors: set[Node]) -> Iterator[IfOp]:
    """The run-time branches round writes to these, such as a transfer's test of its bounds."""
    for op, operands in accesses.items():
        guard = op.parent_op()
        if isinstance(guard, IfOp) and not guard.orelse.blocks:
            written = (access.root for access in operands if Use.WRITE in access.use)
            if isinstance(guard.condition(), SSAValue) and not tensors.isdisjoint(written):
                yield guard


def _garbage(
    plans: Sequence[CheckPlan],
    log: Log,
    ranks: Sequence[Arrays],
    follower: Callable[[Seat, Target, Machine, Meter], Checker],
) -> list[Finding]:
    try:
        cores = step_through(plans[0].function, ranks, follower, "following undefined data")
        for rank, plan in enumerate(plans):
            inspect_outputs(plan, log, cores[Seat(rank, 0)].values)
    except KernelError:
        pass  # the run itself meets the same fault, and raises it
    return [f for f in log.findings if f.code in _GARBAGE and f.severity == ERROR]


def _digest(ranks: Sequence[Sequence[Array]], counts: Sequence[bool]) -> bytes:
    digest = hashlib.sha256()
    for arrays in ranks:
        for array in itertools.compress(arrays, counts):
            digest.update(array.reshape(-1).view("u1").data)
    return digest.digest()


class _Follower(Checker):
    def __init__(
        self,
        kept: Slice,
        disturbed: set[SSAValue],
        plans: Sequence[CheckPlan],
        log: Log,
        histories: dict[Seat, History],
        seat: Seat,
        target: Target,
        machine: Machine,
        meter: Meter,
    ) -> None:
        machine = _SparingMachine(machine, kept, disturbed)
        super().__init__(plans, log, histories, False, seat, target, machine, meter)
        self.omitted.update(kept.omitted)
        self._computed = kept.computed

    def knows_inputs(self, call: Call) -> bool:
        return call.decoded.op in self._computed and super().knows_inputs(call)


class _SparingMachine(TileMachine):
    """Only a disturbed tile keeps its address."""

    def __init__(self, machine: Machine, kept: Slice, disturbed: set[SSAValue]) -> None:
        super().__init__(machine.partitions, machine.lengths)
        self._known, self._disturbed = kept.known, disturbed

    def new_tensor(self, op: Allocation, address: Address | None) -> Tile:
        if op.results[0] in self._disturbed:
            return super().new_tensor(op, address)
        tile = super().new_tensor(op, None)
        tile.is_known = tile.root in self._known
        return tile
