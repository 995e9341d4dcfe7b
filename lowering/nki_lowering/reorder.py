"""`nki-reorder`: let an engine run a later instruction while an earlier one waits."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from nki_dialect.speeds import REORDERED_ATTRIBUTE


@dataclass(frozen=True)
class ReorderPass(ModulePass):
    """Frees the order of each engine's instructions, as far as their bytes allow.

    The best order mixes iterations, and differs from one to the next. To spell it out would unroll
    every loop, so the module is marked, and the timing model finds the order as it plays.
    """

    name = "nki-reorder"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[REORDERED_ATTRIBUTE] = UnitAttr()
