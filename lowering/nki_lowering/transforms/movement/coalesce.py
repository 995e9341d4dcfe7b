"""`nki-coalesce{transfer=T}`: loads of neighbouring parts of a tensor become one.

```mlir
nki.dma_copy(dst = %a, src = %x[0:512])         nki.dma_copy(dst = %a, src = %x[0:514])
nki.dma_copy(dst = %b, src = %x[1:513])    =>   use(%a[0:512], %a[1:513], %a[2:514])
nki.dma_copy(dst = %c, src = %x[2:514])
use(%a, %b, %c)
```

It does for the loads of one block, as in a stencil or a pooling, what `nki-stage` does for those
of a loop. The parts may overlap or interleave, and nothing is loaded that none of them holds.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation

from nki_dialect.analysis.aliasing import Assumptions
from nki_dialect.analysis.traversal import root_of
from nki_dialect.ops import DmaCopyOp
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_lowering.transforms.loops.base import require_movable, require_undirected
from nki_lowering.transforms.loops.keep.inputs import require_unchanged
from nki_lowering.transforms.movement.mirrors import Mirror
from nki_lowering.transforms.movement.windows import Window, point_at
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, TargetedPass, number


@dataclass(frozen=True)
class CoalescePass(TargetedPass):
    name = "nki-coalesce"
    DONE: ClassVar = "coalesced"

    transfer: int
    """The identifier of the first load."""

    def target(self, ops: Ops) -> DmaCopyOp:
        return ops.find(self.transfer, DmaCopyOp)

    def planned(self, ops: Ops) -> Plan:
        first, assumptions = Mirror(load := self.target(ops)), Assumptions()
        parts = {first: 0, **dict(_neighbours(first))} if first.is_load else {}
        if len(parts) < 2 or len({mirror.tile for mirror in parts}) < len(parts):
            raise Refusal(f"no later load puts a like part of `{first.label}` in its own tile")
        lowest = min(parts.values())
        steps = _grid(offset - lowest for offset in parts.values())
        window = Window.stepped(first, first.origin + lowest, steps)
        operands = [operand for mirror in parts for operand in window.operands_of(mirror)]
        passed: list[Operation] = [load]
        while passed[-1] is not list(parts)[-1].transfer and (following := passed[-1].next_op):
            passed.append(following)
        for op in passed:
            require_undirected(op.walk())
            require_movable(op)
            require_unchanged([load], op, assumptions, whole=True)

        def rewrite() -> None:
            storage, rewriter = window.allocate(load), KernelRewriter.before(load)
            sides = {"dst": storage, "src": rewriter.view(window.far)}
            rewriter.insert(modelled_on(DmaCopyOp.of(**(load.arguments() | sides)), load))
            for mirror in parts:
                KernelRewriter.before(mirror.transfer).erase_with_views(mirror.transfer)
            point_at(storage, operands)

        return Plan(load, f"made one load of {len(parts)} of `{first.label}`", rewrite, assumptions)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, DmaCopyOp) and not op.src.type.on_chip:
            loads = _like_loads(op)
            if len(loads) > 1 and loads[0] is op:
                yield cls(number(op))


def _like_loads(load: DmaCopyOp) -> list[DmaCopyOp]:
    """Those of its block that take the same shape from the same tensor, itself included."""
    assert load.parent is not None
    return [
        op
        for op in load.parent.ops
        if isinstance(op, DmaCopyOp)
        and root_of(op.src) is root_of(load.src)
        and (op.src.type, op.dst.type) == (load.src.type, load.dst.type)
        and op.properties == load.properties
    ]


def _neighbours(first: Mirror) -> Iterator[tuple[Mirror, int]]:
    """The later loads whose parts lie at a fixed distance, each with that."""
    loads = _like_loads(first.transfer) if first.top is first.transfer else [first.transfer]
    for load in loads[loads.index(first.transfer) + 1 :]:
        with contextlib.suppress(Refusal):
            distance = ((mirror := Mirror(load)).origin - first.origin).value
            if distance is not None and mirror.top is load and mirror.layout == first.layout:
                yield mirror, distance


def _grid(offsets: Iterable[int]) -> list[tuple[int, int]]:
    """The strides and counts that give just these: (1, 2) and (8, 2) for 0, 1, 8 and 9."""
    steps, left = [], sorted(set(offsets))
    while len(left) > 1:
        stride = left[1]
        count = next((n for n, offset in enumerate(left) if offset != n * stride), len(left))
        if left != [start + n * stride for start in left[::count] for n in range(count)]:
            raise Refusal("the parts are not evenly spaced")
        steps.append((stride, count))
        left = left[::count]
    return steps
