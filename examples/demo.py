"""Trace a softmax kernel, place its tiles, run it, and compare the result with NumPy's."""

import sys

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TOLERANCE = 1e-6


@nki.jit
def softmax(x):
    """The softmax of each row of `x`, taken one tile of rows at a time."""
    rows, width = x.shape
    height = nl.tile_size.pmax
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)

    for i in nl.affine_range(rows // height):
        tile = nl.ndarray((height, width), dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=x[nl.ds(i * height, height), :])

        # Subtracting each row's maximum keeps the exponentials finite.
        shift = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_reduce(dst=shift, op=nl.maximum, data=tile, axis=1, negate=True)

        # One instruction takes the exponentials and sums them.
        weights = nl.ndarray((height, width), dtype=nl.float32, buffer=nl.sbuf)
        total = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation(
            dst=weights,
            op=nl.exp,
            data=tile,
            bias=shift,
            reduce_op=nl.add,
            reduce_res=total,
            reduce_cmd=nisa.reduce_cmd.reset_reduce,
        )

        inverse = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.reciprocal(dst=inverse, data=total)
        nisa.tensor_scalar(dst=tile, data=weights, op0=nl.multiply, operand0=inverse)
        nisa.dma_copy(dst=out[nl.ds(i * height, height), :], src=tile)

    return out


def numpy_softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def main():
    x = np.random.default_rng(0).standard_normal((1024, 512), dtype=np.float32)

    program = softmax.trace(x).lower()
    error = np.abs(program.run(x) - numpy_softmax(x)).max()
    memory = program.memory()

    print(f"softmax of a {x.shape[0]} x {x.shape[1]} {x.dtype} matrix")
    print(f"largest error against NumPy: {error:.1e} (tolerance {TOLERANCE:.0e})")
    print(f"SBUF: {memory.sbuf_bytes} bytes in each partition")
    print(f"PSUM: {memory.psum_banks} banks")
    if error <= TOLERANCE:  # false for NaN too
        return 0
    print("error: the result does not match NumPy's", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
