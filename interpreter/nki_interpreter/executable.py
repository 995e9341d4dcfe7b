"""A program that is ready to be run, any number of times and from any thread."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.interpreter import Interpreter

from nki_dialect import NKI
from nki_dialect.diagnostics import Code, Finding, KernelWarning, RuleError
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support.progress import begin_phase
from nki_dialect.support.xdsl_internals import walk
from nki_interpreter.arguments import (
    alias_sets,
    check_launch,
    dense_arrays,
    is_dense,
    is_written,
)
from nki_interpreter.checker import Sanitizer
from nki_interpreter.memory import Array, TensorBytes
from nki_interpreter.native.jit import compile_setting
from nki_interpreter.parts import Shared, parts_of
from nki_interpreter.reference import new_interpreter, run_reference
from nki_interpreter.semantics.scalars import SCALAR_OPS
from nki_interpreter.storage import StorageAnalysis
from nki_interpreter.tuned import TunedProgram, tuned_programs
from nki_interpreter.world import Seat, run_together

_RUNNABLE = frozenset((*NKI.operations, *SCALAR_OPS, ReturnOp))
_Runner = Callable[[Sequence[TensorBytes], Shared], list[Array]]


class Outcome(NamedTuple):
    results: list[list[Array]]
    """Those of each rank."""
    findings: Sequence[Finding]
    """Why the results, or the arguments that were written, cannot be trusted."""


def warn_of(finding: Finding, registry: dict[Any, Any] | None = None) -> None:
    """At the kernel's line. `registry` is Python's record of the warnings not to repeat."""
    message = "\n".join([f"{finding.message} [{finding.code}]", *map(str, finding.notes)])
    warning = KernelWarning.of(finding, message)
    warnings.warn_explicit(warning, KernelWarning, finding.file, finding.line, registry=registry)


class Executable:
    """Hands arrays to a verified function and back. Inputs that it writes are updated in place.

    Given an `interpreter`, the reference path runs on that, which may know ops of other dialects.
    """

    def __init__(self, function: FuncOp, interpreter: Interpreter | None = None) -> None:
        self.function, self._interpreter = function, interpreter
        self._tuned: dict[tuple[bool, str], list[TunedProgram]] = {}
        """By whether arguments alias, and by what is compiled."""
        others = (op for op in walk(function) if type(op) not in _RUNNABLE and op is not function)
        self._foreign = next((op for op in others if not isinstance(op, Instruction)), None)
        if (op := self._foreign) and interpreter is None:
            raise RuleError(f"{op.name} cannot be run", Code.INVALID_IR).at_op(op)
        self._parts = parts_of(function)
        self._types = [tensor_type(argument) for argument in function.args]
        self.written = list(map(is_written, function.args))
        """Whether the function writes each argument."""

    @cached_property
    def _storage(self) -> StorageAnalysis:
        begin_phase("planning")
        return StorageAnalysis(self.function)

    @cached_property
    def _sanitizer(self) -> Sanitizer:
        return Sanitizer(self._storage, self._parts)

    def run(self, ranks: Sequence[Sequence[Array]], *, reference: bool = False) -> Outcome:
        check_launch(self.function, ranks, self.written)
        dense = list(map(dense_arrays, ranks))
        findings = [] if self._foreign else self._sanitizer.findings(dense, self.written)
        aliased = [bool(alias_sets(arguments, self.written)) for arguments in dense]
        runners = self._runners(aliased, reference)
        work: dict[Seat, Callable[[], list[Array]]] = {}
        for rank, arguments in enumerate(dense):
            tensors = list(map(TensorBytes.holding, self._types, arguments))
            shared = self._parts[0].new_shared()
            for core, runner in enumerate(runners[rank]):
                work[Seat(rank, core)] = partial(runner, tensors, shared)
        with np.errstate(all="ignore"):
            results = run_together(work)
        for given, used in zip(ranks, dense, strict=True):
            for position in itertools.compress(range(len(used)), self.written):
                if not is_dense(given[position]):
                    given[position][...] = used[position]
        returned = (results[Seat(rank, 0)] for rank in range(len(ranks)))
        return Outcome([list(map(np.ascontiguousarray, arrays)) for arrays in returned], findings)

    def _runners(self, aliased: Sequence[bool], reference: bool) -> list[list[_Runner]]:
        """One for each core of each rank."""
        if reference:
            interpreter = self._interpreter or new_interpreter(self.function)
            run = partial(run_reference, interpreter, self.function)
            return [[partial(run, part) for part in self._parts] for _ in aliased]
        cases = [(has_aliases, compile_setting()) for has_aliases in aliased]
        for case in set(cases).difference(self._tuned):
            begin_phase("planning")
            self._tuned[case] = tuned_programs(self._storage, self._parts, arguments_alias=case[0])
        ranks = [self._tuned[case] for case in cases]
        meter = begin_phase("running", sum(core.work for rank in ranks for core in rank))
        return [[partial(core.run, meter=meter) for core in rank] for rank in ranks]
