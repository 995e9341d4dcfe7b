"""The result of the timing model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from nki_dialect.diagnostics import Note
from nki_interpreter.timing.core import Core
from nki_interpreter.timing.nodes import ENGINES, TICKS_PER_SECOND, Plan
from nki_interpreter.timing.plan import make_plan
from nki_interpreter.timing.run_time import RunTimeFacts


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate:
    """How long a program runs, by a model of the chip."""

    seconds: float
    busy: Mapping[str, float]
    """The seconds that each engine works, by its name. For "dma", those in which bytes move."""
    assumptions: tuple[Note, ...]
    """What the estimate had to take for granted, each at its source line."""

    @property
    def bottleneck(self) -> str | None:
        """The busiest engine, or None if nothing runs."""
        return max(self.busy, key=self.busy.__getitem__) if self.seconds else None

    def __repr__(self) -> str:
        assumed = f", {len(self.assumptions)} assumed" if self.assumptions else ""
        return f"<Estimate {_duration(self.seconds)}, bottleneck {self.bottleneck}{assumed}>"

    def __str__(self) -> str:
        lines = [f"{_duration(self.seconds)}, bottleneck {self.bottleneck}"]
        for engine, busy in sorted(self.busy.items(), key=lambda item: -item[1]):
            if busy:
                lines.append(f"  {engine:<6} {_duration(busy):>9} busy {busy / self.seconds:>4.0%}")
        return "\n".join([*lines, *map(str, self.assumptions)])


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def estimate(function: FuncOp, facts: RunTimeFacts, *, extrapolate: bool = True) -> Estimate:
    """Time a verified function. Without `extrapolate`, every iteration is played."""
    plan = make_plan(function, facts)
    core = Core(plan, extrapolate=extrapolate)
    core.run(plan.body)
    return summarise(plan, core)


def summarise(plan: Plan, core: Core) -> Estimate:
    busy = dict.fromkeys(ENGINES, 0)
    for step, count in zip(plan.steps, core.counts, strict=True):
        busy[step.engine] += count * step.busy
    return Estimate(
        seconds=core.finish / TICKS_PER_SECOND,
        busy={engine.name: ticks / TICKS_PER_SECOND for engine, ticks in busy.items()},
        assumptions=plan.assumptions,
    )
