"""The functions of `nki.isa` that record an instruction. Its rules are with its op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from nki_dialect import ops
from nki_dialect.diagnostics import KernelAssertionError, KernelTypeError
from nki_dialect.enums import (
    Comparison,
    DescriptorMode,
    Engine,
    MatmulMode,
    OutOfBoundsMode,
    ReduceCommand,
)
from nki_dialect.operators import OPERATOR_OF, Operator
from nki_dialect.tracer.calls import Folded, accumulation_count, record
from nki_dialect.tracer.index_tiles import IndexTile, Mask, Ramp
from nki_dialect.tracer.masked_copies import record_masked_copy
from nki_dialect.tracer.sites import error_here
from nki_dialect.tracer.tensor import NkiTensor
from nki_dialect.tracer.transfers import record_indirect_transfer

Operand: TypeAlias = float | NkiTensor
"""One number for the whole tile, or a tile with one for each partition."""

Pattern: TypeAlias = Sequence[Sequence[int]]

_DEFAULT_TRANSFER = {
    name: getattr(ops.DmaCopyOp, name).default
    for name in ("priority", "oob_mode", "dge_mode", "engine")
}


def dma_copy(
    dst: NkiTensor,
    src: NkiTensor,
    priority: int | None = None,
    oob_mode: OutOfBoundsMode = OutOfBoundsMode.error,
    dge_mode: DescriptorMode = DescriptorMode.unknown,
    engine: Engine = Engine.unknown,
    name: str | None = None,
    *,
    mask: object = None,
) -> None:
    """Copy between HBM and SBUF. The two sides need only hold equally many elements.

    Under a `mask` they need one shape, and the elements that it leaves out stay as they are.
    """
    fields = {"priority": priority, "oob_mode": oob_mode, "dge_mode": dge_mode, "engine": engine}
    if mask is not None:
        if fields != _DEFAULT_TRANSFER:
            raise error_here(f"dma_copy: `mask` excludes {', '.join(_DEFAULT_TRANSFER)}")
        record_masked_copy(name, dst, src, mask, Engine.dma)
    elif type(dst) is type(src) is NkiTensor and not (dst.shifts or src.shifts):
        record(ops.DmaCopyOp, name, dst=dst, src=src, **fields)
    else:
        record_indirect_transfer(name, dst, src, fields)


def tensor_copy(
    dst: NkiTensor,
    src: NkiTensor,
    engine: Engine = Engine.unknown,
    name: str | None = None,
    *,
    mask: object = None,
) -> None:
    """Copy one tile to another, converting if their dtypes differ."""
    if mask is None:
        record(ops.TensorCopyOp, name, dst=dst, src=src, engine=engine)
    else:
        chosen = Engine.vector if engine is Engine.unknown else engine
        record_masked_copy(name, dst, src, mask, chosen)


def memset(
    dst: NkiTensor, value: float, engine: Engine = Engine.unknown, name: str | None = None
) -> None:
    """Fill a tile with one value."""
    record(ops.MemsetOp, name, dst=dst, value=value, engine=engine)


def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    perf_mode: MatmulMode = MatmulMode.none,
    name: str | None = None,
) -> None:
    """`dst = stationary.T @ moving`, or `dst +=` that.

    With `accumulate=None`, it adds to those elements that an earlier matmul has written.
    """
    record(
        ops.MatmulOp,
        name,
        dst=dst,
        stationary=stationary,
        moving=moving,
        is_stationary_onezero=is_stationary_onezero,
        is_moving_onezero=is_moving_onezero,
        is_transpose=is_transpose,
        accumulate=accumulation_count(dst, accumulate),
        tile_position=tile_position,
        tile_size=tile_size,
        perf_mode=perf_mode,
    )


def nc_transpose(
    dst: NkiTensor, data: NkiTensor, engine: Engine = Engine.unknown, name: str | None = None
) -> None:
    """Swap the partition axis of `data` with its free axes."""
    record(ops.TransposeOp, name, dst=dst, data=data, engine=engine)


def tensor_tensor(
    dst: NkiTensor,
    data1: NkiTensor,
    data2: NkiTensor,
    op: Operator,
    engine: Engine = Engine.unknown,
    name: str | None = None,
) -> None:
    """`dst = data1 <op> data2`, element by element and without broadcasting."""
    record(ops.TensorTensorOp, name, dst=dst, data1=data1, data2=data2, op=op, engine=engine)


def tensor_scalar(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: Operand | None,
    reverse0: bool = False,
    op1: Operator | None = None,
    operand1: Operand | None = None,
    reverse1: bool = False,
    engine: Engine = Engine.unknown,
    name: str | None = None,
) -> None:
    """`dst = (data <op0> operand0) <op1> operand1`. A `reverse` flag swaps an operator's sides."""
    record(
        ops.TensorScalarOp,
        name,
        dst=dst,
        data=data,
        op0=op0,
        operand0=operand0,
        reverse0=reverse0,
        op1=op1,
        operand1=operand1,
        reverse1=reverse1,
        engine=engine,
    )


