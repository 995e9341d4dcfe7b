"""One call of a kernel: its arguments sorted into tensors and the rest, and its trace."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from nki_dialect.diagnostics import Code, Frame, KernelTypeError, RuleError
from nki_dialect.targets import choose_target
from nki_dialect.text import new_module
from nki_dialect.tracer.function import FunctionTrace
from nki_dialect.tracer.recorder import Recorder
from nki_dialect.tracer.scalars import NkiScalar
from nki_dialect.tracer.tensor import NkiTensor
from nki_dialect.types import TensorType
from nki_frontend.fingerprint import fingerprint
from nki_frontend.pausing import collector_paused
from nki_frontend.program import Program
from nki_frontend.tensors import as_array, is_tensor, type_of
from nki_frontend.trees import map_leaves
from nki_interpreter.memory import Array


class Options(NamedTuple):
    target: str | None = None
    grid: tuple[int, ...] = ()
    unroll_plain_loops: bool = False


class Launch:
    def __init__(
        self,
        function: Callable[..., Any],
        signature: inspect.Signature,
        options: Options,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> None:
        self._function, self._options = function, options
        self._tensors: list[tuple[str, object]] = []
        with self._at_definition():
            self._target = choose_target(options.target)
            try:
                self._call = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise RuleError(str(error), Code.BAD_ARGUMENT, KernelTypeError) from None
            self._others = self._with_tensors(lambda *tensor: self._tensors.append(tensor))
            self._types: list[TensorType] = [type_of(*tensor) for tensor in self._tensors]

    def _with_tensors(self, replace: Callable[[str, object], object]) -> dict[str, Any]:
        def leaf(name: str, value: object) -> object:
            return replace(name, value) if is_tensor(value) else value

        return {name: map_leaves(value, leaf, name) for name, value in self._call.arguments.items()}

    @property
    def _name(self) -> str:
        return getattr(self._function, "__name__", "kernel")

    @property
    def _definition(self) -> Frame:
        function = inspect.unwrap(self._function)
        while isinstance(function, functools.partial):
            function = inspect.unwrap(function.func)
        code = getattr(function, "__code__", None)
        return Frame(code.co_filename, code.co_firstlineno) if code else Frame("<unknown>", 0)

    @contextmanager
    def _at_definition(self) -> Iterator[None]:
        try:
            yield
        except RuleError as error:
            raise error.about(self._name).at([self._definition]) from None

    def arrays(self) -> list[Array]:
        with self._at_definition():
            return [as_array(*tensor) for tensor in self._tensors]

    def key(self) -> Hashable | None:
        """All that the trace depends on, or None if that cannot be told."""
        python = fingerprint(self._function, self._others)
        names = tuple(name for name, _ in self._tensors)
        rest = self._target.name, self._options, names, tuple(self._types)
        return None if python is None else (python, rest)

    def trace(self) -> Program:
        _, grid, unroll = self._options
        recorder = Recorder(self._target, grid, unroll_plain_loops=unroll)
        trace = FunctionTrace(recorder, self._name, self._definition)
        inputs = [
            trace.argument(name, kind)
            for (name, _), kind in zip(self._tensors, self._types, strict=True)
        ]
        with collector_paused():
            outcomes = [
                trace.run(program, self._bound_to(inputs))
                for program in itertools.product(*map(range, grid))
            ]
            with self._at_definition():
                results = _returned_tensors(outcomes)
            module = new_module(trace.finish(results), self._target)
        skeleton = map_leaves(outcomes[0], _hole_for_tensor)
        return Program._unverified(module, functools.partial(_filled, skeleton))

    def _bound_to(self, inputs: Sequence[NkiTensor]) -> Callable[[], object]:
        remaining = iter(inputs)
        arguments = self._with_tensors(lambda *_: next(remaining))
        call = inspect.BoundArguments(self._call.signature, arguments)
        return functools.partial(self._function, *call.args, **call.kwargs)


def _returned_tensors(outcomes: Sequence[object]) -> list[NkiTensor]:
    """The tensors that every program of the grid returned."""

    def tensors_in(outcome: object) -> list[NkiTensor]:
        leaves: list[object] = []
        map_leaves(outcome, lambda _, leaf: leaves.append(leaf))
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


_HOLE = object()


def _hole_for_tensor(_: str, leaf: object) -> object:
    return _HOLE if isinstance(leaf, NkiTensor) else leaf


def _filled(skeleton: object, results: Sequence[Array]) -> object:
    remaining = iter(results)
    return map_leaves(
        skeleton, lambda _, leaf: next(remaining) if leaf is _HOLE else leaf, fresh=True
    )
