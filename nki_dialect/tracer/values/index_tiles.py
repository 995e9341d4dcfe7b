"""`nl.arange` and `nl.mgrid`: tiles of indices, kept as affine functions and never as arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from nki_dialect.analysis.access import reach
from nki_dialect.diagnostics import KernelTypeError
from nki_dialect.enums import Comparison
from nki_dialect.rulebook import classic
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.recorder import ACTIVE, is_dead
from nki_dialect.tracer.recording.reporting import warn_of
from nki_dialect.tracer.recording.sites import current_stack, error_here
from nki_dialect.tracer.recording.symbols import index
from nki_dialect.tracer.recording.truths import Truth
from nki_dialect.tracer.typing import classes
from nki_dialect.tracer.typing.metaclasses import concrete_tensor_type
from nki_dialect.tracer.values.keys import outside_axis
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.python_tests import Incomparable
from nki_dialect.tracer.values.tensor import GatherView, NkiTensor, TileKey, Wrapper, new_view

Box = Sequence[range]
"""A range of positions for each dimension."""
Sizes = tuple[int, ...]

# Kernels make fresh indices for each operand, but of few forms.
_remembered = lru_cache(maxsize=4096)


@dataclass(slots=True, unsafe_hash=True)
class Ramp:
    """`start + sum(step * position)` over a shape. It is never changed."""

    start: int
    shape: Sizes = ()
    steps: Sizes = ()

    def broadcast(self, shape: tuple[int, ...]) -> Ramp:
        missing = len(shape) - len(self.shape)
        sizes = zip(self.shape[::-1], shape[::-1], strict=False)
        if missing < 0 or any(ours not in (1, theirs) for ours, theirs in sizes):
            raise error_here(f"indices of shape {self.shape} do not broadcast to {shape}")
        steps = [step if size > 1 else 0 for step, size in zip(self.steps, self.shape, strict=True)]
        return Ramp(self.start, shape, (0,) * missing + tuple(steps))

    def within(self, box: Box) -> Ramp:
        moved = sum(step * span.start for step, span in zip(self.steps, box, strict=True))
        return Ramp(self.start + moved, tuple(map(len, box)), self.steps)

    def at(self, position: Sequence[int]) -> Ramp:
        """What is left at an index of the first dimensions."""
        start = self.start + sum(map(operator.mul, self.steps, position))
        return Ramp(start, self.shape[len(position) :], self.steps[len(position) :])

    def extremes(self) -> tuple[int, int]:
        below, above = reach(zip(self.steps, self.shape, strict=True))
        return self.start + below, self.start + above

    def values(self) -> NDArray[np.int64]:
        axes = np.indices(self.shape, sparse=True)
        total = self.start + sum(step * axis for step, axis in zip(self.steps, axes, strict=True))
        return np.asarray(total, np.int64)

    def __add__(self, other: Ramp) -> Ramp:
        return Ramp(
            self.start + other.start, *_sum(self.shape, self.steps, other.shape, other.steps)
        )

    def __mul__(self, factor: int) -> Ramp:
        return Ramp(self.start * factor, self.shape, tuple(step * factor for step in self.steps))


@_remembered
def _sum(shape: Sizes, steps: Sizes, other_shape: Sizes, other_steps: Sizes) -> tuple[Sizes, Sizes]:
    ramps = Ramp(0, shape, steps), Ramp(0, other_shape, other_steps)
    common = common_shape(ramps)
    return common, tuple(map(operator.add, *(ramp.broadcast(common).steps for ramp in ramps)))


def common_shape(ramps: Sequence[Ramp]) -> tuple[int, ...]:
    shapes = [ramp.shape for ramp in ramps]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise error_here(f"indices of shapes {shapes} do not broadcast together") from None


def _ramp(value: object) -> Ramp:
    if isinstance(value, IndexTile):
        return value.ramp
    return Ramp(arguments.offset(value, "what goes with a tile of indices"))


def _comparing(comparison: Comparison) -> Callable[[IndexTile, object], Any]:
    def compare(self: IndexTile, other: object) -> Mask | bool:
        if other is None and comparison in (Comparison.EQ, Comparison.NE):
            return comparison is Comparison.NE
        return Mask([((self - other).ramp, comparison)])

    return compare


class _Indices(TileKey, Incomparable, classes.tile_index, metaclass=concrete_tensor_type):
    __slots__ = ()

    def view_of(self, source: NkiTensor, keys: Sequence[object]) -> NkiTensor:
        return index_by_tiles(source, keys)

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise classic.READ_ONLY_INDICES.broken("indices cannot be assigned to").at(current_stack())

    def __bool__(self) -> bool:
        message = "indices have no truth value: compare them for a mask, or use `is not None`"
        raise error_here(message, kind=KernelTypeError)


class IndexTile(_Indices):
    """Indices that may be added, scaled by an integer and compared."""

    __slots__ = ("_lifted", "ramp")
    __array_ufunc__ = None

    def __init__(self, ramp: Ramp) -> None:
        self.ramp = ramp
        self._lifted: tuple[tuple[object, IndexTile], ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ramp.shape

    def __repr__(self) -> str:
        return f"IndexTile(start={self.ramp.start}, shape={self.shape}, steps={self.ramp.steps})"

    def __getitem__(self, key: Any) -> IndexTile:
        """Add dimensions, as in `nl.arange(128)[:, None]`, or take a slice."""
        for known, lifted in self._lifted:
            if known == key:
                return lifted
        made = self._selected(key)
        if isinstance(key, tuple) and all(item in (None, slice(None)) for item in key):
            self._lifted += ((key, made),)
        return made

    def _selected(self, key: Any) -> IndexTile:
        keys: list[slice | None] = list(key) if isinstance(key, tuple) else [key]
        missing = len(self.shape) - sum(isinstance(item, slice) for item in keys)
        if missing < 0 or not all(item is None or isinstance(item, slice) for item in keys):
            message = f"indices of shape {self.shape} take slices and None, found {key!r}"
            raise error_here(message, kind=KernelTypeError)
        dimensions = zip(self.shape, self.ramp.steps, strict=True)
        start, shape, steps = self.ramp.start, [], []
        for item in [*keys, *[slice(None)] * missing]:
            size, step = (1, 0) if item is None else next(dimensions)
            kept = range(size)[item or slice(None)]
            start += kept.start * step
            shape.append(len(kept))
            steps.append(step * kept.step)
        return IndexTile(Ramp(start, arguments.shape(shape), tuple(steps)))

    def __add__(self, other: object) -> IndexTile:
        ramp = self.ramp
        if isinstance(other, int):
            return IndexTile(Ramp(ramp.start + index(other), ramp.shape, ramp.steps))
        return NotImplemented if isinstance(other, Wrapper) else IndexTile(ramp + _ramp(other))

    def __sub__(self, other: object) -> IndexTile:
        return IndexTile(self.ramp + _ramp(other) * -1)

    def __rsub__(self, other: object) -> IndexTile:
        return -self + other

    def __mul__(self, factor: object) -> IndexTile:
        return IndexTile(self.ramp * arguments.integer(factor, "the factor of a tile of indices"))

    def __floordiv__(self, other: object) -> IndexTile:
        """The quotient is affine if it is the same for all."""
        least, most = self.ramp.extremes()
        if not isinstance(other, int) or other <= 0 or least // other != most // other:
            self.__truediv__(other)
        return self * 0 + least // other

    def __mod__(self, other: object) -> IndexTile:
        return self - self // other * other

    def __truediv__(self, other: object) -> NoReturn:
        raise error_here("indices must be affine, so they cannot be divided", kind=KernelTypeError)

    def __neg__(self) -> IndexTile:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _comparing(Comparison.LT), _comparing(Comparison.LE)
    __gt__, __ge__ = _comparing(Comparison.GT), _comparing(Comparison.GE)
    __eq__, __ne__ = _comparing(Comparison.EQ), _comparing(Comparison.NE)
    __hash__ = object.__hash__


class IndexGrid(_Indices):
    """What `nl.mgrid[...]` gives: a tile of indices for each dimension. It can be unpacked."""

    __slots__ = ("axes",)

    def __init__(self, axes: Sequence[IndexTile]) -> None:
        self.axes = tuple(axes)

    def __iter__(self) -> Iterator[IndexTile]:
        return iter(self.axes)

    def __len__(self) -> int:
        return len(self.axes)

    def __getitem__(self, axis: int) -> IndexTile:
        return self.axes[axis]

    def __getattr__(self, name: str) -> IndexTile:
        """`p` is the partition axis, and `x`, `y`, `z` and `w` are the free axes in their order."""
        names = list("pxyzw"[: len(self.axes)]) if name != "axes" else []
        if name not in names:
            raise AttributeError(f"this grid has the axes {', '.join(names)}, found {name}")
        return self.axes[names.index(name)]


class Mask(Incomparable, classes.mask, metaclass=concrete_tensor_type):
    """A conjunction of comparisons. Each is kept as its left side less its right."""

    __slots__ = ("terms", "truths")
    __array_ufunc__ = None

    def __init__(
        self, terms: Sequence[tuple[Ramp, Comparison]], truths: Sequence[bool] = ()
    ) -> None:
        self.terms = tuple(terms)
        self.truths = tuple(truths)
        """The conditions that are the same for every element."""

    @staticmethod
    def of(value: object) -> Mask:
        if isinstance(value, Mask):
            return value
        if isinstance(value, bool | np.bool_ | Truth):
            return Mask([], [bool(value)])
        if type(value) is int and -2 <= value <= 1:  # what `~` and `&` make of Python's bools
            return Mask([], [bool(value & 1)])
        if isinstance(value, list | tuple):
            parts = [Mask.of(part) for part in value]
            terms = [term for part in parts for term in part.terms]
            return Mask(terms, [truth for part in parts for truth in part.truths])
        message = (
            f"a mask must compare nl.arange or nl.mgrid indices, or be a bool, found {value!r}"
        )
        raise classic.STATIC_MASK.broken(message).at(current_stack())

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise classic.READ_ONLY_INDICES.broken("a mask cannot be assigned to").at(current_stack())

    def __len__(self) -> int:
        return len(self.terms) + len(self.truths)

    def __repr__(self) -> str:
        return f"a mask of {len(self)} predicates"

    def __and__(self, other: object) -> Mask:
        return Mask.of([self, other])

    def __or__(self, other: object) -> NoReturn:
        raise classic.STATIC_MASK.broken("predicates can be joined only by &").at(current_stack())

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Mask:
        if len(self.terms) != 1 or self.truths:
            message = f"only one comparison can be negated, found {len(self)}"
            raise error_here(message, kind=KernelTypeError)
        ((ramp, comparison),) = self.terms
        return Mask([(ramp, comparison.negated)])

    def __bool__(self) -> bool:
        message = "a mask has a value for each element: join masks with &, and pass one as `mask=`"
        if (recorder := ACTIVE.get()) is not None and recorder.is_classic:
            warn_of(classic.MASK_AS_CONDITION, f"{message}; `and` keeps only its right side")
            return True
        raise error_here(message, kind=KernelTypeError)


class OverhangingView(NkiTensor):
    """A view with indices out of bounds. It serves only under a mask that leaves those out."""

    __slots__ = ("extents", "indices")

    indices: Sequence[Ramp]
    extents: tuple[int, ...]

    @staticmethod
    def of(view: NkiTensor, indices: Sequence[Ramp], extents: tuple[int, ...]) -> OverhangingView:
        made = object.__new__(OverhangingView)
        made.storage, made.layout, made.shifts = view.storage, view.layout, view.shifts
        made.partition, made.start = view.partition, view.start
        made.indices, made.extents = indices, extents
        return made

    def overhang(self, box: Box) -> str | None:
        """What is wrong with the part of the view in `box`, if anything."""
        return _overhang([ramp.within(box) for ramp in self.indices], self.extents)

    def __repr__(self) -> str:
        return f"a view that is out of bounds, {self.layout.type.describe()}"

    def _derive(self, *_: object) -> NoReturn:
        raise error_here(f"{self!r}, cannot be viewed further")


def whole_box(shape: Sequence[int]) -> Box:
    return [range(size) for size in shape]


def _overhang(indices: Sequence[Ramp], extents: Sequence[int]) -> str | None:
    for axis, (ramp, extent) in enumerate(zip(indices, extents, strict=True)):
        low, high = ramp.extremes()
        if low < 0 or high >= extent:
            return outside_axis(axis, extent, f"{low} to {high}" if low < high else str(low))
    return None


class _Indexing(NamedTuple):
    """What follows from the forms of the indices, wherever they start."""

    layout: Layout
    ramps: Sequence[Ramp]
    starts: Sequence[range]
    """Where each index may start to stay in bounds."""


def index_by_tiles(source: NkiTensor, keys: Sequence[object]) -> NkiTensor:
    """`source[keys]`, where each key is a tile of indices or an integer."""
    starts: list[int] = []
    forms: list[Sizes] = []
    for key in keys:
        if type(key) is IndexTile:
            ramp = key.ramp
        elif type(key) is IndexGrid:
            axes = [axis for k in keys for axis in (k.axes if type(k) is IndexGrid else (k,))]
            return index_by_tiles(source, axes)
        else:
            ramp = _ramp(key)
        starts.append(ramp.start)
        forms += ramp.shape, ramp.steps
    whole = source.layout
    if type(source) is not NkiTensor:
        if isinstance(source, GatherView):
            raise error_here(f"{source!r}, cannot be indexed by tiles of indices")
        source = source._with(whole)  # a view that is out of bounds raises its own error
    if len(starts) != len(whole.shape):
        raise error_here(f"expected {source.ndim} indices for {source!r}, found {len(starts)}")
    layout, ramps, allowed = _indexing(whole, *forms)
    partition = source.partition + starts[0] if whole.on_chip else source.partition
    start, is_in_bounds = source.start, True
    for axis, first in enumerate(starts):
        start += first * whole.free_strides[axis]
        is_in_bounds = is_in_bounds and allowed[axis].start <= first < allowed[axis].stop
    view = new_view(source.storage, layout, partition, start, source.shifts)
    if is_in_bounds or is_dead():
        return view
    moved = [Ramp(first, ramp.shape, ramp.steps) for first, ramp in zip(starts, ramps, strict=True)]
    return OverhangingView.of(view, moved, source.shape)


@_remembered
def _indexing(source: Layout, *forms: Sizes) -> _Indexing:
    """`forms` has the shape and then the steps of each index."""
    ramps = [Ramp(0, *form) for form in zip(forms[::2], forms[1::2], strict=True)]
    shape, on_chip = common_shape(ramps), source.on_chip
    ramps = [ramp.broadcast(shape) for ramp in ramps]
    if on_chip:
        ramps = _with_partition_axis(ramps)
        shape = ramps[0].shape

    flat = Ramp(0, shape, (0,) * len(shape))
    for ramp, stride in zip(ramps[on_chip:], source.strides[on_chip:], strict=True):
        flat += ramp * stride
    strides = (source.strides[0], *flat.steps[1:]) if on_chip else flat.steps
    reaches = zip((ramp.extremes() for ramp in ramps), source.shape, strict=True)
    starts = [range(-below, extent - above) for (below, above), extent in reaches]
    return _Indexing(source.with_dimensions(shape, strides), ramps, starts)


def _with_partition_axis(ramps: Sequence[Ramp]) -> list[Ramp]:
    """A tile's view has a first dimension that steps through partitions, and a free one."""
    rows, *free = ramps
    if not any(rows.steps) and rows.shape[0] > 1:
        ramps = [Ramp(r.start, (1, *r.shape), (0, *r.steps)) for r in ramps]
    elif len(rows.shape) == 1:
        ramps = [Ramp(r.start, (*r.shape, 1), (*r.steps, 0)) for r in ramps]
    rows, *free = ramps
    consecutive = rows.steps[0] == min(1, rows.shape[0] - 1) and not any(rows.steps[1:])
    if not consecutive or any(ramp.steps[0] for ramp in free):
        raise error_here(
            "the first dimension of a tile's indices must step through consecutive partitions, "
            f"and do nothing else, found the steps {[ramp.steps for ramp in ramps]}"
        )
    return list(ramps)


