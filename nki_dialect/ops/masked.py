"""Copies that write only some of their elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from nki_dialect.chip.targets import Target
from nki_dialect.enums import HBM, ON_CHIP, SBUF, Comparison, Engine, Space
from nki_dialect.ir import dtypes, syntax
from nki_dialect.ir.affine import Expr, Predicate, from_affine_map, to_affine_map
from nki_dialect.ops import costs, rules
from nki_dialect.ops.dma import DmaCopyOp
from nki_dialect.ops.fields import Choice, Field, Stored, may_read, reads, updates
from nki_dialect.ops.flow import Flow
from nki_dialect.ops.instruction import Cost, Instruction, instruction
from nki_dialect.ops.vector_engine import TensorCopyOp
from nki_dialect.rulebook import engines


@dataclass(frozen=True)
class ElementPredicate(Predicate):
    """A predicate whose difference also gains `step * index` for each dimension of an element."""

    steps: tuple[int, ...]


Conjunction = tuple[ElementPredicate, ...]


class Predicates(Field[Conjunction]):
    """A list such as `[[1, 0] + %i * 128 lt 300]`: the steps, then the rest of the comparison."""

    HAS_OPERANDS = True

    def irdl(self) -> dict[str, object]:
        return {f"{self.name}_indices": var_operand_def(IndexType)} | self.property_def(ArrayAttr)

    def accept(self, argument: object) -> Conjunction:
        if isinstance(argument, tuple) and all(isinstance(p, ElementPredicate) for p in argument):
            return argument
        raise self.mismatch("a list of predicates", argument)

    def encode(self, value: Conjunction) -> Stored:
        operands, differences = to_affine_map(predicate.difference for predicate in value)
        parts: list[Attribute] = [differences]
        for predicate in value:
            parts += (
                StringAttr(predicate.comparison.value),
                DenseArrayBase.from_list(i64, predicate.steps),
            )
        return operands, ArrayAttr(parts)

    def decode(self, operands: Sequence[SSAValue], stored: Any) -> Conjunction:
        differences, *parts = stored or [None]
        names, steps = parts[::2], parts[1::2]
        if not (
            isinstance(differences, AffineMapAttr)
            and len(names) == len(steps)
            and all(isinstance(n, StringAttr) and n.data in list(Comparison) for n in names)
            and all(isinstance(s, DenseArrayBase) and s.elt_type == i64 for s in steps)
        ):
            raise self.mismatch("a map, then a comparison and steps for each result", str(stored))
        expressions = from_affine_map(operands, differences, len(names))
        return tuple(
            ElementPredicate(expression, Comparison(name.data), array.get_values())
            for expression, name, array in zip(expressions, names, steps, strict=True)
        )

    def parse(self, parser: Parser) -> Conjunction:
        def one() -> ElementPredicate:
            steps = tuple(map(self.integer, syntax.parse_integers(parser)))
            parser.parse_punctuation("+")
            rest = syntax.parse_predicate(parser)
            return ElementPredicate(rest.difference, rest.comparison, steps)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, one))

    def print(self, printer: Printer, value: Conjunction) -> None:
        def one(predicate: ElementPredicate) -> None:
            printer.print_string(f"{list(predicate.steps)} + ")
            syntax.print_predicate(printer, predicate)

        with printer.in_square_brackets():
            printer.print_list(value, one)


@instruction
class MaskedCopyOp(Instruction):
    """Copy the elements for which all of `where` hold and `mask` is not zero. The rest stay.

    `nki-lower-predicates` turns `where` into `mask`.
    """

    name = "nki.masked_copy"
    FLOW: ClassVar = Flow.CUSTOM

    dst = updates(ON_CHIP + HBM)
    src = reads(ON_CHIP + HBM)
    where = Predicates(())
    mask = may_read(SBUF)
    engine = Choice([Engine.dma, Engine.vector, Engine.scalar, Engine.gpsimd], Engine.dma)

    @property
    def offsets(self) -> tuple[Expr, ...]:
        return tuple(predicate.difference for predicate in self.where)

    def runs_on(self, target: Target) -> Engine:
        return self.engine

    def unmasked(self) -> Instruction:
        """The copy of all elements."""
        if self.engine is Engine.dma:
            return DmaCopyOp.of(dst=self.dst, src=self.src)
        return TensorCopyOp.of(dst=self.dst, src=self.src, engine=self.engine)

    def cost(self, target: Target) -> Cost:
        if self.engine is Engine.dma:
            return costs.transfer(target, self.dst, self.src)
        # As for `tensor_copy_predicated`, a source in SBUF takes turns at one port with the mask.
        turns = costs.turns(self, target, self.src, self.src)
        return costs.streaming(self, target, self.src.type.row_elements * turns)

    def check(self, target: Target) -> None:
        dst, src = self.dst.type, self.src.type
        spaces = f"found {src.space} to {dst.space}"
        if self.engine is Engine.dma:
            legal = Space.SBUF in (dst.space, src.space) and not rules.touches_psum(self)
            rules.require(legal, f"a masked DMA goes to or from sbuf, and not psum, {spaces}")
        else:
            rules.require(dst.space.on_chip and src.space.on_chip, f"expected tiles, {spaces}")
            rules.reachable_from(self, self.engine)
            copies = self.engine is not Engine.scalar or target.has_scalar_engine_copy
            engines.SCALAR_ENGINE_COPY.require(
                copies, f"the scalar engine of {target.name} cannot copy"
            )
        rules.convertible(self, "dst", "src")
        rules.dtype_in(self, [dtypes.int32], "mask")
        for field, value, _ in self.tensors():
            rules.require(
                value.type.shape == dst.shape,
                f"`{field}` must have shape {dst.shape}, like `dst`, found {value.type.shape}",
            )
        rules.require(self.where or self.mask is not None, "expected `where` or `mask`")
        rules.require(
            len(dst.shape) - 1 <= target.max_free_dimensions,
            f"expected at most {target.max_free_dimensions} free dimensions, found {dst.shape}",
        )
        for predicate in self.where:
            rules.require(
                len(predicate.steps) == len(dst.shape),
                f"a predicate needs a step for each of {dst.shape}, found {list(predicate.steps)}",
            )
