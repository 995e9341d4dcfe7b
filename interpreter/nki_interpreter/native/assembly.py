"""Writes the LLVM assembly of one kernel."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

_SUFFIXES = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}


class Value(NamedTuple):
    element: str
    lanes: int
    """Zero for a scalar."""
    name: str

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def suffix(self) -> str:
        """What the name of an intrinsic says for its type."""
        return (f"v{self.lanes}" if self.lanes else "") + _SUFFIXES.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else constant(self.element, self.lanes, other)


def constant(element: str, lanes: int, number: float) -> Value:
    if element == "float":
        (number,) = struct.unpack("f", struct.pack("f", number))
    is_integer = element.startswith("i")
    text = str(int(number)) if is_integer else "0x" + struct.pack(">d", number).hex()
    return Value(element, lanes, f"splat ({element} {text})" if lanes else text)


def integers(element: str, numbers: Iterable[int]) -> Value:
    items = [f"{element} {number}" for number in numbers]
    return Value(element, len(items), f"<{', '.join(items)}>")


def word(number: int) -> Value:
    return constant("i64", 0, number)


@dataclass
class LoopState:
    index: Value
    carried: list[Value]
    """The body replaces these. After the loop they are the final values."""


class NativeFunction:
    """A function of three pointers: to its operands' addresses, its parameters and a workspace."""

    ADDRESSES, PARAMETERS, WORKSPACE = (Value("ptr", 0, f"%{name}") for name in "apw")

    def __init__(self) -> None:
        self._lines = ["entry:"]
        self.declarations: dict[str, None] = {}
        self._serials = itertools.count()
        self._block = "entry"

    def text(self, name: str) -> str:
        head = f"define void @{name}(ptr %a, ptr %p, ptr %w) nounwind {{"
        return "\n".join([head, *self._lines, "ret void", "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, element: str, lanes: int, instruction: str) -> Value:
        result = Value(element, lanes, f"%v{next(self._serials)}")
        self.do(f"{result.name} = {instruction}")
        return result

    def apply(self, operation: str, left: Value, right: Value | float) -> Value:
        """A binary instruction, or a comparison such as `icmp slt`."""
        element = "i1" if operation[1:4] == "cmp" else left.element
        return self.value(element, left.lanes, f"{operation} {left}, {left.like(right).name}")

    def cast(self, operation: str, value: Value, element: str) -> Value:
        if element == value.element:
            return value
        result_type = value._replace(element=element).type
        return self.value(element, value.lanes, f"{operation} {value} to {result_type}")

    def select(self, condition: Value, chosen: Value | float, otherwise: Value) -> Value:
        instruction = f"select {condition}, {otherwise.like(chosen)}, {otherwise}"
        return self.value(otherwise.element, otherwise.lanes, instruction)

    def relaned(self, vector: Value, element: str, lanes: int) -> Value:
        """The same bits as another number of lanes."""
        return self.value(element, lanes, f"bitcast {vector} to <{lanes} x {element}>")

    def shuffle(self, first: Value, second: Value, lanes: Iterable[int]) -> Value:
        picks = integers("i32", lanes)
        return self.value(first.element, picks.lanes, f"shufflevector {first}, {second}, {picks}")

    def splat(self, scalar: Value, lanes: int) -> Value:
        empty = Value(scalar.element, lanes, "poison")
        one = self.value(scalar.element, lanes, f"insertelement {empty}, {scalar}, i32 0")
        return self.shuffle(one, empty, [0] * lanes)

    def call(self, name: str, result: Value | None, *arguments: Value) -> Value:
        """Call a function whose result has the type of `result`."""
        kind = result.type if result else "void"
        self.declarations[f"declare {kind} @{name}({', '.join(a.type for a in arguments)})"] = None
        instruction = f"call {kind} @{name}({', '.join(map(str, arguments))})"
        if result:
            return self.value(result.element, result.lanes, instruction)
        self.do(instruction)
        return Value("void", 0, "")

    def intrinsic(self, name: str, first: Value, *others: Value | float) -> Value:
        return self.call(f"llvm.{name}.{first.suffix}", first, first, *map(first.like, others))

    def moved(self, pointer: Value, distance: Value | int, times: Value | int = 1) -> Value:
        """The address `distance * times` bytes further on."""
        distance = word(distance) if isinstance(distance, int) else distance
        if times != 1:
            distance = self.apply("mul", distance, times)
        return self.value("ptr", distance.lanes, f"getelementptr i8, {pointer}, {distance}")

    def entry(self, table: Value, position: int, element: str = "i64") -> Value:
        return self.load(self.moved(table, 8 * position), element, 0)

    def load(self, pointer: Value, element: str, lanes: int, mask: Value | None = None) -> Value:
        """Adjacent elements, or one at each of a vector of pointers. Masked lanes are zero."""
        zero = Value(element, lanes, "zeroinitializer")
        if mask is None and not pointer.lanes:
            return self.value(element, lanes, f"load {zero.type}, {pointer}, align 1")
        name = f"llvm.masked.{'gather' if pointer.lanes else 'load'}.{zero.suffix}.{pointer.suffix}"
        return self.call(name, zero, pointer, _UNALIGNED, mask or constant("i1", lanes, 1), zero)

    def store(self, pointer: Value, value: Value, mask: Value | None = None) -> None:
        if mask is None and not pointer.lanes:
            self.do(f"store {value}, {pointer}, align 1")
            return
        kind = "scatter" if pointer.lanes else "store"
        name = f"llvm.masked.{kind}.{value.suffix}.{pointer.suffix}"
        self.call(name, None, value, pointer, _UNALIGNED, mask or constant("i1", value.lanes, 1))

    def prefetch(self, pointer: Value) -> None:
        """For reading, into the second cache. Any address will do."""
        self.call("llvm.prefetch.p0", None, pointer, *(constant("i32", 0, n) for n in (0, 2, 1)))

    def first_lanes(self, count: Value, lanes: int) -> Value:
        """A mask of the first `count`, which must fit 32 bits."""
        counts = self.splat(self.cast("trunc", count, "i32"), lanes)
        return self.apply("icmp sgt", counts, integers("i32", range(lanes)))

    @contextmanager
    def loop(
        self, end: Value, step: int = 1, carried: Sequence[Value] = (), *, may_skip: bool = False
    ) -> Iterator[LoopState]:
        """Count from zero up to `end`, which must be positive unless `may_skip`."""
        serial, before = next(self._serials), self._block
        body, after = f"body{serial}", f"after{serial}"
        if may_skip:
            self.do(f"br {self.apply('icmp sgt', end, 0)}, label %{body}, label %{after}")
        else:
            self.do(f"br label %{body}")
        self._begin(body)
        starts, position = [word(0), *carried], len(self._lines)
        current = [start._replace(name=f"%c{serial}.{n}") for n, start in enumerate(starts)]
        yield (iteration := LoopState(current[0], current[1:]))

        ends, last = [self.apply("add", current[0], step), *iteration.carried], self._block
        self.do(f"br {self.apply('icmp slt', ends[0], end)}, label %{body}, label %{after}")
        phis = [
            f"phi {start.type} [{start.name}, %{before}], [{value.name}, %{last}]"
            for start, value in zip(starts, ends, strict=True)
        ]
        named = zip(current, phis, strict=True)
        self._lines[position:position] = (f"{value.name} = {phi}" for value, phi in named)
        self._begin(after)
        if may_skip:
            merged = zip(carried, phis[1:], strict=True)
            iteration.carried = [self.value(v.element, v.lanes, phi) for v, phi in merged]

    def _begin(self, block: str) -> None:
        self._block = block
        self.do(f"{block}:")


_UNALIGNED = constant("i32", 0, 1)
