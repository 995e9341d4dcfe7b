"""Matrix products and transposes."""

from __future__ import annotations

import numpy as np

from nki_dialect.chip.targets import Target
from nki_dialect.enums import Engine
from nki_dialect.ops import MatmulOp, TransposeOp
from nki_interpreter.memory import Array
from nki_interpreter.semantics.forms import Compute, Meaning, Move, meaning_of


def _for_blas(matrices: Array) -> Array:
    """Other layouts would send NumPy to a loop that is a hundred times slower."""
    inner, outer = sorted(matrices.strides[-2:])
    return matrices if inner == matrices.itemsize <= outer else np.ascontiguousarray(matrices)


@meaning_of.register
def _matmul(op: MatmulOp, target: Target) -> Meaning:
    if op.is_transpose and target.has_exact_transpose:
        return _permuting(op)

    def run(dst: Array, stationary: Array, moving: Array, accumulate: bool | Array) -> None:
        # A partition holds several rows in double-row mode, and so may one of a whole chain.
        stationary = stationary.reshape(*stationary.shape[:-2], -1, dst.shape[-2])
        moving = moving.reshape(*moving.shape[:-2], -1, dst.shape[-1])
        left, right = _for_blas(stationary).swapaxes(-1, -2), _for_blas(moving)
        if accumulate is False and dst.strides[-1] == dst.itemsize:
            np.matmul(left, right, out=dst)
        else:
            deliver(dst, left @ right, accumulate)

    return Compute(run, sums_over=("stationary", "moving"))


def deliver(dst: Array, product: Array, accumulate: bool | Array) -> None:
    if accumulate is True:
        dst += product
    elif accumulate is False:
        dst[...] = product
    else:
        dst[...] = np.where(accumulate, dst + product, product)


def _permuting(op: MatmulOp) -> Meaning:
    """In transpose mode, `moving` picks rows: its zeros multiply nothing, not even a NaN."""

    def run(dst: Array, stationary: Array, moving: Array, accumulate: bool | Array) -> None:
        rows = np.argmax(moving != 0, axis=-2)[..., None, :]
        picked = np.take_along_axis(stationary.swapaxes(-1, -2), rows, axis=-1)
        deliver(dst, np.where(moving.any(axis=-2, keepdims=True), picked, 0), accumulate)

    return Compute(run, picks_rows=("stationary", "moving"))


@meaning_of.register
def _transpose(op: TransposeOp, target: Target) -> Meaning:
    multiplies = op.runs_on(target) is Engine.tensor and not target.has_exact_transpose
    if not multiplies or not op.data.type.dtype.is_float:
        return Move("data", (*range(1, len(op.data.type.shape)), 0))
    identity = np.eye(op.data.type.rows, dtype=np.float32)

    def run(dst: Array, data: Array) -> None:
        dst[...] = _for_blas(data).swapaxes(-1, -2) @ identity

    return Compute(run)
