"""Classic kernels: blocks, direct allocation, grids and decorators."""

import functools
import warnings

import neuronxcc.nki.compiler as ncc
import neuronxcc.nki.language as nl
import neuronxcc.nki.typing as nt
import numpy as np
import pytest
from neuronxcc import nki
from numpy.testing import assert_array_equal

from classic_helpers import output, stored
from helpers import assert_gives, ops, ramp, reads_garbage
from nki_frontend import KernelError, KernelWarning

X = ramp(4, 8, 6)


def reverse(x, buffer):
    blocks, out = nl.ndarray((4, nl.par_dim(8), 6), x.dtype, buffer=buffer), output(x)
    for i in nl.affine_range(4):
        blocks[i] = nl.load(x[i])
    for i in nl.affine_range(4):
        nl.store(out[i], blocks[3 - i])
    return out


def test_blocks_outlive_the_loop_that_fills_them():
    assert_gives(nki.jit(lambda x: reverse(x, nl.sbuf)), [X], X[::-1])


def test_the_iteration_that_first_uses_a_block_folds_with_the_others():
    @nki.jit
    def kernel(x):
        rows, out = nl.ndarray((1, nl.par_dim(8), 4, 6), x.dtype), output(x)
        for i in nl.affine_range(4):
            part = rows[0, :, i, :]
            part[...] = nl.load(x[i]) + 1
        for i in nl.affine_range(4):
            nl.store(out[i], rows[0, :, i, :])
        return out

    assert "nki.unrolled" not in str(kernel.trace(X))
    assert_gives(kernel, [X], X + 1)


def test_blocks_that_exceed_psum_together_are_placed_one_by_one():
    @nki.jit
    def kernel(x):
        totals = nl.zeros((40, nl.par_dim(6), 512), np.float32, buffer=nl.psum)
        out, tile = nl.ndarray((40, 6, 6), x.dtype, buffer=nl.shared_hbm), nl.load(x[0])
        for i in nl.affine_range(40):
            totals[i, :, 0:6] += nl.matmul(tile, tile, transpose_x=True)
            nl.store(out[i], totals[i, :, 0:6])
        return out

    assert_gives(kernel, [X], np.broadcast_to(X[0].T @ X[0], (40, 6, 6)))
    assert "nki.spill" not in str(kernel.trace(X).lower())


@reads_garbage
def test_blocks_that_share_an_address_overwrite_each_other():
    two_tiles = ncc.sbuf.mod_alloc(base_addr=64, num_free_tiles=(2,))
    assert_array_equal(nki.jit(reverse)(X, two_tiles), X[[3, 2, 3, 2]])
    assert_array_equal(ncc.force_auto_alloc(nki.jit(reverse))(X, two_tiles), X[::-1])
    assert_array_equal(nki.jit(reverse)(X, ncc.sbuf.auto_alloc()), X[::-1])


def test_an_allocation_function_places_each_block():
    def place(base, idx, pdim_size, fdim_size):
        return 32, base + idx[0] * fdim_size

    kernel = nki.jit(lambda x: reverse(x, ncc.sbuf.alloc(functools.partial(place, base=1000))))
    assert_gives(kernel, [X], X[::-1])
    assert "[32, 1000], [32, 1024], [32, 1048], [32, 1072]" in str(kernel.trace(X))


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (ncc.sbuf.mod_alloc(base_addr=0, num_free_tiles=(2, 2)), "count for each dimension"),
        (ncc.sbuf.alloc(lambda *_: (0, 0, 0)), r"must give \(partition, byte\)"),
        (ncc.sbuf.alloc(lambda *_: (0, 1 << 20)), "bytes"),
        (ncc.sbuf.alloc(lambda *_: (5, 0)), "partition"),
    ],
)
def test_a_bad_allocation_is_refused_at_its_line(buffer, message):
    with pytest.raises(KernelError, match=rf"(?s)test_classic_launch\.py.*{message}"):
        nki.jit(reverse)(X, buffer)


