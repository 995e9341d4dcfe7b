"""What an instruction takes beside its engine: ports, descriptor generators and HBM traffic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.traversal import root_of
from nki_dialect.chip.targets import Target
from nki_dialect.enums import HBM, DescriptorMode, Engine, Space
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ops import ConstantOp, MatmulOp, TransposeOp, costs
from nki_dialect.ops.cores import CoreBarrierOp
from nki_dialect.ops.dma import DmaCopyOp, DmaGatherOp, DmaScatterOp, DmaTransposeOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.shuffles import StreamShuffleOp
from nki_interpreter.timing.nodes import Port, PortReservation, TimedStep, ticks


class Descriptors:
    """Who makes the descriptors of a kernel's transfers.

    Where the kernel leaves it open, this follows published profiles. GpSimd serves the arguments
    and results. From trn2 on, other tensors in HBM get a hardware generator for their loads, and
    the second one for their stores.
    """

    def __init__(self, function: FuncOp, target: Target) -> None:
        self._target = target
        results = function.get_return_op()
        self._outer = {*function.args, *map(root_of, results.operands if results else ())}
        self._is_static = {
            True: is_disabled(function, Optimization.ARGUMENT_DESCRIPTORS),
            False: is_disabled(function, Optimization.DESCRIPTOR_GENERATION),
        }

    def claims(self, op: Instruction, operands: Sequence[Access]) -> list[PortReservation]:
        if isinstance(op, ConstantOp):  # it comes with the program
            return []
        speeds, is_outer = self._target.speeds, any(a.root in self._outer for a in operands)
        asked = op.dge_mode if isinstance(op, DmaCopyOp | DmaTransposeOp) else None
        is_open = asked in (None, DescriptorMode.unknown)
        mode = self._default(op, is_outer) if is_open else asked
        if mode is DescriptorMode.swdge:
            return [PortReservation(Port.GPSIMD, ticks(speeds.software_descriptor_seconds))]
        if mode is DescriptorMode.none:
            return []
        stores = any(a.view.space in HBM and Use.WRITE in a.use for a in operands)
        is_asked = isinstance(op, DmaCopyOp) and op.engine is Engine.scalar
        by_scalar = is_asked or (is_open and stores and not is_outer)
        port = Port.SCALAR_GENERATOR if by_scalar else Port.SYNC_GENERATOR
        return [PortReservation(port, ticks(speeds.hardware_descriptor_seconds))]

    def _default(self, op: Instruction, is_outer: bool) -> DescriptorMode:
        if isinstance(op, DmaGatherOp | DmaScatterOp):
            return DescriptorMode.swdge
        is_dynamic = any(costs.has_run_time_offset(use.value) for use in op.tensors())
        if self._is_static[is_outer] and not is_dynamic:
            return DescriptorMode.none
        if self._target.has_hardware_descriptors and not is_outer:
            return DescriptorMode.hwdge
        return DescriptorMode.swdge if is_outer or is_dynamic else DescriptorMode.none


def descriptor_latency(claims: Sequence[PortReservation]) -> int:
    """Bytes move while a generator works, but wait until GpSimd has made all the descriptors."""
    return sum(claim.ticks for claim in claims if claim.port is Port.GPSIMD)


def port_claims(
    engine: Engine, busy: int, operands: Sequence[Access], target: Target
) -> list[PortReservation]:
    """The ports that an instruction of a compute engine holds while it runs."""
    spaces, ports = {operand.view.space for operand in operands}, []
    shares_ports = target.speeds.engines_share_ports
    if engine is Engine.gpsimd:
        ports += [Port.GPSIMD, Port.SBUF] if Space.SBUF in spaces else [Port.GPSIMD]
    if engine is Engine.vector and Space.SBUF in spaces:
        # Where the two have a port each, a fast mode borrows that of GpSimd.
        is_fast = all(operand.view.dtype in costs.HALF_FLOATS for operand in operands)
        ports += [Port.SBUF] if shares_ports or (is_fast and Space.PSUM not in spaces) else []
    if engine in (Engine.vector, Engine.scalar) and Space.PSUM in spaces:
        ports.append(Port.PSUM if shares_ports else Port.PSUM_BANK)
    return [PortReservation(port, busy) for port in ports]


def drop_uncontended(steps: Sequence[TimedStep]) -> None:
    """A port that only one compute engine uses never holds it up."""
    users: dict[Port, set[Engine]] = defaultdict(set)
    for step in steps:
        for claim in step.claims:
            users[claim.port].add(step.engine)
    for step in steps:
        if step.claims and step.engine is not Engine.dma:
            step.claims[:] = [claim for claim in step.claims if len(users[claim.port]) > 1]


def hbm_traffic(op: Instruction, operands: Sequence[Access]) -> tuple[int, int]:
    """The bytes that one execution reads from HBM, and those that it writes."""
    if isinstance(op, CoreBarrierOp):
        return 0, 0  # its operand only says what it guards
    read = written = 0
    for operand in operands:
        view = operand.view
        if view.space not in HBM:
            continue
        # A table gives or takes only as many elements as the tile has.
        tile = op.dst if isinstance(op, DmaGatherOp) else None
        tile = op.src if isinstance(op, DmaScatterOp) else tile
        is_table = tile is not None and operand.field != "rows"
        nbytes = tile.type.size * view.dtype.itemsize if tile and is_table else view.nbytes
        adds = isinstance(op, DmaGatherOp | DmaScatterOp) and op.adds
        written += nbytes if Use.WRITE in operand.use else 0
        read += nbytes if adds or Use.WRITE not in operand.use else 0
    return read, written


def peak_ticks(op: Instruction, engine: Engine, busy: int, target: Target) -> int:
    """What the products of an instruction would take with the whole array at its peak rate."""
    if engine is not Engine.tensor or isinstance(op, TransposeOp | StreamShuffleOp):
        return 0
    if not isinstance(op, MatmulOp):
        return busy
    if op.is_transpose:
        return 0
    passes = costs.array_passes(target, op.moving, is_transpose=False)
    cycles = passes * op.dst.type.size * op.moving.type.rows / target.partitions**2
    return ticks(cycles / target.speeds.tensor_hertz)
