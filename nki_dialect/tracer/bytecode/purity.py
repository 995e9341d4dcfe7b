"""An allow-list of instructions, with which code can act only on the values that it is given.

It leaves out stores to globals, special attributes, class bodies, handlers of exceptions, and `is`
between values that may be numbers. An instruction that a later Python adds is left out too.
"""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType

from nki_dialect.tracer.bytecode.code import ATTRIBUTE_LOADS, CONSTANTS, LOADS, Bytecode

_ALLOWED = (
    *(*LOADS, *CONSTANTS, *ATTRIBUTE_LOADS, "LOAD_ASSERTION_ERROR", "LOAD_SPECIAL", "PUSH_NULL"),
    *("STORE_FAST", "STORE_DEREF", "STORE_SUBSCR", "STORE_SLICE", "MAKE_", "SET_", "COPY", "SWAP"),
    *("BINARY_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "TO_BOOL", "FORMAT_", "CONVERT_VALUE"),
    *("BUILD_", "LIST_", "DICT_", "MAP_ADD", "UNPACK_", "IMPORT_NAME", "IMPORT_FROM"),
    *("CALL", "KW_NAMES", "RESUME", "RETURN_", "YIELD_VALUE", "RAISE_VARARGS", "RERAISE"),
    *("JUMP_", "POP_", "GET_ITER", "FOR_ITER", "END_FOR", "BEFORE_WITH", "WITH_EXCEPT_START"),
)
_WAYS_OUT = frozenset(
    ("storage", "contents", "depends_on", "dump", "tofile", "ctypes", "at", "base", "keywords")
)
"""Attributes of tensors, instructions, arrays, ufuncs and partial functions."""
_SPECIAL = ("__", "gi_")


def may_read(attribute: str) -> bool:
    is_special = attribute.startswith(_SPECIAL) and attribute != "__name__"
    return not is_special and attribute not in _WAYS_OUT


@lru_cache(maxsize=1024)
def is_confined(code: Bytecode) -> bool:
    """With the functions that it defines. None of them may assign to a variable outside it."""
    if code.code.co_qualname.startswith("__create_fn__."):  # which `dataclasses` has written
        return True
    return _is_confined(code, frozenset(code.code.co_freevars))


@lru_cache(maxsize=1024)
def stored_attributes(code: Bytecode) -> frozenset[str]:
    own = frozenset(one.argval for one in code.instructions if one.opname == "STORE_ATTR")
    return own.union(*map(stored_attributes, _defined_in(code)))


def _defined_in(code: Bytecode) -> list[Bytecode]:
    return [Bytecode.of(one) for one in code.code.co_consts if isinstance(one, CodeType)]


def _is_confined(code: Bytecode, outside: frozenset[str]) -> bool:
    allowed = (_is_allowed(code, position, outside) for position in range(len(code)))
    return all(allowed) and all(_is_confined(function, outside) for function in _defined_in(code))


def _is_no_number(source: dis.Instruction) -> bool:
    if source.opname in ATTRIBUTE_LOADS:
        return source.argval in ("buffer", "dtype")
    return source.opname in CONSTANTS and type(source.argval) is not int


def _is_allowed(code: Bytecode, position: int, outside: frozenset[str]) -> bool:
    name, argument = code[position].opname, code[position].argval
    if name in (*ATTRIBUTE_LOADS, "STORE_ATTR"):
        return may_read(argument)
    if name == "STORE_DEREF":
        return argument not in outside
    if name == "IS_OP":
        sides = [code[position - 1], code[code.operand(position, 1) or 0]]
        return any(map(_is_no_number, sides))
    if name == "PUSH_EXC_INFO":
        return code[position + 1].opname == "WITH_EXCEPT_START"
    return name.startswith(_ALLOWED)
