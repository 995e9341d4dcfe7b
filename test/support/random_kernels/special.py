"""Rules for the instructions that demand shapes and dtypes of their own.

Each makes its operands by `repeated`, and hands its results on by `keep`.
"""

from __future__ import annotations

from random_kernels.features import Feature
from random_kernels.inputs import COLUMNS, VALUES
from random_kernels.instructions import is_even
from random_kernels.operands import (
    EXACT,
    allocate,
    block,
    destination,
    scalar,
    show,
    source,
    summable,
)
from random_kernels.writer import UNBOUNDED, Rules, Tensor, Writer

SPECIAL = Rules()

_ANY_CHIP = Feature.SPECIAL_INSTRUCTIONS
_TRN3 = Feature.NEWEST_CHIP


def new(w: Writer, rows: int, columns: int, dtype: str = "float32", space: str = "sbuf") -> Tensor:
    return allocate(w, EXACT, dtype, space, (rows, columns))


def repeated(w: Writer, rows: int, columns: int, dtype: str = "float32") -> Tensor:
    """Small numbers of the input, in any shape."""
    tile, pattern = new(w, rows, columns, dtype), [[1, rows], [w.pick(1, 2, 3), columns]]
    w.call("dma_copy", dst=tile, src=f"{VALUES}.ap({pattern}, offset={w.index(16)})")
    return tile


def indices(w: Writer, rows: int, columns: int, dtype: str) -> Tensor:
    """Numbers below `rows + columns`."""
    tile = new(w, rows, columns, dtype)
    w.call("iota", dst=tile, pattern=[[1, columns]], channel_multiplier=w.pick(0, 1))
    return tile


def keep(w: Writer, *tiles: Tensor) -> None:
    """Results are made whole numbers, which later rules count on."""
    for tile in tiles:
        whole = new(w, tile.rows, tile.columns, "int16")
        w.call("tensor_copy", dst=whole, src=tile)
        w.tiles.append(allocate(w, UNBOUNDED, shape=(tile.rows, tile.columns)))
        w.call("tensor_copy", dst=w.tiles[-1], src=whole)


def _reduction(w: Writer) -> dict[str, object]:
    w.tiles.append(result := allocate(w, UNBOUNDED, shape=(w.rows, 1)))
    command = w.pick("reset_reduce", "reset_reduce", "reduce")
    return {"reduce_res": result, "reduce_cmd": f"nisa.reduce_cmd.{command}"}


@SPECIAL.add(2, Feature.REDUCTION_REGISTERS)
def vector_registers(w: Writer) -> None:
    data, low, high = summable(w, source(w)), repeated(w, w.rows, 1), repeated(w, w.rows, 1)
    predicate = new(w, w.rows, w.columns, "uint8")
    w.call("tensor_copy", dst=predicate, src=data)
    dst = destination(w, UNBOUNDED)
    match w.between(0, 3):
        case 0:
            stage = {"op0": "nl.add", "operand0": low, "reduce_op": w.pick("nl.add", "nl.maximum")}
            w.call("tensor_scalar_reduce", dst=dst, data=data, **stage, **_reduction(w))
        case 1:
            choice = {"predicate": predicate, "on_true": data, "on_false": low}
            w.call("select_reduce", dst=dst, **choice, **_reduction(w))
        case 2:
            tests = {"comp_op0": "nl.greater", "bound0": low, "comp_op1": "nl.less", "bound1": high}
            w.call("range_select", dst=dst, on_true_tile=data, **tests, range_start=w.index(4))
        case _:
            stages = {"op0": "nl.add", "imm0": low, "op1": w.pick("nl.add", "nl.subtract")}
            w.call("tensor_scalar_cumulative", dst=dst, src=data, **stages)


@SPECIAL.add(1, _ANY_CHIP)
def scan(w: Writer) -> None:
    data0, data1, initial = summable(w, source(w)), summable(w, source(w)), source(w, columns=1)
    stages = {"op0": "nl.maximum", "op1": "nl.add", "initial": initial}
    w.call("tensor_tensor_scan", dst=destination(w, UNBOUNDED), data0=data0, data1=data1, **stages)


@SPECIAL.add(1, _ANY_CHIP)
def predicated(w: Writer) -> None:
    predicate, src = new(w, w.rows, w.columns, "uint8"), source(w, dtype="float32")
    w.call("tensor_copy", dst=predicate, src=source(w))
    dst = destination(w, UNBOUNDED, dtype="float32")
    w.call("tensor_copy_predicated", dst=dst, src=w.pick(src, 2.0), predicate=predicate)


