"""Shows that an exported kernel is right: it gives the original's bits, and has no new fault."""

from __future__ import annotations

import io
import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np

from nki_dialect.diagnostics import Code, Finding, KernelError, KernelWarning, RuleError
from nki_dialect.ir.dtypes import Kind, bool_
from nki_dialect.ir.types import TensorType, tensor_type
from nki_dialect.ops import PermuteOp
from nki_dialect.ops.instruction import Instruction
from nki_frontend.launch.tensors import as_array, data_of, is_tensor
from nki_frontend.launch.trees import leaves_of
from nki_frontend.program import Program
from nki_interpreter.arguments import alias_sets, private_copies
from nki_interpreter.memory import Array

_SMALL_INTEGERS = 8


class Compared(NamedTuple):
    """One comparison, in which no bit differed."""

    shapes: tuple[tuple[int, ...], ...]
    inputs: str
    elements: int
    """NaNs show nothing, and are not counted."""

    def __str__(self) -> str:
        shapes = ", ".join("x".join(map(str, shape)) for shape in self.shapes) or "no tensors"
        return f"{self.elements:,} elements have the same bits on {self.inputs} inputs of {shapes}"


def world_size(program: Program) -> int:
    """As many ranks as its collectives name."""
    ranks: list[int] = []
    for op in program._function().walk():
        if isinstance(op, PermuteOp):
            ranks += op.sources + op.targets
        elif isinstance(op, Instruction):
            ranks += getattr(op, "ranks", ())
    return max(ranks, default=0) + 1


def compare(original: Program, exported: Program, given: Sequence[object]) -> list[Compared]:
    """Run both on random tensors like the given ones. A difference raises a `KernelError`.

    Random numbers may not suit a kernel, as indices out of bounds or as roots of negative numbers.
    Then it is run on other inputs as well, which come ever closer to the given ones.
    """
    function, compared = original._function(), list[Compared]()
    kinds = list(map(tensor_type, function.args))
    arrays = [data_of(position, tensor) for position, tensor in enumerate(given)]
    failure: KernelError | None = None
    for description, drawn in _trials(kinds, arrays, world_size(original)):
        ranks = [overlapping_as(arrays, inputs, original) for inputs in drawn]
        try:
            expected = outputs_of(original, ranks, reference=False)
        except KernelError as error:
            failure = error
            continue
        # The fast path may add in another order where the loops differ.
        if _difference(expected, outputs_of(exported, ranks, reference=False)):
            expected = outputs_of(original, ranks, reference=True)
            if difference := _difference(expected, outputs_of(exported, ranks, reference=True)):
                message = f"the exported kernel differs on {description} inputs: {difference}"
                raise RuleError(message, Code.INVALID_RESULT).at_op(function)
        shapes = tuple(kind.shape for kind in kinds)
        nans = sum(int(np.count_nonzero(_is_nan(array))) for array in expected)
        compared.append(Compared(shapes, description, sum(one.size for one in expected) - nans))
        if not nans:
            break
    if failure and not compared:
        raise failure
    return compared


def findings_with_data(original: Program, given: Sequence[object]) -> Iterator[Finding]:
    """Those of a check on the inputs of a comparison. Without data, a run-time index hides some."""
    kinds = list(map(tensor_type, original._function().args))
    arrays = [data_of(position, tensor) for position, tensor in enumerate(given)]
    for _, ranks in _trials(kinds, arrays, world_size(original)):
        yield from original._findings(ranks)


