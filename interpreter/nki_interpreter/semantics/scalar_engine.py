"""Activation functions, and the registers that sum their results."""

from __future__ import annotations

import numpy as np

from nki_dialect.ops import ActivationOp
from nki_dialect.targets import Target
from nki_interpreter.memory import Array
from nki_interpreter.semantics.forms import Compute, Meaning, meaning_of
from nki_interpreter.semantics.functions import FUNCTIONS


@meaning_of.register
def _activation(op: ActivationOp, target: Target) -> Meaning:
    function, resets, reduces = FUNCTIONS[op.op], op.resets, op.reduces
    scales = op.scale != 1

    def run(
        dst: Array,
        data: Array,
        scale: Array,
        bias: Array | None,
        reduce_res: Array | None,
        registers: Array | None,
    ) -> None:
        if scales:
            data = np.multiply(data, scale, out=dst)
        if bias is not None:
            data = np.add(data, bias, out=dst)
        function(data, out=dst)

        total = reduce_res if registers is None else registers
        if total is None:
            return
        if resets:
            total[...] = 0
        if reduces:
            total += np.add.reduce(dst, axis=-1, keepdims=True)
        if reduce_res is not None and total is not reduce_res:
            reduce_res[...] = total

    return Compute(run)
