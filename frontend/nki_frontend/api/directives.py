"""Requests to the passes. Each is given to a range function, and most can also open a block."""

from __future__ import annotations

from contextlib import AbstractContextManager
from types import TracebackType

from nki_dialect.diagnostics import Code
from nki_dialect.ops import directives
from nki_dialect.ops.control import ScopeKind
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording import scopes
from nki_dialect.tracer.recording.recorder import active
from nki_dialect.tracer.recording.sites import error_here, locating
from nki_dialect.tracer.skipping.state import Unchanging


class Directive(Unchanging):
    """Pass it as `directives=` to a range function, or use it in a `with` statement."""

    def __init__(
        self, kind: type[directives.Directive], opens: ScopeKind, *numbers: int | None
    ) -> None:
        name = kind.name.removeprefix("nki.")
        given = [
            n if n is None else arguments.integer(n, f"the argument of {name}") for n in numbers
        ]
        with locating(name):
            self.attribute = kind.of(*given)
        self._opens = opens

    def __repr__(self) -> str:
        return str(self.attribute).removeprefix("#nki.")

    def __enter__(self) -> None:
        recorder = active()
        if self._opens is ScopeKind.STAGE and ScopeKind.STAGES not in recorder.open_scopes:
            raise error_here("a pipeline_stage belongs in a stage_scope", Code.ILLEGAL_SCOPE)
        attributes = () if self._opens is ScopeKind.NO_REORDER else (self.attribute,)
        block: AbstractContextManager[None] = scopes.scope(self._opens, *attributes)
        block.__enter__()
        recorder.open_blocks.append(block)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool | None:
        return active().open_blocks.pop().__exit__(kind, error, traceback)


def multi_buffer(factor: int = 2) -> Directive:
    """Ask for `factor` copies of each tile of a loop's body."""
    return Directive(directives.MultiBufferDirective, ScopeKind.HINT, factor)


def auto_pipeline(num_stages: int = 2) -> Directive:
    """Ask for a loop's body to be cut into `num_stages` stages that overlap."""
    return Directive(directives.AutoPipelineDirective, ScopeKind.HINT, num_stages)


def pipeline_stage(stage_id: int, execution_order: int | None = None) -> Directive:
    """Put a block of a `stage_scope` in a stage, and optionally fix its turn in the loop's body."""
    return Directive(directives.PipelineStageDirective, ScopeKind.STAGE, stage_id, execution_order)


def no_reorder() -> Directive:
    """Keep instructions in the order that they were written in."""
    return Directive(directives.NoReorderDirective, ScopeKind.NO_REORDER)


def lexical_scope() -> Directive:
    """Hint that the tiles of a loop's body, or of a block, end with it."""
    return Directive(directives.LexicalScopeDirective, ScopeKind.HINT)
