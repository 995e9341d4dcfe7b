"""What a classic kernel writes, and from which iterations.

    for i in nl.affine_range(4):
        nl.store(out[:, 0:1], ...)      every iteration writes one place

An iteration that first reads the tensor carries a value instead, and the checker's run judges that.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from nki_dialect.enums import Axis
from nki_dialect.rulebook import classic
from nki_dialect.tracer.recording.objections import object_here
from nki_dialect.tracer.recording.records import Loop, Member, Scope
from nki_dialect.tracer.recording.sites import Site
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Abandoned, form_of
from nki_dialect.tracer.values.index_tiles import Ramp
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.tensor import NkiTensor
from nki_frontend.classic.audit.ledger import Ledger, Write
from nki_frontend.classic.audit.operands import ASSIGNMENTS, ApiCall
from nki_frontend.classic.masks import Masked, joined, select
from nki_frontend.classic.tensor import Tensor
from nki_frontend.launch.options import MUTABLE_PARAMETERS

_OVERWRITING = {"assign": "value", "dma_copy": "src", "store": "value"}
"""With the parameter of what each writes."""


def judge(ledger: Ledger, site: Site, call: ApiCall) -> None:
    target = call.tensors.get("target" if call.name in ASSIGNMENTS else "dst")
    scope = ledger.recorder.nesting.scope
    for tensor in call.tensors.values():
        if tensor is not target:
            ledger.readers[tensor.wrapped.storage] = scope
    if target is None:
        return
    place = target.wrapped
    if not place.layout.on_chip:
        ledger.hbm_writes.setdefault(place.storage, site)
        if MUTABLE_PARAMETERS in ledger.recorder.flags:
            ledger.excused_writes.add(place.storage)
    if not _overwrites(call, target):
        return
    reader = ledger.readers.get(place.storage)
    if IS_TENTATIVE.get():
        tile = place.storage.tile if isinstance(place.storage, Member) else place.storage
        moves = bool(form_of(place.partition)[1] or form_of(place.start)[1])
        write = Write(place, site, scope, reader, is_judged=not moves)
        ledger.writes.setdefault((tile, place.layout), []).append(write)
        if moves:
            return
    key = place.storage, place.partition, place.start, place.layout
    earlier, ledger.writers[key] = ledger.writers.get(key), scope
    if earlier is None and (latest := ledger.latest_writes.get(site)):
        earlier = latest[1] if _overlap(latest[0], place) else None
    ledger.latest_writes[site] = place, scope
    loop = None if earlier is None else _loop_between(earlier, scope)
    if loop is None or loop.kind.axis is not Axis.AFFINE:
        return
    if reader is None or loop.iterations[-1] not in reader.path():
        if IS_TENTATIVE.get():
            raise Abandoned("two iterations write the same elements")
        code, position, _ = loop.id.header
        message = (
            f"several iterations of the affine_range at line {code.frame(position).line} "
            f"write the same elements of `{place.storage.variable or 'tile'}`"
        )
        object_here(classic.OUTPUT_DEPENDENCE, message)


def _overwrites(call: ApiCall, target: Tensor) -> bool:
    """Whether it is certain to replace every element of its target."""
    if call.name not in _OVERWRITING or call.given.get("dst_rmw_op"):
        return False
    value = call.given[_OVERWRITING[call.name]]
    if isinstance(value, Tensor):
        if isinstance(value, Masked) or value.contents is target.contents:
            return False
    elif not isinstance(value, int | float):
        return False
    if type(target.wrapped) is not NkiTensor or target.wrapped.is_indirect():
        return False
    if (mask := joined(call.given.get("mask"), target, value)) is None:
        return True
    selection = select(mask, target.shape)
    return selection is not None and selection.covers(target.shape)


def _overlap(first: NkiTensor, second: NkiTensor) -> bool:
    if first.storage is not second.storage or first.layout is not second.layout:
        return False
    rows = second.partition - first.partition
    return abs(rows) < len(first) and _meets_itself(first.layout, abs(second.start - first.start))


@lru_cache(maxsize=256)
def _meets_itself(layout: Layout, shift: int) -> bool:
    free = slice(layout.on_chip, None)
    offsets = Ramp(0, layout.shape[free], layout.strides[free]).values()
    return bool(np.isin(offsets + shift, offsets).any())


def _loop_between(earlier: Scope, later: Scope) -> Loop | None:
    """The loop of which they lie in two iterations."""
    for ours, theirs in zip(earlier.path(), later.path(), strict=False):
        if ours is not theirs:
            loop = ours.part_of
            return loop if isinstance(loop, Loop) and loop is theirs.part_of else None
    return None
