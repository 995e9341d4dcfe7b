"""Time the six workloads beside the same tilings under JAX Pallas with `interpret=True`.

Each Pallas kernel is one call whose loops are inside the kernel, which is its fastest form, and it
is compiled by XLA before it is timed. Its inputs are already on JAX's device. Both columns are
medians of later calls, each on new data, and every result is checked. JAX must be installed.
"""

import argparse
import os
import statistics
import sys
import time

import nki
import numpy as np

from workloads import WORKLOADS, P, error

try:
    import jax
    import jax.numpy as jnp
    from jax import lax
    from jax.experimental import pallas as pl
except ImportError:
    sys.exit("this benchmark needs JAX: pip install jax")

ROUNDS = 3
F32 = np.float32


def each(count, body):
    lax.fori_loop(0, count, lambda i, _: body(i), None)


def contracted(stationary, moving):
    return lax.dot_general(stationary.astype(F32), moving.astype(F32), (((0,), (0,)), ((), ())))


def matmul(a_t, b, out):
    def tile(m, n):
        def add(k, acc):
            rows = pl.ds(k * P, P)
            return acc + contracted(a_t[rows, pl.ds(m * P, P)], b[rows, pl.ds(n * 512, 512)])

        acc = lax.fori_loop(0, a_t.shape[0] // P, add, jnp.zeros((P, 512), F32))
        out[pl.ds(m * P, P), pl.ds(n * 512, 512)] = acc.astype(out.dtype)

    each(out.shape[0] // P, lambda m: each(out.shape[1] // 512, lambda n: tile(m, n)))


def softmax(x, out):
    def tile(i):
        rows = x[pl.ds(i * P, P), :]
        weights = jnp.exp(rows - rows.max(axis=1, keepdims=True))
        out[pl.ds(i * P, P), :] = weights * (1 / weights.sum(axis=1, keepdims=True))

    each(x.shape[0] // P, tile)


def rms_norm(x, gain, out):
    def tile(start, count):
        rows = x[pl.ds(start, count), :].astype(F32)
        inverse = lax.rsqrt(jnp.square(rows).mean(axis=1, keepdims=True) + 1e-6)
        out[pl.ds(start, count), :] = (rows * inverse * gain[:count].astype(F32)).astype(out.dtype)

    whole, left = divmod(x.shape[0], P)
    each(whole, lambda i: tile(i * P, P))
    tile(whole * P, left)


def attention(q_t, k_t, v, out):
    def tile(i):
        q, last = q_t[:, pl.ds(i * P, P)], i * P // 512

        def block(j, carried, masked=False):
            peak, total, acc = carried
            scores = contracted(q, k_t[:, pl.ds(j * 512, 512)])
            if masked:
                ahead = jnp.arange(P)[:, None] - jnp.arange(512) + i * P - j * 512
                scores = jnp.where(ahead >= 0, scores, -3.0e4)
            new_peak = jnp.maximum(scores.max(axis=1, keepdims=True), peak)
            decay, weights = jnp.exp(peak - new_peak), jnp.exp(scores - new_peak)
            narrow = weights.astype(v.dtype)
            mixed = sum(
                contracted(narrow[:, c : c + P].T, v[pl.ds(j * 512 + c, P), :])
                for c in range(0, 512, P)
            )
            return new_peak, total * decay + weights.sum(axis=1, keepdims=True), acc * decay + mixed

        start = jnp.full((P, 1), -3.0e4, F32), jnp.zeros((P, 1), F32), jnp.zeros((P, len(q)), F32)
        _, total, acc = block(last, lax.fori_loop(0, last, block, start), masked=True)
        out[pl.ds(i * P, P), :] = (acc * (1 / total)).astype(out.dtype)

    each(out.shape[0] // P, tile)


def tiny_tiles(a, b, out):
    def tile(j):
        out[:, pl.ds(j * 8, 8)] = a[:, pl.ds(j * 8, 8)] + b[:, pl.ds(j * 8, 8)]

    each(a.shape[1] // 8, tile)


TWINS = {
    "matmul-bf16": matmul,
    "matmul-fp8": matmul,
    "softmax": softmax,
    "rms-norm": rms_norm,
    "attention": attention,
    "tiny-tiles": tiny_tiles,
}


def measure(name, size):
    work = WORKLOADS[name]
    ours, theirs, seconds = nki.simulate(work.kernel), None, {"again": [], "pallas": []}
    for turn in range(ROUNDS + 1):
        arrays = work.inputs(size or work.size, 10 * turn)
        want, on_device = work.twin(*arrays), jax.block_until_ready(jax.device_put(arrays))
        shape = jax.ShapeDtypeStruct(want.shape, want.dtype)
        theirs = theirs or jax.jit(pl.pallas_call(TWINS[name], shape, interpret=True))
        for who, call, given in ("pallas", theirs, on_device), ("again", ours, arrays):
            start = time.perf_counter()
            got = jax.block_until_ready(call(*given))
            seconds[who].append(time.perf_counter() - start)
            if (off := error(np.asarray(got), want)) > work.tolerance:
                sys.exit(f"{name}: wrong result from {who}: off by {off:.3g}")
    return [statistics.median(times[1:]) for times in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(TWINS))
    parser.add_argument("--size", type=int, help="a multiple of 1024, in place of the model sizes")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in TWINS]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    ratios = []
    for name in args.workloads or TWINS:
        ours, theirs = measure(name, args.size)
        ratios.append(ours / theirs)
        print(f"{name:15}again {ours:6.3f} s  pallas {theirs:6.3f} s  {ratios[-1]:.2f}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"again/pallas: geometric mean {mean:.2f}, largest {max(ratios):.2f}")


if __name__ == "__main__":
    main()
