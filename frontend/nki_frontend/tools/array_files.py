"""Arrays in `.npy`, `.npz` and `.safetensors` files. Nothing in them is ever unpickled."""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import ml_dtypes
import numpy as np

from nki_interpreter.memory import Array
from nki_lowering.command import UsageError

# The safetensors package would do, but its NumPy reader has no 8-bit floats.
_SAFETENSORS_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    **{f"I{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}
_LENGTH_BYTES = 8
_SIGNATURES = {b"\x93NUMPY": "a .npy file", b"PK": "a zip archive", b"\x80": "a pickle"}
_MALFORMED = (
    *(ValueError, TypeError, KeyError, AttributeError, SyntaxError, TokenError, OverflowError),
    *(MemoryError, RuntimeError, EOFError, BadZipFile, zlib.error),
)


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    with open(path, "rb") as file:
        start = file.peek(8)
        try:
            yield file
        except _MALFORMED as error:
            kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "")
            expected = {".npy": "a .npy file", ".npz": "a zip archive"}.get(_suffix(path))
            cause = f"it begins like {kind}" if kind and kind != expected else str(error)
            cause = cause if start else "it is empty"
            raise UsageError(
                f"{path} is not a whole {_suffix(path)} file of numbers: {cause}"
            ) from None


def names_in(path: str) -> list[str]:
    """Those of an archive's arrays."""
    with _opened(path) as file:
        if _suffix(path) == ".npz":
            return [name.removesuffix(".npy") for name in ZipFile(file).namelist()]
        return list(_safetensors_header(file))


def read_array(path: str, name: str | None = None) -> Array:
    """`name` picks from an archive."""
    with _opened(path) as file:
        if name is None:
            return np.lib.format.read_array(file, allow_pickle=False)
        if _suffix(path) == ".npz":
            with ZipFile(file).open(f"{name}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        return _read_safetensor(file, name)


def _safetensors_header(file: IO[bytes]) -> dict[str, Any]:
    length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    if length > (size := os.fstat(file.fileno()).st_size):
        raise ValueError(f"its header claims {length:,} bytes, but the file has {size:,}")
    header: dict[str, Any] = json.loads(file.read(length))
    header.pop("__metadata__", None)
    return header


def _read_safetensor(file: IO[bytes], name: str) -> Array:
    entry = _safetensors_header(file)[name]
    if entry["dtype"] not in _SAFETENSORS_DTYPES:
        raise ValueError(f"`{name}` has the unknown dtype {entry['dtype']!r}")
    dtype, (begin, end) = np.dtype(_SAFETENSORS_DTYPES[entry["dtype"]]), entry["data_offsets"]
    if begin < 0 or end - begin != math.prod(entry["shape"]) * dtype.itemsize:
        raise ValueError(f"the offsets of `{name}` do not match its shape")
    if (missing := file.tell() + end - os.fstat(file.fileno()).st_size) > 0:
        raise ValueError(f"it ends {missing:,} bytes before `{name}` does")
    content = np.fromfile(file, np.uint8, end - begin, offset=begin)
    array: Array = content.view(dtype).reshape(entry["shape"])
    return array


def write_npy(file: IO[bytes], array: Array) -> None:
    """The format has no name for the dtypes of ml_dtypes, so they go as raw bytes."""
    is_numpys_own = array.dtype.type.__module__ == np.__name__
    np.save(file, array if is_numpys_own else array.view(np.dtype((np.void, array.itemsize))))


def write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)


def write_safetensors(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    codes = {np.dtype(dtype): code for code, dtype in _SAFETENSORS_DTYPES.items()}
    header, end = {}, 0
    for name, array in arrays.items():
        if array.dtype not in codes:
            raise UsageError(f"safetensors has no dtype {array.dtype}, for `{name}`: write a .npz")
        begin, end = end, end + array.nbytes
        header[name] = {
            "dtype": codes[array.dtype],
            "shape": array.shape,
            "data_offsets": [begin, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for array in arrays.values():
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
