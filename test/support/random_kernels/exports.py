"""Exports a random kernel, and traces the source again."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from unittest import mock

import nki
import numpy as np
from xdsl.passes import ModulePass

from nki_dialect.analysis.objections import objections_in
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import ERROR, Code, Finding
from nki_dialect.dialect import new_context
from nki_dialect.ir.text import print_module
from nki_dialect.rulebook import forms
from nki_dialect.rulebook.releases import Release, holding_to
from nki_dialect.tracer.recording.reporting import Collection, collecting
from nki_frontend.exporting.loading import load
from nki_interpreter import engines, memory
from nki_lowering.export import ExportOptions, to_python
from nki_lowering.legalize import LegalizePass, PinChoicesPass, ShareCoresPass
from nki_lowering.named_pipelines import run_passes
from random_kernels.features import Feature
from random_kernels.generator import RandomKernel
from random_kernels.trial import Mismatch, Trial, results, without_remarks

EXPORTED, EXPORTED_PLACED = "exported", "exported placed"
PLACED_UNDEFINED = "placed: only undefined elements differ"
_FRESH_FILLS = 64
_FOREIGN = {forms.REMOVED.id, forms.TOO_NEW.id, forms.EXTENSION.id}


class Exported(NamedTuple):
    source: str
    program: nki.Program
    new_faults: list[Finding]
    """What the release lacks, and errors that need no run and that the original does not have."""


def exported(case: RandomKernel, traced: nki.Program, *, placed: bool) -> Exported | str:
    """Or else why not. The one excuse is a schedule that no run could follow either."""
    options = _options(case, placed)
    release = options.releases[0]
    try:
        source = to_python(traced.module, options)
    except nki.KernelError as error:
        if error.findings[0].code == Code.ILLEGAL_SCHEDULE:
            return "not exported: its stages cannot be pipelined"
        raise
    cores = 2 if Feature.TWO_CORES in case.features else 1
    kernel = load(source, target_of(traced.module).name, cores)
    program, faults = _trace(kernel, case, release)
    if faults:
        theirs = {
            (f.code, f.rule)
            for f in _trace(case.kernel, case, release)[1]
            if f.rule not in _FOREIGN
        }
        faults = [fault for fault in faults if (fault.code, fault.rule) not in theirs]
    return Exported(source, program, faults)


def _trace(
    kernel: nki.Kernel, case: RandomKernel, release: Release
) -> tuple[nki.Program, list[Finding]]:
    collection = Collection(also_warns=False, iteration=lambda _: ())
    with holding_to(release), collecting(collection):
        program = kernel.trace(*case.inputs())
        found = [*collection.findings, *objections_in(program._function())]
    return program, [f for f in found if f.severity == ERROR or f.rule in _FOREIGN]


def _options(case: RandomKernel, placed: bool) -> ExportOptions:
    divides = "nl.divide" in case.source or "nl.fmod" in case.source
    return ExportOptions(Release.V0_8 if divides else None, placed)


def exports_agree(trial: Trial, traced: nki.Program) -> None:
    for placed, event in enumerate((EXPORTED, EXPORTED_PLACED)):
        with trial.step(event):
            export = exported(trial.case, traced, placed=bool(placed))
            if isinstance(export, str):
                trial.outcome.events.add(export)
                continue
            if export.new_faults:
                raise Mismatch("\n".join([*map(str, export.new_faults), export.source]))
            try:
                trial.gives_the_same(export.program)
            except Mismatch as mismatch:
                # What a tile with an address holds at first is up to its neighbours.
                if not (placed and _agrees_where_defined(trial, export.program, traced)):
                    raise Mismatch(f"{mismatch}\n{export.source}") from None
                event = PLACED_UNDEFINED
            trial.outcome.events.add(event)


def _agrees_where_defined(trial: Trial, program: nki.Program, traced: nki.Program) -> bool:
    """An element may differ only if some contents of fresh memory change it in the original."""
    got = results(program, trial.case, reference=True)
    unexplained = list(map(_differing, got, trial.want))
    for seed in range(_FRESH_FILLS):
        with _fresh_memory(seed):
            other = results(traced, trial.case, reference=True)
        for elements, changed in zip(unexplained, map(_differing, other, trial.want), strict=True):
            elements &= ~changed
        if not any(elements.any() for elements in unexplained):
            return True
    return False


def count_legalisation(trial: Trial, traced: nki.Program) -> None:
    """Note which of the passes behind an export change this kernel."""
    module, text = traced.module.clone(), str(traced)

    def compare(step: ModulePass) -> None:
        nonlocal text
        before, text = text, without_remarks(print_module(module))
        if ".legalize." in type(step).__module__:
            trial.outcome.tried.add(step.name)
            trial.outcome.fired.update([step.name] if text != before else [])

    steps = LegalizePass(placed=True), ShareCoresPass(), PinChoicesPass()
    release = _options(trial.case, placed=True).releases[0]
    with holding_to(release), suppress(nki.KernelError):  # `exports_agree` judges a refusal
        run_passes(steps, new_context(), module, after_each=compare)


def _differing(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return got.view(f"u{got.itemsize}") != want.view(f"u{want.itemsize}")


@contextmanager
def _fresh_memory(seed: int) -> Iterator[None]:
    """Each new tensor holds one byte throughout: zero, or a tiny, plain or huge number."""
    chance = random.Random(seed)

    def byte() -> int:
        return chance.choice((0x00, 0x01, 0x3F, 0x41, 0x7B, 0xC1, 0xFB, 0xFF)) if seed else 0

    def fill(array: np.ndarray, _: object) -> None:
        array.view(f"u{array.itemsize}")[...] = int.from_bytes([byte()] * array.itemsize)

    with (
        mock.patch.multiple(memory, fill_undefined=fill, starting_byte=byte),
        mock.patch.object(engines, "fill_undefined", fill),
    ):
        yield
