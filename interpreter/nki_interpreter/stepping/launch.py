"""Sets a stepper on each core of each rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from nki_dialect.analysis.trip_counts import LIKELY_TRIPS, trip_count
from nki_dialect.chip.targets import Target, target_of
from nki_dialect.ops.instruction import Instruction
from nki_dialect.support.progress import Meter, begin_phase
from nki_interpreter.engines import Pointer
from nki_interpreter.memory import Array, Family, Machine, partition_lengths
from nki_interpreter.parts import parts_of
from nki_interpreter.stepping.stepper import Stepper
from nki_interpreter.stepping.tiles import Tile, TileMachine
from nki_interpreter.world import Seat, Visit, Witness, run_together

S = TypeVar("S", bound=Stepper)


def step_through(
    function: FuncOp,
    ranks: Sequence[Sequence[Array | None]],
    new_stepper: Callable[[Seat, Target, Machine, Meter], S],
    phase: str,
    witness: Witness = lambda _: None,
) -> dict[Seat, S]:
    """Run on dense arrays, which it may write. None stands for an argument without data."""
    target, lengths, parts = target_of(function), partition_lengths(function), parts_of(function)
    meter = begin_phase(phase, len(ranks) * likely_instructions(function))
    steppers: dict[Seat, S] = {}
    for rank, arrays in enumerate(ranks):
        pairs = zip(function.args, arrays, strict=True)
        common = {root: Pointer([Tile.argument(root, array)]) for root, array in pairs}
        no_chip = TileMachine(0, {})
        shared = {op.results[0]: Pointer(Family(no_chip, op, ())) for op in parts[0].shared}
        for core, part in enumerate(parts):
            seat, machine = Seat(rank, core), TileMachine(target.partitions, lengths)
            stepper = steppers[seat] = new_stepper(seat, target, machine, meter)
            stepper.values.update([*common.items(), *shared.items()])
            stepper.omitted.update(part.others, part.shared)

    def pool_knowledge(visits: dict[Seat, Visit]) -> None:
        for seat, visit in visits.items():
            steppers[seat].peers_know = all(steppers[other].knows_offer for other in visit.members)
        witness(visits)

    work = {seat: partial(stepper.run, function.body.block) for seat, stepper in steppers.items()}
    with np.errstate(all="ignore"):
        run_together(dict(work), pool_knowledge)
    return steppers


def likely_instructions(op: Operation) -> int:
    if isinstance(op, Instruction):
        return 1
    inside = (inner for region in op.regions for block in region.blocks for inner in block.ops)
    return trip_count(op, LIKELY_TRIPS) * sum(map(likely_instructions, inside)) if op.regions else 0
