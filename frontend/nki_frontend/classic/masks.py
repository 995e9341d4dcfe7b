"""`mask=` on instructions.

What the comparisons along single axes select is a box, to which the operands are cut, as on the
chip. The other comparisons stay predicates, under which the result is later assigned.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nki_dialect.enums import Comparison, Space
from nki_dialect.ir.dtypes import DType, bool_
from nki_dialect.rulebook import classic
from nki_dialect.tracer.recording.masked_copies import part_of, selected_by
from nki_dialect.tracer.recording.reporting import excuse_start_partition
from nki_dialect.tracer.recording.scopes import forgotten
from nki_dialect.tracer.recording.sites import current_stack, error_here
from nki_dialect.tracer.recording.truths import is_true
from nki_dialect.tracer.values.index_tiles import (
    Box,
    IndexTile,
    Mask,
    OverhangingView,
    Ramp,
    whole_box,
)
from nki_dialect.tracer.values.tensor import GatherView, NkiTensor, Wrapper
from nki_frontend.api import isa as current
from nki_frontend.api.functions import broadcasting, transfers
from nki_frontend.api.functions.operands import in_sbuf
from nki_frontend.api.memory import ndarray as new_tile
from nki_frontend.classic.indexing import OverhangingGather
from nki_frontend.classic.tensor import Contents, Tensor, as_tensor, result

Shape: TypeAlias = tuple[int, ...]
Terms: TypeAlias = Sequence[tuple[Ramp, Comparison]]


class Selection(NamedTuple):
    box: Box
    terms: Terms = ()
    """What further predicates say of the box."""

    def transposed(self) -> Selection:
        return Selection(self.box[::-1], flipped(self.terms))

    def covers(self, shape: Shape) -> bool:
        return not self.terms and tuple(map(len, self.box)) == shape

    def boxes(self) -> Iterator[Box]:
        """Boxes that hold the selected elements and no others."""
        if not self.terms:
            yield self.box
            return
        for part in _boxes_of(selected_by(self.terms)):
            yield [span[cut] for span, cut in zip(self.box, part, strict=True)]


def flipped(terms: Terms) -> Terms:
    """The same comparisons, of the transpose."""
    return [(Ramp(ramp.start, ramp.shape[::-1], ramp.steps[::-1]), how) for ramp, how in terms]


def _boxes_of(selected: NDArray[np.bool_]) -> Iterator[tuple[slice, ...]]:
    """Neighbours along the first axis that select alike share their boxes."""
    if not selected.ndim:
        yield from [()] * bool(selected)
        return
    rows = selected.reshape(len(selected), -1)
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
    for start, end in itertools.pairwise([0, *changes.tolist(), len(rows)]):
        for rest in _boxes_of(selected[start]):
            yield slice(start, end), *rest


def aligned(ramp: Ramp, shape: Shape) -> Ramp:
    """The ramp over `shape`. Partitions stay first, and an axis without a step fits any size."""
    axes = list(zip(ramp.shape, ramp.steps, strict=True))
    while len(axes) > len(shape) and (
        idle := [n for n, (size, step) in enumerate(axes) if size == 1 or not step]
    ):
        del axes[idle[-1]]
    if 0 < len(axes) < len(shape):
        axes[1:1] = [(1, 0)] * (len(shape) - len(axes))
    sizes = tuple(size if step else 1 for size, step in axes)
    return Ramp(ramp.start, sizes, tuple(step for _, step in axes)).broadcast(shape)


def select(mask: Mask, shape: Shape) -> Selection | None:
    """None if it selects nothing."""
    if not all(mask.truths):
        return None
    box, left = list(whole_box(shape)), []
    for given, comparison in mask.terms:
        ramp = aligned(given, shape)
        axes = [axis for axis, step in enumerate(ramp.steps) if step]
        if len(axes) == 1 and comparison is not Comparison.NE:
            if all(map(comparison.holds, ramp.extremes())):
                continue
            span = box[axes[0]]
            values = ramp.start + ramp.steps[axes[0]] * np.arange(span.start, span.stop)
            kept = np.flatnonzero(comparison.function(values, 0))
            if not kept.size:
                return None
            box[axes[0]] = span[kept[0] : kept[-1] + 1]
        else:
            left.append((ramp, comparison))
    terms = []
    for ramp, comparison in ((ramp.within(box), comparison) for ramp, comparison in left):
        low, high = ramp.extremes()
        outcomes = {comparison.holds(value) for value in (low, high, min(max(0, low), high))}
        if True not in outcomes:
            return None
        if False in outcomes:
            terms.append((ramp, comparison))
    return Selection(box, terms)


def joined(mask: object, *operands: object) -> Mask | None:
    """A `mask=` argument together with the masks of operands written `tile[predicate]`."""
    masks = (mask, *(operand.mask for operand in operands if isinstance(operand, Tensor)))
    given = [part for part in masks if part is not None]
    return Mask.of(given) if given else None


def box_under(mask: object, tile: Tensor) -> Box:
    """The box to which `compute` will cut the tile."""
    given = joined(mask, tile)
    selection = None if given is None else select(given, tile.shape)
    return selection.box if selection else whole_box(tile.shape)


def cut(view: NkiTensor, shape: Shape, box: Box) -> NkiTensor:
    """The part of an operand that pairs with `box` of `shape`."""
    if box[0].start:
        excuse_start_partition()
    if view.shape != shape and view.size == math.prod(shape) and type(view) is NkiTensor:
        view = view.reshape(shape)
    if view.shape == shape:
        spans = list(box)
    else:
        wanted = zip(
            view.shape,
            (box[0], *box[len(box) - view.ndim + 1 :]),
            (shape[0], *shape[len(shape) - view.ndim + 1 :]),
            strict=False,
        )
        spans = [span if size == whole else range(size) for size, span, whole in wanted]
        spans += map(range, view.shape[len(spans) :])
    if isinstance(view, GatherView):
        rows = part_of(view.rows, [spans[0], *whole_box(view.rows.shape[1:])])
        if isinstance(view, OverhangingGather) and (problem := view.row.overhang(spans)):
            raise classic.IN_BOUNDS.broken(problem).at(current_stack())
        part = part_of(view, [range(len(spans[0])), *spans[1:]])
        return GatherView.of(view, part.layout, part.start, rows, view.row_stride, view.row_count)
    if isinstance(view, OverhangingView) and view.overhang(spans):
        indices = [ramp.within(spans) for ramp in view.indices]
        return OverhangingView.of(part_of(view, spans), indices, view.extents)
    return part_of(view, spans)


def in_bounds(view: NkiTensor) -> NkiTensor:
    if type(view) is NkiTensor:
        return view
    if isinstance(view, OverhangingGather):
        in_bounds(view.row)
    if isinstance(view, OverhangingView):
        raise classic.IN_BOUNDS.broken(str(view.overhang(whole_box(view.shape)))).at(
            current_stack()
        )
    return view


def copy_selected(dst: NkiTensor, src: NkiTensor, terms: Terms, name: str | None = None) -> None:
    if not terms:
        transfers.assign(in_bounds(dst), in_bounds(src))
    elif dst.buffer.on_chip and src.buffer.on_chip:
        current.tensor_copy(dst, src, name=name, mask=Mask(terms))
    else:
        src = in_sbuf(src) if src.buffer is Space.PSUM else src
        current.dma_copy(dst, src, name=name, mask=Mask(terms))


def filled(
    source: NkiTensor | float, terms: Terms, value: float, dtype: DType | None = None
) -> NkiTensor:
    """A new tile with the selected elements of `source`, and with `value` in place of the rest."""
    shape = terms[0][0].shape
    if not isinstance(source, NkiTensor):
        current.memset(column := new_tile((shape[0], 1), dtype), source)
        source = column
    tile = new_tile(shape, dtype or source.dtype)
    current.memset(tile, _representable(value, tile.dtype))
    if source.shape != shape:
        source = broadcasting.stretched(source, shape).reshape(shape)
    copy_selected(tile, source, terms)
    return tile


def readable(part: NkiTensor, terms: Terms) -> NkiTensor:
    """The view itself, or if it is out of bounds, a tile with its selected elements."""
    if not terms or not isinstance(part, OverhangingView):
        return in_bounds(part)
    copy_selected(tile := new_tile(part.shape, part.dtype), part, terms)
    return tile


class Masked(Tensor):
    """A result of which only `selection` is defined. `part` holds the selection's box."""

    __slots__ = ("_is_whole", "_shape", "part", "selection")

    def __init__(self, part: Tensor, shape: Shape, selection: Selection | None) -> None:
        super().__init__(part.place, Contents(is_set=True, is_summed_onto=True))
        self.part, self._shape, self.selection = part, shape, selection
        self._is_whole = part.shape == shape

    @property
    def shape(self) -> Shape:
        return self._shape

    @staticmethod
    def within(whole: NkiTensor, selection: Selection | None) -> Masked:
        """A result that already lies in a tile of its whole shape."""
        part = part_of(whole, selection.box) if selection else whole
        masked = Masked(Tensor(part), whole.shape, selection)
        masked._view, masked._is_whole = whole, True
        return masked

    @property
    def place(self) -> NkiTensor:
        """The whole tile, which is made only if it is used and not just assigned."""
        if not self._is_whole and self.selection is not None:
            self._view, self._is_whole = new_tile(self._shape, self.dtype, self.buffer), True
            current.tensor_copy(part_of(self._view, self.selection.box), self.part.place)
        return self._view


