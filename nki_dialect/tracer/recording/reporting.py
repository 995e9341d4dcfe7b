"""Where tracing's warnings and errors go: to Python's, or to a check that collects them all."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from nki_dialect.diagnostics import (
    WARNING,
    Code,
    Finding,
    Frame,
    Iteration,
    KernelError,
    KernelWarning,
)
from nki_dialect.rulebook.rule import Rule
from nki_dialect.tracer.recording.sites import Site, current_stack
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Abandoned


@dataclass
class Collection:
    also_warns: bool
    """Whether the trace also serves a run, whose warnings must then be given as usual."""
    iteration: Callable[[bool], tuple[Iteration, ...]]
    """The current one. It is told whether the call has been recorded yet."""
    findings: list[Finding] = field(default_factory=list)
    excused_starts: set[Frame] = field(default_factory=set)
    objected: set[tuple[str, Site]] = field(default_factory=set)
    """The objections that have been judged at a site, by their messages."""
    is_incomplete: bool = False
    """Whether an instruction was left out, so that a run would blame what follows it."""
    has_stand_ins: bool = False
    """Whether a result was made up, so that Python's own errors may be no fault of the kernel."""


COLLECTED: ContextVar[Collection | None] = ContextVar("nki_findings", default=None)


@contextmanager
def collecting(collection: Collection | None) -> Iterator[None]:
    """With None, errors are raised again, for code that tries one form and then another."""
    token = COLLECTED.set(collection)
    try:
        yield
    finally:
        COLLECTED.reset(token)


@contextmanager
def surviving() -> Iterator[None]:
    """A block with an error that tracing can go on from, if it is for a check."""
    try:
        yield
    except KernelError as error:
        survive(error)


def survive(error: KernelError) -> None:
    if (collection := COLLECTED.get()) is None:
        raise error
    _report_each_iteration()
    for finding in error.findings:
        where = collection.iteration(finding.code != Code.OUT_OF_BOUNDS)
        collection.findings.append(replace(finding, iteration=where))


def excuse_start_partition() -> None:
    """For a classic form that the vendor's compiler is free to lower in some legal way."""
    if (collection := COLLECTED.get()) is not None:
        collection.excused_starts.update(current_stack()[:1])


def _report_each_iteration() -> None:
    if IS_TENTATIVE.get():
        raise Abandoned("there is a fault to report")


def _warn(finding: Finding) -> None:
    _report_each_iteration()
    if (collection := COLLECTED.get()) is not None:
        collection.findings.append(finding)
    if collection is None or collection.also_warns:
        warnings.warn_explicit(finding.message, KernelWarning, finding.file, finding.line)


def warn_at(stack: Sequence[Frame], code: Code, message: str) -> None:
    """A warning that a plain run gives too."""
    _warn(Finding.at(stack, code, WARNING, message))


def warn_of(rule: Rule, message: str) -> None:
    _warn(rule.finding(current_stack(), message))


def warn_here(message: str) -> None:
    warn_at(current_stack(), Code.UNSUPPORTED_FORM, message)
