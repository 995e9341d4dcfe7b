"""Records allocations and instructions.

A call's signature is all of it but its offsets. The first call with a signature builds a real op
and runs the op's own checks. Later calls cost a dictionary lookup.
"""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, SSAValue

from nki_dialect.diagnostics import Code, KernelError, KernelTypeError
from nki_dialect.enums import (
    DescriptorMode,
    DmaEngine,
    Engine,
    MatmulMode,
    OutOfBoundsMode,
    ReduceCommand,
    Space,
)
from nki_dialect.ir.affine import ZERO, Expr
from nki_dialect.ir.dtypes import DType
from nki_dialect.ir.markers import REFUSED, mark
from nki_dialect.ir.operators import Operator, unaliased
from nki_dialect.ir.types import dense_strides
from nki_dialect.ops import AllocOp, IndirectReadOp, IndirectWriteOp, ScalarLoadOp
from nki_dialect.ops.fields import Choice, Index, Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Placement, check_address, check_placeable, check_tile
from nki_dialect.ops.scalars import scalar_type
from nki_dialect.rulebook import history, indirection
from nki_dialect.rulebook.operands import ARGUMENT_TYPE, RESULT_MEMORY
from nki_dialect.tracer import arguments
from nki_dialect.tracer.recording.indirection import indirect_objections
from nki_dialect.tracer.recording.objections import object_here, uses
from nki_dialect.tracer.recording.recorder import ACTIVE, Recorder, active
from nki_dialect.tracer.recording.records import BlockInserter, Record, Storage, Template, Value
from nki_dialect.tracer.recording.reporting import COLLECTED, survive, surviving
from nki_dialect.tracer.recording.sites import Site, error_here, locating
from nki_dialect.tracer.recording.symbols import settled
from nki_dialect.tracer.recording.templates import InstructionTemplate
from nki_dialect.tracer.values.grids.folded import FoldedView, unfolded
from nki_dialect.tracer.values.handles import NkiInstruction
from nki_dialect.tracer.values.index_tiles import OverhangingView, whole_box
from nki_dialect.tracer.values.layout import Layout, layout_of
from nki_dialect.tracer.values.scalars import NkiScalar, new_scalar
from nki_dialect.tracer.values.tensor import Cell, IndirectView, NkiTensor, StrayView, new_view

T = TypeVar("T")

_FLAGS = int | np.bool_
_THEIR_OWN_KEY = frozenset(
    (
        NoneType,
        bool,
        str,
        Operator,
        Engine,
        ReduceCommand,
        DescriptorMode,
        OutOfBoundsMode,
        MatmulMode,
        DmaEngine,
    )
)


@dataclass(slots=True)
class Folded:
    """An argument whose numbers may follow the loop indices, and so stay out of the signature."""

    numbers: Sequence[int]
    key: Hashable = None
    """The rest of the argument."""
    assemble: Callable[[Sequence[Expr]], object] = operator.itemgetter(0)

    @staticmethod
    def index(number: object, field: str) -> Folded | NkiScalar:
        """The argument for an `Index` field. It may also be known only at run time."""
        if isinstance(number := loaded(number), NkiScalar):
            return number
        return Folded([arguments.offset(number, f"`{field}`")])


@dataclass(frozen=True, eq=False)
class AllocationTemplate(Template):
    layout: Layout


def allocate(shape: Any, dtype: object, buffer: object, name: str, address: Any) -> NkiTensor:
    """Record a call of the API function that calls this one."""
    recorder = ACTIVE.get() or active()
    site = recorder.sites.at(sys._getframe(2))
    scope = recorder.nesting.arrive(site)
    if type(dtype) is DType:
        dtype = dtype.name  # which is quicker to hash
    if type(buffer) is str:
        uses(history.STRING_FOR_BUFFER)
    if recorder.result_stacks and site.stack in recorder.result_stacks:
        buffer = _shared_after_all(recorder, site)
    try:
        template = recorder.templates[*map(operator.index, shape), dtype, buffer]
    except (KeyError, TypeError):
        template = _allocation_template(recorder, shape, dtype, buffer)
    assert isinstance(template, AllocationTemplate)

    storage = recorder.new_storage(template.layout.type, site)
    if recorder.grid and storage.type.space is Space.SHARED_HBM:
        first = _shared_by_the_grid(recorder, storage)
        if first is not storage:
            return new_view(first, template.layout)
    if name:
        storage.label = arguments.label(name)
    if address is not None:
        storage.address = _address(recorder, template.layout, address)
    scope.items.append(Record(template, site, (), storage.address, name, storage))
    return new_view(storage, template.layout)


