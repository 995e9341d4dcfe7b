"""Verification of a whole program, with errors that point to the source."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from nki_dialect.analysis.access import Access, accesses
from nki_dialect.analysis.liveness import lifetimes
from nki_dialect.analysis.ranges import Ranges, find_breach
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.enums import HBM
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Address, Allocation, check_address
from nki_dialect.ops.rules import require
from nki_dialect.targets import target_of
from nki_dialect.text import VERSION_ATTRIBUTE, check_version
from nki_dialect.types import FamilyType, TensorType


def verify(module: ModuleOp) -> None:
    """Raise a `KernelError` for the first fault.

    Beside each op's own rules, this checks what no op can see alone: that values are defined
    before they are used, that accesses stay in bounds, and that addresses are legal.
    """
    _located(module, _verify_header)
    _verify_op(module, set())
    ranges = Ranges()
    for op in module.walk():
        if isinstance(op, Instruction | ReturnOp):
            _located(op, lambda op: _verify_bounds(op, ranges))
    for function in kernels(module):
        _verify_addresses(function)


def kernels(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.walk() if isinstance(op, FuncOp) and op.body.blocks]


def _located(op: Operation, check: Callable[[Operation], None]) -> None:
    try:
        check(op)
    except VerifyException as error:
        rule = error if isinstance(error, RuleError) else RuleError(str(error), Code.INVALID_IR)
        raise rule.about(op.name).at_op(op) from None


def _verify_header(module: Operation) -> None:
    target_of(module)
    if (version := module.attributes.get(VERSION_ATTRIBUTE)) is not None:
        if not isinstance(version, IntegerAttr):
            raise VerifyException(f"{VERSION_ATTRIBUTE} must be an integer, found {version}")
        check_version(version.value.data)


def _verify_op(op: Operation, visible: set[SSAValue]) -> None:
    _located(op, lambda op: _verify_alone(op, visible))
    for region in op.regions:
        for block in region.blocks:
            inside = set() if isinstance(op, FuncOp) else visible
            inside.update(block.args)
            for child in block.ops:
                _verify_op(child, inside)
                inside.update(child.results)
            inside.difference_update(_defined_in(block))


def _defined_in(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _verify_alone(op: Operation, visible: set[SSAValue]) -> None:
    if not visible.issuperset(op.operands):
        raise VerifyException("an operand is used before its definition")
    if op.dialect_name() == "nki":
        _verify_in_function(op)
    elif any(isinstance(kind, TensorType | FamilyType) for kind in op.result_types):
        raise VerifyException("only the nki dialect makes tensors")
    op.verify(verify_nested_ops=False)
    if isinstance(op, FuncOp) and op.body.blocks:
        _verify_kernel(op)


def _verify_in_function(op: Operation) -> None:
    parent = op.parent_op()
    if not isinstance(parent, FuncOp) and (parent is None or parent.dialect_name() != "nki"):
        raise VerifyException("expected it in a func.func, or in a region of the nki dialect")


def _verify_kernel(function: FuncOp) -> None:
    blocks = function.body.blocks
    if len(blocks) != 1 or not isinstance(blocks[0].last_op, ReturnOp):
        raise VerifyException("expected one block that ends in func.return")
    for kind in (*function.function_type.inputs, *function.function_type.outputs):
        require(
            isinstance(kind, TensorType) and kind.space in HBM,
            f"a kernel takes and returns tensors in HBM, found {kind}",
        )


def _verify_bounds(op: Operation, ranges: Ranges) -> None:
    for access in accesses(op) if isinstance(op, Instruction) else map(Access.to, op.operands):
        for limit in access.limits():
            if isinstance(value := find_breach(op, limit, ranges), int):
                raise limit.exceeded(value, f"`{access.field}`")


def _verify_addresses(function: FuncOp) -> None:
    placed: list[tuple[Allocation, Address]] = []
    varies = False
    for op in function.walk():
        if isinstance(op, Allocation):
            for partition, byte in op.addresses():
                if partition.terms or byte.terms:
                    varies = True
                else:
                    placed.append((op, (partition.constant, byte.constant)))
    if varies:
        placed += [(tile.op, tile.address) for tile in lifetimes(function) if tile.address]
    target = target_of(function)
    for op, address in placed:
        try:
            check_address(op.tile, address, target)
        except RuleError as error:
            raise error.about(op.name).at_op(op) from None
