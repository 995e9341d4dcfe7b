"""The parts of their cost that several instructions share."""

from __future__ import annotations

from xdsl.ir import OpResult

from nki_dialect.chip.targets import Target
from nki_dialect.enums import Engine, Space
from nki_dialect.ir import dtypes
from nki_dialect.ops.fields import Tile
from nki_dialect.ops.instruction import Cost, Instruction
from nki_dialect.ops.views import AccessPatternOp

HALF_FLOATS = (dtypes.bfloat16, dtypes.float16)
_COLUMNS = ("bias", "scale", "operand0", "operand1")
"""Operands with a value for each partition, which an engine fetches before it streams."""


def cycles(op: Instruction, target: Target, count: float) -> Cost:
    """So many cycles of the engine that runs `op`."""
    speeds = target.speeds
    match op.runs_on(target):
        case Engine.tensor:
            drain = speeds.array_drain_cycles / speeds.tensor_hertz
            return Cost(count / (speeds.tensor_hertz * speeds.tensor_duty), latency=drain)
        case Engine.gpsimd:
            return Cost(count / speeds.gpsimd_hertz)
        case Engine.sync:
            return Cost(count / speeds.scalar_hertz)  # its own clock is not published
        case Engine.vector:
            hertz = speeds.vector_hertz
        case Engine.scalar:
            hertz = speeds.scalar_hertz
        case engine:
            raise NotImplementedError(f"the {engine.name} engine has no clock")
    return Cost(count / hertz, latency=speeds.dependent_cycles / hertz)


def streaming(op: Instruction, target: Target, count: float, least: int | None = None) -> Cost:
    """An instruction whose elements take `count` cycles at the full rate of the memories."""
    longest = target.speeds.full_rate_stride_bytes
    if any(_stride_bytes(use.value) > longest for use in op.tensors()):
        count *= 2
    if op.runs_on(target) is Engine.gpsimd:
        return on_gpsimd(op, target, count)
    least = target.speeds.initiation_cycles if least is None else least
    # The engine is held while its accesses start. The rest of the latency is hidden.
    start, dependent = target.speeds.access_cycles, target.speeds.dependent_cycles
    cost = cycles(op, target, count)
    starts = 1 + sum(
        use.field in _COLUMNS and use.value.type.row_elements == 1 for use in op.tensors()
    )
    starting = starts * access_cycles(op, target) if cost.latency else 0
    held = cycles(op, target, max(count + starting, least))
    return Cost(held.busy, cost.latency * (1 - start / dependent))


def access_cycles(op: Instruction, target: Target) -> int:
    speeds = target.speeds
    is_scalar = op.runs_on(target) is Engine.scalar
    return speeds.scalar_access_cycles if is_scalar else speeds.access_cycles


def turns(op: Instruction, target: Target, *inputs: Tile) -> int:
    """Inputs in SBUF take turns at the ports that the engine has."""
    ports = target.speeds.vector_read_ports if op.runs_on(target) is Engine.vector else 1
    return 2 if sum(tile.type.space is Space.SBUF for tile in inputs) > ports else 1


def on_gpsimd(op: Instruction, target: Target, count: float) -> Cost:
    return cycles(op, target, target.speeds.gpsimd_start_cycles + count)


def on_array(op: Instruction, target: Target, product: Tile, passes: int = 1) -> Cost:
    """A column of `product` in each cycle, unless loading the stationary rows takes longer.

    A cold array takes twice as long. That counts as latency, since a stream keeps the array warm.
    """
    loading = min(target.speeds.initiation_cycles, product.type.rows)
    busy, drain = cycles(op, target, max(loading, product.type.row_elements) * passes)
    if not target.speeds.array_starts_cold:
        return Cost(busy, drain)
    parts = 2 if passes > 1 else 1  # float32 goes through in a high and a low half
    return Cost(busy, parts * drain + busy)


def one_input(
    op: Instruction, target: Target, dst: Tile, src: Tile, least: int | None = None
) -> Cost:
    """A copy or a `tensor_scalar`, which some engines run faster, most of all on 16-bit floats."""
    speeds = target.speeds
    best = {Engine.vector: speeds.vector_speedup, Engine.scalar: speeds.scalar_speedup}
    in_psum = [dst.type.space, src.type.space].count(Space.PSUM)
    is_wide = dst.type.dtype not in HALF_FLOATS or src.type.dtype not in HALF_FLOATS
    handicaps = in_psum + (not are_contiguous(dst, src)) + is_wide
    most = best.get(op.runs_on(target), 1) >> is_wide
    speedup = max(1, min(most, 4 >> handicaps))
    return streaming(op, target, src.type.row_elements / speedup, least)


def array_passes(target: Target, tile: Tile, *, is_transpose: bool) -> int:
    """How many times the systolic array goes over each element."""
    if tile.type.dtype is not dtypes.float32:
        return 1
    speeds = target.speeds
    return speeds.float32_transpose_passes if is_transpose else speeds.float32_matmul_passes


def transfer(target: Target, moved: Tile, other: Tile, *, transposes: bool = False) -> Cost:
    """A DMA of the elements of `moved`. It takes as long as the engine with the most partitions."""
    speeds, tiles = target.speeds, (moved, other)
    itemsize = max(tile.type.dtype.itemsize for tile in tiles)
    rows = [tile.type.rows for tile in tiles if tile.type.space.on_chip]
    band = target.partitions // speeds.dma_engines
    engines = max(1, min(rows, default=target.partitions) / band)
    rate = engines * speeds.dma_engine_bytes_per_second
    if transposes:
        rate *= speeds.dma_transpose_in_sbuf if len(rows) > 1 else speeds.dma_transpose_from_hbm
    else:
        # Each run that is contiguous on both sides needs a descriptor.
        full, extra = speeds.dma_saturating_bytes, speeds.dma_descriptor_bytes
        run = min(full, *(run_length(tile) * itemsize for tile in tiles))
        rate *= run / (run + extra) * (full + extra) / full
    return Cost(moved.type.size * itemsize / rate, latency=speeds.dma_latency_seconds)


def run_length(tile: Tile) -> int:
    """How many of its elements are contiguous."""
    view, kind = tile.owner, tile.type
    if not isinstance(view, AccessPatternOp):
        return kind.row_elements if kind.space.on_chip else kind.size
    length = 1
    for stride, size in reversed(view.pattern[1:] if kind.space.on_chip else view.pattern):
        if size > 1 and stride != length:
            break
        length *= size
    return length


def scalar_access(op: Instruction, target: Target, cell: Tile) -> Cost:
    """One integer between a sequencer and `cell`."""
    space, speeds = cell.type.space, target.speeds
    busy = cycles(op, target, 1 if space is Space.REGISTER else speeds.access_cycles).busy
    is_near = space.on_chip or space is Space.REGISTER
    return Cost(busy, latency=0 if is_near else speeds.dma_latency_seconds)


def are_contiguous(*tiles: Tile) -> bool:
    """Whether the innermost free dimension of each has no holes."""
    return all(_stride_bytes(tile) == tile.type.dtype.itemsize for tile in tiles)


def has_run_time_offset(tile: Tile) -> bool:
    view = tile.owner
    return isinstance(view, AccessPatternOp) and any(isinstance(i, OpResult) for i in view.indices)


def _stride_bytes(tile: Tile) -> int:
    """The distance between consecutive elements of a partition."""
    view = tile.owner
    free = view.pattern[1:] if isinstance(view, AccessPatternOp) else ()
    strides = [abs(stride) for stride, size in free if size > 1]
    return (strides[-1] if strides else 1) * tile.type.dtype.itemsize
