"""What must hold of every random kernel, at every stage of its lowering."""

from __future__ import annotations

import os
import random
import re
from collections.abc import Iterator
from math import isfinite
from unittest import mock

import nki
from xdsl.dialects.builtin import ModuleOp, UnknownLoc

from nki_dialect.diagnostics import Code
from nki_dialect.dialect import new_context
from nki_dialect.ir.text import parse_module, print_module
from nki_dialect.remarks import REMARKS_ATTRIBUTE
from nki_dialect.rewriting.identifiers import assign_ids
from nki_dialect.support.garbage_collection import collector_paused
from nki_interpreter.checker import check_run
from nki_interpreter.memory import FRESH_VARIABLE
from nki_lowering.export import ExportOptions, legalised
from nki_lowering.verify_allocation import VerifyAllocationPass
from random_kernels.exports import (
    EXPORTED,
    EXPORTED_PLACED,
    count_legalisation,
    exported,
    exports_agree,
)
from random_kernels.generator import RandomKernel
from random_kernels.mutants import mutant
from random_kernels.nests import RandomNest
from random_kernels.shortcuts import SHORTCUT_EVENTS, shortcut_agrees
from random_kernels.skipping import CUT_SHORT, SKIPPED, traced_both_ways
from random_kernels.transforms import MOVEMENT, TARGETED, Kinds, transform_at_random
from random_kernels.trial import (
    REFUSED,
    Mismatch,
    Outcome,
    Trial,
    first_difference,
    results,
    without_remarks,
)
from random_kernels.tuning import compiled_agrees

DEFAULT_PIPELINE, ALLOCATE = "nki-lower", "nki-allocate"
CANONICALIZE = "canonicalize,cse,dce"
UNTARGETED = ("nki-accumulate", "nki-middle-end")
TRANSFORMS = (*TARGETED, *UNTARGETED)
"""Those that must also add no finding."""
PASSES = (
    *TRANSFORMS,
    "nki-peel-tails",
    "nki-lower-predicates",
    "nki-pipeline",
    "nki-multi-buffer",
    "nki-hoist",
    "nki-assign-engines",
    "nki-reorder",
    "nki-resolve-accumulation",
    "nki-spill",
    "nki-assign-ids",
    ALLOCATE,
    "nki-transform",
    "nki-backend",
    DEFAULT_PIPELINE,
)
CAUGHT, HARMLESS = "mutant rejected", "mutant harmless"
FLAGGED, CLEAN = "undefined output", "defined output"
_UNDEFINED = (Code.UNINITIALIZED_READ, Code.UNWRITTEN_OUTPUT, Code.CLOBBERED_TILE)

_TRACED_MARKS = {
    "folded loop": r"nki\.for (?!dynamic)",
    "nested loops": r"(?m)^( +)nki\.for .*\n(?:\1 .*\n)*?\1 +nki\.for ",
    "peeled loop": r"nki\.unrolled",
    "run-time loop": r"nki\.for dynamic|nki\.while",
    "predicate": r"nki\.if \(",
    "mask": r"nki\.masked_copy",
    "run-time branch": r"nki\.if %",
    "run-time index": r"nki\.index",
    "view of a tile": r"nki\.ap .*(?:sbuf|psum)>",
    "pinned tile": r" pinned ",
    "family": r"nki\.family",
    "stages": r"nki\.scope stages",
}
_LOWERED_MARKS = {"rotated": r"= nki\.\w+ ring ", "spilled": r"nki\.spill"}
_REMOVALS = {
    "loop removed": r"nki\.for ",
    "branch removed": r"nki\.if ",
    "view removed": r"nki\.ap ",
    "write removed": r"\(dst = ",
    "tile removed": r"nki\.alloc ",
}
EVENTS = (
    *_REMOVALS,
    *_TRACED_MARKS,
    *_LOWERED_MARKS,
    SKIPPED,
    CUT_SHORT,
    REFUSED,
    CAUGHT,
    HARMLESS,
    FLAGGED,
    CLEAN,
    *SHORTCUT_EVENTS,
    EXPORTED,
    EXPORTED_PLACED,
)
"""What a run counts, to show that the checks had something to check."""


def check(case: RandomKernel, *, passes: bool = True, export: bool = True) -> Outcome:
    """Make every check. One that fails does not stop those that can do without it."""
    checks = _Checks(case)
    with collector_paused(), checks.step("trace"):
        traced = traced_both_ways(checks)
        checks.want = results(traced, case, reference=True)
        if export:
            exports_agree(checks, traced)
            if case.seed % 8 == 4:
                count_legalisation(checks, traced)
        if passes:
            checks.run(traced)
    return checks.outcome


