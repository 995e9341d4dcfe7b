"""Copies are removed, and reused tiles renamed, only where every read keeps its value."""

import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, ramp, reads_garbage, sbuf, scaled, stored
from paths import block, check

X = ramp(4, 12)


def test_a_load_and_a_store_go():
    assert check(lambda x: stored(scaled(fetch(x), 2.0)), [X], 2 * X).steps == ["tensor_scalar"]


def test_a_tile_keeps_what_it_loaded_when_its_source_changes():
    def kernel(x):
        tile = fetch(x)
        nisa.dma_copy(x, scaled(tile, 2.0))
        return stored(scaled(tile, 3.0))

    check(kernel, [X], 3 * X)


def test_a_source_that_changes_later_in_the_loop_that_reads_the_tile():
    def kernel(x):
        out, tile = hbm(x.shape), fetch(block(x, 0))
        for i in nl.affine_range(6):
            nisa.dma_copy(block(out, i), tile)
            nisa.dma_copy(block(x, 0), scaled(tile, 2.0))
        return out

    check(kernel, [X], np.tile(X[:, :2], 6))


def test_two_halves_are_swapped_in_place():
    def kernel(x):
        left, right = fetch(x[:, 0:6]), fetch(x[:, 6:12])
        nisa.dma_copy(x[:, 0:6], right)
        nisa.dma_copy(x[:, 6:12], left)
        return x

    check(kernel, [X], np.roll(X, 6, axis=1))


def test_a_store_does_not_overtake_a_read_of_its_destination():
    def kernel(x, y):
        new, old = scaled(fetch(y), 2.0), scaled(fetch(x), 3.0)
        nisa.dma_copy(x, new)
        return stored(old)

    check(kernel, [X, X + 1], 3 * X)


def test_a_store_does_not_overtake_a_write_of_its_destination():
    def kernel(x):
        out, tile = hbm(x.shape), fetch(x)
        last, first = scaled(tile, 2.0), scaled(tile, 3.0)
        nisa.dma_copy(out, first)
        nisa.dma_copy(out, last)
        return out

    check(kernel, [X], 2 * X)


@reads_garbage
def test_a_store_whose_offset_is_computed_after_its_tile():
    def kernel(x, where):
        out, tile = hbm(x.shape), scaled(fetch(block(x, 0)), 2.0)
        nisa.dma_copy(out[:, nl.ds(nisa.scalar_load(fetch(where)), 2)], tile)
        return out

    want = np.full(X.shape, np.nan)
    want[:, 5:7] = 2 * X[:, :2]
    check(kernel, [X, np.array([[5]], np.int32)], want)


def test_a_view_that_crosses_the_rows_of_a_strided_source():
    def kernel(x):
        tile = fetch(x.reshape((4, 3, 4))[:, :, 0:2])
        return stored(scaled(tile.reshape((4, 6))[:, 1:5], 2.0))

    check(kernel, [X], 2 * X.reshape(4, 3, 4)[:, :, :2].reshape(4, 6)[:, 1:5])


def test_a_loaded_tile_that_is_read_backwards_and_as_another_dtype():
    def kernel(x):
        out, tile = hbm((2, 4, 6), nl.uint32), fetch(x[:, 0:12:2])
        nisa.dma_copy(out[0], tile.ap([[6, 4], [-1, 6]], offset=5))
        nisa.dma_copy(out[1], tile.view(nl.uint16)[:, 1:12:2])
        return out

    x = np.arange(48, dtype=np.uint32).reshape(4, 12) * 0x30001
    check(kernel, [x], [x[:, 10::-2], x[:, ::2] >> 16])


@pytest.mark.parametrize("loop", [nl.affine_range, nl.static_range])
@pytest.mark.parametrize(
    ("origin", "is_affine"),
    [(lambda i: i, True), (lambda i: 5 - i, True), (lambda i: 3, True), (lambda i: i ^ 1, False)],
)
def test_a_tile_that_is_loaded_in_pieces(loop, origin, is_affine):
    def kernel(x):
        tile, out = sbuf(x.shape), hbm(x.shape)
        for i in loop(6):
            nisa.dma_copy(block(tile, i), block(x, origin(i)))
        for i in nl.affine_range(6):
            nisa.dma_copy(block(out, i), scaled(block(tile, i), 2.0))
        return out

    want = 2 * X.reshape(4, 6, 2)[:, [origin(i) for i in range(6)]].reshape(4, 12)
    assert ("dma_copy" not in check(kernel, [X], want).steps) == is_affine


@reads_garbage
def test_a_piece_that_is_never_loaded_stays_undefined():
    def kernel(x):
        tile = sbuf(x.shape)
        for i in nl.affine_range(5):
            nisa.dma_copy(block(tile, i), block(x, i))
        return stored(tile)

    check(kernel, [X], np.where(np.arange(12) < 10, X, np.nan))


