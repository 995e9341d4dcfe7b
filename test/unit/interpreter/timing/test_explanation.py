"""The floor, the critical path and the advice. Times are for trn2."""

import itertools

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from advised_drafts import DRAFTS
from estimate_helpers import EXP, MOVE, OUTER_LATENCY, SCALAR, N, X, exp, fill, ns, tile
from helpers import hbm, line_of, pinned, ramp
from workloads import fetch, sbuf

MIB = 2**20


def estimated(body, *shapes, cores=1, passes="nki-lower", **facts):
    kernel = nki.jit(body, platform_target="trn2")[cores]
    specs = (nki.TensorSpec(shape, np.float32) for shape in shapes)
    return kernel.trace(*specs).lower(passes).estimate(**facts)


def traffic_of(estimate):
    return {t.name: (t.read, t.needed_read, t.written, t.needed_written) for t in estimate.tensors}


@pytest.mark.parametrize("name", DRAFTS)
def test_following_the_first_advice_gains(name):
    draft = DRAFTS[name]
    estimates = [draft.estimate(taken) for taken in range(len(draft.advice) + 1)]
    for problem, (before, after) in zip(draft.advice, itertools.pairwise(estimates), strict=True):
        assert problem in before.advice[0].problem
        assert before.roofline_seconds == after.roofline_seconds <= after.seconds
        # Two engines that are both nearly full hold each other up, which no path foretells.
        is_contended = sorted(after.busy.values())[-2] > 0.8 * after.seconds
        reached = max(after.busy.values()) if is_contended else after.seconds
        assert before.seconds - reached > 0.9 * before.advice[0].seconds
        for ours in ("auto_pipeline", "multi_buffer", "stage", "nki-"):
            assert all(ours not in each.remedy for each in (*before.advice, *before.stalls))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("matmul", [(256, 128), (256, 2048)]),
        ("biased-exp", [(128, 1024), (128, 1)]),
        ("softmax", [(256, 64)]),
        ("sliding-sum", [(128, 10), (128, 3)]),
        ("gated-mlp", [(130, 512), (512, 128), (512, 128), (128, 512)]),
    ],
)
def test_the_revised_drafts_compute_the_same(name, shapes):
    arrays = [ramp(*shape, seed=seed) / 8 for seed, shape in enumerate(shapes)]
    run = nki.simulate(nki.jit(DRAFTS[name].body))
    np.testing.assert_allclose(run(*arrays, 2), run(*arrays, 0), rtol=1e-4, atol=1e-3)


def test_weights_that_each_tile_of_tokens_reads_again_are_named_and_not_in_the_floor():
    estimate = DRAFTS["gated-mlp"].estimate(0)
    for name in ("w_gate", "w_up", "w_down"):
        assert f"`{name}` is read 8 times: 32.00 MiB for 4.00 MiB" in estimate.explain()
    assert estimate.roofline_seconds == ns(3 * 1000 * 1024 * 2048 / 128**2 / 2.4)
    assert all(share.activity == "descriptors" for share in estimate.critical_path[:3])


def test_only_the_part_of_an_argument_that_is_read_is_needed():
    def triangle(x):
        out = hbm((128, N))
        for i in nl.affine_range(4):
            for j in nl.affine_range(i + 1):
                nisa.dma_copy(dst=tile(0), src=x[2 * j])
            nisa.dma_copy(dst=out, src=tile(0))
        return out

    estimate = estimated(triangle, (64, 128, N))
    assert traffic_of(estimate) == {"x": (10 * MIB, 4 * MIB, 0, 0), "out": (0, 0, 4 * MIB, MIB)}
    assert estimate.roofline_seconds == ns(5 * MOVE)


def test_rows_at_offsets_that_only_a_run_knows_all_count_as_needed():
    def kernel(x):
        for _ in nl.affine_range(3):
            rows = pinned((128, 1), 4 * N, nl.int32)
            nisa.dma_copy(dst=tile(0), src=x.ap([[N, 128], [1, N]], vector_offset=rows))

    assert traffic_of(estimated(kernel, (4096, N))) == {"x": (3 * MIB, 3 * MIB, 0, 0)}


def test_a_cache_that_gets_a_row_and_is_then_read_makes_no_round_trip():
    def kernel(cache):
        nisa.dma_copy(dst=cache[3], src=tile(0))
        for i in nl.affine_range(4):
            nisa.dma_copy(dst=tile(1), src=cache[i])

    estimate = estimated(kernel, (8, 128, N))
    assert traffic_of(estimate) == {"cache": (4 * MIB, 3 * MIB, MIB, MIB)}
    assert not any("comes back" in advice.problem for advice in estimate.advice)


