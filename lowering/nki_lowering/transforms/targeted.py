"""Transforms that are aimed at one op, and that a search can list.

```python
for step in SplitPass.schedule_space(context, module):  # those that would fire
    print(step, step.plan(module).summary)  # nki-split{loop=3 factor=2} split the loop ...
```

A transform decides all before it changes anything. So listing copies no IR, and a refusal leaves
the program as it was, but for a remark. `catalogue.py` lists those that `nki.optimize` tries.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, Self, TypeVar, TypeVarTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from nki_dialect.analysis.aliasing import Assumptions
from nki_dialect.enums import Space
from nki_dialect.remarks import add_remark
from nki_dialect.rewriting.identifiers import assign_ids, find_op, id_of

OperationT = TypeVar("OperationT", bound=Operation)
ResultT = TypeVar("ResultT")
Ts = TypeVarTuple("Ts")


class Refusal(Exception):
    """Why a transform leaves an op alone. It ends a remark."""


class Role(Enum):
    """How a search treats the steps of a transform."""

    SAVING = auto()
    """It removes work and seldom costs anything. Such steps are tried together, until none is left.

    So it must come to an end, and no other saving may undo it.
    """
    TRADE = auto()
    """It spends memory, overlap or one engine's time to save another's. Each step is judged."""
    ARRANGING = auto()
    """A trade whose gain is in overlap or in room, which a count of the work does not show."""
    FINISHING = auto()
    """The same, but it hides things from other transforms, and so comes last."""
    ENABLING = auto()
    """It gains little by itself, and is judged with the steps that it makes possible."""


@dataclass(frozen=True)
class Plan:
    """A rewrite that is known to be legal. It holds until the IR changes."""

    op: Operation
    """Its line is the one that a user is shown. Steps of one kind at one op are alternatives."""
    summary: str
    """What it does, as a phrase in the past tense that a kernel's author can follow."""
    rewrite: Callable[[], object]
    assumptions: Assumptions = field(default_factory=Assumptions)
    growth: Mapping[Space, int] = field(default_factory=dict)
    """At most how many more bytes each partition then holds."""

    def carry_out(self) -> None:
        self.rewrite()
        self.assumptions.record()


class Memo:
    """Lets the proposals for one op share an analysis, while the IR is unchanged."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, object] = {}

    def once(self, analysis: Callable[[*Ts], ResultT], *subjects: *Ts) -> ResultT:
        if (key := (analysis, subjects)) not in self._outcomes:
            try:
                self._outcomes[key] = analysis(*subjects)
            except Refusal as refusal:
                self._outcomes[key] = refusal
        if isinstance(outcome := self._outcomes[key], Refusal):
            raise Refusal(*outcome.args)
        return cast("ResultT", outcome)


class Ops(Memo):
    """The ops of a module, by their identifiers."""

    def __init__(self, module: ModuleOp) -> None:
        super().__init__()
        self._module, self.numbered = module, assign_ids(module)

    def find(self, number: int, kind: type[OperationT]) -> OperationT:
        op = self.numbered.get(number)
        return op if isinstance(op, kind) else find_op(self._module, number, kind)


def number(op: Operation) -> int:
    """The identifier of an op that has one."""
    found = id_of(op)
    assert found is not None
    return found


@dataclass(frozen=True)
class TargetedPass(ModulePass):
    DONE: ClassVar[str]
    """For a remark such as "not fused: ..."."""
    ROLE: ClassVar[Role] = Role.TRADE
    EXACT: ClassVar[bool] = True
    """Whether it keeps every bit of the results. A search takes the others only for a tolerance."""
    CAVEAT: ClassVar[str | None] = None
    """How its results may differ beyond any tolerance. A user reads it in the source."""

    @abstractmethod
    def target(self, ops: Ops) -> Operation:
        """The op that gets the remark."""

    @abstractmethod
    def planned(self, ops: Ops) -> Plan:
        """Raises a `Refusal` unless the transform applies."""

    @classmethod
    @abstractmethod
    def proposals(cls, op: Operation) -> Iterable[Self]:
        """The parameters that are worth a try at an op, legal or not, the likeliest first."""

    def plan(self, module: ModuleOp) -> Plan:
        return self.planned(Ops(module))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = Ops(op)
        try:
            plan = self.planned(ops)
        except Refusal as refusal:
            add_remark(self.target(ops), f"not {self.DONE}: {refusal}")
        else:
            plan.carry_out()

    @classmethod
    def plans(cls, module: ModuleOp, within: Operation | None = None) -> dict[Self, Plan]:
        """Every proposal that applies, in program order. It numbers the module's ops."""
        ops, found = Ops(module), dict[Self, Plan]()
        for op in (within or module).walk():
            for step in cls.proposals(op):
                try:
                    found[step] = step.planned(ops)
                except Refusal:
                    continue
        return found

    @classmethod
    def schedule_space(cls, ctx: Context, module_op: ModuleOp) -> tuple[Self, ...]:
        return tuple(cls.plans(module_op))
