"""The rule of `writes`, for iterations that were skipped: a dependence test on the spans' forms.

It only proves that no two iterations of an `affine_range` meet. If they may, the trace is
abandoned, and the one that runs every iteration says where.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from nki_dialect.analysis.dependence import Term, may_sum_to
from nki_dialect.enums import Axis
from nki_dialect.tracer.recording.records import Loop, Member, Scope, Storage
from nki_dialect.tracer.recording.symbols import Abandoned, Slopes, Span, form_of, moved, symbol
from nki_frontend.classic.audit.ledger import Write

_MOST_WRITES = 64
"""To one tensor, in one layout. Each pair is tested."""


def prove_apart(tile: Storage, writes: Sequence[Write]) -> None:
    """The writes are those of one layout, in their order."""
    paths = [write.scope.path(below=tile.home) for write in writes]
    is_skipped = any(scope.span for path in paths for scope in path)
    if not is_skipped and all(write.is_judged for write in writes):
        return
    if len(writes) > _MOST_WRITES:
        raise Abandoned("a tensor is written in too many pieces")
    forms = [_offset(tile, write) for write in writes]
    outside = [scope.span for scope in tile.home.path() if scope.span]
    for first, second in itertools.product(range(len(writes)), repeat=2):
        earlier, later = writes[first], writes[second]
        (start, ours), (end, theirs) = forms[first], forms[second]
        reach = _reach(later) if earlier.site is later.site else []
        shared = list(outside)
        for scope, other in zip(paths[first], paths[second], strict=False):
            is_in_order = scope.span if scope is other else first < second
            if is_in_order and _is_independent(scope, other, later):
                terms = _gap(ours, theirs, shared, scope.span if scope is other else None)
                if may_sum_to([*terms, *reach], start - end):
                    raise Abandoned("two iterations may write the same elements")
            if scope is not other:
                break
            shared += [scope.span] if scope.span else []


def _is_independent(scope: Scope, other: Scope, later: Write) -> bool:
    """Whether they are of one `affine_range`, and the later has not read the tensor first."""
    loop = scope.part_of
    if not isinstance(loop, Loop) or loop is not other.part_of or loop.kind.axis is not Axis.AFFINE:
        return False
    return later.reader is None or other not in later.reader.path()


def _offset(tile: Storage, write: Write) -> tuple[int, Slopes]:
    """Of the first element, with all the tiles that one stands for laid end to end."""
    place, stride = write.place, tile.type.nbytes * 2
    start, slopes = form_of(place.start)
    rows, row_slopes = form_of(place.partition)
    width = place.strides[0]
    total = {
        span: slopes.get(span, 0) + width * row_slopes.get(span, 0)
        for span in {*slopes, *row_slopes}
    }
    start += rows * width
    positions = place.storage.positions if isinstance(place.storage, Member) else {}
    for span in reversed(tile.spans):
        first, moves = form_of(moved(symbol(0, {span: stride}), positions))
        start, stride = start + first, stride * span.count
        total |= {other: total.get(other, 0) + slope for other, slope in moves.items()}
    return start, total


def _reach(write: Write) -> list[Term]:
    """How far an element of the view may lie from another."""
    pattern = write.place.get_pattern()
    return [Term(abs(stride), 1 - size, size - 1) for stride, size in pattern]


def _gap(
    ours: Slopes, theirs: Slopes, shared: Sequence[Span], advanced: Span | None
) -> Iterator[Term]:
    """The later offset less the earlier, but for their constants."""
    for span in {**ours, **theirs}:
        earlier, later, last = ours.get(span, 0), theirs.get(span, 0), span.count - 1
        if span is advanced:
            yield from (Term(later - earlier, 0, last - 1), Term(later, 1, last))
        elif span in shared:
            yield Term(later - earlier, 0, last)
        else:
            yield from (Term(-earlier, 0, last), Term(later, 0, last))
