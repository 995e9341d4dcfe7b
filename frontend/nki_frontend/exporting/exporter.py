"""Writes a kernel as source, loads that, and holds it against the original."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_dialect.analysis.aliasing import declare_aliases
from nki_dialect.analysis.objections import objections_in
from nki_dialect.analysis.traversal import writers
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import ERROR, Code, Finding, Frame, KernelError, Note, call_stack
from nki_dialect.ir.signature import ObjectKind, nodes_of, signature_of
from nki_dialect.rulebook import forms
from nki_dialect.rulebook.releases import holding_to
from nki_dialect.tracer.recording.ranges import folding_static_loops
from nki_dialect.tracer.recording.reporting import Collection, collecting
from nki_frontend.checking.check import launch_findings
from nki_frontend.checking.findings import Findings, source_line
from nki_frontend.checking.review import review
from nki_frontend.exporting.comments import Comments
from nki_frontend.exporting.loading import load
from nki_frontend.exporting.objects import assert_objects
from nki_frontend.exporting.verification import Compared, compare, findings_with_data, world_size
from nki_frontend.kernel import Kernel
from nki_frontend.launch.launch import Launch
from nki_frontend.launch.tensors import TensorSpec, is_tensor, memory_of
from nki_frontend.launch.trees import map_leaves
from nki_frontend.program import Program
from nki_interpreter.arguments import overlapping_pairs
from nki_lowering.export import (
    Commentary,
    ExportOptions,
    core_count,
    draft,
    heading,
    legalised,
    render,
)
from nki_lowering.export.layout import origins

Call = tuple[Sequence[object], Mapping[str, object]]

_FOREIGN = {forms.REMOVED.id, forms.TOO_NEW.id, forms.EXTENSION.id}
"""The rules against what a release does not have. The original's breach of one is no excuse."""


@dataclass(frozen=True)
class Export:
    source: str
    kernel: Kernel
    """The source, loaded for the original's chip and with its own launch grid."""
    compared: tuple[Compared, ...]
    """The runs in which it gave the original's bits."""
    findings: Findings
    """Those of a check of the source, as far as they need no data."""
    assumptions: tuple[str, ...] = ("it asserts the given shapes, dtypes and other arguments",)
    is_general: bool = False
    """Whether it also takes other shapes."""
    unasserted: tuple[str, ...] = ()
    """The parameters that held an object, of which IR text keeps only the class."""

    @property
    def report(self) -> str:
        """What was compared, what the source asserts, and what a check says of it."""
        lines = [f"compared: {one}" for one in self.compared]
        lines += [f"note: {assumption}" for assumption in self.assumptions]
        lines += [
            f"note: it does what the given `{name}` did, whichever object is passed there"
            for name in self.unasserted
        ]
        return "\n".join(lines + list(map(str, self.findings)))


