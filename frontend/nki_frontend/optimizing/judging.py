"""Holds a candidate to account: it is exported, and only the source counts, traced afresh."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from nki_dialect.analysis.objections import objections_in
from nki_dialect.diagnostics import ERROR, Code, Finding, KernelError, RuleError
from nki_dialect.rulebook.releases import holding_to
from nki_dialect.tracer.recording.reporting import Collection, collecting
from nki_frontend.checking.check import launch_findings
from nki_frontend.exporting.exporter import Call, Export, Exporter, launch_of, without_data
from nki_frontend.exporting.verification import Compared, world_size
from nki_frontend.kernel import Kernel
from nki_frontend.optimizing.accuracy import Accuracy, Error
from nki_frontend.optimizing.nodes import Node
from nki_frontend.optimizing.scores import doubtful_seconds
from nki_frontend.optimizing.search import CLEAR_GAIN, is_clear_gain
from nki_frontend.program import Program
from nki_interpreter.timing import Estimate, RunTimeFacts
from nki_interpreter.timing.estimate import estimate
from nki_lowering.export import draft, legalised

_Fault = tuple[str, str | None]


class Verdict(NamedTuple):
    estimate: Estimate
    doubtful: tuple[float, ...]
    """The seconds by the variants of the model."""
    faults: frozenset[_Fault]
    """Those that need no run."""


class Judge:
    def __init__(
        self,
        exporter: Exporter,
        original: Program,
        call: Call,
        facts: RunTimeFacts,
        accuracy: Accuracy | None,
    ) -> None:
        self._exporter, self._original, self._call = exporter, original, call
        self._facts, self._accuracy = facts, accuracy
        self.before = estimate(original.lower()._function(), facts)
        """Of the original."""
        self.verdicts: dict[Node, Verdict] = {}

    def admit(self, root: Node) -> None:
        """Time the plain export, or raise what prevents it."""
        self.verdicts[root] = verdict = self._verdict(*self._retraced(root))
        root.confirmed = verdict.estimate.seconds

    def __call__(self, node: Node, anchor: Node) -> float | None:
        """The candidate's seconds, if it gains clearly and loses by no variant of the model."""
        program, faults = self._retraced(node)
        before, after = self.verdicts[anchor], self._verdict(program, faults)
        gains = is_clear_gain(before.estimate.seconds, after.estimate.seconds, self.before.seconds)
        pairs = zip(after.doubtful, before.doubtful, strict=True)
        holds = all(new <= old * (1 + CLEAR_GAIN / 2) for new, old in pairs)
        if not (gains and holds and after.faults <= before.faults):
            return None
        accuracy = None if _is_exact(node.path()[len(anchor.path()) :]) else self._accuracy
        if accuracy and not accuracy.allows(accuracy.error_of(program)):
            return None
        self.verdicts[node] = after
        return after.estimate.seconds

    def export(self, node: Node) -> tuple[Export, Error | None]:
        """The checked and compared source with its error. A new fault raises a `KernelError`."""
        exporter, options = self._exporter, self._exporter.options
        measuring = None
        if self._accuracy and not _is_exact(node.path()):
            exporter = measuring = _Measuring(exporter, self._accuracy, caveats(node))
        legal = legalised(node.module, options)
        export = exporter.finish(draft(legal, options), legal, self._original, self._call)
        if node.parent and export.findings:
            warned = (one for one in export.findings if one.severity != ERROR)
            if new := [one for one in warned if _fault(one) not in self._faults_before]:
                raise KernelError(*new)
        return export, measuring.error if measuring else None

    @cached_property
    def _faults_before(self) -> set[_Fault]:
        """Those of the original, warnings included."""
        if (kernel := self._exporter.original) is None:
            return set(map(_fault, self._original.check()))
        shapes = without_data(self._call)
        launches = [launch_of(kernel, shapes) for _ in range(world_size(self._original))]
        with holding_to(self._exporter.options.releases[0]):
            return set(map(_fault, launch_findings(launches)))

    def _retraced(self, node: Node) -> tuple[Program, frozenset[_Fault]]:
        options = self._exporter.options
        legal = legalised(node.module, options)
        _, kernel = self._exporter.write(draft(legal, options), legal)
        traced = Collection(also_warns=False, iteration=lambda _: ())
        with holding_to(options.releases[0]), collecting(traced):
            program = launch_of(kernel, without_data(self._call)).trace()
            findings = [*traced.findings, *objections_in(program._function())]
        return program, frozenset(map(_fault, findings))

    def _verdict(self, program: Program, faults: frozenset[_Fault]) -> Verdict:
        lowered = program.lower()
        timed = estimate(lowered._function(), self._facts)
        return Verdict(timed, doubtful_seconds(lowered._module, self._facts), faults)


class _Measuring(Exporter):
    """It measures the error, where an export would compare the bits."""

    def __init__(self, plain: Exporter, accuracy: Accuracy, caveats: Sequence[str]) -> None:
        super().__init__(plain.options, plain.original)
        self._accuracy, self._caveats = accuracy, caveats
        self.error: Error | None = None

    def heading(self, legal: ModuleOp) -> str:
        inexact = f"It is inexact, within a relative L2 error of {self._accuracy.l2:g}"
        sentence = ",\nbut ".join([inexact, *self._caveats])
        return f"{super().heading(legal)}\n\n{sentence}.\n"

    def compare(self, original: Program, exported: Kernel, call: Call) -> list[Compared]:
        with holding_to(self.options.release):
            self.error = self._accuracy.error_of(launch_of(exported, call).trace())
        if not self._accuracy.allows(self.error):
            message = f"its relative L2 error is {self.error.l2:.3g} on {self.error.inputs} inputs"
            raise RuleError(message, Code.INVALID_RESULT).at_op(original._function())
        return []


def caveats(end: Node) -> list[str]:
    kinds = dict.fromkeys(change.kind for node in end.path() for change in node.move)
    return [kind.CAVEAT for kind in kinds if kind.CAVEAT]


def _is_exact(path: Iterable[Node]) -> bool:
    return all(change.kind.EXACT for node in path for change in node.move)


def _fault(finding: Finding) -> _Fault:
    return finding.code, finding.rule
