"""The marks that a run has left on its results, and on the arguments that it wrote."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.dataflow import Part, bounding_box
from nki_dialect.diagnostics import ERROR, Code
from nki_interpreter.checker import non_finite
from nki_interpreter.checker.log import Log, distinct
from nki_interpreter.checker.plan import CheckPlan
from nki_interpreter.checker.shadow import Tally
from nki_interpreter.checker.taint import Window
from nki_interpreter.checker.taint_kinds import UNWRITTEN
from nki_interpreter.engines import BoundOperand, Pointer
from nki_interpreter.memory import Array
from nki_interpreter.stepping import Stepper, Tile


def inspect_outputs(plan: CheckPlan, log: Log, values: Mapping[SSAValue, Any]) -> None:
    for _, _, tile, window in _outputs(plan, values):
        marks, gap, found = plan.cells.shadow(tile).marks, plan.gaps.get(tile.root), []
        if isinstance(marks, Tally):
            found = sorted(marks.written, reverse=True)
        elif marks.highest(window):
            found = distinct(left := marks.read(window))
            gap = _part(left == UNWRITTEN) if UNWRITTEN in found else None
        log.reached(found, tile.definition, f"the output `{tile.label}`")
        if gap is not None:
            _report_unwritten(tile, gap, math.prod(window.elements), log)


def has_non_finite_output(plan: CheckPlan, core: Stepper) -> bool:
    """Only sound elements count."""
    for operand, pointer, tile, window in _outputs(plan, core.values):
        if core.knows(tile):
            numbers, marks = operand.array_in(tile, pointer), plan.cells.shadow(tile).marks
            if marks.highest(window):
                numbers = numbers[marks.read(window) == 0]
            if non_finite.has_any(numbers, operand.access.view.dtype):
                return True
    return False


def _outputs(
    plan: CheckPlan, values: Mapping[SSAValue, Any]
) -> Iterator[tuple[BoundOperand, Pointer, Tile, Window]]:
    end = plan.function.body.block.last_op
    assert end is not None
    updated = [argument for argument in plan.function.args if argument in plan.written]
    for value in (*end.operands, *updated):
        if (pointer := values.get(value)) is not None:
            operand = BoundOperand.of(Access.to(value))
            tile, window = operand.tensor(end, pointer), plan.window(operand.access)
            assert isinstance(tile, Tile)
            start = window.start + pointer.offset * window.shape[-1]
            yield operand, pointer, tile, window._replace(start=start)


def _part(is_chosen: Array) -> Part:
    return Part(int(np.count_nonzero(is_chosen)), bounding_box(is_chosen))


def _report_unwritten(tile: Tile, gap: Part, size: int, log: Log) -> None:
    if gap.size == size:
        message = f"the output `{tile.label}` is never written"
    else:
        box = ", ".join(f"{side.start}:{side.stop}" for side in gap.box)
        message = (
            f"{gap.size:,} of the {size:,} elements of the output `{tile.label}` "
            f"are never written, all within [{box}]"
        )
    log.report(Code.UNWRITTEN_OUTPUT, ERROR, tile.definition, message, tile.label)
