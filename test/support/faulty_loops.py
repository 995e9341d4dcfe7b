"""Kernels of any length, each with a fault that `bug` puts into a late iteration or into all.

They take `n` blocks of 128 by 64 elements.
"""

import neuronxcc.nki as classic
import neuronxcc.nki.language as cl
import nki
import nki.isa as nisa
import nki.language as nl


def _like(x):
    return nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)


@nki.jit
def padded(x, bug):
    """It computes on padding, which only the bug stores."""
    out = _like(x)
    for i in range(len(x)):
        tile = nl.ndarray((128, 68), x.dtype)
        tile[:, :64] = x[i]
        result = nl.exp(tile)
        nl.store(out[i], result[:, 4:] if bug and i >= len(x) - 2 else result[:, :64])
    return out


@nki.jit
def hoisted(x, bug):
    out, tile, result = _like(x), nl.ndarray((128, 64), x.dtype), nl.ndarray((128, 64), x.dtype)
    for i in range(len(x)):
        tile[:, : 64 - bug] = x[i, :, : 64 - bug]
        nisa.activation(result, nl.exp, tile)
        nl.store(out[i], result)
    return out


@nki.jit
def ragged(x, bug):
    out = _like(x)
    for i in range(len(x)):
        for start in range(0, 48 if bug else 64, 24):
            columns = slice(start, min(start + 24, 64))
            nl.store(out[i, :, columns], nl.load(x[i, :, columns]))
    return out


@nki.jit
def triangle(x, bug):
    out = nl.ndarray((len(x), 64, 64), x.dtype, buffer=nl.shared_hbm)
    for i in range(len(x)):
        total, query = nl.ndarray((64, 64), nl.float32, nl.psum), nl.load(x[i])
        for j in range(i + 1):
            nisa.nc_matmul(total, query, nl.load(x[j]), accumulate=bug or j > 0)
        nl.store(out[i], nl.copy(total))
    return out


@nki.jit
def norm(x, bug):
    """The root is of zeros, unless something has been added to them."""
    out = _like(x)
    for i in range(len(x)):
        total = nl.full((128, 64), 1e-38, x.dtype)
        for _ in range(0 if bug else 3):
            nisa.tensor_tensor(total, total, nl.load(x[i]), nl.add)
        nisa.activation(total, nl.rsqrt, total)
        nl.store(out[i], nl.multiply(total, nl.load(x[i])))
    return out


@nki.jit
def ring(x, bug):
    out = _like(x)
    for i in range(len(x)):
        first = nl.ndarray((128, 64), x.dtype, address=(0, i % 2 * 256))
        second = nl.ndarray((128, 64), x.dtype, address=(0, 384 if bug else 512))
        first[...], second[...] = x[i], x[0]
        nl.store(out[i], nl.add(first, second))
    return out


@nki.jit
def delayed(x, bug):
    """A list of tiles, each read an iteration after it was loaded."""
    out, tiles = _like(x), []
    for i in range(len(x) + 1):
        if i < len(x):
            tiles.append(nl.load(x[i]))
        if i > bug:
            nl.store(out[i - 1], tiles[i - 1])
    return out


@nki.jit
def _halves(x, bug):
    out = _like(x)
    for i in range(nl.program_id(0), len(x), 1 if bug else 2):
        nl.store(out[i], nl.load(x[i]))
    return out


@nki.jit
def _exchange(x, bug):
    scratch, out, core = _like(x), _like(x), nl.program_id(0)
    for i in range(0, len(x), 2):
        nl.store(scratch[i + core], nl.load(x[i + core]))
        nisa.core_barrier(out if bug else scratch, cores=(0, 1))
        nl.store(out[i + core], nl.load(scratch[i + 1 - core]))
    return out


halves, exchange = _halves[2], _exchange[2]


@nki.jit
def paged(x, bug):
    out, table = _like(x), x.reshape((len(x) * 128, 64))
    for i in range(len(x)):
        rows = nl.ndarray((128, 1), nl.int32)
        nisa.tensor_copy(rows[: 96 if bug else 128], nl.load(x[i, : 96 if bug else 128, :1]))
        nl.store(out[i], nl.load(table.vector_select(0, rows)))
    return out


@classic.jit
def masked(x, bug):
    """The last rows and columns of each block are masked."""
    out = cl.ndarray((x.shape[0], 100, 60), x.dtype, buffer=cl.shared_hbm)
    p, f = cl.mgrid[0:128, 0:64]
    for i in cl.affine_range(x.shape[0]):
        tile = cl.load(x[i, p, f], mask=(p < 100) & (f < 60 - bug))
        cl.store(out[i, p, f], cl.exp(tile), mask=(p < 100) & (f < 60))
    return out


@classic.jit
def decay(x, bug):
    out, state = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm), cl.zeros((128, 64), x.dtype)
    for i in (cl.affine_range if bug else cl.sequential_range)(x.shape[0]):
        state[...] = state * 0.5 + cl.load(x[i])
        cl.store(out[i], state)
    return out


@classic.jit
def in_place(x, bug):
    scratch, out = (cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm) for _ in range(2))
    for i in cl.affine_range(x.shape[0]):
        cl.store(scratch[i], cl.load(x[i]))
    for i in cl.affine_range(x.shape[0]):
        cl.store(scratch[i], cl.exp(cl.load(scratch[i // 2 if bug else i])))
        cl.store(out[i], cl.load(scratch[i]))
    return out


FAULTS = {
    padded: "uninitialized-read",
    hoisted: "uninitialized-read",
    ragged: "unwritten-output",
    triangle: "psum-accumulation",
    norm: "invalid-result",
    ring: "clobbered-tile",
    delayed: "unwritten-output",
    halves: "core-race",
    exchange: "core-race",
    paged: "uninitialized-read",
    masked: "uninitialized-read",
    decay: "loop-dependence",
    in_place: "loop-dependence",
}
