"""The regions that a kernel opens itself: scopes, branches and run-time loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType, i32
from xdsl.ir import Attribute, Block, SSAValue

from nki_dialect.diagnostics import Code, KernelError, KernelTypeError
from nki_dialect.enums import Axis, Comparison
from nki_dialect.ir import dtypes
from nki_dialect.ir.affine import ZERO, Expr, Predicate
from nki_dialect.ir.arithmetic import compare, materialise
from nki_dialect.ops import ContinueOp, ForOp, IfOp, ScopeOp, WhileOp
from nki_dialect.ops.control import ScopeKind
from nki_dialect.rulebook import control
from nki_dialect.tracer.recording.recorder import Recorder, active
from nki_dialect.tracer.recording.records import BlockInserter, Boundary, Record, Template
from nki_dialect.tracer.recording.sites import Site, error_here
from nki_dialect.tracer.recording.traversal import is_confined
from nki_dialect.tracer.values.scalars import NkiScalar, as_scalar, new_scalar, widened
from nki_dialect.tracer.values.tensor import Shift


def scope_template(
    recorder: Recorder,
    kind: ScopeKind,
    directives: tuple[Attribute, ...] = (),
    program: tuple[int, ...] = (),
    axes: tuple[int, ...] = (),
) -> Template:
    def build(builder: BlockInserter, _: Sequence[SSAValue], __: Sequence[Expr]) -> Block:
        return builder.insert(ScopeOp.of(kind, program, axes).direct(directives)).block

    return recorder.template((ScopeOp, kind, directives, program, axes), lambda: Template(build))


@contextmanager
def scope(kind: ScopeKind, *directives: Attribute, axes: tuple[int, ...] = ()) -> Iterator[None]:
    recorder = active()
    head = Record(scope_template(recorder, kind, directives, axes=axes), recorder.arrive())
    if kind is ScopeKind.STAGES and (loop := recorder.nesting.scope.innermost_loop()):
        loop.has_stages = True
    with recorder.region(head, Boundary.TILES if kind is ScopeKind.ALLOCATION else Boundary.NONE):
        recorder.open_scopes.append(kind)
        try:
            yield
        finally:
            recorder.open_scopes.pop()


@contextmanager
def predicated(truths: Sequence[bool]) -> Iterator[None]:
    """A region that runs if all of `truths` hold. It is traced whether they do or not."""
    recorder = active()
    differences, comparisons = zip(*explain(truths, recorder), strict=True)

    def build(builder: BlockInserter, _: Sequence[SSAValue], numbers: Sequence[Expr]) -> Block:
        return builder.insert(IfOp.of(list(map(Predicate, numbers, comparisons)))).block

    template = recorder.template((IfOp, comparisons), lambda: Template(build))
    was_dead = recorder.is_dead
    with recorder.region(Record(template, recorder.arrive(), (), differences), Boundary.NONE):
        recorder.is_dead = was_dead or not all(truths)
        try:
            yield
        finally:
            recorder.is_dead = was_dead


@contextmanager
def forgotten() -> Iterator[None]:
    """A block that is traced and checked, but leaves nothing behind."""
    recorder = active()
    head = Record(_ELSE, recorder.arrive())
    scope, was_dead, serial = recorder.nesting.scope, recorder.is_dead, recorder.next_serial()
    escaped = len(recorder.escaped)
    with recorder.region(head, Boundary.NONE):
        recorder.is_dead = True
        try:
            yield
        finally:
            recorder.is_dead, recorder.latest = was_dead, None
    scope.items.pop()
    recorder.escaped[escaped:] = [old for old in recorder.escaped[escaped:] if old.serial < serial]


def explain(truths: Sequence[bool], recorder: Recorder) -> Sequence[tuple[int, Comparison]]:
    """Comparisons whose conjunction is that of `truths`.

    They are the latest that the kernel made of its loop indices, where those agree. A wrong guess
    can only keep a loop from folding, since the truth in this iteration is the same.
    """
    for span in recorder.spans:  # a later iteration may have other comparisons behind it
        span.count = 1
    recent = recorder.comparisons
    outcomes = [comparison.holds(difference) for difference, comparison in recent]
    if recent and all(outcomes) == all(truths):
        return list(recent)
    if truths and outcomes[-len(truths) :] == list(truths):
        return list(recent[-len(truths) :])
    return [(int(all(truths)), Comparison.GT)]


def _is_set(builder: BlockInserter, value: SSAValue) -> SSAValue:
    """The bit that says whether a scalar is not zero."""
    if isinstance(value.owner, arith.ExtUIOp):
        return value.owner.input
    assert isinstance(value.type, IntegerType)
    zero = materialise(builder, ZERO, value.type)
    return compare(builder, value, Comparison.NE, zero)


def _build_branch(builder: BlockInserter, values: Sequence[SSAValue], _: Sequence[Expr]) -> Block:
    bit, *others = (_is_set(builder, value) for value in values)
    for other in others:
        bit = builder.insert(arith.AndIOp(bit, other)).result
    return builder.insert(IfOp.of(bit)).block


def _build_else(builder: BlockInserter, _: Sequence[SSAValue], __: Sequence[Expr]) -> Block:
    branch = builder.block.last_op
    assert isinstance(branch, IfOp)
    branch.orelse.add_block(Block())
    return branch.orelse.block


def _build_while(builder: BlockInserter, _: Sequence[SSAValue], __: Sequence[Expr]) -> Block:
    return builder.insert(WhileOp.of()).block


def _build_continue(builder: BlockInserter, values: Sequence[SSAValue], _: Sequence[Expr]) -> None:
    builder.insert(ContinueOp.create(operands=[_is_set(builder, values[0])]))


def _build_loop_index(
    builder: BlockInserter, _: Sequence[SSAValue], __: Sequence[Expr]
) -> SSAValue:
    return materialise(builder, Expr.of(builder.block.args[0]), i32)


_BRANCH, _ELSE = Template(_build_branch), Template(_build_else)
_WHILE, _CONTINUE = Template(_build_while), Template(_build_continue)
_LOOP_INDEX = Template(_build_loop_index)


def check_32_bits(scalar: NkiScalar, role: str) -> None:
    if scalar.element is dtypes.int64:
        message = f"{role} must be a 32-bit NkiScalar, found 64 bits"
        raise error_here(message, kind=KernelTypeError, rule=control.SCALAR_OPERAND)


@contextmanager
def branch(site: Site, conditions: Sequence[NkiScalar]) -> Iterator[None]:
    """A region that runs if no condition is zero. The recorder has arrived at `site`."""
    for condition in conditions:
        check_32_bits(condition, "a condition")
    with active().region(Record(_BRANCH, site, conditions), Boundary.ALL):
        yield


@contextmanager
def otherwise(site: Site) -> Iterator[None]:
    """The other arm of the `branch` that has just been closed."""
    with active().region(Record(_ELSE, site), Boundary.ALL):
        yield


@contextmanager
def in_bounds(site: Site, shifts: Sequence[Shift]) -> Iterator[None]:
    """A region that runs if every shift, each by a scalar, is within its limits."""
    recorder = active()
    scalars = [shift.scalar for shift in shifts]
    kinds = tuple(scalar.storage.type.dtype for scalar in scalars)

    def build(builder: BlockInserter, values: Sequence[SSAValue], limits: Sequence[Expr]) -> Block:
        predicates = []
        for value, dtype, low, high in zip(values, kinds, limits[::2], limits[1::2], strict=True):
            index = _as_index(builder, widened(builder, value, dtype))
            predicates.append(Predicate(index - low, Comparison.GE))
            predicates.append(Predicate(index - high, Comparison.LE))
        return builder.insert(IfOp.of(predicates)).block

    template = recorder.template((in_bounds, kinds), lambda: Template(build))
    limits = [limit for shift in shifts for limit in (shift.low, shift.high)]
    with recorder.region(Record(template, site, scalars, limits), Boundary.ALL):
        yield


def _as_index(builder: BlockInserter, value: SSAValue) -> Expr:
    return Expr.of(builder.insert(arith.IndexCastOp(value, IndexType())).result)


def _check_may_loop(recorder: Recorder) -> None:
    if ScopeKind.NO_REORDER in recorder.open_scopes:
        message = "a no_reorder scope cannot hold a run-time loop"
        raise error_here(message, Code.ILLEGAL_SCOPE, rule=control.LOOP_IN_NO_REORDER)


def left_early() -> KernelError:
    """For `Recorder.unfinished`, while a Python statement drives a run-time loop."""
    message = "a run-time loop cannot be left by `break` or `return`, as it is traced once"
    return error_here(message, Code.ILLEGAL_SCOPE)


class WhileContext:
    """What `while_scope` gives: the means to say whether the body runs again."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._body = recorder, recorder.nesting.scope
        self._is_dead = recorder.is_dead
        self._condition: object = 1

    def set_continue_condition(self, condition: NkiScalar | bool) -> None:
        """Run the body again while `condition` is not zero. It is tested after the body."""
        if isinstance(condition, NkiScalar):
            check_32_bits(condition, "a condition")
        elif not isinstance(condition, int):
            message = f"a condition must be an NkiScalar or a bool, found {condition!r}"
            raise error_here(message, kind=KernelTypeError)
        if self._recorder.is_dead and not self._is_dead:
            return
        if is_confined(self._recorder.nesting.scope, within=self._body):
            message = (
                "set_continue_condition cannot stand in a run-time branch or an inner run-time "
                "loop: store the condition in a tile there, and load it afterwards"
            )
            raise error_here(message, Code.ILLEGAL_SCOPE)
        self._condition = condition if isinstance(condition, NkiScalar) else int(bool(condition))


