"""Exports a kernel for as many inputs as possible, and compares it at some of the others."""

from __future__ import annotations

import ast
import contextlib
import copy
import io
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from nki_dialect.diagnostics import KernelError
from nki_dialect.ir.optimizations import Optimization, disable
from nki_dialect.verification import kernels
from nki_frontend.exporting.exporter import Export, Exporter
from nki_frontend.exporting.generalising import Arguments, Generalised, generalise
from nki_frontend.exporting.verification import Compared, compare
from nki_frontend.exporting.versioning import versioned
from nki_frontend.kernel import Kernel
from nki_frontend.launch.tensors import is_tensor, type_of
from nki_frontend.launch.trees import leaves_of
from nki_frontend.program import Program
from nki_lowering.export import draft, legalised
from nki_lowering.transforms.middle_end import has_middle_end

_OTHER_INPUTS = 2
_KEPT_TRACES = 8
_TOLERATED_SLOWDOWN = 1.05
_REWRITTEN = (
    "it rewrites loops for these shapes, as the classic compiler would; with "
    "`skip_middle_end_transformations` on the kernel it is slower, but may take other shapes"
)


def export_in_general(
    exporter: Exporter, kernel: Kernel, program: Program, call: Arguments
) -> Export:
    drafts = _Drafts(exporter, kernel, program, call)
    with _quietly():
        general = _most_general(drafts)
    made = exporter.finish(general.tree, drafts.legal, program, call)
    with _quietly():
        runs = (drafts.compare_at(made.kernel, other) for other in general.others)
        others = tuple(itertools.chain(*itertools.islice(filter(None, runs), _OTHER_INPUTS)))
    return replace(
        made,
        compared=made.compared + others,
        assumptions=tuple(general.notes),
        is_general=general.is_general,
    )


def _most_general(drafts: _Drafts) -> Generalised:
    """Our middle end's rewrites follow the sizes, so they are taken only where they pay."""
    plain = drafts.without_middle_end()
    is_as_fast = ast.dump(plain.tree) == ast.dump(drafts.tree) or not drafts.is_slower(plain.tree)
    chosen = plain if is_as_fast else drafts
    general = chosen.generalised()
    if general.lost_a_tail and chosen.has_met_slower:
        other = drafts.without_middle_end(at_any_speed=True).generalised()
        if other.is_general and not other.lost_a_tail and (both := versioned(general, other)):
            return both
    if is_as_fast or general.is_general:
        return general
    return replace(general, notes=[*general.notes, _REWRITTEN])


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide what a kernel prints and warns of at inputs that the user never gave."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield


class _Drafts:
    def __init__(
        self, exporter: Exporter, kernel: Kernel, program: Program, call: Arguments
    ) -> None:
        self._exporter, self._kernel, self._call = exporter, kernel, call
        self._module, self._has_middle_end = program._module, True
        self._loaded: dict[str, Kernel] = {}
        self._programs: dict[str, Program] = {}
        self._estimates: dict[Kernel, float] = {}
        self.has_met_slower = False
        """Whether a form was passed over for its speed, which may take more sizes."""
        self.legal = self._legalised(program._module)
        self.tree = draft(self.legal, exporter.options)
        self._fastest: ast.Module | None = self.tree

    def without_middle_end(self, *, at_any_speed: bool = False) -> _Drafts:
        plain = copy.copy(self)
        plain._has_middle_end = False
        if any(map(has_middle_end, kernels(self._module))):
            plain.tree = draft(plain._legalised(self._module), self._exporter.options)
        plain._fastest = None if at_any_speed else self._fastest
        return plain

    def generalised(self) -> Generalised:
        return generalise(self._kernel, self._call, self.tree, self)

    def _legalised(self, module: ModuleOp, *, is_plain: bool = False) -> ModuleOp:
        if is_plain or not self._has_middle_end:
            for function in kernels(module := module.clone()):
                disable(function, [Optimization.MIDDLE_END])
        return legalised(module, self._exporter.options)

    def _traced(self, call: Arguments) -> Program:
        """A sample that is run has mostly just been drafted."""
        leaves = leaves_of(call)
        key = repr([type_of("", leaf) if is_tensor(leaf) else leaf for leaf in leaves])
        if key not in self._programs:
            if len(self._programs) == _KEPT_TRACES:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = self._exporter.trace(call)
        return self._programs[key]

    def is_rewritten(self, call: Arguments) -> bool:
        if not self._has_middle_end:
            return False
        module = self._traced(call)._module
        ours, plain = (self._legalised(module, is_plain=flag) for flag in (False, True))
        options = self._exporter.options
        return ast.dump(draft(ours, options)) != ast.dump(draft(plain, options))

    def draft_at(self, call: Arguments) -> ast.Module:
        return draft(self._legalised(self._traced(call)._module), self._exporter.options)

    def _load(self, tree: ast.Module) -> Kernel:
        if (key := ast.dump(tree)) not in self._loaded:
            self._loaded[key] = self._exporter.write(copy.deepcopy(tree), self.legal)[1]
        return self._loaded[key]

    def compare_at(self, exported: Kernel, call: Arguments) -> list[Compared]:
        """Nothing if the original cannot run, as where its indices fall out of bounds."""
        original = self._traced(call)
        try:
            return self._exporter.compare(original, exported, call)
        except KernelError:
            tensors = self._kernel._launch(tuple(call[0]), dict(call[1])).given_tensors()
            try:
                compare(original, original, tensors)
            except KernelError:
                return []
            raise

    def agrees(self, tree: ast.Module, call: Arguments) -> bool | None:
        try:
            return bool(self.compare_at(self._load(tree), call)) or None
        except (KernelError, ArithmeticError, LookupError, NameError, TypeError, ValueError):
            return False

    def _seconds(self, tree: ast.Module) -> float:
        if (kernel := self._load(tree)) not in self._estimates:
            args, kwargs = self._call
            try:
                self._estimates[kernel] = kernel.trace(*args, **kwargs).lower().estimate().seconds
            except KernelError:
                self._estimates[kernel] = float("inf")
        return self._estimates[kernel]

    def is_slower(self, tree: ast.Module) -> bool:
        if self._fastest is None:
            return False
        is_slower = self._seconds(tree) > _TOLERATED_SLOWDOWN * self._seconds(self._fastest)
        self.has_met_slower |= is_slower
        return is_slower
