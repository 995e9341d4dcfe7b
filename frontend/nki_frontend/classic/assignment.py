"""`target[...] = value` and `target += value`.

An instruction whose result is assigned at once is recorded again, with the target as its `dst`.
So classic code gives the same IR as current code, and `+=` of a matmul accumulates in PSUM.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache

from nki_dialect import ops
from nki_dialect.analysis.access import Footprint
from nki_dialect.analysis.dependence import may_overlap
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.diagnostics import KernelTypeError, KernelValueError
from nki_dialect.enums import Comparison, Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.markers import LOOP_REDUCE, mark
from nki_dialect.rulebook import classic
from nki_dialect.tracer.calls import Folded, record_at
from nki_dialect.tracer.recording.annotations import RecordSpan
from nki_dialect.tracer.recording.recorder import active, is_dead
from nki_dialect.tracer.recording.records import Record
from nki_dialect.tracer.recording.reporting import COLLECTED, collecting, excuse_start_partition
from nki_dialect.tracer.recording.sites import current_stack
from nki_dialect.tracer.recording.symbols import IS_TENTATIVE, Abandoned, form_of, settled
from nki_dialect.tracer.recording.traversal import is_confined
from nki_dialect.tracer.values.index_tiles import Mask, OverhangingView, Ramp, whole_box
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.tensor import NkiTensor
from nki_frontend.api import isa as current
from nki_frontend.api.functions import transfers
from nki_frontend.api.functions.operands import is_number
from nki_frontend.api.memory import ndarray as new_tile
from nki_frontend.classic.audit.calls import audited
from nki_frontend.classic.masks import Masked, Selection, copy_selected, cut, in_bounds, select
from nki_frontend.classic.tensor import Part, Tensor, TensorOperators, as_tensor

_COPIES = (ops.DmaCopyOp, ops.TensorCopyOp)
_RECORDS_SEARCHED = 12
_AS_IT_IS = nullcontext()
_SOMEWHERE = -1 << 32


@dataclass(frozen=True)
class LoopReduction:
    """What `loop_reduce` gives: a value that its assignment combines with the target."""

    value: Tensor
    function: Callable[..., Tensor]
    is_first: bool


def assign(target: Tensor, value: object, *, is_temporary: bool = False) -> None:
    if isinstance(value, LoopReduction):
        _reduce_into(target, value)
        return
    place, contents = target.place, target.contents
    if isinstance(value, Tensor):
        if value.contents is contents and _is_same(value.place, place):
            return  # the end of `target[key] += value`
        check_destination(target, value)
        if value.mask is not None:
            target = target[value.mask]
    selection: Selection | None = (
        Selection(whole_box(place.shape))
        if target.mask is None
        else select(target.mask, place.shape)
    )
    shape, source = place.shape, None if is_number(value) else as_tensor(value, "assignment")
    if isinstance(source, Masked) and target.mask is None:
        shape, selection, source = source.shape, source.selection, source.part
    elif source is not None and target.mask is not None and selection is not None:
        if isinstance(source, Masked) and source.shape == shape:
            selection = select(Mask.of([target.mask, mask_of(source)]), shape)
        if selection is None:
            return
        source = Tensor(cut(source.unwrapped(), shape, selection.box))
    if selection is None:
        return
    if isinstance(place, OverhangingView) or not selection.covers(shape):
        place = cut(place, shape, selection.box)
    contents.is_summed_onto = True
    if contents.parts is None:
        contents.parts = {}
    contents.parts[_noted_part(target.place)] = True
    if source is None:
        assert is_number(value)
        contents.zeroing = None
        _fill(place, value, selection)
    elif not selection.terms and _redirected(source, place, is_temporary):
        _drop_zeroing(target, place)
    else:
        contents.zeroing = None
        copy_selected(place, source.unwrapped(), selection.terms)


def check_destination(target: Tensor, value: Tensor) -> None:
    if target.shape == value.shape or target.mask is not None or value.mask is not None:
        return
    if target.size < value.size and not isinstance(value, Masked) and not is_dead():
        message = f"a value of shape {value.shape} does not fit into {target.shape}"
        raise classic.SMALL_DESTINATION.broken(message).at(current_stack())


def _fill(place: NkiTensor, value: float, selection: Selection) -> None:
    if place.partition:
        excuse_start_partition()
    if not selection.terms:
        transfers.assign(in_bounds(place), value)
        return
    current.memset(filled := new_tile(place.shape, place.dtype), value)
    copy_selected(place, filled, selection.terms)


def _is_same(first: NkiTensor, second: NkiTensor) -> bool:
    return first is second or (
        first.layout is second.layout
        and first.storage.is_same(second.storage)
        and _part(first) == _part(second)
        and not (first.is_indirect() or second.is_indirect())
    )


def _is_being_assigned(made: Record) -> bool:
    """Whether this is the assignment in which the call stands, so that nothing keeps its result."""
    assignment = made.site.assignment
    return assignment is not None and assignment == active().sites.at(sys._getframe(1)).users_calls


def _redirected(value: Tensor, place: NkiTensor, is_temporary: bool, **changes: object) -> bool:
    """Whether the instruction that made `value` could be made to write `place` instead."""
    if value.origin is None or type(place) is not NkiTensor or not place.layout.on_chip:
        return False
    (made, op_class, fields), recorder, tile = value.origin, active(), value.place
    if not (is_temporary or _is_being_assigned(made)):
        return False
    is_copy = op_class in _COPIES and fields["src"].dtype is tile.dtype
    rounds_alike = tile.dtype is place.dtype or tile.dtype is float32 or is_copy
    ours, theirs = tile.layout.type, place.layout.type
    if not rounds_alike or (ours.rows, ours.row_elements) != (theirs.rows, theirs.row_elements):
        return False
    items, refused = recorder.nesting.scope.items, (_redirected, made.template, place.layout)
    positions = _own_records(items, made, tile)
    if positions is None or refused in recorder.templates:
        return False
    fields = {**fields, "dst": place, **changes}
    try:
        with _AS_IT_IS if COLLECTED.get() is None else collecting(None):
            record_at(recorder, made.site, op_class, made.label, fields)
    except (KernelTypeError, KernelValueError):
        recorder.templates[refused] = made.template
        return False
    for position in positions:
        del items[position]
    return True


def withdrawn_load(value: Tensor) -> NkiTensor | None:
    """Take back the plain load that made `value`, if nothing can keep it, and give its source."""
    if value.origin is None or value.origin[1] is not ops.DmaCopyOp:
        return None
    (made, _, fields), items = value.origin, active().nesting.scope.items
    source: NkiTensor = fields["src"]
    if not _is_being_assigned(made) or source.is_indirect() or source.shape != value.shape:
        return None
    positions = _own_records(items, made, value.place)
    for position in positions or ():
        del items[position]
    return source if positions else None


def _own_records(items: Sequence[object], made: Record, tile: NkiTensor) -> list[int] | None:
    """Where the instruction and the tile's allocation stand, if nothing else uses the tile."""
    positions: list[int] = []
    for position in range(len(items) - 1, max(-1, len(items) - _RECORDS_SEARCHED), -1):
        if not isinstance(item := items[position], Record):
            return None
        if item.result is tile.storage:
            return [*positions, position] if positions else None
        if item is made:
            positions.append(position)
            continue
        for operand in item.operands:
            if operand.storage is tile.storage:
                return None
    return None


