"""What the instructions share that reduce their results into an engine's registers.

The scalar and the vector engine each have one float32 register for each partition. It keeps its
value between instructions. `reduce_cmd` says whether an instruction resets it, loads it, and
reduces its results into it, and `reduce_res` then receives it.
"""

from __future__ import annotations

from typing import Protocol

from nki_dialect.chip.targets import Target
from nki_dialect.enums import Engine, ReduceCommand
from nki_dialect.ir.operators import Operator
from nki_dialect.ops import costs
from nki_dialect.ops.fields import Tile, Use
from nki_dialect.ops.instruction import (
    SCALAR_REGISTERS,
    VECTOR_REGISTERS,
    Cost,
    Instruction,
    MachineState,
)
from nki_dialect.rulebook import engines

RESETS = (ReduceCommand.reset, ReduceCommand.reset_reduce)
REDUCES = (ReduceCommand.reduce, ReduceCommand.reset_reduce, ReduceCommand.load_reduce)
WITHOUT_LOAD = (ReduceCommand.idle, *RESETS, ReduceCommand.reduce)
REDUCTIONS = (Operator.add, Operator.multiply, Operator.maximum, Operator.minimum)


class Accumulating(Protocol):
    @property
    def reduce_cmd(self) -> ReduceCommand: ...
    @property
    def reduce_op(self) -> Operator | None: ...
    @property
    def reduce_res(self) -> Tile | None: ...


def scalar_engine_state(op: Accumulating) -> dict[MachineState, Use]:
    if op.reduce_cmd is ReduceCommand.idle:
        return {} if op.reduce_res is None else {SCALAR_REGISTERS: Use.READ}
    return {SCALAR_REGISTERS: _use(op.reduce_cmd)}


def vector_engine_state(command: ReduceCommand) -> dict[MachineState, Use]:
    """Here `idle` is a write too, as it leaves the registers undefined."""
    return {VECTOR_REGISTERS: _use(command)}


def _use(command: ReduceCommand) -> Use:
    return Use.READ | Use.WRITE if command is ReduceCommand.reduce else Use.WRITE


def cost(op: Instruction, target: Target, elements: int, reduce_res: Tile | None) -> Cost:
    """Reading the registers out is an instruction of its own."""
    streaming = costs.streaming(op, target, elements)
    if reduce_res is None:
        return streaming
    speeds, is_scalar = target.speeds, op.runs_on(target) is Engine.scalar
    count = speeds.scalar_read_out_cycles if is_scalar else speeds.initiation_cycles
    read_out = costs.cycles(op, target, count)
    return Cost(streaming.busy + read_out.busy, streaming.latency)


def needs_operator(op: Accumulating) -> None:
    engines.REDUCE_COMMAND.require(
        op.reduce_op is not None or op.reduce_cmd not in REDUCES,
        f"`reduce_cmd` {op.reduce_cmd.name} needs `reduce_op`",
    )


def loads_exactly_if_given(command: ReduceCommand, field: str, initial: object) -> None:
    if command is ReduceCommand.load_reduce:
        engines.REDUCE_COMMAND.require(
            initial is not None, f"`reduce_cmd` load_reduce needs `{field}`"
        )
    else:
        engines.REDUCE_COMMAND.require(initial is None, f"`{field}` needs `reduce_cmd` load_reduce")
