"""A check without data must give the same findings with its shortcut as by stepping through all."""

from __future__ import annotations

import math
import os
import random
from collections.abc import Sequence
from unittest import mock

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_dialect.diagnostics import Finding, KernelError
from nki_dialect.support.limits import COUNTED_TRIPS, WHILE_TRIPS
from nki_dialect.verification import kernels
from nki_interpreter.arguments import is_written
from nki_interpreter.checker import Sanitizer, check_run, sanitizer
from nki_interpreter.checker.core import Checker
from nki_interpreter.parts import parts_of
from nki_interpreter.stepping.launch import likely_instructions
from nki_interpreter.storage import StorageAnalysis
from random_kernels.faults import with_faults
from random_kernels.trial import Mismatch, Trial

PROVED, SHORTENED = "check: proved without a step", "check: fewer steps"
SHORTENED_FAULTY = "check: fewer steps, with a finding"
SHORTCUT_EVENTS = PROVED, SHORTENED, SHORTENED_FAULTY
_LONGEST = 500
_SHORT = {WHILE_TRIPS.variable: "20", COUNTED_TRIPS.variable: "200"}
"""A fault may keep a loop from ending."""


def counted_check(
    module: ModuleOp, arrays: Sequence[np.ndarray | None], *, shortcut: bool | None
) -> tuple[list[Finding], int]:
    """The findings, and how many instructions were stepped through."""
    steps, execute = [], Checker.execute

    def counting(self, call):
        steps.append(call.decoded.op)
        execute(self, call)

    with mock.patch.object(Checker, "execute", counting):
        return check_run(kernels(module)[0], [arrays], shortcut=shortcut), len(steps)


def compare(module: ModuleOp, arrays: Sequence[np.ndarray | None]) -> set[str]:
    """Gives the events."""
    want, all_steps = counted_check(module, arrays, shortcut=False)
    got, steps = counted_check(module, arrays, shortcut=True)
    if got != want:
        lists = ("\n".join(f"{f} {f.iteration}" for f in each) for each in (want, got))
        raise Mismatch("stepping finds\n{}\nand the shortcut\n{}\nin\n{}".format(*lists, module))
    if steps >= all_steps:
        return set()
    return {SHORTENED_FAULTY if want else SHORTENED if steps else PROVED}


def compare_warnings(module: ModuleOp, arrays: Sequence[np.ndarray]) -> None:
    """An ordinary run takes the same shortcut, to learn whether undefined data gets out."""
    function, found = kernels(module)[0], []
    try:
        parts = parts_of(function)
    except KernelError:  # a fault has made programs meet that cannot, so nothing runs
        return
    for repeats in (math.inf, 0):
        with mock.patch.object(sanitizer, "WORTHWHILE_REPEATS", repeats):
            watcher = Sanitizer(StorageAnalysis(function), parts)
            found.append(watcher.findings([arrays], list(map(is_written, function.args))))
    if found[0] != found[1]:
        raise Mismatch(
            "a run warns of\n{}\nand by the shortcut of\n{}\nin\n{}".format(*found, module)
        )


def shortcut_agrees(trial: Trial, module: ModuleOp, stage: str, *, faults: int = 1) -> None:
    """On the module, and on so many copies with faults. Some arguments may have data."""
    chance, inputs = random.Random(f"{trial.case.seed} {stage}"), trial.case.inputs()
    with trial.step(f"shortcut of the check after {stage}"), mock.patch.dict(os.environ, _SHORT):
        for copy in (module, *(with_faults(module, chance) for _ in range(faults))):
            if copy is not module and likely_instructions(kernels(copy)[0]) > _LONGEST:
                continue
            share = chance.choice((0, 0, 0, 0.5))
            arrays = [array if chance.random() < share else None for array in inputs]
            trial.outcome.events |= compare(copy, arrays)
            if share:
                compare_warnings(copy, inputs)