@pytest.mark.parametrize("grid", [(4, 2), (nl.spmd_dim(nl.nc(2), 2), nl.nc(2))])
def test_each_program_of_a_grid_does_its_part(grid):
    @nki.jit
    def kernel(x):
        out, i, j = output(x), nl.program_id(0), nl.program_id(1)
        assert (nl.program_ndim(), nl.num_programs(0)) == (2, 4)
        half = nl.ds(3 * j, 3)
        nl.store(out[i, :, half], nl.load(x[i, :, half]) + (10 * i + j))
        return out

    assert_array_equal(kernel[grid](X), X + 10 * np.arange(4)[:, None, None] + np.arange(6) // 3)


def double(x):
    return stored(nl.load(x[0]) * 2)


@pytest.mark.parametrize(
    "decorator",
    [nki.jit, nki.baremetal, nki.trace, nki.jit(mode="simulation"), nki.jit(mode="torchxla")],
)
def test_every_decorator_runs_the_kernel(decorator):
    assert_array_equal(decorator(double)(X), 2 * X[0])
    assert_array_equal(nki.jit(lambda x: decorator(double)(x))(X), 2 * X[0])


@pytest.mark.parametrize("decorator", [nki.benchmark, nki.profile])
def test_a_benchmark_gives_the_estimate_and_says_so(decorator, capsys):
    kernel = decorator(warmup=1, iters=2)(double)
    assert_array_equal(kernel(X), 2 * X[0])
    assert "estimated by a model of the chip, not measured" in capsys.readouterr().out
    microseconds = kernel.benchmark_result.nc_latency.get_latency_percentile(99)
    estimate = kernel.trace(X).lower().estimate()
    assert microseconds == pytest.approx(estimate.latency_seconds * 1e6)


def test_options_are_not_ignored_in_silence():
    with pytest.warns(KernelWarning, match="no file is written for save_neff_name"):
        nki.baremetal(save_neff_name="file.neff")(double)(X)
    with pytest.raises(KernelError, match="`speed` is not supported"):
        nki.jit(speed=1)
    with pytest.raises(AttributeError, match="not supported by nki-dialect; did you mean exp"):
        nl.expp  # noqa: B018


def test_a_mutable_argument_is_updated():
    @nki.jit
    def kernel(x: nt.mutable_tensor):
        nl.store(x[0], nl.load(x[1]))
        return x

    assert_array_equal(kernel(X.copy()), X[[1, 1, 2, 3]])


def test_a_loop_directive_reaches_the_ir():
    @nki.jit
    def kernel(x):
        out = output(x)
        for i in nl.sequential_range(4, directives=ncc.multi_buffer(2)):
            nl.store(out[i], nl.load(x[i]))
        return out

    assert_gives(kernel, [X], X)
    assert "multi_buffer" in ops(kernel.trace(X), "nki.for")[0]


def test_a_python_counter_in_a_loop_is_warned_of_at_its_line():
    @nki.jit
    def kernel(x):
        out, done = output(x), 0
        for i in nl.affine_range(4):
            nl.store(out[done], nl.load(x[i]))
            done += 1  # noqa: SIM113
        return out

    with pytest.warns(KernelWarning, match="`done` changes in each iteration") as caught:
        assert_array_equal(kernel(X), X)
    assert [w.lineno for w in caught] == [kernel.func.__code__.co_firstlineno + 5]


def test_a_static_loop_may_count_and_any_loop_may_add_to_a_tile():
    @nki.jit
    def kernel(x):
        total, done = nl.zeros((8, 6), x.dtype), 0
        for _ in nl.static_range(2):
            done += 1
        for i in nl.sequential_range(4):
            total += nl.load(x[i])
        return stored(total * done)

    with warnings.catch_warnings(action="error"):
        assert_array_equal(kernel(X), 2 * X.sum(0))


def test_an_address_that_a_loop_advances_stays_as_in_its_first_iteration():
    @nki.jit
    def kernel(x):
        out, address = output(x), 64
        for i in nl.affine_range(4):
            tiles = []
            for _ in nl.static_range(2):
                buffer = ncc.sbuf.mod_alloc(base_addr=address)
                tiles.append(nl.full((8, 6), len(tiles), x.dtype, buffer=buffer))
                address += 100_000
            nl.store(out[i], nl.load(x[i]) + tiles[0] - tiles[1])
        return out

    assert_array_equal(kernel(X), X - 1)  # which is what the vendor gives, so nothing warns


def test_a_tensor_of_blocks_can_be_reshaped_and_viewed():
    @nki.jit
    def kernel(x):
        blocks = nl.ndarray((4, nl.par_dim(8), 6), x.dtype)
        for i in nl.affine_range(4):
            blocks[i] = nl.load(x[i])
        return stored(blocks.reshape((2, 2, 8, 3, 2)).view(np.int32)[1, 0])

    assert_gives(kernel, [X], X[2].reshape(8, 3, 2).view(np.int32))
