"""Turns assembly into machine code, which stays for the life of the process.

llvmlite is imported on first use: a program that is too small to be compiled never pays for it.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from nki_interpreter.native.assembly import NativeFunction

COMPILE_VARIABLE = "NKI_COMPILE"
_LOCK = threading.Lock()
_SERIALS = itertools.count()


class Host(NamedTuple):
    lanes: int
    """The floats in a vector register."""
    registers: int
    converts_halves: bool
    """If not, LLVM would call a library that the process may lack."""
    multiplies_pairs: bool = False
    """Whether a dot product of bfloat16 pairs is as quick as one float32 term. Intel's is not."""


class _Compiler:
    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
        machine = llvm.Target.from_triple(triple).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=features.flatten(), opt=1, jit=True
        )
        self.parse = llvm.parse_assembly
        self.engine = llvm.create_mcjit_compiler(self.parse(""), machine)
        if triple.startswith(("aarch64", "arm64")):
            self.host = Host(4, 32, converts_halves=True)
        elif features.get("avx512f"):
            is_zen = llvm.get_host_cpu_name().startswith("znver")
            self.host = Host(16, 32, True, is_zen and bool(features.get("avx512bf16")))
        else:
            self.host = Host(8 if features.get("avx") else 4, 16, bool(features.get("f16c")))


@cache
def _started() -> _Compiler | None:
    try:
        return _Compiler()
    except (ImportError, OSError, RuntimeError):  # such as a system that forbids making code
        return None


def compile_setting() -> str:
    setting = os.environ.get(COMPILE_VARIABLE) or "auto"
    if setting not in ("auto", "always", "never"):
        raise ValueError(f"{COMPILE_VARIABLE} must be auto, always or never, found {setting!r}")
    return setting


def is_available() -> bool:
    if compile_setting() == "never":
        return False
    with _LOCK:
        return _started() is not None


def _compiler() -> _Compiler:
    with _LOCK:
        compiler = _started()
    assert compiler is not None
    return compiler


def host() -> Host:
    return _compiler().host


def compile_module(text: str, *functions: str) -> list[int]:
    """The addresses of the functions, whose names must be new to the process."""
    compiler = _compiler()
    with _LOCK:
        module = compiler.parse(text)
        module.verify()
        compiler.engine.add_module(module)
        compiler.engine.finalize_object()
        return list(map(compiler.engine.get_function_address, functions))


def compile_kernels(kernels: Sequence[NativeFunction]) -> list[int]:
    """In one module, since each has a cost of its own."""
    names = [f"nki_kernel_{next(_SERIALS)}" for _ in kernels]
    declarations = dict.fromkeys(line for kernel in kernels for line in kernel.declarations)
    definitions = map(NativeFunction.text, kernels, names)
    return compile_module("\n".join([*declarations, *definitions]), *names)
