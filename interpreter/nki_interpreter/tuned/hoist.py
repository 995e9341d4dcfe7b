"""Loop-invariant code motion and unswitching, for the run-time scalars that open a loop's body.

Only a loop that surely runs gives them up, and they keep their order, so a fault comes when it
would have. What is left of the loop can often be batched.

```text
for i in 0..8: n = load(t); if n < 4: y[i] = x[n, i]    ->    n = load(t); if n < 4: for i in ...
```
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from xdsl.ir import SSAValue

from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ops import ScalarLoadOp
from nki_dialect.ops.fields import Use
from nki_interpreter.tuned.plan import Assign, Node, PlannedBranch, PlannedLoop, Step, steps


def hoist(block: list[Node], ranges: Ranges) -> list[Node]:
    return [new for node in block for new in _hoisted(node)]


def _hoisted(loop: Node) -> list[Node]:
    if not isinstance(loop, PlannedLoop) or not loop.trips:
        return [loop]
    invariant = list(takewhile(lambda node: _is_invariant(node, loop), loop.body))
    match loop.body[len(invariant) :]:
        case [PlannedBranch(SSAValue() as condition, body, [])]:
            return [*invariant, PlannedBranch(condition, _hoisted(replace(loop, body=body)), [])]
        case rest:
            return [*invariant, replace(loop, body=rest)]


def _is_invariant(node: Node, loop: PlannedLoop) -> bool:
    """Given that all before it in the body are."""
    if isinstance(node, Assign):
        return loop.index not in node.op.operands
    if not isinstance(node, Step) or not isinstance(node.op, ScalarLoadOp):
        return False
    source, views = node.views["src"], (v for step in steps(loop.body) for v in step.views.values())
    if source.is_modelled or source.start.depends_on(loop.index):
        return False
    return all(view.use is Use.READ for view in views if view.buffer is source.buffer)
