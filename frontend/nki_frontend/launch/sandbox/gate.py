"""What the sandbox lets through, and in what form."""

from __future__ import annotations

import builtins
import dataclasses
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from enum import Enum, EnumType
from functools import partial
from types import CellType, EllipsisType, FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any, cast

import numpy as np

from nki_dialect.tracer.bytecode.code import Bytecode
from nki_dialect.tracer.bytecode.purity import is_confined, may_read, stored_attributes
from nki_dialect.tracer.recording.ranges import plain_range
from nki_dialect.tracer.recording.symbols import Abandoned
from nki_dialect.tracer.skipping.spans import SkippingRecorder
from nki_dialect.tracer.skipping.state import UNCHANGING, Unchanging
from nki_dialect.tracer.values.tensor import NkiTensor, Wrapper
from nki_frontend.launch.sandbox.classes import (
    Admit,
    code_of,
    copy_of_class,
    copy_of_enum,
    is_plain,
    read_only,
    refuse,
)
from nki_frontend.nkilib.tiled_range import TiledRange, TiledRangeIterator, tiles_in_turn

_CONSTANTS = frozenset((NoneType, EllipsisType, bool, int, float, complex, str, bytes, range))
_PURE_NAMES = {
    builtins: (
        "abs all any bool dict divmod enumerate float int isinstance iter len list map max min "
        "next pow reversed object NotImplemented round set slice sorted str sum tuple zip"
    ),
    np: (
        "arange array dtype eye finfo full identity iinfo max mean min ones prod sum tril triu "
        "zeros"
    ),
    itertools: "chain product",
    math: " ".join(name for name in vars(math) if not name.startswith("_")),
}
_PURE = {id(vars(module)[name]) for module, names in _PURE_NAMES.items() for name in names.split()}
_A_KERNELS = ("_contract", "_options", "_results")
_API = ("nki_frontend.api.", "nki_frontend.classic.", "nki_dialect.")
_LAUNCHING = tuple(
    f"nki_frontend.classic.{name}" for name in ("comparison", "kernels", "launchers")
)


class Admissible:
    """One of our objects that holds code of the kernel's."""

    def _copy_through(self, admit: Admit) -> object:
        raise NotImplementedError


def _attribute(value: object, name: str, *default: object) -> object:
    if not may_read(name):
        raise Abandoned(f"the kernel reads {name}")
    return getattr(value, name, *default)


def _has_attribute(value: object, name: str) -> bool:
    return _attribute(value, name, refuse) is not refuse


_STAND_INS: dict[int, object] = {
    id(range): plain_range,
    id(TiledRange): tiles_in_turn,
    id(getattr): _attribute,
    id(hasattr): _has_attribute,
}


class _List(Unchanging, list[object]):
    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = refuse
    __setitem__ = __iadd__ = __imul__ = refuse


class _Dict(Unchanging, dict[object, object]):
    __slots__ = ()
    clear = pop = popitem = setdefault = update = __setitem__ = __ior__ = refuse


def _contents(container: _List | _Dict) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _has_attributes(function: object) -> bool:
    """Of the author's own, which its copy would lack."""
    return any(not name.startswith("__") and name not in _A_KERNELS for name in vars(function))


class _Module(Unchanging):
    def __init__(self, gate: Gate, real: ModuleType) -> None:
        vars(self).update(__gate__=gate, __members__=vars(real))

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") or name not in vars(self)["__members__"]:
            raise Abandoned(f"a module may or may not have {name}")
        return vars(self).setdefault(
            name, vars(self)["__gate__"].admit(vars(self)["__members__"][name])
        )

    __setattr__ = __eq__ = __hash__ = __repr__ = refuse


class _Builtins(dict[str, object]):
    """Python looks here for each name that the copy's globals lack."""

    def __init__(self, gate: Gate, function: FunctionType) -> None:
        super().__init__(__import__=gate.imported)
        self._gate, self._scopes = gate, (function.__globals__, cast(Any, function).__builtins__)
        self.globals = {"__name__": function.__globals__.get("__name__"), "__builtins__": self}

    def __missing__(self, name: str) -> object:
        for scope in self._scopes:
            if name in scope:
                return self.globals.setdefault(name, self._gate.admit(scope[name]))
        raise KeyError(name)


