"""Removes copies by pointing their neighbours at the other side.

Both rewrites need a private tile that is written once, whole, and holds its elements as the other
side of the copy does. A *load* goes if its source is not written while the tile is in use. A
*store* goes if it is the tile's only reader, and nothing touches its destination between the
tile's writer and itself.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nki_dialect.affine import Expr
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.ops.fields import Use
from nki_interpreter.semantics import Direct, Move
from nki_interpreter.tuned.plan import (
    DST,
    Assign,
    Buffer,
    Declare,
    Loop,
    Node,
    Role,
    Step,
    View,
    blocks_of,
)


class _Use(NamedTuple):
    position: int
    """Of the block's node that is, or holds, the step."""
    step: Step
    name: str
    ranges: Ranges
    """Of the loops round the step."""

    @property
    def view(self) -> View:
        return self.step.views[self.name]


class _Uses:
    """The reads, or the writes, of one buffer."""

    def __init__(self) -> None:
        self.at: dict[int, list[_Use]] = defaultdict(list)

    def __iter__(self) -> Iterator[_Use]:
        return itertools.chain.from_iterable(self.at.values())

    def any_in(self, positions: range) -> bool:
        if len(positions) < len(self.at):
            return any(position in self.at for position in positions)
        return any(position in positions for position in self.at)

    def hand_over(self, position: int, heirs: Sequence[_Use]) -> None:
        del self.at[position]
        for heir in heirs:
            self.at[heir.position].append(heir)


def forward(block: list[Node], ranges: Ranges) -> list[Node]:
    return _Forwarding(block, ranges).run()


class _Forwarding:
    def __init__(self, block: list[Node], ranges: Ranges) -> None:
        self.block = block
        self.declared = {
            node.buffer: position
            for position, node in enumerate(block)
            if isinstance(node, Declare)
        }
        self.reads: dict[Buffer, _Uses] = defaultdict(_Uses)
        self.writes: dict[Buffer, _Uses] = defaultdict(_Uses)
        for position, node in enumerate(block):
            self._collect(position, node, ranges)

    def _collect(self, position: int, node: Node, ranges: Ranges) -> None:
        if isinstance(node, Step):
            for name, view in node.views.items():
                uses = self.writes if Use.WRITE in view.use else self.reads
                uses[view.buffer].at[position].append(_Use(position, node, name, ranges))
        elif isinstance(node, Loop):
            ranges = Ranges(ranges)
            node.bound_index(ranges)
        for block in blocks_of(node):
            for child in block:
                self._collect(position, child, ranges)

    def run(self) -> list[Node]:
        dropped: set[int] = set()
        for rewrite in (self._load, self._store):
            for position, node in enumerate(self.block):
                sides = _sides(node) if isinstance(node, Step) and position not in dropped else None
                if sides and (tile := rewrite(position, *sides)):
                    dropped |= {position, self.declared[tile]}
        return [node for position, node in enumerate(self.block) if position not in dropped]

    def _is_written_once(self, tile: Buffer) -> bool:
        is_ours = tile.role is Role.PRIVATE and tile in self.declared
        return is_ours and _is_single(self.writes[tile])

    def _load(self, position: int, dst: View, source: View) -> Buffer | None:
        tile = dst.buffer
        if not self._is_written_once(tile) or not dst.spans_its_buffer():
            return None
        readers = list(self.reads[tile])
        if any(reader.position <= position for reader in readers):
            return None
        last = max((reader.position for reader in readers), default=position)
        if self.writes[source.buffer].any_in(range(position, last + 1)):
            return None
        views = [_through(reader.view, dst, source, reader.ranges) for reader in readers]
        if None in views:
            return None
        for reader, view in zip(readers, views, strict=True):
            assert view is not None
            reader.step.views[reader.name] = view
        self.reads[source.buffer].hand_over(position, readers)
        return tile

    def _store(self, position: int, dst: View, source: View) -> Buffer | None:
        tile = source.buffer
        if not self._is_written_once(tile) or not _is_single(self.reads[tile]):
            return None
        (writer,) = self.writes[tile]
        if self.block[writer.position] is not writer.step or writer.position > position:
            return None
        if writer.view.use is not Use.WRITE or isinstance(writer.step.meaning, Direct):
            return None
        if not (writer.view.spans_its_buffer() and source.spans_its_buffer()):
            return None
        if not dst.repeats_no_element() or self._is_busy(dst.buffer, writer.position, position):
            return None
        view = _through(writer.view, source, dst, writer.ranges)
        if view is None:
            return None
        writer.step.views[writer.name] = view
        self.writes[dst.buffer].hand_over(position, [writer])
        return tile

    def _is_busy(self, buffer: Buffer, first: int, end: int) -> bool:
        """Whether the nodes from `first` up to `end` touch the buffer, or define an index."""
        return (
            self.declared.get(buffer, -1) > first
            or self.reads[buffer].any_in(range(first, end))
            or self.writes[buffer].any_in(range(first, end))
            or any(isinstance(node, Assign) for node in self.block[first:end])
        )