@SPECIAL.add(4, _ANY_CHIP)
def wide_tiles(w: Writer) -> None:
    """Long enough for the back end to give some of the work to another engine."""
    shape = rows, columns = w.pick(32, 64, 128), w.pick(128, 512, 1024)
    tile = repeated(w, rows, columns, w.pick("float32", "bfloat16"))
    for _ in range(w.between(2, 4)):
        dst = new(w, *shape, w.pick("float32", "float32", "bfloat16"))
        match w.between(0, 2):
            case 0:
                w.call("tensor_copy", dst=dst, src=tile)
            case 1:
                stages = {"op0": "nl.multiply", "operand0": -2.0, "op1": "nl.add", "operand1": 1.0}
                w.call("tensor_scalar", dst=dst, data=tile, **stages)
            case _:
                row = f"nl.broadcast_to({repeated(w, 1, columns)}, {shape})"
                w.call("tensor_tensor", dst=dst, data1=tile, data2=row, op="nl.add")
        tile = dst
    show(w, tile)


@SPECIAL.add(1, _ANY_CHIP)
def statistics(w: Writer) -> None:
    data, moments, result, row = repeated(w, 4, 8), new(w, 4, 6), new(w, 4, 2), new(w, 1, 8)
    w.call("bn_stats", dst=moments, data=data)
    w.call("bn_aggr", dst=result, data=moments)
    w.call("tensor_partition_reduce", dst=row, op=w.pick("nl.add", "nl.maximum"), data=data)
    keep(w, result, row)


@SPECIAL.add(1, _ANY_CHIP)
def eights(w: Writer) -> None:
    data, largest, places = repeated(w, 4, 12), new(w, 4, 8), new(w, 4, 8, "uint16")
    w.call("max8", dst=largest, src=data)
    if w.chance(0.5):
        w.call("nc_find_index8", dst=places, data=data, vals=largest)
    else:
        w.call("nc_match_replace8", dst=data, data=data, vals=largest, imm=9.0, dst_idx=places)
    keep(w, data, places)


@SPECIAL.add(1, _ANY_CHIP)
def searches(w: Writer) -> None:
    match w.between(0, 2):
        case 0:
            dst, values = new(w, 16, 4, "uint32"), new(w, 16, 4, "bfloat16")
            w.call("topk", val_dst=values, idx_dst=dst, src=repeated(w, 16, 2, "bfloat16"), n=20)
        case 1:
            dst = new(w, 2, 7, "int32")
            w.call("nonzero_with_count", dst=dst, src=repeated(w, 2, 6), index_offset=w.index(8))
        case _:
            dst = new(w, 1, 12)
            w.call("sequence_bounds", dst=dst, segment_ids=repeated(w, 1, 6))
    keep(w, dst)


@SPECIAL.add(1.5, _ANY_CHIP)
def shuffles(w: Writer) -> None:
    data, dst = repeated(w, 16, 32), repeated(w, 16, 16)
    match w.between(0, 2):
        case 0:
            mask = [w.pick(255, w.between(0, 15)) for _ in range(32)]
            mask = w.pick(mask, [w.between(0, 15)] * 32, [15 - row % 16 for row in range(32)])
            w.call("nc_stream_shuffle", dst=dst, src=f"{data}[:, :16]", shuffle_mask=mask)
        case 1:
            w.call("nc_n_gather", dst=dst, data=data, indices=indices(w, 16, 16, "uint32"))
        case _:
            w.call("local_gather", dst=dst, src_buffer=data, index=indices(w, 16, 1, "uint16"))
    keep(w, dst)


@SPECIAL.add(1.5, _ANY_CHIP, is_even)
def computing_transfers(w: Writer) -> None:
    if w.chance(0.5):
        src = source(w, w.columns, w.rows, dtype="float32")
        w.call("dma_transpose", dst=destination(w, src.bound, dtype="float32"), src=src)
        return
    srcs = ", ".join(str(source(w)) for _ in range(w.between(2, 3)))
    w.call("dma_compute", dst=destination(w, UNBOUNDED), srcs=f"[{srcs}]", reduce_op="nl.add")


@SPECIAL.add(1, _ANY_CHIP | Feature.GATHERS)
def computing_gathers(w: Writer) -> None:
    dst, rows = repeated(w, 16, 16, "bfloat16"), indices(w, 16, 1, "uint32")
    if w.chance(0.5):
        table = f"{VALUES}.view(nl.bfloat16).ap([[2, 16], [1, 16]], vector_offset={rows})"
        w.call("dma_transpose", dst=dst, src=table)
    else:
        table = f"{VALUES}.ap([[{COLUMNS}, 16], [1, 16]], vector_offset={rows})"
        w.call("dma_compute", dst=dst, srcs=f"[{table}, {dst}]", reduce_op="nl.add")
    keep(w, dst)


