"""Lets private buffers that are never live together share memory, which stays in the cache.

This is linear scan, with a list of free arrays for each size. If `a` is last used before `b` is
declared, and the two are equally large, then `b` gets the array of `a`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from nki_interpreter.memory import Array
from nki_interpreter.recycling import aligned_bytes
from nki_interpreter.tuned.plan import Buffer, BufferRole, Declare, Node, blocks_of, steps

_LARGEST_KEPT = 8 << 20
"""A larger buffer gets new memory in each run, so that a cached program holds little."""


class Scratch:
    def __init__(self, body: Sequence[Node]) -> None:
        self.arrays: dict[Buffer, Array] = {}
        self.outlived: dict[Buffer, list[Buffer]] = {}
        """For each larger buffer, those whose memory can go when it is declared."""
        self._free: dict[int, list[Array]] = defaultdict(list)
        self._dead: list[Buffer] = []
        self._assign(body)

    def _assign(self, block: Sequence[Node]) -> None:
        ending = _endings(block)
        for position, node in enumerate(block):
            if isinstance(node, Declare) and node.buffer.role is BufferRole.PRIVATE:
                self._begin(node.buffer)
            for inner in blocks_of(node):
                self._assign(inner)
            for buffer in ending[position]:
                if buffer in self.arrays:
                    self._free[buffer.nbytes].append(self.arrays[buffer])
                else:
                    self._dead.append(buffer)

    def _begin(self, buffer: Buffer) -> None:
        if buffer.nbytes > _LARGEST_KEPT:
            self.outlived[buffer], self._dead = [*self._dead, buffer], []
        else:
            spare = self._free[buffer.nbytes]
            self.arrays[buffer] = spare.pop() if spare else aligned_bytes(buffer.nbytes)


def _endings(block: Sequence[Node]) -> dict[int, list[Buffer]]:
    """The block's private buffers, by the position of their last use."""
    last_use: dict[Buffer, int] = {}
    for position, node in enumerate(block):
        if isinstance(node, Declare) and node.buffer.role is BufferRole.PRIVATE:
            last_use[node.buffer] = position
        for step in steps([node]):
            for view in step.views.values():
                if view.buffer in last_use:
                    last_use[view.buffer] = position
    ending = defaultdict(list)
    for buffer, position in last_use.items():
        ending[position].append(buffer)
    return ending
