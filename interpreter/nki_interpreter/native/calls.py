"""A kernel, and the tasks in which it covers strided operands."""

from __future__ import annotations

import math
from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from nki_interpreter.native.assembly import NativeFunction
from nki_interpreter.native.jit import compile_kernels

LEAST_SHARE = 4e-6
"""In seconds. To hand less to another thread costs more than it saves."""


class Source(Hashable, Protocol):
    """All that a kernel's code depends on."""

    def write(self, k: NativeFunction) -> None: ...


_addresses: dict[Source, int] = {}


def compile_sources(sources: Iterable[Source]) -> None:
    """A call can be described only after this."""
    if new := {source: NativeFunction() for source in sources if source not in _addresses}:
        for source, kernel in new.items():
            source.write(kernel)
        _addresses.update(zip(new, compile_kernels(list(new.values())), strict=True))


class LoopDimension(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """In bytes, for each operand."""

    def scaled(self, size: int, factor: int) -> LoopDimension:
        return LoopDimension(size, tuple(stride * factor for stride in self.strides))


@dataclass(eq=False)
class NativeCall:
    """No task may touch what another writes, so they can run in any order and on any thread."""

    source: Source
    parameters: Sequence[int | Source]
    """A source stands for its kernel's address."""
    axes: Sequence[LoopDimension]
    """There is a task for each point. Outermost first."""
    offsets: Sequence[int]
    """For each operand, from its start to that of the first task."""
    seconds: float
    """A guess at the time of all tasks together."""

    @cached_property
    def tasks(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @cached_property
    def grain(self) -> int:
        """How many tasks a thread takes at a time."""
        shares = min(self.tasks, int(self.seconds / LEAST_SHARE))
        return -(-self.tasks // max(1, shares))

    def sources(self) -> Iterator[Source]:
        yield self.source
        yield from (item for item in self.parameters if not isinstance(item, int))

    @cached_property
    def description(self) -> array[int]:
        """As `driver.ll` reads it."""
        axes = [axis for axis in reversed(self.axes) if axis.size > 1]
        words = [_addresses[self.source], len(self.offsets), len(axes), self.grain]
        for size, strides in axes:
            words += size, *strides, *[0] * (len(self.offsets) - len(strides))
        words += (item if isinstance(item, int) else _addresses[item] for item in self.parameters)
        return array("q", words)
