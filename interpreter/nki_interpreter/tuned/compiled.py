"""Says which steps can be calls of compiled kernels, and which of those are worth compiling.

The choice follows from the plan alone, never from what the process has compiled before, so a
program gives the same bits in every run.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nki_dialect import dtypes
from nki_dialect.ops.fields import Use
from nki_dialect.types import dense_strides
from nki_interpreter.memory import Array
from nki_interpreter.native import jit
from nki_interpreter.native.calls import Axis, Call, Source
from nki_interpreter.native.copies import Strided, copy_call
from nki_interpreter.native.formats import converts
from nki_interpreter.native.layout import common_axes
from nki_interpreter.native.product import Product, product_calls
from nki_interpreter.native.rows import LANES, row_call
from nki_interpreter.native.tape import LOAD, NUMBER, Lanes, Recorder, Unsupported
from nki_interpreter.semantics import Compute, Move
from nki_interpreter.semantics.conversion import FLOAT, INTEGER
from nki_interpreter.semantics.forms import ACCUMULATE
from nki_interpreter.tuned.plan import DST, Node, Step, View, executions

COMPILE_VARIABLE = "NKI_COMPILE"
_WORTH_STARTING, _WORTH_A_KERNEL = 0.04, 0.003
"""The seconds that a run must save, to pay for loading LLVM and for each kernel."""
_NUMPY_OVERHEAD, _NUMPY_FACTOR = 6e-6, 4
"""About what a step takes in NumPy: so many seconds, and so many times as long as its calls."""


class Temporary(NamedTuple):
    """Memory for the length of one step."""

    slot: int
    nbytes: int


Operand = str | Temporary | Array | int
"""The name of a step's view or number, memory of the recipe's own, or a number."""


@dataclass(eq=False)
class Recipe:
    """How to run any step of one meaning and one layout."""

    calls: list[tuple[Call, Sequence[Operand]]]
    reads_first: bool = False
    """Whether an element is read before it is written, so that a result may replace an input."""

    def sources(self) -> set[Source]:
        return {source for call, _ in self.calls for source in call.sources()}

    def saving(self) -> float:
        return _NUMPY_OVERHEAD + (_NUMPY_FACTOR - 1) * sum(call.seconds for call, _ in self.calls)


def choose_recipes(body: Sequence[Node]) -> dict[Step, Recipe]:
    setting = os.environ.get(COMPILE_VARIABLE) or "auto"
    if setting not in ("auto", "always", "never"):
        raise ValueError(f"{COMPILE_VARIABLE} must be auto, always or never, found {setting!r}")
    counts = list(executions(body))
    if setting == "never" or (setting == "auto" and _is_small(counts)):
        return {}
    known: dict[Hashable, Recipe | None] = {}
    recipes: dict[Step, Recipe] = {}
    runs: dict[Recipe, int] = defaultdict(int)
    for step, count in counts:
        layouts = [(v.dtype.name, v.use, v.shape, v.strides, v.pitch) for v in step.views.values()]
        key = id(step.meaning), *step.views, *layouts
        if key not in known:
            known[key] = _recipe(step)
        if recipe := known[key]:
            recipes[step] = recipe
            runs[recipe] += count
    chosen = set(runs) if setting == "always" else _worthwhile(runs)
    if not chosen or not jit.is_available():
        return {}
    return {step: recipe for step, recipe in recipes.items() if recipe in chosen}


def _is_small(counts: Iterable[tuple[Step, int]]) -> bool:
    """A quick and generous guess at the time in NumPy, which spares small programs the rest."""
    sizes = ((sum(view.size for view in step.views.values()), count) for step, count in counts)
    return sum((_NUMPY_OVERHEAD + 1e-8 * size) * count for size, count in sizes) < _WORTH_STARTING


def _worthwhile(runs: dict[Recipe, int]) -> set[Recipe]:
    savings: dict[Source, float] = defaultdict(float)
    for recipe, count in runs.items():
        for source in recipe.sources():
            savings[source] += recipe.saving() * count
    chosen = {r for r in runs if all(savings[s] >= _WORTH_A_KERNEL for s in r.sources())}
    total = math.fsum(recipe.saving() * runs[recipe] for recipe in chosen)
    return chosen if total >= _WORTH_STARTING else set()


def _recipe(step: Step) -> Recipe | None:
    if not all(v.repeats_no_element() for v in step.views.values() if Use.WRITE in v.use):
        return None
    try:
        match meaning := step.meaning:
            case Move():
                return _copying(step, meaning)
            case Compute() if meaning.sums_over:
                return _multiplying(step, meaning)
            case Compute() if meaning.is_pointwise:
                return _playing(step, meaning)
    except Unsupported:
        pass
    return None


def _strided(view: View) -> Strided:
    return Strided(view.dtype, tuple(zip(view.byte_strides(), view.shape, strict=True)))


def _copying(step: Step, meaning: Move) -> Recipe:
    source = _strided(step.views[meaning.source])
    if meaning.axes:
        source = source._replace(pattern=tuple(source.pattern[axis] for axis in meaning.axes))
    call = copy_call(_strided(step.views[DST]), source)
    return Recipe([(call, [DST, meaning.source])], reads_first=not meaning.axes)


def _playing(step: Step, meaning: Compute) -> Recipe:
    views, domain = step.views, meaning.domain
    if not all(converts(view.dtype, domain) for view in views.values()):
        raise Unsupported
    size = max(view.size for view in views.values())
    groups = {size // view.size for view in views.values() if Use.WRITE in view.use} - {1}
    if len(groups) > 1:
        raise Unsupported
    outer = views[DST].shape[: views[DST].batch + 1]
    space = (*outer, size // math.prod(outer))

    recorder, numbers = Recorder(len(views), reduces=bool(groups)), list[str]()
    given: dict[str, Lanes] = {}
    for position, name in enumerate(views):
        given[name] = recorder.add(LOAD, domain, detail=position)
        given[name].shape = (*outer, views[name].size // math.prod(outer))
    for name in meaning.parameters:
        if name in step.indices or step.others.get(name) is not None:
            dtype = INTEGER if name in step.indices else domain
            given[name] = recorder.add(NUMBER, dtype, detail=len(numbers))
            numbers.append(name)
    meaning.run(*map(given.get, meaning.parameters))
    written = (pair for pair in enumerate(views) if Use.WRITE in views[pair[1]].use)
    tape = recorder.tape({position: given[name] for position, name in written})
    if not tape.stores:
        raise Unsupported

    operands = [*map(_strided, views.values()), *(_constant(a, space) for a in recorder.arrays)]
    patterns = [(*p, (0, size // math.prod(count for _, count in p))) for _, p in operands]
    kinds = [operand.dtype for operand in operands]
    call = row_call(tape, kinds, patterns, len(numbers), max(groups, default=1))
    return Recipe([(call, [*views, *recorder.arrays, *numbers])], reads_first=True)


def _constant(array: Array, space: tuple[int, ...]) -> Strided:
    dtype = dtypes.find_dtype(array.dtype)
    if dtype is None:
        raise Unsupported
    return Strided(dtype, tuple(zip(np.broadcast_to(array, space).strides, space, strict=True)))


def _matrix(view: View, columns: int) -> list[tuple[int, int]]:
    """The stride and the size of its rows and of its columns."""
    pattern = _strided(view).pattern[view.batch :]
    axes = common_axes([pattern], columns)
    ends = [axes[:-1], axes[-1:]] if columns > 1 else [axes, []]
    if len(ends[0]) > 1 or math.prod(axis.size for axis in ends[1]) != columns:
        raise Unsupported
    return [(end[0].strides[0], end[0].size) if end else (view.dtype.itemsize, 1) for end in ends]


def _multiplying(step: Step, meaning: Compute) -> Recipe:
    dst, (left, right) = step.views[DST], meaning.sums_over
    batch, height = dst.shape[: dst.batch], dst.shape[dst.batch]
    width = dst.size // math.prod(batch) // height
    if not all(converts(view.dtype, FLOAT) for view in step.views.values()):
        raise Unsupported
    # The kernel's vectors lie along a row of the result, so a tall and thin one is transposed.
    is_turned = width < LANES and width < height
    if is_turned:
        left, right, height, width = right, left, width, height
    a, b = step.views[left], step.views[right]
    (a_down, depth), (a_along, _) = _matrix(a, height)
    (b_down, _), (b_along, _) = _matrix(b, width)

    def product(result: Operand, strides: Sequence[int], adds: Operand) -> list[Any]:
        steps = zip(strides, a.byte_strides(), b.byte_strides(), strict=False)
        shape = Product(
            a.dtype,
            b.dtype,
            batch=[Axis(*pair) for pair in zip(batch, steps, strict=False)],
            m=Axis(height, (strides[-2], a_along, 0)),
            n=Axis(width, (strides[-1], 0, b_along)),
            k=Axis(depth, (0, a_down, b_down)),
        )
        return [(call, [result, left, right, adds]) for call in product_calls(shape)]

    rows = dst.reshaped((*batch, height, width), dst.batch + 1) if not is_turned else None
    if rows and rows.dtype is dtypes.float32 and (rows.strides[-1] == 1 or width == 1):
        return Recipe(product(DST, rows.byte_strides(), ACCUMULATE))
    shape = (*batch, height, width)
    strides = [FLOAT.itemsize * stride for stride in dense_strides(shape)]
    pattern = list(zip(strides, shape, strict=True))
    if is_turned:
        pattern[-2:] = pattern[-1], pattern[-2]
    sums = Temporary(0, FLOAT.itemsize * dst.size)
    delivery = _delivery(_strided(dst), Strided(dtypes.float32, tuple(pattern)))
    return Recipe([*product(sums, strides, 0), (delivery, [DST, sums, ACCUMULATE])])


def _delivery(dst: Strided, sums: Strided) -> Call:
    recorder = Recorder(2)
    old, new = (recorder.add(LOAD, FLOAT, detail=position) for position in range(2))
    adds = recorder.add(NUMBER, INTEGER, detail=0) > 0
    tape = recorder.tape({0: np.where(adds, old + new, new)})  # type: ignore[dict-item]
    return row_call(tape, [dst.dtype, sums.dtype], [dst.pattern, sums.pattern], numbers=1)
