"""What the checker works out before a run, for the function and for each instruction."""

from __future__ import annotations

import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.analysis.access import Access
from nki_dialect.analysis.dataflow import Part
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Engine, ReduceCommand, Space
from nki_dialect.ir import dtypes
from nki_dialect.ir.markers import CLASSIC, LOOP_REDUCE
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import VECTOR_REGISTERS, Instruction
from nki_dialect.rulebook import results
from nki_dialect.rulebook.releases import release_in_force
from nki_dialect.rulebook.rule import Rule
from nki_dialect.support.xdsl_internals import walk
from nki_interpreter.arguments import AliasSet, Arrays, alias_sets
from nki_interpreter.checker import carried, divergence, precision, psum, validity
from nki_interpreter.checker.shadow import Cells
from nki_interpreter.checker.taint import Window
from nki_interpreter.engines import Decoded
from nki_interpreter.semantics.forms import ACCUMULATE

Uses = set[tuple[Operation, SSAValue]]
"""Instructions, each with a tensor that it uses."""

_ANY_PARTITION = ("dst_scale", "stationary_scale", "moving_scale")
"""The scales of several MX tiles are packed into the spare rows of one quadrant."""


@dataclass(slots=True)
class OperandRole:
    """That of one operand."""

    field: str
    window: Window
    cells_in_row: int
    reads: bool
    """Whether its values count. A `dst` that is only partly written is not read."""
    writes: bool
    starts_every: int
    """Its first partition must be a multiple of this."""
    is_contested: bool
    may_carry: bool
    is_open_sum: bool
    """Whether it lies in a PSUM tile that a matmul may go on adding to, unasked."""


@dataclass(slots=True)
class Profile:
    roles: list[OperandRole]
    always_flows: bool
    """Whether the flow is needed for sound operands too, to tell what is written."""
    has_registers: bool
    spoils_registers: bool
    is_matmul: bool
    suits_matmuls: bool
    """Whether a matmul may add to what it writes."""
    risks_integers: bool
    risks_invalid_values: bool
    keeps_to_a_bank: bool