def _drop_zeroing(target: Tensor, place: NkiTensor) -> None:
    """The fill of `nl.zeros` goes if the first instruction on the tile sets all of it."""
    zeroing, target.contents.zeroing = target.contents.zeroing, None
    if zeroing is not None and place.layout.type.nbytes == place.storage.type.nbytes:
        scope, fill = zeroing
        if not is_confined(active().nesting.scope, within=scope):  # which may never run
            scope.items.remove(fill)


def update(target: TensorOperators, function: str, value: object) -> None:
    """`target += value`, and the like."""
    tile = as_tensor(target, function)
    if function == "add" and isinstance(value, Tensor):
        if isinstance(value, Masked) and tile.mask is None:
            if value.selection is None:
                return
            if not value.selection.terms:
                part = cut(tile.place, value.shape, value.selection.box)
                tile, value = Tensor(part, tile.contents), value.part
        if _accumulated(tile, value):
            return
    combined = TensorOperators.FUNCTIONS[function](
        tile, value, dtype=tile.dtype, mask=mask_of(value)
    )
    assign(tile, combined, is_temporary=True)


def mask_of(value: object) -> Mask | None:
    """What a result defines, as a mask on its whole shape."""
    if not isinstance(value, Masked):
        return None
    if value.selection is None:
        return Mask.of(False)
    box, shape, terms = value.selection.box, value.shape, []
    for axis, span in enumerate(box):
        steps = tuple(int(other == axis) for other in range(len(shape)))
        terms.append((Ramp(-span.start, shape, steps), Comparison.GE))
        terms.append((Ramp(-span.stop, shape, steps), Comparison.LT))
    for ramp, comparison in value.selection.terms:
        moved = sum(step * span.start for step, span in zip(ramp.steps, box, strict=True))
        terms.append((Ramp(ramp.start - moved, shape, ramp.steps), comparison))
    return Mask(terms)


