"""Warns of Python counters in classic loops.

The vendor's compiler traces a loop's body once, so a counter advances once. Here it advances in
every iteration.
"""

from __future__ import annotations

import warnings

from nki_dialect.diagnostics import KernelWarning
from nki_dialect.tracer.recorder import Recorder
from nki_dialect.tracer.records import Loop, Region, Scope
from nki_dialect.tracer.sites import Call


def warn_of_counters(recorder: Recorder) -> None:
    on_tiles = {call[:2] for site in recorder.sites.all() for call in site.calls}
    for code, start, is_users in _repeated_loops(recorder.root):
        if not is_users or not code.iterates_a_range(start):
            continue
        for name, position in code.bumped_in(start):
            if (code, position) not in on_tiles:
                message = (
                    f"`{name}` changes in each iteration here, but only once under the vendor's "
                    "compiler, which traces a loop's body once: use the index, or nl.static_range"
                )
                file, line, _ = code.frame(position)
                warnings.warn_explicit(message, KernelWarning, file, line)


def _repeated_loops(scope: Scope) -> dict[Call, None]:
    found: dict[Call, None] = {}
    for item in scope.items:
        if isinstance(item, Region):
            found |= _repeated_loops(item.body)
        elif isinstance(item, Loop):
            if len(item.iterations) > 1:
                found[item.id.header] = None
            for iteration in (*item.iterations[:1], *item.iterations[1:][-1:]):
                found |= _repeated_loops(iteration)
    return found