class Gate:
    def __init__(self, recorder: SkippingRecorder) -> None:
        self._recorder = recorder
        self._admitted: dict[int, tuple[object, Any]] = {}
        """By `id`, with the original, which must stay alive to keep that."""
        self._namespaces: dict[int, _Builtins] = {}
        self._read_only: dict[type, type] = {}
        self._holders: list[tuple[object, set[str]]] = []
        self._containers: list[tuple[_List | _Dict, list[object]]] = []
        self._stored: set[str] = set()
        """The attributes that the copy's code assigns to."""

    def admit(self, value: object) -> Any:
        """What the copy gets for a value from outside."""
        if type(value) in _CONSTANTS:
            return value
        if id(value) not in self._admitted:
            self._admitted[id(value)] = value, self._twin(value)
        return self._admitted[id(value)][1]

    def imported(
        self, name: str, _: object = None, __: object = None, names: object = (), level: int = 0
    ) -> object:
        """`__import__`, for what has been imported before."""
        if level or name not in sys.modules:
            raise Abandoned(f"the kernel imports {name}")
        return self.admit(sys.modules[name if names else name.partition(".")[0]])

    def _twin(self, value: object) -> object:
        if _is_harmless(value):
            return self._watch(value)
        if id(value) in _STAND_INS:
            return _STAND_INS[id(value)]
        if type(value) is FunctionType and not _has_attributes(value):
            return self._function(value)
        if type(value) is tuple or (isinstance(value, tuple) and _has_no_code(type(value))):
            return tuple.__new__(type(value), map(self.admit, value))
        if type(value) is partial and not _has_attributes(value):
            function, args, keywords = self.admit((value.func, value.args, value.keywords))
            return self._watch(partial(function, *args, **keywords))
        if type(value) is list:
            return self._sealed(_List(map(self.admit, value)))
        if type(value) is dict:
            return self._sealed(_Dict(map(self.admit, value.items())))
        if type(value) is np.ndarray and value.flags.c_contiguous and not value.dtype.hasobject:
            return np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)
        if type(value) is frozenset and _CONSTANTS.issuperset(map(type, value)):
            return value
        if isinstance(value, ModuleType):
            return _Module(self, value)
        if isinstance(value, Admissible) and not _has_attributes(value):
            return self._watch(value._copy_through(self.admit))
        if isinstance(value, Enum) and value.name in type(value).__members__:
            return self.admit(type(value))[value.name]
        if type(value) is EnumType:
            return self._watch(copy_of_enum(cast(type[Enum], value), self.admit))
        if type(value) is type and is_plain(value):
            self._recorder.expect_objects()
            return copy_of_class(value, self.admit)
        if is_plain(type(value)) or type(value) is SimpleNamespace:
            return self._object(value)
        raise Abandoned(f"{getattr(value, '__qualname__', type(value))} may have effects")

    def _object(self, real: object) -> object:
        kind = type(real)
        if kind not in self._read_only:
            self._read_only[kind] = read_only(kind if kind is SimpleNamespace else self.admit(kind))
        twin: object = cast(Any, self._read_only[kind]).__new__(self._read_only[kind])
        self._admitted[id(real)] = real, twin  # it may hold itself
        vars(twin).update(self.admit(vars(real)))
        return twin

    def _sealed(self, container: _List | _Dict) -> object:
        self._containers.append((container, _contents(container)))
        return container

    def has_changed_anything(self) -> bool:
        """In a way that no loop sees: by `list.append(table, x)`, or `function.attribute = x`."""
        given = [
            (holder, name)
            for holder, before in self._holders
            for name in self._stored.intersection(vars(holder)) - before
        ]
        for holder, name in given:
            delattr(holder, name)
        return bool(given) or any(
            list(map(id, _contents(container))) != list(map(id, before))
            for container, before in self._containers
        )

    def _watch(self, value: object) -> object:
        kind = value if isinstance(value, type) else type(value)
        for holder in (kind, *kind) if issubclass(kind, Enum) else (value,):
            if hasattr(holder, "__dict__"):
                self._holders.append((holder, set(vars(holder))))
        return value

    def _function(self, real: FunctionType) -> FunctionType:
        if not is_confined(Bytecode.of(real.__code__)):
            raise Abandoned(f"{real.__qualname__} may have effects")
        if id(real.__globals__) not in self._namespaces:
            self._namespaces[id(real.__globals__)] = _Builtins(self, real)
        namespace, outside = self._namespaces[id(real.__globals__)], real.__closure__ or ()
        cells = tuple(CellType() for _ in outside)
        twin = FunctionType(real.__code__, namespace.globals, real.__name__, None, cells)
        self._admitted[id(real)] = real, twin  # its closure may hold itself
        self._watch(twin)
        self._stored |= stored_attributes(Bytecode.of(real.__code__))
        for cell, original in zip(cells, outside, strict=True):
            cell.cell_contents = self.admit(original.cell_contents)
        twin.__defaults__ = self.admit(real.__defaults__)
        twin.__kwdefaults__ = dict(self.admit(real.__kwdefaults__ or {}))
        return twin


def _is_harmless(value: object) -> bool:
    kind = value if isinstance(value, type) else type(value)
    if id(value) in _PURE or (
        isinstance(value, np.ufunc) and value is vars(np).get(value.__name__)
    ):
        return True
    if issubclass(kind, np.number | np.bool_ | np.dtype) and kind.__module__.startswith("numpy"):
        return True
    if value is dataclasses.MISSING or kind.__name__ == "_HAS_DEFAULT_FACTORY_CLASS":
        return True
    if kind.__module__ == "ml_dtypes" or isinstance(value, (*UNCHANGING, Wrapper)):
        return True
    if value is TiledRangeIterator:
        return True
    if isinstance(value, FunctionType):  # whose `__module__` may be that of one that it wraps
        home = str(value.__globals__.get("__name__"))
        if home == "contextlib":
            return _is_harmless(vars(value).get("__wrapped__"))
    else:
        home = kind.__module__ if isinstance(value, type | Enum) else ""
    if home.startswith(_API):
        return not home.startswith(_LAUNCHING)
    if issubclass(kind, Enum):
        members: Iterable[Enum] = kind
        return _has_no_code(kind) and all(type(one.value) in _CONSTANTS for one in members)
    return False


def _has_no_code(kind: type) -> bool:
    return not any(code_of(base) for base in kind.__mro__ if base.__module__ != "enum")


def sandboxed(call: partial[object], recorder: SkippingRecorder) -> Callable[[], object]:
    """The copy of a function, with those of its arguments."""
    gate = Gate(recorder)
    copied = gate.admit(call)

    def run() -> object:
        try:
            return copied()
        finally:
            if gate.has_changed_anything():
                refuse()

    return run


def check_result(value: object) -> None:
    """Nothing that belongs to the copy may leave it."""
    if type(value) is dict:
        value = [*value.items()]
    if type(value) in (list, tuple):
        for item in value:  # type: ignore[attr-defined]
            check_result(item)
    elif type(value) not in _CONSTANTS and not isinstance(value, NkiTensor):
        raise Abandoned(f"the kernel returns a {type(value).__name__}")
