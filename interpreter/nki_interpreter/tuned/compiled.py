"""Says which steps can be calls of compiled kernels, and which of those are worth compiling.

The choice follows from the plan alone, never from what the process has compiled before, so a
program gives the same bits in every run.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from nki_dialect import dtypes
from nki_dialect.ops.fields import Use
from nki_interpreter.native import jit
from nki_interpreter.native.calls import Source
from nki_interpreter.native.tape import Unsupported
from nki_interpreter.semantics import Compute, Direct, Move
from nki_interpreter.tuned.plan import Node, Step, executions
from nki_interpreter.tuned.products import multiplying, multiplying_scaled, transposing
from nki_interpreter.tuned.recipes import Recipe, copying, pointwise, scanning

COMPILE_VARIABLE = "NKI_COMPILE"
_WORTH_STARTING, _WORTH_A_KERNEL = 0.04, 0.003
"""The seconds that a run must save, to pay for loading LLVM and for each kernel."""
_NUMPY_OVERHEAD, _NUMPY_FACTOR = 6e-6, 4
"""About what a step takes in NumPy: so many seconds, and so many times as long as its calls."""
_NUMPY_BINDING = 1.5e-5
"""Once, it also takes this much longer to bind."""
_NUMPY_CONVERSION = dict.fromkeys((*dtypes.FLOATS, *dtypes.PACKED), 2e-09)
_NUMPY_CONVERSION |= {dtypes.float32: 0.0, dtypes.bfloat16: 7e-10}
"""And it takes so many seconds for each element that it converts."""


def choose_recipes(body: Sequence[Node]) -> dict[Step, Recipe]:
    setting = os.environ.get(COMPILE_VARIABLE) or "auto"
    if setting not in ("auto", "always", "never"):
        raise ValueError(f"{COMPILE_VARIABLE} must be auto, always or never, found {setting!r}")
    counts = list(executions(body))
    if setting == "never" or (setting == "auto" and _is_small(counts)):
        return {}
    known: dict[Hashable, Recipe | None] = {}
    recipes: dict[Step, Recipe] = {}
    savings: dict[Recipe, float] = {}
    totals: dict[Recipe, float] = defaultdict(float)
    for step, count in counts:
        layouts = [
            (v.dtype.name, v.use.value, v.shape, v.strides, v.pitch) for v in step.views.values()
        ]
        key = id(step.meaning), *step.views, *layouts
        if key not in known:
            known[key] = recipe = _recipe(step)
            if recipe:
                savings[recipe] = _saving(step, recipe)
        if recipe := known[key]:
            recipes[step] = recipe
            totals[recipe] += _NUMPY_BINDING + count * savings[recipe]
    chosen = set(totals) if setting == "always" else _worthwhile(totals)
    if not chosen or not jit.is_available():
        return {}
    return {step: recipe for step, recipe in recipes.items() if recipe in chosen}


def _is_small(counts: Iterable[tuple[Step, int]]) -> bool:
    """A quick and generous guess at the time in NumPy, which spares small programs the rest."""
    seconds = 0.0
    for step, count in counts:
        size = sum(view.size for view in step.views.values())
        seconds += _NUMPY_BINDING + (_NUMPY_OVERHEAD + 1e-8 * size) * count
        if seconds >= _WORTH_STARTING:
            return False
    return True


def _saving(step: Step, recipe: Recipe) -> float:
    seconds = _NUMPY_OVERHEAD + (_NUMPY_FACTOR - 1) * sum(call.seconds for call, _ in recipe.calls)
    views = step.views.values()
    if isinstance(step.meaning, Move) and len({view.dtype for view in views}) == 1:
        return seconds
    return seconds + sum(view.size * _NUMPY_CONVERSION.get(view.dtype, 0) for view in views)


def _worthwhile(savings: dict[Recipe, float]) -> set[Recipe]:
    sources = {recipe: recipe.sources() for recipe in savings}
    by_source: dict[Source, float] = defaultdict(float)
    for recipe, saving in savings.items():
        for source in sources[recipe]:
            by_source[source] += saving
    chosen = {r for r in savings if all(by_source[s] >= _WORTH_A_KERNEL for s in sources[r])}
    return chosen if math.fsum(savings[recipe] for recipe in chosen) >= _WORTH_STARTING else set()


def _recipe(step: Step) -> Recipe | None:
    if not all(v.repeats_no_element() for v in step.views.values() if Use.WRITE in v.use):
        return None
    try:
        match meaning := step.meaning:
            case Move():
                return copying(step, meaning)
            case Compute() if meaning.is_pointwise:
                return pointwise(step, meaning)
            case Compute() if meaning.recurrence:
                return scanning(step, meaning)
            case Compute() if meaning.sums_over:
                return multiplying(step, meaning)
            case Compute() if meaning.picks_rows:
                return transposing(step, meaning)
            case Direct() if meaning.scale_rows:
                return multiplying_scaled(step, meaning)
    except Unsupported:
        pass
    return None
