"""Notes what the vendor's classic compiler would see differently in a kernel's Python loops."""

from __future__ import annotations

from dataclasses import dataclass
from types import FrameType

from nki_dialect.tracer.bytecode.statements import bumped_in, iterated_name
from nki_dialect.tracer.recording.records import Loop
from nki_dialect.tracer.recording.sites import CallFrame, LoopId, frame_of


@dataclass(slots=True)
class _Execution:
    frame: FrameType
    values: dict[str, object]
    """Of the variables that an operator carries, as the last iteration began."""


class LoopWatch:
    def __init__(self) -> None:
        self.ranges: set[Loop] = set()
        """The loops over `range` or a range function, whose bodies the vendor traces once."""
        self.changed: dict[CallFrame, dict[str, object]] = {}
        """For the header of each, the variables that were seen to change, and to what."""
        self._running: dict[LoopId, _Execution] = {}

    def begin_iteration(self, loop: Loop, is_declared: bool) -> None:
        if len(loop.iterations) == 1:
            self._begin(loop, is_declared)
        elif execution := self._running.get(loop.id):
            now = execution.frame.f_locals
            for name, old in list(execution.values.items()):
                if name in now and _differ(old, _state_of(now[name])):
                    self.changed.setdefault(loop.id.header, {})[name] = now[name]
                    del execution.values[name]
            if not execution.values:
                del self._running[loop.id]

    def _begin(self, loop: Loop, is_declared: bool) -> None:
        code, header, is_users = loop.id.header
        self._running.pop(loop.id, None)
        name, bumps = iterated_name(code, header), bumped_in(code, header)
        if is_users and is_declared and not bumps:
            self.ranges.add(loop)
            return
        if not is_users or not (is_declared or name) or (frame := frame_of(loop.id)) is None:
            return
        variables = frame.f_locals
        if is_declared or _is_range(name, variables, frame):
            self.ranges.add(loop)
            values = {name: _state_of(variables[name]) for name, _ in bumps if name in variables}
            if values:
                self._running[loop.id] = _Execution(frame, values)

    def release(self) -> None:
        self.ranges.clear()
        self._running.clear()


def _is_range(name: str | None, variables: dict[str, object], frame: FrameType) -> bool:
    """The value decides, whatever it is called."""
    scopes = (variables, frame.f_globals, frame.f_builtins)
    value = next((scope[name] for scope in scopes if name and name in scope), None)
    return type(value) is range or getattr(value, "__wrapped__", value) is range


def _state_of(value: object) -> object:
    """What holds numbers is known by those, since it is changed in place."""
    parts = value if isinstance(value, list | dict) else getattr(value, "__dict__", ())
    items = parts.values() if isinstance(parts, dict) else parts
    numbers = [item for item in items if isinstance(item, int | float)]
    return repr(numbers) if numbers else value


def _differ(old: object, new: object) -> bool:
    if old is not new and isinstance(old, int | float | str) and isinstance(new, int | float | str):
        return repr(old) != repr(new)  # `!=` of loop indices would be noted as a comparison
    return old is not new
