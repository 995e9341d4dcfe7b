"""From the counters of an iteration to the scoreboard's records of a step's operands.

A step in a loop gets a function such as `lambda c: (2048 * (c[v0] % 4), 512 * c[v1])`, which gives
where its operands begin. Most iterations come back to starts whose records are known.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import TypeAlias

from nki_dialect.ir.affine import Division, Expr
from nki_interpreter.timing.hazards import Hazards, TouchedSpan
from nki_interpreter.timing.nodes import Counters, Footprint, TimedStep, TimingPlan

Operands: TypeAlias = Sequence[tuple[Footprint, TouchedSpan]]
_Starts: TypeAlias = Callable[[Counters], tuple[int, ...]]

_FEW_RUNS = 4
"""A step that runs no more often does not repay the making of its function."""


class Scoreboard:
    def __init__(self, plan: TimingPlan) -> None:
        self.stores = {store: Hazards(pitch) for store, pitch in plan.pitches.items()}
        self._compiled: dict[int, tuple[_Starts, dict[tuple[int, ...], Operands]]] = {}

    def operands(self, step: TimedStep, counters: Counters, runs: int) -> Operands:
        """`runs` is how often the step has run before."""
        if (compiled := self._compiled.get(step.number)) is None:
            if runs < _FEW_RUNS:
                return [
                    (place, self._record(place, place.start(counters))) for place in step.places
                ]
            compiled = self._compiled[step.number] = _starts_of(step.places), {}
        starts, known = compiled[0](counters), compiled[1]
        if (operands := known.get(starts)) is None:
            operands = known[starts] = [
                (place, self._record(place, start))
                for place, start in zip(step.places, starts, strict=True)
            ]
        return operands

    def _record(self, place: Footprint, start: int) -> TouchedSpan:
        return self.stores[place.store].record(start, place.dimensions)


def _starts_of(places: Sequence[Footprint]) -> _Starts:
    names: dict[str, object] = {}

    def name(value: object) -> str:
        names[key := f"v{len(names)}"] = value
        return key

    def source(index: Expr) -> str:
        terms = [name(index.constant)]
        for atom, factor in index.terms.items():
            if isinstance(atom, Division):
                operator = "%" if atom.is_remainder else "//"
                terms.append(
                    f"{name(factor)} * ({source(atom.dividend)} {operator} {atom.divisor})"
                )
            else:
                terms.append(f"{name(factor)} * c[{name(atom)}]")
        return f"({' + '.join(terms)})"

    def start(place: Footprint) -> str:
        if place.slot.terms:
            return f"{name(place.slots)}[{source(place.slot)}] + {source(place.offset)}, "
        return f"{source(place.offset + place.slots[place.slot.constant])}, "

    function: _Starts = eval(_compiled(f"lambda c: ({''.join(map(start, places))})"), names)
    return function


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    """The numbers have names, so that few forms serve all steps."""
    return compile(source, "<operands>", "eval")
