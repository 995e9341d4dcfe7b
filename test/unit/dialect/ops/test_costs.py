"""Each instruction's cost. The expected values are the published formulas, worked by hand."""

import nki
import pytest

from nki_dialect import NKI
from nki_dialect.chip.targets import TRN2
from nki_dialect.ops.instruction import Instruction, instruction

GIGAHERTZ = {
    "trn1": {"tensor": 2.8 * 0.86, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4},
    "trn2": {"tensor": 2.4, "vector": 0.96, "scalar": 1.2, "gpsimd": 1.2},
    "trn3": {"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2},
}
SETUP = """
%f = nki.alloc : !nki.tensor<128x512xf32, sbuf>
%h = nki.alloc : !nki.tensor<128x512xbf16, sbuf>
%i = nki.alloc : !nki.tensor<128x512xi32, sbuf>
%pf = nki.alloc : !nki.tensor<128x512xf32, psum>
%ph = nki.alloc : !nki.tensor<128x512xbf16, psum>
%f1 = nki.alloc : !nki.tensor<128x1xf32, sbuf>
%h1 = nki.alloc : !nki.tensor<128x1xbf16, sbuf>
%f128 = nki.ap %f[0, 0] [[512, 128], [1, 128]] : !nki.tensor<128x128xf32, sbuf>
%h128 = nki.ap %h[0, 0] [[512, 128], [1, 128]] : !nki.tensor<128x128xbf16, sbuf>
%h32 = nki.ap %h[0, 0] [[512, 128], [1, 32]] : !nki.tensor<128x32xbf16, sbuf>
%h16 = nki.ap %h[0, 0] [[512, 128], [1, 16]] : !nki.tensor<128x16xbf16, sbuf>
%p128 = nki.alloc : !nki.tensor<128x128xf32, psum>
%p16 = nki.alloc : !nki.tensor<128x16xf32, psum>
%p32x16 = nki.alloc : !nki.tensor<32x16xf32, psum>
%ph128 = nki.alloc : !nki.tensor<128x128xbf16, psum>
%square = nki.alloc : !nki.tensor<32x32xf32, sbuf>
%pair = nki.alloc : !nki.tensor<128x2x128xf8E5M2, sbuf>
%pairs = nki.alloc : !nki.tensor<128x2x512xf8E5M2, sbuf>
%wide = nki.alloc : !nki.tensor<128x8192xbf16, sbuf>
%holes = nki.ap %wide[0, 0] [[8192, 128], [2, 512]] : !nki.tensor<128x512xbf16, sbuf>
%far = nki.ap %wide[0, 0] [[8192, 128], [16, 512]] : !nki.tensor<128x512xbf16, sbuf>
%four = arith.constant 4 : i32
%at = nki.index %four within [0, 8]
%moved = nki.ap %wide[0, %at] [[8192, 128], [1, 512]] : !nki.tensor<128x512xbf16, sbuf>
%x = nki.alloc : !nki.tensor<128x512xf32, private_hbm>
%table = nki.alloc : !nki.tensor<4096x512xf32, private_hbm>
%rows = nki.alloc : !nki.tensor<128x1xi32, sbuf>
%thin = nki.alloc : !nki.tensor<4x4096xbf16, sbuf>
%thin_x = nki.alloc : !nki.tensor<4x4096xbf16, private_hbm>
%half = nki.ap %f[0, 0] [[512, 64], [1, 512]] : !nki.tensor<64x512xf32, sbuf>
%half_x = nki.alloc : !nki.tensor<64x512xf32, private_hbm>
%apart = nki.ap %table[0] [[1024, 128], [1, 128]] : !nki.tensor<128x128xf32, private_hbm>
%askew = nki.ap %table[0] [[1280, 128], [1, 128]] : !nki.tensor<128x128xf32, private_hbm>
%columns = nki.ap %table[0] [[1, 128], [512, 128]] : !nki.tensor<128x128xf32, private_hbm>
%tall = nki.alloc : !nki.tensor<512x128xbf16, private_hbm>
"""


def timed(target, call):
    """The estimate of one instruction, among the operands that it needs."""
    needed, lines = call + " ", [f"nki.{call}"]
    for line in reversed(SETUP.strip().splitlines()):
        if any(line.split()[0] + after in needed for after in " ,)[]"):
            needed += line.partition("=")[2]
            lines.insert(0, line)
    header = f'builtin.module attributes {{nki.target = "{target}"}} {{ func.func @kernel() {{'
    program = nki.Program.parse("\n".join([header, *lines, "func.return }}"]))
    return program.lower("nki-allocate").estimate()


SUM = "reduce_op = add, reduce_cmd = reset_reduce, reduce_res = %f1"
CHAIN = "operand0 = 2.0, op1 = multiply"
# fmt: off
CYCLES = [
    ("trn2", "tensor", 512, "nc_matmul(dst = %pf, stationary = %h128, moving = %h)"),
    ("trn1", "tensor", 4 * 512, "nc_matmul(dst = %pf, stationary = %f128, moving = %f)"),
    ("trn2", "tensor", 64, "nc_matmul(dst = %p16, stationary = %h128, moving = %h16)"),
    ("trn2", "tensor", 32, "nc_matmul(dst = %p32x16, stationary = %h32, moving = %h16)"),
    ("trn2", "tensor", 512,
     "nc_matmul(dst = %pf, stationary = %pair, moving = %pairs, perf_mode = double_row)"),
    ("trn2", "tensor", 128, "nc_transpose(dst = %ph128, data = %h128)"),
    ("trn1", "tensor", 4 * 128, "nc_transpose(dst = %p128, data = %f128)"),
    ("trn2", "tensor", 2 * 128, "nc_transpose(dst = %p128, data = %f128)"),
    ("trn2", "vector", 32, "nc_transpose(dst = %square, data = %square)"),
    ("trn1", "scalar", 512 + 60, "activation(dst = %f, op = exp, data = %f)"),
    ("trn2", "scalar", 1 + 112, "activation(dst = %f1, op = exp, data = %f1)"),
    ("trn2", "scalar", 512, "activation(dst = %f, op = copy, data = %f)"),
    ("trn1", "vector", 4, "tensor_copy(dst = %f1, src = %f1)"),
    ("trn2", "scalar", 512 + 112 + 224, f"activation(dst = %f, op = exp, data = %f, {SUM})"),
    ("trn2", "vector", 512 / 2, "tensor_copy(dst = %h, src = %f)"),
    ("trn2", "vector", 512, "tensor_copy(dst = %f, src = %pf)"),
    ("trn1", "vector", 512, "tensor_copy(dst = %h, src = %f)"),
    ("trn3", "scalar", 512, "tensor_copy(dst = %f, src = %f, engine = scalar)"),
    ("trn2", "scalar", 512 + 112, "activation(dst = %f, op = exp, data = %f, bias = %f1)"),
    ("trn1", "vector", 512, "tensor_copy(dst = %h, src = %holes)"),
    ("trn1", "vector", 2 * 512, "tensor_copy(dst = %h, src = %far)"),
    ("trn2", "vector", 512 / 4, "tensor_copy(dst = %h, src = %h)"),
    ("trn2", "vector", 512 / 2, "tensor_copy(dst = %h, src = %holes)"),
    ("trn2", "vector", 512, "tensor_copy(dst = %h, src = %far)"),
    ("trn2", "vector", 512 / 2, "tensor_copy(dst = %h, src = %ph)"),
    ("trn2", "vector", 512, "tensor_copy(dst = %holes, src = %ph)"),
    ("trn2", "vector", 600 - 60, "tensor_copy(dst = %h, src = %moved)"),
    ("trn2", "scalar", 512, "tensor_copy(dst = %h, src = %h, engine = scalar)"),
    ("trn3", "scalar", 512 / 2, "tensor_copy(dst = %h, src = %h, engine = scalar)"),
    ("trn3", "vector", 512 / 4 + 60,
     "tensor_scalar(dst = %h, data = %h, op0 = add, operand0 = %f1)"),
    ("trn2", "vector", 512, "tensor_tensor(dst = %f, data1 = %f, data2 = %f, op = add)"),
    ("trn1", "vector", 2 * 512, "tensor_tensor(dst = %f, data1 = %f, data2 = %f, op = add)"),
    ("trn2", "vector", 512, "tensor_tensor(dst = %f, data1 = %pf, data2 = %f, op = add)"),
    ("trn1", "vector", 512, "tensor_tensor(dst = %h, data1 = %h, data2 = %h, op = add)"),
    ("trn1", "vector", 2 * 512, "tensor_tensor(dst = %h, data1 = %h, data2 = %h, op = maximum)"),
    ("trn2", "vector", 512 / 2, "tensor_tensor(dst = %h, data1 = %h, data2 = %h, op = maximum)"),
    ("trn2", "gpsimd", 150 + 2 * 512, "tensor_tensor(dst = %i, data1 = %i, data2 = %i, op = add)"),
    ("trn2", "vector", 512,
     f"scalar_tensor_tensor(dst = %f, data = %f, op0 = add, {CHAIN}, operand1 = %f)"),
    ("trn1", "vector", 2 * 512,
     f"scalar_tensor_tensor(dst = %h, data = %h, op0 = add, {CHAIN}, operand1 = %h)"),
    ("trn1", "vector", 512,
     f"scalar_tensor_tensor(dst = %h, data = %h, op0 = subtract, {CHAIN}, operand1 = %h)"),
    ("trn2", "vector", 512, "tensor_reduce(dst = %f1, op = add, data = %h, axis = [1])"),
    ("trn2", "vector", 512 / 2, "tensor_reduce(dst = %h1, op = add, data = %h, axis = [1])"),
    ("trn1", "vector", 2.6 * 512, "reciprocal(dst = %f, data = %f)"),
    ("trn2", "vector", 6 * 512, "reciprocal(dst = %f, data = %f)"),
    ("trn2", "vector", 512, "memset(dst = %h, value = 1.0)"),
    ("trn2", "vector", 512 / 2, "memset(dst = %h, value = 0.0)"),
    ("trn2", "vector", 512, "masked_copy(dst = %f, src = %f, mask = %i, engine = vector)"),
    ("trn1", "vector", 2 * 512, "masked_copy(dst = %f, src = %f, mask = %i, engine = vector)"),
    ("trn1", "gpsimd", 150 + 512, "iota(dst = %i, pattern = [[1, 512]])"),
    ("trn2", "gpsimd", 150 + 512,
     "affine_select(dst = %f, pattern = [[1, 512]], channel_multiplier = 1, on_true_tile = %f, "
     "on_false_value = 0.0)"),
]
# fmt: on


@pytest.mark.parametrize(("target", "engine", "cycles", "call"), CYCLES)
def test_cycles(target, engine, cycles, call):
    estimate, hertz = timed(target, call), GIGAHERTZ[target][engine] * 1e9
    start = {"vector": 60, "scalar": 60 if target == "trn1" else 112}.get(engine, 0)
    wait = start and start + (40 if target == "trn1" else 110)
    drain = 470 / 2.8e9 if engine == "tensor" else 0
    if drain and target != "trn1":
        drain = (cycles + 470 * (2 if "%f128" in call else 1)) / 2.4e9
    assert estimate.bottleneck == engine
    assert estimate.busy[engine] == pytest.approx((cycles + start) / hertz, abs=2e-12)
    assert estimate.seconds == pytest.approx((cycles + wait) / hertz + drain, abs=2e-12)


def run(nbytes):
    """What a contiguous run costs with its descriptor, in bytes at the sustained rate."""
    return (nbytes + 256) * 4096 / (4096 + 256)


@pytest.mark.parametrize(
    ("target", "nanoseconds", "call"),
    [
        ("trn1", 128 * run(2048) / 272, "dma_copy(dst = %f, src = %x)"),
        ("trn2", 128 * run(2048) / 368, "dma_copy(dst = %x, src = %f)"),
        ("trn3", 128 * run(2048) / 528, "dma_copy(dst = %f, src = %x)"),
        ("trn2", 128 * run(2048) / 368, "dma_copy(dst = %h, src = %x)"),
        ("trn2", 8 * run(2048) / 23, "dma_copy(dst = %half, src = %half_x)"),
        ("trn1", 128 * run(512) / 272, "dma_copy(dst = %f128, src = %askew)"),
        ("trn1", 128 * run(512) / 272, "dma_copy(dst = %f128, src = %apart)"),
        ("trn2", 128 * run(512) / 368, "dma_copy(dst = %f128, src = %apart)"),
        ("trn2", 128 * 128 * run(4) / 368, "dma_copy(dst = %f128, src = %columns)"),
        ("trn2", 128 * 1024 / (0.9 * 368), "dma_transpose(dst = %h, src = %tall)"),
        ("trn2", 128 * 256 / (0.5 * 368), "dma_transpose(dst = %h128, src = %h128)"),
        ("trn2", 4 * 8192 / 23, "dma_copy(dst = %thin, src = %thin_x)"),
        ("trn2", 4 * 8192 / 368, "dma_copy(dst = %thin_x, src = %thin_x)"),
        ("trn2", 128 * run(2048) / 368, "dma_gather(dst = %f, src = %table, rows = %rows)"),
        ("trn2", 128 * run(2048) / 368, "dma_scatter(dst = %table, src = %f, rows = %rows)"),
        ("trn2", 128 * run(2048) / 368, "masked_copy(dst = %f, src = %x, mask = %i)"),
    ],
)
def test_transfers(target, nanoseconds, call):
    estimate = timed(target, call)
    assert estimate.busy["dma"] == pytest.approx(nanoseconds * 1e-9, abs=2e-12)
    in_software = 590 if "rows" in call else 0
    assert estimate.seconds == pytest.approx((nanoseconds + in_software + 1300) * 1e-9, abs=2e-12)


def test_every_instruction_declares_its_cost():
    instructions = [op for op in NKI.operations if issubclass(op, Instruction)]
    assert instructions
    assert [op.name for op in instructions if op.cost is Instruction.cost] == []


def test_a_missing_cost_is_an_error():
    @instruction
    class IdleOp(Instruction):
        name = "test.idle"

    with pytest.raises(NotImplementedError, match=r"test\.idle does not declare its cost"):
        IdleOp.of().cost(TRN2)
