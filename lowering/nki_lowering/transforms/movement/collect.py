"""`nki-collect{transfer=T}`: what a loop stores of a running value is collected in SBUF first.

```mlir
nki.for sequential %j = 0 to 512 {              nki.for sequential %j = 0 to 512 {
  add(%sum, %j)                                   add(%sum, %j)
  nki.dma_copy(dst = %y[%j], src = %sum)  =>      nki.tensor_copy(dst = %all[%j], src = %sum)
}                                               }
                                                nki.dma_copy(dst = %y, src = %all)
```

`nki-stage` lets instructions write straight into the wider tile, so it cannot take one that lives
on after its store. It can take a copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.ir import Operation

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import AllocOp, DmaCopyOp, ForOp, TensorCopyOp
from nki_dialect.ops.memory import label_of
from nki_dialect.rewriting.rewriter import KernelRewriter
from nki_lowering.transforms.loops.base import require_reorderable
from nki_lowering.transforms.loops.nests import nest_of
from nki_lowering.transforms.movement.mirrors import is_plain_transfer
from nki_lowering.transforms.movement.stage import stage
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, TargetedPass, number


@dataclass(frozen=True)
class CollectPass(TargetedPass):
    name = "nki-collect"
    DONE: ClassVar = "collected"

    transfer: int
    """The identifier of the store."""

    def target(self, ops: Ops) -> DmaCopyOp:
        return ops.find(self.transfer, DmaCopyOp)

    def planned(self, ops: Ops) -> Plan:
        near = Access.to((store := self.target(ops)).src)
        if not near.view.on_chip or not is_plain_transfer(store):
            raise Refusal("it is no plain store")
        loops = [op for op in ancestors(store) if isinstance(op, ForOp)]
        if not loops or loops[0].is_ancestor(near.root.owner):
            raise Refusal(f"`{label_of(near.root)}` outlives no iteration")
        require_reorderable(loops[0])

        def rewrite() -> None:
            rewriter = KernelRewriter.before(store)
            kind = TensorType.of(near.view.shape, near.view.dtype, near.view.space)
            copy = rewriter.insert(AllocOp.of(kind)).result
            copy.name_hint = "collected"
            rewriter.insert(TensorCopyOp.of(dst=copy, src=store.src))
            rewriter.update(store, src=copy)
            stage([nest_of(loops[-1])])

        summary = f"collected the values of `{label_of(near.root)}` in SBUF, for wider stores"
        return Plan(store, summary, rewrite)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if isinstance(op, DmaCopyOp) and not op.dst.type.on_chip:
            yield cls(number(op))
