"""`nki-pin-choices`: write out what the classic compiler chooses, where a port would lose by it.

```mlir
nki.tensor_copy(dst = %t, src = %p)    =>    nki.tensor_copy(dst = %t, src = %p, engine = scalar)
```

Engines are named if a loop has been folded into several. A port may have those on separate lines,
and then one loop would load the scalar engine and the next the vector engine, each in its turn.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from nki_dialect.ir.markers import CLASSIC
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ops import AllocOp, ForOp, UnrolledOp
from nki_dialect.ops.tile_groups import group_of
from nki_dialect.toolkit import Space, kernels
from nki_lowering.backend.engines.balance import balance


@dataclass(frozen=True)
class PinChoicesPass(ModulePass):
    """It leaves a current kernel alone. `nki-legalize` omits it, so that a search stays free."""

    name = "nki-pin-choices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernels(op):
            if CLASSIC not in function.attributes:
                continue
            may_balance = not is_disabled(function, Optimization.ENGINE_BALANCING)
            if may_balance and any(map(splits_a_ring, function.walk())):
                balance(function)


def splits_a_ring(op: Operation) -> bool:
    """Whether two pieces of a loop, its tail aside, each have a loop that repeats a PSUM tile."""
    pieces = list(op.block.ops) if isinstance(op, UnrolledOp) else []
    if pieces and not isinstance(pieces[-1], ForOp):
        pieces.pop()
    counts = Counter(group for piece in pieces for group in _recurring_psum(piece))
    return any(count > 1 for count in counts.values())


def _recurring_psum(piece: Operation) -> set[int]:
    inner = (op for loop in piece.walk() if isinstance(loop, ForOp) for op in loop.walk())
    tiles = (op for op in inner if isinstance(op, AllocOp) and op.tile.space is Space.PSUM)
    return {group for group in map(group_of, tiles) if group is not None}