@contextmanager
def repeating(site: Site) -> Iterator[WhileContext]:
    """A region that runs at least once. The recorder has arrived at `site`."""
    recorder = active()
    _check_may_loop(recorder)
    with recorder.region(Record(_WHILE, site), Boundary.ALL):
        context = WhileContext(recorder)
        yield context
        recorder.nesting.leave_loops()
        condition = context._condition
        if not isinstance(condition, NkiScalar):
            condition = as_scalar(recorder, site, condition, dtypes.int32)
        recorder.add(Record(_CONTINUE, site, [condition]))


@contextmanager
def counting(
    site: Site,
    bounds: Sequence[int | NkiScalar],
    step: int,
    directives: tuple[Attribute, ...],
    name: str,
) -> Iterator[NkiScalar]:
    """A loop whose body is traced once, for a run-time index. The recorder is at `site`."""
    recorder = active()
    scalars = [bound for bound in bounds if isinstance(bound, NkiScalar)]
    numbers = [bound for bound in bounds if not isinstance(bound, NkiScalar)]
    kinds = tuple(bound.element if isinstance(bound, NkiScalar) else None for bound in bounds)
    _check_may_loop(recorder)
    for scalar in scalars:
        check_32_bits(scalar, "a loop's bound")
    for number in numbers:
        if not -(2**31) <= number < 2**31:
            message = f"a loop's bound must fit 32 bits, found {number}"
            raise error_here(message, rule=control.SCALAR_OPERAND)

    def build(
        builder: BlockInserter, values: Sequence[SSAValue], constants: Sequence[Expr]
    ) -> Block:
        run_time, static = iter(values), iter(constants)
        lower, upper = (
            _as_index(builder, widened(builder, next(run_time), dtype)) if dtype else next(static)
            for dtype in kinds
        )
        return builder.insert(ForOp.of(Axis.DYNAMIC, lower, upper, step).direct(directives)).block

    template = recorder.template((ForOp, kinds, step, directives), lambda: Template(build))
    with recorder.region(Record(template, site, scalars, numbers), Boundary.ALL):
        index = new_scalar(recorder, site, dtypes.int32)
        recorder.add(Record(_LOOP_INDEX, site, label=name, result=index.storage))
        yield index
