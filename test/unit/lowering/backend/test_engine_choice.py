"""`nki-assign-engines`: copies and broadcasts move to idle engines, and keep every bit."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, psum, ramp, sbuf, stored
from pass_helpers import lowered

STRANGE = np.array([0x80000000, 0x7F800000, 0x7FC00123, 0xFF800001, 1], np.uint32).view(np.float32)
"""Minus zero, infinity, two NaNs and the least number: what arithmetic might not keep."""


def strange(rows, columns):
    values = ramp(rows, columns)
    values[:, : len(STRANGE)] = STRANGE
    return values


def copies(x, **engine):
    first, second, third = (sbuf(x.shape) for _ in range(3))
    nisa.tensor_copy(dst=first, src=fetch(x), **engine)
    nisa.tensor_copy(dst=second, src=first, **engine)
    nisa.tensor_copy(dst=third, src=second, **engine)
    return stored(third)


@pytest.mark.parametrize(("target", "gigahertz"), [("trn1", 1.4), ("trn2", 1.2)])
def test_copies_are_shared_with_the_scalar_engine(target, gigahertz):
    x = strange(128, 512)
    busy = lowered(copies, [x], x, target=target).estimate().busy
    each = 512 + (60 if target == "trn1" else 112)
    assert round(busy["scalar"] * gigahertz * 1e9) in (each, 2 * each)
    assert busy["vector"] > 0


def test_an_engine_that_the_kernel_names_stays():
    x = strange(128, 512)
    program = lowered(lambda x: copies(x, engine=nisa.engine.vector), [x], x)
    assert program.estimate().busy["scalar"] == 0


@pytest.mark.parametrize("target", ["trn1", "trn2"])
@pytest.mark.parametrize(("columns", "psum_banks"), [(96, 1), (1024, 2), (700, 0)])
def test_the_tensor_engine_broadcasts(target, columns, psum_banks):
    def kernel(x, row):
        wide, product = nl.broadcast_to(fetch(row), x.shape), sbuf(x.shape)
        nisa.tensor_tensor(dst=product, data1=fetch(x), data2=wide, op=nl.multiply)
        return stored(product)

    x, row = np.ones((128, columns), np.float32), strange(1, columns)
    program = lowered(kernel, [x, row], np.broadcast_to(row, x.shape), target=target)
    hertz = {"trn1": 2.8e9 * 0.86, "trn2": 2.4e9}[target]
    want = 4 * columns / hertz if psum_banks else 0
    assert program.estimate().busy["tensor"] == pytest.approx(want, rel=1e-4)
    assert program.memory().psum_banks == psum_banks


def test_a_broadcast_takes_no_bank_from_a_full_psum():
    def kernel(row):
        full = psum((128, 4096))
        nisa.memset(dst=full, value=0.0)
        wide = nl.broadcast_to(fetch(row), (128, 512))
        nisa.tensor_copy(dst=sbuf(full.shape), src=full)
        return stored(wide)

    row = strange(1, 512)
    assert lowered(kernel, [row], np.broadcast_to(row, (128, 512))).estimate().busy["tensor"] == 0


def test_shuffles_that_a_kernel_spells_out_stay_on_the_vector_engine():
    def kernel(row):
        tile, wide = fetch(row), sbuf((128, 512))
        for first in range(0, 128, 32):
            nisa.nc_stream_shuffle(wide[nl.ds(first, 32), :], tile, [0] * 32)
        return stored(wide)

    row = strange(1, 512)
    assert lowered(kernel, [row], np.broadcast_to(row, (128, 512))).estimate().busy["tensor"] == 0
