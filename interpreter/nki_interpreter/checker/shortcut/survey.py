"""What the proofs share: each tensor's uses, and which instructions may not run as written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access, Limit
from nki_dialect.analysis.coverage import read_before_written
from nki_dialect.analysis.instances import Schedule, variables_of
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.markers import REFUSED
from nki_dialect.ir.types import FamilyType, TensorType, member_count
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support.xdsl_internals import operands_of
from nki_interpreter.checker.plan import CheckPlan, OperandRole, Profile
from nki_interpreter.engines import Decoded, Engines
from nki_interpreter.parts import parts_of
from nki_interpreter.semantics.forms import ACCUMULATE


@dataclass(eq=False, frozen=True, slots=True)
class Site:
    """An operand of an instruction, or of the return."""

    op: Operation
    access: Access
    role: OperandRole | None
    """None unless the op is executed."""

    @property
    def writes(self) -> bool:
        return Use.WRITE in self.access.use

    @property
    def reads(self) -> bool:
        """Whether its values count, which leaves out a matmul's sum."""
        return self.role.reads if self.role else not self.writes


class Survey:
    def __init__(
        self,
        plan: CheckPlan,
        accesses: Mapping[Operation, Sequence[Access]],
        taken: Collection[Operation] = (),
    ) -> None:
        self.plan, self.function, self.accesses = plan, plan.function, accesses
        self.schedule, self.parts = Schedule(plan.function, taken), parts_of(plan.function)
        self.end = next(reversed(self.schedule.nests))
        self.decoded: dict[Operation, Decoded] = {}
        self.profiles: dict[Operation, Profile] = {}
        self.sites: dict[SSAValue, list[Site]] = defaultdict(list)
        self.run_time: dict[Operation, set[SSAValue]] = {}
        """The run-time values that each instruction needs, if any."""
        self.doubted_limits: dict[Operation, list[Limit]] = {}
        """Those that intervals do not show to hold."""
        engines = Engines(plan.target)
        for op, operands in accesses.items():
            roles: Sequence[OperandRole | None] = [None] * len(operands)
            if isinstance(op, Instruction) and REFUSED not in op.attributes:
                decoded = self.decoded[op] = engines.decode(op)
                self.profiles[op] = plan.profile(decoded)
                roles = self.profiles[op].roles
            self._note_doubts(op)
            for access, role in zip(operands, roles, strict=True):
                self.sites[access.root].append(Site(op, access, role))
        for root in plan.written.intersection(self.function.args):
            self.sites[root].append(Site(self.end, Access.to(root), None))
        self.exposed = read_before_written(self.function, accesses)
        """The tensors whose reads the affine forms alone do not show to follow writes."""
        self.exposed.update(root for root in self.sites if self.defies_the_text(root))

    def _note_doubts(self, op: Operation) -> None:
        operands, schedule = self.accesses[op], self.schedule
        scalars = {v for v in operands_of(op) if not isinstance(v.type, TensorType | FamilyType)}
        if run_time := scalars.union(*map(place_variables, operands)) - schedule.static:
            self.run_time[op] = run_time
        if (ranges := schedule.ranges_in(schedule.nests[op])) is None:
            return
        if op in self.decoded:
            limits = (each for o in self.decoded[op].operands.values() for each in o.limits)
        else:
            limits = (each for access in operands for each in access.limits())
        if doubted := [limit for limit in limits if not ranges.within(limit)]:
            self.doubted_limits[op] = doubted

    def defies_the_text(self, root: SSAValue) -> bool:
        """Whether footprints in program order may mislead about what has been written."""
        sites = self.sites[root]
        if self.is_interleaved(root) and any(s.reads and s.op is not self.end for s in sites):
            return True
        # A footprint that leaves its member lies in the next.
        strays = (site.writes and site.op in self.doubted_limits for site in sites)
        return member_count(root) > 1 and any(strays)

    def is_interleaved(self, root: SSAValue) -> bool:
        """Whether cores use it that take turns."""
        if len(self.parts) == 1:
            return False
        return len({self.program_of(site.op) for site in self.sites[root]} - {None}) > 1

    def program_of(self, op: Operation) -> Operation | None:
        """The outermost op round it."""
        nest = self.schedule.nests[op]
        return nest[0].op if nest else None

    def may_miss(self, op: Operation) -> bool:
        """Whether an operand may lie out of bounds, or at a place that a run does not know."""
        return op in self.run_time or op in self.doubted_limits

    def may_be_skipped(self, op: Operation) -> bool:
        """Whether a run may take it to write its destination, in place of executing it."""
        if self.may_miss(op) or (isinstance(op, Instruction) and op not in self.decoded):
            return True
        return any(access.field in ("rows", "mask", "index") for access in self.accesses[op])

    def is_sum(self, site: Site) -> bool:
        """Whether it is the `dst` of a matmul."""
        return site.role is not None and site.writes and self.profiles[site.op].is_matmul

    def accumulate(self, op: Operation) -> Expr | None:
        """An index that is positive where a matmul adds. None if it adds to what others wrote."""
        condition = self.decoded[op].variables.get(ACCUMULATE)
        assert condition is None or isinstance(condition, Expr)
        return condition

    def depth_of(self, root: SSAValue) -> int:
        """How many levels lie round its allocation."""
        return len(self.schedule.nests[root.owner]) if isinstance(root.owner, Operation) else 0


def place_variables(access: Access) -> set[SSAValue]:
    return variables_of((access.member, access.partition, access.offset))
