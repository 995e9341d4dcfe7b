"""What is known, given or assumed of the values that only a run would tell."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.effects import new_variable
from nki_dialect.analysis.scalars import as_affine
from nki_dialect.diagnostics import Code, KernelTypeError, Note, RuleError, call_stack, note_at
from nki_dialect.enums import Comparison
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ops import IndexOp
from nki_interpreter.semantics.scalars import scalar_function

_SUBJECTS = {"scalars": "scalar load", "trips": "run-time loop", "taken": "run-time branch"}


@dataclass(frozen=True)
class RunTimeFacts:
    """What the caller says. Each is one value for all, or values by source line or by op."""

    scalars: int | Mapping[int, int] | Mapping[Operation, int] | None = None
    trips: int | Mapping[int, int] | Mapping[Operation, int] | None = None
    taken: bool | Mapping[int, bool] | Mapping[Operation, bool] | None = None

    def check(self) -> None:
        for name in (field.name for field in fields(self)):
            if (given := getattr(self, name)) is None:
                continue
            for value in given.values() if isinstance(given, Mapping) else [given]:
                if not isinstance(value, Integral):
                    kind = "a bool" if name == "taken" else "an integer"
                    message = f"`{name}` must be {kind}, or map lines to such, found {value!r}"
                    raise RuleError(message, Code.BAD_ARGUMENT, KernelTypeError)
                if name == "trips" and value < 0:
                    message = f"`trips` cannot be negative, found {value}"
                    raise RuleError(message, Code.BAD_ARGUMENT)


class RunTime:
    """Follows the scalars through a function, in program order."""

    def __init__(self, facts: RunTimeFacts) -> None:
        self._facts = facts
        self._lines: dict[str, set[int]] = {name: set() for name in _SUBJECTS}
        """Where each kind of fact could have been given."""
        self._counters: set[SSAValue] = set()
        self._meanings: dict[SSAValue, Expr] = {}
        self._truths: dict[SSAValue, list[Predicate]] = {}
        self._sources: dict[SSAValue, tuple[int, ...]] = {}
        self.assumptions: dict[Note, None] = {}

    def resolved(self, expression: Expr) -> Expr:
        """The expression in counters, and in the scalars that stay unknown."""
        return expression.substitute(self._meanings) if expression.terms else expression

    def is_known(self, resolved: Expr) -> bool:
        return self._counters.issuperset(resolved.variables())

    def pinned_down(self, resolved: Expr) -> Expr:
        """With zero for each unknown scalar, for where only the changes of an index matter."""
        unknowns = {value: ZERO for value in resolved.variables() if value not in self._counters}
        return resolved.substitute(unknowns) if unknowns else resolved

    def sources(self, op: Operation) -> list[int]:
        """The steps that load the scalars from which the operands of `op` are computed."""
        if not self._sources:
            return []
        return sorted({step for value in op.operands for step in self._sources.get(value, ())})

    def count(self, index: SSAValue, lower: Expr, step: int) -> SSAValue:
        """From now on, a loop's index follows this new counter of its iterations."""
        self._counters.add(counter := new_variable())
        self._meanings[index] = self.pinned_down(lower) + Expr.of(counter) * step
        return counter

    def load(self, op: Operation, step: int) -> None:
        (result,) = op.results
        self._sources[result] = (step,)
        if (value := self._given("scalars", op)) is not None:
            self._meanings[result] = Expr(value)

    def derive(self, op: Operation) -> None:
        """Pass the sources on, through arithmetic or a view."""
        if sources := self.sources(op):
            self._sources.update(dict.fromkeys(op.results, tuple(sources)))

    def compute(self, op: Operation) -> None:
        """Follow arithmetic as far as it is affine. It is taken not to overflow."""
        function, result = scalar_function(op), op.results[0]
        operands = [self.resolved(Expr.of(operand)) for operand in op.operands]
        truths = [self._truths.get(operand) for operand in op.operands]
        match op, operands, truths:
            case IndexOp(), [scalar, *_], _:
                self._meanings[result] = scalar
            case _ if not any(operand.terms for operand in operands):
                self._meanings[result] = Expr(function(*(known.constant for known in operands)))
            case arith.ExtUIOp(), _, [list(truth)]:
                self._truths[result] = truth
            case arith.AndIOp(), _, [list(first), list(second)]:
                self._truths[result] = first + second
            case arith.CmpiOp(), [left, right], [truth, _]:
                name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
                if truth is None or (name, right) != ("ne", ZERO):
                    truth = [Predicate(left - right, Comparison(name[-2:]))]
                self._truths[result] = truth
            case arith.ExtUIOp(), [scalar], _:
                self._meanings[result] = scalar
            case _ if (meaning := as_affine(op, self.resolved)) is not None:
                self._meanings[result] = meaning

    def predicates(self, op: Operation, condition: SSAValue | list[Predicate]) -> list[Predicate]:
        """A branch's condition, in counters alone."""
        if isinstance(condition, SSAValue):
            is_set = Predicate(self.resolved(Expr.of(condition)), Comparison.NE)
            tests = self._truths.get(condition, [is_set])
        else:
            tests = [Predicate(self.resolved(p.difference), p.comparison) for p in condition]
        known = [test for test in tests if self.is_known(test.difference)]
        if len(known) == len(tests):
            return known
        if (taken := self._given("taken", op)) is None:
            self.assume(op, "this run-time branch is taken; give `taken` or `scalars`")
        return known if taken or taken is None else [Predicate(ZERO, Comparison.NE)]

    def trips(self, op: Operation) -> Expr:
        """For a loop whose bounds or condition are not known."""
        if (trips := self._given("trips", op)) is None:
            self.assume(op, "this run-time loop runs once; give `trips`")
        return Expr(1 if trips is None else trips)

    def assume(self, op: Operation, claim: str) -> None:
        self.assumptions[note_at(op, f"assumed that {claim}")] = None

    def check_all_used(self) -> None:
        for name, subject in _SUBJECTS.items():
            given, lines = getattr(self._facts, name), self._lines[name]
            for line in given if isinstance(given, Mapping) else ():
                # A run reports on all its loops and branches, also those that need no fact.
                if not isinstance(line, Operation) and line not in lines:
                    message = f"`{name}` names line {line!r}, where no {subject} needs it"
                    choices = f": expected one of {sorted(lines)}" if lines else ""
                    raise RuleError(message + choices, Code.BAD_ARGUMENT)

    def _given(self, name: str, op: Operation) -> int | None:
        """The fact for the op or its line, or else for that of the nearest call that led to it."""
        given = getattr(self._facts, name)
        if isinstance(given, Mapping):
            lines = [frame.line for frame in call_stack(op)]
            self._lines[name].update(lines)
            given = next((given[key] for key in (op, *lines) if key in given), None)
        return None if given is None else int(given)
