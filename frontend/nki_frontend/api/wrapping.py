"""What stands between a kernel and the functions of the API.

It lets a check see the calls that some release of NKI lacks, and recovers from those that fail.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

from nki_dialect.diagnostics import KernelError
from nki_dialect.ir.operators import Operator, unaliased
from nki_dialect.rulebook.history import DATED
from nki_dialect.tracer.recording.objections import (
    FORWARDERS,
    is_called_by_kernel,
    is_kernels_call,
    uses,
)
from nki_dialect.tracer.recording.reporting import COLLECTED
from nki_dialect.tracer.values.geometry import Geometry
from nki_frontend.api.recovery import recovered

_SPEAK_UP = frozenset(
    f"nki.isa.{name}" for name in ("activation", "dma_copy", "nc_matmul", "tensor_copy")
)
"""They are called too often to be looked up here. They speak up, or a check reads their fields."""
_DATED = frozenset(form.partition("(")[0] for form in DATED) - _SPEAK_UP
_RECOVERING = ("nki_frontend.api.functions", "nki_frontend.api.instructions")
"""The packages whose functions call nothing of the kernel's, so that each error is their own."""
_BARE = "nki.isa.dma_copy"
"""A wrapper would slow tracing, and its classic form had a `dst` already."""
_VIEWS = ("__setitem__", "ap", "reinterpret_cast", "reshape", "view")


def wrap_calls(owner: str | type, path: str) -> None:
    """Wrap the functions of a class, or of a module by name. `path` is its public name."""
    namespace = sys.modules[owner] if isinstance(owner, str) else owner
    is_tensor = path.endswith(".NkiTensor")
    members = {**(vars(Geometry) if is_tensor else {}), **vars(namespace)}
    for name, member in members.items():
        if isinstance(member, Operator) and (defined := getattr(member, "_function", None)):
            member._function = _wrapped(defined, f"{path}.{name}", is_dated=False, recovers=True)
        elif inspect.isfunction(member) and f"{path}.{name}" != _BARE:
            # What another module has wrapped must not be taken for a call of that module's name.
            is_wrapped = member.__code__ in FORWARDERS
            function, is_dated = (
                inspect.unwrap(member) if is_wrapped else member,
                f"{path}.{name}" in _DATED,
            )
            is_view = is_tensor and (is_dated or name in _VIEWS)
            recovers = is_view or function.__module__.startswith(_RECOVERING)
            if is_dated or recovers or is_wrapped:
                setattr(namespace, name, _wrapped(function, f"{path}.{name}", is_dated, recovers))


def _wrapped(function: Any, name: str, is_dated: bool, recovers: bool) -> Callable[..., Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_dated and COLLECTED.get() is not None and is_kernels_call():
            uses(name, *(f"{name}({one}=)" for one in (*positional[: len(args)], *kwargs)))
        try:
            return function(*args, **kwargs)
        except (KernelError, TypeError) as error:
            if not recovers or not is_called_by_kernel(sys._getframe(1)):
                raise
            failure = error
        return recovered(failure, name, function, args, kwargs)

    FORWARDERS.add(cast(FunctionType, call).__code__)
    if isinstance(operator := unaliased(function), Operator):
        operator.alias(call)
    return call
