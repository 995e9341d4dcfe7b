"""One call of a kernel: its arguments sorted into tensors and the rest, and its trace."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from nki_dialect.analysis.aliasing import Pair, declare_aliases
from nki_dialect.chip.targets import TRN2, choose_target
from nki_dialect.diagnostics import Code, Frame, KernelTypeError, RuleError
from nki_dialect.enums import Space
from nki_dialect.ir.signature import Signature, set_signature
from nki_dialect.ir.text import new_module
from nki_dialect.rulebook.releases import named_release
from nki_dialect.support import limits
from nki_dialect.support.garbage_collection import collector_paused
from nki_dialect.tracer.function import FunctionTrace
from nki_dialect.tracer.recording.recorder import Recorder
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE
from nki_dialect.tracer.skipping.attempt import no_values, with_skipping
from nki_dialect.tracer.skipping.spans import SkippingRecorder
from nki_dialect.tracer.values.scalars import NkiScalar
from nki_dialect.tracer.values.tensor import NkiTensor, Wrapper
from nki_frontend.api.instructions.tensor_engine import saturates_mx
from nki_frontend.cache.fingerprint import fingerprint
from nki_frontend.classic.audit.kernel import auditing, close_audit
from nki_frontend.classic.counters import warn_of_counters
from nki_frontend.classic.tensor import Tensor, as_result
from nki_frontend.launch.compiler_flags import disabled_by_environment
from nki_frontend.launch.contracts.contract import Contract
from nki_frontend.launch.generations import CORES_VARIABLE, check_cores, object_to_generation
from nki_frontend.launch.habits import explaining_slips
from nki_frontend.launch.options import Options
from nki_frontend.launch.partial_run import LiveValues
from nki_frontend.launch.results import Skeleton
from nki_frontend.launch.sandbox.gate import check_result, sandboxed
from nki_frontend.launch.schedule import check_schedule
from nki_frontend.launch.signatures import describe_parameters, describe_result
from nki_frontend.launch.tensors import check_has_data, data_of, is_tensor, memory_of, type_of
from nki_frontend.launch.trees import leaves_of, map_leaves
from nki_frontend.program import UNTIMED_PASSES, Program
from nki_interpreter.arguments import overlapping_pairs
from nki_interpreter.full_precision import widens_floats
from nki_interpreter.memory import Array


class Launch:
    def __init__(
        self,
        contract: Contract,
        options: Options,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> None:
        disabled = options.disabled | disabled_by_environment()
        self._contract, self._options = contract, options._replace(disabled=disabled)
        self.traced: Program | None = None
        """Left by a check, for the run that follows it."""
        self.passes = UNTIMED_PASSES
        self._is_repeatable = True
        self._tensors: list[tuple[str, object]] = []
        with self._at_definition():
            self._target = choose_target(options.target, TRN2 if options.is_classic else None)
            self._grid = options.grid or (() if options.is_classic else _default_grid())
            named_release()  # a misspelt one is refused here
            check_cores(options.grid_cores, options.cores)
            if (programs := math.prod(self._grid)) > limits.GRID.value():
                raise limits.GRID.exceeded(f"the launch grid has {programs:,} programs")
            try:
                self._call = contract.signature.bind(*args, **kwargs)
            except TypeError as error:
                raise RuleError(str(error), Code.BAD_ARGUMENT, KernelTypeError) from None
            self._others = self._with_tensors(lambda *tensor: self._tensors.append(tensor))
            self._types = [
                contract.placed(name, type_of(name, tensor)) for name, tensor in self._tensors
            ]
            self._constraints = tuple(contract.constraints.items())
        self.overlaps: frozenset[Pair] = overlapping_pairs(
            [[memory_of(t) for _, t in self._tensors]]
        )
        """The tensor arguments that share memory, which no pass may take to be apart."""

    def _with_tensors(self, replace: Callable[[str, object], object]) -> dict[str, Any]:
        def leaf(name: str, value: object) -> object:
            return replace(name, value) if is_tensor(value) else value

        return {name: map_leaves(value, leaf, name) for name, value in self._call.arguments.items()}

    @contextmanager
    def _at_definition(self) -> Iterator[None]:
        try:
            yield
        except RuleError as error:
            raise error.about(self._contract.name).at([self._contract.definition]) from None

    def tensors(self) -> list[object]:
        """The tensor arguments, each of which must hold data."""
        with self._at_definition():
            for name, tensor in self._tensors:
                check_has_data(name, tensor)
        return self.given_tensors()

    def given_tensors(self) -> list[object]:
        return [tensor for _, tensor in self._tensors]

    def python(self) -> tuple[Callable[..., object], Mapping[str, object]]:
        """The function, and its arguments without their tensors."""
        return self._contract.function, self._others

    @property
    def is_classic(self) -> bool:
        return self._options.is_classic

    def first_difference(self, other: Launch) -> str | None:
        """An argument that makes the two different programs."""
        ours, theirs = self._by_name(), other._by_name()
        differing = (name for name in ours | theirs if not _agree(ours.get(name), theirs.get(name)))
        return next(differing, None)

    def _by_name(self) -> dict[str, object]:
        """Each parameter's value or default, with types in the place of tensors."""
        parameters = self._call.signature.parameters.values()
        defaults = {one.name: one.default for one in parameters if not is_tensor(one.default)}
        return defaults | self._arguments(self._types)

    def key(self) -> Hashable | None:
        """All that the trace depends on, or None if that cannot be told."""
        python = fingerprint(self._contract.function, self._others) if self._is_repeatable else None
        names = tuple(name for name, _ in self._tensors)
        settings = (
            self._target.name,
            self._options,
            self._grid,
            saturates_mx(),
            named_release(),
            widens_floats(),
        )
        rest = settings, names, tuple(self._types), self._constraints, self.overlaps, self.passes
        return None if python is None else (python, rest)

    def lowered(self) -> Program:
        """Traced and lowered for these very arrays."""
        program = self.trace(shows_values=True)
        declare_aliases(program._function(), self.overlaps)
        return program._lowered(self.passes)

    def trace(self, *, shows_values: bool = False) -> Program:
        """With `shows_values`, the kernel may look at its tensors."""
        trace = functools.partial(self._trace, shows_values, ())
        program = None if self._options.schedule else with_skipping(trace)
        return trace() if program is None else program

    def _trace(self, shows_values: bool, result_stacks: Sequence[Sequence[Frame]]) -> Program:
        grid, options = self._grid, self._options
        kind = SkippingRecorder if IS_TENTATIVE.get() else Recorder
        recorder = kind(self._target, grid, unroll_plain_loops=options.unroll_plain_loops)
        recorder.is_classic, recorder.result_stacks = options.is_classic, result_stacks
        recorder.ignores_addresses = options.ignores_addresses
        recorder.names_its_target = options.target is not None
        recorder.disabled, recorder.flags = options.disabled, options.flags
        trace = FunctionTrace(recorder, self._contract.name, self._contract.definition)
        inputs = [
            trace.argument(name, kind)
            for (name, _), kind in zip(self._tensors, self._types, strict=True)
        ]
        with self._at_definition():
            modifiers = self._contract.check(self._arguments(inputs))
        trace.modify(modifiers)
        parameters = describe_parameters(self._call.signature, self._arguments(inputs))
        if shows_values:
            recorder.peek = no_values if IS_TENTATIVE.get() else self._live_values(recorder, inputs)
        with collector_paused(), explaining_slips(options.is_classic), auditing(recorder):
            outcomes = [
                trace.run(program, self._bound_to(inputs, recorder))
                for program in itertools.product(*map(range, grid))
            ]
            if IS_TENTATIVE.get():
                check_result(outcomes)
            if len(outcomes) > 1 and not result_stacks and (stacks := _private(outcomes[0])):
                return self._trace(shows_values, stacks)
            with self._at_definition():
                results = _returned_tensors(outcomes)
                self._contract.check_result(outcomes[0])
                if options.schedule:
                    check_schedule(recorder, options.schedule)
            object_to_generation(recorder, self._contract.definition, options.dated)
            if options.is_classic:
                warn_of_counters(recorder)
                close_audit(self._contract.definition, inputs, modifiers, results)
            function = trace.finish(results)
            set_signature(function, Signature(parameters, describe_result(outcomes[0])[0]))
            module = new_module(function, self._target)
        skeleton = Skeleton(outcomes[0])
        self._is_repeatable, recorder.peek = recorder.is_repeatable and skeleton.is_reusable, None
        return Program._unverified(module, skeleton.filled)

    def _live_values(self, recorder: Recorder, inputs: Sequence[NkiTensor]) -> LiveValues:
        def arrays() -> list[Array | None]:
            return list(itertools.starmap(data_of, self._tensors))

        return LiveValues(recorder, [view.storage for view in inputs], arrays)

    def _arguments(self, inputs: Sequence[object]) -> dict[str, Any]:
        remaining = iter(inputs)
        return self._with_tensors(lambda *_: next(remaining))

    def _bound_to(self, inputs: Sequence[NkiTensor], recorder: Recorder) -> Callable[[], object]:
        given = list(map(Tensor, inputs)) if self._options.is_classic else inputs
        call = inspect.BoundArguments(self._call.signature, self._arguments(given))
        bound = functools.partial(self._contract.function, *call.args, **call.kwargs)
        kernel: Callable[[], object] = bound
        if isinstance(recorder, SkippingRecorder):
            kernel, recorder.arguments = sandboxed(bound, recorder), given
        return lambda: map_leaves(kernel(), _unwrapped)


