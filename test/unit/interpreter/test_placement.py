"""Tiles that share bytes really do, on both paths. Others get storage of their own."""

import random

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import fetch, hbm, pinned, ramp, reads_garbage, scaled, stored
from nki_interpreter.tuned.plan import BufferRole
from paths import Planned, as_numbers, both_paths, check, run_both
from random_kernels import ALL_FEATURES, Feature, random_kernel
from random_kernels.features import LOOPS_ON_DATA
from random_kernels.mutants import mutant
from random_kernels.trial import results

X = ramp(4, 8)
TILE, HBM = "!nki.tensor<4x2xf32, sbuf>", "!nki.tensor<4x2xf32, shared_hbm>"


def parsed(body):
    """A kernel that reads %x and fills %out, both of X's type."""
    whole = "!nki.tensor<4x8xf32, shared_hbm>"
    return nki.Program.parse(f"""
        func.func @kernel(%x: {whole}) -> {whole} {{
          %out = nki.alloc : {whole}
          {body}
          func.return %out : {whole}
        }}""")


def columns(name, tensor, first):
    return f"%{name} = nki.ap %{tensor}[{first}] [[8, 4], [1, 2]] : {HBM}"


@reads_garbage
def test_pinned_tiles_that_overlap_share_bytes():
    def kernel(x):
        wide, inside = pinned((4, 8), 0), pinned((4, 2), 8)
        nisa.dma_copy(wide, x)
        nisa.memset(inside, 99.0)
        return stored(wide)

    plan = check(kernel, [X], np.where(np.isin(range(8), (2, 3)), 99, X))
    assert (plan.modelled, plan.roles[0]) == (1, BufferRole.CHIP)


def test_a_pinned_tile_reads_what_a_dead_one_left_as_its_own_dtype():
    def kernel(x):
        nisa.dma_copy(pinned((4, 8), 64), x)
        return stored(pinned((4, 16), 64, nl.uint16))

    lowered = nki.jit(kernel).trace(X).lower()
    assert_array_equal(run_both(lowered, X), X.view(np.uint16))


@reads_garbage
def test_a_pinned_tile_reads_what_the_last_iteration_left():
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(4):
            nisa.dma_copy(out[:, nl.ds(2 * i, 2)], pinned((4, 2), 0))
            nisa.dma_copy(pinned((4, 2), 0), x[:, nl.ds(2 * i, 2)])
        return out

    check(kernel, [X], np.hstack([np.full((4, 2), np.nan), X[:, :6]]))


def test_an_instruction_between_pinned_tiles_that_overlap_in_part():
    def kernel(x):
        data, dst = pinned((4, 8), 0), pinned((4, 8), 4)
        nisa.dma_copy(data, x)
        nisa.tensor_scalar(dst, data, nl.multiply, 2.0, op1=nl.add, operand1=data[:, 7:8])
        return stored(dst)

    check(kernel, [X], 2 * X + X[:, 7:])


def test_pinned_tiles_that_take_turns_are_private_and_batched():
    def kernel(x):
        out = hbm(x.shape)
        for i in nl.affine_range(8):
            tile = pinned((4, 1), i % 2 * 8)
            nisa.dma_copy(tile, x[:, nl.ds(i, 1)])
            nisa.dma_copy(out[:, nl.ds(i, 1)], scaled(tile, 2.0))
        return out

    plan = check(kernel, [X], 2 * X)
    assert (plan.modelled, plan.loops) == (0, [])


def test_pinned_tiles_in_different_partitions_are_private():
    def kernel(x):
        other = nl.ndarray((4, 8), nl.float32, nl.sbuf, address=(32, 0))
        tile = pinned((4, 8), 0)
        nisa.dma_copy(tile, x)
        nisa.memset(other, 99.0)
        return stored(tile)

    assert not check(kernel, [X], X).modelled


def test_a_spilled_tile_needs_no_memory_model():
    def kernel(x):
        tiles = [scaled(fetch(x), float(n)) for n in nl.static_range(1, 6)]
        for tile in tiles[1:]:
            nisa.tensor_tensor(tiles[0], tiles[0], tile, nl.add)
        return stored(tiles[0])

    x = ramp(65, 12288)
    assert nki.jit(kernel).trace(x).lower().memory().spilled_bytes
    assert not check(kernel, [x], 15 * x).modelled


@reads_garbage
def test_an_assigned_tile_turns_undefined_before_the_tile_under_it_is_read():
    program = parsed(f"""
        %a = nki.alloc assigned [0, 0] : {TILE}
        %b = nki.alloc assigned [0, 4] : {TILE}
        {columns("from", "x", 0)}
        nki.dma_copy(dst = %a, src = %from)
        nki.tensor_scalar(dst = %b, data = %a, op0 = add, operand0 = 1.0)
        {columns("to", "out", 0)}
        nki.dma_copy(dst = %to, src = %b)""")
    assert_array_equal(run_both(program, X), np.where(np.arange(8) == 0, X + 1, np.nan))


@pytest.mark.parametrize(("addresses", "lead"), [("[0, 0], [0, 8]", 0), ("[0, 0]", 1)])
@reads_garbage
def test_a_ring_with_too_few_slots_gives_the_next_members_data(addresses, lead):
    slots = addresses.count("[")
    program = parsed(f"""
        %ring = nki.family ring {slots} assigned [{addresses}] : !nki.family<4 x {TILE}>
        %first = nki.member %ring[0]
        {columns("start", "x", 0)}
        nki.dma_copy(dst = %first, src = %start)
        nki.for affine %i = 0 to 3 {{
          %next = nki.member %ring[%i + 1]
          {columns("from", "x", "%i * 2 + 2")}
          nki.dma_copy(dst = %next, src = %from)
          %this = nki.member %ring[%i]
          {columns("to", "out", "%i * 2")}
          nki.dma_copy(dst = %to, src = %this)
        }}""")
    assert_array_equal(run_both(program, X)[:, :6], X[:, 2 * lead : 2 * lead + 6])
    assert Planned(program).modelled == lead


def test_an_address_that_follows_a_run_time_loop():
    program = parsed(f"""
        %four = arith.constant 4 : index
        nki.for dynamic %i = 0 to %four {{
          %tile = nki.alloc pinned [0, (%i mod 4) * 8] : {TILE}
          {columns("from", "x", "%i * 2")}
          nki.dma_copy(dst = %tile, src = %from)
        }}
        %all = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
        nki.dma_copy(dst = %out, src = %all)""")
    assert_array_equal(run_both(program, X), X)


@pytest.mark.parametrize("seed", range(20))
@reads_garbage
def test_a_placement_broken_at_random_gives_the_same_on_both_paths(seed):
    # A clobbered index would stop the run, and pressure only makes the arrays large.
    left_out = Feature.GATHERS | Feature.RUN_TIME_OFFSETS | LOOPS_ON_DATA
    left_out |= Feature.SBUF_PRESSURE | Feature.PSUM_PRESSURE
    case = random_kernel(seed, ALL_FEATURES & ~left_out)
    placed = case.trace().lower("nki-multi-buffer,nki-allocate")
    broken = nki.Program(mutant(placed, random.Random(seed)) or placed.module)
    plain, tuned = (results(broken, case, reference=reference) for reference in both_paths)
    for got, want in zip(tuned, plain, strict=True):
        assert_array_equal(as_numbers(got), as_numbers(want))