class Extent(Enum):
    """How the result's shape follows from that of the operands."""

    ELEMENTS = auto()
    ROWS = auto()
    """Each partition gives a row that depends on all its elements."""
    TRANSPOSED = auto()
    RUNNING = auto()
    """One for each element, but it or a second result depends on the whole row."""


class Reduction(NamedTuple):
    """The extent of a result that has lost these axes, or all the free ones."""

    axis: int | Sequence[int] | None

    def of(self, shape: Shape, box: Box, rank: int) -> tuple[Shape, Selection]:
        """The shape of a result of so many dimensions, and what `box` leaves of it."""
        given = range(1, len(shape)) if self.axis is None else np.atleast_1d(self.axis)
        reduced, single = {axis % len(shape) for axis in given}, (1, range(1))
        kept = [
            single if axis in reduced else dimension
            for axis, dimension in enumerate(zip(shape, box, strict=True))
            if axis not in reduced or axis == 0 or rank == len(shape)
        ]
        sizes, spans = zip(*kept, *[single] * (rank - len(kept)), strict=True)
        return sizes, Selection(list(spans))


def compute(
    function: Callable[..., NkiTensor],
    *operands: object,
    mask: object = None,
    extent: Extent | Reduction = Extent.ELEMENTS,
    identity: float | None = None,
    skipping: Callable[..., NkiTensor] | None = None,
) -> Tensor:
    """Call `function` on the operands' views.

    Under a mask that selects no box, `identity` stands for the elements of the first operand that
    it leaves out. Or else `skipping` is called, with the mask's terms before the views.
    """
    views: list[Any] = []
    for operand in operands:
        if isinstance(operand, Wrapper | IndexTile):
            tensor = as_tensor(operand, "an operand")
            if tensor.mask is not None:
                mask = tensor.mask if mask is None else [mask, tensor.mask]
            operand = tensor.unwrapped()
        views.append(operand)
    if mask is None or is_true(mask):
        for view in views:
            if isinstance(view, NkiTensor):
                in_bounds(view)
        return result(function(*views))
    return _under_mask(function, views, Mask.of(mask), extent, identity, skipping)


