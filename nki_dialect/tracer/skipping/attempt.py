"""A trace that may skip iterations, and leaves nothing behind if it is abandoned."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn, TypeVar

from nki_dialect.diagnostics import Code, KernelError
from nki_dialect.tracer.recording.reporting import COLLECTED, Collection, collecting
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Abandoned

T = TypeVar("T")

_MAY_SKIP = ContextVar("nki_may_skip", default=True)
LOG = logging.getLogger("nki_dialect.tracer.skipping")
"""It says, at the level DEBUG, what was skipped and why a trace was abandoned."""


@contextmanager
def without_skipping() -> Iterator[None]:
    """Run every iteration of the kernels that are traced in the block."""
    token = _MAY_SKIP.set(False)
    try:
        yield
    finally:
        _MAY_SKIP.reset(token)


def with_skipping(trace: Callable[[], T]) -> T | None:
    """None if every iteration has to run."""
    if not _MAY_SKIP.get() or _is_observed():
        return None
    outer = COLLECTED.get()
    own = outer and Collection(outer.also_warns, outer.iteration, objected=set(outer.objected))
    token = IS_TENTATIVE.set(True)
    try:
        with collecting(own):
            result = trace()
    except (Abandoned, Exception) as error:
        if isinstance(error, KernelError) and error.findings[0].code == Code.LIMIT_EXCEEDED:
            raise  # to come to it again could take minutes
        LOG.debug("abandoned: %r", error)
        return None
    finally:
        IS_TENTATIVE.reset(token)
    if outer and own:
        outer.findings += own.findings
        outer.excused_starts |= own.excused_starts
        outer.objected |= own.objected
    return result


def no_values(_: object) -> NoReturn:
    raise Abandoned("the kernel looks at a tile")


def _is_observed() -> bool:
    """Whether a debugger or a tool for coverage would miss the iterations that are skipped."""
    if sys.version_info >= (3, 12):
        tools = sys.monitoring.DEBUGGER_ID, sys.monitoring.COVERAGE_ID
        if any(map(sys.monitoring.get_tool, tools)):
            return True
    return sys.gettrace() is not None
