"""The activation instructions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from xdsl.ir import SSAValue

from nki_dialect.chip.targets import TRN3, Target
from nki_dialect.enums import ON_CHIP, Engine, ReduceCommand
from nki_dialect.ir import dtypes, operators
from nki_dialect.ir.operators import Operator
from nki_dialect.ops import accumulators, costs, rules
from nki_dialect.ops.fields import (
    Choice,
    Switch,
    Use,
    may_write,
    reads,
    reads_or_default,
    reads_or_number,
    writes,
)
from nki_dialect.ops.flow import Flow
from nki_dialect.ops.instruction import Cost, Instruction, MachineState, Setting, instruction
from nki_dialect.rulebook import engines
from nki_dialect.rulebook.rule import Objection

_BIAS_DTYPES = [dtype for dtype in dtypes.ALL_DTYPES if dtype is not dtypes.tfloat32]
_ENGINES = (Engine.scalar, Engine.gpsimd)
_ON_GPSIMD = (
    *(Operator.exp, Operator.log, Operator.log1p, Operator.sqrt, Operator.rsqrt),
    *(Operator.sigmoid, Operator.silu, Operator.softplus),
)


def _check_activation(op: ActivationOp | Activate2Op, target: Target) -> None:
    rules.same_extent(op, "dst", "data")
    rules.one_per_partition(op, op.data.type.rows, "reduce_res")
    rules.unpacked(op)
    rules.has_operators(target, op.op)
    accumulators.needs_operator(op)
    if op.engine is Engine.gpsimd:
        message = f"the gpsimd engine of {target.name} has no activation functions"
        engines.ACTIVATION_ENGINE.require(target.has_gpsimd_activation, message)
        engines.ACTIVATION_ENGINE.require(
            not op.state(), "only the scalar engine can reduce an activation"
        )
        rules.reachable_from(op, op.engine)


def _function_objections(op: ActivationOp | Activate2Op) -> Iterator[Objection]:
    has_it = op.op in _ON_GPSIMD if op.engine is Engine.gpsimd else op.op is not Operator.log1p
    if not has_it:
        yield Objection(engines.FUNCTION_ENGINE, f"the {op.engine.name} engine has no {op.op.name}")


@instruction
class ActivationOp(Instruction):
    """`dst = op(data * scale + bias)`, which may be summed in the engine's registers."""

    name = "nki.activation"
    FLOW: ClassVar = Flow.ELEMENTWISE
    INDIRECT: ClassVar = ("dst", "data")
    FREE_DIMENSIONS: ClassVar = 3

    dst = writes(ON_CHIP)
    op = Choice(operators.ACTIVATIONS)
    data = reads(ON_CHIP)
    bias = reads_or_number(ON_CHIP)
    scale = reads_or_default(ON_CHIP, 1.0)
    reduce_op = Choice([Operator.add], optional=True)
    reduce_res = may_write(ON_CHIP)
    reduce_cmd = Choice(accumulators.WITHOUT_LOAD, ReduceCommand.idle)
    engine = Choice(_ENGINES, Engine.scalar)

    def runs_on(self, target: Target) -> Engine:
        return self.engine

    def state(self) -> Mapping[MachineState, Use]:
        return accumulators.scalar_engine_state(self)

    def cost(self, target: Target) -> Cost:
        """Every function but a copy fetches a bias, even if that is a number."""
        cost = accumulators.cost(self, target, self.data.type.row_elements, self.reduce_res)
        if self.op is Operator.copy or isinstance(self.bias, SSAValue):
            return cost
        fetching = costs.cycles(self, target, costs.access_cycles(self, target))
        return Cost(cost.busy + fetching.busy, cost.latency)

    def objections(self, setting: Setting) -> Iterator[Objection]:
        return _function_objections(self)

    def check(self, target: Target) -> None:
        _check_activation(self, target)
        rules.one_per_partition(self, self.data.type.rows, "bias", "scale")
        rules.dtype_in(self, [dtypes.float32], "scale")
        rules.dtype_in(self, _BIAS_DTYPES, "bias")
        engines.ACTIVATION_BIAS.require(
            target.has_immediate_bias or not isinstance(self.bias, int | float),
            f"`bias` must be a tile on {target.name}, found {self.bias}",
        )
        engines.ACTIVATION_BIAS.require(
            target.has_reciprocal_bias or self.op is not Operator.reciprocal or self.bias is None,
            f"reciprocal takes no `bias` on {target.name}",
        )


@instruction
class Activate2Op(Instruction):
    """`dst = op((data <op0> imm0) <op1> imm1)`, which may be reduced in the engine's registers."""

    name = "nki.activate2"
    SINCE: ClassVar = TRN3
    FLOW: ClassVar = Flow.ELEMENTWISE
    INDIRECT: ClassVar = ("dst", "data")
    FREE_DIMENSIONS: ClassVar = 2

    dst = writes(ON_CHIP)
    op = Choice([*operators.ACTIVATIONS, Operator.prelu])
    data = reads(ON_CHIP)
    imm0 = reads_or_number(ON_CHIP)
    imm1 = reads_or_number(ON_CHIP)
    op0 = Choice([Operator.multiply, Operator.add, Operator.subtract, Operator.bypass])
    op1 = Choice([Operator.add, Operator.subtract, Operator.bypass])
    relu_param = reads_or_default(ON_CHIP, 0.0)
    reverse0 = Switch()
    reverse1 = Switch()
    reduce_op = Choice(
        [Operator.add, Operator.maximum, Operator.minimum, Operator.abs_max, Operator.abs_min],
        optional=True,
    )
    reduce_res = may_write(ON_CHIP)
    reduce_cmd = Choice(accumulators.WITHOUT_LOAD, ReduceCommand.idle)
    engine = Choice(_ENGINES, Engine.scalar)

    def runs_on(self, target: Target) -> Engine:
        return self.engine

    def state(self) -> Mapping[MachineState, Use]:
        return accumulators.scalar_engine_state(self)

    def cost(self, target: Target) -> Cost:
        return accumulators.cost(self, target, self.data.type.row_elements, self.reduce_res)

    def objections(self, setting: Setting) -> Iterator[Objection]:
        return _function_objections(self)

    def check(self, target: Target) -> None:
        _check_activation(self, target)
        rules.one_per_partition(self, self.data.type.rows, "imm0", "imm1", "relu_param")
        engines.ACTIVATE2_STAGES.require(
            self.op1 is Operator.bypass or self.op0 is Operator.multiply,
            f"`op1` {self.op1.name} needs `op0` multiply, found {self.op0.name}",
        )
        stages = (self.op0, self.imm0, self.reverse0), (self.op1, self.imm1, self.reverse1)
        for stage, (op, immediate, reverse) in enumerate(stages):
            if op is Operator.bypass:
                engines.ACTIVATE2_STAGES.require(not reverse, f"`reverse{stage}` needs `op{stage}`")
            else:
                rules.operand_suits(f"imm{stage}", op, immediate)
        tiles = [use for use in self.tensors() if use.field in ("imm0", "imm1", "relu_param")]
        engines.ACTIVATE2_STAGES.require(
            len({use.value.type.dtype for use in tiles}) < 2,
            f"{' and '.join(f'`{use.field}`' for use in tiles)} must have one dtype",
        )
