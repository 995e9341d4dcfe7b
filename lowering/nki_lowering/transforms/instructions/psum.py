"""`nki-pass-in-psum{at=I}`: tiles that a `tensor_tensor` reads are made in PSUM.

```mlir
%t = nki.alloc : !nki.tensor<128x512xf32, sbuf>   =>   ... : !nki.tensor<128x512xf32, psum>
nki.reciprocal(dst = %t, data = %x)
nki.tensor_tensor(dst = %y, data1 = %t, data2 = %z, op = multiply)
```

On trn1 two inputs in SBUF take turns at one port, so one in PSUM halves the instruction's time.
The pass takes the float32 tiles of the instruction's block that gain most, while banks are free.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from xdsl.ir import Block, Operation

from nki_dialect.analysis.access import Access
from nki_dialect.analysis.traversal import users
from nki_dialect.chip.targets import target_of
from nki_dialect.enums import Engine, Space
from nki_dialect.ir.dtypes import float32
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import ActivationOp, AllocOp, TensorScalarOp, TensorTensorOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.shuffles import StreamShuffleOp
from nki_dialect.rewriting.rewriter import KernelRewriter, modelled_on
from nki_lowering.transforms.instructions.base import InstructionPass
from nki_lowering.transforms.instructions.calls import Call, is_plain_tile, new_tile, substitute
from nki_lowering.transforms.instructions.links import require_rewritable
from nki_lowering.transforms.loops.nests import function_of
from nki_lowering.transforms.targeted import Ops, Plan, Refusal, number
from nki_lowering.utils.pressure import Pressure

_MAYBE_SCALAR = ActivationOp, TensorScalarOp


@dataclass(frozen=True)
class PassInPsumPass(InstructionPass):
    name = "nki-pass-in-psum"
    DONE: ClassVar = "passed in PSUM"
    AIMS_AT: ClassVar = (TensorTensorOp,)

    def planned(self, ops: Ops) -> Plan:
        op = self.subject(ops)
        assert op.parent is not None
        choice = PsumChoice(op.parent)
        if not choice.moved:
            raise Refusal("no tile of its block would gain, and find a free bank")
        names = ", ".join(dict.fromkeys(f"`{tile.label}`" for tile in choice.moved))
        summary = f"made {names} in PSUM, which the vector engine reads beside SBUF"
        return Plan(op, summary, choice.rewrite)

    @classmethod
    def proposals(cls, op: Operation) -> Iterator[Self]:
        siblings = op.parent.ops if isinstance(op, TensorTensorOp) and op.parent else ()
        if op is next((other for other in siblings if isinstance(other, TensorTensorOp)), None):
            yield cls(number(op))


def _suits(tile: AllocOp) -> bool:
    """It takes two banks at most, to leave room for rings. Only the streaming engines use it."""
    kind, target = tile.tile, target_of(tile)
    if not is_plain_tile(tile) or (kind.space, kind.dtype) != (Space.SBUF, float32):
        return False
    return kind.row_bytes <= 2 * target.psum_bank_bytes and all(
        isinstance(op, Instruction)
        and not isinstance(op, StreamShuffleOp)
        and op.runs_on(target) in (Engine.vector, Engine.scalar)
        for op in users(tile.result)
    )


class PsumChoice:
    """The tiles of a block that go to PSUM, taken greedily."""

    def __init__(self, block: Block) -> None:
        self.moved: dict[AllocOp, Access] = {}
        self.calls: dict[Instruction, Call] = {}
        tiles = [tile for tile in block.ops if isinstance(tile, AllocOp) and _suits(tile)]
        pressure = Pressure(function_of(next(iter(block.ops))), Space.PSUM)
        for tile in sorted(tiles, key=self._gain, reverse=True):
            if self._gain(tile) <= 0:
                continue
            if pressure.reserve(pressure.live_ranges.lives[tile], tile.tile.row_bytes):
                self.moved[tile] = _home(tile)
                self.calls |= self._with(tile, self.moved[tile])

    def _with(self, tile: AllocOp, home: Access) -> dict[Instruction, Call]:
        def there(access: Access) -> Access:
            view = TensorType.of(access.view.shape, access.view.dtype, Space.PSUM)
            return replace(access, root=home.root, view=view)

        calls = {op: self._call(op) for op in users(tile.result) if isinstance(op, Instruction)}
        return {
            op: call.but(**{a.field: there(a) for a in call.operands() if a.root is tile.result})
            for op, call in calls.items()
        }

    def _call(self, op: Instruction) -> Call:
        return self.calls.get(op) or Call.of(op)

    def _gain(self, tile: AllocOp) -> float:
        """In seconds for one execution of each user, or 0 if one of them refuses."""
        target, gain = target_of(tile), 0.0
        try:
            for op, call in self._with(tile, _home(tile)).items():
                require_rewritable([op])
                call.require_legal(target)
                if call.engine(target) is not op.runs_on(target):
                    return 0.0
                gain += self._call(op).seconds(target) - call.seconds(target)
                # The scalar engine would keep the vector engine from PSUM meanwhile.
                if target.speeds.engines_share_ports and isinstance(op, _MAYBE_SCALAR):
                    gain -= call.seconds(target) / 2
        except Refusal:
            return 0.0
        return gain

    def rewrite(self) -> None:
        for tile, home in self.moved.items():
            assert isinstance(home.root.owner, AllocOp)
            KernelRewriter.before(tile).insert(modelled_on(home.root.owner, tile))
        for op, call in self.calls.items():
            substitute([op], [call], op)


def _home(tile: AllocOp) -> Access:
    return new_tile(tile.tile.shape, float32, tile.result.name_hint, Space.PSUM)
