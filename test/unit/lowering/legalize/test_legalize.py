"""Kernels that the random ones do not resemble, exported and held against NumPy."""

import neuronxcc.nki as classic
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import nki
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nki_dialect.chip.targets import target_of
from nki_frontend.exporting.loading import load
from nki_lowering.export import ExportOptions, core_count, legalised, to_python

with_and_without_placement = pytest.mark.parametrize("placed", [False, True])


def numbers(*shape):
    return np.random.default_rng(0).integers(-8, 9, shape).astype(np.float32)


def clean_port(kernel, *arguments, placed):
    module, options = kernel.trace(*arguments).module, ExportOptions(placed=placed)
    source = to_python(module, options)
    port = load(source, target_of(module).name, core_count(legalised(module, options)))
    assert nki.check(port, release="0.6")(*arguments) == []
    return source, port


@with_and_without_placement
def test_two_cores_store_a_triangle_each_without_a_race(placed):
    @classic.jit
    def halves(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        p, f = nl.mgrid[0:8, 0:12]
        tile = nl.load(x)
        if nl.program_id(0) == 0:
            nl.store(out[p, f], tile, mask=p >= f)
        else:
            nl.store(out[p, f], tile * 2, mask=p < f)
        return out

    x = numbers(8, 12)
    source, port = clean_port(halves[2], x, placed=placed)
    assert_array_equal(port(x), np.tril(x) + 2 * np.triu(x, 1))
    assert source.count("for row in") == 2


@with_and_without_placement
def test_a_ragged_grid_becomes_loops(placed):
    @classic.jit
    def doubled(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        p, f = nl.mgrid[0:8, 0:4]
        rows, columns = 8 * nl.program_id(0) + p, 4 * nl.program_id(1) + f
        inside = (rows < x.shape[0]) & (columns < x.shape[1])
        tile = nl.load(x[rows, columns], mask=inside)
        nl.store(out[rows, columns], tile + tile, mask=inside)
        return out

    x = numbers(21, 14)
    source, port = clean_port(doubled[3, 4], x, placed=placed)
    assert_array_equal(port(x), 2 * x)
    assert placed or source.count("nisa.tensor_tensor") == 1


def test_repeated_indices_all_add():
    @classic.jit
    def histogram(x, bins):
        out = nl.ndarray((3, 4), x.dtype, buffer=nl.shared_hbm)
        nl.store(out, nl.zeros((3, 4), x.dtype))
        p, f = nl.arange(8)[:, None], nl.arange(4)[None, :]
        nl.atomic_rmw(out[nl.load(bins)[p, 0], f], value=nl.load(x), op=np.add)
        return out

    x, bins = numbers(8, 4), np.int32([[0], [2], [2], [1], [0], [2], [2], [0]])
    np.add.at(expected := np.zeros((3, 4), np.float32), bins[:, 0], x)
    assert_array_equal(clean_port(histogram, x, bins, placed=False)[1](x, bins), expected)


@with_and_without_placement
def test_a_mask_may_begin_at_any_row_of_psum(placed):
    @classic.jit
    def lower_rows(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        p, f = nl.mgrid[0:8, 0:8]
        tile = nl.load(x)
        product = nisa.nc_matmul(tile, tile)
        product[p, f] = nl.add(product, tile, mask=p >= 3)
        nl.store(out, nl.copy(product))
        return out

    x = numbers(8, 8)
    expected = x.T @ x + x * (np.arange(8)[:, None] >= 3)
    assert_array_equal(clean_port(lower_rows, x, placed=placed)[1](x), expected)


@pytest.mark.parametrize(("first", "last"), [(1, 1), (3, 8), (32, 127), (64, 127)])
def test_a_current_mask_may_begin_at_any_row(first, last):
    @nki.jit
    def band(x):
        out = nki.language.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        tile, (p, f) = nki.language.zeros(x.shape, x.dtype), nki.language.mgrid[0:128, 0:4]
        nki.isa.tensor_copy(tile, nki.language.load(x), mask=[p >= first, p <= last, f < 3])
        nki.language.store(out, tile)
        return out

    x, expected = numbers(128, 4), np.zeros((128, 4))
    expected[first : last + 1, :3] = x[first : last + 1, :3]
    assert_array_equal(clean_port(band, x, placed=False)[1](x), expected)
