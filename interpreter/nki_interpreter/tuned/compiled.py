"""Says which steps can be calls of compiled kernels, and which of those are worth compiling.

The choice follows from the plan alone, never from what the process has compiled before, so a
program gives the same bits in every run.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from nki_dialect.ir import dtypes
from nki_dialect.ops.fields import Use
from nki_interpreter.native import jit
from nki_interpreter.native.calls import Source, compile_sources
from nki_interpreter.native.expression_graph import Unsupported
from nki_interpreter.semantics import Compute, Direct, Move
from nki_interpreter.tuned.fuse import fuse, may_fuse
from nki_interpreter.tuned.plan import Node, Step, executions, steps
from nki_interpreter.tuned.products import multiplying, multiplying_scaled, transposing
from nki_interpreter.tuned.recipes import Recipe, copying, pointwise, scanning

_WORTH_STARTING, _WORTH_A_KERNEL = 0.008, 0.002
"""The seconds that a run must save, to pay within a few runs for loading LLVM and for a kernel."""
_WORTH_A_RECIPE = 0.001
"""In NumPy's seconds, guessed generously. Making one takes a third of that."""
_WORTH_FUSING = 1 << 24
"""The elements that pass through a step in one run. A chain's kernel serves no other step."""

# A model of a step in NumPy, in seconds. It need only be right within a factor of two.
_NUMPY_BINDING, _NUMPY_CALL, _NUMPY_ROW, _NUMPY_STRIDED_ELEMENT = 1.5e-5, 6e-6, 1.5e-8, 1e-9
_NUMPY_CONVERSION = dict.fromkeys((*dtypes.FLOATS, *dtypes.PACKED), 2e-09)
_NUMPY_CONVERSION |= {dtypes.float32: 0.0, dtypes.bfloat16: 7e-10}
_NUMPY_FACTOR = 4
"""How many times as long as the compiled calls the arithmetic itself takes."""


def choose_recipes(body: list[Node]) -> dict[Step, Recipe]:
    """This also fuses chains in `body`, and compiles the kernels."""
    setting, counts = jit.compile_setting(), list(executions(body))
    if setting == "never" or (setting == "auto" and _takes_less(counts, _WORTH_STARTING)):
        return {}
    alike: dict[Hashable, list[tuple[Step, int]]] = defaultdict(list)
    for step, count in counts:
        layouts = [
            (v.dtype, v.use, v.shape, v.strides, v.pitch, v.batch) for v in step.views.values()
        ]
        alike[id(step.meaning), *step.views, *layouts].append((step, count))
    recipes: dict[Step, Recipe] = {}
    totals: dict[Recipe, float] = {}
    for group in alike.values():
        if setting == "auto" and _takes_less(group, _WORTH_A_RECIPE):
            continue
        if recipe := _recipe(group[0][0]):
            recipes.update((step, recipe) for step, _ in group)
            saving = _saving(group[0][0], recipe)
            totals[recipe] = sum(_NUMPY_BINDING + count * saving for _, count in group)
    chosen = set(totals) if setting == "always" else _worthwhile(totals)
    if not chosen or not jit.is_available():
        return {}
    recipes = {step: recipe for step, recipe in recipes.items() if recipe in chosen}
    least = 0 if setting == "always" else _WORTH_FUSING
    busy = (step for step, count in counts if step in recipes and count * _elements(step) >= least)
    if candidates := set(filter(may_fuse, busy)):
        fuse(body, recipes, candidates)
    used = dict.fromkeys(recipes[step] for step in steps(body) if step in recipes)
    compile_sources(source for recipe in used for source in recipe.sources())
    return recipes


def _elements(step: Step) -> int:
    return sum(view.size for view in step.views.values())


def _takes_less(counts: Iterable[tuple[Step, int]], limit: float) -> bool:
    """A quick and generous guess at the time in NumPy, which spares small steps the rest."""
    seconds = 0.0
    for step, count in counts:
        seconds += _NUMPY_BINDING + (_NUMPY_CALL + 1e-8 * _elements(step)) * count
        if seconds >= limit:
            return False
    return True


def _saving(step: Step, recipe: Recipe) -> float:
    seconds = _NUMPY_CALL + (_NUMPY_FACTOR - 1) * sum(call.seconds for call, _ in recipe.calls)
    views = step.views.values()
    is_raw = isinstance(step.meaning, Move) and len({view.dtype for view in views}) == 1
    for view in views:
        each = _NUMPY_ROW / view.shape[-1] + (0 if is_raw else _NUMPY_CONVERSION.get(view.dtype, 0))
        seconds += view.size * (each + _NUMPY_STRIDED_ELEMENT * (abs(view.strides[-1]) > 1))
    return seconds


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
    if any(index.constant.bit_length() > 62 for index in step.indices.values()):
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