def scalar_tensor_tensor(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: Operand,
    op1: Operator,
    operand1: NkiTensor,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    """Like `tensor_scalar`, but `operand1` is as large as `data`."""
    record(
        ops.ScalarTensorTensorOp,
        name,
        dst=dst,
        data=data,
        op0=op0,
        operand0=operand0,
        op1=op1,
        operand1=operand1,
        reverse0=reverse0,
        reverse1=reverse1,
    )


def tensor_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    axis: int | Sequence[int],
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> None:
    """Reduce `data` over `axis`, which must be its last free axes."""
    record(
        ops.TensorReduceOp,
        name,
        dst=dst,
        op=op,
        data=data,
        axis=axis,
        negate=negate,
        keepdims=keepdims,
    )


def activation(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    bias: Operand | None = None,
    scale: Operand = 1.0,
    reduce_op: Operator | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCommand = ReduceCommand.idle,
    name: str | None = None,
) -> None:
    """`dst = op(data * scale + bias)`.

    `reduce_cmd` clears the engine's running sums, adds each partition's results to them, or does
    both. `reduce_res` then receives them.
    """
    record(
        ops.ActivationOp,
        name,
        dst=dst,
        op=op,
        data=data,
        bias=bias,
        scale=scale,
        reduce_op=reduce_op,
        reduce_res=reduce_res,
        reduce_cmd=reduce_cmd,
    )


def activation_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    reduce_op: Operator,
    reduce_res: NkiTensor | None,
    bias: Operand | None = None,
    scale: Operand = 1.0,
    name: str | None = None,
) -> None:
    """`activation`, with the sum of each partition's results in `reduce_res`."""
    activation(dst, op, data, bias, scale, reduce_op, reduce_res, ReduceCommand.reset_reduce, name)


def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> None:
    """`dst = 1 / data`."""
    record(ops.ReciprocalOp, name, dst=dst, data=data)


def iota(
    dst: NkiTensor,
    pattern: Pattern | IndexTile,
    offset: int = 0,
    channel_multiplier: int = 0,
    name: str | None = None,
) -> None:
    """Write `offset + channel_multiplier * partition`, plus `step * index` for each pair.

    A tile of indices, such as `2 * nl.arange(8)[None, :] + 1`, may stand for the pattern.
    """
    if isinstance(pattern, IndexTile):
        start, across, pattern = _as_pattern(pattern.ramp, dst)
        offset, channel_multiplier = offset + start, channel_multiplier + across
    record(
        ops.IotaOp,
        name,
        dst=dst,
        pattern=pattern,
        offset=Folded.index(offset, "offset"),
        channel_multiplier=channel_multiplier,
    )


def _as_pattern(ramp: Ramp, dst: NkiTensor) -> tuple[int, int, Pattern]:
    """The offset, the channel multiplier and the pattern that give the ramp over `dst`."""
    if not isinstance(dst, NkiTensor):
        raise error_here(f"`dst` must be a tile, found {dst!r}", kind=KernelTypeError)
    across, *steps = ramp.broadcast(dst.shape).steps
    return ramp.start, across, list(zip(steps, dst.shape[1:], strict=True))


def affine_select(
    dst: NkiTensor,
    pattern: Pattern | None = None,
    channel_multiplier: int | None = None,
    on_true_tile: NkiTensor | None = None,
    on_false_value: float | None = None,
    cmp_op: Operator = Operator.equal,
    offset: int = 0,
    name: str | None = None,
    *,
    pred: object = None,
) -> None:
    """Keep `on_true_tile` where `cmp_op(<what iota would write>, 0)`, and fill the rest.

    `pred`, one comparison of `nl.arange` or `nl.mgrid` indices, may say the same instead.
    """
    if pred is not None:
        if (pattern, channel_multiplier, cmp_op, offset) != (None, None, Operator.equal, 0):
            others = "`pattern`, `channel_multiplier`, `cmp_op` and `offset`"
            raise error_here(f"affine_select: `pred` takes the place of {others}")
        given = Mask.of(pred)
        if len(given) != 1:
            message = f"'affine_select' only supports single predicate, was provided {len(given)}"
            raise error_here(message, kind=KernelAssertionError)
        ramp, comparison = (*given.terms, (Ramp(all(given.truths)), Comparison.GT))[0]
        offset, channel_multiplier, pattern = _as_pattern(ramp, dst)
        cmp_op = OPERATOR_OF[comparison]
    record(
        ops.AffineSelectOp,
        name,
        dst=dst,
        pattern=pattern,
        channel_multiplier=channel_multiplier,
        on_true_tile=on_true_tile,
        on_false_value=on_false_value,
        cmp_op=cmp_op,
        offset=Folded.index(offset, "offset"),
    )