def _shared_after_all(recorder: Recorder, site: Site) -> Space:
    """Before 0.3, a result was one buffer for all cores, even if it was declared private."""
    if recorder.shared_counts[site]:
        raise error_here("this line makes private tensors and a result: use nl.shared_hbm for that")
    message = "this tensor is returned from private HBM, which NKI has refused since"
    object_here(RESULT_MEMORY, f"{message} {RESULT_MEMORY.since}")
    return Space.SHARED_HBM


def _shared_by_the_grid(recorder: Recorder, storage: Storage) -> Storage:
    """The n-th shared tensor that a line allocates is the same in every program."""
    recorder.shared_counts[storage.site] += 1
    first = recorder.shared.setdefault(
        (storage.site, recorder.shared_counts[storage.site]), storage
    )
    if first.type != storage.type:
        raise error_here(
            f"every program must allocate the same shared tensor here, "
            f"{first.type.describe()}, found {storage.type.describe()}"
        )
    return first


def _allocation_template(
    recorder: Recorder, shape: object, dtype: object, buffer: object
) -> Template:
    sizes, element, space = arguments.shape(shape), arguments.dtype(dtype), arguments.buffer(buffer)
    if sizes == (1,) and space.on_chip:  # the vendor writes a register's cell so
        sizes = 1, 1
    with locating("ndarray"):
        layout = layout_of(sizes, dense_strides(sizes), element, space)
    with surviving(), locating("ndarray"):
        check_tile(layout.type, recorder.target)
    template = recorder.templates[*sizes, dtype, buffer] = _template_for(recorder, layout)
    return template


def allocate_register(dtype: DType) -> NkiTensor:
    """Record a cell for a scalar that a run-time loop carries."""
    recorder = active()
    return scratch(recorder, recorder.arrive(), (1,), dtype, Space.REGISTER)


def scratch(
    recorder: Recorder, site: Site, shape: tuple[int, ...], dtype: DType, space: Space
) -> NkiTensor:
    """Record a tensor that the kernel cannot name, at the site where the recorder has arrived."""
    layout = layout_of(shape, dense_strides(shape), dtype, space)
    storage = recorder.new_storage(layout.type, site)
    recorder.add(Record(_template_for(recorder, layout), site, result=storage))
    return new_view(storage, layout)


def _template_for(recorder: Recorder, layout: Layout) -> Template:
    def build(builder: BlockInserter, _: Sequence[SSAValue], address: Sequence[Expr]) -> SSAValue:
        placement = Placement.PINNED if address else None
        return builder.insert(AllocOp.of(layout.type, placement, address)).result

    return recorder.template(layout.type, lambda: AllocationTemplate(build, layout))


def _address(recorder: Recorder, layout: Layout, address: object) -> tuple[int, ...]:
    if not isinstance(address, tuple | list) or len(address) != 2:
        message = f"`address` must be a pair of a partition and a byte, found {address!r}"
        raise error_here(message, kind=KernelTypeError)
    what = "each part of `address`"
    place = arguments.integer(address[0], what), arguments.integer(address[1], what)
    try:
        with locating("ndarray"):
            check_placeable(layout.type)
            check_address(layout.type, place, recorder.target)
    except KernelError as error:
        survive(error)
        return ()
    return place


def record(op_class: type[Instruction], name: str | None, /, **fields: Any) -> NkiInstruction:
    """Record a call of the API function that calls this one."""
    recorder = ACTIVE.get() or active()
    site = recorder.sites.at(sys._getframe(2))
    recorder.nesting.arrive(site)
    record_at(recorder, site, op_class, name, fields)
    return NkiInstruction(recorder)


def record_at(
    recorder: Recorder,
    site: Site,
    op_class: type[Instruction],
    name: str | None,
    fields: Mapping[str, Any],
) -> Record:
    """Record an instruction at the site where the recorder has arrived."""
    key: list[Hashable] = [op_class]
    operands: list[Value] = []
    numbers: tuple[int, ...] = ()
    for value in fields.values():
        kind = type(value)
        if kind is NkiTensor:
            key.append(value.layout)
            operands.append(with_scalar_shifts(recorder, site, value) if value.shifts else value)
        elif kind in _THEIR_OWN_KEY:
            key.append(value)
        elif kind is Folded:
            key.append((Folded, value.key))
            numbers += tuple(value.numbers)
        elif kind is NkiScalar:
            key.append(value.element)
            operands.append(value)
        elif kind is FoldedView:
            return record_at(recorder, site, op_class, name, unfolded(op_class, fields))
        elif kind is IndirectView:
            return _record_indirectly(recorder, site, op_class, name, fields)
        else:
            key.append(() if kind is tuple and not value else _by_value(value))
    signature = (*key, *fields)
    template = recorder.templates.get(signature) or recorder.templates.get((site, signature))
    if template is None:
        template = _instruction_template(recorder, op_class, fields)
        recorder.templates[(site, signature) if template.is_at_fault else signature] = template
    if recorder.immutable:
        _check_writes(recorder, template, operands)
    made = Record(template, site, operands, numbers, name and arguments.label(name))
    recorder.add(made)
    recorder.latest = made, op_class, fields
    return made


