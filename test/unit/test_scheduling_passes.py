"""Hoisting, the choice of engines, reordering, rotation of lists, and early spills."""

import nki
import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, pinned, psum, ramp, sbuf, scaled, stored
from nki_dialect.ops import AllocOp

STRANGE = np.array([0x80000000, 0x7F800000, 0x7FC00123, 0xFF800001, 1], np.uint32).view(np.float32)
"""Minus zero, infinity, two NaNs and the least number: what arithmetic might not keep."""


def lowered(kernel, arrays, want, passes="nki-lower", target="trn2"):
    """The program after `passes`, which reads back and gives the same bits as before."""
    traced = nki.jit(kernel, platform_target=target).trace(*arrays)
    program = traced.lower(passes)
    before, after = (p.run(*arrays, reference=True) for p in (traced, program))
    assert before.tobytes() == after.tobytes()
    np.testing.assert_array_equal(nki.Program.parse(str(program)).run(*arrays), want)
    return program


def strange(rows, columns):
    values = ramp(rows, columns)
    values[:, : len(STRANGE)] = STRANGE
    return values


def named(program, name):
    return [op for op in program.module.walk() if op.name == name]


def weighted(x, *, spoil=None, directives=()):
    out, a = hbm((4, *x.shape)), fetch(x)
    for i in nl.affine_range(4, directives=list(directives)):
        square = sbuf(x.shape)
        nisa.tensor_tensor(dst=square, data1=a, data2=a, op=nl.multiply)
        nisa.dma_copy(dst=out[i], src=scaled(square, 2.0))
        if spoil:
            tile = a if spoil == "source" else square
            nisa.tensor_scalar(dst=tile, data=tile, op0=nl.add, operand0=1.0)
    return out


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, 0),
        ({"spoil": "source"}, 1),
        ({"spoil": "result"}, 1),
        ({"directives": [ncc.no_reorder()]}, 1),
    ],
)
def test_only_what_cannot_change_is_hoisted(options, left):
    x, step = ramp(8, 16), options.get("spoil") == "source"
    want = np.stack([2 * (x + i * step) ** 2 for i in range(4)])
    program = lowered(lambda x: weighted(x, **options), [x], want, "nki-hoist")
    (loop,) = named(program, "nki.for")
    assert sum(op.name == "nki.tensor_tensor" for op in loop.walk()) == left
    assert sum(op.name == "nki.dma_copy" for op in loop.walk()) == 1


def test_nothing_is_hoisted_into_a_full_memory():
    traced = nki.jit(weighted).trace(nki.TensorSpec((128, 16384), nl.float32))
    assert str(traced.lower("nki-hoist")) == str(traced)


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
    assert round(busy["scalar"] * gigahertz * 1e9) in (572, 2 * 572)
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


@pytest.mark.parametrize(
    ("passes", "ordered", "fills"),
    [("nki-allocate", False, 2), ("nki-reorder", True, 2), ("nki-reorder", False, 1)],
)
def test_an_engine_works_ahead_while_it_waits(passes, ordered, fills):
    def body(x):
        nisa.dma_copy(dst=pinned(x.shape, 0), src=x)
        nisa.memset(dst=pinned(x.shape, 0), value=1.0)
        nisa.memset(dst=pinned(x.shape, 8192), value=1.0)

    def kernel(x):
        if not ordered:
            return body(x)
        with ncc.no_reorder():
            return body(x)

    estimate = nki.jit(kernel).trace(ramp(128, 2048)).lower(passes).estimate()
    nanoseconds = 128 * 8192 / 368 + 1300 + (fills * 2108 + 40) / 0.96
    assert estimate.seconds == pytest.approx(nanoseconds * 1e-9, rel=1e-5)


def sums_of_lists(x, make=fetch):
    """Each block of `x` is loaded whole, and then added up from the last tile to the first."""
    blocks, count, rows, columns = x.shape
    out = hbm((blocks, rows, columns))
    for i in range(blocks):
        tiles = [make(x[i, j]) for j in range(count)]
        total = sbuf((rows, columns))
        nisa.memset(dst=total, value=0.0)
        for tile in reversed(tiles):
            nisa.tensor_tensor(dst=total, data1=total, data2=tile, op=nl.add)
        nisa.dma_copy(dst=out[i], src=total)
    return out


def test_a_list_that_a_loop_refills_rotates():
    x = ramp(6, 8, 128, 256)
    program = lowered(sums_of_lists, [x], x.sum(1), "nki-lower,nki-verify-allocation")
    assert not named(program, "nki.family")
    assert {op.copies for op in named(program, "nki.alloc") if op.tile.shape == (128, 2048)} == {4}


