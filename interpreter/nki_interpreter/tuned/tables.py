"""Binds the recipes of steps to addresses, and joins neighbours into tables of calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nki_dialect.analysis.dependence import may_overlap
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ops.fields import Use
from nki_interpreter.memory import Array
from nki_interpreter.native.calls import NativeCall
from nki_interpreter.native.driver import LONGEST_TABLE, CallTable, Place
from nki_interpreter.semantics import Compute
from nki_interpreter.semantics.conversion import immediate
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.tuned.plan import Step, View
from nki_interpreter.tuned.recipes import Operand, Recipe, Temporary
from nki_interpreter.tuned.state import Action, State
from nki_interpreter.tuned.steps import accumulates, bind_step


class BoundCall(NamedTuple):
    call: NativeCall
    places: Sequence[Place]


def bind_recipe(step: Step, recipe: Recipe, state: State) -> Sequence[BoundCall | Action]:
    """NumPy takes the step wherever the kernel could read what it has written itself."""
    pairs = [
        (first, second)
        for first, second in itertools.combinations(step.views, 2)
        if _may_clash(step.views[first], step.views[second])
    ]
    if step.claim or recipe.premise or any(view.is_modelled for view in step.views.values()):
        return [_guarded(step, recipe, state, pairs)]
    if not all(_is_harmless(step.views[a], step.views[b], recipe) for a, b in pairs):
        return [bind_step(step, state)]
    return _calls(step, recipe, state, {})


def tabled(calls: Sequence[BoundCall], state: State) -> Iterator[Action]:
    table = CallTable()
    for call, places in calls:
        portion = call.tasks
        if call.seconds > LONGEST_TABLE:
            portion = max(math.ceil(call.tasks * LONGEST_TABLE / call.seconds), 16)
        for first in range(0, call.tasks, portion):
            if table.seconds > LONGEST_TABLE:
                yield table.runner(state.crew)
                table = CallTable()
            table.add(call, range(first, min(first + portion, call.tasks)), places)
    yield table.runner(state.crew)


def _may_clash(first: View, second: View) -> bool:
    if first.buffer is not second.buffer and not (first.is_modelled and second.is_modelled):
        return False
    return first.use is not Use.READ or second.use is not Use.READ


def _may_replace(first: View, second: View, recipe: Recipe) -> bool:
    """Whether the two may be the same elements, if they also start together."""
    layouts = [(view.shape, view.byte_strides(), view.dtype.itemsize) for view in (first, second)]
    return recipe.reads_first and layouts[0] == layouts[1] and Use.READ in (first.use, second.use)


def _is_harmless(first: View, second: View, recipe: Recipe) -> bool:
    distance = (second.start * second.dtype.itemsize - first.start * first.dtype.itemsize).value
    if distance is not None and not _Overlap.of(first, second, recipe).clashes(distance):
        return True
    return not may_overlap(first.footprint(), second.footprint(), Ranges())


def _calls(step: Step, recipe: Recipe, state: State, given: dict[str, Place]) -> list[BoundCall]:
    def place(operand: Operand) -> Place:
        if isinstance(operand, str):
            return given.get(operand) or _place(step, operand, state)
        if isinstance(operand, Temporary):
            memory = state.temporary(operand.slot, (operand.nbytes,), np.dtype(np.uint8))
            return None, memory.ctypes.data
        return None, operand if isinstance(operand, int) else operand.ctypes.data

    return [BoundCall(call, list(map(place, operands))) for call, operands in recipe.calls]


def _place(step: Step, name: str, state: State) -> Place:
    if view := step.views.get(name):
        return state.place(view.start, view.dtype.itemsize, view.buffer)
    if name in step.indices:
        return state.place(step.indices[name])
    assert isinstance(step.meaning, Compute)
    number = immediate(step.others[name], step.meaning.domain)
    return None, int(number.view(f"i{number.itemsize}"))


def _guarded(step: Step, recipe: Recipe, state: State, pairs: Sequence[tuple[str, str]]) -> Action:
    """For a step of which only a run can tell where its operands lie, or whether it adds."""
    views, found = step.views, dict[str, int]()
    locators = {n: state.locator(step.op, view) for n, view in views.items() if view.is_modelled}
    adds = accumulates(step, state) if step.claim else None
    varying = [*locators, *([ACCUMULATE] if adds else [])]
    places: dict[str, Place] = {name: (_reader(found, name), 0) for name in varying}
    tables = list(tabled(_calls(step, recipe, state, places), state))
    if not all(_is_harmless(views[a], views[b], recipe) for a, b in pairs if a not in locators):
        return bind_step(step, state)
    tests = [(a, b, _Overlap.of(views[a], views[b], recipe)) for a, b in pairs if a in locators]
    premise = recipe.premise
    arrays = [state.array(step.op, views[name]) for name in premise.operands] if premise else []
    claimed: list[bool | Array] = [False]
    in_numpy: list[Action] = []

    def run() -> None:
        for name, locate in locators.items():
            found[name] = locate()
        is_plain = premise is None or premise.holds(*(array() for array in arrays))
        if adds:
            claimed[0] = added = adds()
            found[ACCUMULATE], is_plain = added is True, is_plain and isinstance(added, bool)
        for first, second, overlap in tests:
            is_plain = is_plain and not overlap.clashes(found[second] - found[first])
        if not is_plain and not in_numpy:
            in_numpy.append(bind_step(step, state, lambda: claimed[0]))
        for action in tables if is_plain else in_numpy:
            action()

    return run


def _reader(found: dict[str, int], name: str) -> Callable[[], int]:
    return lambda: found[name]


class _Overlap(NamedTuple):
    """The distances in bytes, from one view's start to another's, at which the two may clash."""

    whole: range
    in_a_row: range
    """Modulo the `pitch`. This tells apart views that take different columns of the same rows."""
    pitch: int
    may_replace: bool

    @staticmethod
    def of(first: View, second: View, recipe: Recipe) -> _Overlap:
        def distances(period: int) -> range:
            (low, high), (other_low, other_high) = (v.byte_reach(period) for v in (first, second))
            return range(low - other_high, high - other_low + 1)

        pitch = max(map(abs, first.byte_strides())) or 1
        return _Overlap(distances(0), distances(pitch), pitch, _may_replace(first, second, recipe))

    def clashes(self, distance: int) -> bool:
        if distance not in self.whole or (distance == 0 and self.may_replace):
            return False
        return (distance - self.in_a_row.start) % self.pitch < len(self.in_a_row)
