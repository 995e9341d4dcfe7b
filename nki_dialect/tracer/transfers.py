"""Records a DMA of which one side has a run-time offset."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext

from nki_dialect.enums import DescriptorMode, Engine, OutOfBoundsMode
from nki_dialect.ops import DmaCopyOp, DmaGatherOp, DmaScatterOp
from nki_dialect.ops.rules import require
from nki_dialect.tracer import scopes
from nki_dialect.tracer.calls import record_at, with_scalar_shifts
from nki_dialect.tracer.recorder import active
from nki_dialect.tracer.sites import locating
from nki_dialect.tracer.tensor import GatherView, NkiTensor, Shift


def record_indirect_transfer(
    name: str | None, dst: object, src: object, options: Mapping[str, object]
) -> None:
    """Record a call of the API function that calls this one."""
    recorder = active()
    site = recorder.arrive(2)
    fields = {"dst": dst, "src": src, **options}
    with locating("dma_copy"):
        skips = DmaCopyOp.oob_mode.accept(options["oob_mode"]) is OutOfBoundsMode.skip
        op_class = _choose_op(fields)

    shifts: list[Shift] = []
    for side in ("dst", "src"):
        if isinstance(view := fields[side], NkiTensor) and view.shifts:
            fields[side] = view = with_scalar_shifts(recorder, site, view)
            shifts += view.shifts
    with scopes.in_bounds(site, shifts) if skips and shifts else nullcontext():
        record_at(recorder, site, op_class, name, fields)


def _choose_op(fields: dict[str, object]) -> type[DmaCopyOp | DmaGatherOp | DmaScatterOp]:
    """The op for the transfer, with `fields` changed to suit it."""
    for side, op_class in (("src", DmaGatherOp), ("dst", DmaScatterOp)):
        if isinstance(view := fields[side], GatherView):
            mode = DmaCopyOp.dge_mode.accept(fields.pop("dge_mode"))
            require(
                mode in (DescriptorMode.unknown, DescriptorMode.swdge),
                f"a `vector_offset` needs `dge_mode` swdge, found {mode.name}",
            )
            engine = DmaCopyOp.engine.accept(fields.pop("engine"))
            require(engine is Engine.unknown, "`engine` needs `dge_mode` hwdge")
            fields[side], fields["rows"] = view.table(), view.rows
            return op_class
    return DmaCopyOp
