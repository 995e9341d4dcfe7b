"""Random pipelines of the transforms that take parameters."""

from __future__ import annotations

import random
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from nki_dialect.dialect import new_context
from nki_dialect.ops import DmaCopyOp, ForOp
from nki_dialect.ops.control import RegionOp
from nki_dialect.ops.memory import Allocation
from nki_lowering import (
    BlockForReusePass,
    DeferPass,
    FuseProducersPass,
    KeepPass,
    MergePass,
    RecomputePass,
    ReloadPass,
    SkewPass,
    StreamPass,
    StripPass,
)
from nki_lowering.transforms.catalogue import TARGETED_TRANSFORMS
from nki_lowering.transforms.instructions import INSTRUCTION_TRANSFORMS
from nki_lowering.transforms.loops.base import factors
from nki_lowering.transforms.loops.interchange import inner_loops
from nki_lowering.transforms.loops.nests import statements
from nki_lowering.transforms.movement import MOVEMENT_TRANSFORMS
from nki_lowering.transforms.targeted import Ops, Refusal, TargetedPass, number

Kinds = dict[str, type[TargetedPass]]

MOVEMENT: Kinds = {kind.name: kind for kind in (*MOVEMENT_TRANSFORMS, MergePass, KeepPass)}
"""They need kernels in tiles to fire, so they have a check of their own."""
TARGETED: Kinds = {
    kind.name: kind
    for kind in TARGETED_TRANSFORMS
    if kind.EXACT and kind not in MOVEMENT_TRANSFORMS
}
ON_INSTRUCTIONS = {kind.name for kind in INSTRUCTION_TRANSFORMS if kind.EXACT}
_MOST_STEPS = 4
_LATENESS = {"nki-split": 2, "nki-unroll": 2, "nki-block": 1.3, "nki-fuse": 0.5}
_LATENESS |= {
    "nki-descriptors": 3,
    "nki-skew": 2,
    "nki-reload": 2,
    "nki-recompute": 0.2,
    "nki-promote": 0.2,
    "nki-coalesce": 0.5,
    "nki-stream": 0.5,
    "nki-merge": 1.2,
    "nki-fuse-producers": 0.4,
}
"""Those that fire almost anywhere would crowd out the others."""


def transform_at_random(
    module: ModuleOp, chance: random.Random, kinds: Kinds = TARGETED
) -> list[TargetedPass]:
    """Apply transforms of different kinds, each at one of the places where it fires.

    A few change the loops, and all that can change the instructions do.
    """
    steps: list[TargetedPass] = []
    for name in sorted(kinds, key=lambda name: chance.random() * _LATENESS.get(name, 1)):
        kind = kinds[name]
        on_loops = sum(step.name not in ON_INSTRUCTIONS for step in steps)
        is_due = name in ON_INSTRUCTIONS or on_loops < _MOST_STEPS
        if is_due and (step := _one_that_fires(kind, module, chance)):
            step.apply(new_context(), module)
            steps.append(step)
    return steps


def _one_that_fires(
    kind: type[TargetedPass], module: ModuleOp, chance: random.Random
) -> TargetedPass | None:
    ops = Ops(module)
    proposals = [step for op in module.walk() for step in _proposals(kind, op)]
    for step in chance.sample(proposals, len(proposals)):
        try:
            step.planned(ops)
        except Refusal:
            continue
        return step
    return None


def _proposals(kind: type[TargetedPass], op: Operation) -> Iterable[TargetedPass]:
    """Some transforms take their sizes from the chip, beside which these kernels are tiny."""
    if kind is StripPass and isinstance(op, RegionOp):
        return [StripPass(number(op), width) for width in (3, 8)]
    if kind is ReloadPass and isinstance(op, DmaCopyOp):
        return [ReloadPass(number(op), largest=64)]
    if kind is StreamPass and isinstance(op, DmaCopyOp):
        return [StreamPass(number(op), factor) for factor in (2, 3)]
    if kind is RecomputePass and isinstance(op, Allocation):
        return [RecomputePass(number(op))]
    if not isinstance(op, ForOp):
        return kind.proposals(op)
    loop = number(op)
    panels = [
        BlockForReusePass(loop, number(inner), n) for inner in inner_loops(op) for n in (1, 2)
    ]
    jams = [
        BlockForReusePass(loop, factor=n, depth=depth) for n in (None, 2, 3) for depth in (1, 2)
    ]
    small = {
        DeferPass: [DeferPass(loop, least=0)],
        FuseProducersPass: [FuseProducersPass(loop, 0, overlap) for overlap in (False, True)],
        MergePass: [MergePass(loop, factor) for factor in (None, *factors(op))],
        BlockForReusePass: [*panels, *jams],
        SkewPass: [SkewPass(loop, number(cut)) for cut in statements(op.block)[1:]],
    }
    return small.get(kind) or kind.proposals(op)
