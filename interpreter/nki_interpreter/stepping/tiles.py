"""Tensors that remember where they came from, and whether their values are known."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.memory import Address, Allocation, Placement, label_of
from nki_interpreter.memory import Array, Machine, TensorBytes

_NO_BYTES = np.empty(0, np.uint8)
"""A run without data never looks at most tensors, so they get their bytes only once it does."""


@dataclass(eq=False, kw_only=True)
class Tile(TensorBytes):
    root: SSAValue
    """The argument, or the result of the allocation."""
    address: Address | None = None
    is_pinned: bool = False
    is_known: bool = True
    """False if some of it follows from data that the run was not given."""
    was_written: bool = False
    shadow: Any = None
    """For whoever watches the run."""

    @staticmethod
    def argument(root: SSAValue, array: Array | None) -> Tile:
        kind = tensor_type(root)
        data = _NO_BYTES if array is None else array.reshape(-1)
        return Tile(
            kind,
            data.view(np.uint8),
            0,
            kind.row_bytes,
            False,
            root=root,
            is_known=array is not None,
        )

    def defined_bytes(self) -> Array:
        if not self.data.size:
            self.data = (np.empty if self.is_fresh else np.zeros)(self.type.nbytes, np.uint8)
        return super().defined_bytes()

    @property
    def is_allocated(self) -> bool:
        return isinstance(self.root.owner, Allocation)

    @property
    def label(self) -> str:
        return label_of(self.root)

    @property
    def definition(self) -> Operation:
        """Its allocation, or the function whose argument it is."""
        owner = self.root.owner
        found = owner if isinstance(owner, Operation) else owner.parent_op()
        assert found is not None
        return found


class TileMachine(Machine):
    def new_tensor(self, op: Allocation, address: Address | None) -> Tile:
        if address is None:
            kind = op.tile
            return Tile(kind, _NO_BYTES, 0, kind.row_bytes, is_fresh=True, root=op.results[0])
        plain = super().new_tensor(op, address)
        return Tile(
            plain.type,
            plain.data,
            plain.base,
            plain.pitch,
            plain.is_fresh,
            root=op.results[0],
            address=address,
            is_pinned=op.placement is Placement.PINNED,
        )
