"""The constraints of a whole signature, and their enforcement at a call."""

from __future__ import annotations

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from typing import Any

from nki_dialect.diagnostics import Code, Frame, KernelTypeError, RuleError
from nki_dialect.enums import HBM
from nki_dialect.ir.types import Modifiers, TensorType
from nki_dialect.tracer.recording.recorder import ACTIVE, active
from nki_dialect.tracer.recording.records import Storage
from nki_dialect.tracer.recording.sites import locating
from nki_dialect.tracer.recording.symbols import Abandoned
from nki_dialect.tracer.typing.metaclasses import tensor_type
from nki_dialect.tracer.values.tensor import NkiTensor
from nki_frontend.classic.tensor import TensorOperators
from nki_frontend.launch.contracts.constraints import (
    AnyOf,
    Constraint,
    Each,
    Match,
    constraint_of,
    describe,
    match,
)
from nki_frontend.launch.contracts.strings import Namespace, innermost
from nki_frontend.launch.trees import leaves_of

_RESULT = "return"


class Contract:
    """A function with its signature. Each annotation is evaluated once, at the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.signature = inspect.signature(function)
        given = {
            name: parameter.annotation for name, parameter in self.signature.parameters.items()
        }
        given[_RESULT] = self.signature.return_annotation
        self._annotations = {name: a for name, a in given.items() if a is not Parameter.empty}
        texts = [text for text in self._annotations.values() if isinstance(text, str)]
        self._namespace = Namespace(function, texts)
        self._constraints: dict[str, Constraint] | None = None

    def of(self, function: Callable[..., Any]) -> Contract:
        """The same for the sandbox's copy of the function."""
        if self._constraints is None and str in map(type, self._annotations.values()):
            raise Abandoned("an annotation has yet to be evaluated")
        if self.constraints and active().is_classic:
            raise Abandoned("a block that is handed on may be made Immutable")
        twin = copy.copy(self)
        twin.function = function
        return twin

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "kernel")

    @property
    def definition(self) -> Frame:
        code = getattr(innermost(self.function), "__code__", None)
        return Frame(code.co_filename, code.co_firstlineno) if code else Frame("<unknown>", 0)

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        if self._constraints is None:
            found = {name: self._constraint(name) for name in self._annotations}
            self._constraints = {name: c for name, c in found.items() if c is not None}
        return self._constraints

    def _constraint(self, name: str) -> Constraint:
        annotation = self._annotations[name]
        if isinstance(annotation, str):
            annotation = self._namespace.evaluate(annotation, lambda v: bool(constraint_of(v)))
            if annotation is not None and (recorder := ACTIVE.get()) is not None:
                recorder.is_repeatable = False
        constraint, parameter = constraint_of(annotation), self.signature.parameters.get(name)
        if constraint is None or parameter is None:
            return constraint
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return Each(constraint)
        return AnyOf((constraint, type(None))) if parameter.default is None else constraint

    def check(self, arguments: Mapping[str, object]) -> dict[Storage, frozenset[Modifiers]]:
        """Refuse arguments of the wrong type. Gives the modifiers of the tensors that passed."""
        pairs = [pair for name, value in arguments.items() for pair in self._matched(name, value)]
        return dict(_modifiers(pairs))

    def check_result(self, result: object) -> None:
        self._matched(_RESULT, result)

    def _matched(self, name: str, value: object) -> Match:
        constraint = self.constraints.get(name)
        found = match(constraint, value)
        if found is None:
            message = f"{_subject(name)} must be {describe(constraint)}, found {value!r}"
            raise RuleError(message, Code.BAD_ARGUMENT, KernelTypeError)
        return found

    def call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        """Call the function from a kernel."""
        with locating(self.name):
            is_free = not self.constraints
        if is_free:
            return self.function(*args, **kwargs)
        arguments = self.signature.bind(*args, **kwargs).arguments
        with locating(self.name):
            frozen = self._frozen_by(arguments)
        with _read_only(frozen):
            result = self.function(*args, **kwargs)
        with locating(self.name):
            active().immutable |= self._frozen_by({_RESULT: result})
        return result

    def _frozen_by(self, arguments: Mapping[str, object]) -> set[Storage]:
        """The tensors that only `Immutable` parameters receive, in whole or in part."""
        leaves: list[object] = []
        frozen: Counter[Storage] = Counter()
        for name, value in arguments.items():
            leaves += leaves_of(value)
            for storage, modifiers in _modifiers(self._matched(name, value)):
                if Modifiers.Mutable in modifiers and storage in active().immutable:
                    message = f"{_subject(name)} must be Mutable, found an Immutable tensor"
                    raise RuleError(message, Code.BAD_ARGUMENT, KernelTypeError)
                if Modifiers.Immutable in modifiers:
                    frozen[storage] += 1
        passed = Counter(storage for leaf in leaves for storage in _storages(leaf))
        return {storage for storage, count in frozen.items() if count == passed[storage]}

    def placed(self, name: str, kind: TensorType) -> TensorType:
        """The type of an array argument, in the part of HBM that its annotation asks for."""
        constraint = self.constraints.get(name)
        if isinstance(constraint, AnyOf):
            constraint = constraint.options[0]
        if not isinstance(constraint, tensor_type) or constraint.tensor_addrspace is None:
            return kind
        allowed = constraint.tensor_addrspace.spaces
        space = next((space for space in (kind.space, *HBM) if space in allowed), kind.space)
        return TensorType.of(kind.shape, kind.dtype, space)


def _subject(name: str) -> str:
    return "the result" if name == _RESULT else f"argument `{name}`"


def _storages(value: object) -> list[Storage]:
    if isinstance(value, NkiTensor):
        return [value.storage]
    return value.storages() if isinstance(value, TensorOperators) else []


def _modifiers(pairs: Match) -> Iterator[tuple[Storage, frozenset[Modifiers]]]:
    for value, kind in pairs:
        if isinstance(kind, tensor_type):
            yield from ((storage, kind.modifiers) for storage in _storages(value))


@contextmanager
def _read_only(storages: set[Storage]) -> Iterator[None]:
    immutable = active().immutable
    added = storages - immutable
    immutable |= added
    try:
        yield
    finally:
        immutable -= added
