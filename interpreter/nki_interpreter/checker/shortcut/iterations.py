"""Sorts a loop's iterations into classes that do the same to whatever is followed.

    for i in range(1000):
        tile = nl.load(x[i])                 `x` is sound, so where it is read does not matter
        if i % 2:                            the key `i mod 2`
            nl.store(out[i + 1], tile)       the key "is `i + 1` below 1000?"

This loop has three classes. Two iterations of one class that start from the same state run the same
instructions on the same marks.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from nki_dialect.analysis.instances import Numbers
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ir.affine import Division, Expr


class Key(NamedTuple):
    """An index of the loop and of those round it, whose value tells iterations apart."""

    value: Expr
    clamp: tuple[int, int] | None = None
    """Values beyond these count as these."""


class Keys:
    def __init__(self, index: SSAValue, inner: Container[SSAValue], ranges: Ranges) -> None:
        """`inner` has the values that the loop's body defines."""
        self._index, self._inner, self._ranges = index, inner, ranges
        self._keys: set[Key] = set()

    def add_value(self, expression: Expr, modulus: int | None = None) -> None:
        """Its value matters, or else its remainder."""
        if not expression.depends_on(self._index):
            return
        own, rest = self._split(expression)
        self._add(Key(own if modulus is None else own % modulus))
        for atom in self._mixed(rest):
            self.add_value(atom.dividend, atom.divisor if atom.is_remainder else None)

    def add_sign(self, expression: Expr, below: int = 0, above: int = 0) -> None:
        """Only its sign matters, with any number from `below` to `above` added."""
        if not expression.depends_on(self._index):
            return
        own, rest = self._split(expression)
        if any(self._mixed(rest)):
            self.add_value(expression)
            return
        low, high = self._ranges.of(rest)
        if max(-low, high) < 1 << 60:
            self._add(Key(own, (-high - above - 1, 1 - low - below)))
        else:
            self._add(Key(own))

    def _add(self, key: Key) -> None:
        if key.value.depends_on(self._index):
            self._keys.add(key)

    def _split(self, expression: Expr) -> tuple[Expr, Expr]:
        """The part that is fixed for one iteration, and the rest."""
        rest = {
            atom: coefficient
            for atom, coefficient in expression.terms.items()
            if any(variable in self._inner for variable in Expr.of(atom).variables())
        }
        return expression - Expr(0, rest), Expr(0, rest)

    def _mixed(self, rest: Expr) -> Iterator[Division]:
        divisions = (atom for atom in rest.terms if isinstance(atom, Division))
        return (atom for atom in divisions if atom.dividend.depends_on(self._index))

    @property
    def always_differ(self) -> bool:
        return any(key.clamp is None and key.value.slope(self._index) for key in self._keys)

    def classes(self, indices: range, values: Mapping[SSAValue, Any]) -> Numbers:
        """A number for each iteration. `values` has the indices of the loops round it."""
        labels = np.zeros(len(indices), np.int64)
        for column in self._columns(indices, values) if self._keys else ():
            if column.min() < column.max():
                distinct, numbers = np.unique(column, return_inverse=True)
                labels = np.unique(labels * len(distinct) + numbers, return_inverse=True)[1]
        return labels

    def _columns(self, indices: range, values: Mapping[SSAValue, Any]) -> Iterable[Any]:
        own = np.arange(indices.start, indices.stop, indices.step)
        for index, clamp in self._keys:
            outer = set(index.variables()) - {self._index}
            if all(variable in values for variable in outer):  # else no iteration knows it
                known: dict[SSAValue, Any] = {variable: values[variable] for variable in outer}
                known[self._index] = own
                column = np.asarray(index.evaluate(known))
                yield column if clamp is None else column.clip(*clamp)
