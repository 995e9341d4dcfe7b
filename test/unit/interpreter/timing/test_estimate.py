"""What waits for what. Times are in nanoseconds on trn2, worked by hand."""

import nki
import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from estimate_helpers import (
    COUNT,
    EXP,
    FILL,
    LATENCY,
    MOVE,
    OUTER_LATENCY,
    OUTER_TRANSFER,
    ROW,
    SCALAR_LOAD,
    TRANSFER,
    VECTOR,
    N,
    X,
    exp,
    fill,
    ns,
    placed,
    run_time,
    tile,
)
from helpers import hbm, line_of, pinned, scaled


def test_a_chain():
    def kernel(x):
        nisa.dma_copy(dst=tile(0), src=x)
        nisa.dma_copy(dst=hbm(x.shape), src=scaled(tile(0), 2.0))

    estimate = placed(kernel, X).estimate()
    assert isinstance(estimate, nki.Estimate)
    scaling = (N / 2 + 60) / 0.96
    assert estimate.seconds == ns(OUTER_TRANSFER + TRANSFER + scaling + 110 / 0.96)
    idle = dict.fromkeys(["tensor", "scalar", "sync"], 0)
    assert estimate.busy == {"dma": ns(2 * MOVE), "vector": ns(scaling), "gpsimd": ns(590), **idle}
    assert (estimate.bottleneck, estimate.assumptions) == ("dma", ())
    assert repr(estimate) == "<Estimate 10.13 us, bottleneck dma, for trn2>"
    assert str(estimate).splitlines() == [
        "10.13 us, bottleneck dma, for trn2",
        "  dma      5.70 us busy  56%",
        "  vector   1.13 us busy  11%",
        "  gpsimd    590 ns busy   6%",
    ]


def test_nothing_takes_no_time():
    estimate = placed(lambda: None).estimate()
    assert (estimate.seconds, estimate.bottleneck) == (0, None)


@pytest.mark.parametrize(
    ("written", "read", "want"),
    [(1, 2, FILL), (1, 0, FILL + EXP), (0, 1, FILL + EXP)],
    ids=["none", "flow", "output"],
)
def test_engines_overlap_unless_bytes_are_shared(written, read, want):
    def kernel():
        fill(tile(0))
        exp(tile(written), tile(read))

    assert placed(kernel).estimate().seconds == ns(want)


@pytest.mark.parametrize(("byte", "want"), [(ROW - 4, EXP + FILL), (ROW, FILL)])
def test_a_write_waits_for_a_reader_of_one_element(byte, want):
    def kernel():
        exp(tile(4), tile(0))
        fill(pinned((128, N), byte))

    assert placed(kernel).estimate().seconds == ns(want)


@pytest.mark.parametrize(
    ("first", "second", "want"),
    [
        (np.s_[:, 0 : 2 * N : 2], np.s_[:, 1 : 2 * N : 2], FILL),
        (np.s_[:, 0 : 2 * N : 2], np.s_[:, 2 : 3 * N + 2 : 3], FILL + EXP + N / 1.2),
        (np.s_[:64, :N], np.s_[64:, :N], FILL),
        (np.s_[:65, :N], np.s_[64:, :N], FILL + EXP),
    ],
)
def test_views_depend_only_where_they_meet(first, second, want):
    def kernel():
        whole = pinned((128, 4 * N), 0)
        fill(whole[first])
        exp(whole[second], whole[second])

    assert placed(kernel).estimate().seconds == ns(want)


@pytest.mark.parametrize(("column", "want"), [(N - 1, 2 * TRANSFER), (N, 2 * MOVE + LATENCY)])
def test_dependences_through_hbm(column, want):
    def kernel():
        scratch = hbm((128, 2 * N))
        nisa.dma_copy(dst=scratch[:, :N], src=tile(0))
        nisa.dma_copy(dst=tile(1), src=scratch[:, column : column + N])

    assert placed(kernel).estimate().seconds == ns(want)


def test_dependences_through_machine_state():
    def kernel():
        for slot, command in enumerate([nisa.reduce_cmd.reset_reduce, nisa.reduce_cmd.reduce]):
            data = tile(slot)
            nisa.activation(dst=data, op=nl.exp, data=data, reduce_op=nl.add, reduce_cmd=command)

    assert placed(kernel).estimate().seconds == ns(2 * EXP)


def test_an_engine_keeps_its_order():
    def kernel(x):
        nisa.dma_copy(dst=tile(0), src=x)
        fill(tile(0))
        fill(tile(1))

    assert placed(kernel, X).estimate().seconds == ns(OUTER_TRANSFER + VECTOR + FILL)


def store_then_loads(x, loads):
    """The store is ready at `FILL`, which is before a load has moved all its bytes."""
    fill(tile(0))
    nisa.dma_copy(dst=hbm(x.shape), src=tile(0))
    for slot in nl.static_range(loads):
        nisa.dma_copy(dst=tile(1 + slot), src=x)