class Exporter:
    def __init__(self, options: ExportOptions, original: Kernel | None = None) -> None:
        self.options, self.original = options, original

    def export_program(self, program: Program, call: Call) -> Export:
        """Any program of the original kernel, such as a transformed one, at its own shapes."""
        legal = legalised(program._module, self.options)
        return self.finish(draft(legal, self.options), legal, program, call)

    def trace(self, call: Call) -> Program:
        """The original's program, unless the vendor's compiler would read its Python otherwise."""
        assert self.original is not None
        traced = Collection(also_warns=False, iteration=lambda _: ())
        with holding_to(self.options.release), folding_static_loops(), collecting(traced):
            program = _trace_with_aliases(launch_of(self.original, call))
        faults = [
            replace(finding, severity=ERROR)
            for finding in traced.findings
            if finding.code == Code.LOOP_COUNTER
        ]
        if faults:
            raise KernelError(*faults)
        if any(finding.severity == ERROR for finding in traced.findings):
            with holding_to(self.options.release):  # a plain trace raises those that stop a run
                return _trace_with_aliases(launch_of(self.original, call))
        return program

    def heading(self, legal: ModuleOp) -> str:
        return heading(legal, self.options)

    def write(self, tree: ast.Module, legal: ModuleOp) -> tuple[str, Kernel]:
        """The source of a draft, which is used up, and its kernel."""
        commentary = Commentary(self.heading(legal))
        if self.original is not None:
            function = inspect.unwrap(self.original)
            file = getattr(getattr(function, "__code__", None), "co_filename", "")
            docstring = function.__doc__ if inspect.isroutine(function) else None
            _annotate(tree, getattr(function, "__annotations__", {}))
            commentary = replace(commentary, docstring=docstring, comments=Comments(file))
        source = render(tree, commentary)
        return source, load(source, target_of(legal).name, core_count(legal))

    def finish(self, tree: ast.Module, legal: ModuleOp, original: Program, call: Call) -> Export:
        """Write a draft, check it, and compare it with the original's program for the call."""
        if self.original is not None:
            assert_objects(tree, original._function(), self.original._contract.signature, call)
        source, kernel = self.write(tree, legal)
        try:
            findings = self._check(kernel, original, call)
            compared = self.compare(original, kernel, call)
        except KernelError as error:
            places = origins(tree, source), call_stack(original._function())
            located = (_in_original(one, kernel, *places) for one in error.findings)
            raise type(error)(*located) from None
        unasserted = () if self.original else _opaque_parameters(original)
        return Export(source, kernel, tuple(compared), findings, unasserted=unasserted)

    def compare(self, original: Program, exported: Kernel, call: Call) -> list[Compared]:
        launch = launch_of(exported, call)
        with holding_to(self.options.release):
            return compare(original, launch.trace(), launch.given_tensors())

    def _check(self, exported: Kernel, original: Program, call: Call) -> Findings:
        """The oldest release has the least, and the newest has removed the most."""
        shapes = without_data(call)
        oldest, newest = self.options.releases[0], self.options.releases[-1]
        with holding_to(oldest):
            found = launch_findings(
                [launch_of(exported, shapes) for _ in range(world_size(original))]
            )
        if newest is not oldest:
            traced = Collection(also_warns=False, iteration=lambda _: ())
            with holding_to(newest), collecting(traced):
                found += objections_in(launch_of(exported, shapes).trace()._function())
            found += traced.findings
        findings = review(found, frozenset(), silences=False)
        errors = [one for one in findings if one.severity == ERROR or one.rule in _FOREIGN]
        theirs = self._faults_of(original, shapes) if errors else []
        if new := _not_among(errors, theirs):
            given = launch_of(exported, call).given_tensors()
            new = _not_among(new, findings_with_data(original, given))
        if new:
            raise KernelError(*(replace(finding, severity=ERROR) for finding in new))
        return findings

    def _faults_of(self, original: Program, shapes: Call) -> list[Finding]:
        if self.original is None:
            return original.check()
        launches = [launch_of(self.original, shapes) for _ in range(world_size(original))]
        with holding_to(self.options.releases[0]):
            return launch_findings(launches)


def _not_among(ours: Iterable[Finding], theirs: Iterable[Finding]) -> list[Finding]:
    inherited = {(one.code, one.rule) for one in theirs if one.rule not in _FOREIGN}
    return [one for one in ours if (one.code, one.rule) not in inherited]


def launch_of(kernel: Kernel, call: Call) -> Launch:
    return kernel._launch(tuple(call[0]), dict(call[1]))


def _trace_with_aliases(launch: Launch) -> Program:
    """No pass may then take a written argument to be apart from one that it overlaps."""
    function = (program := launch.trace())._function()
    pairs = overlapping_pairs([list(map(memory_of, launch.given_tensors()))])
    declare_aliases(function, [p for p in pairs if any(writers(function.args[at]) for at in p)])
    return program


def _annotate(tree: ast.Module, annotations: Mapping[str, object]) -> None:
    """Keep the annotations that need no import."""
    kernel = tree.body[-1]
    assert isinstance(kernel, ast.FunctionDef)
    for parameter in kernel.args.args:
        for kind in (bool, float, int, str):
            written = annotations.get(parameter.arg)
            if written is kind or (isinstance(written, str) and written == kind.__name__):
                parameter.annotation = ast.Name(kind.__name__, ast.Load())


def _opaque_parameters(program: Program) -> tuple[str, ...]:
    return tuple(
        parameter.name
        for parameter in signature_of(program._function()).parameters
        if parameter.given
        if ObjectKind.OBJECT in (getattr(node, "kind", None) for node in nodes_of(parameter.given))
    )


def without_data(call: Call) -> Call:
    def shape(_: str, leaf: Any) -> object:
        return TensorSpec(tuple(leaf.shape), leaf.dtype) if is_tensor(leaf) else leaf

    shapes: Call = map_leaves(call, shape)
    return shapes


def _in_original(
    finding: Finding,
    exported: Kernel,
    lines: Mapping[int, Sequence[Frame]],
    definition: Sequence[Frame],
) -> Finding:
    """A fault of source that is never written stands at the line which that source came from."""
    if finding.file != exported.__wrapped__.__code__.co_filename:
        return finding
    file, line, column = (lines.get(finding.line) or definition)[0]
    text = source_line(finding.file, finding.line).strip()
    notes = (Note(file, line, f"it was exported as `{text}`"),)
    message = f"the exported source would be wrong: {finding.message}"
    return replace(finding, file=file, line=line, column=column, message=message, notes=notes)
