# `make docs` generates this file.
"""`nki.isa`: the instructions, and the constants that they take."""

from . import constants as constants
from collections.abc import Callable
from collections.abc import Sequence
from nki_dialect.enums import DescriptorMode
from nki_dialect.enums import DmaEngine
from nki_dialect.enums import Engine
from nki_dialect.enums import MatmulMode
from nki_dialect.enums import OutOfBoundsMode
from nki_dialect.enums import ReduceCommand
from nki_dialect.tracer.values.handles import NkiInstruction
from nki_dialect.tracer.values.index_tiles import IndexTile
from nki_dialect.tracer.values.scalars import NkiScalar
from nki_dialect.tracer.values.tensor import NkiTensor
from nki_frontend.api.constants import nc_version
from nki_frontend.api.isa import NkiInstruction as NkiInstruction
from nki_frontend.api.isa import NkiScalar as NkiScalar
from nki_frontend.api.isa import NkiValidationError as NkiValidationError
from nki_frontend.api.isa import VirtualRegister as VirtualRegister
from nki_frontend.api.isa import dge_mode as dge_mode
from nki_frontend.api.isa import dma_engine as dma_engine
from nki_frontend.api.isa import engine as engine
from nki_frontend.api.isa import gpsimd_engine as gpsimd_engine
from nki_frontend.api.isa import matmul_perf_mode as matmul_perf_mode
from nki_frontend.api.isa import nc_version as nc_version
from nki_frontend.api.isa import oob_mode as oob_mode
from nki_frontend.api.isa import reduce_cmd as reduce_cmd
from nki_frontend.api.isa import scalar_engine as scalar_engine
from nki_frontend.api.isa import tensor_engine as tensor_engine
from nki_frontend.api.isa import unknown_engine as unknown_engine
from nki_frontend.api.isa import vector_engine as vector_engine
from nki_frontend.api.registers import VirtualRegister

__all__ = ['NkiInstruction', 'NkiScalar', 'NkiValidationError', 'VirtualRegister', 'activate2',
    'activation', 'activation_reduce', 'affine_select', 'bn_aggr', 'bn_stats', 'constants',
    'core_barrier', 'dge_mode', 'dma_compute', 'dma_copy', 'dma_engine', 'dma_transpose', 'dropout',
    'engine', 'exponential', 'get_nc_sub_version', 'get_nc_version', 'gpsimd_engine', 'iota',
    'local_gather', 'matmul_perf_mode', 'max8', 'memset', 'nc_find_index8', 'nc_match_replace8',
    'nc_matmul', 'nc_matmul_mx', 'nc_n_gather', 'nc_stream_shuffle', 'nc_transpose', 'nc_version',
    'nonzero_with_count', 'oob_mode', 'quantize_mx', 'rand2', 'rand_get_state', 'rand_set_state',
    'range_select', 'reciprocal', 'reduce_cmd', 'register_alloc', 'register_load', 'register_move',
    'register_store', 'rng', 'scalar_alu', 'scalar_engine', 'scalar_load', 'scalar_store',
    'scalar_tensor_tensor', 'select_reduce', 'sendrecv', 'sendrecv_compute', 'sequence_bounds',
    'set_rng_seed', 'tensor_copy', 'tensor_copy_dynamic_dst', 'tensor_copy_dynamic_src',
    'tensor_copy_predicated', 'tensor_engine', 'tensor_partition_reduce', 'tensor_reduce',
    'tensor_scalar', 'tensor_scalar_cumulative', 'tensor_scalar_reduce', 'tensor_tensor',
    'tensor_tensor_scan', 'topk', 'unknown_engine', 'vector_engine']

def activate2(dst: NkiTensor, op: Callable[..., object], data: NkiTensor, imm0: float | NkiTensor | None, imm1: float | NkiTensor | None, op0: Callable[..., object], op1: Callable[..., object], relu_param: float | NkiTensor = 0.0, reverse0: bool = False, reverse1: bool = False, reduce_op: Callable[..., object] | None = None, reduce_res: NkiTensor | None = None, reduce_cmd: ReduceCommand = ..., name: str | None = None, *, engine: Engine = ...) -> NkiInstruction:
    """`dst = op((data <op0> imm0) <op1> imm1)`. `nl.bypass` leaves a stage out.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: copy, square, sigmoid, relu, gelu, gelu_dx, gelu_apprx_tanh, gelu_apprx_sigmoid,
      gelu_apprx_sigmoid_dx, silu, silu_dx, tanh, softplus, mish, erf, erf_dx, exp, log, log1p,
      sin, arctan, sqrt, rsqrt, reciprocal, sign, abs or prelu.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `imm0`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `imm1`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `op0`: multiply, add, subtract or bypass.
    - `op1`: add, subtract or bypass.
    - `relu_param`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `reduce_op`: add, maximum, minimum, abs_max or abs_min.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `reduce_cmd`: idle, reset, reset_reduce or reduce.
    - `engine`: scalar or gpsimd.

    Engine: scalar, or on request gpsimd. Chips: trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 333 ns on trn3.
    - P=128, F=512, float32: 707 ns on trn3.

    Rules:

    - `activate2` has a second operator only after a multiplication, reverses only a stage that
      it has, and takes immediate tiles of one dtype.
    """

