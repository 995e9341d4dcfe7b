"""Results that the chip would not give, beside their twins that it would."""

import math

import neuronxcc.nki as classic
import neuronxcc.nki.language as cl
import nki
import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, indices, pinned, psum, ramp, row, sbuf, stored


def broken(kernel, *args, target="trn2"):
    findings = nki.check(kernel, platform_target=target)(*args)
    return [finding.rule or finding.code for finding in findings]


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("sin", [-math.pi, 0, math.pi], [3.3, -9, 1e30]),
        ("arctan", [-1.57, 0, 1.57], [1.6, -math.inf]),
        ("log", [2.0**-64, 2.0**64], [2.0**-65, 2.0**65]),
        ("sqrt", [0, 2.0**-116, 2.0**118], [2.0**-117, 2.0**119]),
        ("rsqrt", [2.0**-87, 2.0**97], [2.0**-88, 2.0**98]),
        ("reciprocal", [-(2.0**-42), 2.0**42], [-(2.0**-43), 2.0**43]),
    ],
)
def test_the_range_of_an_activation(name, inside, outside):
    def kernel(x, width):
        nisa.activation(tile := sbuf(x.shape), getattr(nl, name), fetch(x))
        return stored(tile[:, :width])

    for value in outside:
        assert broken(kernel, row(*inside, value), len(inside)) == []
        assert broken(kernel, row(*inside, value), len(inside) + 1) == ["activation-range"]


def test_the_range_holds_after_scale_and_bias_and_for_a_sum():
    def kernel(x, scale):
        total = sbuf((1, 1))
        nisa.activation_reduce(sbuf(x.shape), nl.sin, fetch(x), nl.add, total, scale=scale)
        return stored(total)

    assert broken(kernel, row(1, 9), 0.25) == []
    assert broken(kernel, row(1, 2), 4.0) == ["activation-range"]


@pytest.mark.parametrize("function", [nl.sin, nl.cos, nl.arctan, nl.reciprocal, nl.rsqrt])
def test_functions_that_reduce_their_range_are_quiet(function):
    found = broken(lambda x: stored(function(fetch(x))), row(0.5, 3.2, 9, 1e3, 1e6))
    assert "activation-range" not in found


@pytest.mark.parametrize(
    ("dtype", "fits", "saturates"),
    [
        (nl.int8, [-128.4, 127.6], [128, -129, math.inf]),
        (nl.uint8, [-0.4, 255], [-1, 256]),
        (nl.int32, [-(2.0**31), 2.0**31], [2.0**32, -(2.0**32)]),
    ],
)
@pytest.mark.parametrize("copy", [nisa.dma_copy, nisa.tensor_copy, nisa.reciprocal])
def test_a_cast_to_integers(copy, dtype, fits, saturates):
    def kernel(x):
        copy(tile := sbuf(x.shape, dtype), fetch(x))
        return stored(tile)

    def given(*values):
        return 1 / row(*values) if copy is nisa.reciprocal else row(*values)

    assert broken(kernel, given(*fits)) == []
    assert broken(kernel, given(math.nan, 1)) == ["nan-to-integer"]
    for value in saturates:
        assert broken(kernel, given(1, value)) == ["integer-saturation"]


def test_a_cast_in_a_gather_counts_only_the_rows_that_are_taken():
    def kernel(x, rows):
        nisa.dma_copy(tile := sbuf((2, 1), nl.int8), x.vector_select(0, fetch(rows)))
        return stored(tile)

    x = row(1, 2, 300).T.copy()
    assert broken(kernel, x, indices(1, 0)) == []
    assert broken(kernel, x, indices(2, 0)) == ["integer-saturation"]


@pytest.mark.parametrize(("undefined", "predicate"), [("dst", -1), ("src", 300)])
def test_a_saturated_predicate_hides_no_undefined_data(undefined, predicate):
    def kernel(x, undefined):
        tiles = {name: sbuf(x.shape) if name == undefined else fetch(x) for name in ("dst", "src")}
        nisa.tensor_copy(steering := sbuf(x.shape, nl.uint8), fetch(x))
        nisa.tensor_copy_predicated(**tiles, predicate=steering)
        return stored(tiles["dst"])

    assert broken(kernel, row(predicate), None) == ["integer-saturation"]
    assert broken(kernel, row(predicate), undefined) == ["uninitialized-read"]


def test_a_saturated_index_hides_no_undefined_data():
    def kernel(x, is_loaded):
        nisa.tensor_copy(index := sbuf(x.shape, nl.uint16), fetch(x))
        nisa.local_gather(result := sbuf((16, 16)), fetch(x) if is_loaded else sbuf(x.shape), index)
        return stored(result)

    x = np.full((16, 1), -1, np.float32)
    assert broken(kernel, x, True) == ["integer-saturation"]
    assert broken(kernel, x, False) == ["uninitialized-read"]


def test_integers_that_wrap_or_are_clamped_are_quiet():
    def kernel(x):
        tile = fetch(x)
        nisa.tensor_tensor(square := sbuf(x.shape, nl.int32), tile, tile, nl.multiply)
        return stored(square), stored(nl.minimum(tile, 127, dtype=nl.int8))

    assert broken(kernel, row(70_000, dtype=np.int32)) == []


