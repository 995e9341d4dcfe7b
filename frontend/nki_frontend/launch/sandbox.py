"""A copy of a kernel that can have no effect but its trace, and that reads nothing which changes.

It has the kernel's code, but reaches the outside only through a gate: its globals, closures,
imports and arguments. The gate lets our API, constants and some pure functions through. It copies
helpers in the same way, and makes containers and objects read-only. Anything else, such as `print`
or `random.random`, abandons the trace before it is used.
"""

from __future__ import annotations

import builtins
import inspect
import math
import sys
from collections.abc import Iterable
from enum import Enum
from functools import partial
from types import CellType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NoReturn

import numpy as np

from nki_dialect.tracer.bytecode.code import Bytecode
from nki_dialect.tracer.bytecode.purity import is_confined
from nki_dialect.tracer.recording.ranges import plain_range
from nki_dialect.tracer.recording.symbols import Abandoned
from nki_dialect.tracer.skipping.state import UNCHANGING, Unchanging
from nki_dialect.tracer.values.tensor import NkiTensor, Wrapper
from nki_frontend.api.objects import NKIObject
from nki_frontend.nkilib.tiled_range import TiledRange, tiles_in_turn

_CONSTANTS = frozenset((NoneType, EllipsisType, bool, int, float, complex, str, bytes, range))
_PURE_NAMES = {
    builtins: (
        "abs all any bool dict divmod enumerate float int isinstance iter len list map max min "
        "next pow reversed round set slice sorted str sum tuple zip"
    ),
    np: "arange array dtype eye finfo full identity iinfo max mean min ones prod sum zeros",
    math: " ".join(name for name in vars(math) if not name.startswith("_")),
}
_PURE = {id(vars(module)[name]) for module, names in _PURE_NAMES.items() for name in names.split()}
_API = ("nki_frontend.api.", "nki_frontend.classic.", "nki_dialect.")
_LAUNCHING = tuple(
    f"nki_frontend.classic.{name}" for name in ("comparison", "kernels", "launchers")
)
_STAND_INS: dict[int, object] = {id(range): plain_range, id(TiledRange): tiles_in_turn}


def _refuse(*_: object, **__: object) -> NoReturn:
    raise Abandoned("the kernel changes an object outside it, or asks too much of one")


class _List(Unchanging, list[object]):
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __setitem__ = __iadd__ = __imul__ = _refuse


class _Dict(Unchanging, dict[object, object]):
    clear = pop = popitem = setdefault = update = __setitem__ = __ior__ = _refuse


class _Object(Unchanging):
    """A module or a record, which shows only its attributes."""

    def __init__(self, gate: Gate, real: object) -> None:
        self._gate, self._real = gate, real

    def __getattr__(self, name: str) -> object:
        found = inspect.getattr_static(self._real, name, _refuse)
        if name.startswith("_") or found is _refuse:
            _refuse()
        is_the_classes = name not in vars(self._real)
        if is_the_classes and type(found) is property:
            return self._gate.admit(found.fget)(self)
        value = self._gate.admit(found)
        if is_the_classes and isinstance(found, FunctionType):
            value = MethodType(value, self)
        setattr(self, name, value)
        return value

    __bool__ = __eq__ = __hash__ = __repr__ = _refuse


class _Builtins(dict[str, object]):
    """Python looks here for each name that the copy's globals lack."""

    def __init__(self, gate: Gate, function: FunctionType) -> None:
        super().__init__(__import__=gate.imported)
        self._gate, self._scopes = gate, (function.__globals__, vars(builtins))
        self.globals = {"__name__": function.__globals__.get("__name__"), "__builtins__": self}

    def __missing__(self, name: str) -> object:
        for scope in self._scopes:
            if name in scope:
                return self.globals.setdefault(name, self._gate.admit(scope[name]))
        raise KeyError(name)