def activation(dst: NkiTensor, op: Callable[..., object], data: NkiTensor, bias: float | NkiTensor | None = None, scale: float | NkiTensor = 1.0, reduce_op: Callable[..., object] | None = None, reduce_res: NkiTensor | None = None, reduce_cmd: ReduceCommand = ..., name: str | None = None, *, engine: Engine = ...) -> NkiInstruction:
    """`dst = op(data * scale + bias)`.

    `reduce_cmd` clears the engine's running sums, adds each partition's results to them, or does
    both. `reduce_res` then receives them.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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
    - `engine`: scalar or gpsimd.

    Engine: scalar, or on request gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 220 ns on trn1, 520 ns on trn2, 520 ns on trn3.
    - P=128, F=512, float32: 540 ns on trn1, 893 ns on trn2, 893 ns on trn3.

    Rules:

    - On trn1 a bias is a tile, and `reciprocal` takes none.
    """

def activation_reduce(dst: NkiTensor, op: Callable[..., object], data: NkiTensor, reduce_op: Callable[..., object], reduce_res: NkiTensor | None, bias: float | NkiTensor | None = None, scale: float | NkiTensor = 1.0, name: str | None = None) -> NkiInstruction:
    """`activation`, with the sum of each partition's results in `reduce_res`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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

    Rules:

    - On trn1 a bias is a tile, and `reciprocal` takes none.
    """

def affine_select(dst: NkiTensor, pattern: Sequence[Sequence[int]] | None = None, channel_multiplier: int | None = None, on_true_tile: NkiTensor | None = None, on_false_value: float | None = None, cmp_op: Callable[..., object] = ..., offset: int = 0, name: str | None = None, *, pred: object = None) -> NkiInstruction:
    """Keep `on_true_tile` where `cmp_op(<what iota would write>, 0)`, and fill the rest.

    `pred`, one comparison of `nl.arange` or `nl.mgrid` indices, may say the same instead.

    Operands:

    - `dst`: written, (P, F) in SBUF, any dtype but the x4 types.
    - `on_true_tile`: read, (P, F) in SBUF, any dtype but the x4 types.
    - `cmp_op`: equal, not_equal, less, less_equal, greater or greater_equal.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.
    - P=128, F=512, float32: 473 ns on trn1, 552 ns on trn2, 552 ns on trn3.
    """