def test_a_list_without_room_for_a_second_stays_a_family():
    traced = nki.jit(sums_of_lists).trace(nki.TensorSpec((6, 4, 128, 6144), nl.float32))
    program = traced.lower()
    assert (len(named(program, "nki.family")), program.memory().spilled_bytes) == (1, 0)


def test_a_kernel_that_spills_still_rotates():
    def kernel(x):
        return sums_of_lists(x, lambda part: scaled(fetch(part), 2.0))

    x = ramp(2, 60, 128, 1024)
    program = lowered(kernel, [x], 2 * x.sum(1), "nki-lower,nki-verify-allocation")
    assert program.memory().spilled_bytes > 0
    assert any(isinstance(op, AllocOp) and op.copies > 1 for op in program.module.walk())
    assert "pinned" not in str(program)
    plain = nki.jit(kernel).trace(x).lower("nki-reorder,nki-allocate")
    assert program.estimate().seconds < plain.estimate().seconds


def test_a_list_that_only_holds_an_input_is_loaded_again_and_not_spilled():
    def kernel(x):
        out = hbm((2, 128, 512))
        for i in range(2):
            tiles = [fetch(x[i, :, k, j]) for j in range(5) for k in range(12)]
            total = scaled(fetch(x[i, :, 0, 0, :512]), 0.0)
            for half in range(2):
                for tile in reversed(tiles):
                    part = tile[:, half::2]
                    nisa.tensor_tensor(dst=total, data1=part, data2=total, op=nl.subtract)
            nisa.dma_copy(dst=out[i], src=total)
        return out

    x, want = ramp(2, 128, 12, 5, 1024), np.zeros((2, 128, 512), np.float32)
    for half, j, k in np.ndindex(2, 5, 12):
        want = x[:, :, 11 - k, 4 - j, half::2] - want
    program = lowered(kernel, [x], want, "nki-spill,nki-allocate")
    assert not named(program, "nki.family")
    assert program.estimate().hbm_write_bytes == want.nbytes


def with_weights(x, w, *, listed, updates=False):
    """Each block of `x` times the sum of each group of `w`, which it loads again."""
    out = hbm((x.shape[0], w.shape[0], *x.shape[1:]))
    for i in range(x.shape[0]):
        block = fetch(x[i])
        for j in range(w.shape[0]):
            total = scaled(block, 0.0)
            tiles = [fetch(w[j, k]) for k in range(w.shape[1])] if listed else None
            for k in range(w.shape[1]):
                tile = tiles[k] if listed else fetch(w[j, k])
                nisa.tensor_tensor(dst=total, data1=total, data2=tile, op=nl.add)
            nisa.tensor_tensor(dst=total, data1=total, data2=block, op=nl.multiply)
            nisa.dma_copy(dst=out[i, j], src=total)
        if updates:
            nisa.dma_copy(dst=x[i], src=block)
    return out


@pytest.mark.parametrize(
    ("target", "passes", "options", "times"),
    [
        ("trn1", "nki-lower", {"listed": False}, 1),
        ("trn1", "nki-lower", {"listed": True}, 1),
        ("trn1", "nki-lower", {"listed": True, "updates": True}, 5),
        ("trn2", "nki-lower", {"listed": False}, 5),
        ("trn2", "nki-hoist{loads=true},nki-allocate", {"listed": False}, 1),
        ("trn1", "nki-hoist{loads=false},nki-allocate", {"listed": False}, 5),
    ],
)
def test_an_input_stays_in_sbuf(target, passes, options, times):
    x, w = ramp(5, 8, 16), ramp(3, 4, 8, 16, seed=1)
    want = x[:, None] * w.sum(1)
    program = lowered(lambda x, w: with_weights(x, w, **options), [x, w], want, passes, target)
    assert program.estimate().hbm_read_bytes == x.nbytes + times * w.nbytes


def test_an_input_that_does_not_fit_is_loaded_again():
    x, w = (nki.TensorSpec(s, nl.float32) for s in [(5, 128, 4096), (3, 4, 128, 4096)])
    kernel = nki.jit(lambda x, w: with_weights(x, w, listed=False), platform_target="trn1")
    assert kernel.trace(x, w).lower().estimate().hbm_read_bytes == 5 * 13 * 128 * 4096 * 4


def test_a_gap_that_is_a_little_too_short_is_filled_in_later_iterations():
    """The vector engine waits 552 ns for the scalar engine, and its instructions take 596 ns."""

    def kernel():
        for i in range(2000):
            first, second = (pinned((128, 512), 2048 * (i % 4) + base) for base in (0, 8192))
            nisa.memset(dst=first, value=1.0)
            nisa.activation(dst=second, op=nl.exp, data=first)
            nisa.tensor_copy(dst=first, src=second)

    estimate = nki.jit(kernel).trace().lower("nki-reorder").estimate()
    assert estimate.seconds == pytest.approx(2000 * 2 * 572 / 0.96e9, rel=0.01)
