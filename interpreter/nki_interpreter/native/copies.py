"""Copies, as `semantics.conversion.move` makes them."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nki_dialect.ir import dtypes
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.syntax import Pattern
from nki_interpreter.native.calls import NativeCall
from nki_interpreter.native.expression_graph import (
    LOAD,
    PAIR,
    ExpressionNode,
    Tape,
    Unsupported,
)
from nki_interpreter.native.formats import converts
from nki_interpreter.native.rows import row_call
from nki_interpreter.semantics.conversion import FLOAT

_RAW = {
    dtype.itemsize: dtype for dtype in (dtypes.uint8, dtypes.uint16, *dtypes.WORDS, dtypes.int64)
}


class Strided(NamedTuple):
    """An operand without its address."""

    dtype: DType
    pattern: Pattern
    """In bytes."""


@cache
def _tape(domain: np.dtype[Any]) -> Tape:
    return Tape((ExpressionNode(LOAD, domain, (), 1),), ((0, 0),))


def copy_call(dst: Strided, source: Strided, *, in_one_task: bool = False) -> NativeCall:
    kinds, domain = [dst.dtype, source.dtype], FLOAT
    if dst.dtype is source.dtype:
        kinds, domain = [_RAW[dst.dtype.itemsize]] * 2, np.dtype(f"u{dst.dtype.itemsize}")
    if not all(converts(kind, domain) for kind in kinds):
        raise Unsupported
    return row_call(_tape(domain), kinds, [dst.pattern, source.pattern], in_one_task=in_one_task)


def pairing_call(dst: Pattern, source: Strided) -> NativeCall:
    """Makes words of two bfloat16 values, from two operands that are laid out as `source` is."""
    loads = (ExpressionNode(LOAD, FLOAT, (), operand) for operand in (1, 2))
    tape = Tape((*loads, ExpressionNode(PAIR, dtypes.uint32.dtype, (0, 1))), ((0, 2),))
    kinds = [dtypes.uint32, source.dtype, source.dtype]
    return row_call(tape, kinds, [dst, source.pattern, source.pattern], in_one_task=True)