def _record_indirectly(
    recorder: Recorder,
    site: Site,
    op_class: type[Instruction],
    name: str | None,
    fields: Mapping[str, Any],
) -> Record:
    """Each indirect view is gathered into a tile before the instruction, or scattered after it."""
    target, engine = recorder.target, getattr(op_class, "ENGINE", None)
    group = target.quadrant if engine is Engine.tensor else target.gpsimd_partitions
    plain, scatters = dict(fields), []
    for rule, message, _ in indirect_objections(op_class, fields, target):
        object_here(rule, f"{op_class.name.removeprefix('nki.')}: {message}")
    for field, view in fields.items():
        if type(view) is not IndirectView:
            continue
        use = getattr(op_class, field).use
        leaves_sum_open = "accumulate" in fields and fields["accumulate"] is None
        if engine is Engine.dma or (Use.WRITE in use and leaves_sum_open):
            problem = "suits no DMA" if engine is Engine.dma else "needs `accumulate` True or False"
            raise error_here(f"an indirect view as `{field}` {problem}", rule=indirection.USE)
        plain[field] = dense = scratch(recorder, site, view.shape, view.dtype, view.buffer)
        offsets = {"index": view.index, "group": group}
        if Use.READ in use:
            gather = {"dst": dense, "src": view.table, **offsets}
            record_at(recorder, site, IndirectReadOp, None, gather)
        if Use.WRITE in use:
            scatters.append({"dst": view.table, "src": dense, **offsets})
    made = record_at(recorder, site, op_class, name, plain)
    for scatter in scatters:
        record_at(recorder, site, IndirectWriteOp, None, scatter)
    return made


