"""A trace that skips iterations is the same as one that runs them all."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import nki

from nki_dialect.tracer.skipping.attempt import LOG, without_skipping
from nki_frontend.checking.check import launch_findings
from nki_frontend.checking.review import review
from random_kernels.generator import RandomKernel
from random_kernels.trial import Mismatch, Outcome, Trial, first_difference

SKIPPED, CUT_SHORT, ABANDONED = "iterations skipped", "span of one iteration", "skipping abandoned"


@contextmanager
def skipping_events() -> Iterator[set[str]]:
    events: set[str] = set()

    def note(record: logging.LogRecord) -> bool:
        is_a_span = record.msg.startswith("span")
        events.add((SKIPPED if record.args[0] > 1 else CUT_SHORT) if is_a_span else ABANDONED)
        return False

    level = LOG.level
    LOG.setLevel(logging.DEBUG)
    LOG.addFilter(note)
    try:
        yield events
    finally:
        LOG.removeFilter(note)
        LOG.setLevel(level)


def _program(case: RandomKernel) -> str:
    return str(case.kernel.trace(*case.inputs()))


def _findings(case: RandomKernel) -> str:
    launch = case.kernel._launch(tuple(case.inputs()), {})
    return "\n".join(map(repr, review(launch_findings([launch], runs=False), frozenset())))


def _all_that_shows(view: Callable[[RandomKernel], str], case: RandomKernel) -> str:
    case = replace(case)  # with a module of its own
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            text = view(case)
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
    module = case.kernel.__wrapped__.__globals__
    effects = [repr(module.get(name)) for name in ("LOG", "SIZES", "CURSOR")]
    effects.append(repr(getattr(module.get("shifted"), "latest", None)))
    return "\n".join([text, *effects, *(str(warning.message) for warning in warned)])


def traced_both_ways(trial: Trial) -> nki.Program:
    """The program of a legal kernel."""
    with skipping_events() as events:
        traced = trial.case.trace()
    trial.outcome.events |= events
    with trial.step("skipping"), without_skipping():
        if SKIPPED in events and (want := str(trial.case.trace())) != str(traced):
            raise Mismatch(first_difference(want, str(traced)))
    return traced


def check_skipping(case: RandomKernel) -> Outcome:
    """For any kernel: with its errors, its warnings, its effects and what tracing finds in it."""
    trial = Trial(case)
    for view in (_program, _findings):
        with trial.step(f"skipping, in the {view.__name__.strip('_')}"):
            with without_skipping():
                want = _all_that_shows(view, trial.case)
            with skipping_events() as events:
                got = _all_that_shows(view, trial.case)
            trial.outcome.events |= events
            if got != want:
                raise Mismatch(first_difference(want, got))
    return trial.outcome
