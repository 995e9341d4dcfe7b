"""Descriptors, ports, two cores and the explanations. Times are nanoseconds, worked by hand."""

import json

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from estimate_helpers import (
    COUNT,
    EXP,
    FILL,
    MOVE,
    OUTER_LATENCY,
    OUTER_TRANSFER,
    SCALAR,
    SCALAR_LOAD,
    SCALAR_WAIT,
    VECTOR,
    VECTOR_WAIT,
    N,
    X,
    exp,
    fill,
    ns,
    placed,
    run_time,
    tile,
)
from helpers import hbm, line_of, pinned
from nki_dialect.ops import ForOp, IfOp
from nki_dialect.verification import kernels
from nki_interpreter.timing import RunTimeFacts, estimate, timeline

SHORT = 128 * (256 + 256) * 4096 / (4096 + 256) / 368
"""To move 256 bytes for each partition."""


def on(target, kernel, *arrays, cores=1):
    jitted = nki.jit(kernel, platform_target=target)
    return (jitted[cores] if cores > 1 else jitted).trace(*arrays).lower("nki-allocate")


def small_loads(x, options):
    for i in nl.affine_range(3000):
        for n, each in enumerate(options):
            nisa.dma_copy(dst=pinned((128, 64), (i % 8 * 2 + n) * 256), src=x[:, :64], **each)


HARDWARE, SOFTWARE = {"dge_mode": nisa.dge_mode.hwdge}, {"dge_mode": nisa.dge_mode.swdge}


@pytest.mark.parametrize(
    ("options", "each", "cause"),
    [
        ([HARDWARE, HARDWARE], 1200, "sync engine's descriptor generator"),
        ([HARDWARE, {**HARDWARE, "engine": nisa.engine.scalar}], 600, "descriptor generator"),
        ([SOFTWARE], 590, "GpSimd"),
        ([{}], 590, "GpSimd"),
        ([{"dge_mode": nisa.dge_mode.none}] * 2, 2 * SHORT, None),
    ],
)
def test_descriptors_limit_small_transfers(options, each, cause):
    result = placed(lambda x: small_loads(x, options), X).estimate()
    assert result.seconds == pytest.approx(3000 * each * 1e-9, rel=0.002)
    assert result.bottleneck == ("gpsimd" if cause == "GpSimd" else "dma")
    assert cause in result.stalls[0].cause if cause else not result.stalls


def test_software_descriptors_take_gpsimd_from_its_instructions():
    def kernel(x):
        nisa.dma_copy(dst=pinned((128, 64), 0), src=x[:, :64], **SOFTWARE)
        nisa.iota(dst=pinned((128, N), 1024, nl.int32), pattern=[[1, N]])

    result = placed(kernel, X).estimate()
    assert result.seconds == result.busy["gpsimd"] == ns(590 + (150 + N) / 1.2)


def banks(first, second):
    whole = nl.ndarray((128, 1024), nl.float32, buffer=nl.psum)
    fill(whole[:, nl.ds(first, 256)])
    exp(whole[:, nl.ds(second, 256)], whole[:, nl.ds(second, 256)])


@pytest.mark.parametrize(
    ("target", "second", "want"),
    [
        ("trn1", 512, 316 / 1.12 + 416 / 1.4),
        ("trn2", 256, 316 / 0.96 + 590 / 1.2),
        ("trn2", 512, 590 / 1.2),
    ],
)
def test_vector_and_scalar_take_turns_at_psum(target, second, want):
    assert on(target, lambda: banks(0, second)).estimate().seconds == ns(want)


@pytest.mark.parametrize(
    ("target", "want"), [("trn1", (N + 60) / 1.12 + (150 + N) / 1.4), ("trn2", FILL)]
)
def test_vector_and_gpsimd_take_turns_at_sbuf(target, want):
    def kernel():
        fill(tile(0))
        nisa.iota(dst=pinned((128, N), 4 * N, nl.int32), pattern=[[1, N]])

    assert on(target, kernel).estimate().seconds == ns(want)


