"""The three forms that an instruction's meaning can take.

A function in a form names its parameters after the instruction's fields. It gets an array for a
tensor, a number for an immediate or an index, and None for what is absent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ops.instruction import Instruction
from nki_interpreter.semantics.conversion import FLOAT

REGISTERS = "registers"
"""The parameter for the op's `lane_state`. It is None if nothing reads that."""

ACCUMULATE = "accumulate"
"""The parameter that says whether a matmul adds to `dst`: a bool, or one for each element."""


@dataclass(frozen=True)
class Move:
    """Copy `source` to `dst` in row-major order: bit for bit, or through float32."""

    source: str
    axes: tuple[int, ...] = ()
    """The order in which the axes of `source` are read, unless it is their own."""


@dataclass(frozen=True)
class _Function:
    run: Callable[..., Any]

    @property
    def parameters(self) -> tuple[str, ...]:
        code = self.run.__code__
        return code.co_varnames[: code.co_argcount]


@dataclass(frozen=True)
class Compute(_Function):
    """Arithmetic on arrays of shape (..., partitions, elements), all of the dtype `domain`.

    The caller converts the operands and the results. Leading axes are independent instructions.
    `run` fills `dst`, and must be right if that is the same array as its second parameter.
    """

    domain: np.dtype[Any] = FLOAT
    sums_over: tuple[str, ...] = ()
    """The operands whose partitions are summed over, if that is all that is done with them."""
    is_pointwise: bool = False
    """Whether `run` only applies ufuncs, selects, and reduces along the last axis.

    The tuned path may then call it on stand-ins for arrays, and compile what it does.
    """
    recurrence: Callable[..., None] | None = None
    """For a scan: the pointwise step that updates `current`, given `other` and `previous`."""
    picks_rows: tuple[str, ...] = ()
    """For a matmul that transposes: the data, and the matrix that picks its rows."""


@dataclass(frozen=True)
class Direct(_Function):
    """A function on the operands as they lie in memory. It returns the op's result, if any.

    A parameter may also name a property of the op that is a tuple of indices. `registers` is the
    state of all lanes.
    """

    scale_rows: Sequence[int] = ()
    """For a matmul of MX operands: the partition that holds the scales of each group."""
    takes_rows: Sequence[int] = ()
    """For a copy of whole partitions, bit for bit: the one of `src` for each one of `dst`."""


Meaning = Move | Compute | Direct


@singledispatch
def meaning_of(op: Instruction, target: Target) -> Meaning:
    raise RuleError(f"{op.name} cannot be run", Code.INVALID_IR).at_op(op)
