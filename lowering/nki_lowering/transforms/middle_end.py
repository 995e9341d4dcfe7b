"""`nki-middle-end`: what the vendor's classic compiler does to loops without being asked.

```mlir
nki.for affine %j = 0 to 512 {
  nki.reciprocal(dst = %y[:, %j], data = %x[:, %j])   =>   nki.reciprocal(dst = %y, data = %x)
}
```

| In the kernel | Transform | Then |
| --- | --- | --- |
| `p = nc_matmul(...); total += p` | `nki-accumulate` | The matmul adds in PSUM |
| A tile that each iteration overwrites | Privatisation | It can rotate |
| An `affine_range` of tiny instructions | `nki-merge` | One wide instruction for each |
| A computation or a load that a loop repeats | `nki-keep` | It is done once, where there is room |
| An `affine_range` of narrow ones | `nki-merge` | They fill a bank, or saturate the DMA engines |
| A chain of elementwise steps on wide tiles | Coalescing | It takes one tile |

The current compiler keeps a kernel much as it is written. So the estimate of a classic kernel needs
these transforms, and so does its export. This file only chooses where they apply.
`skip_middle_end_transformations` or any direct allocation leaves only the first two. `simulate`
and `check` skip the pass.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from nki_dialect.canonicalization.findings import may_carry_round
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import ON_CHIP, Axis, Space
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.markers import CLASSIC, STATIC
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import DmaCopyOp, ForOp, IfOp, MatmulOp, UnrolledOp, costs
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.verification import kernels
from nki_lowering.transforms.accumulate import accumulate
from nki_lowering.transforms.hoist.loads import hoist_loads
from nki_lowering.transforms.hoist.values import hoist_values
from nki_lowering.transforms.loops.merge import plan_merge
from nki_lowering.transforms.overwrite import overwrite_inputs
from nki_lowering.transforms.privatise import privatise
from nki_lowering.transforms.targeted import Memo, Plan, Refusal
from nki_lowering.utils.pressure import Pressure

_WIDEST = 4096
"""In elements of a partition. Beyond it, the start of an instruction costs under 2% of its time."""
_TRIFLE = 1 / 64
"""The share of a memory that merging may take even where that is full."""


@dataclass(frozen=True)
class MiddleEndPass(ModulePass):
    """It leaves the loops alone unless `has_middle_end`, and makes no remarks."""

    name = "nki-middle-end"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernels(op):
            # A published kernel that skips the middle end is too fast to have missed these.
            if CLASSIC in function.attributes:
                accumulate(function)
                if not is_disabled(function, Optimization.ROTATION):
                    privatise(function)
        for function in filter(has_middle_end, kernels(op)):
            _merge_tiny_loops(function)
            hoist_values(function)
            if not is_disabled(function, Optimization.LOAD_REUSE):
                hoist_loads(function)
            _merge_narrow_loops(function)
            overwrite_inputs(function)


def has_middle_end(function: FuncOp) -> bool:
    """Whether it is a classic kernel that neither opts out nor gives its tiles addresses."""
    if CLASSIC not in function.attributes or is_disabled(function, Optimization.MIDDLE_END):
        return False
    return not any(isinstance(op, Allocation) and op.placement for op in function.walk())


def _merge_tiny_loops(function: FuncOp) -> None:
    """An instruction is tiny if it takes longer to start than to run.

    Published steps of one convolution are fast only once its loop is short enough to merge whole.
    """
    tiny = target_of(function).speeds.initiation_cycles

    def whole(loop: ForOp) -> list[int]:
        trips = loop.trips() or 0
        return [trips] if 1 < trips <= _WIDEST // _width(loop) else []

    chosen = [loop for loop in _parallel_loops(function) if _width(loop) < tiny]
    _merge(function, chosen, whole, entirely=True)


def _merge_narrow_loops(function: FuncOp) -> None:
    """Published profiles show four transposes in one bank with one copy, and stores four as one."""
    target = target_of(function)

    def most(loop: ForOp) -> int:
        rest = [op for op in _instructions(loop) if not isinstance(op, MatmulOp)]
        if rest and all(isinstance(op, DmaCopyOp) for op in rest):
            widest = max((kind.row_bytes for op in rest for kind in _tiles(op)), default=math.inf)
            return int(target.speeds.dma_saturating_bytes // widest)
        return target.psum_bank_bytes // float32.itemsize // _width(loop)

    tiny = target.speeds.initiation_cycles
    loops = [loop for loop in _parallel_loops(function) if _width(loop) >= tiny]
    innermost = list(filter(_is_innermost, loops))
    _merge(function, innermost, lambda loop: _factors(loop, most(loop)), entirely=False)


def _is_innermost(loop: ForOp) -> bool:
    """The vendor's compiler sees a `static_range` unrolled, even if an export keeps it a loop."""
    inner = (op for top in loop.block.ops for op in top.walk() if op.regions)
    return all(
        is_scope(op, ScopeKind.ITERATION) or (STATIC in op.attributes and not isinstance(op, IfOp))
        for op in inner
    )


