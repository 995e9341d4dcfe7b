"""Where tracing's warnings and errors go: to Python's, or to a check that collects them all."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from nki_dialect.diagnostics import WARNING, Code, Finding, Frame, KernelError, KernelWarning, Note
from nki_dialect.tracer.sites import current_stack

COLLECTED: ContextVar[list[Finding] | None] = ContextVar("nki_findings", default=None)


@contextmanager
def collecting(findings: list[Finding] | None) -> Iterator[None]:
    """With None, errors are raised again, for code that tries one form and then another."""
    token = COLLECTED.set(findings)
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
    if (findings := COLLECTED.get()) is None:
        raise error
    findings += error.findings


def advise(stack: Sequence[Frame], code: Code, message: str, notes: Sequence[Note] = ()) -> bool:
    """Give a check a warning. Says whether one is collecting."""
    if (findings := COLLECTED.get()) is not None:
        findings.append(Finding.at(stack, code, WARNING, message, notes))
    return findings is not None


def warn_at(stack: Sequence[Frame], code: Code, message: str) -> None:
    """A warning that a plain run gives too."""
    if not advise(stack, code, message):
        finding = Finding.at(stack, code, WARNING, message)
        warnings.warn_explicit(message, KernelWarning, finding.file, finding.line)


def warn_here(message: str) -> None:
    warn_at(current_stack(), Code.UNSUPPORTED_FORM, message)
