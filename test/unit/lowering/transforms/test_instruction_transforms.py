"""The instruction transforms, as a search uses them. `test/lit/passes` shows each one's IR."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, sbuf
from nki_lowering.transforms.instructions import (
    INSTRUCTION_TRANSFORMS,
    MoveScalePass,
    SplitMatmulPass,
)
from random_kernels import random_chain
from random_kernels.transforms import ON_INSTRUCTIONS
from random_kernels.trial import results, same_bits


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def after_every_step(program, kinds):
    """The program, and the names of the transforms that fired."""
    module, fired = program.module.clone(), set()
    for kind in kinds:
        for _ in range(3):
            if plan := next(iter(kind.plans(module).values()), None):
                plan.carry_out()
                fired.add(kind.name)
    return nki.Program(module), fired


def test_random_chains_keep_their_bits():
    fired, exact = set(), [kind for kind in INSTRUCTION_TRANSFORMS if kind.EXACT]
    for case in map(random_chain, (0, 2, 9, 13, 33)):
        changed, names = after_every_step(traced := case.trace(), exact)
        got, want = (results(program, case, reference=True) for program in (changed, traced))
        assert all(map(same_bits, got, want)), case
        fired |= names
    assert fired == ON_INSTRUCTIONS


def turned(tile):
    bank = nl.ndarray(tile.shape[::-1], nl.float32, buffer=nl.psum)
    nisa.nc_transpose(dst=bank, data=tile)
    return nl.copy(bank)


def product(a, b):
    """The last block of rows is shorter."""
    out, weights = hbm((a.shape[0], b.shape[1])), [fetch(b[k : k + 16]) for k in (0, 16, 32)]
    for start in range(0, a.shape[0], 8):
        n = min(8, a.shape[0] - start)
        rows, done = fetch(a[start : start + n]), sbuf((n, b.shape[1]))
        total = nl.ndarray(done.shape, nl.float32, buffer=nl.psum)
        for k in range(3):
            left = turned(rows[:, 16 * k : 16 * k + 16])
            nisa.nc_matmul(dst=total, stationary=left, moving=weights[k], accumulate=k > 0)
        nisa.tensor_copy(dst=done, src=total)
        nisa.dma_copy(dst=out[start : start + n], src=done)
    return out


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("target", ["trn1", "trn2"])
def test_split_products_keep_sixteen_bits(target):
    a, b = normal(0, 29, 48), normal(1, 48, 20)
    traced = nki.jit(product, platform_target=target).trace(a, b).lower("nki-assign-ids")
    steps = list(SplitMatmulPass.plans(traced.module))
    assert len(steps) == (6 if target == "trn1" else 3)
    for step in steps:
        split = traced.lower(str(step))
        assert 2**-22 < relative_error(split.run(a, b), a.astype(float) @ b) < 2e-5
        assert split.check() == []
        passes = 3 if step.halves == "bfloat16" else 2
        assert str(split).count("nc_matmul") == passes * str(traced).count("nc_matmul")


def weighted(a, weights, b):
    """`(weights * a) @ b`, in blocks of rows of which the last is shorter."""
    out = hbm((a.shape[0], b.shape[1]))
    for start in range(0, a.shape[0], 8):
        rows = slice(start, min(start + 8, a.shape[0]))
        column = fetch(weights[rows])
        total = nl.ndarray(out[rows].shape, nl.float32, buffer=nl.psum)
        for k in range(0, 48, 16):
            part = nl.multiply(fetch(a[rows, k : k + 16]), column)
            nisa.nc_matmul(dst=total, stationary=turned(part), moving=fetch(b[k : k + 16]))
        nisa.dma_copy(dst=out[rows], src=nl.copy(total))
    return out


def test_the_scale_of_each_row_moves_to_the_product():
    a, weights, b = normal(0, 29, 48), normal(1, 29, 1), normal(2, 48, 20)
    moved, fired = after_every_step(nki.jit(weighted).trace(a, weights, b), [MoveScalePass])
    assert fired
    assert str(moved).count("data = %total") == 2
    assert relative_error(moved.run(a, weights, b), (weights * a).astype(float) @ b) < 1e-6
