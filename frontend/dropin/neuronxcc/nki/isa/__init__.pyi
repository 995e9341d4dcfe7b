# `make docs` generates this file.
"""`neuronxcc.nki.isa`."""

from . import constants as constants
from collections.abc import Sequence
from nki_dialect.enums import DescriptorMode
from nki_dialect.enums import Engine
from nki_dialect.enums import OutOfBoundsMode
from nki_dialect.enums import ReduceCommand
from nki_dialect.enums import Space
from nki_dialect.tracer.values.index_tiles import IndexTile
from nki_frontend.api.constants import nc_version
from nki_frontend.classic.isa import dge_mode as dge_mode
from nki_frontend.classic.isa import dma_engine as dma_engine
from nki_frontend.classic.isa import engine as engine
from nki_frontend.classic.isa import fp32 as fp32
from nki_frontend.classic.isa import gpsimd_engine as gpsimd_engine
from nki_frontend.classic.isa import nc_version as nc_version
from nki_frontend.classic.isa import oob_mode as oob_mode
from nki_frontend.classic.isa import reduce_cmd as reduce_cmd
from nki_frontend.classic.isa import scalar_engine as scalar_engine
from nki_frontend.classic.isa import tensor_engine as tensor_engine
from nki_frontend.classic.isa import unknown_engine as unknown_engine
from nki_frontend.classic.isa import vector_engine as vector_engine
from nki_frontend.classic.tensor import Tensor
from typing import Any

__all__ = ['activation', 'activation_reduce', 'affine_select', 'bn_aggr', 'bn_stats', 'constants',
    'dge_mode', 'dma_copy', 'dma_engine', 'dma_transpose', 'dropout', 'engine', 'fp32',
    'get_nc_version', 'gpsimd_engine', 'iota', 'local_gather', 'max8', 'memset', 'nc_find_index8',
    'nc_match_replace8', 'nc_matmul', 'nc_stream_shuffle', 'nc_transpose', 'nc_version', 'oob_mode',
    'range_select', 'reciprocal', 'reduce_cmd', 'scalar_engine', 'scalar_tensor_tensor',
    'select_reduce', 'sequence_bounds', 'tensor_copy', 'tensor_copy_dynamic_dst',
    'tensor_copy_dynamic_src', 'tensor_copy_predicated', 'tensor_engine', 'tensor_partition_reduce',
    'tensor_reduce', 'tensor_scalar', 'tensor_scalar_cumulative', 'tensor_scalar_reduce',
    'tensor_tensor', 'tensor_tensor_scan', 'unknown_engine', 'vector_engine']

