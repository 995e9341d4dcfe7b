"""A run-time scalar leaves a loop only if every iteration would find the same."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, indices, ramp, stored
from paths import block, check

X = ramp(4, 32)


@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_loop_of_transfers_that_are_skipped_together_is_batched(number):
    def kernel(table, number):
        tile, chosen = nl.zeros((4, 16), nl.float32), fetch(number)
        for i in range(8):
            source = table.ap([[16, 4], [1, 2]], 2 * i, scalar_offset=chosen, indirect_dim=0)
            nisa.dma_copy(block(tile, i), source, oob_mode=nisa.oob_mode.skip)
        return stored(tile)

    table = X.reshape(2, 4, 16)
    want = table[number] if number < 2 else np.zeros((4, 16))
    assert not check(kernel, [table, indices(number)], want).loops


def test_an_offset_that_stays_the_same_lets_the_loop_be_batched():
    def kernel(x, start):
        out, first = hbm((8, 4, 2)), fetch(start)
        for i in range(8):
            nisa.dma_copy(out[i], x[i, :, nl.ds(nisa.scalar_load(first), 2)])
        return out

    x = X.reshape(8, 4, 4)
    assert not check(kernel, [x, indices(1)], x[:, :, 1:3]).loops


def test_an_offset_that_the_loop_changes():
    def kernel(x, start):
        out, first = hbm((4, 16)), fetch(start)
        for i in range(8):
            nisa.dma_copy(block(out, i), x[:, nl.ds(nisa.scalar_load(first), 2)])
            nisa.tensor_scalar(first, first, nl.add, 2)
        return out

    assert check(kernel, [X, indices(3)], X[:, 3:19]).loops == [8]


def test_an_offset_for_each_iteration():
    def kernel(x, starts):
        out, tile = hbm((4, 16)), fetch(starts)
        for i in range(8):
            nisa.dma_copy(block(out, i), x[:, nl.ds(nisa.scalar_load(block(tile, i, 1)), 2)])
        return out

    starts = np.arange(14, -1, -2, dtype=np.int32).reshape(1, 8)
    want = X[:, :16].reshape(4, 8, 2)[:, ::-1].reshape(4, 16)
    assert check(kernel, [X, starts], want).loops == [8]


def test_a_loop_that_never_runs_has_no_fault():
    def kernel(x, start, count):
        first = fetch(start)
        tile = nl.zeros((4, 2), nl.float32)
        for _ in nl.sequential_range(nisa.scalar_load(fetch(count))):
            nisa.dma_copy(tile, x[:, nl.ds(nisa.scalar_load(first), 2)])
        return stored(tile)

    assert not nki.simulate(kernel)(X, indices(99), indices(0)).any()
