"""How fast a candidate's IR is: at a glance, by the timing model, and by variants of that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.spills import spill_role
from nki_dialect.chip.speeds import Speeds
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import KernelError
from nki_dialect.dialect import new_context
from nki_dialect.enums import Space
from nki_dialect.ir.markers import TILE_GROUP
from nki_dialect.support.garbage_collection import collector_paused
from nki_dialect.verification import kernels, verify
from nki_frontend.checking.placement import placement_findings
from nki_interpreter.timing import RunTimeFacts
from nki_interpreter.timing.estimate import seconds
from nki_interpreter.timing.workload import workload
from nki_lowering.backend.engines import AssignEnginesPass
from nki_lowering.named_pipelines import LowerPass
from nki_lowering.utils.pressure import Pressure

_NORM = 3
"""The busiest engine counts most, but relief for the next busiest is still seen."""


class Timing(NamedTuple):
    seconds: float
    is_too_full: bool
    """Whether a check would say that tiles spill."""


def work_of(module: ModuleOp) -> Mapping[str, float]:
    """By engine, once the back end has shared it out."""
    AssignEnginesPass().apply(new_context(), shared := _as_retraced(module))
    return workload(_function(shared))


def fullness_of(module: ModuleOp) -> float:
    """The most that its tiles hold at once, as a share of SBUF."""
    return Pressure(_function(module), Space.SBUF).fullness


def load_of(work: Mapping[str, float]) -> float:
    """The engines' work as one number of seconds, which is a little above that of the busiest."""
    return math.pow(math.fsum(part**_NORM for part in work.values()), 1 / _NORM)


def timing_of(module: ModuleOp, facts: RunTimeFacts) -> Timing | None:
    """With all that the back end would do by itself. It is None if that fails."""
    with collector_paused(), suppress(KernelError):
        verify(module)
        lowered = _as_retraced(module)
        LowerPass().apply(new_context(), lowered)
        spills = any(map(spill_role, lowered.walk())) and bool(placement_findings(module))
        return Timing(seconds(_function(lowered), facts), spills)
    return None


def doubtful_seconds(lowered: ModuleOp, facts: RunTimeFacts) -> tuple[float, ...]:
    """The times if the parameters that are least sure were off, in one direction and the other."""
    function, chip = _function(lowered), target_of(lowered)
    variants = _moved(chip.speeds, 1.5, 1.15), _moved(chip.speeds, 1 / 1.5, 1 / 1.15)
    return tuple(seconds(function, facts, replace(chip, speeds=one)) for one in variants)


def _moved(speeds: Speeds, overheads: float, bandwidth: float) -> Speeds:
    """Dearer overheads with a faster DMA favour other kernels than the opposite does."""
    return replace(
        speeds,
        dependent_cycles=round(speeds.dependent_cycles * overheads),
        access_cycles=round(speeds.access_cycles * overheads),
        scalar_access_cycles=round(speeds.scalar_access_cycles * overheads),
        array_drain_cycles=round(speeds.array_drain_cycles * overheads),
        dma_latency_seconds=speeds.dma_latency_seconds * overheads,
        hardware_descriptor_seconds=speeds.hardware_descriptor_seconds * overheads,
        software_descriptor_seconds=speeds.software_descriptor_seconds * overheads,
        dma_engine_bytes_per_second=speeds.dma_engine_bytes_per_second * bandwidth,
    )


def _as_retraced(module: ModuleOp) -> ModuleOp:
    """A copy in which no tiles share a ring, since each has a line of its own in the source."""
    for op in (copy := module.clone()).walk():
        op.attributes.pop(TILE_GROUP, None)
    return copy


def _function(module: ModuleOp) -> FuncOp:
    (function,) = kernels(module)
    return function
