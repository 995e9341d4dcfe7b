"""The rules that take a whole classic kernel to judge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nki_dialect.diagnostics import Finding, Frame, Note
from nki_dialect.ir.types import Modifiers
from nki_dialect.rulebook import classic
from nki_dialect.tracer.recording.recorder import Recorder
from nki_dialect.tracer.recording.records import Loop, Storage
from nki_dialect.tracer.recording.reporting import COLLECTED
from nki_dialect.tracer.recording.sites import CallFrame, Site
from nki_dialect.tracer.values.tensor import NkiTensor
from nki_frontend.classic.audit.ledger import LEDGER, Ledger
from nki_frontend.classic.audit.skipped_writes import prove_apart
from nki_frontend.classic.audit.source import IndexUses
from nki_frontend.launch.options import MUTABLE_PARAMETERS, UNRETURNED_MUTABLES

Arguments = Mapping[Storage, frozenset[Modifiers]]


@contextmanager
def auditing(recorder: Recorder) -> Iterator[None]:
    """Judge the block's calls, if it traces a classic kernel for a check."""
    is_on = recorder.is_classic and COLLECTED.get() is not None
    token = LEDGER.set(Ledger(recorder) if is_on else None)
    try:
        yield
    finally:
        LEDGER.reset(token)


def close_audit(
    definition: Frame,
    inputs: Sequence[NkiTensor],
    modifiers: Arguments,
    results: Sequence[NkiTensor],
) -> None:
    ledger, collection = LEDGER.get(), COLLECTED.get()
    if ledger is None or collection is None:
        return
    for (tile, _), writes in ledger.writes.items():
        prove_apart(tile, writes)
    returned, files = {result.storage for result in results}, _index_uses(ledger)
    arguments = {given.storage: modifiers.get(given.storage, frozenset()) for given in inputs}
    collection.findings += [
        *_of_arguments(ledger, definition, arguments, returned),
        *_of_placement(ledger, returned),
        *_of_shared_tensors(ledger, definition, files),
        *_of_escapes(ledger, files),
        *(rule.finding([at], text) for file in files.values() for rule, at, text in file.breaches),
    ]


def _of_arguments(
    ledger: Ledger, definition: Frame, arguments: Arguments, returned: set[Storage]
) -> Iterator[Finding]:
    flags = ledger.recorder.flags
    for argument, modifiers in arguments.items():
        name, site = f"`{argument.label}`", ledger.hbm_writes.get(argument)
        if Modifiers.Mutable not in modifiers:
            if site is not None and argument not in ledger.excused_writes:
                message = f"{name} is written, but an argument is immutable by default"
                yield classic.IMMUTABLE_ARGUMENT.finding(site.stack, message)
        elif argument not in returned and flags.isdisjoint(
            (MUTABLE_PARAMETERS, UNRETURNED_MUTABLES)
        ):
            message = f"{name} is mutable, but is not returned"
            yield classic.MUTABLE_RETURNED.finding([definition], message)
    if not returned and ledger.hbm_writes.keys().isdisjoint(arguments):
        message = "the kernel returns no tensor, and writes no argument"
        yield classic.SOME_OUTPUT.finding([definition], message)


def _of_placement(ledger: Ledger, returned: set[Storage]) -> Iterator[Finding]:
    if not ledger.places_tiles:
        return
    for (rule, site), message in ledger.if_placed.items():
        yield rule.finding(site.stack, f"{message}, in a kernel that places its tiles")
    for tensor, site in ledger.hbm.items():
        if tensor not in returned:
            message = f"`{tensor.variable or 'tensor'}` is in HBM, and is not returned"
            yield classic.SCRATCH_HBM.finding(
                site.stack, f"{message} by a kernel that places tiles"
            )


def _index_uses(ledger: Ledger) -> dict[str, IndexUses]:
    rolled: dict[str, set[int]] = defaultdict(set)
    reached: dict[str, set[int]] = defaultdict(set)
    for header in _rolled_headers(ledger.recorder):
        file, line, _ = _frame(header)
        rolled[file].add(line)
    for site in ledger.sites:
        for file, line, _ in site.stack:
            reached[file].add(line)
    return {file: IndexUses(file, rolled[file], lines) for file, lines in reached.items()}


def _rolled_headers(recorder: Recorder) -> set[CallFrame]:
    return {loop.id.header for loop in recorder.loop_watch.ranges}


def _frame(call: CallFrame) -> Frame:
    return call.code.frame(call.position)


def _branches_round(call: CallFrame, files: Mapping[str, IndexUses]) -> list[range]:
    file, line, _ = _frame(call)
    return [branch for branch in files[file].branches if line in branch]


def _of_shared_tensors(
    ledger: Ledger, definition: Frame, files: Mapping[str, IndexUses]
) -> Iterator[Finding]:
    rolled = _rolled_headers(ledger.recorder)
    for site in ledger.shared:
        for call in site.users_calls[-1:]:
            function = call.code.code
            if (function.co_filename, function.co_firstlineno) != definition[:2]:
                where = "in a function that the kernel calls"
            elif any(loop.header in rolled for loop in site.loops):
                where = "in a loop"
            elif _branches_round(call, files):
                where = "in a branch that depends on an index"
            else:
                continue
            yield classic.SHARED_AT_TOP.finding(site.stack, f"shared HBM is allocated {where}")


def _of_escapes(ledger: Ledger, files: Mapping[str, IndexUses]) -> Iterator[Finding]:
    recorder, forgotten = ledger.recorder, "that made it, where the vendor's compiler has lost it"
    for tile in recorder.escaped:
        loop, is_block = tile.anchor, tile.is_lazy
        if isinstance(loop, Loop) and not is_block and loop in recorder.loop_watch.ranges:
            file, line, _ = _frame(loop.id.header)
            message = f"`{tile.variable or 'tile'}` is used after the iteration {forgotten}"
            notes = [Note(file, line, "in this loop")]
            yield classic.TILE_SCOPE.finding(tile.site.stack, message, notes)
    for made, used in ledger.uses:
        if _leaves_a_branch(made, used, files):
            message = f"`{made.variable or 'tile'}` is used after the branch {forgotten}"
            notes = [Note(file, line, "it is used here") for file, line, _ in used.stack[:1]]
            yield classic.TILE_SCOPE.finding(made.stack, message, notes)


def _leaves_a_branch(made: Site, used: Site, files: Mapping[str, IndexUses]) -> bool:
    for ours, theirs in zip(made.users_calls, used.users_calls, strict=False):
        if ours != theirs:
            line = _frame(theirs).line
            branches = _branches_round(ours, files) if ours.code is theirs.code else []
            return any(line not in branch for branch in branches)
    return False
