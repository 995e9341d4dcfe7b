"""Memory for arrays. A large block is used again once the last array on it has gone.

The system clears each page that it hands out, which takes as long as an elementwise kernel does.
"""

from __future__ import annotations

import weakref

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_CACHE_LINE = 64
_LEAST_RECYCLED, _MOST_SPARE = 1 << 20, 256 << 20
_SIZES_PER_OCTAVE = 8

_spare: dict[int, Bytes] = {}
"""By identity, oldest first. A finaliser may run between any two lines, so no lock can guard it."""


def aligned_bytes(count: int) -> Bytes:
    """They may hold anything."""
    if not _LEAST_RECYCLED <= count <= _MOST_SPARE:
        return _new_block(count)
    unit = (1 << count.bit_length() - 1) // _SIZES_PER_OCTAVE
    block = _block(count + -count % unit)
    # Through a memoryview, so that views keep this array alive, and not only the block.
    lent = np.frombuffer(block.data, np.uint8, count)
    weakref.finalize(lent, _keep, block).atexit = False
    return lent


def _block(size: int) -> Bytes:
    for key, block in reversed(_spare.copy().items()):
        if block.size == size and _spare.pop(key, None) is block:
            return block
    return _new_block(size)


def _new_block(count: int) -> Bytes:
    memory = np.empty(count + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + count]


def _keep(returned: Bytes) -> None:
    _spare[id(returned)] = returned
    total = 0
    for key, block in reversed(_spare.copy().items()):
        if (total := total + block.size) > _MOST_SPARE:
            _spare.pop(key, None)
