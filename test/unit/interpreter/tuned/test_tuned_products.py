"""Matmuls that are merged, given to BLAS, or multiplied in pairs, give what NumPy gives."""

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import fetch, hbm, psum, ramp, sbuf
from nki_interpreter.native.driver import CallTable
from nki_interpreter.native.product import ProductKernel
from paths import Planned, evicted, result_of
from random_kernels import random_product
from random_kernels.tuning import as_if_large, check_tuning

BF16 = ml_dtypes.bfloat16


def tiled(a, b):
    out = hbm((a.shape[1], b.shape[1]))
    for m in range(0, a.shape[1], 16):
        for n in range(0, b.shape[1], 32):
            acc, done = psum((16, 32)), sbuf((16, 32))
            for k in range(0, a.shape[0], 8):
                left, right = a[k : k + 8, m : m + 16], b[k : k + 8, n : n + 32]
                nisa.nc_matmul(acc, fetch(left), fetch(right))
            nisa.tensor_copy(done, acc)
            nisa.dma_copy(out[m : m + 16, n : n + 32], done)
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
def test_the_tiles_of_a_large_product_are_one_call_of_blas(dtype, monkeypatch):
    a, b = ramp(24, 48), ramp(24, 96, seed=1)
    program = nki.jit(tiled).trace(a.astype(dtype), b.astype(dtype))
    sources, add = [], CallTable.add
    monkeypatch.setattr(CallTable, "add", lambda *x: sources.append(x[1].source) or add(*x))
    with as_if_large(pairs=False):
        assert_array_equal(program.run(a.astype(dtype), b.astype(dtype)), a.T @ b)
        assert Planned(program).loops == []
    assert not any(isinstance(source, ProductKernel) for source in sources)


@pytest.mark.parametrize(("left", "right"), [(-130, 100), (100, -130), (-70, -70), (-56, -56)])
@pytest.mark.parametrize("position", [(0, 0), (5, 18)])
def test_subnormal_factors_and_sums_are_not_taken_for_zero(left, right, position, monkeypatch):
    def kernel(a, b):
        nisa.nc_matmul(acc := psum((19, 19)), fetch(a), fetch(b))
        return evicted(acc)

    monkeypatch.setenv("NKI_COMPILE", "always")
    a, b = np.zeros((2, 6, 19))
    a[position], b[position] = 3 * 2.0**left, 5 * 2.0**right
    assert_array_equal(result_of(kernel, a.astype(BF16), b.astype(BF16)), a.T @ b)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("rows", [16, 19])
def test_a_deep_product_with_a_wide_transposed_operand(rows, dtype, monkeypatch):
    def kernel(a, b):
        acc = psum((rows, 70))
        for k in range(0, 512, 128):
            right = sbuf((128, 70), b.dtype)
            nisa.dma_copy(right, b.ap([[1, 128], [512, 70]], k))
            nisa.nc_matmul(acc, fetch(a[k : k + 128, :]), right)
        return evicted(acc)

    monkeypatch.setenv("NKI_COMPILE", "always")
    a, b = ramp(512, rows), ramp(70, 512, seed=1)
    assert_array_equal(result_of(kernel, a.astype(dtype), b.astype(dtype)), a.T @ b.T)


def test_chains_that_take_turns_are_each_one_matmul():
    def kernel(a, b):
        acc = psum((4, 12))
        for k in range(0, 24, 4):
            for n in nl.static_range(0, 12, 6):
                left, right = fetch(a[k : k + 4, :]), fetch(b[k : k + 4, n : n + 6])
                nisa.nc_matmul(acc[:, n : n + 6], left, right, accumulate=k > 0)
        return evicted(acc)

    a, b = ramp(24, 4), ramp(24, 12, seed=1)
    assert_array_equal(result_of(kernel, a, b), a.T @ b)
    assert Planned(nki.jit(kernel).trace(a, b)).loops == []


@pytest.mark.parametrize("seed", range(8))
def test_random_products(seed):
    assert not check_tuning(random_product(seed)).failures


@pytest.mark.parametrize("scale", [0, 9, 10])
def test_mx_values_below_the_least_bfloat16(scale, monkeypatch):
    def kernel(left, left_scales, right, right_scales):
        operands = (fetch(x).view(nl.float8_e5m2_x4) for x in (left, right))
        nisa.nc_matmul_mx(acc := psum((16, 16)), *operands, fetch(left_scales), fetch(right_scales))
        return evicted(acc)

    monkeypatch.setenv("NKI_COMPILE", "always")
    least, scales = np.ones((32, 64), np.uint8), np.full((32, 16), scale, np.uint8)
    got = result_of(kernel, least, scales, least, 254 - scales, target="trn3")
    assert_array_equal(got, np.full((16, 16), 128 * 2.0**-32))
