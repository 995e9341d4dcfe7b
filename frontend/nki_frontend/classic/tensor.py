"""What a classic kernel handles: tiles that are values, and can be assigned to."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np

from nki_dialect.diagnostics import KernelAssertionError, KernelTypeError
from nki_dialect.enums import Space
from nki_dialect.ir import dtypes
from nki_dialect.ir.dtypes import DType
from nki_dialect.ops.fields import describe
from nki_dialect.ops.instruction import Instruction
from nki_dialect.rulebook import classic
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.objections import object_here
from nki_dialect.tracer.recording.recorder import active
from nki_dialect.tracer.recording.records import Record, Scope, Storage
from nki_dialect.tracer.recording.reporting import COLLECTED
from nki_dialect.tracer.recording.sites import Site, current_stack, error_here
from nki_dialect.tracer.recording.truths import Truth
from nki_dialect.tracer.skipping.state import Stateful
from nki_dialect.tracer.typing import classes
from nki_dialect.tracer.typing.metaclasses import concrete_tensor_type
from nki_dialect.tracer.values.debug_values import Peekable
from nki_dialect.tracer.values.index_tiles import IndexTile, Mask
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.python_tests import check_truth_test, hash_of_tensor, rows_of
from nki_dialect.tracer.values.tensor import NkiTensor, Wrapper
from nki_frontend.api.functions import broadcasting, transfers
from nki_frontend.api.memory import ndarray as new_tensor
from nki_frontend.classic.audit.source import is_testing_an_if
from nki_frontend.classic.indexing import Offset, indexed

Part: TypeAlias = tuple[int, int, Layout]
"""The first partition, the start and the layout of a view."""


@dataclass(slots=True)
class Contents:
    """What has been written to one tensor, which all its views share."""

    is_set: bool = False
    """Whether it got values when it was made, or as an instruction's `dst`."""
    parts: dict[Part, bool] | None = None
    """Those that were assigned to, and whether by anything but `loop_reduce`."""
    is_summed_onto: bool = False
    """Whether a `+=` must add even to what no matmul wrote."""
    zeroing: tuple[Scope, Record] | None = None
    """The fill of a PSUM tile that nothing has looked at yet."""
    is_declared: bool = False
    """Whether the kernel chose its memory, as it does not for an instruction's result."""
    made_at: Site | None = None
    """The kernel's call that gave it. Only a check notes that."""
    is_reduced_into: bool = False
    """Only `loop_reduce` asks whether it is set, and which parts are."""


def _binary(name: str, *, reflected: bool = False) -> Callable[[TensorOperators, object], Any]:
    def apply(self: TensorOperators, other: object) -> Any:
        return TensorOperators.FUNCTIONS[name](*((other, self) if reflected else (self, other)))

    return apply


def _in_place(name: str) -> Callable[[TensorOperators, object], Any]:
    def apply(self: TensorOperators, other: object) -> Any:
        TensorOperators.FUNCTIONS["update"](self, name, other)
        return self

    return apply