def _accumulated(target: Tensor, value: Tensor) -> bool:
    if (
        value.origin is None
        or value.origin[1] is not ops.MatmulOp
        or target.buffer is not Space.PSUM
    ):
        return False
    if target.mask is not None:
        selection = select(target.mask, target.shape)
        if selection is None or not selection.covers(target.shape):
            return False
    adds = Folded([1]) if target.contents.is_summed_onto else None
    if not _redirected(value, target.place, False, accumulate=adds):
        return False
    _drop_zeroing(target, target.place)
    target.contents.is_set = True
    return True


def _part(view: NkiTensor) -> Part:
    return view.partition, view.start, view.layout


def _noted_part(view: NkiTensor) -> Part:
    """One that moves with a span's index is noted only as lying somewhere."""
    partition, start = view.partition, view.start
    if type(partition) is type(start) is int:
        return partition, start, view.layout
    if form_of(partition)[1] or form_of(start)[1]:
        return _SOMEWHERE, 0, view.layout
    return operator.index(partition), operator.index(start), view.layout


@lru_cache(maxsize=4096)
def _footprint(partition: int, start: int, layout: Layout) -> Footprint:
    first = Expr(partition * layout.strides[0] + start)
    pattern = zip(layout.strides, layout.shape, strict=True)
    return Footprint.of_elements(first, pattern, layout.dtype.itemsize)


def _reduce_into(target: Tensor, reduction: LoopReduction) -> None:
    """A target that the kernel never set starts from the first value that reaches it."""
    value, contents, part = reduction.value, target.contents, _part(target.place)
    part = _noted_part(target.place) if contents.is_set else settled(part)
    parts = contents.parts = contents.parts or {}
    contents.is_reduced_into = True
    if IS_TENTATIVE.get() and not contents.is_set and any(p[0] == _SOMEWHERE for p in parts):
        raise Abandoned("it is not known which parts of a reduction's target have been set")
    if reduction.is_first and not parts.get(part):
        parts.pop(part, None)
    if isinstance(value, Masked) and value.selection is None:
        return
    was_assigned = parts.get(part, False)
    assigned = (_footprint(*other) for other, is_assigned in parts.items() if is_assigned)
    overlaps = (may_overlap(_footprint(*part), other, Ranges()) for other in assigned)
    if contents.is_set or part in parts or any(overlaps):
        span = RecordSpan(active())
        value = reduction.function(target, value, dtype=target.dtype, mask=mask_of(value))
        assign(target, value, is_temporary=True)
        span.annotate(mark, LOOP_REDUCE)
    else:
        assign(target, value)
    parts[part] = was_assigned


TensorOperators.FUNCTIONS.update(assign=audited(assign), update=audited(update))
