"""Compiled kernels give what the reference path gives, whatever the layout and the threads."""

import random
import signal
import threading
import time

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import fetch, hbm, pinned, psum, ramp, reads_garbage, sbuf, stored
from nki_dialect.ir import dtypes
from nki_interpreter.native.driver import CallTable, driver
from paths import as_numbers, bits, computed, evicted, result_of, run_both
from random_kernels import random_kernel
from random_kernels.trial import results

BF16 = ml_dtypes.bfloat16
NARROW = [nl.bfloat16, nl.float16, nl.float8_e5m2, nl.float8_e4m3, dtypes.float8_e4m3fn]


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Those that were bound."""
    monkeypatch.setenv("NKI_COMPILE", "always")
    bound, add = [], CallTable.add
    monkeypatch.setattr(CallTable, "add", lambda *given: bound.append(given[1]) or add(*given))
    return bound


def converted(x, dtype):
    def kernel(x):
        out = hbm(x.shape, dtype)
        nisa.dma_copy(out, x)
        return out

    return result_of(kernel, x, target="trn3")


def around_every_tie():
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    lower = np.uint32([0, 1, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001])
    return (upper | lower[:, None]).view(np.float32).reshape(128, -1)


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_convert_as_ml_dtypes_does(dtype, calls):
    x = around_every_tie()
    with np.errstate(all="ignore"):
        want = x.astype(dtype)
    is_number = ~np.isnan(x)
    assert_array_equal(bits(converted(x, dtype))[is_number], bits(want)[is_number])
    codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).reshape(16, -1)
    assert_array_equal(converted(codes, nl.float32), as_numbers(codes))
    assert len(calls) == 2


@pytest.mark.parametrize("dtype", [nl.int8, nl.uint16, nl.int32, nl.uint32, nl.tfloat32])
def test_other_results_round_and_saturate_as_on_the_reference_path(dtype, calls):
    converted(around_every_tie(), dtype)
    assert calls


def test_exp_is_within_two_units_in_the_last_place(calls):
    x = around_every_tie()

    def kernel(x):
        tile = fetch(x)
        nisa.activation(tile, nl.exp, tile)
        return stored(tile)

    got = nki.simulate(nki.jit(kernel))(x)
    with np.errstate(all="ignore"):
        want = np.exp(x.astype(np.float64)).astype(np.float32)
    assert_allclose(got, want, rtol=2**-22, atol=2**-149)
    assert any(node.operation == "exp" for c in calls for node in c.source.tape.nodes)


@pytest.mark.parametrize("function", ["silu", "sigmoid", "gelu", "gelu_apprx_tanh", "rsqrt"])
def test_functions_made_of_several_ufuncs(function, calls):
    def kernel(x):
        tile = sbuf(x.shape)
        nisa.activation(tile, getattr(nl, function), fetch(x))
        return stored(tile)

    x = np.float32([[*np.linspace(-12, 12, 45), np.inf, -np.inf, np.nan]])
    program = nki.jit(kernel).trace(x)
    assert_allclose(program.run(x), program.run(x, reference=True), rtol=1e-6, atol=1e-37)
    assert len(calls) == 1


@pytest.mark.parametrize("width", [1, 5, 16, 37])
@pytest.mark.parametrize(("op", "twin"), [(nl.add, np.sum), (nl.maximum, np.max)])
def test_reductions_of_ragged_groups(width, op, twin):
    x = ramp(6, 3, width) - 9
    x[2, 1, -1] = np.nan
    got = computed(lambda dst, x: nisa.tensor_reduce(dst, op, x, axis=2), x, shape=(6, 3))
    assert_array_equal(got, twin(x, axis=2))


@pytest.mark.parametrize("shape", [(32, 48), (20, 37), (5, 48)])
def test_a_transpose_with_a_conversion(shape):
    def kernel(x):
        turned, wide = psum(shape[::-1], x.dtype), sbuf(shape[::-1])
        nisa.nc_transpose(turned, fetch(x))
        nisa.tensor_copy(wide, turned)
        return stored(wide)

    x = np.arange(shape[0] * shape[1]).reshape(shape).astype(BF16)
    assert_array_equal(result_of(kernel, x), as_numbers(x).T)


def product(a, b):
    acc = psum((a.shape[1], b.shape[1]))
    for first in range(0, a.shape[0], 128):
        rows = slice(first, min(first + 128, a.shape[0]))
        nisa.nc_matmul(acc, fetch(a[rows, :]), fetch(b[rows, :]))
    return evicted(acc)


@pytest.mark.parametrize(
    ("k", "m", "n"), [(128, 128, 512), (556, 100, 300), (384, 128, 3), (1, 1, 1), (7, 1, 40)]
)
def test_products_of_any_shape(k, m, n, calls):
    a, b = ramp(k, m), ramp(k, n, seed=1)
    assert_array_equal(result_of(product, a.astype(BF16), b.astype(BF16)), a.T @ b)
    assert any("Product" in type(call.source).__name__ for call in calls)


@pytest.mark.parametrize("order", [np.arange(32), np.arange(32)[::-1]])
def test_a_matmul_that_transposes_checks_for_the_identity(order, calls):
    def kernel(x, picker):
        acc = psum(x.shape[::-1])
        nisa.nc_matmul(acc, fetch(x), fetch(picker), is_transpose=True)
        return evicted(acc)

    x = ramp(32, 48)
    x[3, 4] = np.inf
    assert_array_equal(result_of(kernel, x, np.eye(32, dtype=np.float32)[order]), x[order].T)
    assert calls


@pytest.mark.parametrize("packed", dtypes.PACKED)
def test_mx_products_of_every_code_and_scale(packed, calls):
    def kernel(left, left_scales, right, right_scales):
        acc = psum((20, 24))
        operands = fetch(left).view(packed), fetch(right).view(nl.float8_e4m3fn_x4)
        nisa.nc_matmul_mx(acc, *operands, fetch(left_scales), fetch(right_scales))
        return evicted(acc)

    chance = np.random.default_rng(0)
    left = chance.integers(0, 256, (64, 20 * packed.itemsize), np.uint8)
    left[:, packed.itemsize :] &= 0xB7  # so that only the first row of the result is all NaN
    scales = chance.integers(100, 150, (64, 20), np.uint8)
    scales[0, 1], scales[:, 2] = 255, 0
    right = np.zeros((64, 24, 4), ml_dtypes.float8_e4m3fn)  # each column picks one term
    right[np.arange(24) * 2 + 15, np.arange(24), np.arange(24) % 4] = 1
    ones = np.full((64, 24), 127, np.uint8)
    got = result_of(kernel, left, scales, bits(right).reshape(64, -1), ones, target="trn3")
    assert np.isnan(got[1]).all()
    assert np.count_nonzero(np.nan_to_num(got[3:])) > 200
    assert any("Product" in type(call.source).__name__ for call in calls)


@pytest.mark.parametrize("rows", [2, 40])
def test_a_scan(rows, calls):
    def scan(dst, decay, x):
        nisa.tensor_tensor_scan(dst, decay, x, 3.0, nl.multiply, nl.add)

    x = ramp(rows, 35)
    assert_array_equal(computed(scan, np.ones_like(x), x), 3 + x.cumsum(axis=1))
    assert len(calls) >= 5


def test_the_number_of_threads_changes_no_bit(monkeypatch, calls):
    a, b = (np.random.default_rng(n).standard_normal((512, n), np.float32) for n in (128, 512))
    program, seen = nki.jit(product).trace(a, b), set()
    for threads in "1", "2", "5":
        monkeypatch.setenv("NKI_THREADS", threads)
        seen |= {program.run(a, b).tobytes() for _ in range(5)}
    assert len(seen) == 1
    assert any(call.tasks > call.grain for call in calls)


@pytest.mark.parametrize("is_flat", [True, False])
@pytest.mark.parametrize("shift", [0, 4, 64, 160])
@reads_garbage
def test_pinned_operands_that_overlap(shift, is_flat, monkeypatch):
    if not is_flat:
        monkeypatch.setattr("nki_interpreter.tuned.program.flatten", lambda plan: None)

    def kernel(x):
        source, dst = pinned(x.shape, 0), pinned(x.shape, shift)
        nisa.dma_copy(source, x)
        nisa.tensor_scalar(dst, source, nl.add, 1.0)
        nisa.tensor_tensor(dst, dst, source, nl.add)
        return stored(dst)

    x = ramp(4, 40)
    memory = np.zeros((4, 80), np.float32)
    source, dst = memory[:, :40], memory[:, shift // 4 :][:, :40]
    source[...] = x
    dst[...] = source + 1
    assert_array_equal(result_of(kernel, x), dst + source)


def test_operands_that_overlap_in_one_tile():
    def kernel(x):
        tile = fetch(x)
        nisa.tensor_scalar(tile[:, 1:], tile[:, :-1], nl.add, 1.0)
        return stored(tile)

    x = ramp(4, 41)
    assert_array_equal(result_of(kernel, x), np.hstack([x[:, :1], x[:, :-1] + 1]))


@pytest.mark.parametrize("keeps_middle", [False, True])
def test_a_chain_is_one_kernel_that_still_rounds(keeps_middle, calls):
    def kernel(x):
        tile, middle, last, peak = fetch(x), sbuf(x.shape, nl.bfloat16), sbuf(x.shape), sbuf((4, 1))
        nisa.tensor_scalar(middle, tile, nl.multiply, 1.001)
        nisa.tensor_tensor(last, middle, tile, nl.subtract)
        nisa.tensor_reduce(peak, nl.maximum, last, axis=1)
        nisa.tensor_scalar(last, last, nl.subtract, peak)
        if keeps_middle:
            nisa.tensor_tensor(last, last, middle, nl.add)
        return stored(last)

    x = ramp(4, 37) * 101
    middle = (x * np.float32(1.001)).astype(BF16).astype(np.float32)
    want = middle - x - (middle - x).max(axis=1, keepdims=True) + keeps_middle * middle
    assert_array_equal(result_of(kernel, x), want)
    assert len(calls[0].source.tape.stores) == 2 + keeps_middle
    assert len(calls) <= 3


def random_chain(x, seed):
    """Steps on a few tiles that overwrite each other, in whole or in part."""
    pick, out = random.Random(seed).choice, hbm(x.shape)
    kinds = [nl.float32, nl.float32, nl.bfloat16, nl.float8_e4m3, nl.int8]
    tiles, column = [sbuf(x.shape, pick(kinds)) for _ in range(3)], fetch(x[:, :1])
    for tile in tiles:
        nisa.dma_copy(tile, x)
    for _ in range(8):
        a, b, c = (pick(tiles)[:, pick([slice(0, 20)] * 5 + [slice(1, 21)])] for _ in range(3))
        op = pick([nl.add, nl.subtract, nl.maximum])
        match pick(range(6)):
            case 0:
                nisa.tensor_copy(a, b)
            case 1:
                nisa.tensor_reduce(column, nl.maximum, b, axis=1)
            case 2:
                nisa.tensor_scalar(a, b, op, column, op1=nl.multiply, operand1=0.75)
            case 3:
                nisa.affine_select(a, [[-1, 20]], 3, b, 2.0, nl.greater_equal)
            case _:
                nisa.tensor_tensor(a, b, c, op)
    nisa.dma_copy(out, pick(tiles))
    return out


@pytest.mark.parametrize("seed", range(6))
def test_random_chains(seed):
    x = ramp(4, 21)
    run_both(nki.jit(random_chain).trace(x, seed), x)


@pytest.mark.parametrize("seed", range(8))
def test_random_kernels(seed):
    case = random_kernel(seed)
    program = case.trace()
    for got, want in zip(
        *(results(program, case, reference=r) for r in (False, True)), strict=True
    ):
        assert_array_equal(as_numbers(got), as_numbers(want))


def test_a_small_program_is_not_compiled(monkeypatch, calls):
    monkeypatch.delenv("NKI_COMPILE")
    result_of(product, ramp(128, 128), ramp(128, 128))
    assert not calls


@pytest.mark.parametrize("variable", ["NKI_COMPILE", "NKI_THREADS"])
def test_a_bad_setting_is_refused(variable, monkeypatch):
    monkeypatch.setenv(variable, "0")
    with pytest.raises(ValueError, match=f"{variable} must be"):
        converted(ramp(2, 2), nl.float32)


@pytest.fixture
def ctrl_c_interrupts():
    """A job in the background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_ctrl_c_ends_a_run_and_its_helpers(monkeypatch):
    def kernel(x, count):
        tile = fetch(x)
        for _ in nl.dynamic_range(nisa.register_alloc(count)):
            nisa.activation(tile, nl.exp, tile, scale=-1.0)
        return stored(tile)

    monkeypatch.setenv("NKI_THREADS", "2")
    run, x = nki.simulate(nki.jit(kernel)), np.zeros((128, 4096), np.float32)
    run(x, np.int32([[1]]))
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        run(x, np.int32([[40_000_000]]))
    for _ in range(6000):
        if driver().is_asleep:
            break
        time.sleep(0.01)
    assert driver().is_asleep
    assert_array_equal(run(x, np.int32([[1]])), np.ones_like(x))


@pytest.mark.parametrize("longest", [0.02, 4e-6])
def test_a_loop_that_carries_a_value_runs_without_python(longest, monkeypatch):
    def kernel(x):
        out, total, position = hbm(x.shape), sbuf((4, 2)), sbuf((4, 1))
        nisa.memset(total, 0.0)
        for i in nl.sequential_range(20, -1, -2):
            nisa.iota(position, [[0, 1]], offset=i)
            nisa.scalar_tensor_tensor(
                total, total, nl.add, position, nl.add, fetch(x[:, i : i + 2])
            )
            nisa.dma_copy(out[:, i : i + 2], total)
        return out

    monkeypatch.setattr("nki_interpreter.tuned.execute.LONGEST_TABLE", longest)
    rounds, run = [], driver().run
    monkeypatch.setattr(driver(), "run", lambda *given: rounds.append(given[-1]) or run(*given))
    x = ramp(4, 11, 2)
    want = (x + np.arange(0, 22, 2)[:, None])[:, ::-1].cumsum(axis=1)[:, ::-1]
    assert_array_equal(result_of(kernel, x.reshape(4, 22)), want.reshape(4, 22))
    assert max(rounds) == (11 if longest == 0.02 else 3)
