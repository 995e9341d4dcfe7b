"""What the checker keeps beside each tensor."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from nki_dialect.analysis.access import Access
from nki_dialect.enums import Space
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.memory import Allocation
from nki_interpreter.checker.log import distinct
from nki_interpreter.checker.taint import Marks, Window
from nki_interpreter.checker.taint_kinds import UNWRITTEN
from nki_interpreter.memory import Array
from nki_interpreter.stepping import Tile


@dataclass(eq=False, slots=True)
class Shadow:
    cell: int
    """Its size in bytes."""
    marks: Marks
    """Whether each element is sound, or else why not."""
    tenant: Any = None
    """For a placed tile, its entry among those that share the memory."""
    foreign: Marks | None = None
    """In PSUM, what a matmul must not add to."""
    sums_read: Marks | None = None
    """In PSUM, when each element was read, unless it has been written since."""
    stamps: Marks | None = None
    """When each element was written, for loops that may carry nothing."""
    histories: dict[int, tuple[Marks, Marks]] = field(default_factory=dict)
    """The last write and the last read by each core."""

    def blank(self) -> Marks:
        return Marks(self.marks.shape)


class Touch(NamedTuple):
    """One operand of one execution of an instruction."""

    field: str
    tile: Tile
    shadow: Shadow
    window: Window


class Tally(Marks):
    """Those of an output that nothing reads, and on which no mark is overwritten."""

    __slots__ = ("written",)

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape)
        self.written: set[int] = set()

    def write(self, window: Window, marks: int | Array) -> None:
        if isinstance(marks, int):
            self.written.add(marks)
        else:
            self.written.update(distinct(marks if window.mask is None else marks * window.mask))


class Cells:
    """The size of each tensor's cells. Tensors that can share bytes share one size.

    Arguments on one piece of memory also share a shadow: `aliases` gives the byte at which each
    starts. If there are `suspects`, other tensors are known to be written before they are read.
    """

    def __init__(
        self,
        accesses: Iterable[Access],
        aliases: Sequence[Mapping[SSAValue, int]],
        suspects: Container[object] | None,
    ) -> None:
        self.suspects = suspects
        self.tallied: Container[SSAValue] = ()
        self._sizes: dict[SSAValue | Space, int] = defaultdict(int)
        self._keys: dict[SSAValue, SSAValue | Space] = {}
        self._starts: dict[SSAValue, int] = {}
        for group in aliases:
            first, itemsizes = next(iter(group)), (tensor_type(a).dtype.itemsize for a in group)
            self._sizes[first] = math.gcd(*itemsizes, *group.values())
            self._keys.update(dict.fromkeys(group, first))
            self._starts.update(group)
        for access in accesses:
            key = self._keys.get(access.root) or self._enter(access.root)
            self._sizes[key] = math.gcd(self._sizes[key], access.view.dtype.itemsize)
        self._common: dict[SSAValue, Shadow] = {}
        for group in aliases:
            cell = self.size(next(iter(group)))
            end = max(start + tensor_type(root).nbytes for root, start in group.items())
            shadow = Shadow(cell, Marks((1, end // cell), 0, np.uint16))
            self._common.update(dict.fromkeys(group, shadow))

    def _enter(self, root: SSAValue) -> SSAValue | Space:
        kind, owner = tensor_type(root), root.owner
        addresses = owner.addresses() if isinstance(owner, Allocation) else []
        key = self._keys[root] = kind.space if addresses else root
        steps = (step for _, byte in addresses for step in (byte.constant, *byte.terms.values()))
        self._sizes[key] = math.gcd(self._sizes[key], kind.dtype.itemsize, *steps)
        return key

    def size(self, root: SSAValue) -> int:
        return self._sizes[self._keys.get(root) or self._enter(root)]

    def window(self, access: Access) -> Window:
        """That of `access`, were it at the start of its tensor."""
        cell = self.size(access.root)
        window = Window.of(access, tensor_type(access.root), cell)
        if (start := self._starts.get(access.root)) is None:
            return window
        return window._replace(start=start // cell, is_whole=False)

    def shadow(self, tile: Tile) -> Shadow:
        if tile.shadow is None and tile.root in self._common:
            tile.shadow = self._common[tile.root]
        elif tile.shadow is None:
            cell, kind = self.size(tile.root), tile.type
            is_suspect = self.suspects is None or tile.root in self.suspects
            first = UNWRITTEN if tile.is_allocated and is_suspect else 0
            shape = kind.rows, kind.row_bytes // cell
            marks = Tally(shape) if tile.root in self.tallied else Marks(shape, first, np.uint16)
            tile.shadow = Shadow(cell, marks)
        shadow: Shadow = tile.shadow
        return shadow
