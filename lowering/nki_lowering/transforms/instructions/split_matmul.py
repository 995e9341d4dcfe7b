"""`nki-split-matmul{at=I}`, inexact: a float32 product as two or three cheaper ones.

```mlir
nki.dma_copy(dst = %a, src = %x)
nki.tensor_copy(dst = %a_high, src = %a)                                      // to bfloat16
nki.tensor_tensor(dst = %a_low, data1 = %a, data2 = %a_high, op = subtract)   // and its rest
...
nki.nc_matmul(dst = %sum, stationary = %a_low, moving = %b_high)
nki.nc_matmul(dst = %sum, stationary = %a_high, moving = %b_low)
nki.nc_matmul(dst = %sum, stationary = %a_high, moving = %b_high)
```

The array takes four passes over float32, and these take three. An infinite operand, or one that
rounds to infinity, gives NaN. A tile is split where it is written, for all the matmuls that read
it.

Wider halves take more room, and need only two passes. They are scaled, so they overflow from 1/256
of the largest float32.

| `halves` | Passes | Bytes | Relative error |
| --- | --- | --- | --- |
| `bfloat16` | 3 | 4 | 2^-18 |
| `mixed` | 2 | 6 | 2^-16 |
| `tfloat32` | 2 | 8 | 2^-17 |
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Operation, SSAValue

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.ordering import reaching_writes
from nki_dialect.analysis.traversal import users, writers
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.enums import Engine, Space
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.types import FamilyType, TensorType, member_count, tensor_type
from nki_dialect.ops import MatmulOp, TensorCopyOp, TransposeOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, label_of
from nki_dialect.rewriting.rewriter import KernelRewriter
from nki_lowering.transforms.instructions.base import InstructionPass
from nki_lowering.transforms.instructions.calls import (
    Call,
    is_plain_tile,
    new_tile,
    substitute,
)
from nki_lowering.transforms.instructions.halves import HIGH, LOW, SCHEMES, Scheme
from nki_lowering.transforms.instructions.links import operand, require_rewritable, uses_of
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, number

_FACTORS = "stationary", "moving"
_PICKER = "picker"
"""The ones and zeros with which a matmul transposes. Each half needs them in its own dtype."""


@dataclass(frozen=True)
class SplitMatmulPass(InstructionPass):
    name = "nki-split-matmul"
    DONE: ClassVar = "split"
    EXACT: ClassVar = False
    CAVEAT: ClassVar = "a split matmul gives NaN for an operand that is infinite or beyond 1e36"
    AIMS_AT: ClassVar = (MatmulOp,)

    halves: str = "bfloat16"
    """Their dtype, or `mixed`."""
    early: bool = False
    """Whether an operand that is transposed on its way is split before that."""

    def planned(self, ops: Ops) -> Plan:
        if not _is_float32_product(op := self.subject(ops)):
            raise Refusal("it is no product of float32 tiles")
        if (scheme := SCHEMES.get(self.halves)) is None:
            message = f"`halves` must be one of {', '.join(SCHEMES)}, found {self.halves}"
            raise RuleError(message, Code.BAD_ARGUMENT).at_op(op)
        split = _Split(_sharing_tiles(op), scheme, early=self.early)
        if self.early and not split.carriers:
            raise Refusal("no operand is transposed on its way")
        names = ", ".join(dict.fromkeys(f"`{label_of(tile)}`" for tile in split.sources))
        kinds = " and ".join(dict.fromkeys(map(str, scheme.dtypes.values())))
        summary = f"split {names} into {kinds}, for {len(scheme.products)} cheaper products each"
        return Plan(op, summary, split.rewrite)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        if not isinstance(op, MatmulOp) or not _is_float32_product(op):
            return
        if op is min(_sharing_tiles(op), key=number):
            for halves in SCHEMES:
                if target_of(op).speeds.float32_transpose_passes > 2:
                    yield cls(number(op), halves, early=True)
                yield cls(number(op), halves)


def _is_float32_product(op: Operation) -> bool:
    if not isinstance(op, MatmulOp) or op.is_transpose:
        return False
    return all(tensor.value.type.dtype is float32 for tensor in op.tensors())


def _sharing_tiles(first: Instruction) -> list[Instruction]:
    """The products that are linked to one by the tiles that they read."""
    found, tiles = [first], set[SSAValue]()
    for op in found:
        for tile in (operand(op, field).root for field in _FACTORS):
            others = () if tile in tiles else dict.fromkeys(users(tile))
            found += (o for o in others if isinstance(o, MatmulOp) and _is_new(o, found))
            tiles.add(tile)
    return found


def _is_new(op: MatmulOp, found: Sequence[Instruction]) -> bool:
    return _is_float32_product(op) and op not in found


class _Split:
    """Decides where each tile is split, and with which calls."""

    def __init__(self, products: Sequence[Instruction], scheme: Scheme, *, early: bool) -> None:
        self.scheme = scheme
        self.halves: dict[tuple[SSAValue, str], Allocation] = {}
        self.replacements = {op: list(self._products(op)) for op in products}
        self.additions: dict[Instruction, list[Call]] = {}
        self.carriers: list[Instruction] = []
        """The transposes, and their copies, that are done for each half."""
        self.fields: dict[SSAValue, str] = {}
        """The tiles to split, each with the field of the products that it ends up in."""
        for op, field in itertools.product(products, _FACTORS):
            self._take(operand(op, field).root, field)
        for tile in list(self.fields) if early else ():
            if carriers := self._carriers(tile):
                self._carry(tile, carriers)
        self.sources = [tile for tile in self.fields if self.fields[tile] != _PICKER]
        served = set(self.replacements)
        for tile in self.fields:
            self._split_writes(tile, served)
        for op, calls in (*self.replacements.items(), *self.additions.items()):
            require_rewritable([op])
            for call in calls:
                call.require_legal(target_of(op))

    def _take(self, tile: SSAValue, field: str) -> None:
        both = {self.fields.setdefault(tile, field), field}
        if len(both) > 1 and (_PICKER in both or not self.scheme.is_symmetric):
            raise Refusal(f"`{label_of(tile)}` would need two kinds of halves")

    def _carry(self, tile: SSAValue, carriers: Sequence[Instruction]) -> None:
        """Split what is transposed into a tile, in place of that."""
        field = self.fields.pop(tile)
        self.carriers += carriers
        for op in carriers:
            self.replacements[op] = list(self._for_each_half(op))
            for read in () if isinstance(op, TensorCopyOp) else accesses(op):
                if read.field != "dst":
                    self._take(read.root, _PICKER if read.field == "moving" else field)

    def _half(self, access: Access, which: str) -> Access:
        """The same elements of a tile that has the shape of this one."""
        root, whole = access.root, tensor_type(access.root)
        if not is_plain_tile(root.owner) or {whole.dtype, access.view.dtype} != {float32}:
            raise Refusal(f"`{label_of(root)}` is no plain float32 tile")
        assert isinstance(root.owner, Allocation)
        if (root, which) not in self.halves:
            widens = whole.space is Space.PSUM and not target_of(root.owner).has_exact_transpose
            kind = TensorType.of(
                whole.shape, float32 if widens else self.scheme.dtypes[which], whole.space
            )
            is_family = isinstance(root.type, FamilyType)
            made = FamilyType(IntAttr(member_count(root)), kind) if is_family else kind
            half = self.halves[root, which] = type(root.owner).create(result_types=[made])
            half.results[0].name_hint = f"{root.name_hint or 'tile'}_{which}"
        half = self.halves[root, which]
        view = TensorType.of(access.view.shape, half.tile.dtype, whole.space)
        return replace(access, root=half.results[0], view=view)

    def _products(self, op: Instruction) -> Iterator[Call]:
        call = Call.of(op).but(is_stationary_onezero=None, is_moving_onezero=None)
        for left, right in self.scheme.products:
            stationary, moving = (
                self._half(call["stationary"], left),
                self._half(call["moving"], right),
            )
            yield call.but(stationary=stationary, moving=moving)
            if call["accumulate"] is not None:
                call = call.but(accumulate=Expr(1))

    def _carriers(self, tile: SSAValue) -> list[Instruction]:
        """The copies and the transposes that fill a tile, if they do nothing else."""
        copies = writers(tile)
        if not all(isinstance(op, TensorCopyOp) for op in copies):
            return []
        banks = dict.fromkeys(operand(op, "src").root for op in copies)
        transposes = [op for bank in banks for op in writers(bank)]
        involved = {*copies, *transposes, *self.replacements}
        is_private = all(involved.issuperset(users(root)) for root in (tile, *banks))
        return copies + transposes if is_private and all(map(_is_transpose, transposes)) else []

    def _for_each_half(self, op: Instruction) -> Iterator[Call]:
        call = Call.of(op)
        if isinstance(op, MatmulOp):
            call = call.but(is_stationary_onezero=None)
        for which in HIGH, LOW:
            halves = {access.field: self._half(access, which) for access in accesses(op)}
            yield call.but(**halves)

    def _split_writes(self, tile: SSAValue, served: set[Instruction]) -> None:
        if not served.isdisjoint(writers(tile)):
            raise Refusal(f"`{label_of(tile)}` is transposed twice")
        uses = list(uses_of(tile))
        reads = [(op, access) for op, access in uses if Use.READ in access.use]
        stays = any(op not in served for op, _ in reads)
        wanted = ((op, access.field) for op, access in reads if stays and op in served)
        reaching = {write for read in wanted for write in reaching_writes(*read)}
        for op, written in uses:
            if Use.WRITE not in written.use or (stays and op not in reaching):
                continue
            call = Call.of(op)
            if stays or written.field != "dst" or op in self.replacements:
                self.additions.setdefault(op, []).extend(self._halving(written, written))
            elif isinstance(op, TensorCopyOp) and op.src.type.dtype is float32:
                self.replacements[op] = self._halving(call["src"], written)
            else:
                whole = new_tile(written.view.shape, float32, tile.name_hint or "whole")
                self.replacements[op] = [call.but(dst=whole), *self._halving(whole, written)]

    def _halving(self, value: Access, place: Access) -> list[Call]:
        high, low = self._half(place, HIGH), self._half(place, LOW)
        if (field := self.fields[place.root]) == _PICKER:
            return [Call.to(TensorCopyOp, dst=half, src=value) for half in (high, low)]
        return self.scheme.halve(value, high, low, field)

    def rewrite(self) -> None:
        for (root, _), half in self.halves.items():
            assert isinstance(root.owner, Operation)
            KernelRewriter.before(root.owner).insert(half)
        for op, calls in self.additions.items():
            rewriter = KernelRewriter.after(op)
            for call in calls:
                call.emit(rewriter)
        for op, calls in self.replacements.items():
            substitute([op], calls, op)


def _is_transpose(op: Instruction) -> bool:
    if isinstance(op, MatmulOp):
        return op.is_transpose and op.accumulate in (None, ZERO)
    return isinstance(op, TransposeOp) and op.runs_on(target_of(op)) is Engine.tensor
