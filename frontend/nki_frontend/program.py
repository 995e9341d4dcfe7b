"""A traced kernel: IR that can be printed, lowered, measured and run."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError

from nki_dialect.analysis.aliasing import (
    Pair,
    broken_assumptions,
    check_assumptions,
    declare_aliases,
)
from nki_dialect.analysis.size import check_size
from nki_dialect.analysis.usage import MemoryUse, memory_use
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import Code, Finding, KernelError, KernelWarning, RuleError
from nki_dialect.dialect import new_context
from nki_dialect.ir.markers import REORDERED
from nki_dialect.ir.optimizations import Optimization, disable
from nki_dialect.ir.signature import signature_of
from nki_dialect.ir.text import located_parse_error, parse_module, print_module
from nki_dialect.ir.types import tensor_type
from nki_dialect.remarks import Remark, remarks
from nki_dialect.rulebook.releases import release_called
from nki_dialect.support.files import replacing
from nki_dialect.support.garbage_collection import collector_paused
from nki_dialect.support.progress import begin_phase
from nki_dialect.support.xdsl_internals import walk
from nki_dialect.verification import kernels, verify
from nki_frontend.checking.findings import Findings
from nki_frontend.checking.pipelining import slower_pipelines
from nki_frontend.checking.placement import placement_findings
from nki_frontend.checking.review import known_codes, review
from nki_frontend.launch.compiler_flags import disabled_by
from nki_frontend.launch.frameworks import announce_write, is_jax, is_torch, to_torch
from nki_frontend.launch.signatures import build_result
from nki_frontend.launch.tensors import (
    TensorSpec,
    as_array,
    as_written_array,
    check_has_data,
    data_of,
    is_tensor,
)
from nki_frontend.optimizing.advice import FirstSteps
from nki_frontend.tools.report import notebook_html, report_html, write_perfetto
from nki_interpreter.arguments import (
    argument_name,
    check_arguments,
    check_count,
    check_overlaps,
    overlapping_pairs,
)
from nki_interpreter.checker import check_run
from nki_interpreter.executable import Executable, warn_of
from nki_interpreter.full_precision import PRECISION_VARIABLE, FullPrecision, widens_floats
from nki_interpreter.memory import Array
from nki_interpreter.stepping.dumps import Dump, dump
from nki_interpreter.stepping.trips import observe
from nki_interpreter.timing import Estimate, RunTimeFacts, estimate
from nki_lowering.export import ExportOptions, to_python
from nki_lowering.pipeline import Passes, parse_pipeline

UNTIMED_PASSES = "nki-transform,nki-multi-buffer{automatic=false},nki-spill,nki-allocate"
"""The middle end, the engines and spare rings change no result, so only a timed launch has them."""

Packaging = Callable[[Sequence[Array]], Any]


def _packaging_of(module: ModuleOp) -> Packaging:
    """A module of several kernels cannot run."""
    functions = kernels(module)
    return partial(build_result, signature_of(functions[0]).result) if functions else tuple


class _Origin(NamedTuple):
    """How a lowered program was made."""

    source: Program
    edits: int
    passes: Passes

    def lower(self, source: Program) -> Program:
        return source._lowered(self.passes)


class Program:
    """A module of one kernel. Make one with `kernel.trace`, `Program.parse` or `Program.load`."""

    def __init__(self, module: ModuleOp) -> None:
        verify(module)
        self._hold(module, _packaging_of(module))
        self._edits += 1  # the caller holds it too

    def _hold(self, module: ModuleOp, packaging: Packaging) -> None:
        self._module, self._packaging = module, packaging
        self._executables: dict[type[Executable], Executable] = {}
        self._warned: dict[Any, Any] = {}
        self._edits = 0
        """How often the module has been handed out, and so perhaps changed."""
        self._origin: _Origin | None = None
        self._variants: dict[frozenset[Pair], Program] = {}

    def __getstate__(self) -> tuple[str, Packaging]:
        return print_module(self._module, locations=True), self._packaging

    def __setstate__(self, state: tuple[str, Packaging]) -> None:
        with collector_paused():
            self._hold(parse_module(state[0], "<pickle>"), state[1])

    @classmethod
    def _unverified(cls, module: ModuleOp, packaging: Packaging) -> Program:
        """For the tracer, which has checked each op as it was recorded."""
        program = cls.__new__(cls)
        program._hold(module, packaging)
        return program

    @classmethod
    def parse(cls, text: str | bytes, name: str = "<string>") -> Program:
        """Read and verify IR text. Errors call it `name`."""
        try:
            with collector_paused():
                program = cls(parse_module(text, name))
        except ParseError as error:
            raise located_parse_error(error) from None
        program._edits = 0
        return program

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Program:
        return cls.parse(Path(path).read_bytes(), os.fspath(path))

    @property
    def module(self) -> ModuleOp:
        """The xDSL module. Since the caller may change it, the next run starts afresh."""
        self._executables.clear()
        self._edits, self._origin, self._variants = self._edits + 1, None, {}
        return self._module

    def __str__(self) -> str:
        return print_module(self._module)

    def __repr__(self) -> str:
        names = ", ".join(function.sym_name.data for function in kernels(self._module))
        return f"<Program {names} for {target_of(self._module).name}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text, with source locations."""
        with replacing(Path(path)) as file:
            file.write(print_module(self._module, locations=True).encode())

    def to_python(self, *, release: str | None = None, placed: bool = False) -> str:
        """Source in the vendor's API, for these shapes. Unlike `nki.export`, it runs nothing."""
        return to_python(self._module, ExportOptions(release_called(release), placed))

    def lower(self, passes: Passes = "nki-lower") -> Program:
        """A new program, after passes: the text that `nki-opt -p` takes, objects, or a list."""
        with collector_paused():
            lowered = self._clone()._lowered(passes)
        lowered._origin = _Origin(self, self._edits, passes)
        return lowered

    def _clone(self) -> Program:
        clone = Program._unverified(self._module.clone(), self._packaging)
        clone._edits = self._edits
        return clone

    def _with_aliases(self, pairs: Collection[Pair]) -> Program:
        """A new program that knows of these overlaps, lowered anew if its source is at hand."""
        if (origin := self._origin) and origin.source._edits == origin.edits:
            return origin.lower(origin.source._with_aliases(pairs))
        check_assumptions(self._function(), pairs)
        program = self._clone()
        declare_aliases(program._function(), pairs)
        return program

    def _without(self, optimizations: Collection[Optimization]) -> Program:
        """A new program with these switched off, lowered anew if its source is at hand."""
        if (origin := self._origin) and origin.source._edits == origin.edits:
            return origin.lower(origin.source._without(optimizations))
        if Optimization.ROTATION in optimizations and REORDERED in self._module.attributes:
            raise ValueError("a flag that steers lowering must be given before it")
        program = self._clone()
        disable(program._function(), optimizations)
        return program

    def _suited_to(self, ranks: Sequence[Sequence[Array | None]]) -> Program:
        """This program, unless a pass has assumed that arguments are apart which are not."""
        function = self._function()
        if not function.arg_attrs:
            return self
        if not broken_assumptions(function, pairs := overlapping_pairs(ranks)):
            return self
        if pairs not in self._variants:
            with collector_paused():
                self._variants[pairs] = self._with_aliases(pairs)
        return self._variants[pairs]

    def _lowered(self, passes: Passes = "nki-lower") -> Program:
        """`lower` in place, for a program that nothing else holds."""
        pipeline = parse_pipeline(passes)
        begin_phase("lowering")
        with collector_paused():
            sound = self._sound_ops() if passes in ("nki-lower", UNTIMED_PASSES) else ()
            pipeline.apply(new_context(), self._module)
            verify(self._module, sound)
        return Program._unverified(self._module, self._packaging)

    def _sound_ops(self) -> set[Operation]:
        """Those that were checked when they were made. Our own passes keep them legal."""
        plain = (op for op in walk(self._module) if not op.regions)
        return set() if self._edits else {self._module, *plain}

    def run(self, *tensors: object, reference: bool = False) -> Any:
        """Run on the tensor arguments, in order. Inputs that the kernel writes are updated.

        `reference=True` takes the slow path that interprets one op at a time. Either path gives a
        `KernelWarning` where undefined or clobbered bytes reach an output.
        """
        return self.run_ranks([tensors], reference=reference)[0]

    def run_ranks(self, ranks: Sequence[Sequence[object]], *, reference: bool = False) -> list[Any]:
        """`run` on the tensors of each rank, together, so that collectives can take place."""
        if any(map(is_jax, itertools.chain(*ranks))):
            from nki_frontend.graphs import jax_callback

            on_host = partial(self._results, reference=reference)
            results = jax_callback.run(self._function(), ranks, on_host)
        else:
            results = self._results(ranks, reference)
            if any(map(is_torch, itertools.chain(*ranks))):
                results = [list(map(to_torch, outputs)) for outputs in results]
        return list(map(self._packaging, results))

    def _results(self, ranks: Sequence[Sequence[object]], reference: bool) -> list[list[Array]]:
        written = self._executable().written
        arrays = [self._arrays(tensors, written) for tensors in ranks]
        executable = self._suited_to(arrays)._executable()
        with collector_paused():
            try:
                results, findings = executable.run(arrays, reference=reference)
            finally:
                for tensors in ranks:
                    for tensor in filter(is_torch, itertools.compress(tensors, written)):
                        announce_write(tensor)
        self._warn(findings)
        return results

    def _arrays(self, tensors: Sequence[object], written: Sequence[bool]) -> list[Array]:
        function = self._function()
        check_count(function, tensors)
        try:
            return [
                (as_written_array if is_written else as_array)(argument_name(function, at), tensor)
                for at, (tensor, is_written) in enumerate(zip(tensors, written, strict=True))
            ]
        except RuleError as error:
            raise error.at_op(function) from None

    def _warn(self, findings: Iterable[Finding]) -> None:
        for finding in review(findings, frozenset()):
            warn_of(finding, self._warned)

    def check(self, *tensors: object, ignore: Iterable[str] | str = ()) -> Findings:
        """The faults of a run on the tensor arguments, as `nki.check` gives them.

        A tensor may be only a shape and a dtype. Without any, all are taken to be so.
        """
        ignored = known_codes(ignore)
        if not tensors:
            kinds = map(tensor_type, self._function().args)
            tensors = tuple(TensorSpec(kind.shape, kind.dtype) for kind in kinds)
        return review(self._findings([tensors]), ignored)

    def _findings(
        self, ranks: Sequence[Sequence[object]], errors: Collection[str] = ()
    ) -> list[Finding]:
        """`errors` are the codes of those that tracing went on from."""
        if widens_floats():
            message = f"a check is of the chip's own formats, whatever {PRECISION_VARIABLE} says"
            warnings.warn(message, KernelWarning, stacklevel=2)
        arrays = list(map(self._data, ranks))
        try:
            check_size(function := self._suited_to(arrays)._function())
        except KernelError as error:
            return error.findings
        with collector_paused():
            placing = placement_findings(self._module) if not errors else []
            return placing + check_run(function, arrays, Code.OUT_OF_BOUNDS in errors)

    def dump(self, *tensors: object, line: int, file: str | None = None) -> list[Dump]:
        """Every tensor that a source line writes in a run, each time that it does."""
        arrays = [array for array in self._data(tensors, needs_all=True) if array is not None]
        executable = self._suited_to([arrays])._executable()
        check_overlaps(executable.function, [arrays], executable.written)
        if isinstance(executable, FullPrecision):
            arrays = executable.widened(arrays)
            self._warn(executable.exceptions)
        return dump(executable.function, arrays, line, file)

    def _data(self, tensors: Sequence[object], needs_all: bool = False) -> list[Array | None]:
        """The arrays of the tensor arguments, once their types have been checked."""
        function = self._function()
        try:
            for position, tensor in enumerate(tensors):
                if needs_all or not is_tensor(tensor):
                    check_has_data(position, tensor)
            arrays = list(itertools.starmap(data_of, enumerate(tensors)))
        except RuleError as error:
            raise error.at_op(function) from None
        pairs = zip(tensors, arrays, strict=True)
        check_arguments(function, [tensor if array is None else array for tensor, array in pairs])
        return arrays

    def memory(self) -> MemoryUse:
        """How much of the chip the tiles take. They must have been placed."""
        return memory_use(self._function())

    def remarks(self) -> list[Remark]:
        """What the passes have to say, such as why they left a loop alone."""
        said = remarks(self._module)
        if (origin := self._origin) is None or origin.source._edits != origin.edits:
            return said

        def seconds_of(module: ModuleOp) -> float:
            return origin.lower(Program._unverified(module, self._packaging)).estimate().seconds

        return said + slower_pipelines(origin.source._module, seconds_of)

    def estimate(
        self,
        *,
        scalars: int | Mapping[int, int] | None = None,
        trips: int | Mapping[int, int] | None = None,
        taken: bool | Mapping[int, bool] | None = None,
        inputs: Sequence[object] | None = None,
        compiler_flags: str = "",
    ) -> Estimate:
        """How long the program takes on its target, by a model. The tiles must have been placed.

        The arguments say what only a run would tell, each as one value for all or by source line:
        what scalar loads give, and, where that leaves it open, how often run-time loops run and
        whether run-time branches are taken. The result lists what was assumed in their place.
        Given the tensor arguments as `inputs`, a run settles `trips` and `taken`.
        `compiler_flags` are the vendor's, such as "--disable-dge".
        """
        if inputs is not None and (trips is not None or taken is not None):
            raise ValueError("`inputs` takes the place of `trips` and `taken`")
        program = self._given(inputs)
        if disabled := disabled_by(compiler_flags):
            program = program._without(disabled)
        facts = RunTimeFacts(scalars, trips, taken)
        with collector_paused():
            facts = facts if inputs is None else program._facts(inputs, scalars)
            return program._advised(estimate(program._function(), facts), facts)

    def _advised(self, timed: Estimate, facts: RunTimeFacts) -> Estimate:
        """The optimiser needs the program as it was before the default pipeline."""
        if (origin := self._origin) is None or origin.passes != "nki-lower":
            return timed

        def source() -> ModuleOp | None:
            return origin.source._module if origin.source._edits == origin.edits else None

        return replace(timed, optimizer=FirstSteps(source, facts, timed))

    def report(
        self,
        path: str | os.PathLike[str],
        findings: Sequence[Finding] | None = None,
        *,
        inputs: Sequence[object] | None = None,
    ) -> None:
        """Write a page with the findings, the timeline, the memory map and the source's costs.

        Without `findings`, the page says that the kernel was not checked.
        """
        with collector_paused():
            program = self._given(inputs)
            facts = program._facts(inputs, may_fault=bool(Findings(findings or ()).errors))
            page = report_html(program._function(), facts, findings, program._advised)
        with replacing(Path(path)) as file:
            file.write(page.encode())

    def perfetto(
        self, path: str | os.PathLike[str], *, inputs: Sequence[object] | None = None
    ) -> None:
        """Write the timeline as a trace that Perfetto opens."""
        with collector_paused():
            program = self._given(inputs)
            write_perfetto(program._function(), program._facts(inputs), Path(path))

    def _repr_html_(self) -> str:
        return notebook_html(self._module)

    def _given(self, inputs: Sequence[object] | None) -> Program:
        """The program to time, in which arguments that share memory wait for each other."""
        pairs = () if inputs is None else overlapping_pairs([self._data(inputs, needs_all=True)])
        return self._with_aliases(pairs) if pairs else self

    def _facts(
        self,
        inputs: Sequence[object] | None,
        scalars: int | Mapping[int, int] | None = None,
        *,
        may_fault: bool = False,
    ) -> RunTimeFacts:
        """What a run on `inputs` settles. With `may_fault`, one that stops settles nothing."""
        if inputs is None:
            return RunTimeFacts(scalars)
        arrays = self._data(inputs, needs_all=True)
        try:
            trips, taken = observe(self._function(), arrays)
        except KernelError:
            if not may_fault:
                raise
            return RunTimeFacts(scalars)
        return RunTimeFacts(scalars, trips or None, taken or None)

    def _executable(self) -> Executable:
        kind = FullPrecision if widens_floats() else Executable
        if kind not in self._executables:
            check_size(self._function())
            with collector_paused():
                self._executables[kind] = kind(self._function())
        return self._executables[kind]

    def _function(self) -> FuncOp:
        functions = kernels(self._module)
        if len(functions) != 1:
            message = f"expected a module of one kernel, found {len(functions)} functions"
            raise RuleError(message, Code.INVALID_IR).at_op(self._module)
        return functions[0]
