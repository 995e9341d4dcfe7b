"""What `accumulate=None` does: whether a matmul adds to its PSUM tile, or overwrites it.

Such a matmul adds to just the elements that a matmul has written since the tile was made.

```mlir
%sum = nki.alloc : !nki.tensor<128x512xf32, psum>
nki.for affine %k = 0 to 8 {
  nki.nc_matmul(dst = %sum, ...)   // adds where %k > 0
}
```

If all the matmuls of a tile write one view, the answer has that closed form. Otherwise one life of
the tile is replayed on their regions alone. That succeeds if each adds always, never, or in all but
the first pass over its region.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from nki_dialect.analysis.access import Access, accesses, reach
from nki_dialect.analysis.traversal import ancestors
from nki_dialect.chip.targets import Target
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ops import ForOp, IfOp, WhileOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import PSUM_ACCUMULATION, Instruction
from nki_dialect.ops.memory import Allocation

_MOST_REPLAYED = 1 << 14


class WrittenRegion(NamedTuple):
    """The elements of a tile that a matmul writes. All but the partitions are in bytes."""

    partition: int
    rows: int
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(access: Access) -> WrittenRegion:
        """The region of `access`, were it at the start of its tile."""
        strides = tuple(stride * access.view.dtype.itemsize for stride in access.strides[1:])
        return WrittenRegion(0, access.view.rows, 0, access.view.shape[1:], strides)

    def moved(self, partition: int, start: int) -> WrittenRegion:
        return WrittenRegion(partition, self.rows, start, self.shape, self.strides)

    def may_overlap(self, other: WrittenRegion) -> bool:
        below, above = _reach(self.strides, self.shape)
        other_below, other_above = _reach(other.strides, other.shape)
        return (
            self.partition < other.partition + other.rows
            and other.partition < self.partition + self.rows
            and self.start + below <= other.start + other_above
            and other.start + other_below <= self.start + above
        )


@lru_cache(maxsize=256)
def _reach(strides: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, int]:
    return reach(zip(strides, shape, strict=True))


def accumulates(op: Instruction) -> bool:
    """Whether it is a matmul."""
    return PSUM_ACCUMULATION in op.state()


def is_implicit(op: Instruction) -> bool:
    """Whether it is a matmul that leaves `accumulate` open."""
    return Use.READ in op.state().get(PSUM_ACCUMULATION, Use.WRITE)


def destination(matmul: Instruction) -> Access:
    return next(accesses(matmul))


def may_cross_banks(access: Access, target: Target) -> bool:
    """Whether an operand in PSUM may lie in more than one bank."""
    bank, offset = target.psum_bank_bytes // access.view.dtype.itemsize, access.offset
    period, (below, above) = math.gcd(bank, *offset.terms.values()), reach(access.pattern[1:])
    return (offset.constant + below) % period + above - below >= period


def matmuls_by_tile(ops: Iterable[object]) -> dict[Allocation, list[Instruction]]:
    """All the matmuls of each tile that has an implicit one."""
    found: dict[Allocation, list[Instruction]] = defaultdict(list)
    for op in ops:
        if isinstance(op, Instruction) and accumulates(op):
            tile = destination(op).root.owner
            assert isinstance(tile, Allocation)
            found[tile].append(op)
    return {tile: matmuls for tile, matmuls in found.items() if any(map(is_implicit, matmuls))}


def accumulate_conditions(
    tile: Allocation, matmuls: Sequence[Instruction]
) -> dict[Instruction, Expr] | None:
    """For each implicit matmul, an index that is positive just when it adds. None if unknown.

    `matmuls` are all that write the tile, or some members of it, in program order.
    """
    assert tile.parent is not None
    sites = [_Site(op, destination(op), _nest(op, tile.parent)) for op in matmuls]
    conditions = _closed_form(sites, tile.parent) or _by_replay(sites, tile.parent)
    if conditions is None:
        return None
    return {op: when for op, when in zip(matmuls, conditions, strict=True) if is_implicit(op)}


class _Site(NamedTuple):
    op: Instruction
    dst: Access
    loops: list[ForOp] | None
    """Those round it in one life of the tile, outermost first. None unless it is sure to run."""

    @property
    def indices(self) -> tuple[Expr, Expr, Expr]:
        return self.dst.member, self.dst.partition, self.dst.offset

    def passes_done(self) -> Expr:
        """Positive unless this is the first iteration of each loop that leaves `dst` in place."""
        repeating = (
            loop
            for loop in self.loops or ()
            if loop.trips() != 1 and not any(i.depends_on(loop.index) for i in self.indices)
        )
        return sum((Expr.of(loop.index) - loop.bounds()[0] for loop in repeating), ZERO)


def _nest(op: Instruction, life: Block) -> list[ForOp] | None:
    loops = []
    for outer in ancestors(op, life):
        if isinstance(outer, ForOp) and outer.trips() and outer.bounds()[0].value is not None:
            loops.append(outer)
        elif isinstance(outer, ForOp | WhileOp | IfOp):
            return None
    return loops[::-1]


def _is_fixed(variable: SSAValue, life: Block) -> bool:
    """Whether it has one value throughout one life of the tile."""
    block = variable.owner if isinstance(variable.owner, Block) else variable.owner.parent
    return block is None or block is life or not life.is_ancestor(block)


def _closed_form(sites: Sequence[_Site], life: Block) -> list[Expr] | None:
    """All must write one view, which may be in a different member for each value of one index."""
    first, *others = sites
    if first.loops is None:
        return None
    view = first.indices, first.dst.view, first.dst.strides
    if any((site.indices, site.dst.view, site.dst.strides) != view for site in others):
        return None
    moving = {v for index in first.indices for v in index.variables() if not _is_fixed(v, life)}
    if len(moving) > 1 or not all(first.dst.member.slope(variable) for variable in moving):
        return None
    if not moving <= {loop.index for loop in first.loops}:
        return None
    return [first.passes_done(), *[Expr(1)] * len(others)]


def _by_replay(sites: Sequence[_Site], life: Block) -> list[Expr] | None:
    if any(site.loops is None for site in sites):
        return None
    executions = (math.prod(loop.trips() or 1 for loop in site.loops or ()) for site in sites)
    if sum(executions) > _MOST_REPLAYED or (places := _moving_parts(sites, life)) is None:
        return None
    guesses = {site.op: [ZERO, Expr(1), site.passes_done()] for site in sites}
    regions = {site.op: WrittenRegion.of(site.dst) for site in sites}
    implicit = {site.op for site in sites if is_implicit(site.op)}
    written: dict[int, set[WrittenRegion]] = defaultdict(set)
    values: dict[SSAValue, int] = {}
    for op, dst, _ in _replayed(sites, 0, values):
        member, partition, offset = (index.evaluate(values) for index in places[op])
        region = regions[op].moved(partition, offset * dst.view.dtype.itemsize)
        adds = region in written[member]
        if op in implicit:
            if not adds and any(map(region.may_overlap, written[member])):
                return None
            guesses[op] = [guess for guess in guesses[op] if (guess.evaluate(values) > 0) is adds]
            if not guesses[op]:
                return None
        written[member].add(region)
    return [guesses[site.op][0] for site in sites]


def _moving_parts(sites: Sequence[_Site], life: Block) -> dict[Instruction, list[Expr]] | None:
    """Each one's indices without the terms from outside, if those move all the matmuls alike."""
    places: dict[Instruction, list[Expr]] = {}
    shifts = set()
    for site in sites:
        fixed = [_fixed_part(index, life) for index in site.indices]
        places[site.op] = [index - part for index, part in zip(site.indices, fixed, strict=True)]
        own = {loop.index for loop in site.loops or ()}
        if not all(own.issuperset(index.variables()) for index in places[site.op]):
            return None
        shifts.add((*fixed, site.dst.view.dtype.itemsize))
    return places if len(shifts) == 1 else None


def _fixed_part(index: Expr, life: Block) -> Expr:
    terms = {
        atom: coefficient
        for atom, coefficient in index.terms.items()
        if all(_is_fixed(variable, life) for variable in Expr.of(atom).variables())
    }
    return Expr(0, terms)


def _replayed(sites: Sequence[_Site], depth: int, values: dict[SSAValue, int]) -> Iterator[_Site]:
    """The matmuls in the order in which they run, with `values` kept at the loops' indices."""
    groups: dict[Instruction | ForOp, list[_Site]] = defaultdict(list)
    for site in sites:
        groups[site.loops[depth] if site.loops and depth < len(site.loops) else site.op].append(
            site
        )
    for op, inside in groups.items():
        if not isinstance(op, ForOp):
            yield from inside
            continue
        lower, upper = op.bounds()
        for index in range(lower.constant, upper.constant, op.step):
            values[op.index] = index
            yield from _replayed(inside, depth + 1, values)