class CheckPlan:
    """With `suspects`, only marks are followed, and only those tensors start out unwritten."""

    def __init__(
        self,
        function: FuncOp,
        accesses: Mapping[Operation, Sequence[Access]],
        aliases: Sequence[AliasSet],
        *,
        has_reported_slices: bool = False,
        suspects: Container[object] | None = None,
    ) -> None:
        self.function, self.has_reported_slices = function, has_reported_slices
        self.target, self._is_classic = target_of(function), CLASSIC in function.attributes
        self.is_whole_check = suspects is None
        roots: Sequence[SSAValue] = function.args
        groups = [{roots[at]: start for at, start in group} for group in aliases]
        self.cells = Cells(itertools.chain(*accesses.values()), groups, suspects)
        self.written: set[SSAValue] = set()
        read: set[SSAValue] = set()
        programs: dict[SSAValue, set[Operation]] = defaultdict(set)
        for top in function.body.ops:
            for op in walk(top):
                for access in accesses[op] if isinstance(op, Instruction) else ():
                    (self.written if Use.WRITE in access.use else read).add(access.root)
                    if not access.view.space.on_chip and is_scope(top, ScopeKind.KERNEL):
                        programs[access.root].add(top)
        end = function.body.block.last_op
        assert end is not None
        self.outputs = {*function.args, *(access.root for access in accesses[end])}
        # What holds for one argument holds for all that lie on its memory.
        aliased = set(itertools.chain(*groups))
        self._updated = aliased | (read & self.written)
        for group in groups:
            together = set[Operation]().union(*(programs[root] for root in group))
            programs.update(dict.fromkeys(group, together))
        changing = self.written | aliased
        self._contested = {root for root in changing if len(programs.get(root, ())) > 1}
        self._open_sums = psum.open_sums(accesses) if self.binds(results.SUM_AFTER_READ) else set()
        compared = walk(function) if self.binds(results.SAME_FLOW) else ()
        self.run_time_flow = set(filter(divergence.is_compared, compared))
        self._profiles: dict[Instruction, Profile] = {}
        self.gaps: Mapping[SSAValue, Part] = {}
        """What is known to stay unwritten of the outputs that start without marks."""
        self.carrying: Uses | None = None

    def narrowed(self, racing: Uses, carrying: Uses, open_sums: set[SSAValue]) -> CheckPlan:
        """A copy that looks for these faults only where a proof has left them open."""
        plan = copy.copy(self)
        plan.cells, plan._profiles = copy.copy(self.cells), {}
        plan._contested, plan._open_sums = {root for _, root in racing}, open_sums
        plan._updated, plan.carrying = {root for _, root in carrying}, carrying
        return plan

    def binds(self, rule: Rule) -> bool:
        release = release_in_force(self._is_classic)
        return self.is_whole_check and rule.binds(self.target.name, release)

    def window(self, access: Access) -> Window:
        return self.cells.window(access)

    def profile(self, decoded: Decoded) -> Profile:
        if (known := self._profiles.get(decoded.op)) is None:
            known = self._profiles[decoded.op] = self._profile(decoded)
        return known

    def _profile(self, decoded: Decoded) -> Profile:
        op, fields = decoded.op, decoded.constants
        is_matmul = ACCUMULATE in fields or ACCUMULATE in decoded.variables
        engine = op.runs_on(self.target)
        updated = [name for name, o in decoded.operands.items() if o.reads and o.writes]
        is_narrowed = is_matmul or isinstance(op, ops.MaskedCopyOp | ops.DmaScatterOp)
        is_partial = not is_narrowed and not all(op.sets(name, {}) for name in updated)
        is_idle = fields.get("reduce_cmd") is ReduceCommand.idle
        return Profile(
            roles=[self._role(op, o.access, engine) for o in decoded.operands.values()],
            always_flows=is_partial or isinstance(op, SyncOp),
            has_registers=decoded.lanes is not None and decoded.lanes.dtype is dtypes.float32,
            spoils_registers=is_idle and decoded.lanes == VECTOR_REGISTERS,
            is_matmul=is_matmul,
            suits_matmuls=not self.is_whole_check
            or engine is Engine.tensor
            or (psum.writes_zeros(op) and not self.binds(results.SUM_ONTO_ZEROS)),
            risks_integers=self.is_whole_check and precision.is_at_risk(decoded),
            risks_invalid_values=self.is_whole_check and validity.is_at_risk(decoded),
            keeps_to_a_bank=engine is Engine.tensor
            and decoded.operands["dst"].access.view.space is Space.PSUM
            and self.binds(results.ONE_BANK),
        )

    def _role(self, op: Instruction, access: Access, engine: Engine) -> OperandRole:
        root, view, writes = access.root, access.view, Use.WRITE in access.use
        is_barrier = isinstance(op, ops.CoreBarrierOp)
        is_sequenced = is_barrier or isinstance(op, ops.ScalarLoadOp | ops.ScalarStoreOp)
        is_free = engine is Engine.dma or is_sequenced or access.field in _ANY_PARTITION
        is_bound = view.space.on_chip and not is_free
        is_followed = self.is_whole_check and self._is_classic and root in self._updated
        is_declared = not writes and LOOP_REDUCE in op.attributes
        return OperandRole(
            field=access.field,
            window=self.window(access),
            cells_in_row=tensor_type(root).row_bytes // self.cells.size(root),
            reads=not is_barrier and (not writes or (access.field == "dst" and _adds(op))),
            writes=writes,
            starts_every=self.target.start_partitions(view.rows).step if is_bound else 1,
            is_contested=self.is_whole_check
            and root in self._contested
            and not isinstance(op, SyncOp | ops.ConstantOp),
            is_open_sum=root in self._open_sums,
            may_carry=is_followed
            and not is_declared
            and view.space is not Space.REGISTER
            and carried.may_carry(op, root),
        )


def plans_for(
    ranks: Sequence[Arrays], written: Sequence[bool], new: Callable[[Sequence[AliasSet]], CheckPlan]
) -> list[CheckPlan]:
    """One for each rank. Those whose arguments lie apart can share theirs."""
    apart = functools.cache(lambda: new(()))
    aliases = (alias_sets(arrays, written) for arrays in ranks)
    return [new(groups) if groups else apart() for groups in aliases]


def _adds(op: Instruction) -> bool:
    return isinstance(op, ops.DmaGatherOp | ops.DmaScatterOp) and op.adds
