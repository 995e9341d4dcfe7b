"""Show how the time and memory of a verdict grow with ten times the trips of a regular nest.

Each figure comes from a process of its own, and is CPU time. `every` traces the shorter nest with
all its iterations. `peak` is the most that Python held at once, from the trace to the estimate.
"""

import argparse
import time
import tracemalloc

import neuronxcc.nki as classic
import neuronxcc.nki.isa as cisa
import neuronxcc.nki.language as cl
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

from nki_dialect.tracer.skipping.attempt import without_skipping
from nki_frontend.nkilib.tiled_range import TiledRange
from processes import in_a_new_process

TILE, WIDTH, DEPTH, COLUMN_TILES = 128, 512, 16, 8


@classic.jit
def classic_blocks(a, b):
    out = cl.ndarray((a.shape[1], b.shape[1]), a.dtype, buffer=cl.shared_hbm)
    rows = a.shape[1] // TILE
    left = cl.ndarray((rows, DEPTH, cl.par_dim(TILE), TILE), a.dtype)
    down, across = cl.arange(TILE)[:, None], cl.arange(WIDTH)[None, :]
    for m in cl.affine_range(rows):
        for k in cl.affine_range(DEPTH):
            left[m, k] = cl.load(a[cl.ds(TILE * k, TILE), cl.ds(TILE * m, TILE)])
        for n in cl.affine_range(COLUMN_TILES):
            total = cl.zeros((TILE, WIDTH), np.float32, buffer=cl.psum)
            for k in cl.affine_range(DEPTH):
                total += cisa.nc_matmul(left[m, k], cl.load(b[TILE * k + down, WIDTH * n + across]))
            cl.store(out[TILE * m + down, WIDTH * n + across], cl.copy(total, dtype=a.dtype))
    return out


def row_of_tiles(out, a, b, rows):
    left = [nl.load(a[nl.ds(TILE * k, TILE), rows]) for k in range(DEPTH)]
    for n in range(COLUMN_TILES):
        total = nl.ndarray((left[0].shape[1], WIDTH), nl.float32, nl.psum)
        for k in range(DEPTH):
            right = nl.load(b[nl.ds(TILE * k, TILE), nl.ds(WIDTH * n, WIDTH)])
            nisa.nc_matmul(total, left[k], right, accumulate=k > 0)
        nl.store(out[rows, nl.ds(WIDTH * n, WIDTH)], nl.copy(total, dtype=a.dtype))


@nki.jit
def plain_range(a, b):
    out = nl.ndarray((a.shape[1], b.shape[1]), a.dtype, nl.shared_hbm)
    for start in range(0, a.shape[1], TILE):
        row_of_tiles(out, a, b, nl.ds(start, TILE))
    return out


@nki.jit
def ragged_tiles(a, b):
    out = nl.ndarray((a.shape[1] - 1, b.shape[1]), a.dtype, nl.shared_hbm)
    for tile in TiledRange(a.shape[1] - 1, TILE):
        row_of_tiles(out, a, b, nl.ds(tile.start_offset, tile.size))
    return out


KERNELS = {kernel.__name__: kernel for kernel in (classic_blocks, plain_range, ragged_tiles)}


def traced(name, trips):
    a = nki.TensorSpec((DEPTH * TILE, trips * TILE), np.float16)
    return KERNELS[name].trace(a, nki.TensorSpec((DEPTH * TILE, COLUMN_TILES * WIDTH), np.float16))


def verdict(name, trips):
    start = time.process_time()
    program = traced(name, trips)
    tracing = time.process_time() - start
    program.check()
    program.lower().estimate()
    return tracing, time.process_time() - start


def peak(name, trips):
    tracemalloc.start()
    verdict(name, trips)
    return tracemalloc.get_traced_memory()[1]


def every(name, trips):
    start = time.process_time()
    with without_skipping():
        traced(name, trips)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=100, help="of the outermost loop")
    trips = parser.parse_args().trips
    print(f"{'':16}{'trace':>10}{'verdict':>10}{'peak':>10}{'every':>10}")
    for name in KERNELS:
        short, long = (
            (*in_a_new_process(verdict, name, n), in_a_new_process(peak, name, n))
            for n in (trips, 10 * trips)
        )
        unskipped = f"{in_a_new_process(every, name, trips):8.3f} s"
        for label, (tracing, total, most), rest in (
            (name, short, unskipped),
            ("  ten times", long, ""),
        ):
            print(f"{label:16}{tracing:8.3f} s{total:8.3f} s{most / 1e6:7.1f} MB{rest}")
        ratios = "".join(f"{b / a:10.1f}" for a, b in zip(short, long, strict=True))
        print(f"{'  ratio':16}{ratios}", flush=True)


if __name__ == "__main__":
    main()
