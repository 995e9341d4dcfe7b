"""Shorthand for kernels and for checks of what they give."""

import re

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
from numpy.testing import assert_array_equal

from workloads import fetch, psum, sbuf

__all__ = [
    "assert_gives",
    "fetch",
    "hbm",
    "ops",
    "pinned",
    "psum",
    "ramp",
    "sbuf",
    "scaled",
    "stored",
]


def ramp(*shape, seed=0):
    """Small whole numbers, so that sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(np.float32)


def hbm(shape, dtype=nl.float32):
    return nl.ndarray(shape, dtype=dtype, buffer=nl.shared_hbm)


def pinned(shape, byte, dtype=nl.float32):
    return nl.ndarray(shape, dtype=dtype, buffer=nl.sbuf, address=(0, byte))


def scaled(tile, factor):
    result = sbuf(tile.shape, tile.dtype)
    nisa.tensor_scalar(dst=result, data=tile, op0=nl.multiply, operand0=factor)
    return result


def stored(tile):
    out = hbm(tile.shape, tile.dtype)
    nisa.dma_copy(dst=out, src=tile)
    return out


def assert_gives(kernel, arrays, want, compare=assert_array_equal):
    """The kernel gives `want` as traced, lowered and read back from text, on both paths."""
    traced = nki.jit(kernel).trace(*arrays)
    lowered = traced.lower()
    reread = [nki.Program.parse(str(program)) for program in (traced, lowered)]
    assert [str(program) for program in reread] == [str(traced), str(lowered)]
    for program in (traced, lowered, reread[1]):
        for reference in (True, False):
            compare(program.run(*(array.copy() for array in arrays), reference=reference), want)


def ops(program, name):
    """The lines of a program's IR on which the op `name` stands."""
    pattern = re.compile(rf"(?<![!#]){re.escape(name)}(?![\w.])")
    return [line for line in str(program).splitlines() if pattern.search(line)]
