"""New tensors. The dimensions before `par_dim` count blocks, each of which is a tile of its own.

A block is allocated when it is first used, so one that an iteration has to itself belongs to it.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, cast

import numpy as np

from nki_dialect.enums import Space
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import TensorType
from nki_dialect.rulebook import classic
from nki_dialect.tracer import arguments
from nki_dialect.tracer.calls import allocate
from nki_dialect.tracer.recording import symbols
from nki_dialect.tracer.recording.recorder import active
from nki_dialect.tracer.recording.records import Member, Storage
from nki_dialect.tracer.recording.reporting import COLLECTED
from nki_dialect.tracer.recording.sites import current_stack, error_here
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Abandoned, settled
from nki_dialect.tracer.skipping.blocks import Batches
from nki_dialect.tracer.skipping.spans import SkippingRecorder
from nki_dialect.tracer.skipping.state import Unchanging
from nki_dialect.tracer.typing.constructors import Constructors
from nki_dialect.tracer.values.index_tiles import OverhangingView, Ramp
from nki_dialect.tracer.values.keys import one_key_per_dimension
from nki_dialect.tracer.values.tensor import NkiTensor, new_view
from nki_frontend.api.blocks import par_dim
from nki_frontend.api.functions import transfers
from nki_frontend.api.functions.broadcasting import distinct_axes
from nki_frontend.api.functions.operands import is_number
from nki_frontend.api.memory import ndarray as new_tile
from nki_frontend.classic.allocation import Blocks, DirectAllocation
from nki_frontend.classic.block_keys import split_keys
from nki_frontend.classic.indexing import indexed
from nki_frontend.classic.tensor import Contents, Tensor, TensorOperators

_ZEROS = itertools.repeat(0)


@dataclass(slots=True)
class _Declaration:
    blocks: Blocks
    shape: tuple[int, ...]
    dtype: DType
    buffer: Space | DirectAllocation
    name: str
    fill: float | None
    tiles: dict[Blocks, Tensor] = field(default_factory=dict)
    source: Callable[[Blocks], Tensor] | None = None
    """Where the blocks come from, if they are views of another tensor's."""
    addresses: dict[Blocks, tuple[int, int] | None] = field(default_factory=dict)
    batches: Batches[Tensor] | None = None
    """Only where iterations may be skipped."""

    def __post_init__(self) -> None:
        if self.source is not None and IS_TENTATIVE.get():
            raise Abandoned("a view has block dimensions")

    @property
    def space(self) -> Space:
        return self.buffer.space if isinstance(self.buffer, DirectAllocation) else self.buffer

    def address(self, index: Blocks) -> tuple[int, int] | None:
        if not isinstance(self.buffer, DirectAllocation) or active().ignores_addresses:
            return None
        if (index := settled(index)) not in self.addresses:
            kind = TensorType.of(self.shape, self.dtype, self.space)
            self.addresses[index] = self.buffer.address(index, kind, active().target)
        return self.addresses[index]

    def check_addresses(self) -> None:
        """A check finds a bad one where the tensor is made, and not where a block is first used."""
        if isinstance(self.buffer, DirectAllocation) and COLLECTED.get() is not None:
            for index in np.ndindex(self.blocks):
                self.address(index)

    def tile(self, index: Blocks) -> Tensor | None:
        """None if it is out of bounds."""
        if self.batches is None and (tile := self.tiles.get(index)) is not None:
            return tile
        if any(map(operator.lt, index, _ZEROS)) or any(map(operator.ge, index, self.blocks)):
            return None
        if self.batches is None:
            tile = self.tiles[index] = self.new_tile(index)
            return tile
        recorder = cast(SkippingRecorder, active())
        tile, positions = self.batches.find(index, recorder.spans, self.new_tile)
        recorder.watch(tile, tile.place.storage.serial, is_shared=bool(positions))
        if not positions:
            return tile
        member = Member(tile.place.storage, positions)
        recorder.members.append(member)
        return Tensor(new_view(member, tile.place.layout), tile.contents)

    def new_tile(self, index: Blocks) -> Tensor:
        if self.source is not None:
            return self.source(index)
        recorder, address = active(), self.address(index)
        view = allocate(self.shape, self.dtype, self.space, self.name, address)
        view.storage.is_lazy = bool(self.blocks)
        contents = Contents(
            is_set=self.fill is not None, is_summed_onto=bool(self.fill), is_declared=True
        )
        if self.fill is not None:
            transfers.assign(view, self.fill, "full")
            if self.fill == 0 and self.space is Space.PSUM and recorder.latest:
                contents.zeroing = recorder.nesting.scope, recorder.latest[0]
        return Tensor(view, contents)


