"""Where in a kernel, through all its helpers, a call was made."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cached_property
from types import CodeType, FrameType
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr

from nki_dialect.diagnostics import (
    Code,
    Frame,
    KernelError,
    KernelValueError,
    RuleError,
    location_of,
)
from nki_dialect.rulebook.rule import Rule
from nki_dialect.tracer.bytecode.code import Bytecode
from nki_dialect.tracer.bytecode.names import Names, names_of_result
from nki_dialect.tracer.bytecode.statements import assignment_of

HIDDEN_PACKAGES = ("nki_dialect", "nki_frontend", "contextlib")

ROOT_FRAME: ContextVar[FrameType | None] = ContextVar("nki_root_frame", default=None)
"""The frame that called the kernel being traced."""


class CallFrame(NamedTuple):
    code: Bytecode
    position: int
    is_users: bool


class LoopId(NamedTuple):
    """A Python loop, as reached through particular calls."""

    callers: tuple[CallFrame, ...]
    header: CallFrame


def is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in HIDDEN_PACKAGES


def calls_from(frame: FrameType | None, root: FrameType | None) -> tuple[CallFrame, ...]:
    """The calls from the kernel down to `frame`."""
    calls = []
    while frame is not None and frame is not root:
        calls.append(CallFrame(*Bytecode.where(frame), is_users(frame)))
        frame = frame.f_back
    return tuple(reversed(calls))


def frame_of(loop: LoopId) -> FrameType | None:
    """The frame that is running a loop round the present call."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)  # its own, in the list, would make a cycle
    root = ROOT_FRAME.get()
    while frame is not None and frame is not root:
        frames.append(frame)
        frame = frame.f_back
    depth = len(loop.callers)
    return frames[-1 - depth] if depth < len(frames) else None


def user_frames(calls: tuple[CallFrame, ...]) -> list[Frame]:
    return [call.code.frame(call.position) for call in reversed(calls) if call.is_users]


class Site:
    """A call stack. Within a trace there is one object for each."""

    def __init__(self, calls: tuple[CallFrame, ...], loops: tuple[LoopId, ...]) -> None:
        self.calls = calls
        self.loops = loops
        """The loops round the site, outermost first. Equal ones are the same object."""
        self.order = tuple(call.position for call in calls)
        """Within one iteration, sites are reached in ascending order."""

    @cached_property
    def stack(self) -> list[Frame]:
        return user_frames(self.calls)

    @cached_property
    def location(self) -> LocationAttr:
        return location_of(self.stack)

    @cached_property
    def users_calls(self) -> tuple[CallFrame, ...]:
        return tuple(call for call in self.calls if call.is_users)

    @cached_property
    def names(self) -> Names:
        """What the kernel calls the result."""
        return names_of_result(call[:2] for call in reversed(self.users_calls))

    @property
    def variable(self) -> str | None:
        """The result's name, if it is the same each time."""
        return self.names[0] or None if len(self.names) == 1 else None

    @cached_property
    def assignment(self) -> tuple[CallFrame, ...] | None:
        """The user's calls at the assignment that alone takes the result, if there is one."""
        if not self.users_calls:
            return None
        *callers, call = self.users_calls
        position = assignment_of(call.code, call.position)
        return None if position is None else (*callers, call._replace(position=position))


class _Path:
    """A call stack, from its innermost frame out to some frame."""

    __slots__ = ("callers", "code", "rival", "site")

    def __init__(self, code: CodeType | None, rival: _Path | None) -> None:
        self.code = code
        self.rival = rival
        """The next path whose last frame stands at the same offset of other code."""
        self.callers: dict[int, _Path] = {}
        """The paths that are one frame longer, by that frame's offset."""
        self.site: Site | None = None


class Sites:
    """The sites of one trace."""

    def __init__(self) -> None:
        self.root: FrameType | None = None
        self._paths = _Path(None, None)
        self._by_calls: dict[tuple[CallFrame, ...], Site] = {}
        self._ids: dict[LoopId, LoopId] = {}
        self._nests: dict[tuple[LoopId, ...], tuple[LoopId, ...]] = {}
        self._headers: dict[Site, Site | None] = {}

    def at(self, start: FrameType) -> Site:
        frame: FrameType | None = start
        path, root = self._paths, self.root
        while frame is not root and frame is not None:
            longer, code = path.callers.get(frame.f_lasti), frame.f_code
            while longer is not None and longer.code is not code:
                longer = longer.rival
            if longer is None:
                longer = path.callers[frame.f_lasti] = _Path(code, path.callers.get(frame.f_lasti))
            path, frame = longer, frame.f_back
        if path.site is None:
            path.site = self.of(calls_from(start, root))
        return path.site

    def of(self, calls: tuple[CallFrame, ...]) -> Site:
        if calls not in self._by_calls:
            loops = tuple(
                LoopId(calls[:depth], call._replace(position=loop.start))
                for depth, call in enumerate(calls)
                for loop in call.code.loops_round(call.position)
            )
            loops = tuple(self._ids.setdefault(loop, loop) for loop in loops)
            self._by_calls[calls] = Site(calls, self._nests.setdefault(loops, loops))
        return self._by_calls[calls]

    def all(self) -> Iterable[Site]:
        return self._by_calls.values()

    def loop_header(self, frame: FrameType) -> Site | None:
        """The `for` statement that is asking an iterator for an item, through any generators."""
        site = self.at(frame)
        if site not in self._headers:
            calls, depth = site.calls, len(site.calls)
            while depth and calls[depth - 1].code.is_loop_header(calls[depth - 1].position):
                depth -= 1
            self._headers[site] = self.of(calls[: depth + 1]) if depth < len(calls) else None
        return self._headers[site]


def current_stack() -> list[Frame]:
    """The user's frames within the kernel. Outside any kernel, only the innermost."""
    root = ROOT_FRAME.get()
    frames = user_frames(calls_from(sys._getframe(1), root))
    return frames if root else frames[:1]


def error_here(
    message: str,
    code: Code = Code.ILLEGAL_OPERAND,
    kind: type[KernelError] = KernelValueError,
    rule: Rule | None = None,
) -> KernelError:
    """An error at the kernel's current line, with the remedy of the `rule` that it breaks."""
    broken = (rule.id, rule.remedy) if rule else ()
    return RuleError(message, code, kind, *broken).at(current_stack())


class locating:
    """Give a rule that is broken inside the block the kernel's current line."""

    __slots__ = ("_subject",)

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RuleError):
            raise error.about(self._subject).at(current_stack()) from None
