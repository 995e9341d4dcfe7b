"""Recognises the statement that an instruction belongs to."""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Iterable
from functools import lru_cache

from nki_dialect.tracer.bytecode.code import COLLECTS, JUMPS, LOADS, STORES, Bytecode


def is_while_test(code: Bytecode, position: int) -> bool:
    """Whether a `while` tests a value here, and ends if it is false."""
    jump = position + (code[position].opname == "TO_BOOL")
    if not code[jump].opname.startswith("POP_JUMP"):
        return False
    way_out = code.successors(jump)[-1]
    if not code[jump].opname.endswith("IF_FALSE"):
        # A conditional jump cannot go backward, so its opposite skips one that does.
        if way_out != jump + 2 or code[jump + 1].opname != "JUMP_BACKWARD":
            return False
        jump, way_out = jump + 1, code.successors(jump + 1)[0]
    line = code.frame(position).line
    for loop in code.loops:
        if code.is_loop_header(loop.start) or way_out in loop:
            continue
        # Some versions test once ahead of the loop, and then at its end.
        is_ahead = loop.start == jump + 1 and code.frame(loop[-1]).line == line
        if is_ahead or (position in loop and code.frame(loop.start).line == line):
            return True
    return False


def is_asserted(code: Bytecode, position: int) -> bool:
    """Whether an `assert` tests a value here, in Python's form or in pytest's."""
    jump = position + (code[position].opname == "TO_BOOL")
    if not code[jump].opname.endswith("IF_TRUE"):
        return False
    failure = code[jump + 1]
    if failure.opname == "LOAD_ASSERTION_ERROR" or failure.argrepr == "AssertionError":
        return True
    return str(code[position - 1].argval).startswith("@py_assert")


def is_comparison(code: Bytecode, position: int) -> bool:
    """Whether `==` or the like is written here, and not implied by `in` or a list's method."""
    return code[position].opname == "COMPARE_OP"


def assigned_variable(code: Bytecode, position: int) -> str | None:
    """The `name` of `name = result`."""
    following = code[position + 1]
    return following.argval if following.opname in STORES else None


def assignment_of(code: Bytecode, position: int) -> int | None:
    """The `target[key] = result` or `target += result` that alone takes the result."""
    if (use := code.user(position)) is None:
        return None
    user = code[use.position]
    if user.opname == "BINARY_OP":
        return use.position if (user.argrepr, use.depth) == ("+=", 0) else None
    is_stored = (user.opname, use.depth) in (("STORE_SUBSCR", 2), ("STORE_SLICE", 3))
    return use.position if is_stored else None


@lru_cache(maxsize=1024)
def iterated_name(code: Bytecode, header: int) -> str | None:
    """The `name` of `for ... in name` or `for ... in name(...)`."""
    if not code.is_loop_header(header):
        return None
    starts = (p for p in range(header, -1, -1) if code[p].opname == "GET_ITER")
    iterable = code.operand(next(starts, header), 0)
    source = iterable and (code.callee(iterable) or iterable)
    return code[source].argval if source and code[source].opname in LOADS else None


def drives_only_a_for(calls: Iterable[tuple[Bytecode, int]]) -> bool:
    """Whether an iterator that is being asked for goes to a `for`, through generators at most.

    Any other taker could count or collect its items in state of its own. Innermost call first.
    """
    for depth, (code, position) in enumerate(calls):
        if code.code.co_name == "__enter__":  # of `contextlib.contextmanager`
            break
        header = position if depth else position + 1
        if code.is_loop_header(header):
            collects = any(code[p].opname in COLLECTS for p in loop_at(code, header)[-3:])
            if collects or iterated_name(code, header) in ("enumerate", "zip", "map"):
                return False
        elif not any(code[p].opname == "SEND" for p in range(position, header + 2)):  # `yield from`
            return False
        if not code.code.co_flags & inspect.CO_GENERATOR:
            break
    return True


@lru_cache(maxsize=1024)
def loop_variable(code: Bytecode, header: int) -> str | None:
    """The variable of a `for`, unless the loop's body assigns to it as well."""
    if not code.is_loop_header(header) or not (name := assigned_variable(code, header)):
        return None
    stores = [code[p].argval for p in loop_at(code, header) if code[p].opname in STORES]
    return name if stores.count(name) == 1 else None


