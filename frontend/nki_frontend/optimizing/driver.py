"""One optimisation from start to end: the budget, the workers, the search and the last check."""

from __future__ import annotations

import functools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple, Never

from tqdm import tqdm
from xdsl.dialects.builtin import ModuleOp

from nki_dialect.analysis.aliasing import assumed_apart
from nki_dialect.diagnostics import KernelError
from nki_dialect.rulebook.releases import holding_to
from nki_dialect.verification import kernels
from nki_frontend.exporting.exporter import Call, Export, Exporter, launch_of
from nki_frontend.launch.tensors import is_tensor
from nki_frontend.launch.trees import leaves_of
from nki_frontend.optimizing.accuracy import Accuracy, Error
from nki_frontend.optimizing.judging import Judge, caveats
from nki_frontend.optimizing.moves import PREPARATION, transforms
from nki_frontend.optimizing.nodes import Node
from nki_frontend.optimizing.results import Optimized
from nki_frontend.optimizing.scores import Timing, timing_of
from nki_frontend.optimizing.search import CLEAR_GAIN, Budget, Search
from nki_frontend.optimizing.steps import steps_to
from nki_frontend.program import Program
from nki_frontend.tools.sweep.workers import Caller, NoAnswer, Workers
from nki_interpreter.timing import RunTimeFacts
from nki_interpreter.timing.explanation.words import duration

_INTERRUPTED = "Interrupted. Checking the best kernel so far; Ctrl-C again gives it up."
_SLOWER = "the original is faster than any export that was found, so keep it if you can run it"
_NEAR_THE_ROOFLINE = 1.2
_OPS_TIMED, _FEWEST, _MOST = 10_000, 50, 200
"""By default a search times candidates of so many ops in all, and their number is within these."""


@dataclass(frozen=True)
class Settings:
    """As for `nki.optimize`."""

    l2: float | None = None
    candidates: int | None = None
    seconds: float | None = None
    executor: Executor | None = None
    workers: int | None = None
    progress: bool | None = None

    @property
    def worker_count(self) -> int | None:
        return 0 if self.executor is None and self.workers is None else self.workers

    def misuse(self) -> str | None:
        for name, kind in ("l2", Real), ("seconds", Real), ("candidates", Integral):
            value = getattr(self, name)
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 <= value < math.inf):
                what = "a whole" if kind is Integral else "a finite"
                return f"`{name}` must be {what} number from 0, found {value!r}"
        if self.progress not in (None, True, False):
            return f"`progress` must be True, False or None, found {self.progress!r}"
        return Workers.misuse(self.executor, self.worker_count, None)


class _Outcome(NamedTuple):
    end: Node
    export: Export
    error: Error | None
    notes: list[str]


def optimize_program(
    exporter: Exporter, trace: Callable[[], Program], call: Call, settings: Settings
) -> Optimized:
    deadline = time.monotonic() + (math.inf if settings.seconds is None else settings.seconds)
    with _bar(settings.progress) as bar, holding_to(exporter.options.release):
        original, tensors = trace(), _tensors(exporter, call)
        with holding_to(exporter.options.releases[0]):
            root = Node(original.lower(PREPARATION)._module)
        accuracy = Accuracy(original, tensors, settings.l2) if settings.l2 else None
        judge = Judge(exporter, original, call, RunTimeFacts(), accuracy)
        judge.admit(root)
        before = judge.before

        usual = min(max(_OPS_TIMED // root.size, _FEWEST), _MOST)
        count = usual if settings.candidates is None else settings.candidates
        budget = Budget(
            count, deadline, _NEAR_THE_ROOFLINE * before.roofline_seconds, before.seconds
        )
        timer = _Timer(Workers(settings.executor, settings.worker_count, None))
        kinds, watch = transforms(exact=not accuracy), functools.partial(_show, bar)
        search = Search(root, kinds, timer, judge, budget, watch)
        bar.reset(count)
        try:
            bar.set_description("searching")
            with timer.workers:
                search.run()
            bar.set_description("checking")
            outcome, interrupted = _last_sound(judge, search.best), False
        except KeyboardInterrupt:
            bar.write(_INTERRUPTED, file=sys.stderr)
            outcome, interrupted = _last_sound(judge, search.best), True

    end, export, error, notes = outcome
    after = judge.verdicts[end].estimate
    if error is not None:
        notes.append(f"the relative L2 error is {error.l2:.2g} on {error.inputs} inputs")
        notes += caveats(end)
    if after.seconds > before.seconds * (1 + CLEAR_GAIN):
        notes.append(_SLOWER)
    notes = [*export.assumptions, *_apart(end.module), *notes, *_troubles(search, timer)]
    return Optimized(
        **vars(replace(export, assumptions=tuple(notes))),
        before=before,
        after=after,
        steps=tuple(steps_to(end)),
        original=original,
        error=None if error is None else error.l2,
        candidates=search.tried,
        interrupted=interrupted,
    )


def _troubles(search: Search, timer: _Timer) -> Iterator[str]:
    yield from (f"an error of ours cost a candidate, in {fault}" for fault in search.offers.faults)
    if timer.failure and not search.offers.faults:
        yield f"this process timed what workers could not: {timer.failure}"
    if search.is_out_of_time:
        yield "the time ran out, so another run may give another result"


def _tensors(exporter: Exporter, call: Call) -> list[object]:
    """In the order of the function's arguments."""
    if exporter.original is None:
        return list(filter(is_tensor, leaves_of(call)))
    return launch_of(exporter.original, call).given_tensors()


def _last_sound(judge: Judge, node: Node) -> _Outcome:
    """Steps are taken back, each with a note, until the comparison and the check pass."""
    notes: list[str] = []
    while node.parent is not None:
        try:
            return _Outcome(node, *judge.export(node), notes)
        except KernelError as error:
            notes.append(f"a step was taken back: {error.findings[0].message}")
            node = node.parent.last_confirmed()
    return _Outcome(node, *judge.export(node), notes)


def _apart(module: ModuleOp) -> Iterator[str]:
    (function,) = kernels(module)
    if apart := assumed_apart(function):
        yield f"it takes {apart}"


@dataclass
class _Timer:
    workers: Workers
    failure: str | None = None

    def __call__(self, modules: Sequence[ModuleOp]) -> Iterator[Timing | None]:
        programs = [Program._unverified(module, tuple) for module in modules]
        answers = dict(self.workers.map(_time_remotely, programs))
        for position, program in enumerate(programs):
            if isinstance(answer := answers[position], NoAnswer):  # it must not change the result
                self.failure, answer = answer.message, _time(program)
            yield answer


def _time_remotely(call: Caller, program: object) -> Timing | None:
    return call(_time, program)


def _time(program: Program) -> Timing | None:
    return timing_of(program._module, RunTimeFacts())


def _bar(progress: bool | None) -> tqdm[Never]:
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(desc="tracing", unit=" candidates", leave=False, disable=not progress)


def _show(bar: tqdm[Never], search: Search) -> None:
    times = (duration(node.confirmed or 0.0) for node in (search.root, search.best))
    bar.set_postfix_str(" -> ".join(times), refresh=False)
    bar.update(search.tried - bar.n)
