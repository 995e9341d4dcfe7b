"""Large memory is used again, but never while an array still lies on it."""

import nki
import nki.isa as nisa
import numpy as np
from numpy.testing import assert_array_equal

from helpers import hbm
from nki_interpreter import recycling
from nki_interpreter.recycling import aligned_bytes

SIZE = 3 << 20


def test_a_block_is_used_again_only_when_its_last_view_has_gone():
    view = aligned_bytes(SIZE).view(np.float32).reshape(-1, 4)[:, 1:]
    address = view.ctypes.data - view.itemsize
    other = aligned_bytes(SIZE)
    assert not np.shares_memory(view, other)
    del view
    assert aligned_bytes(SIZE - 100).ctypes.data == address


def test_spare_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(recycling, "_MOST_SPARE", 2 * SIZE)
    blocks = [aligned_bytes(SIZE) for _ in range(5)]
    blocks.clear()
    assert sum(block.size for block in recycling._spare.values()) == 2 * SIZE


def test_a_later_run_leaves_an_earlier_result_alone():
    @nki.jit
    def kernel(x):
        nisa.dma_copy(out := hbm(x.shape), x)
        return out

    rows = [kernel(np.full((128, 4096), n, np.float32))[n] for n in range(3)]
    assert_array_equal(rows, np.arange(3.0)[:, None].repeat(4096, axis=1))
