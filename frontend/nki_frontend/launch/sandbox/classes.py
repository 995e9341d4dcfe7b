"""The sandbox's copies of a kernel's own classes, and of their objects that were made outside."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable
from enum import Enum, EnumType
from typing import Any, NoReturn

from nki_dialect.tracer.recording.symbols import Abandoned
from nki_dialect.tracer.skipping.state import PlainClass, Unchanging
from nki_frontend.api.objects import NKIObject

Admit = Callable[[object], Any]

_KEPT = ("__module__", "__dataclass_params__", "__match_args__", "__hash__")
_LEFT_OUT = ("__dict__", "__doc__", "__weakref__", "__annot", "__firstlineno__", "__static_attr")
_STANDARD = sys.stdlib_module_names - {"builtins"}
"""A class that `exec` has made claims to be of that one."""
_GENERATED = ("enum", "collections", "namedtuple_")
_HOOKS = frozenset(
    ("__slots__", "__del__", "__init_subclass__", "__new__", "__getattribute__", "__exit__")
)


def refuse(*_: object, **__: object) -> NoReturn:
    raise Abandoned("the kernel changes an object outside it")


class _Copy(PlainClass):
    def __setattr__(cls, name: str, value: object) -> None:
        if value is not NKIObject.__init__:  # which a subclass of that is given
            refuse()
        super().__setattr__(name, value)


class _Member:
    """Goes through the gate when it is first used, so a method that never is may do anything."""

    def __init__(self, admit: Admit, real: object) -> None:
        self._admit, self._real = admit, real

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> object:
        real, admit = self._real, self._admit
        member: Any
        if isinstance(real, staticmethod | classmethod):
            member = type(real)(admit(real.__func__))
        elif isinstance(real, property):
            member = property(admit(real.fget), refuse)
        else:
            member = admit(real)
        type.__setattr__(self._owner, self._name, member)
        is_bound = inspect.isfunction(member) or type(member) in (
            staticmethod,
            classmethod,
            property,
        )
        return member.__get__(instance, owner) if is_bound else member


class _Property(_Member):
    __set__ = refuse


def is_plain(kind: type) -> bool:
    """Whether its objects are nothing but their attributes, and it nothing but its members."""
    bases = [base for base in kind.__mro__ if base not in (object, NKIObject)]
    return all(
        type(base) is type
        and "__module__" in vars(base)
        and base.__module__ not in _STANDARD
        and _HOOKS.isdisjoint(vars(base))
        and not any(_is_a_descriptor(one) for name, one in vars(base).items() if name != "__doc__")
        for base in bases
    )


def _is_a_descriptor(member: object) -> bool:
    """One of another kind than Python's own."""
    return hasattr(type(member), "__get__") and type(member).__module__ != "builtins"


def copy_of_class(real: type, admit: Admit) -> type:
    members: dict[str, object] = {"__annotations__": inspect.get_annotations(real)}
    for name, member in vars(real).items():
        if name == "__dataclass_fields__":
            members[name] = {key: _field(field, admit) for key, field in member.items()}
        elif name in _KEPT and not callable(member):
            members[name] = member
        elif not name.startswith(_LEFT_OUT):
            members[name] = (_Property if isinstance(member, property) else _Member)(admit, member)
    members["__qualname__"] = real.__qualname__
    return _Copy(real.__name__, admit(real.__bases__), members)


def copy_of_enum(real: type[Enum], admit: Admit) -> Any:
    """One that has methods."""
    members = EnumType.__prepare__(real.__name__, bases := admit(real.__bases__))
    members["__module__"], members["__qualname__"] = real.__module__, real.__qualname__
    for name, member in real.__members__.items():
        members[name] = admit(member.value)
    for name, code in code_of(real).items():
        if name in ("__init__", "__new__") or name.startswith("_") != name.startswith("__"):
            raise Abandoned(f"{real} makes its members itself")
        members[name] = (_Property if isinstance(code, property) else _Member)(admit, code)
    return EnumType(real.__name__, bases, members)


def code_of(kind: type) -> dict[str, object]:
    """The methods and properties that the author of an enum or a named tuple has written."""

    def is_written(member: object) -> bool:
        function = getattr(member, "__func__", member)
        home = getattr(function, "__globals__", {}).get("__name__", "enum")
        return isinstance(member, property) or not str(home).startswith(_GENERATED)

    return {name: member for name, member in vars(kind).items() if is_written(member)}


def _field(real: dataclasses.Field[Any], admit: Admit) -> dataclasses.Field[Any]:
    field = copy.copy(real)
    field.default, field.default_factory = admit(real.default), admit(real.default_factory)
    return field


def read_only(kind: type) -> type:
    """A subclass of a copy, for the objects that were made outside. It passes for the copy."""
    members = {"__setattr__": refuse, "__class__": property(lambda _: kind)}
    return _Copy(kind.__name__, (kind, Unchanging), members | {"__qualname__": kind.__qualname__})
