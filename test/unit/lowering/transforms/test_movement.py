"""The transforms that move data, as a search uses them. `test/lit/passes` shows each one's IR."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, ramp, sbuf, scaled
from nki_dialect.ir.affine import Expr
from nki_lowering import BlockForReusePass, FuseProducersPass, StackPass, StagePass
from nki_lowering.transforms.movement.layouts import Axis, Layout, union
from random_kernels import random_draft
from random_kernels.checks import check_movement
from random_kernels.transforms import MOVEMENT


def test_random_drafts_keep_their_bits_and_their_findings():
    fired = set()
    for case in (random_draft(seed, size=2) for seed in (0, 3, 4, 9, 17, 21, 23)):
        outcome = check_movement(case)
        assert not outcome.failures, case
        fired |= outcome.fired
    assert fired == set(MOVEMENT)


def best(kind, program):
    steps = [program.lower(str(step)) for step in kind.plans(program.module)]
    return min(steps, key=lambda step: step.lower().estimate().seconds)


@nki.jit(platform_target="trn2")
def matmul(a_t, b):
    (depth, rows), columns = a_t.shape, b.shape[1]
    out = hbm((rows, columns))
    for m in range(0, rows, 128):
        for n in range(0, columns, 512):
            shape = min(128, rows - m), min(512, columns - n)
            total, done = nl.ndarray(shape, nl.float32, buffer=nl.psum), sbuf(shape)
            for k in range(0, depth, 128):
                left = fetch(a_t[k : k + 128, m : m + shape[0]])
                nisa.nc_matmul(total, left, fetch(b[k : k + 128, n : n + shape[1]]))
            nisa.tensor_copy(dst=done, src=total)
            nisa.dma_copy(dst=out[m : m + shape[0], n : n + shape[1]], src=done)
    return out


def test_a_ragged_nest_loads_its_inputs_once_if_they_fit():
    a_t, b = ramp(256, 600), ramp(256, 1100, seed=1)
    program = best(StagePass, matmul.trace(a_t, b))
    np.testing.assert_array_equal(program.run(a_t, b), a_t.T @ b)
    assert program.lower().estimate().hbm_read_bytes < 1.5 * (a_t.nbytes + b.nbytes)


@pytest.mark.parametrize(("depth", "columns"), [(2048, 4096), (16384, 1024)])
def test_blocks_keep_the_array_busy_when_no_operand_fits(depth, columns):
    shapes = (nki.TensorSpec((depth, size), nl.bfloat16) for size in (1024, columns * 2))
    estimate = best(BlockForReusePass, matmul.trace(*shapes)).lower().estimate()
    assert estimate.seconds < 1.2 * estimate.busy["tensor"]


@nki.jit
def doubled_twice(x):
    middle, out = nl.ndarray(x.shape, x.dtype, buffer=nl.private_hbm), hbm(x.shape)
    for source, result, width in (x, middle, 4), (middle, out, x.shape[1]):
        for start in range(0, x.shape[0], 16):
            rows = slice(start, min(start + 16, x.shape[0]))
            for column in range(0, x.shape[1], width):
                part = rows, slice(column, min(column + width, x.shape[1]))
                nisa.dma_copy(dst=result[part], src=scaled(fetch(source[part]), 2.0))
    return out


def test_a_round_trip_in_ragged_pieces_goes_and_the_partitions_fill():
    x = ramp(72, 18)
    program = best(FuseProducersPass, doubled_twice.trace(x))
    estimate = program.lower().estimate()
    assert (estimate.hbm_read_bytes, estimate.hbm_write_bytes) == (x.nbytes, x.nbytes)
    stacked = best(StackPass, program)
    assert "<64x18xf32, sbuf>" in str(stacked)
    np.testing.assert_array_equal(stacked.run(x), 4 * x)


def test_staging_gives_way_where_the_arguments_alias():
    def shifted(x, y):
        for i in range(8):
            nisa.dma_copy(dst=y[:, i : i + 1], src=scaled(fetch(x[:, i : i + 1]), 2.0))

    program = best(StagePass, nki.jit(shifted).trace(ramp(1, 8), ramp(1, 8)))
    row = np.ones((1, 9), np.float32)
    program.run(row[:, :8], row[:, 1:])
    np.testing.assert_array_equal(row[0], 2.0 ** np.arange(9))


def test_a_layout_moves_each_element_of_a_view_or_declines():
    layout = Layout.of([Axis(4, 100, 8), Axis(8, 1, 1)])
    assert layout.translate(Expr(307), ((-100, 3), (-2, 4))) == (Expr(31), (-8, -2))
    assert layout.translate(Expr(6), ((1, 3),)) is None
    assert layout.translate(Expr(300), ((100, 2),)) is None
    assert union([(1, 8), (2, 3), (-100, 2), (0, 5)]) == ((100, 2), (1, 12))
