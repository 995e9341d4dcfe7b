"""The time and memory that a regular classic nest takes to trace, lower and estimate."""

import argparse
import time

import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import numpy as np
from neuronxcc import nki

from processes import peak_bytes

TILE, WIDTH, DEPTH, COLUMN_TILES = 128, 512, 32, 16
IN_A_ROW = COLUMN_TILES * (3 * DEPTH + 2)
"""Two loads and a matmul for each step of the depth, and then a copy and a store."""


def down():
    return nl.arange(TILE)[:, None]


def across(size):
    return nl.arange(size)[None, :]


@nki.jit
def matmul(a, b):
    out = nl.ndarray((a.shape[1], b.shape[1]), a.dtype, buffer=nl.shared_hbm)
    for m in nl.affine_range(a.shape[1] // TILE):
        for n in nl.affine_range(COLUMN_TILES):
            total = nl.zeros((TILE, WIDTH), np.float32, buffer=nl.psum)
            for k in nl.affine_range(DEPTH):
                left = nl.load(a[TILE * k + down(), TILE * m + across(TILE)])
                right = nl.load(b[TILE * k + down(), WIDTH * n + across(WIDTH)])
                total[down(), across(WIDTH)] += nisa.nc_matmul(
                    left[down(), across(TILE)], right[down(), across(WIDTH)]
                )
            tile = nl.copy(total[down(), across(WIDTH)], dtype=a.dtype)
            nl.store(out[TILE * m + down(), WIDTH * n + across(WIDTH)], tile[down(), across(WIDTH)])
    return out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instructions", type=int, default=300_000)
    rows = -(-parser.parse_args().instructions // IN_A_ROW)
    # Only the shapes are read, so these pages are never touched.
    a = np.empty((DEPTH * TILE, rows * TILE), np.float16)
    b = np.empty((DEPTH * TILE, COLUMN_TILES * WIDTH), np.float16)

    start = time.perf_counter()
    traced = matmul.trace(a, b)
    tracing = time.perf_counter() - start
    estimate = traced.lower().estimate()
    total = time.perf_counter() - start
    peak = peak_bytes() / 2**30
    print(f"{rows * IN_A_ROW} instructions, estimated to take {estimate.seconds * 1e3:.1f} ms")
    print(f"{total:.1f} s, of which {tracing:.1f} s to trace; {peak:.2f} GiB at the peak")


if __name__ == "__main__":
    main()
