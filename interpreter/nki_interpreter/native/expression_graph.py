"""Records what a NumPy function does to one element, by calling it on stand-ins for arrays.

So compiled code takes each instruction's arithmetic from `semantics`, as every other path does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nki_interpreter.memory import Array
from nki_interpreter.native.arithmetic import REDUCTIONS, UFUNCS

LOAD, NUMBER, LITERAL, CAST, SELECT, REDUCE = "load", "number", "literal", "cast", "if", "reduce"
UNPACK = "unpack"
"""The value of a narrow float in the lowest bits of a word. The detail is its dtype."""
ROUND = "round"
"""A float32 as it would be after a store and a load. The detail is the `DType` in memory."""
PAIR = "pair"
"""The upper halves of two float32 values, in one word. The first is in its lower half."""
_BOOL = np.dtype(bool)


class Unsupported(Exception):
    """No kernel can do this, so NumPy must."""


class ExpressionNode(NamedTuple):
    operation: str
    """One of the above, or the name of a ufunc."""
    dtype: np.dtype[Any]
    inputs: tuple[int, ...] = ()
    detail: Any = None
    """The position of an operand or a number, a literal's bytes, or the ufunc that reduces."""


class Tape(NamedTuple):
    nodes: tuple[ExpressionNode, ...]
    stores: tuple[tuple[int, int], ...]
    """An operand's position, and the node that it gets."""


class GraphBuilder:
    def __init__(self, operands: int, *, reduces: bool = False) -> None:
        self.reduces = reduces
        """If not, a reduction is over one element."""
        self.arrays: list[Array] = []
        """Those that the function brought in itself. They follow the other operands."""
        self._operands = operands
        self._nodes: list[ExpressionNode] = []

    def add(self, operation: str, dtype: Any, *inputs: Lanes, detail: Any = None) -> Lanes:
        self._nodes.append(
            ExpressionNode(operation, np.dtype(dtype), tuple(x.node for x in inputs), detail)
        )
        return Lanes(self, len(self._nodes) - 1, np.dtype(dtype))

    def lanes(self, value: Any, dtype: np.dtype[Any]) -> Lanes:
        if isinstance(value, Lanes):
            return value.astype(dtype)
        array = np.asarray(value, dtype)
        if array.size == 1:
            return self.add(LITERAL, dtype, detail=array.tobytes())
        self.arrays.append(array)
        return self.add(LOAD, dtype, detail=self._operands + len(self.arrays) - 1)

    def tape(self, results: Mapping[int, Lanes]) -> Tape:
        """Only what the results need. One that is still as it was loaded needs no store."""
        stores = {
            position: lanes.node
            for position, lanes in results.items()
            if self._nodes[lanes.node] != ExpressionNode(LOAD, lanes.dtype, (), position)
        }
        needed = set(stores.values())
        for number in reversed(range(len(self._nodes))):
            if number in needed:
                needed.update(self._nodes[number].inputs)
        new = {old: number for number, old in enumerate(sorted(needed))}
        kept = (self._nodes[old] for old in new)
        nodes = (node._replace(inputs=tuple(new[old] for old in node.inputs)) for node in kept)
        return Tape(tuple(nodes), tuple((position, new[old]) for position, old in stores.items()))


class Lanes(NDArrayOperatorsMixin):
    """Stands for an array. As with one, writing to it shows in every name for it."""

    def __init__(self, recorder: GraphBuilder, node: int, dtype: np.dtype[Any]) -> None:
        self.recorder, self.node, self.dtype = recorder, node, dtype
        self.shape: tuple[int, ...] = ()

    def __setitem__(self, everything: Any, value: Any) -> None:
        if everything is not Ellipsis:
            raise Unsupported
        self.node = self.recorder.lanes(value, self.dtype).node

    def __bool__(self) -> bool:
        raise Unsupported

    def astype(self, dtype: Any) -> Lanes:
        if dtype == self.dtype:
            return Lanes(self.recorder, self.node, self.dtype)
        if self.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            raise Unsupported
        return self.recorder.add(CAST, dtype, self)

    def reshape(self, *shape: int) -> Lanes:
        """Into the groups that reduce to one element each, which are the kernel's rows anyway."""
        return self

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Sequence[Lanes] = (), **options: Any
    ) -> Lanes:
        where, dtype = options.pop("where", None), options.pop("dtype", None)
        if method == "reduce" and options.get("axis") == -1 and dtype in (None, self.dtype):
            result = self._reduced(ufunc.__name__)
        elif method == "__call__" and not options:
            result = self._applied(ufunc, inputs, dtype)
        else:
            raise Unsupported
        if not out:
            return result
        out[0][...] = result if where is None else self._where(where, result, out[0])
        return out[0]

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any], kwargs: Any
    ) -> Any:
        if kwargs:
            raise Unsupported
        if function is np.where:
            return self._where(*args)
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        if function is np.zeros_like:
            return self.recorder.lanes(0, self.dtype)
        if function is np.copyto:
            return args[0].__setitem__(..., args[1])
        raise Unsupported

    def _reduced(self, name: str) -> Lanes:
        if name not in REDUCTIONS or self.dtype.kind != "f":
            raise Unsupported
        if not self.recorder.reduces:
            return self.astype(self.dtype)
        return self.recorder.add(REDUCE, self.dtype, self, detail=name)

    def _applied(self, ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any) -> Lanes:
        given = [getattr(value, "dtype", type(value)) for value in inputs]
        if dtype is not None:
            given = [np.dtype(dtype)] * len(given)
        *taken, result = ufunc.resolve_dtypes((*given, None))
        if ufunc.__name__.startswith("logical"):
            taken = [_BOOL] * len(taken)
        if ufunc.__name__ not in UFUNCS.get(taken[0].kind, ()) or len(set(taken)) > 1:
            raise Unsupported
        return self.recorder.add(ufunc.__name__, result, *map(self.recorder.lanes, inputs, taken))

    def _where(self, condition: Any, *choices: Any) -> Lanes:
        dtype = np.result_type(*(getattr(choice, "dtype", choice) for choice in choices))
        inputs = map(self.recorder.lanes, (condition, *choices), (_BOOL, dtype, dtype))
        return self.recorder.add(SELECT, dtype, *inputs)