def _is_single(uses: _Uses) -> bool:
    return len(list(itertools.islice(uses, 2))) == 1


def _sides(step: Step) -> tuple[View, View] | None:
    """The destination and the source of a copy that changes nothing."""
    if not isinstance(step.meaning, Move) or step.meaning.transposed:
        return None
    dst, source = step.views[DST], step.views[step.meaning.source]
    alike = dst.shape == source.shape and dst.dtype is source.dtype and dst.held is source.held
    apart = dst.buffer is not source.buffer and not dst.is_modelled and not source.is_modelled
    return (dst, source) if alike and apart else None


def _through(view: View, tile: View, other: View, ranges: Ranges) -> View | None:
    """`view` in terms of `other`, which pairs element by element with the whole `tile`.

    Each stride and each term of the start is split into steps along the tile's dimensions. That
    is exact as long as no dimension overflows into the next.
    """
    if view.dtype is not tile.dtype or tile.start.value != 0 or min(tile.strides) < 0:
        return None
    dimensions = _paired_dimensions(tile, other)
    reached = [0] * len(dimensions)

    def convert(distance: int, times: int) -> int:
        """`distance` elements of the tile in elements of `other`, covered up to `times` times."""
        converted = 0
        for axis, (stride, _, other_stride) in enumerate(dimensions):
            steps, distance = divmod(distance, stride)
            reached[axis] += steps * times
            converted += steps * other_stride
        return converted

    moving = [stride for stride, size in zip(view.strides, view.shape, strict=True) if size > 1]
    if min([view.start.constant, *view.start.terms.values(), *moving]) < 0:
        return None
    start = other.start + convert(view.start.constant, 1)
    for atom, coefficient in view.start.terms.items():
        low, high = ranges.of_atom(atom)
        if low < 0:
            return None
        start += Expr.of(atom) * convert(coefficient, high)
    strides = tuple(convert(s, size - 1) for s, size in zip(view.strides, view.shape, strict=True))
    if any(steps >= size for steps, (_, size, _) in zip(reached, dimensions, strict=True)):
        return None
    return replace(view, buffer=other.buffer, start=start, strides=strides)


def _paired_dimensions(tile: View, other: View) -> list[tuple[int, int, int]]:
    """The tile's stride, the size and the other's stride: outermost first, and merged."""
    merged: list[tuple[int, int, int]] = []
    for stride, size, other_stride in sorted(
        zip(tile.strides, tile.shape, other.strides, strict=True)
    ):
        if size == 1:
            continue
        if merged and other_stride == merged[-1][2] * merged[-1][1]:
            merged[-1] = merged[-1][0], merged[-1][1] * size, merged[-1][2]
        else:
            merged.append((stride, size, other_stride))
    return merged[::-1]