@SPECIAL.add(3, Feature.RANDOM_NUMBERS)
def random_numbers(w: Writer) -> None:
    dst, state = new(w, 4, 4, "int8"), indices(w, 4, 6, "uint32")
    match w.between(0, 2):
        case 0:
            w.call("set_rng_seed", src_seeds=f"{state}[:1, 1:2]")
            w.call("rng", dst=dst)
        case 1:
            w.line(f"nisa.rand_{w.pick('set', 'get')}_state({state})")
            w.call("rng", dst=dst, engine="nisa.engine.gpsimd")
        case _:
            w.call("dropout", dst=dst, data=repeated(w, 4, 4, "int8"), prob=0.5)
    keep(w, dst)


@SPECIAL.add(2, _TRN3)
def newest_arithmetic(w: Writer) -> None:
    data, dst = repeated(w, w.rows, 4), new(w, w.rows, 4)
    match w.between(0, 2):
        case 0:
            stages = {"imm0": 2.0, "imm1": 1.0, "op0": "nl.multiply", "op1": "nl.subtract"}
            options = {"relu_param": 3.0, "reduce_op": "nl.maximum", **_reduction(w)}
            w.call("activate2", dst=dst, op="nl.prelu", data=data, **stages, **options)
        case 1:
            w.call("exponential", dst=dst, src=data, max_value=2.0)
        case _:
            w.call("rand2", dst=dst, min=-9.0, max=9.0)
    keep(w, dst)


@SPECIAL.add(1, _TRN3)
def indirection(w: Writer) -> None:
    table, dense, offsets = repeated(w, 16, 20), repeated(w, 16, 8), indices(w, 16, 1, "uint16")
    dst, src = w.random.sample([f"{table}.indirect({offsets}, 8)", dense], 2)
    w.call("tensor_scalar", dst=dst, data=src, op0="nl.add", operand0=1.0)
    keep(w, table, dense)


@SPECIAL.add(1, _TRN3)
def microscaling(w: Writer) -> None:
    packed, scales = new(w, 32, 4, "float8_e4m3fn_x4"), new(w, 4, 4, "uint8")
    w.call("quantize_mx", dst=packed, src=repeated(w, 32, 16, "bfloat16"), dst_scale=scales)
    product = new(w, 4, 4, space="psum")
    with block(w, f"for _ in range({w.between(1, 3)}):"):
        both = {"stationary_scale": scales, "moving_scale": scales}
        w.call("nc_matmul_mx", dst=product, stationary=packed, moving=packed, **both)
    keep(w, product)


@SPECIAL.add(1.5, Feature.VIRTUAL_REGISTERS)
def registers(w: Writer) -> None:
    register, count = w.let("r", f"nisa.register_alloc({w.index(2)})"), new(w, 1, 1, "int32")
    if w.chance(0.5):
        w.call("register_move", dst=register, src=f"nisa.scalar_alu({scalar(w).name}, 2, nl.fmod)")
    w.call("register_store", dst=count, src=register)
    total = repeated(w, 2, 2)
    with w.indented(f"while {register}:"):
        w.call("tensor_scalar", dst=total, data=total, op0="nl.add", operand0=1.0)
        w.call("tensor_scalar", dst=count, data=count, op0="nl.subtract", operand0=1)
        w.call("register_load", dst=register, src=count)
    keep(w, total)


@SPECIAL.add(3, Feature.TWO_CORES)
def between_cores(w: Writer) -> None:
    if w.chance(0.3):
        w.call("core_barrier", data=VALUES, cores=(0, 1))
        return
    data, mine = source(w), allocate(w, 0)
    w.call("tensor_scalar", dst=mine, data=data, op0="nl.add", operand0="nl.program_id(0)")
    peers = {"send_to_rank": "1 - nl.program_id(0)", "recv_from_rank": "1 - nl.program_id(0)"}
    dst = destination(w, data.bound + 1, dtype="float32")
    w.call("sendrecv", src=mine, dst=dst, **peers, pipe_id=0)


@SPECIAL.add(2, Feature.COLLECTIVES)
def collective(w: Writer) -> None:
    """Among one rank, which is enough to see that the passes keep it in its place."""
    src, dst, result = new(w, 2, 4, space="hbm"), new(w, 2, 4, space="hbm"), new(w, 2, 4)
    w.call("dma_copy", dst=src, src=repeated(w, 2, 4))
    tensors, group = f"[{src}], [{dst}]", "nki.collectives.ReplicaGroup([[0]])"
    call = w.pick(
        f"all_reduce({tensors}, {group}, nl.add)",
        f"all_gather({tensors}, {group}, 0)",
        f"reduce_scatter({tensors}, {group}, 0, nl.maximum)",
        f"all_to_all({tensors}, {group}, 0)",
        f"all_to_all_v({tensors}, {group}, nl.full((1, 3, 1), 4, nl.uint32))",
        f"collective_permute({tensors}, [(0, 0)])",
        f"collective_permute_implicit([[{src}]], [[{dst}]], {group})",
    )
    w.line(f"nki.collectives.{call}")
    w.call("dma_copy", dst=result, src=f"{dst}[nl.ds(nki.collectives.rank_id(), 2)]")
    keep(w, result)
