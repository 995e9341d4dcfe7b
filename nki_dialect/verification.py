"""Verification of a whole program, with errors that point to the source."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS as _COMPARISONS
from xdsl.dialects.arith import CmpiOp
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from nki_dialect.analysis.access import Access, Limit, accesses
from nki_dialect.analysis.aliasing import verify_aliasing
from nki_dialect.analysis.liveness import lifetimes
from nki_dialect.analysis.ranges import Ranges, Verdict, find_breach
from nki_dialect.chip.targets import TARGET_ATTRIBUTE, Target, target_of
from nki_dialect.diagnostics import Code, KernelError, RuleError
from nki_dialect.enums import HBM, Axis, Space
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.markers import LOOP_ID, TILE_GROUP, number_of
from nki_dialect.ir.optimizations import disabled_in
from nki_dialect.ir.signature import grid_of, verify_signature
from nki_dialect.ir.types import FamilyType, Modifiers, TensorType, tensor_type
from nki_dialect.ir.versions import VERSION_ATTRIBUTE, check_version
from nki_dialect.ops import ForOp, ScopeOp
from nki_dialect.ops.base import NkiOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, check_address
from nki_dialect.ops.ordering import TAG_ATTRIBUTE, edges_of, is_ordered
from nki_dialect.ops.rules import require
from nki_dialect.support import limits
from nki_dialect.support.xdsl_internals import has_successors, operands_of, walk

_INDEX_LIMIT = 2**62
"""So that the distance between two indices fits 64 bits too."""


def verify(module: ModuleOp, sound: Container[Operation] = ()) -> None:
    """Raise a `KernelError` for the first fault.

    Beside each op's own rules, this checks what no op can see alone: that values are defined
    before they are used, that accesses stay in bounds, and that addresses are legal.
    The ops in `sound` are taken to keep their own rules.
    """
    with _located(module):
        _verify_header(module)
    _verify_definitions(module, set(), limits.NESTING.value())
    ops, ranges = list(walk(module)), Ranges()
    passed: set[object] = set()
    op: Operation = module
    try:
        for op in ops:
            if op not in sound:
                _verify_unless_passed(op, passed)
        for op in ops:
            if isinstance(op, Instruction) or type(op) is ReturnOp:
                _verify_accesses(op, ranges)
            elif type(op) is ForOp:
                _verify_index_fits(op, ranges)
    except VerifyException as error:
        raise _at(op, error) from None
    for function in kernels(module):
        disabled_in(function)  # refuses an unknown name
        _verify_addresses(function, ranges)


def kernels(module: Operation) -> list[FuncOp]:
    """The functions that have a body. It does not look inside them."""
    if isinstance(module, FuncOp):
        return [module] if module.body.blocks else []
    inside = (op for region in module.regions for block in region.blocks for op in block.ops)
    return [function for op in inside for function in kernels(op)]


@contextmanager
def _located(op: Operation) -> Iterator[None]:
    try:
        yield
    except VerifyException as error:
        raise _at(op, error) from None


def _at(op: Operation, error: VerifyException) -> KernelError:
    rule = error if isinstance(error, RuleError) else RuleError(str(error), Code.INVALID_IR)
    return rule.about(op.name).at_op(op)


def _verify_header(module: Operation) -> None:
    target_of(module)
    if (version := module.attributes.get(VERSION_ATTRIBUTE)) is not None:
        if not isinstance(version, IntegerAttr):
            raise VerifyException(f"{VERSION_ATTRIBUTE} must be an integer, found {version}")
        check_version(version.value.data)


def _verify_definitions(op: Operation, visible: set[SSAValue], levels_left: int) -> None:
    if op.regions and levels_left <= 0:
        raise limits.NESTING.exceeded("the program is nested too deeply").at_op(op)
    if not visible.issuperset(operands_of(op)):
        with _located(op):
            raise VerifyException("an operand is used before its definition")
    for region in op.regions:
        for block in region.blocks:
            inside = set() if op.has_trait(IsolatedFromAbove) else visible
            defined: list[SSAValue] = [*block.args]
            inside.update(defined)
            for child in block.ops:
                _verify_definitions(child, inside, levels_left - 1)
                inside.update(child.results)
                defined += child.results
            inside.difference_update(defined)


def _verify_unless_passed(op: Operation, passed: set[object]) -> None:
    """An unrolled kernel has many ops of few signatures, of which one each is enough."""
    if not isinstance(op, NkiOp) or op.regions or has_successors(op):
        _verify_alone(op)
        return
    # What is asked of an op's place depends on the op round it, and on the region that it may end.
    region = op.parent_region()
    assert region is not None
    key = op.signature(), type(region.parent), op.next_op is None and len(region.blocks)
    if key not in passed:
        _verify_alone(op)
        passed.add(key)


def _verify_alone(op: Operation) -> None:
    if op.dialect_name() == "nki":
        _verify_in_function(op)
    elif any(isinstance(kind, TensorType | FamilyType) for kind in op.result_types):
        raise VerifyException("only the nki dialect makes tensors")
    if op.parent is not None:
        for name in (TARGET_ATTRIBUTE, VERSION_ATTRIBUTE):
            if name in op.attributes:
                raise VerifyException(f"{name} belongs on the outermost module")
    op.verify(verify_nested_ops=False)
    if op.attributes:
        _verify_markers(op)
    if isinstance(op, CmpiOp) and not 0 <= op.predicate.value.data < len(_COMPARISONS):
        raise VerifyException(f"there is no comparison {op.predicate.value.data}")
    if isinstance(op, FuncOp) and op.body.blocks:
        _verify_kernel(op)


def _verify_markers(op: Operation) -> None:
    for name in (TILE_GROUP, LOOP_ID, TAG_ATTRIBUTE):
        if name in op.attributes and number_of(op, name) is None:
            raise VerifyException(f"{name} must be an integer, found {op.attributes[name]}")
    if is_ordered(op) and not isinstance(op, Instruction):
        raise VerifyException("only an instruction can be an end of an edge")
    edges_of(op)


def _verify_in_function(op: Operation) -> None:
    parent = op.parent_op()
    if not isinstance(parent, FuncOp) and (parent is None or parent.dialect_name() != "nki"):
        raise VerifyException("expected it in a func.func, or in a region of the nki dialect")


def _verify_kernel(function: FuncOp) -> None:
    blocks, outer = function.body.blocks, function.parent_op()
    while outer is not None:
        if isinstance(outer, FuncOp):
            raise VerifyException("a function cannot lie inside another")
        outer = outer.parent_op()
    if len(blocks) != 1 or not isinstance(blocks[0].last_op, ReturnOp):
        raise VerifyException("expected one block that ends in func.return")
    for kind in (*function.function_type.inputs, *function.function_type.outputs):
        require(
            isinstance(kind, TensorType) and kind.space in HBM,
            f"a kernel takes and returns tensors in HBM, found {kind}",
        )
    verify_signature(function)
    verify_aliasing(function)
    if grid := grid_of(function):
        for op in blocks[0].ops:
            with _located(op):
                _verify_in_grid(op, grid)


def _verify_in_grid(op: Operation, grid: tuple[int, ...]) -> None:
    if isinstance(op, ScopeOp) and isinstance(op.program, DenseArrayBase):
        point = op.program.get_values()
        inside = (0 <= index < size for index, size in zip(point, grid, strict=True))
        if len(point) != len(grid) or not all(inside):
            raise VerifyException(f"program {list(point)} is not in the grid {list(grid)}")


def _verify_index_fits(loop: ForOp, ranges: Ranges) -> None:
    """A bound that follows a run-time scalar is judged by the run."""
    written = loop.source_range
    for bound in loop.bounds() if written is None else (written.start, written.stop):
        is_static = loop.axis is not Axis.DYNAMIC or not bound.terms
        extreme = max(ranges.of(bound), key=abs) if is_static else bound.constant
        if abs(extreme) >= _INDEX_LIMIT:
            raise VerifyException(
                f"a bound must lie within {_INDEX_LIMIT:,} of 0, found {extreme:,}"
            )


def _verify_accesses(op: Operation, ranges: Ranges) -> None:
    for access in accesses(op) if isinstance(op, Instruction) else map(Access.to, op.operands):
        tile = tensor_type(access.root)
        if modifiers := access.view.modifiers | tile.modifiers:
            require(
                Use.WRITE not in access.use or Modifiers.Immutable not in modifiers,
                f"`{access.field}` is immutable, so it cannot be written",
            )
        starts_at_zero = access.member is access.partition is access.offset is ZERO
        if starts_at_zero and access.view is tile and access.strides == tile.strides:
            continue
        for limit in access.limits():
            if isinstance(value := find_breach(op, limit, ranges), int):
                raise limit.exceeded(value, f"`{access.field}`")


def _verify_addresses(function: FuncOp, ranges: Ranges) -> None:
    """Intervals settle nearly all addresses, so that the loops seldom have to be replayed."""
    target = target_of(function)
    unsettled = set()
    for op in walk(function):
        if isinstance(op, Allocation):
            try:
                if not all(_settle(op, address, target, ranges) for address in op.addresses()):
                    unsettled.add(op)
            except VerifyException as error:
                raise _at(op, error) from None
    for tile in lifetimes(function) if unsettled else ():
        if tile.op in unsettled and tile.address is not None:
            with _located(tile.op):
                check_address(tile.op.tile, tile.address, target)


def _settle(op: Allocation, address: Sequence[Expr], target: Target, ranges: Ranges) -> bool:
    """Whether the address is surely legal. Raises if an illegal value of it comes to light."""
    tile, (partition, byte) = op.tile, address
    if not partition.terms and not byte.terms:
        check_address(tile, (partition.constant, byte.constant), target)
        return True

    def breach(index: Expr, highest: int) -> int | Verdict:
        return find_breach(op, Limit("address", index, 0, highest), ranges)

    starts = target.start_partitions(tile.rows)
    extremes = (
        breach(partition, starts[-1]),
        breach(byte, target.capacity(tile.space) - tile.row_bytes),
    )
    bad_partition, bad_byte = (value if isinstance(value, int) else 0 for value in extremes)
    check_address(tile, (bad_partition, bad_byte), target)
    granule = target.psum_bank_bytes if tile.space is Space.PSUM else 1
    remainders = breach(partition % starts.step, 0), breach(byte % granule, 0)
    return all(verdict is Verdict.SAFE for verdict in (*extremes, *remainders))