def test_pieces_from_two_tensors():
    def kernel(x, y):
        tile = sbuf(x.shape)
        nisa.dma_copy(tile[:, 0:6], x[:, 0:6])
        nisa.dma_copy(tile[:, 6:12], y[:, 6:12])
        return stored(tile)

    check(kernel, [X, -X], np.where(np.arange(12) < 6, X, -X))


def test_a_tile_that_a_loop_loads_again_and_again():
    def kernel(x):
        tile = sbuf((4, 2))
        for i in nl.affine_range(6):
            nisa.dma_copy(tile, block(x, i))
        return stored(tile)

    check(kernel, [X], X[:, 10:])


def test_a_load_under_a_run_time_condition():
    def kernel(x, flag):
        tile = fetch(block(x, 0))
        with ncc.if_scope(nisa.scalar_load(fetch(flag)) > 0):
            nisa.dma_copy(tile, block(x, 1))
        return stored(tile)

    for flag in (0, 1):
        check(kernel, [X, np.array([[flag]], np.int32)], X[:, 2 * flag : 2 * flag + 2])


class TestReusedTiles:
    @pytest.mark.parametrize("slots", ["one", "list", "slices"])
    def test_tiles_allocated_ahead_of_the_loop_are_batched(self, slots):
        def kernel(x):
            out, large = hbm(x.shape), sbuf((4, 4))
            tiles = [sbuf((4, 2)) for _ in range(2)]
            for i in nl.affine_range(12):
                choices = {"one": tiles[0], "slices": block(large, i % 2)}
                tile = choices[slots] if slots in choices else tiles[i % 2]
                nisa.dma_copy(tile, block(x, i))
                nisa.tensor_scalar(tile, tile, nl.add, 1.0)
                nisa.dma_copy(block(out, i), tile)
            return out

        x = ramp(4, 24)
        plan = check(kernel, [x], x + 1)
        assert not plan.loops
        assert set(plan.steps) == {"tensor_scalar"}

    @reads_garbage
    def test_a_tile_that_is_read_before_the_iteration_writes_it(self):
        def kernel(x):
            out, tile = hbm(x.shape), sbuf((4, 2))
            for i in nl.affine_range(6):
                nisa.dma_copy(block(out, i), tile)
                nisa.dma_copy(tile, block(x, i))
            return out

        check(kernel, [X], np.hstack([np.full((4, 2), np.nan), X[:, :10]]))

    def test_a_tile_of_which_each_iteration_writes_only_a_part(self):
        def kernel(x):
            out, tile = hbm((6, 4, 12)), sbuf(x.shape)
            nisa.memset(tile, 0.0)
            for i in nl.affine_range(6):
                nisa.dma_copy(block(tile, i), block(x, i))
                nisa.dma_copy(out[i], tile)
            return out

        check(kernel, [X], [X * (np.arange(12) // 2 <= i) for i in range(6)])

    def test_a_read_that_reaches_past_the_last_write(self):
        def kernel(x):
            out, tile = hbm((4, 6)), fetch(x)
            nisa.memset(tile[:, 0:12:2], 0.0)
            nisa.dma_copy(out[:, 0:3], tile[:, 2:8:2])
            nisa.dma_copy(out[:, 3:6], tile[:, 1:7:2])
            return out

        check(kernel, [X], np.hstack([np.zeros((4, 3)), X[:, 1:7:2]]))

    def test_a_write_that_some_iterations_skip(self):
        def kernel(x):
            out, tile = hbm(x.shape), sbuf((4, 2))
            for i in nl.affine_range(6):
                with ncc.if_scope(i < 3):
                    nisa.dma_copy(tile, block(x, i))
                nisa.dma_copy(block(out, i), tile)
            return out

        check(kernel, [X], X.reshape(4, 6, 2)[:, [0, 1, 2, 2, 2, 2]].reshape(4, 12))

    def test_two_slices_that_are_live_together(self):
        def kernel(x):
            out, large = hbm((4, 10)), sbuf((4, 4))
            nisa.dma_copy(block(large, 0), block(x, 0))
            for i in nl.affine_range(5):
                nisa.dma_copy(block(large, (i + 1) % 2), block(x, i + 1))
                nisa.dma_copy(block(out, i), block(large, i % 2))
            return out

        check(kernel, [X], X[:, :10])


def test_a_gather_of_more_than_the_cache_holds():
    def kernel(x, rows):
        picked = x.ap([[1500, 50], [1, 1500]], vector_offset=fetch(rows), indirect_dim=0)
        nisa.dma_copy(tile := sbuf((50, 1500)), picked)
        return stored(tile)

    x, rows = ramp(60, 1500), np.arange(59, 9, -1, dtype=np.int32)
    check(kernel, [x, rows[:, None]], x[rows])
