"""The reference path: one op at a time, on xDSL's interpreter and the byte-level memories.

It is written to be plainly right. Every operand is copied out before the arithmetic, so no result
depends on where a tile lies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    TerminatorValue,
    impl,
    impl_terminator,
    register_impls,
)
from xdsl.ir import Operation, SSAValue

from nki_dialect import ops
from nki_dialect.affine import Expr
from nki_dialect.analysis.access import Access, Limit, accesses
from nki_dialect.diagnostics import KernelError
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction, LaneState
from nki_dialect.ops.memory import Allocation
from nki_dialect.targets import target_of
from nki_interpreter.memory import (
    Array,
    Family,
    Machine,
    Region,
    Tensor,
    fill_undefined,
    partition_lengths,
)
from nki_interpreter.parts import Part, Shared
from nki_interpreter.semantics import Compute, Direct, Meaning, Move, meaning_of
from nki_interpreter.semantics.conversion import immediate, loaded, move, store
from nki_interpreter.semantics.forms import ACCUMULATE, REGISTERS
from nki_interpreter.semantics.scalars import SCALAR_OPS, scalar_function


class Pointer(NamedTuple):
    """The value of a tensor or a view. It may lie out of bounds until it is used."""

    tensors: Family | Sequence[Tensor]
    member: int = 0
    partition: int = 0
    offset: int = 0


class Decoded(NamedTuple):
    """What is read from an instruction once, and not each time that it runs."""

    meaning: Meaning
    fields: dict[str, Any]
    accesses: dict[str, Access]
    limits: dict[str, list[Limit]]


def run_reference(
    function: FuncOp, part: Part, arguments: Sequence[Tensor], shared: Shared
) -> list[Array]:
    module = function.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    interpreter = Interpreter(module)
    instructions = frozenset(type(op) for op in function.walk() if isinstance(op, Instruction))
    interpreter.register_implementations(_functions_for(instructions)(function, part, shared))
    pointers = tuple(Pointer([tensor]) for tensor in arguments)
    try:
        return list(interpreter.run_ssacfg_region(function.body, pointers))
    except KernelError as error:
        error.__notes__ = []  # xDSL has added the whole module, once for each enclosing op
        raise


def _values(op: Operation, args: PythonValues) -> dict[SSAValue, Any]:
    return dict(zip(op.operands, args, strict=True))


def _array(op: Operation, access: Access, limits: Sequence[Limit], pointer: Pointer) -> Array:
    for limit, value in zip(limits, pointer[1:], strict=True):
        if not limit.low <= value <= limit.high:
            raise limit.exceeded(value, f"{op.name}: `{access.field}`").at_op(op)
    tensor, view = pointer.tensors[pointer.member], access.view
    return tensor.view(view.dtype, view.shape, access.strides, pointer.partition, pointer.offset)


class _Functions(InterpreterFunctions):
    def __init__(self, function: FuncOp, part: Part, shared: Shared) -> None:
        self.target, self.part, self.shared = target_of(function), part, shared
        self.machine = Machine(self.target.partitions, partition_lengths(function))
        self.lanes: dict[LaneState, Array] = {}
        self.decoded: dict[Operation, Decoded] = {}

    def run_allocation(self, _: Interpreter, op: Allocation, args: PythonValues) -> PythonValues:
        if op in self.shared:
            return (Pointer(self.shared[op]),)
        values = _values(op, args)
        addresses = [(p.evaluate(values), byte.evaluate(values)) for p, byte in op.addresses()]
        return (Pointer(Family(self.machine, op, addresses)),)

    @impl(ops.MemberOp)
    def run_member(self, _: Interpreter, op: ops.MemberOp, args: PythonValues) -> PythonValues:
        return (args[0]._replace(member=op.index.evaluate(_values(op, args))),)

    @impl(ops.AccessPatternOp)
    def run_view(self, _: Interpreter, op: ops.AccessPatternOp, args: PythonValues) -> PythonValues:
        partition, offset = (index.evaluate(_values(op, args)) for index in op.start())
        return (args[0]._replace(partition=partition, offset=offset),)

    @impl(ops.ForOp)
    def run_for(self, interpreter: Interpreter, op: ops.ForOp, args: PythonValues) -> PythonValues:
        lower, upper = (bound.evaluate(_values(op, args)) for bound in op.bounds())
        for index in range(lower, upper, op.step):
            interpreter.run_ssacfg_region(op.body, (index,))
        return ()

    def run_once(self, interpreter: Interpreter, op: Operation, _: PythonValues) -> PythonValues:
        return () if op in self.part.others else interpreter.run_ssacfg_region(op.regions[0], ())

    @impl(ops.IfOp)
    def run_if(self, interpreter: Interpreter, op: ops.IfOp, args: PythonValues) -> PythonValues:
        condition, values = op.condition(), _values(op, args)
        if isinstance(condition, SSAValue):
            holds = bool(values[condition])
        else:
            holds = all(p.comparison.holds(p.difference.evaluate(values)) for p in condition)
        return interpreter.run_ssacfg_region(op.body if holds else op.orelse, ())

    @impl(ops.WhileOp)
    def run_while(self, interpreter: Interpreter, op: ops.WhileOp, _: PythonValues) -> PythonValues:
        while interpreter.run_ssacfg_region(op.body, ())[0]:
            pass
        return ()

    @impl_terminator(ops.ContinueOp)
    def run_continue(
        self, _: Interpreter, op: ops.ContinueOp, args: PythonValues
    ) -> tuple[TerminatorValue, PythonValues]:
        return ReturnedValues(args), ()

    @impl_terminator(ReturnOp)
    def run_return(
        self, _: Interpreter, op: ReturnOp, args: PythonValues
    ) -> tuple[TerminatorValue, PythonValues]:
        views = zip(map(Access.to, op.operands), args, strict=True)
        arrays = tuple(_array(op, view, view.limits(), pointer) for view, pointer in views)
        return ReturnedValues(arrays), ()

    def run_scalar(self, _: Interpreter, op: Operation, args: PythonValues) -> PythonValues:
        return (scalar_function(op)(*args),)

    def run_instruction(self, _: Interpreter, op: Instruction, args: PythonValues) -> PythonValues:
        meaning, fields, operands, limits = self.decode(op)
        values = _values(op, args)
        given = {name: _evaluated(content, values) for name, content in fields.items()}
        arrays = {name: _array(op, operands[name], limits[name], given[name]) for name in operands}
        match meaning:
            case Move(source, axes):
                elements = arrays[source].transpose(axes) if axes else arrays[source]
                dtypes = operands["dst"].view.dtype, operands[source].view.dtype
                move(arrays["dst"], dtypes[0], elements.copy(), dtypes[1])
            case Compute():
                self.compute(op, meaning, operands, given, arrays)
            case Direct():
                inputs = {name: _plain(content) for name, content in given.items()} | arrays
                inputs[REGISTERS] = self.registers(op)
                if ACCUMULATE in given:
                    inputs[ACCUMULATE] = _accumulates(given, operands["dst"])
                result = meaning.run(*(inputs[name] for name in meaning.parameters))
                return (result,) if op.results else ()
        return ()

    def registers(self, op: Instruction) -> Array | None:
        if (used := op.lane_state()) is None:
            return None
        state, _ = used
        if state not in self.lanes:
            self.lanes[state] = np.empty((self.target.partitions, state.words), state.dtype)
            fill_undefined(self.lanes[state], state.dtype)
        return self.lanes[state]

    def decode(self, op: Instruction) -> Decoded:
        if op not in self.decoded:
            meaning = meaning_of(op, self.target)
            names = [field.name for field in op.FIELDS]
            names += meaning.parameters if isinstance(meaning, Direct) else ()
            fields = {name: getattr(op, name) for name in names if name != REGISTERS}
            operands = {access.field: access for access in accesses(op)}
            limits = {name: access.limits() for name, access in operands.items()}
            self.decoded[op] = Decoded(meaning, fields, operands, limits)
        return self.decoded[op]

    def compute(
        self,
        op: Instruction,
        meaning: Compute,
        operands: Mapping[str, Access],
        given: Mapping[str, Any],
        arrays: Mapping[str, Array],
    ) -> None:
        inputs: dict[str, Any] = {}
        for name in meaning.parameters:
            if name in arrays:
                inputs[name] = loaded(arrays[name], meaning.domain).reshape(len(arrays[name]), -1)
            elif name == REGISTERS:
                first, lanes = given[meaning.parameters[1]].partition, self.registers(op)
                inputs[name] = None if lanes is None else lanes[first : first + len(arrays["dst"])]
            elif name == ACCUMULATE:
                inputs[name] = _accumulates(given, operands["dst"])
            elif isinstance(given[name], _Index):
                inputs[name] = given[name].number
            elif given[name] is not None:
                inputs[name] = immediate(given[name], meaning.domain)
        meaning.run(*map(inputs.get, meaning.parameters))
        for name, access in operands.items():
            if Use.WRITE in access.use:
                store(arrays[name], access.view.dtype, inputs[name].reshape(access.view.shape))


class _Index(NamedTuple):
    number: int


def _evaluated(content: object, values: Mapping[SSAValue, Any]) -> Any:
    if isinstance(content, SSAValue):
        return values[content]
    if isinstance(content, tuple) and all(isinstance(item, Expr) for item in content):
        return [item.evaluate(values) for item in content]
    return _Index(content.evaluate(values)) if isinstance(content, Expr) else content


def _plain(content: object) -> Any:
    return content.number if isinstance(content, _Index) else content


def _accumulates(given: Mapping[str, Any], access: Access) -> bool | Array:
    dst: Pointer = given["dst"]
    region = Region.of(access).moved(dst.partition, dst.offset * access.view.dtype.itemsize)
    written = dst.tensors[dst.member].accumulation.claim(region)
    return written if given[ACCUMULATE] is None else given[ACCUMULATE].number > 0


@cache
def _functions_for(instructions: frozenset[type[Instruction]]) -> type[_Functions]:
    """xDSL dispatches on the exact class, so each op that shares a method needs an entry."""
    sharers: dict[Callable[..., PythonValues], Iterable[type[Operation]]] = {
        _Functions.run_instruction: instructions,
        _Functions.run_scalar: SCALAR_OPS,
        _Functions.run_allocation: (ops.AllocOp, ops.FamilyOp),
        _Functions.run_once: (ops.ScopeOp, ops.UnrolledOp),
    }
    shared = {op.name: impl(op)(method) for method, group in sharers.items() for op in group}
    return register_impls(type("NkiFunctions", (_Functions,), shared))