def _under_mask(
    function: Callable[..., NkiTensor],
    views: list[Any],
    mask: Mask,
    extent: Extent | Reduction,
    identity: float | None,
    skipping: Callable[..., NkiTensor] | None,
) -> Tensor:
    tiles = [view for view in views if isinstance(view, NkiTensor)]
    broadcasts = extent in (Extent.ELEMENTS, Extent.RUNNING)
    shape = broadcasting.common_shape("mask", *tiles) if broadcasts else tiles[0].shape
    selection = select(mask, shape)
    if selection is None:
        return skipped(function, views)
    terms = selection.terms
    is_mixing = bool(terms) and extent not in (Extent.ELEMENTS, Extent.TRANSPOSED)
    if is_mixing and identity is None and skipping is None:
        raise error_here("the mask of this instruction must select a box of elements")

    parts = list(views)
    for position, view in enumerate(views):
        if isinstance(view, NkiTensor):
            part = cut(view, shape, selection.box)
            if is_mixing and identity is not None and not position:
                parts[position] = filled(part, terms, identity)
            else:
                parts[position] = readable(part, terms)
    made = result(skipping(terms, *parts) if is_mixing and skipping else function(*parts))
    if extent is Extent.TRANSPOSED:
        shape, selection = shape[::-1], selection.transposed()
    elif extent is Extent.ROWS:
        shape, selection = (
            (shape[0], *made.shape[1:]),
            Selection([selection.box[0], *whole_box(made.shape[1:])]),
        )
    elif isinstance(extent, Reduction):
        shape, selection = extent.of(shape, selection.box, made.ndim)
    return made if made.shape == shape and not selection.terms else Masked(made, shape, selection)


def _representable(identity: float, dtype: DType) -> float:
    if not dtype.is_integer or math.isfinite(identity):
        return identity
    if dtype is bool_:
        return int(identity > 0)
    limits = np.iinfo(dtype.name)
    return limits.max if identity > 0 else limits.min


def skipped(function: Callable[..., NkiTensor], views: Sequence[Any]) -> Masked:
    """The undefined result of a call that does not run. The call is traced, and then forgotten."""
    plain = [part_of(v, whole_box(v.shape)) if isinstance(v, OverhangingView) else v for v in views]
    with forgotten():
        kind = function(*plain)
    return Masked(Tensor(new_tile(kind.shape, kind.dtype, kind.buffer)), kind.shape, None)
