"""Constants, printing, profiler regions, and the options of a launch."""

import re

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from nki.compiler import Allocation, CompileConfig
from numpy.testing import assert_array_equal

from helpers import assert_gives, hbm, ops, ramp, sbuf
from language_helpers import in_psum, returned, traced
from nki_dialect.remarks import remarks

BF16 = np.dtype(nl.bfloat16)


@pytest.mark.parametrize("dtype", [np.float32, ">i4", BF16, nl.float8_e4m3fn, np.bool_])
def test_a_constant_survives_text(dtype):
    table = ramp(6, 4).astype(dtype).T
    assert_gives(lambda: returned(nl.load(nl.shared_constant(table))), [], table)


def test_a_constant_keeps_its_bits_through_a_file(tmp_path):
    bits = np.uint32([[0x7FC00123, 0x80000000, 1]])
    nki.jit(lambda: nl.shared_constant(bits.view(np.float32))).trace().save(tmp_path / "k.mlir")
    program = nki.Program.load(tmp_path / "k.mlir")
    program.run()[...] = 0
    assert_array_equal(program.run().view(np.uint32), bits)


def test_equal_constants_are_one_across_loops_and_the_grid():
    @nki.jit
    def kernel():
        out = hbm((2, 3, 4, 4))
        for i in nl.dynamic_range(3):
            out[nl.program_id(0), i] = nl.load(nl.shared_constant(np.eye(4), dtype=nl.bfloat16))
        return out

    assert len(ops(kernel[2].trace(), "nki.constant")) == 1
    assert_array_equal(kernel[2](), np.broadcast_to(np.eye(4), (2, 3, 4, 4)))


def test_a_constant_takes_no_time_and_full_precision_widens_it(monkeypatch):
    kernel = nki.jit(lambda: nl.shared_constant(ramp(4, 4), BF16))
    assert kernel.trace().lower().estimate().seconds == 0
    monkeypatch.setenv("NKI_PRECISE_FP", "0")
    assert_array_equal(kernel().astype(np.float32), ramp(4, 4))


def test_a_file_is_read_at_each_launch(tmp_path):
    path = str(tmp_path / "table.npy")
    kernel = nki.jit(lambda path, dtype=None: nl.shared_constant(path, dtype))
    for seed in range(2):
        np.save(path, ramp(2, 3, seed=seed))
        assert_array_equal(kernel(path), ramp(2, 3, seed=seed))
    np.save(path, ramp(2, 3).astype(BF16))
    assert_array_equal(kernel(path, nl.bfloat16), ramp(2, 3).astype(BF16), strict=True)


def test_a_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "empty.npy").touch()
    for name in "objects.npy", "empty.npy", "absent.npy":
        with pytest.raises(nki.KernelError, match="cannot read an array"):
            nki.jit(nl.shared_constant).trace(tmp_path / name)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda: nl.shared_constant(np.eye(2)), "no dtype float64: give `dtype`"),
        (lambda: nl.shared_constant(["a"], nl.int8), "cannot convert"),
        (lambda: nl.shared_constant(np.int8([])), "positive sizes"),
        (lambda: nl.shared_constant(np.int8([nl.program_id(0)])), "the same data"),
        (lambda: nl.shared_constant(ramp(2, 2)).__setitem__(..., 0), "cannot be written"),
        (lambda: nl.device_print(7, sbuf((1, 1))), "`print_prefix` must be a string"),
        (lambda: nl.profiler_region_open("a"), "'a' is never closed"),
        (lambda: nl.profiler_region_open("a|b"), "cannot hold"),
        (lambda: nl.profiler_region_close(), "no region is open"),
    ],
)
def test_errors(kernel, message):
    with pytest.raises(nki.KernelError, match=message):
        nki.jit(kernel)[2].trace()


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize("directives", [None, nki.compiler.auto_pipeline(2)])
def test_prints_come_at_each_run_and_in_order(capsys, reference, directives):
    @nki.jit
    def kernel(x):
        for i in nl.affine_range(4, directives=directives):
            tile = nl.load(x[i])
            nl.device_print('the "tile" é {}', tile)
            x[i] = nl.add(tile, 1)
            nl.device_print("sum", x[i])

    x = ramp(4, 2, 3).astype(BF16)
    program = nki.Program.parse(str(kernel.trace(x).lower()))
    assert capsys.readouterr().out == ""
    for _ in range(2):
        program.run(x.copy(), reference=reference)
        want = "".join(f'the "tile" é {{}}\n{t}\nsum\n{t + 1}\n' for t in ramp(4, 2, 3))
        assert capsys.readouterr().out == want


def test_a_print_sees_each_partial_sum_in_psum(capsys):
    def product(tile):
        total = in_psum(nl.zeros((1, 1), nl.float32))
        for k in range(3):
            nisa.nc_matmul(total, tile[:, k], tile[:, k], accumulate=k > 0)
            nl.device_print("", total)
        return total

    x = np.float32([[1, 2, 3]])
    traced(product, x).lower().run(x)
    assert capsys.readouterr().out.split() == ["[[1.]]", "[[5.]]", "[[14.]]"]


def test_profiler_regions_label_instructions_and_cost_nothing():
    @nki.jit
    def kernel(x, labelled):
        begin = nl.profiler_region_open if labelled else lambda *_: None
        end = nl.profiler_region_close if labelled else lambda: None
        begin("all", "#4CAF50")
        for i in range(4):
            tile = nl.load(x[i])
            begin("math")
            tile = nl.exp(tile)
            end()
        end()
        return returned(nl.load(x[0]))

    labelled, plain = (kernel.trace(ramp(4, 2, 2), flag).lower() for flag in (True, False))
    lines = [*ops(labelled, "nki.dma_copy"), *ops(labelled, "nki.activation")]
    assert [re.findall(r'label = "(\w+)"', line) for line in lines] == [
        ["all"],
        [],
        [],
        ["all", "math"],
    ]
    assert 'color = "#4CAF50"' in lines[0]
    assert labelled.estimate().seconds == plain.estimate().seconds


@nki.jit
def named(x):
    tile, out = sbuf(x.shape), hbm(x.shape)
    nisa.dma_copy(tile, x, name="in")
    nisa.tensor_scalar(tile, tile, nl.add, 1, name="add")
    nisa.dma_copy(out, tile, name="out")
    return out


def test_a_schedule_that_holds_runs():
    x, scheduled = ramp(2, 2), named.with_schedule([("out", ["in", "add"])])
    assert_array_equal(scheduled(x), x + 1)
    assert ["does not make it wait" in r.message for r in remarks(scheduled.trace(x).module)] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("in", "out")], "moving 'in' after 'out' is not supported"),
        ([("out", "typo")], "no instruction is named 'typo'"),
        (("out", "in"), "expected a name and the names before it"),
    ],
)
def test_other_schedules_are_refused(edges, message):
    named(ramp(2, 2))  # so that the cache holds the kernel without a schedule
    with pytest.raises(nki.KernelError, match=message):
        named.with_schedule(edges)(ramp(2, 2))


def test_execute_and_compile_config():
    kernel = nki.jit(named, compile_config=CompileConfig(allocation=Allocation.COLORING))
    assert_array_equal(nki.execute(kernel, x=ramp(2, 2)), ramp(2, 2) + 1)
    for options in {"allocation": Allocation.LINEAR}, {"opt_level": 2}:
        with pytest.raises(nki.KernelError, match="is not supported"):
            CompileConfig(**options)
    with pytest.raises(TypeError, match=r"must be an nki\.compiler\.CompileConfig"):
        nki.jit(named, compile_config={})
