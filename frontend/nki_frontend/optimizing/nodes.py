"""The programs that a search has reached."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from nki_frontend.optimizing.moves import Move
from nki_frontend.optimizing.scores import fullness_of, load_of, work_of

_LOAD_WEIGHT = 0.2
"""Where two engines are full, relief for one saves no time, but it has to count."""
_OP_COST = 5e-5
"""Each op adds this share to the cost, so that longer source has to earn its length."""


@dataclass(eq=False)
class Node:
    module: ModuleOp
    parent: Node | None = None
    move: Move = ()
    seconds: float = math.inf
    """By its IR, once that has been timed."""
    confirmed: float | None = None
    """By the judge, if that has taken it as the end of a step."""

    @cached_property
    def work(self) -> Mapping[str, float]:
        return work_of(self.module)

    @cached_property
    def fullness(self) -> float:
        return fullness_of(self.module)

    @cached_property
    def size(self) -> int:
        return sum(1 for _ in self.module.walk())

    @property
    def cost(self) -> float:
        """What the search brings down."""
        return (self.seconds + _LOAD_WEIGHT * load_of(self.work)) * (1 + _OP_COST * self.size)

    @property
    def gain(self) -> float:
        """The share of its parent's cost that it saves."""
        return 1 - self.cost / self.parent.cost if self.parent else 0.0

    def relief(self, work: Mapping[str, float]) -> float:
        """The share of its load that is gone, if only this work is left."""
        return 1 - load_of(work) / load_of(self.work)

    def path(self) -> list[Node]:
        """From the root to this one."""
        return [*self.parent.path(), self] if self.parent else [self]

    def last_confirmed(self) -> Node:
        return next(node for node in reversed(self.path()) if node.confirmed is not None)