@lru_cache(maxsize=1024)
def bumped_in(code: Bytecode, header: int) -> tuple[tuple[str, int], ...]:
    """The variables that an operator carries from one iteration to the next, and where.

    It may carry an item or an attribute of one, as in `counts[0] += 1`.
    """
    is_carried: dict[str, bool] = {}
    bumps = []
    for position in loop_at(code, header):
        instruction = code[position]
        if instruction.opname in LOADS:
            is_carried.setdefault(instruction.argval, True)
        elif instruction.opname in STORES:
            was_read = is_carried.setdefault(instruction.argval, False)
            if was_read and code[position - 1].opname == "BINARY_OP":
                bumps.append((instruction.argval, position - 1))
        elif instruction.opname in ("STORE_SUBSCR", "STORE_ATTR"):
            holder = _bumped_holder(code, position)
            if holder and is_carried.get(holder):
                bumps.append((holder, position))
    return tuple(bumps)


def _bumped_holder(code: Bytecode, store: int) -> str | None:
    """The variable whose part a statement of one line computes from the variable itself."""
    line = code.frame(store).line
    on_line = itertools.takewhile(lambda p: code.frame(p).line == line, range(store - 1, 0, -1))
    earlier = [code[position] for position in on_line]
    if not any(one.opname == "BINARY_OP" and one.argrepr != "[]" for one in earlier):
        return None
    names = [one.argval for one in earlier if one.opname in LOADS]
    if earlier[0].opname == "SWAP":  # as after `+=`, whose target is loaded first
        return names[-1] if names else None
    return next((name for name in reversed(names) if names.count(name) > 1), None)


def is_read_only_within(code: Bytecode, name: str, header: int, expressions: list[int]) -> bool:
    """Whether the loop reads the variable only on the lines of the expressions that end so."""
    spans = filter(None, (code[position].positions for position in expressions))
    lines = {n for at in spans for n in range(at.lineno or 0, (at.end_lineno or 0) + 1)}
    reads = (p for p in loop_at(code, header) if code[p].opname in LOADS)
    return all(code.frame(p).line in lines for p in reads if code[p].argval == name)


@lru_cache(maxsize=1024)
def feeds_a_for_statement(code: Bytecode, position: int) -> bool:
    """Whether the iterator that is made here is that of a `for`, and no variable can hold it.

    A comprehension or a generator would pass on something from each iteration.
    """
    if code[position].opname != "GET_ITER" or not code.is_loop_header(position + 1):
        return False
    closing = ("JUMP_BACKWARD", "END_FOR", "POP_TOP", "POP_ITER")
    names = (code[p].opname for p in reversed(loop_at(code, position + 1)))
    last = next(name for name in names if name not in closing)
    return last not in COLLECTS and not code.code.co_flags & inspect.CO_GENERATOR


def loop_at(code: Bytecode, header: int) -> range:
    return next(loop for loop in code.loops if loop.start == header)


@lru_cache(maxsize=1024)
def leaves_with_early(code: Bytecode, entry: int, leaving: int) -> bool:
    """Whether `break`, `continue` or `return` made the call of `__exit__` at `leaving`.

    Such a statement has a copy of that call to itself. The way on from there is compared with the
    way on from a suppressed exception, which is always that of a block that reaches its end.
    """
    offset = code[entry + 1].offset
    entries = dis.Bytecode(code.code).exception_entries  # type: ignore[attr-defined]
    handler = next((code.at(one.target) for one in entries if one.start <= offset < one.end), None)
    if handler is None or code[handler + 1].opname != "WITH_EXCEPT_START":
        return False
    if code.frame(handler + 1).line != code.frame(leaving).line or entry == leaving:
        return False
    test = next(p for p in range(handler, len(code)) if code[p].opname.startswith("POP_JUMP"))
    return not _go_alike(code, leaving + 1, code.successors(test)[-1])


def _go_alike(code: Bytecode, first: int, second: int) -> bool:
    """Whether the two positions are bisimilar. The compiler makes copies of short blocks."""

    def next_with_effect(position: int) -> int:
        for _ in range(len(code)):
            if code[position].opname not in (*JUMPS, "POP_TOP", "POP_EXCEPT"):
                break
            position = code.successors(position)[0]
        return position

    pairs = [(first, second)]
    for pair in pairs:
        ours, theirs = map(next_with_effect, pair)
        if ours == theirs:
            continue
        is_a_jump = code[ours].opcode in dis.hasjrel
        if code[ours].opname != code[theirs].opname or not (
            is_a_jump or code[ours].argval == code[theirs].argval
        ):
            return False
        following = zip(code.successors(ours), code.successors(theirs), strict=True)
        pairs += [later for later in following if later not in pairs]
    return True