def test_a_scatter_that_adds_to_a_row_twice():
    def kernel(x, rows, updates):
        target = x.vector_select(0, fetch(rows))
        nisa.dma_compute(target, [target, fetch(updates)], nl.add, oob_mode=nisa.oob_mode.skip)

    x, updates = ramp(4, 2), np.array([[1, 1], [0, 0], [0, 0]], np.float32)
    for rows in ((0, 1, 2), (0, 3, 3), (9, 9, 1)):
        assert broken(kernel, x, indices(*rows), updates) == []
    assert broken(kernel, x, indices(2, 0, 2), updates) == ["scatter-add-indices"]


def test_a_classic_scatter_adds_every_update():
    @classic.jit
    def kernel(x, rows):
        cl.store(out := cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm), 1)
        cl.atomic_rmw(out[cl.load(rows), cl.arange(2)[None, :]], cl.load(x), np.add)
        return out

    x, rows, expected = ramp(4, 2), indices(2, 0, 2, 2), np.ones((4, 2), np.float32)
    np.add.at(expected, rows[:, 0], x)
    assert broken(kernel, x, rows) == []
    for reference in (False, True):
        assert (nki.simulate(kernel, reference=reference)(x, rows) == expected).all()


def test_a_fused_reduction_that_saturates():
    def kernel(x):
        total = sbuf((1, 1), nl.int8)
        nisa.tensor_scalar_reduce(sbuf(x.shape), fetch(x), nl.multiply, 1.0, nl.add, total)
        return stored(total)

    assert broken(kernel, row(100, 27)) == []
    assert broken(kernel, row(100, 100)) == ["integer-saturation"]


@pytest.mark.parametrize(("byte", "start"), [(None, 510), (2048, 510), (2048, 1022)])
def test_a_matmul_across_two_banks(byte, start):
    def kernel(x, start):
        address = None if byte is None else (0, byte)
        total = nl.ndarray((4, 1536), nl.float32, nl.psum, address=address)[:, start : start + 4]
        nisa.nc_matmul(total, fetch(x), fetch(x))
        return stored(nl.copy(total))

    assert broken(kernel, ramp(4, 4), start) == ["matmul-one-bank"]
    assert broken(kernel, ramp(4, 4), start + 2) == []
    assert broken(kernel, ramp(4, 4), start, target="trn3") == []


def products(x, style):
    out, total = hbm((2, 4, 4)), psum((4, 4))
    for n in nl.affine_range(2):
        if style == "fresh":
            total = psum((4, 4))
        if style == "cleared":
            nisa.memset(total, 0.0)
        for k in nl.affine_range(2):
            flag = {"restarted": k > 0, "running": n + k > 0}.get(style)
            nisa.nc_matmul(total, fetch(x), fetch(x), accumulate=flag)
            tile = nl.copy(total)  # only the last is stored
        nisa.dma_copy(out[n], tile)
    return out


def test_a_sum_that_goes_on_into_the_next_output_tile():
    assert broken(products, ramp(4, 4), "carried") == ["accumulate-after-read"]
    assert broken(products, nki.TensorSpec((4, 4), nl.float32), "") == ["accumulate-after-read"]
    for style in ("fresh", "cleared", "restarted", "running"):
        assert broken(products, ramp(4, 4), style) == []


def test_a_classic_sum_that_is_zeroed_one_loop_too_early():
    @classic.jit
    def kernel(x, bug):
        out = cl.ndarray((2, 4, 4), x.dtype, buffer=cl.shared_hbm)
        hoisted = cl.zeros((4, 4), np.float32, buffer=cl.psum)
        for n in cl.sequential_range(2):
            total = hoisted if bug else cl.zeros((4, 4), np.float32, buffer=cl.psum)
            for _ in cl.affine_range(2):
                total += cl.matmul(cl.load(x), cl.load(x), transpose_x=True)
            cl.store(out[n], cl.copy(total))
        return out

    assert "accumulate-after-read" in broken(kernel, ramp(4, 4), True)
    assert broken(kernel, ramp(4, 4), False) == []


def loop(count):
    for _ in nl.dynamic_range(count):
        nisa.memset(pinned((1, 1), 0), 0.0)


def branch(count):
    with ncc.if_scope(count > 1):
        nisa.memset(pinned((1, 1), 0), 0.0)


@pytest.mark.parametrize("flow", [loop, branch])
def test_run_time_flow_that_differs_between_cores(flow):
    @nki.jit
    def kernel(counts):
        flow(nisa.scalar_load(fetch(counts[nl.ds(nl.program_id(0), 1)])))

    assert "cores-same-flow" in broken(kernel[2], indices(1, 2))
    assert "cores-same-flow" not in broken(kernel[2], indices(2, 2))
    assert "cores-same-flow" not in broken(kernel[2], nki.TensorSpec((2, 1), nl.int32))


def test_a_transfer_that_only_one_core_skips_is_no_branch():
    @nki.jit
    def kernel(table, rows):
        core = nl.program_id(0)
        at = table[core].ap([[8, 1], [1, 8]], scalar_offset=fetch(rows[core : core + 1]))
        nisa.dma_copy(sbuf((1, 8)), at, oob_mode=nisa.oob_mode.skip)

    arrays = ramp(2, 4, 8), indices(1, 1000)
    assert broken(kernel[2], *arrays) == []
    assert kernel[2].trace(*arrays).lower().check(*arrays) == []
