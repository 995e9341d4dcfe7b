"""Spares a check without data nearly all of its steps. The findings stay the same.

```python
for i in range(100_000):
    tile = nl.ndarray((128, 64), x.dtype)
    tile[:, :60] = x[i]              # in bounds, by intervals
    nl.store(out[i], nl.exp(tile))   # `out` is covered; `tile` is not, so its marks are followed
```

Here one iteration is stepped through, since the others would only repeat its finding.

1. Prove. `survey` lists each tensor's uses, `knowledge` says which values may be computed, and
   `meetings` in which order two cores run. `questions` then tries to rule out each kind of fault
   for each tensor, on the affine forms or else on its `history`.
2. Slice. `focus` keeps only the ops that bear on what stays open. For a clean kernel that is none.
3. Skip. `iterations` sorts those of a loop into classes, and `skipping` steps through one of each.

The invariant is that a proof only ever rules a fault out. Every finding is made by the checker that
steps through everything, at the same op and in the same iteration.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence

from xdsl.ir import Operation

from nki_dialect.analysis.instances import TooManyError
from nki_dialect.diagnostics import Finding, KernelError
from nki_interpreter.arguments import Arrays
from nki_interpreter.checker.plan import CheckPlan
from nki_interpreter.checker.shortcut.focus import Focus
from nki_interpreter.checker.shortcut.questions import Questions
from nki_interpreter.checker.shortcut.skipping import BranchNotTaken, MarksArise, SkippingChecker
from nki_interpreter.checker.shortcut.survey import Survey
from nki_interpreter.checker.slicing import Accesses, FlowGraph

__all__ = ["Focus", "SkippingChecker", "by_shortcut"]


def by_shortcut(
    plan: CheckPlan,
    accesses: Accesses,
    ranks: Sequence[Arrays],
    run: Callable[[Focus], list[Finding]],
    likely: Collection[Operation] = (),
) -> list[Finding] | None:
    """None if the program does not suit it. No two arguments may share memory that is written.

    The proofs first assume that the `likely` branches are always taken, and the run checks that.
    """
    pairs = (zip(plan.function.args, arrays, strict=True) for arrays in ranks)
    given = {root for root, array in itertools.chain(*pairs) if array is not None}
    try:
        questions = Questions(Survey(plan, accesses, likely), given)
    except (KernelError, TooManyError):  # a run comes to the same error, in its turn
        return None
    graph = FlowGraph(plan.function, accesses)
    for spreads in (False, True):
        if (focus := Focus(questions, graph, spreads=spreads)).is_possible:
            try:
                return [] if focus.is_empty else run(focus)
            except MarksArise:
                continue
            except BranchNotTaken:
                break
    return by_shortcut(plan, accesses, ranks, run) if likely else None
