"""A program that is ready to be run, any number of times and from any thread."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp

from nki_dialect import NKI
from nki_dialect.analysis.access import accesses
from nki_dialect.diagnostics import Code, KernelTypeError, KernelValueError, RuleError
from nki_dialect.dtypes import find_dtype
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.types import TensorType, tensor_type
from nki_interpreter.memory import Array, Tensor
from nki_interpreter.reference import run_reference
from nki_interpreter.semantics.scalars import SCALAR_OPS
from nki_interpreter.tuned import TunedProgram

_RUNNABLE = frozenset((*NKI.operations, *SCALAR_OPS, ReturnOp))


class Executable:
    """Hands arrays to a verified function and back. Inputs that it writes are updated in place."""

    def __init__(self, function: FuncOp) -> None:
        self._function = function
        self._tuned: dict[bool, TunedProgram] = {}
        written = set()
        for op in function.body.walk():
            if type(op) not in _RUNNABLE:
                raise RuleError(f"{op.name} cannot be run", Code.INVALID_IR).at_op(op)
            if isinstance(op, Instruction):
                written |= {access.root for access in accesses(op) if Use.WRITE in access.use}
        self._types = [tensor_type(argument) for argument in function.args]
        self._written = [argument in written for argument in function.args]

    def run(self, arguments: Sequence[Array], *, reference: bool = False) -> list[Array]:
        self._check(arguments)
        copies: dict[int, Array] = {}  # by identity, so that an array given twice stays one
        dense = [copies.setdefault(id(array), _dense(array)) for array in arguments]
        tensors = list(map(Tensor.holding, self._types, dense))
        with np.errstate(all="ignore"):
            if reference:
                results = run_reference(self._function, tensors)
            else:
                aliased = self._any_written_alias(dense)
                if aliased not in self._tuned:
                    self._tuned[aliased] = TunedProgram(self._function, aliased)
                results = self._tuned[aliased].run(tensors)
        for given, used, written in zip(arguments, dense, self._written, strict=True):
            if written and used is not given:
                given[...] = used
        return [np.ascontiguousarray(result) for result in results]

    def _any_written_alias(self, arrays: Sequence[Array]) -> bool:
        pairs = itertools.combinations(zip(arrays, self._written, strict=True), 2)
        return any(
            (a_written or b_written) and np.may_share_memory(a, b)
            for (a, a_written), (b, b_written) in (pairs if any(self._written) else ())
        )

    def _check(self, arguments: Sequence[Array]) -> None:
        if len(arguments) != len(self._types):
            message = f"expected {len(self._types)} tensors, found {len(arguments)}"
            raise RuleError(message, Code.BAD_ARGUMENT, KernelTypeError).at_op(self._function)
        for position, array in enumerate(arguments):
            expected = self._types[position]
            if not _is_of_type(array, expected):
                problem = f"must be {expected.shape} {expected.dtype}"
                problem += f", found {array.shape} {array.dtype}"
            elif self._written[position] and not array.flags.writeable:
                problem = "is written by the kernel, but the array is read-only"
            else:
                continue
            name = self._function.args[position].name_hint or position
            kind = (
                KernelValueError if find_dtype(array.dtype) == expected.dtype else KernelTypeError
            )
            error = RuleError(f"argument `{name}` {problem}", Code.BAD_ARGUMENT, kind)
            raise error.at_op(self._function)


def _is_of_type(array: Array, expected: TensorType) -> bool:
    stored_as = find_dtype(array.dtype)
    same_dtype = stored_as is not None and stored_as.dtype == expected.dtype.dtype
    return same_dtype and (array.shape or (1,)) == expected.shape


def _dense(array: Array) -> Array:
    """The array itself, unless its layout or its byte order demands a copy."""
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), "C")