def activation(op: object, data: object, *, bias: object = None, scale: object = 1.0, reduce_op: object = None, reduce_res: object = None, reduce_cmd: ReduceCommand = ..., buffer: Space = ..., mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`op(data * scale + bias)`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: copy, square, sigmoid, relu, gelu, gelu_dx, gelu_apprx_tanh, gelu_apprx_sigmoid,
      gelu_apprx_sigmoid_dx, silu, silu_dx, tanh, softplus, mish, erf, erf_dx, exp, log, log1p,
      sin, arctan, sqrt, rsqrt, reciprocal, sign or abs.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `bias`: read, (P, 1) in SBUF or PSUM, any dtype but tfloat32 and the x4 types. Or a
      number.
    - `scale`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `reduce_op`: add.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `reduce_cmd`: idle, reset, reset_reduce or reduce.

    Engine: scalar. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 220 ns on trn1, 520 ns on trn2, 520 ns on trn3.
    - P=128, F=512, float32: 540 ns on trn1, 893 ns on trn2, 893 ns on trn3.
    """

def activation_reduce(op: object, data: object, *, reduce_op: object, reduce_res: object, bias: object = None, scale: object = 1.0, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`activation`, with the sum of each partition in `reduce_res`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: copy, square, sigmoid, relu, gelu, gelu_dx, gelu_apprx_tanh, gelu_apprx_sigmoid,
      gelu_apprx_sigmoid_dx, silu, silu_dx, tanh, softplus, mish, erf, erf_dx, exp, log, log1p,
      sin, arctan, sqrt, rsqrt, reciprocal, sign or abs.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `bias`: read, (P, 1) in SBUF or PSUM, any dtype but tfloat32 and the x4 types. Or a
      number.
    - `scale`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `reduce_op`: add.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.

    Engine: scalar. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 220 ns on trn1, 520 ns on trn2, 520 ns on trn3.
    - P=128, F=512, float32: 540 ns on trn1, 893 ns on trn2, 893 ns on trn3.
    """

def affine_select(pred: object, on_true_tile: object, on_false_value: float, *, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`on_true_tile` where one comparison of indices holds, and else `on_false_value`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF, any dtype but the x4 types.
    - `on_true_tile`: read, (P, F) in SBUF, any dtype but the x4 types.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.
    - P=128, F=512, float32: 473 ns on trn1, 552 ns on trn2, 552 ns on trn3.
    """

def bn_aggr(data: object, *, mask: object = None, dtype: object = None) -> Tensor:
    """The mean and the variance of each partition, from its moments.

    Operands, once the call has moved or converted them:

    - The result: (P, 2) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, 3 * F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 796 ns on trn1, 929 ns on trn2, 743 ns on trn3.
    - P=128, F=512, float32: 6.00 us on trn1, 7.00 us on trn2, 5.60 us on trn3.
    """

def bn_stats(data: object, *, mask: object = None, dtype: object = None) -> Tensor:
    """Six moments of each partition.

    Operands, once the call has moved or converted them:

    - The result: (P, 6) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def dma_copy(*, dst: object, src: object, mask: object = None, dst_rmw_op: object = None, oob_mode: OutOfBoundsMode = ..., dge_mode: DescriptorMode = ..., name: str | None = None) -> None:
    """Copy between HBM and SBUF. With `dst_rmw_op`, add to `dst`, where indices may repeat.

    Operands, once the call has moved or converted them:

    - `dst`: written, (P, F) in SBUF or HBM, any dtype.
    - `src`: read, (P, F) in SBUF or HBM, any dtype.
    - `oob_mode`: error or skip.
    - `dge_mode`: unknown, swdge, hwdge or none.

    Engine: dma. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 227 ns on trn1, 168 ns on trn2, 117 ns on trn3.
    - P=128, F=512, float32: 1.02 us on trn1, 754 ns on trn2, 526 ns on trn3.
    """

def dma_transpose(src: object, *, axes: Sequence[int] | None = None, mask: object = None, dtype: object = None, dge_mode: DescriptorMode = ..., name: str | None = None) -> Tensor:
    """A new tile with the first and the last axis of `src` swapped.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF, any dtype but bool, int8, int64, uint8, uint64, float8_e4m3,
      float8_e4m3fn, float8_e5m2 and float8_e8m0fnu.
    - `src`: read, (F, P) in SBUF or HBM, any dtype but bool, int8, int64, uint8, uint64,
      float8_e4m3, float8_e4m3fn, float8_e5m2 and float8_e8m0fnu.
    - `dge_mode`: unknown, hwdge or none.

    Engine: dma. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, bfloat16: 67 ns on trn1, 49 ns on trn2, 34 ns on trn3.
    - P=128, F=512, bfloat16: 535 ns on trn1, 396 ns on trn2, 276 ns on trn3.
    """

def dropout(data: object, prob: object, *, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`data`, with each element made zero with the probability `prob`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `prob`: read, (P, 1) in SBUF or PSUM, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn, float8_e5m2 or float8_e8m0fnu. Or a number.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def get_nc_version() -> nc_version:
    """The generation of the chip that the kernel is traced for."""

def iota(expr: IndexTile | int, dtype: object, *, mask: object = None, name: str | None = None) -> Tensor:
    """A new tile with the values of `nl.arange` or `nl.mgrid` indices.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF, any dtype but the x4 types.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, int32: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.
    - P=128, F=512, int32: 473 ns on trn1, 552 ns on trn2, 552 ns on trn3.
    """

def local_gather(src_buffer: object, index: object, num_elem_per_idx: int = 1, num_valid_indices: int | None = None, *, mask: object = None) -> Tensor:
    """Runs of elements, by indices that each 16 partitions share.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF, any dtype.
    - `src_buffer`: read, (P, N) in SBUF, any dtype.
    - `index`: read, (P, F // 16) in SBUF, uint16.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, N=64, float32 and uint16: 113 ns on trn1, 132 ns on trn2, 132 ns on trn3.
    - P=128, F=512, N=512, float32 and uint16: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.
    """

def max8(*, src: object, mask: object = None, dtype: object = None) -> Tensor:
    """The eight largest elements of each partition.

    Operands, once the call has moved or converted them:

    - The result: (P, 8) in SBUF or PSUM, any dtype but the x4 types.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def memset(shape: Sequence[int], value: float, dtype: object, *, mask: object = None, engine: Engine = ..., name: str | None = None) -> Tensor:
    """A new tile with one value.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector or gpsimd.

    Engine: vector, or on request gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_find_index8(*, data: object, vals: object, mask: object = None, dtype: object = None) -> Tensor:
    """Where in `data` each of eight values first lies.

    Operands, once the call has moved or converted them:

    - The result: (P, 8) in SBUF or PSUM, uint16 or uint32.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `vals`: read, (P, 8) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, uint32 and float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, uint32 and float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_match_replace8(*, data: object, vals: object, imm: float, dst_idx: object = None, mask: object = None, dtype: object = None) -> Tensor:
    """`data` with `imm` in the first place of each of eight values.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `vals`: read, (P, 8) in SBUF or PSUM, any dtype but the x4 types.
    - `dst_idx`: written, (P, 8) in SBUF or PSUM, uint16 or uint32.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32 and uint32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32 and uint32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_matmul(stationary: object, moving: object, *, is_stationary_onezero: bool = False, is_moving_onezero: bool = False, is_transpose: bool = False, tile_position: Sequence[int] = (), tile_size: Sequence[int] = (), mask: object = None, perf_mode: object = None, name: str | None = None) -> Tensor:
    """`stationary.T @ moving`, in PSUM. `psum += nc_matmul(...)` accumulates.

    Operands, once the call has moved or converted them:

    - The result: (M, N) in PSUM, float32 or bfloat16; bfloat16 only on trn3.
    - `stationary`: read, (K, M) in SBUF, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn or float8_e5m2; float8_e4m3fn only on trn3.
    - `moving`: read, (K, N) in SBUF, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn or float8_e5m2; float8_e4m3fn only on trn3.
    - `perf_mode`: none or double_row.

    Engine: tensor. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - M=128, N=64, K=128, float32 and bfloat16: 27 ns on trn1, 27 ns on trn2, 27 ns on trn3.
    - M=128, N=512, K=128, float32 and bfloat16: 213 ns on trn1, 213 ns on trn2, 213 ns on trn3.
    """

def nc_stream_shuffle(src: object, dst: object, shuffle_mask: Sequence[int], *, dtype: object = None, mask: object = None) -> None:
    """In each quadrant, `dst[p] = src[shuffle_mask[p]]`.

    Operands, once the call has moved or converted them:

    - `dst`: updated, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_transpose(data: object, *, mask: object = None, dtype: object = None, engine: Engine = ..., name: str | None = None) -> Tensor:
    """The partition axis swapped with the free axes.

    Operands, once the call has moved or converted them:

    - The result: (M, P) in SBUF or PSUM, any dtype.
    - `data`: read, (P, M) in SBUF or PSUM, any dtype.
    - `engine`: unknown, tensor or vector.

    Engine: tensor, or on request vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - M=128, P=128, bfloat16: 53 ns on trn1, 53 ns on trn2, 53 ns on trn3.
    """

def range_select(*, on_true_tile: object, comp_op0: object, comp_op1: object, bound0: object, bound1: object, reduce_cmd: ReduceCommand = ..., reduce_res: object = None, reduce_op: object = ..., range_start: int = 0, on_false_value: float = ..., mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """The elements whose position compares so with both bounds, and else the lowest float32.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `on_true_tile`: read, (P, F) in SBUF or PSUM, float32, tfloat32, float16, bfloat16,
      float8_e4m3, float8_e4m3fn, float8_e5m2 or float8_e8m0fnu.
    - `comp_op0`: equal, less, less_equal, greater or greater_equal.
    - `comp_op1`: equal, less, less_equal, greater or greater_equal.
    - `bound0`: read, (P, 1) in SBUF or PSUM, float32.
    - `bound1`: read, (P, 1) in SBUF or PSUM, float32.
    - `reduce_cmd`: idle, reset, reset_reduce or reduce.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `reduce_op`: maximum.

    Engine: vector. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 196 ns on trn2, 157 ns on trn3.
    - P=128, F=512, float32: 662 ns on trn2, 530 ns on trn3.
    """

def reciprocal(data: object, *, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`1 / data`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 202 ns on trn1, 462 ns on trn2, 370 ns on trn3.
    - P=128, F=512, float32: 1.24 us on trn1, 3.26 us on trn2, 2.61 us on trn3.
    """

def scalar_tensor_tensor(*, data: object, op0: object, operand0: object, op1: object, operand1: object, reverse0: bool = False, reverse1: bool = False, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`(data <op0> operand0) <op1> operand1`, where `operand1` is a whole tile.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `operand0`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `op1`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `operand1`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 221 ns on trn1, 192 ns on trn2, 153 ns on trn3.
    - P=128, F=512, float32: 1.02 us on trn1, 658 ns on trn2, 527 ns on trn3.
    """

def select_reduce(*, dst: object, predicate: object, on_true: object, on_false: object, reduce_res: object = None, reduce_cmd: ReduceCommand = ..., reduce_op: Any = ..., reverse_pred: bool = False, mask: object = None, dtype: object = None) -> None:
    """`on_true` where `predicate` is not zero and `on_false` elsewhere, and its maximum.

    Operands, once the call has moved or converted them:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `predicate`: read, (P, F) in SBUF or PSUM, bool, int8, int16, uint8 or uint16.
    - `on_true`: read, (P, F) in SBUF or PSUM, any dtype but int32, uint32, tfloat32 and the x4
      types.
    - `on_false`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, float32, tfloat32, float16, bfloat16,
      float8_e4m3, float8_e4m3fn, float8_e5m2 or float8_e8m0fnu.
    - `reduce_cmd`: idle, reset, reset_reduce or reduce.
    - `reduce_op`: maximum.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32 and uint8: 168 ns on trn1, 196 ns on trn2, 157 ns on trn3.
    - P=128, F=512, float32 and uint8: 568 ns on trn1, 662 ns on trn2, 530 ns on trn3.
    """

def sequence_bounds(*, segment_ids: object, dtype: object = None) -> Tensor:
    """For each element, where its run of equal ids starts and ends.

    Operands, once the call has moved or converted them:

    - The result: (1, 2, F) in SBUF, int32 or float32.
    - `segment_ids`: read, (1, F) in SBUF, int32 or float32.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - F=64, float32: 199 ns on trn1, 232 ns on trn2, 232 ns on trn3.
    - F=512, float32: 839 ns on trn1, 978 ns on trn2, 978 ns on trn3.
    """

def tensor_copy(src: object, *, engine: Engine = ..., mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """A copy of a tile.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.
    """

def tensor_copy_dynamic_dst(*, dst: object, src: object, mask: object = None, dtype: object = None, engine: Engine = ...) -> None:
    """Copy to a part of a tile that run-time indices pick.

    Operands, once the call has moved or converted them:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.
    """

def tensor_copy_dynamic_src(src: object, *, mask: object = None, dtype: object = None, engine: Engine = ...) -> Tensor:
    """A copy of a part of a tile that run-time indices pick.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.
    """

def tensor_copy_predicated(*, src: object, dst: object, predicate: object, reverse_pred: bool = False, mask: object = None, dtype: object = None) -> None:
    """Copy where `predicate` is not zero.

    Operands, once the call has moved or converted them:

    - `dst`: updated, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype. Or a number.
    - `predicate`: read, (P, F) in SBUF or PSUM, bool, uint8, uint16 or uint32.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32 and uint8: 168 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32 and uint8: 968 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def tensor_partition_reduce(op: object, data: object, *, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """Reduce all partitions into one.

    Operands, once the call has moved or converted them:

    - The result: (1, F) in SBUF, any dtype but the x4 types.
    - `op`: add, average, maximum, bitwise_or, bitwise_and or bitwise_xor.
    - `data`: read, (P, F) in SBUF, any dtype but the x4 types.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - F=64, P=128, float32: 839 ns on trn1, 978 ns on trn2, 978 ns on trn3.
    - F=512, P=128, float32: 5.96 us on trn1, 6.95 us on trn2, 6.95 us on trn3.
    """

def tensor_reduce(op: object, data: object, axis: int | Sequence[int], *, negate: bool = False, keepdims: bool = False, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """Reduce free axes.

    Operands, once the call has moved or converted them:

    - The result: (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: bitwise_and, bitwise_or, bitwise_xor, add, subtract, multiply, maximum, minimum,
      logical_and, logical_or or logical_xor.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def tensor_scalar(data: object, op0: object, operand0: object, reverse0: bool = False, op1: object = None, operand1: object = None, reverse1: bool = False, *, engine: Engine = ..., mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`(data <op0> operand0) <op1> operand1`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater, greater_equal, abs,
      square, relu, rsqrt, reciprocal, bitwise_and, bitwise_or, bitwise_xor, invert, left_shift
      or right_shift.
    - `operand0`: read, (P, 1) in SBUF or PSUM, int32, uint32 or float32. Or a number.
    - `op1`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater, greater_equal, abs,
      square, relu, rsqrt, reciprocal, bitwise_and, bitwise_or, bitwise_xor, invert, left_shift
      or right_shift.
    - `operand1`: read, (P, 1) in SBUF or PSUM, int32, uint32 or float32. Or a number.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 218 ns on trn1, 221 ns on trn2, 177 ns on trn3.
    - P=128, F=512, float32: 618 ns on trn1, 454 ns on trn2, 363 ns on trn3.
    """

def tensor_scalar_cumulative(*, src: object, dst: object, op0: Any, op1: Any, imm0: object, imm1: object = None, reduce_cmd: ReduceCommand = ..., mask: object = None, dtype: object = None) -> None:
    """`dst[i] = (src[i] <op0> imm0) <op1> dst[i - 1]`.

    Operands, once the call has moved or converted them:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but bool, int32, uint32, tfloat32 and
      the x4 types.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype but bool, int32, uint32, tfloat32 and the
      x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `op1`: add, multiply, maximum, minimum or subtract.
    - `imm0`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `imm1`: read, in SBUF or PSUM, or a number.
    - `reduce_cmd`: reduce, reset_reduce or load_reduce.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def tensor_scalar_reduce(*, data: object, op0: object, operand0: object, reduce_op: object, reduce_res: object, reverse0: bool = False, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`data <op0> operand0`, with the reduction of each partition in `reduce_res`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater, greater_equal, abs,
      square, relu, rsqrt or reciprocal.
    - `operand0`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `reduce_op`: add, multiply, maximum or minimum.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 221 ns on trn1, 258 ns on trn2, 207 ns on trn3.
    - P=128, F=512, float32: 621 ns on trn1, 725 ns on trn2, 580 ns on trn3.
    """

def tensor_tensor(data1: object, data2: object, op: object, *, engine: Engine = ..., mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`data1 <op> data2`. The tiles broadcast.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data1`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data2`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater, greater_equal,
      bitwise_and, bitwise_or, bitwise_xor, left_shift or right_shift.
    - `engine`: unknown, vector or gpsimd.

    Engine: vector, or on request gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 168 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 968 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def tensor_tensor_scan(data0: object, data1: object, initial: object, op0: object, op1: object, reverse0: bool = False, reverse1: bool = False, *, mask: object = None, dtype: object = None, name: str | None = None) -> Tensor:
    """`result[i] = (data0[i] <op0> result[i - 1]) <op1> data1[i]`.

    Operands, once the call has moved or converted them:

    - The result: (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data0`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data1`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `initial`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `op1`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 168 ns on trn1, 196 ns on trn2, 157 ns on trn3.
    - P=128, F=512, float32: 968 ns on trn1, 1.13 us on trn2, 903 ns on trn3.
    """