def _trials(
    kinds: Sequence[TensorType], given: Sequence[Array | None], ranks: int
) -> Iterator[tuple[str, list[list[Array]]]]:
    rng, pairs = np.random.default_rng(0), list(zip(kinds, given, strict=True))
    yield "random", [[random_like(*pair, rng) for pair in pairs] for _ in range(ranks)]
    known = [np.zeros(k.shape, k.dtype.dtype) if a is None else a for k, a in pairs]
    if any(kind.dtype.is_integer for kind in kinds):
        mixed = [
            array if kind.dtype.is_integer else random_like(kind, array, rng)
            for kind, array in zip(kinds, known, strict=True)
        ]
        yield "random floating-point and the given integer", [mixed] * ranks
    if any(is_placeholder(*pair) for pair in pairs):
        fractions = [
            rng.random(kind.shape, np.float32).astype(array.dtype)
            if is_placeholder(kind, array)
            else array
            for kind, array in zip(kinds, known, strict=True)
        ]
        yield "random positive", [fractions] * ranks
    if any(array is not None for array in given):
        yield "the given", [known] * ranks


def is_placeholder(kind: TensorType, array: Array | None) -> bool:
    """Whether a tensor of floats is only a shape, or zeros that may stand for one."""
    return kind.dtype.is_float and (array is None or not array.any())


def overlapping_as(
    given: Sequence[Array | None], inputs: Sequence[Array], program: Program
) -> list[Array]:
    """The inputs, in memory where a write to one shows in another as it does in the given ones."""
    written = program._executable().written
    if not (shared := {at for aliases in alias_sets(given, written) for at, _ in aliases}):
        return list(inputs)
    laid = list(inputs)
    for at, memory in enumerate(private_copies(given, written)):
        if memory is not None and at in shared:
            memory[...], laid[at] = inputs[at], memory
    return laid


def random_like(kind: TensorType, like: Array | None, rng: np.random.Generator) -> Array:
    """Integers stay in the range of the given ones, since they may be indices or counts."""
    dtype = kind.dtype
    if dtype.kind is Kind.PACKED:
        # No element is NaN or infinite with these bits clear.
        octets = rng.integers(256, size=kind.nbytes, dtype=np.uint8) & 0xB7
        return octets.view(dtype.dtype).reshape(kind.shape)
    if dtype.is_float:
        numbers = rng.standard_normal(kind.shape, np.float32)
        is_positive = like is not None and not (like < 0).any() and (like > 0).any()
        return (abs(numbers) if is_positive else numbers).astype(dtype.dtype)
    low, high = (0, 0) if like is None else (int(like.min()), int(like.max()))
    if low == high == 0:
        high = 1 if dtype is bool_ else _SMALL_INTEGERS - 1
    return rng.integers(low, high, kind.shape, dtype.dtype, endpoint=True)


def outputs_of(
    program: Program, ranks: Sequence[Sequence[Array]], *, reference: bool
) -> list[Array]:
    """The results of each rank, and the arguments that it has written."""
    written = program._executable().written
    copies = [[a for a in private_copies(rank, written) if a is not None] for rank in ranks]
    quiet = warnings.catch_warnings(action="ignore", category=KernelWarning)
    with quiet, redirect_stdout(io.StringIO()):
        results = program.run_ranks(copies, reference=reference)
    returned = [as_array("", leaf) for leaf in leaves_of(results) if is_tensor(leaf)]
    return returned + [array for rank in copies for array in itertools.compress(rank, written)]


def _is_nan(array: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(array != array)


def _difference(expected: Sequence[Array], found: Sequence[Array]) -> str | None:
    """All NaNs count as one."""
    types = [[(array.shape, array.dtype) for array in arrays] for arrays in (expected, found)]
    if types[0] != types[1]:
        return f"its outputs are {types[1]}, and the original's {types[0]}"
    for number, (ours, theirs) in enumerate(zip(expected, found, strict=True)):
        bits = f"u{ours.itemsize}"
        differs = ours.view(bits) != theirs.view(bits)
        if differs.any() and (differs := differs & ~(_is_nan(ours) & _is_nan(theirs))).any():
            at = tuple(map(int, np.unravel_index(differs.argmax(), ours.shape)))
            return f"output {number} has {theirs[at]} at {at}, where the original has {ours[at]}"
    return None
