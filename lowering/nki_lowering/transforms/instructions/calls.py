"""Instructions that a transform has in mind, and can judge before it changes the kernel.

```python
narrower = Call.of(op).but(dst=Access.to(copy.dst))
narrower.require_legal(target)
substitute([op, copy], [narrower], at=copy)
```
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.objections import merged, objections_to
from nki_dialect.analysis.ranges import Ranges
from nki_dialect.chip.targets import Target
from nki_dialect.diagnostics import RuleError
from nki_dialect.enums import Engine, Space
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.types import TensorType, restride
from nki_dialect.ops import AllocOp
from nki_dialect.ops.fields import Operand, Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_dialect.rulebook.releases import releases_to_suit
from nki_lowering.transforms.targeted import Refusal


@dataclass(frozen=True)
class Call:
    kind: type[Instruction]
    fields: Mapping[str, Any]
    """What `kind.of` takes, with an `Access` for each tensor."""

    @staticmethod
    def of(op: Instruction) -> Call:
        return Call(type(op), op.arguments() | {access.field: access for access in accesses(op)})

    @staticmethod
    def to(kind: type[Instruction], **fields: object) -> Call:
        return Call(kind, fields)

    def but(self, **fields: object) -> Call:
        return Call(self.kind, {**self.fields, **fields})

    def __getitem__(self, field: str) -> Any:
        return self.fields.get(field)

    def operands(self, use: Use = Use.READ | Use.WRITE) -> list[Access]:
        """The tensors that it uses in such a way."""
        declared = (f for f in self.kind.FIELDS if isinstance(f, Operand) and f.use & use)
        given = ((field, self[field.name]) for field in declared)
        return [replace(a, field=f.name, use=f.use) for f, a in given if isinstance(a, Access)]

    def build(self, rewriter: KernelRewriter) -> Instruction:
        """Insert its views. The instruction is left to the caller."""
        views = {access.field: rewriter.view(access) for access in self.operands()}
        return self.kind.of(**{**self.fields, **views})

    def emit(self, rewriter: KernelRewriter) -> Instruction:
        self.allocate(rewriter)
        return rewriter.insert(self.build(rewriter))

    def allocate(self, rewriter: KernelRewriter) -> None:
        """Insert those of its tiles that come from `new_tile`, and have no place yet."""
        for tile in (access.root.owner for access in self.operands()):
            if isinstance(tile, Allocation) and tile.parent is None:
                rewriter.insert(tile)

    @contextmanager
    def _trial(self) -> Iterator[Instruction]:
        scratch = ModuleOp([])
        try:
            rewriter = KernelRewriter.at_end(scratch.body.block, scratch)
            yield rewriter.insert(self.build(rewriter))
        except RuleError as error:
            raise Refusal(f"{self.kind.name.removeprefix('nki.')} cannot do it: {error}") from None
        finally:
            scratch.drop_all_references()

    def require_legal(self, target: Target) -> None:
        with self._trial() as op:
            op.check_on(target)
            for access in self.operands() if op.runs_on(target) is not Engine.dma else ():
                band = target.start_partitions(access.view.rows).step
                if Ranges().of(access.partition % band) != (0, 0):
                    raise Refusal(f"no engine reaches the first partition of `{access.field}`")
            releases = releases_to_suit()
            for release in dict.fromkeys((releases[0], releases[-1])):
                for objection in objections_to(op, target, release):
                    raise Refusal(f"it would break a rule: {objection.message}")

    def seconds(self, target: Target) -> float:
        with self._trial() as op:
            return op.cost(target).busy

    def engine(self, target: Target) -> Engine:
        with self._trial() as op:
            return op.runs_on(target)


def new_tile(
    shape: Sequence[int], dtype: DType, name: str | None, space: Space = Space.SBUF
) -> Access:
    """The first call that uses it allocates it."""
    tile = AllocOp.of(TensorType.of(tuple(shape), dtype, space)).result
    tile.name_hint = name
    return Access.to(tile)


def substitute(old: Sequence[Instruction], new: Sequence[Call], at: Instruction) -> None:
    """Put calls in the place of `at`, and erase the old instructions and what only they used."""
    rewriter = KernelRewriter.before(at)
    made = [call.emit(rewriter) for call in new]
    for op in (at, *old) if made else ():
        modelled_on(made[-1], op)
    for result in (result for op in old for result in op.results):  # a scalar that was loaded
        rewriter.replace_all_uses_with(result, made[-1].results[result.index])
    erase(old)


def erase(ops: Sequence[Instruction]) -> None:
    tiles = dict.fromkeys(access.root.owner for op in ops for access in accesses(op))
    for op in ops:
        KernelRewriter.before(op).erase_with_views(op)
    for tile in tiles:
        if isinstance(tile, Allocation) and tile.placement is None and tile.ring is None:
            KernelRewriter.before(tile).erase_if_unused(tile)


def same_elements(first: Access, second: Access) -> bool:
    """Whether two operands on the chip give the same elements in the same order."""

    def walk(access: Access) -> tuple[object, ...]:
        start = access.root, access.member, access.partition, access.offset
        return *start, access.view.dtype, access.view.rows, merged(access.pattern[1:])

    return walk(first) == walk(second)


def with_shape(access: Access, shape: Sequence[int], strides: Sequence[int]) -> Access:
    view = TensorType.of(tuple(shape), access.view.dtype, access.view.space)
    return replace(access, view=view, strides=tuple(strides))


def reshaped(access: Access, free: Sequence[int]) -> Access | None:
    """The same elements with other free axes, if strides can say that."""
    strides = restride(access.view.shape[1:], access.strides[1:], tuple(free))
    if strides is None:
        return None
    return with_shape(access, (access.view.rows, *free), (access.strides[0], *strides))


def is_dense(access: Access) -> bool:
    """Whether the elements of each partition follow one another."""
    return merged(access.pattern[1:]) in ((), ((1, access.view.row_elements),))


def is_static(access: Access) -> bool:
    """Whether loop indices alone say where it lies."""
    indices = access.member, access.partition, access.offset
    return all(isinstance(v.owner, Block) for index in indices for v in index.variables())


def is_plain_tile(tile: Operation | Block) -> bool:
    """It lies on the chip, and shares its bytes with no other."""
    if not isinstance(tile, Allocation):
        return False
    return tile.tile.on_chip and tile.placement is None and tile.ring is None


def as_column(access: Access) -> Access | None:
    """The one element of each partition, if it only repeats that."""
    if any(stride for stride, _ in merged(access.pattern[1:])):
        return None
    return with_shape(access, (access.view.rows, 1), (access.strides[0], 1))
