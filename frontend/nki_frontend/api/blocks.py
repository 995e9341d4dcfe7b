"""`par_dim`, and the blocks that it leaves in a kernel that has not been ported whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from nki_dialect.diagnostics import Code, KernelIndexError
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.objections import uses
from nki_dialect.tracer.recording.recorder import ACTIVE
from nki_dialect.tracer.recording.sites import error_here
from nki_dialect.tracer.skipping.state import Unchanging
from nki_dialect.tracer.values.tensor import NkiTensor


class par_dim(int):
    """Marks the partition dimension in a shape. Those before it count blocks."""

    __slots__ = ()

    def __new__(cls, size: Any) -> Self:
        if (recorder := ACTIVE.get()) is not None and not recorder.is_classic:
            recorder.has_blocks = True
            uses("nki.language.par_dim")
        return super().__new__(cls, size)


@dataclass(frozen=True, eq=False)
class Blocks(Unchanging):
    """A list of tiles, or of further lists, that takes one subscript for all its dimensions."""

    items: Sequence[NkiTensor | Blocks]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.items), *self.items[0].shape

    @property
    def dtype(self) -> object:
        return self.items[0].dtype

    def __getitem__(self, key: object) -> Any:
        first, *rest = key if type(key) is tuple else (key,)
        index = arguments.integer(first, "the index of a block")
        if not 0 <= index < len(self.items):
            message = f"there are {len(self.items)} blocks, found the index {index}"
            raise error_here(message, Code.OUT_OF_BOUNDS, KernelIndexError)
        return self.items[index][tuple(rest)] if rest else self.items[index]

    def __setitem__(self, key: object, value: object) -> None:
        self[key][...] = value


def blocks_of(shape: Any, buffer: object, make: Callable[[Any], NkiTensor]) -> Any:
    """`make(shape)`, or a tile for each block if `par_dim` says that the shape has any."""
    is_marked = isinstance(shape, Sequence) and par_dim in map(type, shape[1:])
    if not (is_marked and arguments.buffer(buffer).on_chip):
        return make(shape)
    count = arguments.integer(shape[0], "a count of blocks")
    return Blocks([blocks_of(shape[1:], buffer, make) for _ in range(count)])