class TensorOperators(Wrapper, classes.tensor, metaclass=concrete_tensor_type):
    """The operators of classic tensors. Each is the `nki.language` function of its meaning."""

    __slots__ = ()

    FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    """These record instructions, so the modules that define them fill it in."""

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def storages(self) -> list[Storage]:
        """The memory that it is a view of."""
        return []

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def buffer(self) -> Space:
        raise NotImplementedError

    def __bool__(self) -> bool:
        """Kernels test optional arguments with `if tensor:`."""
        if self.buffer.on_chip:
            message = "a tile has no truth value while the kernel is traced: use nl.where or a mask"
            raise classic.TILE_AS_CONDITION.broken(message).at(current_stack())
        if (view := self.wrapped) is not None:
            check_truth_test(self, view.storage, view.layout, sys._getframe(1))
        if COLLECTED.get() is not None and is_testing_an_if(sys._getframe(1)):
            object_here(classic.TENSOR_AS_CONDITION, "a tensor has no truth value")
        return True

    def __floordiv__(self, other: object) -> NoReturn:
        raise error_here("`//` cannot be applied to a tile: use nl.floor", kind=KernelTypeError)

    def assert_shape(self, shape: Sequence[int]) -> Self:
        if self.shape != tuple(shape):
            message = f"expected the shape {tuple(shape)}, found {self.shape}"
            raise error_here(message, kind=KernelAssertionError)
        return self

    def astype(self, dtype: object) -> Any:
        return self.FUNCTIONS["copy"](self, dtype=dtype)

    def as_tile(self) -> Self:
        """The vendor's views become tiles by this. Ours need no such step."""
        return self

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Any:
        name = {"absolute": "abs", "remainder": "mod"}.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or name not in self.FUNCTIONS:
            raise error_here(
                f"np.{ufunc.__name__} cannot be applied to a tile", kind=KernelTypeError
            )
        return self.FUNCTIONS[name](*inputs, **options)

    def __neg__(self) -> Any:
        return self.FUNCTIONS["negative"](self)

    def __abs__(self) -> Any:
        return self.FUNCTIONS["abs"](self)

    def __invert__(self) -> Any:
        return self.FUNCTIONS["invert"](self)

    def __add__(self, other: object) -> Any:
        if isinstance(other, IndexTile) and self.dtype.is_integer and self.size == len(self):
            return Offset(self.unwrapped(), other.ramp)
        return self.FUNCTIONS["add"](self, other)

    __radd__, __iadd__ = __add__, _in_place("add")
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __mul__ = __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __isub__, __imul__, __itruediv__ = map(_in_place, ("subtract", "multiply", "divide"))
    __mod__, __pow__, __matmul__ = _binary("mod"), _binary("power"), _binary("matmul")
    __rmod__, __rpow__ = _binary("mod", reflected=True), _binary("power", reflected=True)
    __imod__, __ipow__ = map(_in_place, ("mod", "power"))
    __and__ = __rand__ = _binary("bitwise_and")
    __or__ = __ror__ = _binary("bitwise_or")
    __xor__ = __rxor__ = _binary("bitwise_xor")
    __lshift__, __rshift__ = _binary("left_shift"), _binary("right_shift")
    __rlshift__ = _binary("left_shift", reflected=True)
    __rrshift__ = _binary("right_shift", reflected=True)
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__ = map(_in_place, ("left_shift", "right_shift"))
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")

    def __eq__(self, other: object) -> Any:
        return other is not None and self.FUNCTIONS["equal"](self, other)

    def __ne__(self, other: object) -> Any:
        return other is None or self.FUNCTIONS["not_equal"](self, other)

    def __hash__(self) -> int:
        return (
            hash_of_tensor(self, sys._getframe(1))
            if self.wrapped is not None
            else object.__hash__(self)
        )


