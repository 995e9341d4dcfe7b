"""Scalar expansion: the tiles that outlive their iteration become the members of one family.

    tiles = [load(i) for i in range(8)]     %tiles = nki.family : !nki.family<8 x ...>
    use(tiles[3])                           nki.for %i = 0 to 8 { load into %tiles[%i] }
                                            use %tiles[3]

Invariant: each tile is one member, with its own address, and is declared ahead of all its uses.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue

from nki_dialect.ir.affine import Expr
from nki_dialect.ir.types import FamilyType, TensorType, dense_strides
from nki_dialect.ops import AllocOp, FamilyOp
from nki_dialect.ops.memory import Placement
from nki_dialect.tracer.recording.records import (
    BlockInserter,
    Loop,
    Member,
    Record,
    Region,
    Scope,
    Storage,
    Template,
)
from nki_dialect.tracer.recording.symbols import Abandoned, extremes, form_of, moved, symbol
from nki_dialect.tracer.recording.traversal import records_in


def name_unpacked_tiles(escaped: Sequence[Storage]) -> None:
    """After `a, b = [nl.load(x) for x in pair]`, each tile has a name and so stays by itself."""
    for loop, site in {(tile.anchor, tile.site) for tile in escaped if len(tile.site.names) > 1}:
        scopes = loop.iterations if isinstance(loop, Loop) else []
        records = (record for scope in scopes for record in records_in(scope))
        tiles = [record.result for record in records if record.site is site and record.result]
        if len(tiles) == len(site.names):
            for tile, name in zip(tiles, site.names, strict=True):
                tile.unpacked_as = name


def close_gaps(scopes: Iterable[Scope]) -> None:
    """Take back the names of escaped tiles.

    Only the first iteration allocates a lazy tile that all of them fill. If that used up a name,
    its own tiles would be named unlike their twins, and it would not fold with the others.
    """
    for scope in scopes:
        gaps = 0
        records = (item.head if isinstance(item, Region) else item for item in scope.items)
        for record in records:
            if isinstance(record, Record) and (storage := record.result):
                if storage.anchor is None:
                    storage.name -= gaps
                else:
                    gaps += 1
        scope.next_name -= gaps


def declare_families(escaped: Sequence[Storage], unused: Sequence[Storage]) -> None:
    """Give each escaped tile a family, declared ahead of the loop or region that it left.

    The tiles that one line makes during one execution of a loop are a family, in the order that
    they were made. All families of that line get the size of the largest, so that the loops round
    them can fold. A member that is never used takes no memory.
    """
    groups: dict[Hashable, list[Storage]] = defaultdict(list)
    for storage in sorted(escaped, key=lambda storage: storage.serial):
        groups[storage.anchor, _likeness(storage)].append(storage)
    _fill_gaps(groups, unused)

    sizes: dict[Hashable, int] = defaultdict(int)
    for members in groups.values():
        sizes[_kind(members)] = max(sizes[_kind(members)], _number(members))
    templates: dict[Hashable, Template] = {}
    for members in groups.values():
        first, kind = members[0], _kind(members)
        if kind not in templates:
            templates[kind] = _template(first.type, sizes[kind], _addresses(members))
        family = Storage(first.type, first.site, first.serial, first.home, first.home.new_name())
        family.unpacked_as = first.unpacked_as
        for member in members:
            member.name = family.name
        assert first.anchor is not None
        declaration = Record(templates[kind], first.site, label=first.label, result=family)
        first.anchor.families.append(declaration)


def _number(tiles: Sequence[Storage], depth: int = 0) -> int:
    """Number the tiles from 0, with all that they stand for, and give how many those are."""
    count = 0
    for spans, group in itertools.groupby(tiles, lambda tile: tile.spans[depth : depth + 1]):
        alike = list(group)
        if not spans:
            for member, tile in enumerate(alike, start=count):
                tile.member = member
            count += len(alike)
            continue
        each = _number(alike, depth + 1)
        for tile in alike:
            tile.member += symbol(count, {spans[0]: each})
        count += each * spans[0].count
    return count


def place_members(escaped: Sequence[Storage], members: Sequence[Member]) -> None:
    """Once the families are declared, say which tile of one each `Member` is.

    All the tiles that one stands for must have escaped as far as it has.
    """
    reached: dict[Storage, int] = defaultdict(int)
    for member in members:
        tile = member.tile
        member.name, member.member = tile.name, moved(tile.member, member.positions)
        if member.anchor is tile.anchor and member.positions.keys() == set(tile.spans):
            strides = dense_strides(tuple(span.count for span in tile.spans))
            positions = map(member.positions.__getitem__, tile.spans)
            reached[tile] |= _bits(sum(map(operator.mul, positions, strides)))
    for tile in escaped:
        is_whole = reached[tile].bit_count() == math.prod(span.count for span in tile.spans)
        if tile.spans and (not is_whole or tile.address or len(tile.site.names) > 1):
            raise Abandoned("the tiles of some skipped iterations outlive them, but not all")


def _bits(number: int) -> int:
    """The set of a number's values."""
    bits = 1 << extremes(number)[0]
    for span, slope in form_of(number)[1].items():
        done = 1
        while done < span.count:
            more = min(done, span.count - done)
            bits, done = bits | bits << abs(slope) * more, done + more
    return bits


def _likeness(tile: Storage) -> Hashable:
    return tile.site, tile.type, bool(tile.address), tile.unpacked_as


def _fill_gaps(groups: Mapping[Hashable, list[Storage]], unused: Sequence[Storage]) -> None:
    """Count the unused tiles of a pinned list among its members.

    A kernel may use only a triangle of `tiles[i][j]`. Numbered without gaps, the members would be
    quadratic in `i`, and their addresses would follow no period.
    """
    filled: dict[Hashable, list[Storage]] = {}
    for tile in unused:
        scope, is_skipped = tile.home, False
        while tile.address and scope.parent is not None:
            key, is_skipped = (scope.part_of, _likeness(tile)), is_skipped or bool(scope.span)
            if len(members := groups.get(key, [])) > 1:
                if is_skipped:
                    raise Abandoned("skipped iterations make members of a pinned list")
                tile.home, tile.anchor = scope.parent, scope.part_of
                filled.setdefault(key, members).append(tile)
                break
            scope = scope.parent
    for members in filled.values():
        members.sort(key=lambda storage: storage.serial)


def _addresses(members: Sequence[Storage]) -> tuple[tuple[int, int], ...]:
    return tuple((m.address[0], m.address[1]) for m in members if m.address)


def _kind(members: Sequence[Storage]) -> Hashable:
    first = members[0]
    return first.site, first.type, first.home.next_name // Scope.NAMES, _addresses(members)


def _template(tile: TensorType, size: int, addresses: Sequence[tuple[int, int]]) -> Template:
    def build(builder: BlockInserter, _: Sequence[SSAValue], __: Sequence[Expr]) -> SSAValue:
        op: AllocOp | FamilyOp = AllocOp.of(tile)
        if size > 1:
            op = FamilyOp.create(result_types=[FamilyType(IntAttr(size), tile)])
        if addresses:
            op.place(Placement.PINNED, addresses)
        return builder.insert(op).result

    return Template(build)