class BlockTensor(Unchanging, TensorOperators):
    """A tensor with block dimensions, of which `index` has chosen the first."""

    __slots__ = ("_declared", "_index")

    def __init__(self, declared: _Declaration, index: Blocks = ()) -> None:
        self._declared, self._index = declared, index

    @property
    def shape(self) -> tuple[int, ...]:
        return self.blocks + self._declared.shape

    @property
    def blocks(self) -> Blocks:
        """The block dimensions that are left."""
        return self._declared.blocks[len(self._index) :]

    @property
    def dtype(self) -> DType:
        return self._declared.dtype

    @property
    def buffer(self) -> Space:
        return self._declared.space

    def storages(self) -> list[Storage]:
        """Those of the blocks that have been used."""
        depth, tiles = len(self._index), self._declared.tiles
        return [tiles[index].place.storage for index in tiles if index[:depth] == self._index]

    def marked_shape(self) -> tuple[int, ...]:
        rows, *free = self._declared.shape
        return *self.blocks, par_dim(rows), *free

    def __repr__(self) -> str:
        return f"tensor({self.shape} {self.dtype} in {self.buffer}, with block dimensions)"

    def unwrapped(self) -> NkiTensor:
        left = self.blocks
        if math.prod(left) > 1:
            message = f"an operand's first dimension must be its partitions, found {self!r}"
            raise classic.BLOCK_OPERAND.broken(message).at(current_stack())
        return self[(0,) * len(left)].unwrapped()

    def __getitem__(self, key: object) -> Tensor | BlockTensor:
        keys, declared = key if type(key) is tuple else (key,), self._declared
        if EllipsisType in map(type, keys):
            keys = one_key_per_dimension(keys, self.shape)
        count = len(declared.blocks) - len(self._index)
        try:
            index = self._index + tuple(map(symbols.index, keys[:count]))
        except TypeError:
            return self._sliced(keys)
        if len(index) < len(declared.blocks):
            return BlockTensor(declared, index)
        if (tile := declared.tile(index)) is None:
            return self._outside(index, keys[count:])
        return Tensor(indexed(tile.place, keys[count:] or (...,)), tile.contents)

    def reshape(self, shape: Sequence[int]) -> BlockTensor:
        """The blocks may be regrouped and each reshaped, but their partitions stay."""
        sizes, rows = arguments.shape(shape, total=self.size), self._declared.shape[0]
        count = self.size // math.prod(self._declared.shape)
        for axis in range(1, len(sizes) - 1):
            if (math.prod(sizes[:axis]), sizes[axis]) == (count, rows):
                return self._viewed(sizes[:axis], sizes[axis:], self.dtype)
        raise error_here(f"reshape: {sizes} does not keep the blocks and partitions of {self!r}")

    def view(self, dtype: object) -> BlockTensor:
        (*others, last), wanted = self._declared.shape, arguments.dtype(dtype)
        inner = *others, last * self.itemsize // wanted.itemsize
        return self._viewed(self.blocks, inner, wanted)

    def expand_dims(self, axis: int | Sequence[int]) -> BlockTensor:
        """A new dimension ahead of the partitions counts blocks."""
        given, sizes = axis if isinstance(axis, Sequence) else [axis], list(self.marked_shape())
        for position in distinct_axes(given, (*sizes, *[1] * len(given)), "expand_dims"):
            sizes.insert(position, 1)
        first = list(map(type, sizes)).index(par_dim)
        return self._viewed(tuple(sizes[:first]), tuple(map(int, sizes[first:])), self.dtype)

    def broadcast_to(self, shape: Sequence[int]) -> BlockTensor:
        """A view, unless it repeats its blocks across partitions. New dimensions count blocks."""
        sizes, ours = arguments.shape(shape), self.blocks
        pairs = zip(self.shape[::-1], sizes[::-1], strict=False)
        if len(sizes) < self.ndim or any(size not in (1, wanted) for size, wanted in pairs):
            raise error_here(f"the shape {self.shape} does not broadcast to {sizes}")
        first = len(sizes) - len(self._declared.shape)
        blocks, inner = sizes[:first], sizes[first:]

        def source(index: Blocks) -> Tensor:
            tile = self[tuple(map(operator.mod, index[first - len(ours) :], ours))]
            assert isinstance(tile, Tensor)
            return tile.broadcast_to(inner)

        declared = _Declaration(blocks, inner, self.dtype, self.buffer, "", None, {}, source)
        if inner[0] != self._declared.shape[0]:  # copies, which must hold what is there now
            declared.tiles = {index: source(index) for index in np.ndindex(blocks)}
        return BlockTensor(declared)

    def _viewed(self, blocks: Blocks, inner: tuple[int, ...], dtype: DType) -> BlockTensor:
        def source(index: Blocks) -> Tensor:
            tile = self[np.unravel_index(np.ravel_multi_index(index, blocks), self.blocks)]
            assert isinstance(tile, Tensor)
            return tile.view(dtype).reshape(inner)

        return BlockTensor(_Declaration(blocks, inner, dtype, self.buffer, "", None, {}, source))

    def _sliced(self, keys: tuple[object, ...]) -> Tensor | BlockTensor:
        """Whole dimensions at the end of a subscript change nothing."""
        integers = itertools.takewhile(lambda key: isinstance(key, int | np.integer), keys)
        chosen: tuple[Any, ...] = tuple(integers)
        if all(isinstance(key, slice) and key == slice(None) for key in keys[len(chosen) :]):
            return BlockTensor(self._declared, self._index + tuple(map(symbols.index, chosen)))
        blocks, keys_of = split_keys(keys, self.blocks)

        def source(index: Blocks) -> Tensor:
            tile = self[keys_of(index)]
            assert isinstance(tile, Tensor)
            return tile

        first = source((0,) * len(blocks))
        view = _Declaration(blocks, first.shape, self.dtype, self.buffer, "", None, {}, source)
        return BlockTensor(view) if blocks else first

    def _outside(self, index: Blocks, keys: tuple[object, ...]) -> Tensor:
        """It serves only under a mask that is false."""
        declared = self._declared
        view = indexed(new_tile(declared.shape, declared.dtype, declared.space), keys or (...,))
        ramps = [Ramp(n, view.shape, (0,) * view.ndim) for n in index]
        return Tensor(OverhangingView.of(view, ramps, declared.blocks))

    def __setitem__(self, key: object, value: object) -> None:
        part = self[key]
        if isinstance(part, Tensor):
            self.FUNCTIONS["assign"](part, value)
        elif is_number(value):
            for block in range(len(part)):
                part[block] = value
        elif isinstance(value, BlockTensor) and value.shape == part.shape:
            for block in range(len(part)):
                part[block] = value[block]
        elif isinstance(value, TensorOperators) and value.shape == part.shape:
            self.FUNCTIONS["assign_to_blocks"](part, value)
        elif math.prod(part.blocks) == 1:
            part[(0,) * len(part.blocks)] = value
        else:
            raise error_here(f"{value!r} cannot be assigned to {part!r}: index its blocks")


def declare(
    shape: Sequence[int], dtype: object, buffer: object, name: str, fill: float | None
) -> Tensor | BlockTensor:
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    marked = [axis for axis, size in enumerate(sizes) if type(size) is par_dim]
    if len(marked) > 1:
        raise error_here(f"a shape has one par_dim, found {len(marked)} in {sizes}")
    if not isinstance(buffer, DirectAllocation):
        buffer = Space.SBUF if buffer is None else arguments.buffer(buffer)
    declared = _Declaration((), arguments.shape(sizes), arguments.dtype(dtype), buffer, name, fill)
    if declared.space.on_chip:
        first, sizes = sum(marked), declared.shape
        declared.blocks, declared.shape = (
            sizes[:first],
            (*sizes[first:], 1)[: max(2, len(sizes) - first)],
        )
    if isinstance(buffer, DirectAllocation):
        buffer.check_blocks(declared.blocks)
    if not declared.blocks:
        return declared.new_tile(())
    declared.name = name or active().arrive().variable or ""
    declared.check_addresses()
    if IS_TENTATIVE.get():
        declared.batches = Batches(declared.blocks, declared.tiles, active().next_serial())
    return BlockTensor(declared)


Constructors.classic_tensor = functools.partial(declare, fill=None)
