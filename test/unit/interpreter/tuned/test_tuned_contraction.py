"""A chain of matmuls becomes one only where that changes nothing but the order of additions."""

import ml_dtypes
import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, psum, ramp, sbuf
from paths import check, evicted

A, B = ramp(24, 4), ramp(24, 6, seed=1)
ONE_MATMUL = ["nc_matmul"]


def rows(matrix, k):
    return matrix[nl.ds(4 * k, 4), :]


def product(left, right):
    return A[4 * left : 4 * left + 4].T @ B[4 * right : 4 * right + 4]


def chain(loop=nl.affine_range, flag=lambda k: None, left=lambda k: k, right=lambda k: k):
    def kernel(a, b):
        acc = psum((4, 6))
        for k in loop(6):
            tiles = fetch(rows(a, left(k))), fetch(rows(b, right(k)))
            nisa.nc_matmul(acc, *tiles, accumulate=flag(k))
        return evicted(acc)

    return kernel


@pytest.mark.parametrize("flag", [lambda k: None, lambda k: k > 0], ids=["inferred", "given"])
@pytest.mark.parametrize(
    "loop",
    [
        nl.affine_range,
        nl.static_range,
        lambda n: nl.sequential_range(n, directives=ncc.multi_buffer(3)),
        lambda n: nl.sequential_range(n, directives=ncc.auto_pipeline(2)),
    ],
    ids=["folded", "unrolled", "rotated", "pipelined"],
)
def test_a_chain_is_one_matmul_however_it_is_lowered(loop, flag):
    plan = check(chain(loop, flag), [A, B], A.T @ B)
    assert (plan.steps, plan.loops) == (ONE_MATMUL, [])


def test_a_ragged_last_link_joins():
    def kernel(a, b):
        acc = psum((4, 6))
        for top in range(0, 24, 5):
            part = slice(top, min(top + 5, 24))
            nisa.nc_matmul(acc, fetch(a[part, :]), fetch(b[part, :]))
        return evicted(acc)

    assert check(kernel, [A, B], A.T @ B).steps == ONE_MATMUL


def test_operands_that_were_loaded_into_a_list_and_into_one_large_tile():
    def kernel(a, b):
        acc, rights = psum((4, 6)), sbuf((4, 6, 6))
        lefts = [fetch(rows(a, k)) for k in range(6)]
        for k in nl.static_range(6):
            nisa.dma_copy(rights[:, k, :], rows(b, k))
        for k in range(6):
            nisa.nc_matmul(acc, lefts[k], rights[:, k, :])
        return evicted(acc)

    assert check(kernel, [A, B], A.T @ B).steps == ONE_MATMUL


def test_a_chain_in_double_row_mode():
    def kernel(a, b):
        acc, mode = psum((2, 3)), nisa.matmul_perf_mode.double_row
        for k in range(6):
            nisa.nc_matmul(
                acc, fetch(a[nl.ds(4 * k, 4)]), fetch(b[nl.ds(4 * k, 4)]), perf_mode=mode
            )
        return evicted(acc)

    a, b = (m.reshape(24, 2, -1).astype(ml_dtypes.float8_e4m3) for m in (A, B))
    check(kernel, [a, b], A.reshape(48, 2).T @ B.reshape(48, 3))


LOOPS = pytest.mark.parametrize("loop", [nl.affine_range, nl.static_range])


@LOOPS
@pytest.mark.parametrize(
    ("flag", "counted"),
    [
        (lambda k: False, [5]),
        (lambda k: k != 3 and k > 0, [3, 4, 5]),
        (lambda k: k > 2, range(2, 6)),
    ],
)
def test_a_link_that_overwrites_ends_the_chain(loop, flag, counted):
    check(chain(loop, flag), [A, B], sum(product(k, k) for k in counted))


@LOOPS
@pytest.mark.parametrize("right", [lambda k: 2, lambda k: 5 - k, lambda k: k % 3, lambda k: k // 2])
def test_an_operand_that_does_not_continue(loop, right):
    check(chain(loop, right=right), [A, B], sum(product(k, right(k)) for k in range(6)))


@LOOPS
def test_a_chain_that_is_read_on_the_way(loop):
    def kernel(a, b):
        acc, partial = psum((4, 6)), sbuf((4, 6, 6))
        for k in loop(6):
            nisa.nc_matmul(acc, fetch(rows(a, k)), fetch(rows(b, k)))
            nisa.tensor_copy(partial[:, k, :], acc)
        return evicted(partial)

    sums = np.cumsum([product(k, k) for k in range(6)], axis=0)
    check(kernel, [A, B], sums.swapaxes(0, 1))


@LOOPS
def test_links_with_different_destinations(loop):
    def kernel(a, b):
        acc = psum((4, 6, 6))
        for k in loop(6):
            nisa.nc_matmul(acc[:, k, :], fetch(rows(a, k)), fetch(rows(b, k)))
        return evicted(acc)

    check(kernel, [A, B], np.stack([product(k, k) for k in range(6)], axis=1))


def test_a_chain_that_an_outer_loop_repeats_on_one_tile():
    def kernel(a, b):
        acc = psum((4, 6))
        for _ in range(3):
            for k in range(6):
                nisa.nc_matmul(acc, fetch(rows(a, k)), fetch(rows(b, k)))
        return evicted(acc)

    assert check(kernel, [A, B], 3 * A.T @ B).loops == []


def test_an_operand_that_is_computed_from_the_sum():
    def kernel(a):
        acc, state = psum((4, 4)), fetch(rows(a, 0))
        for k in range(3):
            nisa.nc_matmul(acc, fetch(rows(a, k)), state)
            nisa.tensor_copy(state, acc)
        return evicted(acc)

    state, total = A[:4], 0
    for k in range(3):
        state = total = total + A[4 * k : 4 * k + 4].T @ state
    check(kernel, [A], total)


@pytest.mark.parametrize(("width", "settled"), [(4, True), (6, False)])
def test_whether_matmuls_add_is_settled_before_the_run_unless_they_overlap_in_part(width, settled):
    def kernel(a, b):
        acc = psum((2, 8 + width))
        for k in nl.sequential_range(4):
            for n in nl.affine_range(3):
                rows, columns = nl.ds(2 * k, 2), nl.ds(4 * n, width)
                nisa.nc_matmul(acc[:, columns], fetch(a[rows, :]), fetch(b[rows, columns]))
        return evicted(acc)

    a, b = ramp(8, 2), ramp(8, 8 + width, seed=1)
    times = sum(np.isin(np.arange(8 + width), range(4 * n, 4 * n + width)) for n in range(3))
    plan = check(kernel, [a, b], a.T @ b * times)
    assert any(buffer.tracks_accumulation for buffer in plan.buffers) is not settled
    assert plan.loops == ([] if settled else [4, 3])
