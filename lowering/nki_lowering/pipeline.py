"""The registry of passes, and the default pipeline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.transforms import get_all_passes
from xdsl.utils.exceptions import ArgSpecParseError

from nki_lowering.allocate import AllocatePass

DEFAULT_PIPELINE: tuple[ModulePass, ...] = (AllocatePass(),)


@dataclass(frozen=True)
class LowerPass(ModulePass):
    """Everything between a traced kernel and one that is ready to run."""

    name = "nki-lower"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in DEFAULT_PIPELINE:
            step.apply(ctx, op)


PASSES: tuple[type[ModulePass], ...] = (AllocatePass, LowerPass)

PassFactories = dict[str, Callable[[], type[ModulePass]]]


def available_passes() -> PassFactories:
    """Ours, and those of xDSL."""

    def factory(kind: type[ModulePass]) -> Callable[[], type[ModulePass]]:
        return lambda: kind

    return get_all_passes() | {kind.name: factory(kind) for kind in PASSES}


def parse_pipeline(spec: str) -> PassPipeline:
    """What `nki-opt -p` takes. Raises a `ValueError` that says what is wrong with it."""
    try:
        return PassPipeline.parse_spec(available_passes(), spec)
    except (ValueError, ArgSpecParseError) as error:
        ours = ", ".join(kind.name for kind in PASSES)
        raise ValueError(f"{str(error).rstrip()}\nThe passes of this dialect are {ours}.") from None