def test_a_transfer_that_waits_blocks_no_other():
    estimate = placed(lambda x: store_then_loads(x, 3), X).estimate()
    assert estimate.seconds == ns(4 * MOVE + OUTER_LATENCY)


def test_no_reorder_keeps_transfers_in_order():
    def kernel(x):
        with ncc.no_reorder():
            store_then_loads(x, 3)

    assert placed(kernel, X).estimate().seconds == ns(FILL + 4 * MOVE + OUTER_LATENCY)


@pytest.mark.parametrize(
    ("copies", "want"),
    [(1, 12 * (OUTER_TRANSFER + EXP)), (3, 12 * MOVE + OUTER_LATENCY + EXP)],
)
def test_only_the_placement_rotates_buffers(copies, want):
    def kernel(x):
        for i in nl.affine_range(12):
            rows = tile(i % copies)
            nisa.dma_copy(dst=rows, src=x)
            exp(rows, rows)

    assert placed(kernel, X).estimate().seconds == ns(want)


def test_an_unplaced_program_is_refused():
    def kernel():
        fill(nl.ndarray((128, N), dtype=nl.float32, buffer=nl.sbuf))

    with pytest.raises(nki.KernelError, match=r"no address yet: call estimate\(\) after") as caught:
        nki.jit(kernel).trace().estimate()
    assert caught.value.findings[0].line == line_of(kernel, "ndarray")


def test_the_programs_of_a_grid_take_turns():
    estimate = nki.jit(lambda: fill(tile(0)), platform_target="trn1")[2].trace().estimate()
    assert estimate.seconds == ns(2 * (N + 100) / 1.12)
    assert "2 programs of the grid take turns on one core" in str(estimate)


@pytest.mark.parametrize(
    ("given", "fills", "exps", "assumed"),
    [
        ({}, 1, 1, ["fori_loop", "if_else"]),
        ({"trips": 5}, 5, 1, ["if_else"]),
        ({"trips": {line_of(run_time, "fori_loop"): 7}, "taken": False}, 7, 0, []),
        ({"scalars": 2}, 4, 0, []),
        ({"scalars": {line_of(run_time, "scalar_load"): 3}}, 6, 1, []),
    ],
)
def test_run_time_control(given, fills, exps, assumed):
    estimate = placed(run_time, COUNT).estimate(**given)
    assert estimate.seconds == ns(SCALAR_LOAD + fills * FILL + exps * EXP)
    assert [note.line for note in estimate.assumptions] == [line_of(run_time, t) for t in assumed]
    assert all(str(note) in str(estimate) for note in estimate.assumptions)


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        ({"trips": -1}, ValueError, "cannot be negative"),
        ({"trips": 2.5}, TypeError, "must be an integer"),
        ({"taken": {1: "yes"}}, TypeError, "must be a bool"),
        ({"trips": {1: 3}}, ValueError, "line 1, where no run-time loop needs it"),
    ],
)
def test_bad_facts_are_refused(given, kind, message):
    with pytest.raises(kind, match=message):
        placed(run_time, COUNT).estimate(**given)


def test_a_while_loop_waits_for_its_condition():
    def kernel(count):
        with ncc.while_scope() as loop:
            fill(tile(0))
            nisa.dma_copy(dst=count, src=pinned((1, 1), 0, nl.int32))
            loop.set_continue_condition(nisa.scalar_load(count))

    each = FILL + (4 + 256) * 4096 / (4096 + 256) / 23 + OUTER_LATENCY + SCALAR_LOAD
    assert placed(kernel, COUNT).estimate(trips=1000).seconds == ns(1000 * each)


def test_a_run_time_start_is_an_assumption():
    def kernel(count):
        start = nisa.scalar_load(count)
        nl.fori_loop(start, start + 3, lambda _: fill(tile(0)))

    estimate = placed(kernel, COUNT).estimate()
    assert estimate.seconds == ns(SCALAR_LOAD + 3 * FILL)
    (note,) = estimate.assumptions
    assert "scalars in this loop's start are zero" in note.message


def test_scalars_that_follow_the_loop_index_need_no_assumption():
    def kernel():
        nl.fori_loop(0, 10, lambda i: nl.if_else(i * 2 + 1 < 8, lambda: fill(tile(0))))

    estimate = placed(kernel).estimate()
    assert (estimate.seconds, estimate.assumptions) == (ns(4 * FILL), ())


@pytest.mark.parametrize(("scalars", "waits"), [(None, True), (0, True), (N, False)])
def test_a_run_time_offset_may_be_anywhere(scalars, waits):
    def kernel(count):
        scratch = hbm((128, 2 * N))
        nisa.dma_copy(dst=scratch[:, nl.ds(nisa.scalar_load(count), N)], src=tile(0))
        nisa.dma_copy(dst=tile(1), src=scratch[:, :N])

    estimate = placed(kernel, COUNT).estimate(scalars=scalars)
    assert estimate.seconds == ns(SCALAR_LOAD + 2 * TRANSFER if waits else 2 * MOVE + LATENCY)
    assert len(estimate.assumptions) == (scalars is None)
