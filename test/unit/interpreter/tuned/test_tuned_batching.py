"""Iterations run as one array operation only where no dependence forbids it."""

import itertools

import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, psum, ramp, reads_garbage, sbuf, scaled, stored
from paths import block, check


@pytest.mark.parametrize("loop", [nl.affine_range, nl.sequential_range, range])
def test_independent_iterations_are_batched_whatever_the_axis(loop):
    def kernel(x):
        out = hbm(x.shape)
        for i in loop(8):
            nisa.dma_copy(block(out, 7 - i), scaled(fetch(block(x, i)), 3.0))
        return out

    x = ramp(4, 16)
    assert not check(kernel, [x], 3 * x.reshape(4, 8, 2)[:, ::-1].reshape(4, 16)).loops


@pytest.mark.parametrize("trips", [8, 9, 11])
def test_batches_that_fit_the_cache_leave_a_remainder(trips):
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(trips):
            nisa.dma_copy(block(out, i, 256), scaled(scaled(fetch(block(x, i, 256)), 3.0), 2.0))
        return out

    x = ramp(128, trips * 256)
    assert check(kernel, [x], 6 * x).loops == [2]


@pytest.mark.parametrize(("read", "write"), list(itertools.product((0, 1, 2, 5), (0, 2, 3))))
def test_a_value_carried_through_memory_in_an_affine_range(read, write):
    def kernel(x):
        for i in nl.affine_range(6):
            doubled = scaled(fetch(x[:, nl.ds(2 * i + read, 2)]), 2.0)
            nisa.dma_copy(x[:, nl.ds(2 * i + write, 2)], doubled)
        return x

    x = ramp(2, 18)
    want = x.copy()
    for i in range(0, 12, 2):
        want[:, i + write : i + write + 2] = 2 * want[:, i + read : i + read + 2]
    assert check(kernel, [x], want).loops == [6] * (write > read)


def test_a_value_carried_in_a_tile():
    def kernel(x):
        out, total = hbm(x.shape), sbuf((4, 2))
        nisa.memset(total, 0.0)
        for i in nl.affine_range(8):
            nisa.tensor_tensor(total, total, fetch(block(x, i)), nl.add)
            nisa.dma_copy(block(out, i), total)
        return out

    x = ramp(4, 16)
    assert check(kernel, [x], x.reshape(4, 8, 2).cumsum(axis=1).reshape(4, 16)).loops == [8]


@pytest.mark.parametrize("step", [0, 1, -1])
@reads_garbage
def test_the_last_of_overlapping_stores_wins(step):
    def kernel(x):
        out = hbm((4, 16))
        for i in nl.affine_range(6):
            nisa.dma_copy(out[:, nl.ds(6 + step * i, 3)], fetch(block(x, i, 3)))
        return out

    x, want = ramp(4, 18), np.full((4, 16), np.nan)
    for i in range(6):
        want[:, 6 + step * i : 9 + step * i] = x[:, 3 * i : 3 * i + 3]
    check(kernel, [x], want)


@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 0), (1, 1)])
@reads_garbage
def test_two_stores_that_meet_in_different_iterations(first, second):
    def kernel(x):
        out = hbm((4, 14))
        for i in nl.affine_range(6):
            tile = fetch(block(x, i))
            nisa.dma_copy(block(out, i + first), scaled(tile, 2.0))
            nisa.dma_copy(block(out, i + second), scaled(tile, 3.0))
        return out

    x, want = ramp(4, 6, 2), np.full((4, 7, 2), np.nan)
    for i in range(6):
        want[:, i + first] = 2 * x[:, i]
        want[:, i + second] = 3 * x[:, i]
    check(kernel, [x.reshape(4, 12)], want.reshape(4, 14))


def test_a_dependence_that_shows_only_through_another_dtype():
    def kernel(x):
        for i in nl.affine_range(6):
            halves = fetch(x.view(nl.uint16)[:, nl.ds(2 * i, 2)])
            nisa.dma_copy(x[:, nl.ds(i + 1, 1)], halves.view(nl.uint32))
        return x

    x = np.arange(14, dtype=np.uint32).reshape(2, 7) * 0x10001
    check(kernel, [x], np.repeat(x[:, :1], 7, axis=1))


def test_a_dependence_between_the_inner_loops_of_two_iterations():
    def kernel(x):
        for i in nl.affine_range(4):
            for j in nl.affine_range(3):
                nisa.dma_copy(block(x, 3 * i + j + 3), scaled(fetch(block(x, 3 * i + 2 - j)), 2.0))
        return x

    x = ramp(2, 15, 2)
    want = x.copy()
    for i, j in np.ndindex(4, 3):
        want[:, 3 * i + j + 3] = 2 * want[:, 3 * i + 2 - j]
    assert check(kernel, [x.reshape(2, 30)], want.reshape(2, 30)).loops == [4]


@reads_garbage
def test_each_iteration_finds_its_tile_undefined():
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(4):
            tile = sbuf((2, 4))
            nisa.dma_copy(tile[:, nl.ds(i, 1)], x[:, nl.ds(4 * i, 1)])
            nisa.dma_copy(block(out, i, 4), tile)
        return out

    x, want = ramp(2, 16), np.full((2, 16), np.nan)
    want[:, ::5] = x[:, ::4]
    assert not check(kernel, [x], want).loops