def _by_value(value: object) -> Hashable:
    """A key that tells apart what `==` does not, such as 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(value, float):
        return (value, math.copysign(1, value)) if value == value else repr(value)
    if isinstance(value, int):
        return int, operator.index(value)
    if isinstance(value, tuple | list):
        return tuple, *map(_by_value, value)
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if isinstance(named := unaliased(value), Operator):
        return (named, np.ufunc) if _is_numpy_function(value) else named
    return object()  # no field takes anything else, so the call is about to be refused


def _instruction_template(
    recorder: Recorder, op_class: type[Instruction], fields: Mapping[str, Any]
) -> InstructionTemplate:
    dated = [history.NUMPY_OPERATOR] if any(map(_is_numpy_function, fields.values())) else []
    fields = {name: unaliased(settled(value)) for name, value in fields.items()}
    operands = [name for name, value in fields.items() if type(value) in (NkiTensor, NkiScalar)]
    folded = {name: value for name, value in fields.items() if type(value) is Folded}
    for value in fields.values():
        if isinstance(value, StrayView | OverhangingView):
            error = _error_of(value)
            if recorder.is_classic or op_class.get_irdl_definition().results:
                raise error
            return _left_out(error)

    def assembled(numbers: Iterator[Expr]) -> dict[str, object]:
        return {
            name: value.assemble([next(numbers) for _ in value.numbers])
            for name, value in folded.items()
        }

    types = [
        value.layout.type if isinstance(value, NkiTensor) else scalar_type(value.element)
        for value in map(fields.__getitem__, operands)
    ]
    stand_ins: dict[str, object] = dict(zip(operands, Block(arg_types=types).args, strict=True))
    indices = [
        name
        for name in operands
        if type(fields[name]) is NkiScalar and isinstance(getattr(op_class, name), Index)
    ]
    stand_ins.update(dict.fromkeys(indices, ZERO))
    subject, is_refused = op_class.name.removeprefix("nki."), True
    try:
        with locating(subject):
            model = op_class.of(**{**fields, **stand_ins, **assembled(itertools.repeat(ZERO))})
    except KernelError as error:
        if recorder.is_classic or op_class.get_irdl_definition().results:
            raise
        return _left_out(error)
    choices = (field.name for field in op_class.FIELDS if isinstance(field, Choice))
    if any(type(fields.get(name)) in (int, str) for name in choices):
        dated.append(history.INTEGER_FOR_ENUM)
    uses(*dated)
    with surviving(), locating(subject):
        model.check_on(recorder.target)
        is_refused = False
    constants = model.arguments()
    is_like_the_model = not (folded or indices or model.results)
    order = [value.index for value in model.operands if isinstance(value, BlockArgument)]

    def build(
        builder: BlockInserter, values: Sequence[SSAValue], numbers: Sequence[Expr]
    ) -> SSAValue | None:
        if is_like_the_model:
            ordered = [values[position] for position in order]
            op = op_class.create(operands=ordered, properties=model.properties)
        else:
            given = {**dict(zip(operands, values, strict=True)), **assembled(iter(numbers))}
            for name in indices:
                cast = arith.IndexCastOp(values[operands.index(name)], IndexType())
                given[name] = Expr.of(builder.insert(cast).result)
            op = op_class.of(**{**constants, **given})
        builder.insert(op)
        if is_refused:
            mark(op, REFUSED)
        return op.results[0] if op.results else None

    written = [operands.index(use.field) for use in model.tensors() if Use.WRITE in use.use]
    operators = tuple(value for value in constants.values() if isinstance(value, Operator))
    return InstructionTemplate(build, tuple(written), operators, is_refused or bool(dated))


def _error_of(view: StrayView | OverhangingView) -> KernelError:
    if isinstance(view, StrayView):
        return view.error
    return error_here(str(view.overhang(whole_box(view.shape))), Code.OUT_OF_BOUNDS)


def _is_numpy_function(value: object) -> bool:
    return isinstance(value, np.ufunc | type(np.max))


def _left_out(error: KernelError) -> InstructionTemplate:
    """For a call that makes no op at all. A check goes on to the next, but runs nothing."""
    if (collection := COLLECTED.get()) is None:
        raise error
    survive(error)
    collection.is_incomplete = True
    return InstructionTemplate(lambda *_: None, (), (), is_at_fault=True)


def _check_writes(recorder: Recorder, template: Template, operands: Sequence[Value]) -> None:
    assert isinstance(template, InstructionTemplate)
    for position in template.written:
        if (storage := operands[position].storage) in recorder.immutable:
            name = storage.variable
            subject = f"`{name}`" if name else "the tensor"
            message = f"{subject} is annotated as Immutable, so it cannot be written"
            raise error_here(message, kind=KernelTypeError)


def load_scalar(
    recorder: Recorder, site: Site, src: NkiTensor, engine: object = None, name: str | None = None
) -> NkiScalar:
    made = record_at(recorder, site, ScalarLoadOp, name, {"src": src, "engine": engine})
    return result_of(recorder, made, src.dtype)


def result_of(recorder: Recorder, made: Record, dtype: DType) -> NkiScalar:
    scalar = new_scalar(recorder, made.site, dtype)
    made.result = scalar.storage
    return scalar


def loaded(value: T) -> T | NkiScalar:
    """What a register holds now, or else `value` itself."""
    if not isinstance(value, Cell):
        return value
    recorder = active()
    return load_scalar(recorder, recorder.arrive(), value.cell)


def with_scalar_shifts(recorder: Recorder, site: Site, view: NkiTensor) -> NkiTensor:
    """The view with its index tiles loaded, since an instruction reads them when it runs."""
    shifts = tuple(
        shift._replace(scalar=load_scalar(recorder, site, shift.scalar))
        if isinstance(shift.scalar, NkiTensor)
        else shift
        for shift in view.shifts
    )
    loaded = new_view(view.storage, view.layout, view.partition, view.start, shifts)
    return FoldedView.of(loaded, view.depth) if isinstance(view, FoldedView) else loaded


def accumulation_count(dst: object, accumulate: object) -> Folded | None:
    """An `accumulate` flag as the number of matmuls that have added to `dst` in a row.

    That is positive exactly when the flag is set. Unlike the flag it is affine in the index of
    the usual loop, whose first iteration therefore folds with the rest.
    """
    if accumulate is None:
        return None
    if not isinstance(accumulate, _FLAGS):
        message = f"nc_matmul: `accumulate` must be True, False or None, found {accumulate!r}"
        raise error_here(message, kind=KernelTypeError, rule=ARGUMENT_TYPE)
    if not isinstance(dst, NkiTensor):
        return Folded([int(bool(accumulate))])
    return Folded(
        [active().count_matmul((dst.storage, dst.partition, dst.start), bool(accumulate))]
    )
