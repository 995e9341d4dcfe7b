"""The activation instruction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from nki_dialect import dtypes, operators
from nki_dialect.enums import ON_CHIP, Engine, ReduceCommand
from nki_dialect.operators import Operator
from nki_dialect.ops import costs, rules
from nki_dialect.ops.fields import (
    Choice,
    Operand,
    Tile,
    Use,
    may_write,
    reads,
    reads_or_number,
    writes,
)
from nki_dialect.ops.instruction import (
    SCALAR_REGISTERS,
    Cost,
    Instruction,
    MachineState,
    instruction,
)
from nki_dialect.targets import Target

_COMMANDS = [command for command in ReduceCommand if command is not ReduceCommand.load_reduce]
_BIAS_DTYPES = [dtype for dtype in dtypes.ALL_DTYPES if dtype is not dtypes.tfloat32]


@instruction
class ActivationOp(Instruction):
    """`dst = op(data * scale + bias)`.

    Each partition has a register that `reduce_cmd` may clear and may add the results to. It keeps
    its value between instructions, and `reduce_res` receives it.
    """

    name = "nki.activation"
    ENGINE: ClassVar = Engine.scalar

    dst = writes(ON_CHIP)
    op = Choice(operators.ACTIVATIONS)
    data = reads(ON_CHIP)
    bias = reads_or_number(ON_CHIP)
    scale = Operand[Tile | float](Use.READ, ON_CHIP, or_number=True, default=1.0)
    reduce_op = Choice([Operator.add], optional=True)
    reduce_res = may_write(ON_CHIP)
    reduce_cmd = Choice(_COMMANDS, ReduceCommand.idle)

    @property
    def resets(self) -> bool:
        return self.reduce_cmd in (ReduceCommand.reset, ReduceCommand.reset_reduce)

    @property
    def reduces(self) -> bool:
        return self.reduce_cmd in (ReduceCommand.reduce, ReduceCommand.reset_reduce)

    def state(self) -> Mapping[MachineState, Use]:
        if self.resets:
            return {SCALAR_REGISTERS: Use.WRITE}
        if self.reduces:
            return {SCALAR_REGISTERS: Use.READ | Use.WRITE}
        return {} if self.reduce_res is None else {SCALAR_REGISTERS: Use.READ}

    def cost(self, target: Target) -> Cost:
        cost = costs.streaming(self, target, self.data.type.row_elements)
        if self.reduce_res is None:
            return cost
        read_out = costs.cycles(self, target, target.speeds.initiation_cycles)
        return Cost(cost.busy + read_out.busy, cost.latency)

    def check(self, target: Target) -> None:
        rules.same_extent(self, "dst", "data")
        rules.one_per_partition(self, self.data.type.rows, "bias", "scale", "reduce_res")
        rules.unpacked(self)
        rules.has_operators(target, self.op)
        rules.dtype_in(self, [dtypes.float32], "scale")
        rules.dtype_in(self, _BIAS_DTYPES, "bias")
        rules.require(
            target.has_immediate_bias or not isinstance(self.bias, int | float),
            f"`bias` must be a tile on {target.name}, found {self.bias}",
        )
        rules.require(
            target.has_reciprocal_bias or self.op is not Operator.reciprocal or self.bias is None,
            f"reciprocal takes no `bias` on {target.name}",
        )
        rules.require(
            self.reduce_op is not None or not self.reduces,
            f"`reduce_cmd` {self.reduce_cmd.name} needs `reduce_op`",
        )
