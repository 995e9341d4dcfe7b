"""Elementwise instructions and reductions, which run on the vector engine by default."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar

from nki_dialect.chip.targets import Target
from nki_dialect.enums import ON_CHIP, Engine, ReduceCommand, Space
from nki_dialect.ir import dtypes, operators
from nki_dialect.ir.dtypes import WORDS, Kind
from nki_dialect.ir.markers import AS_ACTIVATION
from nki_dialect.ir.operators import Operator
from nki_dialect.ops import accumulators, costs, rules
from nki_dialect.ops.fields import (
    Choice,
    Integers,
    Switch,
    Use,
    may_write,
    number,
    reads,
    reads_or_number,
    writes,
)
from nki_dialect.ops.flow import Flow
from nki_dialect.ops.instruction import Cost, Instruction, MachineState, Setting, instruction
from nki_dialect.rulebook import engines, operands
from nki_dialect.rulebook.rule import Objection

_ANY_ENGINE = (Engine.unknown, Engine.vector, Engine.scalar, Engine.gpsimd)
_VECTOR_OR_GPSIMD = (Engine.unknown, Engine.vector, Engine.gpsimd)
_ADDRESS_OPERATORS = frozenset((Operator.add, Operator.subtract, Operator.multiply))
_SCALE_AND_BIAS = (Operator.multiply, Operator.add), (Operator.multiply, None), (Operator.add, None)


@instruction
class TensorCopyOp(Instruction):
    """Copy bit for bit, or convert through float32 if the dtypes differ."""

    name = "nki.tensor_copy"
    FLOW: ClassVar = Flow.ELEMENTWISE
    INDIRECT: ClassVar = ("dst", "src")

    dst = writes(ON_CHIP)
    src = reads(ON_CHIP)
    engine = Choice(_ANY_ENGINE, Engine.unknown)

    def runs_on(self, target: Target) -> Engine:
        usual = Engine.scalar if AS_ACTIVATION in self.attributes else Engine.vector
        return self.engine.or_else(usual)

    def cost(self, target: Target) -> Cost:
        is_dynamic = costs.has_run_time_offset(self.dst) or costs.has_run_time_offset(self.src)
        least = target.speeds.dynamic_copy_cycles if is_dynamic else None
        return costs.one_input(self, target, self.dst, self.src, least)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "src")
        rules.convertible(self, "dst", "src")
        rules.reachable_from(self, self.engine)
        engines.SCALAR_ENGINE_COPY.require(
            self.engine is not Engine.scalar or target.has_scalar_engine_copy,
            f"the scalar engine of {target.name} cannot copy; use `activation` with nl.copy",
        )


@instruction
class MemsetOp(Instruction):
    name = "nki.memset"
    FLOW: ClassVar = Flow.NONE

    dst = writes(ON_CHIP)
    value = number()
    engine = Choice(_VECTOR_OR_GPSIMD, Engine.unknown)

    def runs_on(self, target: Target) -> Engine:
        return self.engine.or_else(Engine.vector)

    def cost(self, target: Target) -> Cost:
        dst = self.dst.type
        in_pairs = self.value == 0 and dst.dtype in costs.HALF_FLOATS
        return costs.streaming(self, target, dst.row_elements / (2 if in_pairs else 1))

    def check(self, target: Target) -> None:
        rules.reachable_from(self, self.engine)
        dtype, value = self.dst.type.dtype, self.value
        if dtype.kind is Kind.PACKED:
            engines.MEMSET_VALUE.require(
                value == 0, f"`value` must be 0 for {dtype}, found {value}"
            )
        elif dtype.is_integer:
            # Both signs pass, since kernels write a mask of ones as -1 and as 0xFFFFFFFF.
            values = 256**dtype.itemsize
            engines.MEMSET_VALUE.require(
                -values // 2 <= value < values and value == int(value),
                f"`value` must be a whole number that fits {dtype}, found {value}",
            )


@instruction
class TensorTensorOp(Instruction):
    """`dst = data1 <op> data2`."""

    name = "nki.tensor_tensor"
    FLOW: ClassVar = Flow.ELEMENTWISE
    INDIRECT: ClassVar = ("dst", "data1")
    FREE_DIMENSIONS: ClassVar = 3

    dst = writes(ON_CHIP)
    data1 = reads(ON_CHIP)
    data2 = reads(ON_CHIP)
    op = Choice(operators.BINARY)
    engine = Choice(_VECTOR_OR_GPSIMD, Engine.unknown)

    def _on_words(self) -> bool:
        return all(tensor.value.type.dtype in WORDS for tensor in self.tensors())

    def runs_on(self, target: Target) -> Engine:
        if self.op in operators.BITWISE:
            return self.engine.or_else(Engine.vector)
        native = self.op is Operator.power or (self._on_words() and not rules.touches_psum(self))
        return self.engine.or_else(Engine.gpsimd if native else Engine.vector)

    def is_exact(self, target: Target) -> bool:
        """Whether the arithmetic is done on integers, and not in float32."""
        return self._on_words() and self.runs_on(target) is Engine.gpsimd

    def cost(self, target: Target) -> Cost:
        tiles = self.dst, self.data1, self.data2
        kinds = {tile.type.dtype for tile in tiles}
        if target.speeds.vector_speedup > 1:
            in_pairs = kinds.issubset(costs.HALF_FLOATS)
        else:
            is_simple = self.op in (Operator.add, Operator.subtract, Operator.multiply)
            in_pairs = is_simple and kinds == {dtypes.bfloat16}
        in_sbuf = self.data1.type.space is self.data2.type.space is Space.SBUF
        in_pairs &= in_sbuf and self.runs_on(target) is Engine.vector
        speedup = 2 if in_pairs and costs.are_contiguous(*tiles) else 1
        turns = costs.turns(self, target, self.data1, self.data2)
        return costs.streaming(self, target, self.dst.type.row_elements * turns / speedup)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "data1", "data2")
        rules.not_both_in_psum(self, "data1", "data2")
        rules.has_operators(target, self.op)
        rules.suits_operator(self, self.op)
        rules.reachable_from(self, self.runs_on(target))
        engines.OPERATOR_ENGINE.require(
            self.op is not Operator.power or self.engine is not Engine.vector,
            "power runs on the gpsimd engine, found `engine` vector",
        )

    def objections(self, setting: Setting) -> Iterator[Objection]:
        yield from rules.casts_no_bits(self, self.op, "dst", "data1", "data2")
        if self.op in (Operator.abs_max, Operator.abs_min) and self.engine is Engine.gpsimd:
            yield Objection(engines.MAGNITUDE_ENGINE, f"the gpsimd engine has no {self.op.name}")


@instruction
class TensorScalarOp(Instruction):
    """`dst = (data <op0> operand0) <op1> operand1`, with one operand value for each partition."""

    name = "nki.tensor_scalar"
    FLOW: ClassVar = Flow.ELEMENTWISE
    INDIRECT: ClassVar = ("dst", "data")
    FREE_DIMENSIONS: ClassVar = 3

    dst = writes(ON_CHIP)
    data = reads(ON_CHIP)
    op0 = Choice(operators.ALU)
    operand0 = reads_or_number(ON_CHIP)
    reverse0 = Switch()
    op1 = Choice(operators.ALU, optional=True)
    operand1 = reads_or_number(ON_CHIP)
    reverse1 = Switch()
    engine = Choice(_ANY_ENGINE, Engine.unknown)

    def runs_on(self, target: Target) -> Engine:
        return self.engine.or_else(Engine.gpsimd if self.op0 is Operator.rsqrt else Engine.vector)

    def cost(self, target: Target) -> Cost:
        return costs.one_input(self, target, self.dst, self.data)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "data")
        rules.one_per_partition(self, self.data.type.rows, "operand0", "operand1")
        rules.reachable_from(self, self.runs_on(target))
        rules.has_operators(target, self.op0, self.op1)
        rules.suits_operator(self, self.op0, self.operand0, self.operand1)
        for stage, op, operand in ((0, self.op0, self.operand0), (1, self.op1, self.operand1)):
            if op is None:
                engines.OPERATOR_OPERAND.require(operand is None, "`operand1` needs `op1`")
            else:
                rules.operand_suits(f"operand{stage}", op, operand)

        bitwise = self.op0 in operators.BITWISE
        engines.OPERATOR_MIX.require(
            self.op1 is None or (self.op1 in operators.BITWISE) == bitwise,
            "`op0` and `op1` must both be bitwise, or both be arithmetic",
        )
        if bitwise:
            engines.OPERATOR_ENGINE.require(
                self.runs_on(target) is Engine.vector,
                f"{self.op0.name} runs on the vector engine, found `engine` {self.engine.name}",
            )
        else:
            addresses = WORDS if self.data.type.dtype in WORDS else ()
            rules.dtype_in(self, (dtypes.float32, *addresses), "operand0", "operand1")

    def objections(self, setting: Setting) -> Iterator[Objection]:
        stages = [op for op in (self.op0, self.op1) if op is not None]
        yield from self._operand_objections(stages)
        for op in stages:
            yield from rules.unary_operator_exists(op)
        message = (
            f"the {self.engine.name} engine cannot do {' and '.join(op.name for op in stages)}"
        )
        lacking = Engine.vector if self.op0 is Operator.rsqrt else Engine.gpsimd
        needs_gpsimd = Operator.rsqrt in stages or Operator.power in stages
        if self.engine is lacking or (needs_gpsimd and self.engine is Engine.vector):
            yield Objection(engines.TENSOR_SCALAR_ENGINE, message)
        if self.engine is Engine.scalar and (self.op0, self.op1) not in _SCALE_AND_BIAS:
            yield Objection(engines.SCALAR_ENGINE_OPERATORS, f"{message} on {setting.target.name}")

    def _operand_objections(self, stages: list[Operator]) -> Iterator[Objection]:
        if self.op0 in operators.BITWISE:
            yield from rules.casts_no_bits(self, self.op0, "dst", "data", "operand0", "operand1")
            for value in (self.operand0, self.operand1):
                if isinstance(value, int | float) and not -(2**31) <= value < 2**32:
                    yield Objection(engines.IMMEDIATE_WIDTH, f"{value} does not fit 32 bits")
        elif self.dst.type.dtype not in WORDS or not _ADDRESS_OPERATORS.issuperset(stages):
            for field, tile, _ in self.tensors():
                if field.startswith("operand") and tile.type.dtype.is_integer:
                    message = f"`{field}` must be float32, found {tile.type.dtype}"
                    yield Objection(engines.INTEGER_OPERAND, message)


@instruction
class ScalarTensorTensorOp(Instruction):
    """`dst = (data <op0> operand0) <op1> operand1`, where `operand1` is a whole tile."""

    name = "nki.scalar_tensor_tensor"
    ENGINE: ClassVar = Engine.vector
    FLOW: ClassVar = Flow.ELEMENTWISE
    FREE_DIMENSIONS: ClassVar = 2

    dst = writes(ON_CHIP)
    data = reads(ON_CHIP)
    op0 = Choice(operators.BINARY_ARITHMETIC)
    operand0 = reads_or_number(ON_CHIP, optional=False)
    op1 = Choice(operators.BINARY_ARITHMETIC)
    operand1 = reads(ON_CHIP)
    reverse0 = Switch()
    reverse1 = Switch()
    reduce_op = Choice(accumulators.REDUCTIONS, optional=True)
    reduce_res = may_write(ON_CHIP)
    reduce_cmd = Choice(accumulators.WITHOUT_LOAD, ReduceCommand.idle)
    reduce_res_negate = Switch()

    def state(self) -> Mapping[MachineState, Use]:
        if self.reduce_cmd is ReduceCommand.idle and self.reduce_res is None:
            return {}
        return accumulators.vector_engine_state(self.reduce_cmd)

    def cost(self, target: Target) -> Cost:
        count = self.dst.type.row_elements
        in_pairs = (
            (self.op0, self.op1) == (Operator.subtract, Operator.multiply)
            and self.data.type.dtype is self.operand1.type.dtype is dtypes.bfloat16
            and count % 2 == 0
        )
        # Its inputs come through the ports of `tensor_tensor`, as published timings show for PSUM.
        turns = 1 if in_pairs else costs.turns(self, target, self.data, self.operand1)
        return accumulators.cost(self, target, count * turns, self.reduce_res)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "data", "operand1")
        rules.one_per_partition(self, self.data.type.rows, "operand0", "reduce_res")
        accumulators.needs_operator(self)
        rules.not_both_in_psum(self, "data", "operand1")
        rules.has_operators(target, self.op0, self.op1)
        rules.unpacked(self)

    def objections(self, setting: Setting) -> Iterator[Objection]:
        if self.reduce_op not in (None, Operator.add):
            yield Objection(engines.FUSED_SUM, f"it cannot reduce by {self.reduce_op!r}")


@instruction
class TensorReduceOp(Instruction):
    """Reduce the last free axes of `data`."""

    name = "nki.tensor_reduce"
    ENGINE: ClassVar = Engine.vector
    FLOW: ClassVar = Flow.CUSTOM
    INDIRECT: ClassVar = ("dst", "data")

    dst = writes(ON_CHIP)
    op = Choice(operators.REDUCTIONS)
    data = reads(ON_CHIP)
    axis = Integers()
    negate = Switch()
    keepdims = Switch()
    """Changes no value, since `dst` may have any shape with the right number of elements."""

    def cost(self, target: Target) -> Cost:
        in_pairs = (
            self.op in (Operator.add, Operator.maximum)
            and self.dst.type.dtype is self.data.type.dtype is dtypes.bfloat16
        )
        return costs.streaming(self, target, self.data.type.row_elements / (2 if in_pairs else 1))

    def check(self, target: Target) -> None:
        dst, shape = self.dst.type, self.data.type.shape
        rank = len(shape)
        axes = sorted(axis + rank if axis < 0 else axis for axis in self.axis)
        kept = rank - len(axes)
        engines.REDUCE_AXES.require(
            0 < kept < rank and axes == list(range(kept, rank)),
            f"`axis` must be the last free axes of {shape}, found {list(self.axis)}",
        )
        operands.OPERAND_SHAPE.require(
            (dst.rows, dst.row_elements) == (shape[0], math.prod(shape[1:kept])),
            f"`dst` must have {shape[0]} partitions of {math.prod(shape[1:kept])} elements, "
            f"found {dst.shape}",
        )
        rules.suits_operator(self, self.op)
        engines.REDUCE_AXES.require(
            not self.negate or self.op not in operators.BITWISE,
            f"`negate` needs an arithmetic operator, found {self.op.name}",
            "leave `negate` out",
        )

    def objections(self, setting: Setting) -> Iterator[Objection]:
        return rules.casts_no_bits(self, self.op, "dst", "data")


@instruction
class ReciprocalOp(Instruction):
    name = "nki.reciprocal"
    ENGINE: ClassVar = Engine.vector
    FLOW: ClassVar = Flow.ELEMENTWISE

    dst = writes(ON_CHIP)
    data = reads(ON_CHIP)

    def cost(self, target: Target) -> Cost:
        count = target.speeds.reciprocal_cycles * self.data.type.row_elements
        return costs.streaming(self, target, count)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "data")
        rules.unpacked(self)
