"""What must hold of `nki.optimize` on every random kernel."""

from __future__ import annotations

import re
import warnings

import nki

from helpers import GARBAGE
from nki_dialect.diagnostics import Code
from random_kernels.generator import RandomKernel
from random_kernels.trial import Mismatch, Outcome, Trial, results

CANDIDATES = 6
FASTER, NOT_EXPORTED = "made faster", "not exported: its stages cannot be pipelined"
_SAFETY_NETS = "a step was taken back", "an error of ours"


def check_optimizer(case: RandomKernel) -> Outcome:
    """Its own last check would hide a wrong transform, so a step that it takes back is a fault."""
    trial = Trial(case)
    with trial.step("optimize"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", GARBAGE)
        traced = case.trace()
        trial.want = results(traced, case, reference=True)
        if (result := _optimized(case)) is None:
            trial.outcome.events.add(NOT_EXPORTED)
            return trial.outcome
        if caught := [note for note in result.assumptions if note.startswith(_SAFETY_NETS)]:
            raise Mismatch("\n".join(caught))
        if result.steps:
            trial.outcome.events.add(FASTER)
            trial.outcome.fired.update(re.findall(r"nki-[\w-]+", result.pipeline)[2:])
        try:
            trial.gives_the_same(result.kernel.trace(*case.inputs()))
            if result.steps:
                trial.gives_the_same(result.original.lower(result.pipeline))
            if (found := _faults(result.kernel, case)) and found - _faults(case.kernel, case):
                raise Mismatch(f"the checker now finds {found}")
        except Mismatch as mismatch:
            raise Mismatch(f"after {result.pipeline}, {mismatch}\n{result.source}") from None
    return trial.outcome


def _optimized(case: RandomKernel) -> nki.Optimized | None:
    try:
        optimize = nki.optimize(case.kernel, release=_release(case), candidates=CANDIDATES)
        return optimize(*case.inputs())
    except nki.KernelError as error:
        if error.findings[0].code == Code.ILLEGAL_SCHEDULE:
            return None
        raise


def _release(case: RandomKernel) -> str | None:
    return "0.8" if "nl.divide" in case.source or "nl.fmod" in case.source else None


def _faults(kernel: nki.Kernel, case: RandomKernel) -> set[tuple[str, str | None]]:
    return {(finding.code, finding.rule) for finding in nki.check(kernel)(*case.inputs())}
