"""A checked run, from its arguments to the inspection of its outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.func import FuncOp

from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import ERROR, Code, Finding, KernelError
from nki_dialect.rulebook.results import SUM_AFTER_READ
from nki_dialect.support.progress import Meter
from nki_interpreter.arguments import alias_sets, check_overlaps, is_written, private_copies
from nki_interpreter.checker.core import Checker
from nki_interpreter.checker.divergence import compare_flows
from nki_interpreter.checker.log import Log
from nki_interpreter.checker.outputs import has_non_finite_output, inspect_outputs
from nki_interpreter.checker.plan import CheckPlan, plans_for
from nki_interpreter.checker.races import History, synchronise
from nki_interpreter.checker.shortcut import Focus, SkippingChecker, by_shortcut
from nki_interpreter.memory import Array, Machine
from nki_interpreter.stepping import step_through
from nki_interpreter.stepping.launch import likely_instructions
from nki_interpreter.storage import accesses_in
from nki_interpreter.world import Seat

Ranks = Sequence[Sequence[Array | None]]

_WORTHWHILE_REPEATS = 2
"""To prove an instruction right takes about as long as to step through it once."""


def check_run(
    function: FuncOp,
    ranks: Ranks,
    has_reported_slices: bool = False,
    *,
    shortcut: bool | None = None,
) -> list[Finding]:
    """The findings of a run on each rank's arguments. None stands for one without data.

    A trace that went on past a slice that is out of bounds `has_reported_slices` already. The
    `shortcut` changes no finding, and by default is taken where it pays.
    """
    try:
        check = _Check(function, ranks, has_reported_slices)
    except KernelError as error:
        return error.findings
    if shortcut is None:
        shortcut = check.may_gain()
    findings = check.by_shortcut() if shortcut else None
    if findings is None:
        findings = check.findings(None)
    # Whether a racing read finds data is luck, and no second fault.
    raced = {f.tile for f in findings if (f.code, f.severity) == (Code.CORE_RACE, ERROR)}
    return [f for f in findings if f.code != Code.UNINITIALIZED_READ or f.tile not in raced]


class _Check:
    def __init__(self, function: FuncOp, ranks: Ranks, has_reported_slices: bool) -> None:
        self._function, self._ranks = function, ranks
        self._written, self._accesses = list(map(is_written, function.args)), accesses_in(function)
        check_overlaps(function, ranks, self._written)
        self._new_plan = partial(
            CheckPlan, function, self._accesses, has_reported_slices=has_reported_slices
        )

    def may_gain(self) -> bool:
        arrays = list(itertools.chain(*self._ranks))
        if arrays and all(array is not None for array in arrays):
            return False
        return likely_instructions(self._function) >= _WORTHWHILE_REPEATS * len(self._accesses)

    def by_shortcut(self) -> list[Finding] | None:
        """None if the program does not suit it."""
        if any(alias_sets(arrays, self._written) for arrays in self._ranks):
            return None
        return by_shortcut(self._new_plan(()), self._accesses, self._ranks, self.findings)

    def findings(self, focus: Focus | None) -> list[Finding]:
        if self._run(log := Log(), focus):
            # Following NaNs costs a look at every result, so it waits until one has got out.
            self._run(second := Log(), None, follows_non_finite=True)
            log.findings += [f for f in second.findings if f.code == Code.NON_FINITE]
        if log.continued_sums:
            (second := Log()).continued_sums = dict(log.continued_sums)
            self._run(second, focus)
            log.findings += [f for f in second.findings if f.rule == SUM_AFTER_READ.id]
        return log.findings

    def _run(self, log: Log, focus: Focus | None, follows_non_finite: bool = False) -> bool:
        """Says whether a sound element of an output is not finite."""
        ranks = [private_copies(arrays, self._written) for arrays in self._ranks]
        histories: dict[Seat, History] = {}
        new_checker: Callable[[Seat, Target, Machine, Meter], Checker]
        if focus is None:
            plans = plans_for(ranks, self._written, self._new_plan)
            new_checker = partial(Checker, plans, log, histories, follows_non_finite)
        else:
            plans = [focus.plan] * len(ranks)
            new_checker = partial(SkippingChecker, focus, plans, log, histories)
        has_non_finite = False
        try:
            witness = partial(synchronise, histories)
            cores = step_through(self._function, ranks, new_checker, "checking", witness)
            for rank, plan in enumerate(plans):
                flows = (core.flows.items() for seat, core in cores.items() if seat.rank == rank)
                compare_flows(dict(itertools.chain(*flows)), log)
                inspect_outputs(plan, log, (core := cores[Seat(rank, 0)]).values)
                has_non_finite = has_non_finite or has_non_finite_output(plan, core)
        except KernelError as error:
            log.adopt(error)
        log.report_harmless_clobbers()
        return has_non_finite