def _agree(first: object, second: object) -> bool:
    """A NaN does not equal itself, but has one fingerprint."""
    if first is second or first == second:
        return True
    return (known := fingerprint(first)) is not None and known == fingerprint(second)


def _unwrapped(_: str, leaf: object) -> object:
    return as_result(leaf) if isinstance(leaf, Wrapper) else leaf


def _default_grid() -> tuple[int, ...]:
    setting = os.environ.get(CORES_VARIABLE) or "1"
    if setting not in ("1", "2"):
        raise RuleError(f"{CORES_VARIABLE} must be 1 or 2, found {setting!r}", Code.BAD_ARGUMENT)
    return (2,) if setting == "2" else ()


def _private(outcome: object) -> list[Sequence[Frame]]:
    """Where the tensors in private HBM among a program's results were allocated."""
    storages = (leaf.storage for leaf in leaves_of(outcome) if isinstance(leaf, NkiTensor))
    return [each.site.stack for each in storages if each.type.space is Space.PRIVATE_HBM]


def _returned_tensors(outcomes: Sequence[object]) -> list[NkiTensor]:
    """The tensors that every program of the grid returned."""

    def tensors_in(outcome: object) -> list[NkiTensor]:
        leaves = leaves_of(outcome)
        if any(isinstance(leaf, NkiScalar) for leaf in leaves):
            message = "an NkiScalar cannot be returned: store it in a tensor"
            raise RuleError(message, kind=KernelTypeError)
        return [leaf for leaf in leaves if isinstance(leaf, NkiTensor)]

    def places(tensors: Sequence[NkiTensor]) -> list[object]:
        return [(tensor.storage, tensor.layout.type, tensor.offset) for tensor in tensors]

    first, *others = map(tensors_in, outcomes)
    if any(places(other) != places(first) for other in others):
        raise RuleError("every program must return the same tensors, allocated in nl.shared_hbm")
    return first