def arange(start: int, stop: int | None = None, step: int = 1) -> IndexTile:
    """The indices of a `range`, for indexing a tensor or for making a mask."""
    if stop is None and type(start) is type(step) is int:
        return _arange(0, start, step)
    bounds = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (arguments.offset(bound, "a bound of nl.arange") for bound in bounds)
    if type(first) is int or end <= first:
        return _arange(*map(operator.index, (first, end, stride)))
    return _arange(0, operator.index(end - first), operator.index(stride)) + first


@_remembered
def _arange(first: int, end: int, stride: int) -> IndexTile:
    count = len(range(first, end, stride)) if stride else 0
    if not count:
        raise error_here(f"expected at least one index, found range({first}, {end}, {stride})")
    return IndexTile(Ramp(first, (count,), (stride,)))


class GridMaker:
    """`nl.mgrid[0:128, 0:512]` gives the indices of both dimensions, shaped to broadcast."""

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        """An `IndexGrid` for a tuple, and else an `IndexTile`."""
        spans = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(span, slice) and span.stop is not None for span in spans):
            raise error_here(
                f"nl.mgrid takes slices with an end, found {key!r}", kind=KernelTypeError
            )
        ramps = []
        for axis, span in enumerate(spans):
            line = arange(
                0 if span.start is None else span.start,
                span.stop,
                1 if span.step is None else span.step,
            )
            ramps.append(line[(slice(None), *[None] * (len(spans) - 1 - axis))].ramp)
        shape = common_shape(ramps)
        axes = [IndexTile(ramp.broadcast(shape)) for ramp in ramps]
        return IndexGrid(axes) if isinstance(key, tuple) else axes[0]
