"""The iterations for which one pass through a loop's body stands, as a sparse grid.

An index has one value, or an array of them along an axis of its own. With `i` from 0 to 2 and `j`
from 0 to 1 under `j < i`, the index `2 * i + j` takes the values 2, 4 and 5.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nki_dialect.analysis.decoded_function import MODEST, Formula

Values: TypeAlias = int | NDArray[np.int64]
Mask: TypeAlias = bool | NDArray[np.bool_]


class Points:
    def __init__(self) -> None:
        self.values: dict[int, Any] = {}
        """Those of each index, by its `id`."""
        self.mask: Mask = True
        """The points at which the branches and the bounds let the code run."""
        self._axes = 0

    @property
    def are_many(self) -> bool:
        return self._axes > 0

    def evaluate(self, index: Formula) -> Values | None:
        try:
            return index if isinstance(index, int) else index(self.values)
        except KeyError:
            return None

    def distinct(self, values: NDArray[np.int64]) -> Sequence[int]:
        """Those at the points that run, in ascending order."""
        if self.mask is not True:
            values, mask = np.broadcast_arrays(values, _projected(self.mask, values.shape))
            values = values[mask]
        return sorted(set(values.ravel().tolist()))

    @contextmanager
    def along(self, index: int, values: range) -> Iterator[NDArray[np.int64]]:
        """Give an index all these values at once."""
        shape = (-1, *[1] * self._axes)
        kind = np.int64 if max(abs(values.start), abs(values.stop)) <= MODEST else object
        along = np.arange(values.start, values.stop, values.step, dtype=kind)
        self.values[index] = along.reshape(shape)
        self._axes += 1
        yield self.values[index]
        self._axes -= 1

    def where(self, condition: Mask) -> Iterator[None]:
        """Yields once, with only the points that meet the condition, unless there are none."""
        before = self.mask
        if isinstance(mask := before & condition, np.ndarray):
            mask = True if mask.all() else mask if mask.any() else False
        if mask is not False:
            self.mask = mask
            yield
            self.mask = before


def _projected(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Without the axes along which an array of that shape does not change."""
    axes = range(-np.ndim(mask), 0)
    constant = tuple(axis for axis in axes if axis < -len(shape) or shape[axis] == 1)
    projected: Mask = np.any(mask, constant, keepdims=True)
    return projected