class Tensor(Peekable, Stateful, TensorOperators):
    """A tensor in HBM or a tile, or a view of one."""

    __slots__ = ("_view", "contents", "mask", "origin")

    def __init__(self, view: NkiTensor, contents: Contents | None = None) -> None:
        self._view, self.contents = view, contents or Contents()
        self.mask: Mask | None = None
        """From `tile[predicate]`."""
        self.origin: tuple[Record, type[Instruction], Mapping[str, Any]] | None = None
        """The one instruction that made it."""

    @property
    def place(self) -> NkiTensor:
        """The view, for a write. It may be out of bounds."""
        return self._view

    @property
    def wrapped(self) -> NkiTensor:
        return self._view

    def unwrapped(self) -> NkiTensor:
        self.contents.zeroing = None
        return self.place

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.layout.shape

    @property
    def dtype(self) -> DType:
        return self._view.layout.dtype

    @property
    def buffer(self) -> Space:
        return self._view.layout.space

    def storages(self) -> list[Storage]:
        return [self.place.storage]

    def _state(self) -> Iterable[object]:
        contents = self.contents
        yield from (self._view, contents.zeroing is None, contents.made_at is None)
        yield contents.is_summed_onto and self.buffer is Space.PSUM
        if contents.is_reduced_into:
            parts = (contents.parts or {}).items()
            yield contents.is_set or tuple(sorted((*at[:2], id(at[2]), how) for at, how in parts))

    def _summary(self) -> str:
        return f"tensor({self.shape} {self.dtype} in {self.buffer})"

    def _viewed(self) -> NkiTensor:
        return self.unwrapped()

    def __getitem__(self, key: object) -> Tensor:
        if type(key) is tuple:
            return self._viewing(indexed(self.place, key))
        if key is ... and self.mask is not None:
            return self
        if isinstance(key, Mask | bool | Truth):
            masked = Tensor(self.place, self.contents)
            masked.mask = Mask.of([key, self.mask] if self.mask is not None else key)
            return masked
        if type(key) is slice and key.stop and self.buffer.on_chip and self.size in self.shape:
            object_here(classic.BOTH_INDICES, f"a tile of shape {self.shape} is given one index")
        return self._viewing(indexed(self.place, (key,)))

    def _viewing(self, view: NkiTensor) -> Tensor:
        if self.mask is not None:
            raise error_here("`tile[predicate]` cannot be viewed further: put the predicate last")
        return Tensor(view, self.contents)

    def __iter__(self) -> Iterator[Tensor]:
        """Indexing alone would never stop, since a view may be out of bounds until it is used."""
        return rows_of(self)

    def __setitem__(self, key: object, value: object) -> None:
        self.FUNCTIONS["assign"](self[key], value)

    def reshape(self, shape: Sequence[int] | int, *more: int) -> Tensor:
        sizes = (*shape, *more) if isinstance(shape, Sequence) else (shape, *more)
        return self._viewing(self.place.reshape(sizes))

    def view(self, dtype: object) -> Tensor:
        return self._viewing(self.place.view(dtype))

    def expand_dims(self, axis: int | Sequence[int]) -> Tensor:
        return self._viewing(broadcasting.expand_dims(self.place, axis))

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        """A view, unless it repeats a tile across partitions."""
        view, sizes = unmasked(self, "broadcast_to"), arguments.shape(shape)
        if view.buffer.on_chip and broadcasting.broadcasts_to(view.shape, sizes):
            return Tensor(broadcasting.stretched(view, sizes))
        padded = (1,) * (len(sizes) - view.ndim) + view.shape
        if len(padded) != len(sizes) or not broadcasting.broadcasts_to(padded, sizes):
            raise error_here(f"the shape {view.shape} does not broadcast to {sizes}")
        view = view.reshape(padded)
        for axis, size in enumerate(sizes):
            view = view if padded[axis] == size else view.broadcast(axis, size)
        return Tensor(view)


def result(view: NkiTensor) -> Tensor:
    """The tile that an instruction has just made."""
    made, latest = Tensor(view, Contents(is_set=True, is_summed_onto=True)), active().latest
    if latest is not None and latest[2].get("dst") is view:
        made.origin = latest
    return made


def labelled(made: Tensor, name: str | None) -> Tensor:
    """Name the instruction that made a tile, or the tile if several did."""
    if name and made.origin:
        made.origin[0].label = arguments.label(name)
    elif name:
        made.place.storage.label = arguments.label(name)
    return made


def as_tensor(value: object, function: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Wrapper | NkiTensor):
        return Tensor(value.unwrapped() if isinstance(value, Wrapper) else value)
    if isinstance(value, IndexTile):
        return as_tensor(TensorOperators.FUNCTIONS["iota"](value, dtypes.int32), function)
    message = f"{function}: expected a tensor, found {describe(value)}"
    raise error_here(message, kind=KernelTypeError)


def unmasked(value: object, function: str) -> NkiTensor:
    """The view of an operand that no mask can apply to."""
    tensor = as_tensor(value, function)
    if tensor.mask is not None:
        raise error_here(f"{function}: this operand cannot be written `tile[predicate]`")
    return tensor.unwrapped()


def as_result(value: Wrapper) -> NkiTensor:
    """What a kernel returns. A tile is stored first."""
    view = value.unwrapped()
    if not view.buffer.on_chip:
        return view
    if (collection := COLLECTED.get()) is not None and active().is_classic:
        message = f"`{view.storage.variable or 'tile'}` is returned from {view.buffer}"
        collection.findings.append(classic.RESULT_IN_HBM.finding(view.storage.site.stack, message))
    transfers.assign(stored := new_tensor(view.shape, view.dtype, Space.SHARED_HBM), view)
    return stored