def uneven(barrier):
    """Core 0 has its long part first, and core 1 last."""
    me, shared = nl.program_id(0), hbm((1, 1))
    for _ in range(1 if me else 3):
        fill(tile(0))
    if barrier:
        nisa.core_barrier(tile(0), (0, 1), engine=nisa.engine.vector)
    for _ in range(3 if me else 1):
        fill(tile(0))
    return shared


def test_two_cores_run_in_parallel():
    result = on("trn2", lambda: uneven(False), cores=2).estimate()
    assert (result.seconds, result.cores, result.assumptions) == (ns(4 * FILL), 2, ())
    assert result.busy["vector"] == ns(4 * VECTOR)


def test_two_cores_meet_at_a_barrier():
    program = on("trn2", lambda: uneven(True), cores=2)
    played = timeline(kernels(program.module)[0], RunTimeFacts())
    assert played.estimate.seconds == program.estimate().seconds == ns(6 * FILL + 234 / 0.96)
    assert np.bincount(played.core).tolist() == [5, 5]
    (stall,) = (stall for stall in played.estimate.stalls if stall.cause == "the other core")
    assert stall.line == line_of(uneven, "core_barrier")


def one_buffer(x):
    out, rows = hbm(x.shape), nl.ndarray((128, N), nl.float32, buffer=nl.sbuf, name="rows")
    for i in nl.affine_range(x.shape[0] // 128):
        nisa.dma_copy(dst=rows, src=x[nl.ds(i * 128, 128), :])
        nisa.activation(dst=rows, op=nl.exp, data=rows)
        nisa.dma_copy(dst=out[nl.ds(i * 128, 128), :], src=rows)
    return out


@pytest.fixture(scope="module")
def serial():
    return on("trn2", one_buffer, nki.TensorSpec((128 * 1000, N), nl.float32)).estimate()


def test_traffic_roofline_and_lines(serial):
    assert serial.hbm_read_bytes == serial.hbm_write_bytes == 1000 * X.nbytes
    assert serial.roofline_seconds == ns(2000 * MOVE)
    assert [(cost.line, cost.engine, cost.seconds, cost.count) for cost in serial.lines] == [
        (line_of(one_buffer, "src=x"), "dma", ns(1000 * MOVE), 1000),
        (line_of(one_buffer, "src=rows"), "dma", ns(1000 * MOVE), 1000),
        (line_of(one_buffer, "nl.exp"), "scalar", ns(1000 * SCALAR), 1000),
    ]


def test_stalls_account_for_the_skipped_iterations(serial):
    compute, store, load = serial.stalls
    assert (store.line, store.seconds) == (
        line_of(one_buffer, "src=rows"),
        ns(1000 * (OUTER_LATENCY + EXP)),
    )
    assert (load.line, load.seconds) == (line_of(one_buffer, "src=x"), ns(999 * OUTER_LATENCY))
    assert "to finish with the bytes of `rows`" in load.cause
    assert compute.seconds == pytest.approx(
        1000 * (2 * OUTER_TRANSFER + EXP - SCALAR) * 1e-9, rel=1e-3
    )
    assert compute.cause.startswith("`rows` from dma_copy")
    assert all("give `rows` a second copy" in stall.remedy for stall in serial.stalls)


def test_the_text_and_the_json(serial):
    assert "HBM: 1000.00 MiB read, 1000.00 MiB written" in serial.explain()
    assert all(stall.cause in serial.explain() for stall in serial.stalls)
    plain = json.loads(json.dumps(serial.to_dict()))
    assert plain == serial.to_dict()
    assert (plain["bottleneck"], plain["lines"][0]["count"]) == ("dma", 1000)


def test_the_roofline_of_a_matmul_that_uses_half_the_array():
    def kernel():
        product = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        nisa.nc_matmul(product, pinned((64, 128), 0), pinned((64, 512), 512))

    result = placed(kernel).estimate()
    assert (result.seconds, result.roofline_seconds) == (
        ns(2 * (4 * 512 + 470) / 2.4),
        ns(2 * 512 / 2.4),
    )


def test_a_gather_reads_only_its_rows():
    def kernel(table):
        rows = pinned((128, 1), 4 * N, nl.int32)
        nisa.dma_copy(dst=tile(0), src=table.ap([[N, 128], [1, N]], vector_offset=rows))

    result = placed(kernel, nki.TensorSpec((4096, N), nl.float32)).estimate()
    assert (result.hbm_read_bytes, result.hbm_write_bytes) == (X.nbytes, 0)


def test_facts_may_be_given_by_op():
    (function,) = kernels(placed(run_time, COUNT).module)
    (loop,), (branch,) = (
        [op for op in function.walk() if isinstance(op, k)] for k in (ForOp, IfOp)
    )
    result = estimate(function, RunTimeFacts(trips={loop: 5}, taken={branch: False}))
    assert (result.seconds, result.assumptions) == (ns(SCALAR_LOAD + 5 * FILL), ())


def test_only_other_engines_wait_for_a_product_to_leave_the_array():
    def kernel():
        operand, total = (
            pinned((128, 128), 0, nl.bfloat16),
            nl.ndarray((128, 128), nl.float32, buffer=nl.psum),
        )
        for k in nl.static_range(3):
            nisa.nc_matmul(dst=total, stationary=operand, moving=operand, accumulate=k > 0)
        nisa.tensor_copy(dst=pinned((128, 128), 512), src=total)

    assert placed(kernel).estimate().seconds == ns((3 * 128 + 128 + 470) / 2.4 + (128 + 170) / 0.96)


@pytest.mark.parametrize(
    ("functions", "loads"),
    [
        ((nl.exp, nl.log, nl.square), 0),
        ((nl.exp, nl.reciprocal, nl.copy), 2 * 400 - 1),
        ((nl.tanh, nl.sigmoid, nl.tanh), 0),
        ((nl.exp, nl.tanh, nl.sigmoid), 2 * 400 - 1),
    ],
)
def test_the_scalar_engine_loads_a_table_for_another_group_of_functions(functions, loads):
    def kernel():
        for _ in nl.affine_range(400):
            for slot, function in enumerate(functions):
                nisa.activation(dst=tile(slot), op=function, data=tile(4))

    estimate = placed(kernel).estimate()
    busy = 1200 * SCALAR - 400 * functions.count(nl.copy) * 112 / 1.2 + loads * 1283
    assert estimate.busy["scalar"] == ns(busy)
    assert estimate.seconds == ns(busy + SCALAR_WAIT)
    assert sum(line.count for line in estimate.lines) == 1200
    assert any("table" in advice.problem for advice in estimate.advice) == bool(loads)


def test_a_table_is_loaded_only_where_its_activation_runs():
    def kernel():
        for i in nl.affine_range(400):
            exp(tile(0), tile(4))
            if i == 200:
                nisa.activation(dst=tile(1), op=nl.rsqrt, data=tile(4))

    assert placed(kernel).estimate().busy["scalar"] == ns(401 * SCALAR + 2 * 1283)


def test_gpsimd_takes_as_long_to_start_a_copy_as_an_iota():
    def kernel():
        nisa.tensor_copy(dst=tile(0)[:, :1], src=tile(1)[:, :1], engine=nisa.engine.gpsimd)

    assert placed(kernel).estimate().seconds == ns(151 / 1.2)


def test_a_short_product_does_not_wait_for_the_latency_of_a_long_one():
    def kernel():
        operand = pinned((128, 512), 0, nl.bfloat16)
        total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        nisa.nc_matmul(total, operand[:, :128], operand, accumulate=False)
        for _ in nl.static_range(16):
            nisa.nc_matmul(total[:, :64], operand[:, :128], operand[:, :64], accumulate=True)

    assert placed(kernel).estimate().seconds == ns((512 + 16 * 64 + 64 + 470) / 2.4)


def test_the_inputs_of_a_product_are_free_before_it_leaves_the_array():
    def kernel():
        total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        nisa.nc_matmul(total, tile(0)[:, :128], tile(0)[:, :512])
        fill(tile(0))

    assert placed(kernel).estimate().seconds == ns(4 * 512 / 2.4 + FILL)


def test_two_inputs_in_different_memories_are_read_at_once():
    def kernel():
        product = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        nisa.scalar_tensor_tensor(
            tile(0)[:, :512], product, nl.multiply, 2.0, nl.subtract, tile(1)[:, :512]
        )

    assert placed(kernel).estimate().seconds == ns((512 + 60) / 0.96 + VECTOR_WAIT)
