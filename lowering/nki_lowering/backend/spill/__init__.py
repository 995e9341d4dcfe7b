"""`nki-spill`: spill ahead of the allocator, so that what remains on the chip can rotate.

```mlir
%big = nki.alloc : !tile
nki.for affine %i = 0 to 8 { /* reads %big, and leaves it no room */ }
```

becomes

```mlir
%home = nki.alloc {nki.spill} : !nki.tensor<..., private_hbm>
nki.for affine %i = 0 to 8 {
  %big = nki.alloc ring 2 by %i : !part
  nki.dma_copy(dst = %big, src = ...)
```

It tries rematerialisation first (`reloads`), and then the allocator's own spill code. Each is tried
on a copy of the function, which takes its place only if it then fits with no further spill.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from nki_dialect.analysis.traversal import ancestors
from nki_dialect.chip.targets import target_of
from nki_dialect.diagnostics import KernelError
from nki_dialect.enums import Space
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.optimizations import Optimization, is_disabled
from nki_dialect.ir.types import TensorType
from nki_dialect.ops import AllocOp, FamilyOp, ForOp, TensorCopyOp, UnrolledOp
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.ops.tile_groups import group_of, group_repeated_tiles
from nki_dialect.rewriting.rewriter import KernelRewriter
from nki_dialect.verification import kernels
from nki_lowering.backend.allocate import PlacingPass, TrialCache, allocate
from nki_lowering.backend.multi_buffer import rotate_undirected
from nki_lowering.backend.spill.forwarding import forward_stores
from nki_lowering.backend.spill.reloads import reload_inputs
from nki_lowering.backend.spill.residence import copy_members_for_loops
from nki_lowering.transforms.hoist.arithmetic import hoist_arithmetic

_HEADROOM = 1 / 8
"""The share of SBUF that is freed for rings, if it holds two of any operand."""


@dataclass(frozen=True)
class SpillPass(PlacingPass):
    """Without rings, each reload would wait for the last use of the one before."""

    name = "nki-spill"

    def place(self, module: ModuleOp, trials: TrialCache) -> None:
        for function in kernels(module):
            if is_disabled(function, Optimization.ROTATION):
                continue
            is_free = not any(tile.placement or tile.ring for tile in _tiles(function))
            if is_free and not trials.fits(function):
                _replace_by_first_success(function, trials)


def _replace_by_first_success(function: FuncOp, trials: TrialCache) -> None:
    rewriter = KernelRewriter.after(function)
    spills = partial(_spills_and_rotates, is_sbuf_full=not trials.fits(function, Space.SBUF))
    for attempt in (_reloads_and_rotates, spills):
        copy = rewriter.insert(function.clone())
        if attempt(copy, trials):
            rewriter.erase(function)
            return
        rewriter.erase(copy)


def _reloads_and_rotates(function: FuncOp, trials: TrialCache) -> bool:
    if has_succeeded := reload_inputs(function, trials):
        rotate_undirected(function, trials)
    return has_succeeded


def _tiles(function: FuncOp) -> list[Allocation]:
    return [op for op in function.walk() if isinstance(op, Allocation) and op.tile.space.on_chip]


def _spills_and_rotates(function: FuncOp, trials: TrialCache, *, is_sbuf_full: bool) -> bool:
    copy_members_for_loops(function)
    reservation = _reservation(function) if is_sbuf_full else []
    own_tiles = set(_tiles(function))
    try:
        allocate(function, trials)
    except KernelError:
        return False  # the allocator will say why, or else manage with all of SBUF
    for op in reversed(reservation):
        KernelRewriter.before(op).erase(op)
    for tile in _tiles(function):
        tile.placement_attr = None
        if isinstance(tile, FamilyOp):
            tile.address_list = None
        elif isinstance(tile, AllocOp):
            tile.operands, tile.address_map = [], None
    _group_reloads(function, own_tiles)
    forward_stores(function)
    if not is_disabled(function, Optimization.MIDDLE_END):
        hoist_arithmetic(function, room=1.0)  # reloads that a loop repeats
    rotate_undirected(function, trials)
    return any(tile.ring for tile in _tiles(function)) and trials.fits(function)


def _group_reloads(function: FuncOp, own_tiles: set[Allocation]) -> None:
    """Those of one tensor in a loop's body share a ring with those in the loops inside it.

    So a peeled iteration takes no more room if the source spells it out.
    """
    tiles = _tiles(function)
    places = {
        tile: [(loop, tile.label, tile.tile) for loop in _whole_loops_round(tile) or [function]]
        for tile in tiles
        if tile not in own_tiles and group_of(tile) is None
    }
    innermost = {nest[0] for nest in places.values()}
    origins = (
        (next(place for place in reversed(nest) if place in innermost), [tile])
        for tile, nest in places.items()
    )
    group_repeated_tiles(origins, first=1 + max((group_of(t) or 0 for t in tiles), default=0))


def _whole_loops_round(op: Operation) -> list[Operation]:
    """From the inside out, without the pieces of an unrolled loop."""
    loops = (outer for outer in ancestors(op) if isinstance(outer, ForOp))
    return [loop for loop in loops if not isinstance(loop.parent_op(), UnrolledOp)]


def _reservation(function: FuncOp) -> list[Operation]:
    """A pinned tile that is read at the end, and so holds the top of SBUF throughout."""
    target, block = target_of(function), function.body.block
    nbytes = int(_HEADROOM * target.sbuf_bytes) // target.sbuf_alignment * target.sbuf_alignment
    instructions = (op for op in function.walk() if isinstance(op, Instruction))
    operands = (use.value.type for op in instructions for use in op.tensors())
    widest = max(tile.row_bytes for tile in operands if tile.space.on_chip)
    if 2 * widest > nbytes:
        return []
    kind = TensorType.of((target.partitions, nbytes), dtypes.uint8, Space.SBUF)
    tile = AllocOp.of(kind, Placement.PINNED, [ZERO, Expr(target.sbuf_bytes - nbytes)])
    ops: list[Operation] = [tile, TensorCopyOp.of(dst=tile.result, src=tile.result)]
    assert block.last_op is not None
    return KernelRewriter.before(block.last_op).insert(ops)
