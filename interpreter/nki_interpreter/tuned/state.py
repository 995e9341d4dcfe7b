"""What one run of a plan holds, and closures that read it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import reach
from nki_dialect.ir.affine import Division, Expr
from nki_dialect.support.progress import Meter
from nki_interpreter.memory import Accumulation, Array, Family, Machine, TensorBytes
from nki_interpreter.native.driver import Crew, Place
from nki_interpreter.recycling import aligned_bytes
from nki_interpreter.tuned.plan import Buffer, Plan, View
from nki_interpreter.tuned.scratch import Scratch

Action = Callable[[], None]


class State:
    def __init__(self, plan: Plan) -> None:
        scratch = Scratch(plan.body)
        self.scratch, self.outlived = scratch.arrays, scratch.outlived
        self.memory: dict[Buffer, Array] = {}
        """The bytes of the buffers that differ from run to run."""
        self.addresses: dict[Buffer, int] = {}
        self.tensors: dict[Buffer, Family | Sequence[TensorBytes]] = {}
        self.accumulations: dict[Buffer, dict[int, Accumulation]] = {}
        self.machine: Machine | None = None
        self.meter = Meter()
        self.crew = Crew()
        self.values: list[int] = []
        self._slots: dict[SSAValue, int] = {}
        self._variables: dict[Hashable, Callable[[], int]] = {}
        self._temporaries: dict[tuple[int, int], Array] = {}

    def clear(self) -> None:
        """Let go of the caller's arrays."""
        self.memory.clear()
        self.tensors.clear()
        self.machine = None

    def hold(self, buffer: Buffer, memory: Array) -> None:
        self.memory[buffer], self.addresses[buffer] = memory, memory.ctypes.data

    def place(self, index: Expr, scale: int = 1, buffer: Buffer | None = None) -> Place:
        """A multiple of an index, counted from the start of a buffer if there is one."""
        constant = index.constant * scale
        if buffer is not None and buffer in self.scratch:
            if buffer not in self.addresses:
                self.addresses[buffer] = self.scratch[buffer].ctypes.data
            constant += self.addresses[buffer]
            buffer = None
        if buffer is None and not index.terms:
            return None, constant
        key = buffer, scale, *index.terms.items()
        if key not in self._variables:
            offset = self.index(Expr(0, index.terms) * scale)
            addresses, base = self.addresses, buffer
            self._variables[key] = offset if base is None else lambda: addresses[base] + offset()
        return self._variables[key], constant

    def slot(self, value: SSAValue) -> int:
        if value not in self._slots:
            self._slots[value] = len(self.values)
            self.values.append(0)
        return self._slots[value]

    def index(self, expression: Expr) -> Callable[[], int]:
        constant, values = expression.constant, self.values
        if not expression.terms:
            return lambda: constant
        plain, divided = [], []
        for atom, coefficient in expression.terms.items():
            if isinstance(atom, Division):
                divided.append((self.index(atom.dividend), atom, coefficient))
            else:
                plain.append((self.slot(atom), coefficient))

        def evaluate() -> int:
            total = constant
            for slot, coefficient in plain:
                total += values[slot] * coefficient
            for dividend, division, coefficient in divided:
                total += divmod(dividend(), division.divisor)[division.is_remainder] * coefficient
            return total

        return evaluate

    def array(self, op: Operation, view: View) -> Callable[[], Array]:
        if view.is_modelled:
            return self._modelled_array(op, view)
        buffer, shape, dtype = view.buffer, view.shape, view.dtype.dtype
        strides = tuple(stride * dtype.itemsize for stride in view.strides)
        start = self.index(view.start * dtype.itemsize)
        memory = self.scratch if buffer in self.scratch else self.memory
        if memory is self.scratch and not view.start.terms and _is_inside(view):
            fixed = np.ndarray(shape, dtype, memory[buffer], start(), strides)
            return lambda: fixed
        return lambda: np.ndarray(shape, dtype, memory[buffer], start(), strides)

    def _modelled_array(self, op: Operation, view: View) -> Callable[[], Array]:
        locate = self._checked_place(op, view)

        def array() -> Array:
            member, partition, offset = locate()
            tensor = self.tensors[view.buffer][member]
            return tensor.view(view.dtype, view.shape, view.strides, partition, offset)

        return array

    def locator(self, op: Operation, view: View) -> Callable[[], int]:
        """Gives the address of a view in the memory model."""
        locate, buffer, itemsize = self._checked_place(op, view), view.buffer, view.dtype.itemsize

        def address() -> int:
            member, partition, offset = locate()
            tensor = self.tensors[buffer][member]
            return tensor.pointer + partition * tensor.pitch + offset * itemsize

        return address

    def _checked_place(self, op: Operation, view: View) -> Callable[[], list[int]]:
        assert view.access is not None
        limits, field = view.access.limits(), view.access.field
        fixed = [limit.index.constant for limit in limits]
        doubts = [
            (position, limit, self.index(limit.index))
            for position, limit in enumerate(limits)
            if limit.index.terms or not limit.low <= limit.index.constant <= limit.high
        ]

        def locate() -> list[int]:
            for position, limit, index in doubts:
                fixed[position] = value = index()
                if not limit.low <= value <= limit.high:
                    raise limit.exceeded(value, f"{op.name}: `{field}`").at_op(op)
            return fixed

        return locate

    def temporary(self, slot: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array for the length of one step. Those of one step need different slots."""
        size = 1 << (math.prod(shape) * dtype.itemsize - 1).bit_length()
        if (slot, size) not in self._temporaries:
            self._temporaries[slot, size] = aligned_bytes(size)
        return np.ndarray(shape, dtype, self._temporaries[slot, size])


def _is_inside(view: View) -> bool:
    """A view that can never run may lie anywhere."""
    below, above = reach(zip(view.strides, view.shape, strict=True))
    start, room = view.start.constant, view.buffer.nbytes // view.dtype.itemsize
    return start + below >= 0 and start + above < room
