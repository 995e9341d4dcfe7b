"""A function's instructions, with their lines, their loops, their successors and their users."""

from __future__ import annotations

import bisect
import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

from nki_dialect.diagnostics import Frame

LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_CLOSURE")
STORES = ("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
CALLS = ("CALL", "CALL_KW")
JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
EXITS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")

_PADDING = ("EXTENDED_ARG", "PRECALL", "NOP", "NOT_TAKEN")
_SPELLINGS = {"LOAD_FAST_CHECK": "LOAD_FAST", "LOAD_FAST_BORROW": "LOAD_FAST"}
_FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_TAKE_ONE = (*ATTRIBUTE_LOADS, "LOAD_SPECIAL", "UNPACK_", "GET_ITER", "BEFORE_WITH", "RETURN_VALUE")
_TAKE_NONE = ("LOAD_", "PUSH_NULL", "KW_NAMES", "RESUME", "MAKE_CELL", "FOR_ITER", "COPY", *JUMPS)
_GIVE_NONE = ("STORE_", "POP_", "DELETE_", "END_FOR", "JUMP_IF", "DICT_", "MAP_ADD")
_PRODUCERS = ("LOAD_", "BINARY_", "BUILD_", "CALL", "GET_ITER")
COLLECTS = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD")


class StackUse(NamedTuple):
    """The instruction that takes a value from the stack, or copies it."""

    position: int
    depth: int
    """How many values lie above it at that moment."""


def _plain(instruction: dis.Instruction) -> Iterator[dis.Instruction]:
    """Undoes the compiler's variants and fusions of the loads and stores of variables."""
    if instruction.opname in _FUSED:
        for name, variable in zip(_FUSED[instruction.opname], instruction.argval, strict=True):
            yield instruction._replace(opname=name, opcode=dis.opmap[name], argval=variable)
    elif instruction.opname in _SPELLINGS:
        yield instruction._replace(opname=_SPELLINGS[instruction.opname])
    elif instruction.opname not in _PADDING:
        yield instruction


class Bytecode:
    """Positions are indices into the function's instructions."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        everything = list(dis.get_instructions(code))
        self.instructions = [plain for one in everything for plain in _plain(one)]
        self._offsets = [instruction.offset for instruction in self.instructions]
        self._precalls = {one.offset for one in everything if one.opname == "PRECALL"}
        self.loops = self._find_loops()
        self._users: dict[int, StackUse | None] = {}

    @staticmethod
    def of(code: CodeType) -> Bytecode:
        return _decoded(code, id(code))

    @staticmethod
    def where(frame: FrameType) -> tuple[Bytecode, int]:
        """The instruction that a frame is executing, however it was specialised."""
        code, offset = _decoded(frame.f_code, id(frame.f_code)), frame.f_lasti
        return code, bisect.bisect_right(code._offsets, offset) - (offset not in code._precalls)

    def __getitem__(self, position: int) -> dis.Instruction:
        return self.instructions[position]

    def __len__(self) -> int:
        return len(self.instructions)

    def frame(self, position: int) -> Frame:
        where = self[position].positions
        if where is None or where.lineno is None:
            return Frame(self.code.co_filename, self.code.co_firstlineno)
        return Frame(self.code.co_filename, where.lineno, (where.col_offset or 0) + 1)

    # The flow of control.

    def at(self, offset: int) -> int:
        return bisect.bisect_left(self._offsets, offset)

    def successors(self, position: int) -> tuple[int, ...]:
        """Where control may go without an exception. The target of a jump comes last."""
        instruction = self[position]
        if instruction.opname in EXITS:
            return ()
        if instruction.opcode not in dis.hasjrel:
            return (position + 1,)
        target = self.at(instruction.argval)
        return (target,) if instruction.opname in JUMPS else (position + 1, target)

    def loops_round(self, position: int) -> list[range]:
        """Outermost first."""
        return [loop for loop in self.loops if position in loop]

    def is_loop_header(self, position: int) -> bool:
        return self[position].opname == "FOR_ITER"

    def _find_loops(self) -> list[range]:
        for_ends: dict[int, int] = {}
        while_ends: dict[int, int] = {}
        for position, instruction in enumerate(self.instructions):
            if instruction.opname == "FOR_ITER":
                for_ends[position] = self.at(instruction.argval)
            elif "JUMP_BACKWARD" in instruction.opname:
                while_ends[self.at(instruction.argval)] = position + 1
        for_loops = [range(*bounds) for bounds in for_ends.items()]
        # A jump back from an exception handler looks like a `while` that leaves its `for`.
        while_loops = [
            range(start, end)
            for start, end in while_ends.items()
            if start not in for_ends
            and not any(start in loop and end > loop.stop for loop in for_loops)
        ]
        return sorted(for_loops + while_loops, key=lambda loop: (loop.start, -loop.stop))

    # The flow of values over the stack.

    def user(self, position: int, depth: int = 0) -> StackUse | None:
        """What uses the value that lies `depth` below the top after the instruction."""
        position += 1
        for _ in range(len(self)):
            instruction = self[position]
            if instruction.opname == "SWAP":
                other = instruction.argval - 1
                depth = {0: other, other: 0}.get(depth, depth)
            elif depth < self._taken(instruction) or (
                instruction.opname == "COPY" and depth == instruction.argval - 1
            ):
                return StackUse(position, depth)
            if not (following := self.successors(position)):
                break
            # Both arms of a branch lead to the user, and so does the exit of a comprehension.
            leaves = self.is_loop_header(position)
            depth += self._effect(instruction, jump=leaves)
            position = following[-1] if leaves else following[0]
        return None

    def operand(self, position: int, depth: int) -> int | None:
        """The instruction that gave the one at `position` its operand at `depth`."""
        use = StackUse(position, depth)
        for earlier in reversed(range(position)):
            if self[earlier].opname.startswith(_PRODUCERS):
                if earlier not in self._users:
                    self._users[earlier] = self.user(earlier)
                if self._users[earlier] == use:
                    return earlier
        return None

    def _effect(self, instruction: dis.Instruction, jump: bool = False) -> int:
        if instruction.opname == "CALL":  # which shares its effect with PRECALL, where that exists
            return -1 - int(instruction.argval)
        return dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)

    def _taken(self, instruction: dis.Instruction) -> int:
        name = instruction.opname
        if name.startswith(_TAKE_ONE):
            return 1
        if name == "SWAP" or (name.startswith(_TAKE_NONE) and name != "LOAD_SUPER_ATTR"):
            return 0
        return (not name.startswith((*_GIVE_NONE, *COLLECTS))) - self._effect(instruction)

    def is_subscript(self, position: int) -> bool:
        instruction = self[position]
        is_operator = instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
        return is_operator or instruction.opname in ("BINARY_SUBSCR", "BINARY_SLICE")

    def is_callee(self, use: StackUse) -> bool:
        call = self[use.position]
        return call.opname in CALLS and use.depth >= call.argval + (call.opname == "CALL_KW")

    def callee(self, position: int) -> int | None:
        """The instruction that loaded the function or method that is called here."""
        call = self[position]
        if call.opname not in CALLS:
            return None
        depth = call.argval + (call.opname == "CALL_KW")
        return self.operand(position, depth) or self.operand(position, depth + 1)


@lru_cache(maxsize=1024)
def _decoded(code: CodeType, identity: int) -> Bytecode:
    """`identity` is `id(code)`, since code objects from different files can be equal."""
    return Bytecode(code)
