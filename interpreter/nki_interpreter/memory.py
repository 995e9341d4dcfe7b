"""SBUF, PSUM and HBM as bytes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.accumulation import WrittenRegion
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import ON_CHIP, Space
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import TensorType
from nki_dialect.ops.memory import Address, Allocation, Placement
from nki_dialect.support.xdsl_internals import walk
from nki_interpreter.recycling import aligned_bytes

Array = NDArray[Any]

FRESH_VARIABLE = "NKI_FRESH_MEMORY"
_UNDEFINED_INTEGER = 4
_UNDEFINED_BYTE = 0xFF
"""A NaN in every float format."""


def _starts_as_zeros() -> bool:
    setting = os.environ.get(FRESH_VARIABLE) or "marked"
    if setting not in ("marked", "zeros"):
        raise ValueError(f"{FRESH_VARIABLE} must be marked or zeros, found {setting!r}")
    return setting == "zeros"


def starting_byte() -> int:
    """What SBUF and PSUM hold when a run begins."""
    return 0 if _starts_as_zeros() else _UNDEFINED_BYTE


def fill_undefined(array: Array, dtype: DType) -> None:
    if _starts_as_zeros():
        array.view(f"u{array.itemsize}")[...] = 0
    elif dtype.is_float:
        raw = f"u{array.itemsize}"  # NumPy would convert the NaN for each element
        array.view(raw)[...] = np.array(np.nan, array.dtype).view(raw)
    elif dtype.is_integer:
        array[...] = _UNDEFINED_INTEGER
    else:
        array.view(np.uint8)[...] = _UNDEFINED_BYTE


def _part(flags: Array, region: WrittenRegion) -> Array:
    length = flags.shape[1]
    offset = region.partition * length + region.start
    return np.ndarray((region.rows, *region.shape), bool, flags, offset, (length, *region.strides))


class Accumulation:
    """Which elements of one tile a matmul has written since the tile was allocated."""

    def __init__(self, tile: TensorType) -> None:
        self._tile = tile
        self._written: set[WrittenRegion] = set()

    @property
    def regions(self) -> int:
        return len(self._written)

    def claim(self, region: WrittenRegion) -> bool | Array:
        """Mark the region as written, and say which of its elements were already."""
        overlapping = self._mark(region)
        if not overlapping or overlapping == [region]:
            return bool(overlapping)
        flags = np.zeros((self._tile.rows, self._tile.row_bytes), bool)
        for earlier in overlapping:
            _part(flags, earlier)[...] = True
        return _part(flags, region).reshape(region.rows, -1)

    def _mark(self, region: WrittenRegion) -> list[WrittenRegion]:
        if region in self._written:
            return [region]
        overlapping = [earlier for earlier in self._written if earlier.may_overlap(region)]
        self._written.add(region)
        return overlapping


@dataclass(eq=False)
class TensorBytes:
    """A tensor's bytes: part of SBUF or PSUM if it is placed, and otherwise its own."""

    type: TensorType
    data: Array
    base: int
    pitch: int
    """The distance between partitions."""
    is_fresh: bool
    _accumulation: Accumulation | None = None

    @staticmethod
    def holding(kind: TensorType, array: Array) -> TensorBytes:
        return TensorBytes(
            kind, array.reshape(-1).view(np.uint8), 0, kind.row_bytes, is_fresh=False
        )

    @property
    def accumulation(self) -> Accumulation:
        self._accumulation = self._accumulation or Accumulation(self.type)
        return self._accumulation

    @cached_property
    def pointer(self) -> int:
        """To its first byte, for compiled code."""
        return self.defined_bytes().ctypes.data + self.base

    def defined_bytes(self) -> Array:
        """`data`, where a fresh tensor gets the undefined value when it is first looked at."""
        if self.is_fresh:
            self.is_fresh, whole = False, self.type
            everything = self.view(whole.dtype, whole.shape, whole.strides, 0, 0)
            fill_undefined(everything, whole.dtype)
        return self.data

    def view(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        strides: Sequence[int],
        partition: int,
        start: int,
    ) -> Array:
        """An array on the tensor's bytes."""
        data = self.defined_bytes()
        steps = [stride * dtype.itemsize for stride in strides]
        if self.type.space.on_chip:
            steps[0] = self.pitch
        offset = self.base + partition * self.pitch + start * dtype.itemsize
        return np.ndarray(shape, dtype.dtype, data, offset, steps)


class Machine:
    """The memories of one core during one run.

    Partitions are cut short above the program's highest address, which no access can tell.
    """

    def __init__(self, partitions: int, lengths: dict[Space, int]) -> None:
        self.partitions, self.lengths = partitions, lengths
        self._memories: dict[Space, Array] = {}

    def new_tensor(self, op: Allocation, address: Address | None) -> TensorBytes:
        tile = op.tile
        if address is None:
            return TensorBytes(
                tile, np.empty(tile.nbytes, np.uint8), 0, tile.row_bytes, is_fresh=True
            )
        pitch = self.lengths[tile.space]
        if tile.space not in self._memories:
            self._memories[tile.space] = aligned_bytes(self.partitions * pitch)
            self._memories[tile.space].fill(starting_byte())
        base = address[0] * pitch + address[1]
        is_fresh = op.placement is not Placement.PINNED
        return TensorBytes(tile, self._memories[tile.space], base, pitch, is_fresh)


def partition_lengths(function: FuncOp) -> dict[Space, int]:
    """How many bytes of each partition the function's placed tiles can reach."""
    target, ranges = target_of(function), Ranges()
    ends = dict.fromkeys(ON_CHIP, 0)
    for op in walk(function):
        if isinstance(op, Allocation):
            tile = op.tile
            for _, byte in op.addresses():
                if (end := ranges.of(byte)[1] + tile.row_bytes) > ends[tile.space]:
                    ends[tile.space] = min(end, target.capacity(tile.space))
    return {space: target.aligned(space, end) for space, end in ends.items()}


class Family:
    """The tensors of one execution of an allocation, made as they are first used."""

    def __init__(self, machine: Machine, op: Allocation, addresses: Sequence[Address]) -> None:
        self._machine, self._op, self._addresses = machine, op, addresses
        self._members: dict[int, TensorBytes] = {}

    def __getitem__(self, index: int) -> TensorBytes:
        if index not in self._members:
            address = self._addresses[index % len(self._addresses)] if self._addresses else None
            self._members[index] = self._machine.new_tensor(self._op, address)
        return self._members[index]