def test_scratch_that_carries_data_to_the_other_core_is_needed():
    def kernel():
        me, passed = nl.program_id(0), nl.ndarray((2, 128, N), nl.float32, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=passed[me], src=tile(0))
        nisa.core_barrier(passed, (0, 1))
        nisa.dma_copy(dst=tile(1), src=passed[1 - me])

    estimate = estimated(kernel, cores=2)
    assert traffic_of(estimate) == {"passed": (2 * MIB,) * 4}


def test_what_both_cores_need_is_no_fault_of_either():
    def kernel(x):
        out = hbm((2, 128, N))
        nisa.dma_copy(dst=out[nl.program_id(0)], src=fetch(x))
        return out

    estimate = estimated(kernel, X.shape, cores=2)
    assert "`x` is read twice" in estimate.explain()
    assert not any("`x`" in advice.problem for advice in estimate.advice)
    assert [(stall.core, stall.seconds) for stall in estimate.stalls] == [
        (0, ns(OUTER_LATENCY)),
        (1, ns(OUTER_LATENCY)),
    ]


def test_the_path_runs_through_the_queue_and_not_through_what_was_busy_meanwhile():
    def kernel(x):
        fill(tile(8))
        for i in nl.static_range(4):
            nisa.dma_copy(dst=tile(i), src=x[i])
        nisa.dma_copy(dst=tile(4), src=x[4])
        exp(tile(4), tile(4))

    estimate = estimated(kernel, (5, 128, N), passes="nki-allocate")
    work = [(s.engine, s.seconds) for s in estimate.critical_path if s.activity == "work"]
    assert work == [("dma", ns(4 * MOVE)), ("dma", ns(MOVE)), ("scalar", ns(SCALAR))]
    assert estimate.critical_path[0].line == line_of(kernel, "src=x[i]")
    assert estimate.seconds == ns(5 * MOVE + OUTER_LATENCY + EXP)


def test_the_path_accounts_for_the_iterations_that_are_skipped():
    def kernel(x):
        for i in nl.affine_range(500):
            nisa.dma_copy(dst=tile(0), src=x[i])
            exp(tile(0), tile(0))

    estimate = estimated(kernel, (500, 128, N))
    assert [share.seconds for share in estimate.critical_path[:3]] == pytest.approx(
        [500e-9 * each for each in (MOVE, SCALAR, OUTER_LATENCY)], rel=0.01
    )
    assert "alternate between iterations" in estimate.advice[0].remedy


def inverse(x, is_advised):
    out = hbm(x.shape)
    for i in nl.affine_range(x.shape[0]):
        done = sbuf(x.shape[1:])
        if is_advised:
            nisa.activation(dst=done, op=nl.reciprocal, data=fetch(x[i]))
        else:
            nisa.reciprocal(dst=done, data=fetch(x[i]))
        nisa.dma_copy(dst=out[i], src=done)
    return out


def scaled_exp(x, is_advised):
    out, rows = hbm(x.shape[1:]), fetch(x[0])
    for _ in nl.sequential_range(32):
        if is_advised:
            nisa.activation(dst=rows, op=nl.exp, data=rows, scale=0.5)
        else:
            halved = sbuf(rows.shape)
            nisa.tensor_scalar(dst=halved, data=rows, op0=nl.multiply, operand0=0.5)
            nisa.activation(dst=rows, op=nl.exp, data=halved)
    nisa.dma_copy(dst=out, src=rows)
    return out


def low_tiles(x, is_advised):
    out, height = hbm(x.shape), 128 if is_advised else 16
    for i, j in itertools.product(range(x.shape[0]), range(0, 128, height)):
        rows = fetch(x[i, nl.ds(j, height), :])
        exp(rows, rows)
        nisa.dma_copy(dst=out[i, nl.ds(j, height), :], src=rows)
    return out


def one_tile(x, is_advised):
    out, count = hbm(x.shape), 1 if is_advised else 8
    for i in range(0, 8, count):
        rows = fetch(x[nl.ds(i, count)].permute((1, 0, 2)))
        for op in nl.multiply, nl.add:
            nisa.tensor_tensor(dst=rows, data1=rows, data2=rows, op=op)
        nisa.dma_copy(dst=out[nl.ds(i, count)].permute((1, 0, 2)), src=rows)
    return out


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (inverse, "op=nl.reciprocal"),
        (low_tiles, "tiles of 128 rows"),
        (one_tile, "more tiles"),
        (scaled_exp, "fold it into the activation"),
    ],
)
def test_further_remedies_gain(body, remedy):
    before = estimated(lambda x: body(x, False), (8, 128, N))
    after = estimated(lambda x: body(x, True), (8, 128, N))
    assert remedy in before.advice[0].remedy
    assert after.seconds < 0.7 * before.seconds


def test_a_kernel_without_instructions_has_nothing_to_explain():
    estimate = estimated(lambda: None)
    assert (estimate.advice, estimate.critical_path, estimate.stalls) == ((), (), ())
