"""One random kernel under test: what it must give, and what the checks have found."""

from __future__ import annotations

import re
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import nki
import numpy as np
from xdsl.dialects.builtin import ModuleOp

from helpers import GARBAGE
from nki_dialect.diagnostics import Code
from nki_dialect.dialect import new_context
from nki_dialect.ir.text import parse_module, print_module
from nki_interpreter.checker import check_run
from nki_lowering.pipeline import parse_pipeline
from random_kernels.generator import RandomKernel

REFUSED = "schedule refused"


@dataclass(frozen=True)
class Failure:
    kind: str
    """The check, the stage and where it raised. It stays the same while a kernel is shrunk."""
    detail: str


@dataclass
class Outcome:
    seed: int
    events: set[str] = field(default_factory=set)
    tried: set[str] = field(default_factory=set)
    """The passes that had a chance to change it."""
    fired: set[str] = field(default_factory=set)
    """Those that did."""
    failures: list[Failure] = field(default_factory=list)


class Mismatch(Exception):
    """A check that ran to its end and did not hold."""


def results(program: nki.Program, case: RandomKernel, *, reference: bool) -> list[np.ndarray]:
    """What the kernel returns, and then its inputs as it leaves them."""
    inputs = case.inputs()
    with warnings.catch_warnings():  # undefined data must come out the same too
        warnings.filterwarnings("ignore", GARBAGE)
        returned = program.run(*inputs, reference=reference)
    if not isinstance(returned, list | tuple):
        returned = [] if returned is None else [returned]
    return [*returned, *inputs]


def same_bits(got: np.ndarray, want: np.ndarray) -> bool:
    return got.tobytes() == want.tobytes()


def _same_numbers(got: np.ndarray, want: np.ndarray) -> bool:
    """Sums are exact in any order, so the tuned path may differ only in a NaN or a zero's sign."""
    return np.array_equal(got.astype(np.float64), want.astype(np.float64), equal_nan=True)


def without_remarks(text: str) -> str:
    """A pass that only says why it left a loop alone has done nothing."""
    text = re.sub(r" \{nki\.remarks = .*\]\}$", "", text, flags=re.MULTILINE)
    return re.sub(r" attributes \{nki\.remarks = .*\]\}(?= \{$)", "", text, flags=re.MULTILINE)


def first_difference(want: str, got: str) -> str:
    pairs = zip_longest(want.splitlines(), got.splitlines(), fillvalue="")
    return "\nbecomes\n".join(next(pair for pair in pairs if pair[0] != pair[1]))


class Trial:
    def __init__(self, case: RandomKernel) -> None:
        self.case, self.outcome = case, Outcome(case.seed)
        self.want: Sequence[np.ndarray] = ()
        self.traced_text = ""

    def lowered(self, traced: nki.Program, name: str) -> ModuleOp | None:
        """The module after a pass, unless the kernel asks for a schedule that breaks it."""
        module = traced.module.clone()
        try:
            parse_pipeline(name).apply(new_context(), module)
        except nki.KernelError as error:
            if error.findings[0].code != Code.ILLEGAL_SCHEDULE:
                raise
            self.outcome.events.add(REFUSED)
            return None
        return module

    def faults(self, program: nki.Program) -> set[tuple[str, str]]:
        findings = check_run(program._function(), [program._data(self.case.inputs())])
        return {(finding.code, finding.severity) for finding in findings}

    def gives_the_same(self, program: nki.Program, *, reference: bool = True) -> None:
        got = results(program, self.case, reference=reference)
        agree = same_bits if reference else _same_numbers
        for position, (found, wanted) in enumerate(zip(got, self.want, strict=True)):
            same_type = (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            if not (same_type and agree(found, wanted)):
                raise Mismatch(f"array {position} should be\n{wanted}\nand is\n{found}")

    def reads_back(self, stage: str, text: str) -> None:
        with self.step(f"text after {stage}"):
            if (reread := print_module(parse_module(text))) != text:
                raise Mismatch(first_difference(text, reread))

    def mark(self, marks: dict[str, str], text: str) -> None:
        self.outcome.events.update(name for name, mark in marks.items() if re.search(mark, text))

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self.outcome.failures.append(Failure(f"{name}: mismatch", str(mismatch)))
        except nki.KernelError as error:
            self.outcome.failures.append(Failure(f"{name}: {error.findings[0].code}", str(error)))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{name}: {type(error).__name__} in {Path(frame.filename).stem}.{frame.name}"
            kind = re.sub(r"<random kernel \d+>\.", "", kind)
            self.outcome.failures.append(Failure(kind, traceback.format_exc(limit=-6)))