def _parallel_loops(function: FuncOp) -> list[ForOp]:
    """Inner loops come first."""
    loops = (op for op in function.walk(region_first=True) if isinstance(op, ForOp))
    return [op for op in loops if _is_parallel(op) and not any(map(_spreads_a_run, op.walk()))]


def _merge(
    function: FuncOp,
    loops: Iterable[ForOp],
    factors: Callable[[ForOp], Iterable[int]],
    *,
    entirely: bool,
) -> None:
    pressures = {space: Pressure(function, space) for space in ON_CHIP}
    for loop in loops:
        memo = Memo()
        for factor in factors(loop):
            try:
                plan = plan_merge(loop, factor, memo, entirely=entirely)
            except Refusal:
                continue
            if all(_reserve(plan, space, pressures[space]) for space in ON_CHIP):
                plan.carry_out()
                break


def _reserve(plan: Plan, space: Space, pressure: Pressure) -> bool:
    """Twice what the wider tiles take, so that they can rotate."""
    growth, capacity = plan.growth.get(space, 0), target_of(plan.op).capacity(space)
    return pressure.reserve(plan.op, 2 * growth) or growth <= _TRIFLE * capacity


def _is_parallel(loop: ForOp) -> bool:
    """A ragged loop is taken apart, which must not hide what it carries into its tail."""
    parent = loop.parent_op()
    hides = isinstance(parent, UnrolledOp) and may_carry_round(parent)
    return loop.axis is Axis.AFFINE and not hides


def _spreads_a_run(op: Operation) -> bool:
    """A transfer with one element for each partition. A wider one would have to transpose."""
    if not isinstance(op, DmaCopyOp):
        return False
    near, far = (op.dst, op.src) if op.dst.type.on_chip else (op.src, op.dst)
    is_one_run = not far.type.on_chip and costs.run_length(far) == far.type.size
    return is_one_run and near.type.row_elements == 1


def _instructions(loop: Operation) -> list[Instruction]:
    return [op for op in loop.walk() if isinstance(op, Instruction)]


def _tiles(op: Instruction) -> list[TensorType]:
    return [tensor.value.type for tensor in op.tensors() if tensor.value.type.on_chip]


def _width(loop: Operation) -> int:
    """The most elements that an instruction takes from one partition."""
    kinds = (kind for op in _instructions(loop) for kind in _tiles(op))
    return max((kind.row_elements for kind in kinds), default=_WIDEST)


def _factors(loop: ForOp, most: int) -> Iterator[int]:
    """All iterations if they are few enough, and then the powers of two, downwards."""
    trips = loop.trips() or 0
    if 1 < trips <= most:
        yield trips
    yield from (2**n for n in reversed(range(1, min(most, max(trips - 1, 0)).bit_length())))