def test_control_flow_that_follows_the_index():
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(6):
            tile = fetch(block(x, i))
            with ncc.if_scope(i > 3):
                nisa.tensor_scalar(tile, tile, nl.multiply, 100.0)
            for _ in nl.affine_range(i + 3):
                nisa.tensor_scalar(tile, tile, nl.add, 1.0)
            nisa.dma_copy(block(out, i), tile)
        return out

    x, i = ramp(2, 12), np.arange(12) // 2
    check(kernel, [x], x * np.where(i > 3, 100, 1) + i + 3)


def test_run_time_offsets_that_collide():
    def kernel(x, where):
        offsets = fetch(where)
        for i in nl.affine_range(5):
            row = x[nl.ds(nisa.scalar_load(offsets[:, nl.ds(i, 1)]), 1), :]
            nisa.dma_copy(row, scaled(fetch(row), 2.0))
        return x

    x = ramp(4, 3)
    check(kernel, [x, np.array([[1, 3, 1, 1, 0]], np.int32)], x * [[2], [8], [1], [2]])


def test_accumulation_state_is_each_iterations_own():
    def kernel(a, b):
        out, left = hbm((2, 12)), fetch(a)
        for i in nl.affine_range(4):
            acc, right = psum((2, 3)), fetch(block(b, i))
            nisa.nc_matmul(acc[:, 0:2], left, right)
            nisa.nc_matmul(acc[:, 1:3], left, right)
            nisa.dma_copy(block(out, i, 3), scaled(acc, 1.0))
        return out

    a, b = ramp(4, 2), ramp(4, 8, seed=1)
    want = (a.T @ b).reshape(2, 4, 2) @ [[1, 1, 0], [0, 1, 1]]
    assert not check(kernel, [a, b], want.reshape(2, 12)).loops


@pytest.mark.parametrize("consumer_first", [False, True])
def test_a_pipeline_written_by_hand_is_batched_in_the_order_of_its_data(consumer_first):
    def kernel(x):
        out, passed = hbm(x.shape), sbuf((4, 18))
        nisa.memset(block(passed, 0), 7.0)

        def produce(i):
            nisa.tensor_scalar(block(passed, i + 1), fetch(block(x, i)), nl.add, 1.0)

        def consume(i):
            nisa.dma_copy(block(out, i), scaled(block(passed, i), 2.0))

        first, second = (consume, produce) if consumer_first else (produce, consume)
        for i in nl.affine_range(8):
            first(i)
            second(i)
        return out

    x = ramp(4, 16)
    assert not check(kernel, [x], np.hstack([np.full((4, 2), 14), 2 * x[:, :14] + 2])).loops


def test_two_nodes_that_feed_each_other_are_not_batched():
    def kernel(x):
        even, odd = fetch(x), fetch(x)
        for i in nl.affine_range(6):
            nisa.tensor_scalar(block(even, i + 1), block(odd, i), nl.add, 1.0)
            nisa.tensor_scalar(block(odd, i + 1), block(even, i), nl.multiply, 2.0)
        return stored(even)

    x = ramp(2, 7, 2)
    even, odd = x.copy(), x.copy()
    for i in range(6):
        even[:, i + 1], odd[:, i + 1] = odd[:, i] + 1, even[:, i] * 2
    assert check(kernel, [x.reshape(2, 14)], even.reshape(2, 14)).loops == [6]


def staged(x, width):
    out = hbm(x.shape)
    for i in nl.sequential_range(x.shape[1] // width):
        with ncc.stage_scope():
            with ncc.pipeline_stage(0):
                tile = fetch(block(x, i, width))
            with ncc.pipeline_stage(1):
                tripled = scaled(tile, 3.0)
            with ncc.pipeline_stage(2):
                nisa.dma_copy(block(out, i, width), tripled)
    return out


def test_a_software_pipeline_is_batched():
    x = ramp(4, 40)
    plan = check(lambda x: staged(x, 2), [x], 3 * x)
    assert (plan.loops, plan.modelled) == ([], 0)
    assert not any(buffer.needs_fill for buffer in plan.buffers)


def test_a_software_pipeline_of_large_tiles_keeps_only_its_slots():
    x = ramp(128, 9 * 256)
    plan = check(lambda x: staged(x, 256), [x], 3 * x)
    assert sorted(buffer.size for buffer in plan.buffers) == [2 * 128 * 256, x.size]
    assert not plan.modelled


@pytest.mark.parametrize("mask", [[2] * 32, list(range(31, -1, -1)), [0, 1] * 16])
def test_a_shuffle_of_evenly_spaced_rows_is_batched(mask):
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(4):
            nisa.nc_stream_shuffle(tile := sbuf((32, 2)), fetch(block(x, i)), mask)
            nisa.dma_copy(block(out, i), tile)
        return out

    x = ramp(32, 8)
    assert check(kernel, [x], x[mask]).loops == ([4] if mask[:2] == [0, 1] else [])
