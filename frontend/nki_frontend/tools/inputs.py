"""The arrays that a command line asks for: read from files, written out in place, or generated."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from tokenize import TokenError

import numpy as np

from nki_dialect.dtypes import Kind, bool_, find_dtype
from nki_dialect.types import TensorType
from nki_interpreter.memory import Array
from nki_lowering.command import UsageError


def _random(tensor: TensorType, rng: np.random.Generator) -> Array:
    if tensor.dtype.is_float:
        return rng.standard_normal(tensor.shape, np.float32)
    return rng.integers(2 if tensor.dtype is bool_ else 8, size=tensor.shape, dtype=np.uint8)


GENERATORS: Mapping[str, Callable[[TensorType, np.random.Generator], Array]] = {
    "random": _random,
    "ramp": lambda tensor, _: np.arange(tensor.size).reshape(tensor.shape),
    "zeros": lambda tensor, _: np.zeros(tensor.shape, np.uint8),
    "ones": lambda tensor, _: np.ones(tensor.shape, np.uint8),
}

_NAMED = re.compile(r"([\w$.-]+)=(.*)", re.DOTALL)


def make_inputs(
    parameters: Mapping[str, TensorType], given: Sequence[str], fill: str, seed: int
) -> list[Array]:
    """An array for each parameter. Each has its own random stream, which no other one shifts."""
    sources = _assign(list(parameters), given)
    arrays = []
    for position, (name, tensor) in enumerate(parameters.items()):
        rng = np.random.default_rng([seed, position])
        try:
            arrays.append(_make(sources.get(name, fill), tensor, rng))
        except UsageError as error:
            raise UsageError(f"argument `{name}`: {error}") from None
    return arrays


def _assign(names: Sequence[str], given: Sequence[str]) -> dict[str, str]:
    """Sources without a name go, in order, to the parameters that no other source names."""
    sources: dict[str, str] = {}
    unnamed = []
    for text in given:
        if (named := _NAMED.fullmatch(text)) is None:
            unnamed.append(text)
        elif named[1] not in names:
            raise UsageError(f"there is no argument `{named[1]}`: the kernel takes {list(names)}")
        elif named[1] in sources:
            raise UsageError(f"argument `{named[1]}` is given twice")
        else:
            sources[named[1]] = named[2]
    if len(given) > len(names):
        raise UsageError(f"the kernel takes {len(names)} inputs, found {len(given)}")
    left = [name for name in names if name not in sources]
    return sources | dict(zip(left, unnamed, strict=False))


def _make(source: str, tensor: TensorType, rng: np.random.Generator) -> Array:
    if source.endswith(".npy"):
        return _load(source, tensor)
    generate = GENERATORS.get(source)
    numbers = generate(tensor, rng) if generate else _literal(source, tensor)
    storage = tensor.dtype.dtype
    with np.errstate(all="ignore"):
        array = numbers.astype(storage, order="C", copy=generate is None)
    if generate is None and not tensor.dtype.is_float:
        stored = array[tensor.dtype.name] if tensor.dtype.kind is Kind.PACKED else array
        if not np.array_equal(stored, numbers):
            raise UsageError(f"expected whole numbers that fit {tensor.dtype}, found {source}")
    return array


def _literal(source: str, tensor: TensorType) -> Array:
    try:
        numbers: Array | None = np.array(json.loads(source))
    except (ValueError, RecursionError):
        numbers = None
    if numbers is None or numbers.dtype.kind not in "biuf":
        expected = f"a .npy file, a number, a list of numbers or one of {', '.join(GENERATORS)}"
        raise UsageError(f"expected {expected}, found {source!r}")
    if numbers.ndim == 0:
        return np.broadcast_to(numbers, tensor.shape)
    if numbers.shape not in (tensor.shape, (tensor.size,)):
        raise UsageError(
            f"expected shape {tensor.shape} or ({tensor.size},), found {numbers.shape}"
        )
    return numbers.reshape(tensor.shape)


def _load(path: str, tensor: TensorType) -> Array:
    try:
        with open(path, "rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError) as error:
        raise UsageError(f"{path} is not a whole .npy file of numbers: {error}") from None
    storage = tensor.dtype.dtype
    if array.dtype == np.dtype((np.void, storage.itemsize)):  # how NumPy saves bfloat16
        array = array.view(storage)
    found = find_dtype(array.dtype)
    if found is None or found.dtype != storage or (array.shape or (1,)) != tensor.shape:
        raise UsageError(
            f"expected {tensor.shape} {tensor.dtype}, found {array.shape} {array.dtype} in {path}"
        )
    return array.astype(storage, copy=False).reshape(tensor.shape)
