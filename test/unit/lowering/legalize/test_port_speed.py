"""Ports of classic kernels give NumPy's result, and are estimated at most a tenth slower."""

import ast
import itertools
from types import SimpleNamespace

import neuronxcc.nki as classic
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import nki
import numpy as np
from numpy.testing import assert_array_equal

from nki_lowering.export.pieces import Index, joined


def as_fast_a_port(kernel, *arguments):
    export = nki.export(kernel, general=False)(*arguments)
    before, after = (
        one.trace(*arguments).lower().estimate().seconds for one in (kernel, export.kernel)
    )
    assert after <= 1.1 * before
    assert not export.findings
    return export


def test_a_loop_in_pieces_allocates_each_tile_on_one_line():
    @classic.jit
    def causal(q, k):
        out = nl.ndarray((8, 4, 16, 512), q.dtype, buffer=nl.shared_hbm)
        keys = nl.load(k)
        for i in nl.affine_range(8):
            query = nl.load(q[i])
            for j in nl.affine_range(4):
                scores = nl.ndarray((16, 512), nl.float32, buffer=nl.psum)
                if j <= i // 4:
                    scores[...] = nisa.nc_matmul(query, keys[:, j])
                else:
                    scores[...] = 0
                nl.store(out[i, j], nl.copy(scores) * 2)
        return out

    random = np.random.default_rng(0)
    q, k = (random.integers(-4, 5, s).astype(np.float32) for s in [(8, 16, 16), (16, 4, 512)])
    export = as_fast_a_port(causal, q, k)
    is_seen = np.arange(4) <= np.arange(8)[:, None] // 4
    expected = 2 * np.einsum("idm,djn->ijmn", q, k) * is_seen[:, :, None, None]
    assert_array_equal(export.kernel(q, k), expected)
    assert export.source.count("nl.psum") == 1
    assert "engine=" in export.source


def test_joined_pieces_run_their_own_statements():
    spans = [range(1, 3), range(3, 4), range(4, 6)]
    choices = ["a()", "b();a()", "a();b();c()", "for j in 'xy': a()", "for j in 'xy': b();a()"]
    choices += ["for j in range(0, 2, 1): nl.psum()", "for j in range(1, i, 1): a();nl.psum()"]
    for texts in itertools.product(choices, repeat=3):
        body = joined(
            Index("i", ast.Constant, str), spans, [ast.parse(text).body for text in texts]
        )
        whole = ast.unparse(ast.Module(body, []))
        for span, text in zip(spans, texts, strict=True):
            assert all(calls_of(whole, i) == calls_of(text, i) for i in span)


def calls_of(text, i):
    calls = []
    scope = {name: lambda name=name: calls.append(name) for name in "abc"}
    exec(text, scope | {"i": i, "nl": SimpleNamespace(psum=scope["c"])})
    return calls


def test_a_store_does_not_queue_behind_a_print():
    @classic.jit
    def printing(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        tile = nl.load(x)
        nl.device_print("tile", tile)
        nl.store(out, tile)
        return out

    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert_array_equal(as_fast_a_port(printing, x).kernel(x), x)


def test_rows_that_are_set_one_by_one_need_no_transfers():
    @classic.jit
    def stripes(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        tile = nl.load(x)
        for i in nl.static_range(20):
            for j in nl.static_range(2):
                tile[i, 2 * j + 1] = 2 * j + 7
        nl.store(out, tile)
        return out

    x = np.arange(96, dtype=np.float32).reshape(24, 4)
    expected = x.copy()
    expected[:20, 1::2] = 7, 9
    assert_array_equal(as_fast_a_port(stripes, x).kernel(x), expected)


def test_a_loop_is_merged_across_the_static_loops_that_it_holds():
    @classic.jit
    def window_sums(x):
        out = nl.ndarray((2, 128, 8, 8), x.dtype, buffer=nl.shared_hbm)
        for block in nl.affine_range(2):
            sums = nl.zeros((128, 8, 8), x.dtype)
            for i in nl.static_range(8):
                for j in nl.static_range(8):
                    window = nl.load(x[block, :, i, 2 * j : 2 * j + 2])
                    sums[:, i, j] = nl.sum(window, axis=1)
            nl.store(out[block], sums)
        return out

    x = np.arange(2 * 128 * 128, dtype=np.float32).reshape(2, 128, 8, 16)
    export = as_fast_a_port(window_sums, x)
    assert_array_equal(export.kernel(x), x[..., ::2] + x[..., 1::2])
    assert export.source.count("tensor_reduce") <= 3


def test_products_that_take_turns_in_the_array_share_one_line():
    @classic.jit(platform_target="trn2")
    def batched(a, b):
        out = nl.ndarray(b.shape, b.dtype, buffer=nl.shared_hbm)
        for i in nl.affine_range(4):
            for j in nl.affine_range(4):
                position = (i % 2 * 64, j % 2 * 64)
                pair = nl.load(a[i, j]), nl.load(b[i, j])
                product = nisa.nc_matmul(*pair, tile_position=position, tile_size=(64, 64))
                nl.store(out[i, j], product)
        return out

    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, (4, 4, 64, n)).astype(np.float32) for n in (64, 32))
    export = as_fast_a_port(batched, a, b)
    assert_array_equal(export.kernel(a, b), a.swapaxes(2, 3) @ b)
    assert export.source.count("nc_matmul") == 1


def test_a_general_port_merges_pairs_and_still_takes_an_odd_batch():
    @classic.jit
    def column_sums(x):
        out = nl.ndarray((x.shape[0], 1, x.shape[2]), x.dtype, buffer=nl.shared_hbm)
        for i in nl.affine_range(x.shape[0]):
            nl.store(out[i], nisa.tensor_partition_reduce(np.add, nl.load(x[i])))
        return out

    x = np.random.default_rng(0).integers(-4, 5, (6, 128, 256)).astype(np.float32)
    port = nki.export(column_sums)(x[:4]).kernel
    before, after = (one.trace(x[:4]).lower().estimate().seconds for one in (column_sums, port))
    assert after <= 1.1 * before
    for batch in 3, 6:
        assert_array_equal(port(x[:batch]), x[:batch].sum(axis=1, keepdims=True))