def check_transforms(case: RandomKernel) -> Outcome:
    """Only the checks of `TRANSFORMS`, and the export of what they give."""
    checks = _Checks(case)
    with collector_paused(), checks.step("trace"):
        traced = case.trace()
        checks.want, checks.traced_text = results(traced, case, reference=True), str(traced)
        checks.run_transforms(traced, export=True)
    return checks.outcome


def check_movement(case: RandomKernel) -> Outcome:
    """The same for the transforms of `MOVEMENT`."""
    checks = _Checks(case)
    with collector_paused(), checks.step("data movement"):
        traced = case.trace()
        checks.want, checks.traced_text = results(traced, case, reference=True), str(traced)
        checks.transforms_keep_the_meaning(traced, export=True, kinds=MOVEMENT)
    return checks.outcome


def _other_results(module: ModuleOp, seed: int) -> Iterator[ModuleOp | None]:
    """Of the passes that `nki-lower` does not run."""
    transform_at_random(transformed := module.clone(), random.Random(seed))
    yield transformed
    try:
        yield legalised(module, ExportOptions())
    except nki.KernelError:
        yield None


class _Checks(Trial):
    undefined = False

    def run_transforms(self, traced: nki.Program, *, export: bool = False) -> None:
        with self.step("loop transforms"):
            self.transforms_keep_the_meaning(traced, export)
        self.outcome.tried.update(UNTARGETED)
        for name in UNTARGETED:
            with self.step(name):
                self.is_equivalent(traced, traced.lower(name), [name])

    def run(self, traced: nki.Program) -> None:
        text = self.traced_text = str(traced)
        self.mark(_TRACED_MARKS, text)
        with self.step("static_range"):
            self.gives_the_same(unrolled := self.case.unrolled().trace())
            with self.step("checker"):
                self.checker_is_right(traced, unrolled)
        if self.case.seed % 2:
            shortcut_agrees(self, traced.module, "trace")
        self.reads_back("trace", text)
        self.tuned_agrees("trace", traced)
        if self.case.seed % 8 == 2 and not isinstance(self.case, RandomNest):
            compiled_agrees(self, traced)
        with self.step("locations"):
            self.locations_decide_nothing(traced, text)
        with self.step(CANONICALIZE):
            self.canonical_form_is_equivalent(traced)
        self.run_transforms(traced)
        seen = {text}
        for name in (name for name in PASSES if name not in TRANSFORMS):
            with self.step(name):
                if (module := self.lowered(traced, name)) is None:
                    continue
                # Most passes leave most kernels alone, and the same text needs no second look.
                is_new = (text := print_module(module)) not in seen
                seen.add(text)
                self.outcome.tried.add(name)
                if without_remarks(text) != self.traced_text:
                    self.outcome.fired.add(name)
                if is_new or name == DEFAULT_PIPELINE:
                    self.after(name, nki.Program(module), text, is_new=is_new)

    def canonical_form_is_equivalent(self, traced: nki.Program) -> None:
        canonical = traced.lower(CANONICALIZE)
        if (text := str(canonical)) == self.traced_text:
            return
        for event, mark in _REMOVALS.items():
            if len(re.findall(mark, text)) < len(re.findall(mark, self.traced_text)):
                self.outcome.events.add(event)
        self.reads_back(CANONICALIZE, text)
        self.gives_the_same(canonical)
        if (found := self.faults(canonical)) != (before := self.faults(traced)):
            raise Mismatch(f"the checker finds {found}, and found {before} before")
        # The passes meet shared views only here.
        if (module := self.lowered(canonical, DEFAULT_PIPELINE)) is not None:
            self.gives_the_same(nki.Program(module))

    def transforms_keep_the_meaning(
        self, traced: nki.Program, export: bool, kinds: Kinds = TARGETED
    ) -> None:
        module = traced.module.clone()
        self.outcome.tried.update(kinds)
        if not (steps := transform_at_random(module, random.Random(self.case.seed), kinds)):
            return
        pipeline = ",".join(map(str, steps))
        try:
            replayed = traced.lower(pipeline)
            self.is_equivalent(traced, replayed, [step.name for step in steps])
            for each in replayed.module, module:  # the search has numbered its last result
                assign_ids(each)
            if str(replayed) != print_module(module):
                raise Mismatch("the pipeline's text gives another program")
            if (lowered := self.lowered(replayed, DEFAULT_PIPELINE)) is not None:
                self.gives_the_same(nki.Program(lowered))
            port = exported(self.case, replayed, placed=False) if export else ""
            if not isinstance(port, str):
                if port.new_faults:
                    raise Mismatch("\n".join([*map(str, port.new_faults), port.source]))
                self.gives_the_same(port.program)
        except Mismatch as mismatch:
            raise Mismatch(f"after {pipeline}, {mismatch}") from None

    def is_equivalent(self, traced: nki.Program, changed: nki.Program, by: list[str]) -> None:
        if without_remarks(text := str(changed)) == self.traced_text:
            return
        self.outcome.fired.update(by)
        self.reads_back("a transform", text)
        self.gives_the_same(changed)
        if found := self.faults(changed):
            before = self.faults(traced)
            if new := found - before - {(code, "warning") for code, _ in before}:
                raise Mismatch(f"the checker now finds {new}")

    def locations_decide_nothing(self, traced: nki.Program, text: str) -> None:
        """Erased, all ops have the same location. Parsed, no two have."""

        def outcome(module: ModuleOp) -> str:
            lowered = self.lowered(nki.Program(module), DEFAULT_PIPELINE)
            results = [lowered, *(_other_results(module, self.case.seed) if thorough else ())]
            for op in (op for result in results if result for op in result.walk()):
                op.attributes.pop(REMARKS_ATTRIBUTE, None)  # they name lines
            return "\n".join(print_module(result) if result else REFUSED for result in results)

        thorough = self.case.seed % 4 == 1
        erased = traced.module.clone()
        for op in erased.walk():
            op.location = UnknownLoc()
        want = outcome(traced.module)
        for how, module in ("erased", erased), ("parsed", parse_module(text)):
            if (got := outcome(module)) != want:
                raise Mismatch(f"with its locations {how}, {first_difference(want, got)}")

    def after(self, name: str, program: nki.Program, text: str, *, is_new: bool) -> None:
        if is_new:
            self.reads_back(name, text)
            if name in (ALLOCATE, DEFAULT_PIPELINE):
                with self.step(f"verifier after {name}"):
                    VerifyAllocationPass().apply(new_context(), program.module)
            self.gives_the_same(program)
        if name == DEFAULT_PIPELINE:
            self.at_the_end(program, text)

    def at_the_end(self, program: nki.Program, text: str) -> None:
        self.mark(_LOWERED_MARKS, text)
        self.tuned_agrees(DEFAULT_PIPELINE, program)
        with self.step("estimate"):
            seconds = program.estimate().seconds
            if not (isfinite(seconds) and seconds >= 0):
                raise Mismatch(f"the time is {seconds}")
        with self.step("checker after lowering"):
            if (found := self.undefined_data(program)) != self.undefined:
                raise Mismatch(f"{found} after lowering, and {self.undefined} before")
        if self.case.seed % 8 == 2:
            shortcut_agrees(self, program.module, DEFAULT_PIPELINE)
        with self.step("mutant"):
            self.mutant_is_caught_or_harmless(program)

    def mutant_is_caught_or_harmless(self, placed: nki.Program) -> None:
        if (module := mutant(placed, random.Random(self.case.seed))) is None:
            return
        if self.case.seed % 4 == 0:
            shortcut_agrees(self, module, "a mutation", faults=0)
        try:
            VerifyAllocationPass().apply(new_context(), module)
        except nki.KernelError as error:
            if error.findings[0].code != Code.CLOBBERED_TILE:
                raise
            self.outcome.events.add(CAUGHT)
            self.checker_explains(nki.Program(module))
        else:
            self.gives_the_same(nki.Program(module))
            self.outcome.events.add(HARMLESS)

    def undefined_data(self, program: nki.Program, *, has_data: bool = True) -> bool:
        """Whether the checker finds any in the outputs."""
        inputs = self.case.inputs()
        tensors = inputs if has_data else [nki.TensorSpec(x.shape, x.dtype) for x in inputs]
        findings = check_run(program._function(), [program._data(tensors)])
        return any(f.code in _UNDEFINED and f.severity == "error" for f in findings)

    def checker_is_right(self, traced: nki.Program, unrolled: nki.Program) -> None:
        self.undefined = self.undefined_data(traced)
        self.outcome.events.add(FLAGGED if self.undefined else CLEAN)
        if self.undefined_data(unrolled) != self.undefined:
            raise Mismatch("the findings change with folding")
        if not self.undefined:
            if self.undefined_data(traced, has_data=False):
                raise Mismatch("there is a finding only without data")
            # Unseeded random numbers follow fresh memory too, and are no fault.
            if not re.search(r"nki\.(rng|rand|dropout)", self.traced_text):
                with mock.patch.dict(os.environ, {FRESH_VARIABLE: "zeros"}):
                    self.gives_the_same(traced)

    def checker_explains(self, broken: nki.Program) -> None:
        if not self.undefined and not self.undefined_data(broken):
            self.gives_the_same(broken)

    def tuned_agrees(self, stage: str, program: nki.Program) -> None:
        if isinstance(self.case, RandomNest):  # its sums depend on their order
            return
        with self.step(f"tuned path after {stage}"):
            self.gives_the_same(program, reference=False)