def bn_aggr(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The mean and the variance, from any number of results of `bn_stats`.

    Operands:

    - `dst`: written, (P, 2) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, 3 * F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 796 ns on trn1, 929 ns on trn2, 743 ns on trn3.
    - P=128, F=512, float32: 6.00 us on trn1, 7.00 us on trn2, 5.60 us on trn3.
    """

def bn_stats(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The count, the mean and the count times the variance: of even elements, then of odd.

    Operands:

    - `dst`: written, (P, 6) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def core_barrier(data: NkiTensor, cores: Sequence[int], engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Wait for all of `cores`, so that each sees what the others have written to `data`.

    Operands:

    - `data`: read, (P, F) in SBUF or HBM, any dtype.
    - `engine`: unknown, tensor, scalar, gpsimd, vector or sync.

    Engine: gpsimd, or on request tensor, scalar, vector or sync. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 53 ns on trn2, 53 ns on trn3.
    - P=128, F=512, float32: 53 ns on trn2, 53 ns on trn3.

    Rules:

    - A barrier is for cores (0, 1), on data in shared HBM.
    """

def dma_compute(dst: NkiTensor, srcs: Sequence[NkiTensor], reduce_op: Callable[..., object], scales: Sequence[float] | None = None, unique_indices: bool = True, oob_mode: OutOfBoundsMode = ..., name: str | None = None) -> NkiInstruction:
    """`dst = sum(srcs)`, in float32.

    With a `vector_offset`, there are two sources, of which one is `dst`, at the same run-time
    index if it has one.

    Operands:

    - `dst`: written, (P, F) in SBUF or HBM, any dtype but the x4 types.
    - `srcs`: read, (P, F) in SBUF or HBM, any dtype but the x4 types.

    Engine: dma. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 454 ns on trn1, 335 ns on trn2, 234 ns on trn3.
    - P=128, F=512, float32: 2.04 us on trn1, 1.51 us on trn2, 1.05 us on trn3.

    Rules:

    - `dma_compute` adds 1 to 16 sources with scales of 1. With a `vector_offset` it adds one
      source to `dst`, at unique indices.
    - `dma_compute` takes no `scalar_offset`, and the other side of a `vector_offset` is in
      SBUF.
    - The indices of one scatter that adds are unique.
    """

def dma_copy(dst: NkiTensor, src: NkiTensor, priority: int | None = None, oob_mode: OutOfBoundsMode = ..., dge_mode: DescriptorMode = ..., engine: Engine = ..., name: str | None = None, *, mask: object = None, dst_rmw_op: Callable[..., object] | None = None, unique_indices: bool = True) -> NkiInstruction:
    """Copy between HBM and SBUF. The two sides need only hold equally many elements.

    Under a `mask` they need one shape, and the elements that it leaves out stay as they are.
    `dst_rmw_op` is the older way to add to `dst`, for which there is now `dma_compute`. Only it
    can scatter to repeated indices, with `unique_indices=False`.

    Operands:

    - `dst`: written, (P, F) in SBUF or HBM, any dtype.
    - `src`: read, (P, F) in SBUF or HBM, any dtype.
    - `oob_mode`: error or skip.
    - `dge_mode`: unknown, swdge, hwdge or none.
    - `engine`: unknown, sync or scalar.

    Engine: dma. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 227 ns on trn1, 168 ns on trn2, 117 ns on trn3.
    - P=128, F=512, float32: 1.02 us on trn1, 754 ns on trn2, 526 ns on trn3.

    Rules:

    - A priority needs trn3, and is from 0 to 3.
    """

def dma_transpose(dst: NkiTensor, src: NkiTensor, axes: Sequence[int] | None = None, priority: int | None = None, dge_mode: DescriptorMode = ..., oob_mode: OutOfBoundsMode = ..., name: str | None = None) -> NkiInstruction:
    """Copy into SBUF with the first and the last axis swapped. `axes` can only say the same.

    Operands:

    - `dst`: written, (P, F) in SBUF, any dtype but bool, int8, int64, uint8, uint64,
      float8_e4m3, float8_e4m3fn, float8_e5m2 and float8_e8m0fnu.
    - `src`: read, (F, P) in SBUF or HBM, any dtype but bool, int8, int64, uint8, uint64,
      float8_e4m3, float8_e4m3fn, float8_e5m2 and float8_e8m0fnu.
    - `dge_mode`: unknown, hwdge or none.

    Engine: dma. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, bfloat16: 67 ns on trn1, 49 ns on trn2, 34 ns on trn3.
    - P=128, F=512, bfloat16: 535 ns on trn1, 396 ns on trn2, 276 ns on trn3.

    Rules:

    - `dma_transpose` swaps the first and the last of 2 to 4 dimensions.
    - With `hwdge`, a transpose takes 2-byte elements in tiles of 16 rows.
    - A transposing gather needs trn2, and takes a multiple of 16 rows of 2-byte elements from
      HBM.
    - Its indices have two dimensions, and 128 partitions if several columns. Of four dimensions
      of the source, a middle one has size 1.
    """

def dropout(dst: NkiTensor, data: NkiTensor, prob: float | NkiTensor, name: str | None = None) -> NkiInstruction:
    """Copy, but make each element zero with the probability `prob`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `prob`: read, (P, 1) in SBUF or PSUM, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn, float8_e5m2 or float8_e8m0fnu. Or a number.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def exponential(dst: NkiTensor, src: NkiTensor, max_value: float | NkiTensor = 0.0, reduce_res: NkiTensor | None = None, reduce_cmd: ReduceCommand = ..., reduce_init: float | NkiTensor = 0.0, name: str | None = None) -> NkiInstruction:
    """`dst = exp(src - max_value)`, and the sum of each partition of that.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but bool, uint32, float8_e4m3fn,
      float8_e8m0fnu and the x4 types.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype but bool, tfloat32, float8_e4m3fn,
      float8_e8m0fnu and the x4 types.
    - `max_value`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, float32, tfloat32, float16, bfloat16,
      float8_e4m3 or float8_e5m2.
    - `reduce_cmd`: idle, reduce, reset_reduce or load_reduce.
    - `reduce_init`: read, in SBUF or PSUM, or a number.

    Engine: vector. Chips: trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 157 ns on trn3.
    - P=128, F=512, float32: 530 ns on trn3.
    """

def get_nc_sub_version() -> int:
    """The revision of the chip. The model has only the first."""

def get_nc_version() -> nc_version:
    """The generation of the chip that the kernel is traced for."""

def iota(dst: NkiTensor, pattern: Sequence[Sequence[int]] | IndexTile, offset: int = 0, channel_multiplier: int = 0, name: str | None = None) -> NkiInstruction:
    """Write `offset + channel_multiplier * partition`, plus `step * index` for each pair.

    A tile of indices, such as `2 * nl.arange(8)[None, :] + 1`, may stand for the pattern.

    Operands:

    - `dst`: written, (P, F) in SBUF, any dtype but the x4 types.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, int32: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.
    - P=128, F=512, int32: 473 ns on trn1, 552 ns on trn2, 552 ns on trn3.

    Rules:

    - The pattern of `iota` or `affine_select` has up to four pairs, whose counts multiply to
      the elements of a partition.
    """

def local_gather(dst: NkiTensor, src_buffer: NkiTensor, index: NkiTensor, num_elem_per_idx: int = 1, num_valid_indices: int | None = None, name: str | None = None) -> NkiInstruction:
    """Gather runs of elements. Each 16 partitions share indices, which count down them first.

    Operands:

    - `dst`: written, (P, F) in SBUF, any dtype.
    - `src_buffer`: read, (P, N) in SBUF, any dtype.
    - `index`: read, (P, F // 16) in SBUF, uint16.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, N=64, float32 and uint16: 113 ns on trn1, 132 ns on trn2, 132 ns on trn3.
    - P=128, F=512, N=512, float32 and uint16: 153 ns on trn1, 178 ns on trn2, 178 ns on trn3.

    Rules:

    - `local_gather` follows at most 4,096 indices, each to 1, 2, 4, 8, 16 or 32 elements.
    """

def max8(dst: NkiTensor, src: NkiTensor, name: str | None = None) -> NkiInstruction:
    """The eight largest elements of each partition, largest first.

    Operands:

    - `dst`: written, (P, 8) in SBUF or PSUM, any dtype but the x4 types.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def memset(dst: NkiTensor, value: float, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Fill a tile with one value.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector or gpsimd.

    Engine: vector, or on request gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.

    Rules:

    - The value of `memset` fits the dtype, and is 0 for an x4 dtype.
    """

def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Where in `data` each of eight values first lies. A miss gives all ones.

    Operands:

    - `dst`: written, (P, 8) in SBUF or PSUM, uint16 or uint32.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `vals`: read, (P, 8) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, uint32 and float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, uint32 and float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_match_replace8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, imm: float, dst_idx: NkiTensor | None = None, name: str | None = None) -> NkiInstruction:
    """`data` with `imm` in the first place of each of eight values. `dst_idx` gets the places.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `vals`: read, (P, 8) in SBUF or PSUM, any dtype but the x4 types.
    - `dst_idx`: written, (P, 8) in SBUF or PSUM, uint16 or uint32.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32 and uint32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32 and uint32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def nc_matmul(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor, is_stationary_onezero: bool = False, is_moving_onezero: bool = False, is_transpose: bool = False, accumulate: bool | None = None, tile_position: Sequence[int] = (), tile_size: Sequence[int] = (), perf_mode: MatmulMode = ..., name: str | None = None) -> NkiInstruction:
    """`dst = stationary.T @ moving`, or `dst +=` that.

    With `accumulate=None`, it adds to those elements that an earlier matmul has written.

    Operands:

    - `dst`: updated, (M, N) in PSUM, float32 or bfloat16; bfloat16 only on trn3.
    - `stationary`: read, (K, M) in SBUF, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn or float8_e5m2; float8_e4m3fn only on trn3.
    - `moving`: read, (K, N) in SBUF, float32, tfloat32, float16, bfloat16, float8_e4m3,
      float8_e4m3fn or float8_e5m2; float8_e4m3fn only on trn3.
    - `perf_mode`: none or double_row.

    Engine: tensor. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - M=128, N=64, K=128, float32 and bfloat16: 27 ns on trn1, 27 ns on trn2, 27 ns on trn3.
    - M=128, N=512, K=128, float32 and bfloat16: 213 ns on trn1, 213 ns on trn2, 213 ns on trn3.

    Rules:

    - Both operands of a matmul have the contracted dimension as their partitions.
    - A matmul's result fits one PSUM bank, or on trn3 all eight.
    - A matmul's result has the stationary operand's width as its partitions, and the moving
      one's width.
    - A 32-bit operand goes only with another, and `float8_e4m3` never with `float8_e4m3fn`.
    - `tile_size` and `tile_position` come together, and name an aligned half of the array, or
      from trn2 on a quarter. An MX matmul uses all columns.
    - An indirect matmul is at position (0, 0) of the array, gathers only floats of 8 or 16
      bits, and gathers no moving operand when it transposes.
    - A matmul with `accumulate=True` does not add onto zeros from `memset`.
    - A PSUM tile whose sum has gone to an output starts afresh: reading it does not clear it.
    """

def nc_matmul_mx(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor, stationary_scale: NkiTensor, moving_scale: NkiTensor, tile_position: Sequence[int] | None = None, tile_size: Sequence[int] | None = None, accumulate: bool | None = None, name: str | None = None) -> NkiInstruction:
    """`nc_matmul` of packed values, each group of which is first multiplied by its scale.

    Operands:

    - `dst`: updated, (M, N) in PSUM, float32 or bfloat16.
    - `stationary`: read, (K, M) in SBUF, the x4 types.
    - `moving`: read, (K, N) in SBUF, the x4 types.
    - `stationary_scale`: read, (K, M) in SBUF, uint8 or float8_e8m0fnu.
    - `moving_scale`: read, (K, N) in SBUF, uint8 or float8_e8m0fnu.

    Engine: tensor. Chips: trn3.

    Cost, as the estimated time that the engine is busy:

    - M=128, N=64, K=128, float32, float8_e4m3fn_x4 and uint8: 27 ns on trn3.
    - M=128, N=512, K=128, float32, float8_e4m3fn_x4 and uint8: 213 ns on trn3.

    Rules:

    - MX data and its scales are gathered by one index, or not at all.
    """

def nc_n_gather(dst: NkiTensor, data: NkiTensor, indices: NkiTensor, name: str | None = None) -> NkiInstruction:
    """`dst[p, i] = data[p, indices[p, i]]`.

    Operands:

    - `dst`: written, (P, F) in SBUF, any dtype.
    - `data`: read, (P, N) in SBUF, any dtype.
    - `indices`: read, (P, F) in SBUF, uint32.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, N=64, float32 and uint32: 839 ns on trn1, 978 ns on trn2, 978 ns on trn3.
    - P=128, F=512, N=512, float32 and uint32: 5.96 us on trn1, 6.95 us on trn2, 6.95 us on
      trn3.
    """

def nc_stream_shuffle(dst: NkiTensor, src: NkiTensor, shuffle_mask: Sequence[int], name: str | None = None) -> NkiInstruction:
    """In each quadrant, `dst[p] = src[shuffle_mask[p]]`. 255 leaves a partition as it is.

    Operands:

    - `dst`: updated, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.

    Rules:

    - Both sides of a shuffle start where a tile as high as the higher of them may.
    - A shuffle's mask has 32 entries, each a partition of the source's quadrant or 255.
    """

def nc_transpose(dst: NkiTensor, data: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Swap the partition axis of `data` with its free axes.

    Operands:

    - `dst`: written, (M, P) in SBUF or PSUM, any dtype.
    - `data`: read, (P, M) in SBUF or PSUM, any dtype.
    - `engine`: unknown, tensor or vector.

    Engine: tensor, or on request vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - M=128, P=128, bfloat16: 53 ns on trn1, 53 ns on trn2, 53 ns on trn3.

    Rules:

    - `nc_transpose` swaps the partitions with all the free elements.
    - The tensor engine transposes from SBUF to PSUM. The vector engine takes at most 32 by 32.
    """

def nonzero_with_count(dst: NkiTensor, src: NkiTensor, index_offset: int = 0, padding_val: int = -1, name: str | None = None) -> NkiInstruction:
    """In every 16th partition: the indices of what is not zero, padding, and their count.

    Operands:

    - `dst`: updated, (P, F + 1) in SBUF, int32.
    - `src`: read, (P, F) in SBUF, int32 or float32.

    Engine: gpsimd. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, int32 and float32: 179 ns on trn2, 179 ns on trn3.
    - P=128, F=512, int32 and float32: 552 ns on trn2, 552 ns on trn3.

    Rules:

    - The padding of `nonzero_with_count` fits int32.
    """

def quantize_mx(dst: NkiTensor, src: NkiTensor, dst_scale: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Pack 16-bit floats into fp8, with a scale for each 8 partitions by 4 elements.

    Operands:

    - `dst`: written, (P, F) in SBUF, float8_e4m3fn_x4 or float8_e5m2_x4.
    - `src`: read, (P, 4 * F) in SBUF, float16 or bfloat16.
    - `dst_scale`: updated, (P, F) in SBUF, uint8 or float8_e8m0fnu.

    Engine: vector. Chips: trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float8_e4m3fn_x4, bfloat16 and uint8: 103 ns on trn3.
    - P=128, F=512, float8_e4m3fn_x4, bfloat16 and uint8: 477 ns on trn3.
    """

def rand2(dst: NkiTensor, min: float | NkiTensor, max: float | NkiTensor, name: str | None = None) -> NkiInstruction:
    """Fill a tile with numbers that are uniform between `min` and `max`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but bool, float8_e4m3fn, float8_e8m0fnu
      and the x4 types.
    - `min`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `max`: read, (P, 1) in SBUF or PSUM, float32. Or a number.

    Engine: vector. Chips: trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 103 ns on trn3.
    - P=128, F=512, float32: 477 ns on trn3.

    Rules:

    - The `min` of `rand2` is below its `max`.
    """

def rand_get_state(dst: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Read the state of an engine's generator in each partition.

    Operands:

    - `dst`: written, (P, 6) in SBUF or PSUM, uint32.
    - `engine`: vector or gpsimd.

    Engine: gpsimd, or on request vector. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, uint32: 130 ns on trn2, 130 ns on trn3.
    """

def rand_set_state(src_seeds: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Set the state of an engine's generator in each partition.

    Operands:

    - `src_seeds`: read, (P, 6) in SBUF, uint32.
    - `engine`: vector or gpsimd.

    Engine: gpsimd, or on request vector. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, uint32: 130 ns on trn2, 130 ns on trn3.
    """

def range_select(dst: NkiTensor, on_true_tile: NkiTensor, comp_op0: Callable[..., object], comp_op1: Callable[..., object], bound0: NkiTensor, bound1: NkiTensor, reduce_cmd: ReduceCommand = ..., reduce_res: NkiTensor | None = None, reduce_op: Callable[..., object] = ..., range_start: int = 0, on_false_value: float = ..., name: str | None = None) -> NkiInstruction:
    """Keep the elements whose position, from `range_start`, compares so with both bounds.

    NKI 0.2 ignores `on_false_value` and `reduce_cmd`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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

    Rules:

    - `range_select` fills with the lowest float32.
    - The positions of `range_select` are known while tracing, and lie within 2**24 of 0.
    """

def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """`dst = 1 / data`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 202 ns on trn1, 462 ns on trn2, 370 ns on trn3.
    - P=128, F=512, float32: 1.24 us on trn1, 3.26 us on trn2, 2.61 us on trn3.
    """

def register_alloc(x: int | NkiTensor | None = None) -> VirtualRegister:
    """A new register. It holds `x`, or the one element of `x`, if that is given."""

def register_load(dst: VirtualRegister, src: NkiTensor) -> NkiInstruction:
    """Set a register to the one integer that `src` holds, or to the bits of a float.

    Engine: sync. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - int32: 43 ns on trn1, 50 ns on trn2, 50 ns on trn3.
    """

def register_move(dst: VirtualRegister, src: int | VirtualRegister | NkiScalar | None = None, *, imm: int | None = None) -> NkiInstruction:
    """Set a register. `imm` is an older name for `src`."""

def register_store(dst: NkiTensor, src: VirtualRegister | NkiScalar) -> NkiInstruction:
    """Write a register to a tensor of one integer, or as the bits of a float.

    Engine: sync. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - int32: 43 ns on trn1, 50 ns on trn2, 50 ns on trn3.
    """

def rng(dst: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Fill a tile of integers with random bits.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, int8, int16, int32, uint8, uint16 or uint32.
    - `engine`: vector or gpsimd.

    Engine: vector, or on request gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, uint32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, uint32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def scalar_alu(a: NkiScalar | int, b: NkiScalar | int, op: Callable[..., object]) -> NkiScalar | int:
    """`a <op> b`. Division rounds toward zero, and two Python integers give a Python integer."""

def scalar_load(src: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiScalar:
    """The one integer that `src` holds, in SBUF or HBM.

    Operands:

    - `src`: read, (1, 1) in SBUF or HBM, int32, int64 or uint32.
    - `engine`: unknown, tensor, scalar, gpsimd, vector or sync.

    Engine: sync, or on request tensor, scalar, gpsimd or vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - int32: 43 ns on trn1, 50 ns on trn2, 50 ns on trn3.
    """

def scalar_store(dst: NkiTensor, value: NkiScalar, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """Write a scalar to a tensor of one element and of the scalar's dtype.

    Operands:

    - `dst`: written, (1, 1) in SBUF or HBM, int32 or uint32.
    - `engine`: unknown, tensor, scalar, gpsimd, vector or sync.

    Engine: sync, or on request tensor, scalar, gpsimd or vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - int32: 43 ns on trn1, 50 ns on trn2, 50 ns on trn3.
    """

def scalar_tensor_tensor(dst: NkiTensor, data: NkiTensor, op0: Callable[..., object], operand0: float | NkiTensor, op1: Callable[..., object], operand1: NkiTensor, reverse0: bool = False, reverse1: bool = False, name: str | None = None, *, reduce_op: Callable[..., object] | None = None, reduce_res: NkiTensor | None = None, reduce_cmd: ReduceCommand | None = None, reduce_res_negate: bool = False, dtype: object = None) -> NkiInstruction:
    """Like `tensor_scalar`, but `operand1` is as large as `data`.

    Given any of the `reduce_` parameters it also reduces its results, by default to a new sum.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `operand0`: read, (P, 1) in SBUF or PSUM, any dtype but the x4 types. Or a number.
    - `op1`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater or greater_equal.
    - `operand1`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `reduce_op`: add, multiply, maximum or minimum.
    - `reduce_res`: written, in SBUF or PSUM.
    - `reduce_cmd`: idle, reset, reset_reduce or reduce.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 221 ns on trn1, 192 ns on trn2, 153 ns on trn3.
    - P=128, F=512, float32: 1.02 us on trn1, 658 ns on trn2, 527 ns on trn3.
    """

def select_reduce(dst: NkiTensor, predicate: NkiTensor, on_true: NkiTensor, on_false: float | NkiTensor, reduce_res: NkiTensor | None = None, reduce_cmd: ReduceCommand = ..., reduce_op: Callable[..., object] = ..., reverse_pred: bool = False, name: str | None = None) -> NkiInstruction:
    """`on_true` where `predicate` is not zero and `on_false` elsewhere, and its maximum.

    Operands:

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

def sendrecv(src: NkiTensor, dst: NkiTensor, send_to_rank: int, recv_from_rank: int, pipe_id: int, dma_engine: DmaEngine = ..., name: str | None = None, *, priority: int | None = None, use_gpsimd_dma: bool = False) -> NkiInstruction:
    """Send `src` to one core, and receive `dst` from one. `use_gpsimd_dma` is an older spelling.

    Operands:

    - `dst`: written, (P, F) in SBUF or HBM, any dtype.
    - `src`: read, (P, F) in SBUF or HBM, any dtype.
    - `dma_engine`: dma or gpsimd_dma.

    Engine: dma. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 168 ns on trn2, 117 ns on trn3.
    - P=128, F=512, float32: 754 ns on trn2, 526 ns on trn3.

    Rules:

    - Both sides of `sendrecv` are in one memory, and `gpsimd_dma` moves 256 elements a
      partition.
    - `sendrecv` takes SBUF tiles of one shape.
    """

def sendrecv_compute(src: NkiTensor, dst: NkiTensor, send_to_rank: int, recv_from_rank: int, reduce_op: Callable[..., object], name: str | None = None, priority: int | None = None) -> NkiInstruction:
    """`sendrecv`, where `dst` gets `reduce_op` of `src` and of what is received.

    Operands:

    - `dst`: written, (P, F) in SBUF or HBM, any dtype.
    - `src`: read, (P, F) in SBUF or HBM, any dtype.
    - `reduce_op`: add, maximum or minimum.

    Engine: dma. Chips: trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 168 ns on trn2, 117 ns on trn3.
    - P=128, F=512, float32: 754 ns on trn2, 526 ns on trn3.

    Rules:

    - Both sides of `sendrecv` are in one memory, and `gpsimd_dma` moves 256 elements a
      partition.
    - `sendrecv` takes SBUF tiles of one shape.
    """

def sequence_bounds(dst: NkiTensor, segment_ids: NkiTensor, name: str | None = None) -> NkiInstruction:
    """For each element, where its run of equal ids starts, and then where it ends.

    Operands:

    - `dst`: written, (1, 2, F) in SBUF, int32 or float32.
    - `segment_ids`: read, (1, F) in SBUF, int32 or float32.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - F=64, float32: 199 ns on trn1, 232 ns on trn2, 232 ns on trn3.
    - F=512, float32: 839 ns on trn1, 978 ns on trn2, 978 ns on trn3.
    """

def set_rng_seed(src_seeds: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Seed the vector engine's generators from one 32-bit element.

    Operands:

    - `src_seeds`: read, (1, 1) in SBUF or PSUM, int32, uint32 or float32.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - uint32: 75 ns on trn1, 88 ns on trn2, 70 ns on trn3.
    """

def tensor_copy(dst: NkiTensor, src: NkiTensor, engine: Engine = ..., name: str | None = None, *, mask: object = None, dtype: object = None) -> NkiInstruction:
    """Copy one tile to another, converting if their dtypes differ.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.

    Rules:

    - The scalar engine of trn1 has no `tensor_copy`.
    """

def tensor_copy_dynamic_dst(dst: NkiTensor, src: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """An older name for `tensor_copy` to a view with a run-time offset.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.

    Rules:

    - The scalar engine of trn1 has no `tensor_copy`.
    """

def tensor_copy_dynamic_src(dst: NkiTensor, src: NkiTensor, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """An older name for `tensor_copy` from a view with a run-time offset.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype.
    - `engine`: unknown, vector, scalar or gpsimd.

    Engine: vector, or on request scalar or gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 96 ns on trn2, 77 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 329 ns on trn2, 263 ns on trn3.

    Rules:

    - The scalar engine of trn1 has no `tensor_copy`.
    """

def tensor_copy_predicated(dst: NkiTensor, src: float | NkiTensor, predicate: NkiTensor, reverse_pred: bool = False, name: str | None = None) -> NkiInstruction:
    """Copy where `predicate` is not zero, and leave the rest of `dst` as it is.

    Operands:

    - `dst`: updated, (P, F) in SBUF or PSUM, any dtype.
    - `src`: read, (P, F) in SBUF or PSUM, any dtype. Or a number.
    - `predicate`: read, (P, F) in SBUF or PSUM, bool, uint8, uint16 or uint32.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32 and uint8: 168 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32 and uint8: 968 ns on trn1, 596 ns on trn2, 477 ns on trn3.
    """

def tensor_partition_reduce(dst: NkiTensor, op: Callable[..., object], data: NkiTensor, name: str | None = None) -> NkiInstruction:
    """Reduce all partitions of `data` into one.

    Operands:

    - `dst`: written, (1, F) in SBUF, any dtype but the x4 types.
    - `op`: add, average, maximum, bitwise_or, bitwise_and or bitwise_xor.
    - `data`: read, (P, F) in SBUF, any dtype but the x4 types.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - F=64, P=128, float32: 839 ns on trn1, 978 ns on trn2, 978 ns on trn3.
    - F=512, P=128, float32: 5.96 us on trn1, 6.95 us on trn2, 6.95 us on trn3.
    """

def tensor_reduce(dst: NkiTensor, op: Callable[..., object], data: NkiTensor, axis: int | Sequence[int], negate: bool = False, keepdims: bool = False, name: str | None = None) -> NkiInstruction:
    """Reduce `data` over `axis`, which must be its last free axes. In NKI 0.2, 1 is the last.

    Operands:

    - `dst`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `op`: bitwise_and, bitwise_or, bitwise_xor, add, subtract, multiply, maximum, minimum,
      logical_and, logical_or or logical_xor.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 111 ns on trn1, 129 ns on trn2, 103 ns on trn3.
    - P=128, F=512, float32: 511 ns on trn1, 596 ns on trn2, 477 ns on trn3.

    Rules:

    - `tensor_reduce` reduces the last free axes, and negates only an arithmetic result.
    """

def tensor_scalar(dst: NkiTensor, data: NkiTensor, op0: Callable[..., object], operand0: float | NkiTensor | None, reverse0: bool = False, op1: Callable[..., object] | None = None, operand1: float | NkiTensor | None = None, reverse1: bool = False, engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """`dst = (data <op0> operand0) <op1> operand1`. A `reverse` flag swaps an operator's sides.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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

    Rules:

    - A binary operator has its operand, and a unary or absent one has none.
    - `tensor_scalar` uses GpSimd for `rsqrt` alone, and the vector engine never for `rsqrt` or
      `power`.
    - An operand tile of arithmetic is float32, unless 32-bit addresses are added or multiplied.
    - On the scalar engine, `tensor_scalar` only multiplies, adds, or multiplies and then adds.
    - A bitwise operator converts nothing, so its tiles have one dtype.
    - The two operators of `tensor_scalar` are both bitwise or both arithmetic.
    - `tensor_scalar` takes no indirect view together with integer operand tiles.
    """

def tensor_scalar_cumulative(dst: NkiTensor, src: NkiTensor, op0: Callable[..., object], op1: Callable[..., object], imm0: float | NkiTensor, imm1: float | NkiTensor | None = None, reduce_cmd: ReduceCommand = ..., name: str | None = None) -> NkiInstruction:
    """`dst[i] = (src[i] <op0> imm0) <op1> dst[i - 1]`. Under `load_reduce` it starts at `imm1`.

    Operands:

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

def tensor_scalar_reduce(dst: NkiTensor, data: NkiTensor, op0: Callable[..., object], operand0: float | NkiTensor | None, reduce_op: Callable[..., object], reduce_res: NkiTensor | None = None, reverse0: bool = False, reduce_cmd: ReduceCommand = ..., reduce_init: float | NkiTensor | None = None, reduce_res_negate: bool = False, name: str | None = None) -> NkiInstruction:
    """`dst = data <op0> operand0`, and the reduction of each partition of that.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `data`: read, (P, F) in SBUF or PSUM, any dtype but the x4 types.
    - `op0`: add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_xor,
      power, abs_max, abs_min, equal, not_equal, less, less_equal, greater, greater_equal, abs,
      square, relu, rsqrt or reciprocal.
    - `operand0`: read, (P, 1) in SBUF or PSUM, float32. Or a number.
    - `reduce_op`: add, multiply, maximum or minimum.
    - `reduce_res`: written, (P, 1) in SBUF or PSUM, any dtype but the x4 types.
    - `reduce_cmd`: reduce, reset_reduce or load_reduce.
    - `reduce_init`: read, in SBUF or PSUM, or a number.

    Engine: vector. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, F=64, float32: 221 ns on trn1, 258 ns on trn2, 207 ns on trn3.
    - P=128, F=512, float32: 621 ns on trn1, 725 ns on trn2, 580 ns on trn3.

    Rules:

    - `tensor_scalar_reduce` does not take `reverse0`.
    """

def tensor_tensor(dst: NkiTensor, data1: NkiTensor, data2: NkiTensor, op: Callable[..., object], engine: Engine = ..., name: str | None = None) -> NkiInstruction:
    """`dst = data1 <op> data2`, element by element and without broadcasting.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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

def tensor_tensor_scan(dst: NkiTensor, data0: NkiTensor, data1: NkiTensor, initial: float | NkiTensor, op0: Callable[..., object], op1: Callable[..., object], reverse0: bool = False, reverse1: bool = False, name: str | None = None) -> NkiInstruction:
    """`dst[i] = (data0[i] <op0> dst[i - 1]) <op1> data1[i]`, starting from `initial`.

    Operands:

    - `dst`: written, (P, F) in SBUF or PSUM, any dtype but the x4 types.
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

def topk(val_dst: NkiTensor, idx_dst: NkiTensor, src: NkiTensor, n: int, name: str | None = None, *, sorted: bool = False) -> NkiInstruction:
    """The largest of `n` elements that count down 16 partitions, and their indices.

    The results count down the partitions too, and with `sorted` they descend.

    Operands:

    - `val_dst`: updated, (P, K) in SBUF, bfloat16.
    - `idx_dst`: updated, (P, K) in SBUF, uint32.
    - `src`: read, (P, F) in SBUF, bfloat16.

    Engine: gpsimd. Chips: trn1, trn2, trn3.

    Cost, as the estimated time that the engine is busy:

    - P=128, K=128, F=64, bfloat16 and uint32: 3.02 us on trn1, 3.52 us on trn2, 3.52 us on
      trn3.
    - P=128, K=128, F=512, bfloat16 and uint32: 23.50 us on trn1, 27.41 us on trn2, 27.41 us on
      trn3.
    """
