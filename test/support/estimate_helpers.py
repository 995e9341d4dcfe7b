"""Shorthand for tests of the estimate. Times are in nanoseconds on trn2, worked by hand."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import pinned

N = 2048
ROW = 4 * N
MOVE, LATENCY = 128 * ROW / 368, 1300
TRANSFER = MOVE + LATENCY
OUTER_LATENCY = 590 + LATENCY
"""GpSimd first makes the descriptors for an argument or a result."""
OUTER_TRANSFER = MOVE + OUTER_LATENCY
VECTOR, VECTOR_WAIT = (N + 60) / 0.96, 110 / 0.96
SCALAR, SCALAR_WAIT = (N + 2 * 112) / 1.2, 110 / 1.2
FILL, EXP = VECTOR + VECTOR_WAIT, SCALAR + SCALAR_WAIT
SCALAR_LOAD = 60 / 1.2 + LATENCY
X, COUNT = np.zeros((128, N), np.float32), np.zeros((1, 1), np.int32)


def placed(kernel, *arrays):
    return nki.jit(kernel).trace(*arrays).lower("nki-allocate")


def ns(nanoseconds):
    return pytest.approx(nanoseconds * 1e-9, rel=1e-5)


def tile(slot):
    return pinned((128, N), slot * ROW)


def fill(dst):
    nisa.memset(dst=dst, value=1.0)


def exp(dst, data):
    nisa.activation(dst=dst, op=nl.exp, data=data)


def run_time(count):
    n = nisa.scalar_load(count)
    nl.fori_loop(0, n * 2, lambda _: fill(tile(0)))
    nl.if_else(n > 2, lambda: exp(tile(1), tile(0)))