class Gate:
    def __init__(self) -> None:
        self._admitted: dict[int, tuple[object, Any]] = {}
        """By `id`, with the original, which must stay alive to keep that."""
        self._namespaces: dict[int, _Builtins] = {}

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
            return value
        if id(value) in _STAND_INS:
            return _STAND_INS[id(value)]
        if type(value) is FunctionType and is_confined(Bytecode.of(value.__code__)):
            return self._function(value)
        if type(value) is tuple or (isinstance(value, tuple) and _has_no_code(type(value))):
            return tuple.__new__(type(value), map(self.admit, value))
        if type(value) is list:
            return _List(map(self.admit, value))
        if type(value) is dict:
            return _Dict(map(self.admit, value.items()))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)
        if isinstance(value, ModuleType) or _is_record(value):
            return _Object(self, value)
        raise Abandoned(f"the kernel uses a {type(value).__name__} that may have effects")

    def _function(self, real: FunctionType) -> FunctionType:
        if id(real.__globals__) not in self._namespaces:
            self._namespaces[id(real.__globals__)] = _Builtins(self, real)
        namespace, outside = self._namespaces[id(real.__globals__)], real.__closure__ or ()
        cells = tuple(CellType() for _ in outside)
        twin = FunctionType(real.__code__, namespace.globals, real.__name__, None, cells)
        self._admitted[id(real)] = real, twin  # its closure may hold itself
        for cell, original in zip(cells, outside, strict=True):
            cell.cell_contents = self.admit(original.cell_contents)
        twin.__defaults__ = self.admit(real.__defaults__)
        twin.__kwdefaults__ = dict(self.admit(real.__kwdefaults__ or {}))
        return twin


def _is_harmless(value: object) -> bool:
    kind = value if isinstance(value, type) else type(value)
    if id(value) in _PURE or issubclass(kind, np.number | np.bool_ | np.dtype | np.ufunc):
        return True
    if kind.__module__ == "ml_dtypes" or isinstance(value, (*UNCHANGING, Wrapper)):
        return True
    is_code = isinstance(value, FunctionType | type)
    home = str(value.__module__ if is_code or isinstance(value, Enum) else None)
    if home.startswith(_API):
        return not home.startswith(_LAUNCHING)
    if issubclass(kind, Enum):
        members: Iterable[Enum] = kind
        return _has_no_code(kind) and all(type(one.value) in _CONSTANTS for one in members)
    return False


def _has_no_code(kind: type) -> bool:
    """Whether an enum or a named tuple has no methods but the standard ones."""
    for base in kind.__mro__:
        if base.__module__ not in ("builtins", "enum"):
            for member in vars(base).values():
                member = getattr(member, "__func__", member)
                home = getattr(member, "__globals__", {}).get("__name__", "enum")
                if isinstance(member, property) or not home.startswith(_STANDARD):
                    return False
    return True


_STANDARD = ("enum", "collections", "namedtuple_")


def _is_record(value: object) -> bool:
    """Whether an object is nothing but its attributes."""
    kind = type(value)
    bases = (base for base in kind.__mro__ if base not in (object, NKIObject))
    is_plain = all(base.__module__ != "builtins" for base in bases)
    return is_plain and hasattr(value, "__dict__") and not _has_lookup(kind)


def _has_lookup(kind: type) -> bool:
    """Or any other method that Python, or a test of ours, would find on the class."""
    special = ("__getattribute__", "__call__", "__index__", "__iter__", "__getitem__", "__float__")
    return any(name in vars(base) for base in kind.__mro__[:-1] for name in special)


def sandboxed(call: partial[object]) -> partial[object]:
    """The copy of a function, with those of its arguments."""
    admit = Gate().admit
    return partial(admit(call.func), *admit(call.args), **admit(call.keywords))


def check_result(value: object) -> None:
    """Nothing that belongs to the copy may leave it."""
    if type(value) is dict:
        value = [*value.items()]
    if type(value) in (list, tuple):
        for item in value:  # type: ignore[attr-defined]
            check_result(item)
    elif type(value) not in _CONSTANTS and not isinstance(value, NkiTensor):
        raise Abandoned(f"the kernel returns a {type(value).__name__}")
