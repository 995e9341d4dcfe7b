"""A run says so, at the line, when undefined or clobbered bytes reach an output."""

import warnings

import neuronxcc.nki as classic
import neuronxcc.nki.language as cl
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import fetch, hbm, indices, line_of, pinned, psum, ramp, sbuf, stored
from nki_interpreter.checker import sanitizer
from nki_interpreter.checker.core import Checker
from paths import evicted, on_both_paths
from random_kernels import random_kernel

X = ramp(4, 8)
UNDEFINED, CLOBBERED, UNWRITTEN = "uninitialized-read", "clobbered-tile", "unwritten-output"


def warned(run, *args):
    """The code and the line of each warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(*args)
    assert all(warning.category is nki.KernelWarning for warning in caught)
    heads = ((str(warning.message).splitlines()[0], warning.lineno) for warning in caught)
    return [(head[head.rindex("[") + 1 : -1], line) for head, line in heads]


def padded(x, bug, dtype=nl.float32):
    tile = sbuf((4, 16), dtype)
    if not bug:
        nisa.memset(tile[:, 8:], 0)
    nisa.dma_copy(tile[:, :8], x)
    return tile


def maximum_of_integers(x, bug):
    return stored(nl.max(padded(x, bug, nl.int32), axis=1))  # here


def comparison(x, bug):
    return stored(nl.greater(padded(x, bug), 0.0))  # here


def cast(x, bug):
    return stored(nl.copy(padded(x, bug), dtype=nl.int8))  # here


def predicate(x, bug):
    tile, ones = nl.zeros((4, 16), nl.float32), nl.ones((4, 16), nl.float32)
    nisa.tensor_copy_predicated(tile, ones, padded(x, bug, nl.uint8))  # here
    return stored(tile)


def selection(x, bug):
    tile, last = sbuf((4, 16)), 8 if bug else 7
    nisa.affine_select(tile, [[-1, 16]], 0, padded(x, True), 0.0, nl.greater_equal, last)  # here
    return stored(nl.copy(tile, dtype=nl.int8))


def accumulator(x, bug):
    total, tile = psum((8, 8)), fetch(x)
    nisa.nc_matmul(total, tile, tile, accumulate=bug)  # here
    return evicted(total)


def registers(x, bug):
    total, command = sbuf((4, 1), nl.float32), "reduce" if bug else "reset_reduce"
    options = {"reduce_op": nl.add, "reduce_res": total, "reduce_cmd": nisa.reduce_cmd[command]}
    nisa.activation(sbuf((4, 8)), nl.copy, fetch(x), **options)  # here
    return stored(nl.copy(total, dtype=nl.int8))


def argument(x, bug):
    nisa.tensor_copy(tile := sbuf((4, 8)), padded(x, bug)[:, 4:12])  # here
    nisa.dma_copy(x, tile)


def neighbours(x, bug):
    first, second = pinned((4, 8), 0), pinned((4, 8), 16 if bug else 32)
    nisa.dma_copy(first, x)
    nisa.memset(second, 0.0)
    return stored(nl.add(first, second))  # here


def stale_slot(x, bug):
    ring = [pinned((4, 2), 8 * (i % (2 if bug else 4))) for i in range(4)]
    for i, slot in enumerate(ring):
        nisa.dma_copy(slot, x[:, 2 * i : 2 * i + 2])
    return stored(nl.add(ring[0], ring[3]))  # here


def ragged(x, bug):
    out = nl.ndarray((4, 8), nl.int32, buffer=nl.shared_hbm)  # here
    for i in nl.affine_range(3 if bug else 4):
        nisa.dma_copy(out[:, nl.ds(2 * i, 2)], x[:, nl.ds(2 * i, 2)])
    return out


CASES = {
    **dict.fromkeys([maximum_of_integers, comparison, cast, predicate, selection], UNDEFINED),
    **dict.fromkeys([accumulator, registers, argument], UNDEFINED),
    **dict.fromkeys([neighbours, stale_slot], CLOBBERED),
    ragged: UNWRITTEN,
}


@on_both_paths
@pytest.mark.parametrize("kernel", CASES)
def test_garbage_is_reported_at_its_line_at_every_launch(kernel, reference):
    run = nki.simulate(kernel, reference=reference)
    assert warned(run, X.copy(), False) == []
    for _ in range(2):
        assert warned(run, X.copy(), True) == [(CASES[kernel], line_of(kernel, "# here"))]


def test_every_way_to_run_reports_it():
    kernel = nki.jit(comparison)
    program, inputs = kernel.trace(X, True), [((X, True), {})] * 2
    for run in (
        lambda: kernel(X, True),
        lambda: kernel[2](X, True),
        lambda: program.run(X),
        lambda: nki.Program.parse(str(program.lower())).run(X),
        lambda: nki.multi_rank_simulate(kernel, world_size=2, per_rank_inputs=inputs),
    ):
        assert {code for code, _ in warned(run)} == {UNDEFINED}


def test_a_classic_mask_that_leaves_elements_out():
    def kernel(x, width):
        rows, columns = cl.mgrid[0:4, 0:8]
        tile = cl.load(x[rows, columns], mask=columns < width)
        return cl.max(tile, axis=1)

    integers = X.astype(np.int32)
    assert warned(classic.simulate_kernel, kernel, integers, 8) == []
    assert warned(classic.simulate_kernel, kernel, integers, 6)[0][0] == UNDEFINED


def window(x, start):
    tile, out = padded(x, True, nl.int32), hbm((4, 4), nl.int32)
    nisa.dma_copy(out, tile[:, nl.ds(nisa.scalar_load(fetch(start)), 4)])
    return out


def test_a_run_time_offset_decides_at_each_launch():
    run = nki.simulate(window)
    assert [bool(warned(run, X, indices(at))) for at in (0, 5, 4, 5)] == [False, True, False, True]


def test_a_run_time_loop_that_stops_short():
    def kernel(x, count):
        out = hbm((4, 8), nl.int32)
        for i in nl.sequential_range(nisa.scalar_load(fetch(count))):
            nisa.dma_copy(out[:, nl.ds(i, 1)], x[:, nl.ds(i, 1)])
        return out

    assert [bool(warned(nki.simulate(kernel), X, indices(n))) for n in (8, 7)] == [False, True]


def rows_by_number(table, numbers):
    out = hbm((numbers.shape[0], 4, 8), nl.int32)
    for i in range(numbers.shape[0]):
        tile, number = sbuf((4, 8), nl.int32), fetch(numbers[i : i + 1])
        rows = table.ap([[8, 4], [1, 8]], scalar_offset=number, indirect_dim=0)
        nisa.dma_copy(tile, rows, oob_mode=nisa.oob_mode.skip)
        nisa.dma_copy(out[i], nl.add(tile, 1))  # here
    return out


@pytest.mark.parametrize("skipped", [None, 0, 17, 39])
def test_marks_are_followed_only_if_a_transfer_is_skipped(skipped, monkeypatch):
    numbers = np.where(np.arange(40) == skipped, 3, 2).astype(np.int32).reshape(40, 1)
    executed, execute = set(), Checker.execute

    def noting(self, call):
        executed.add(call.decoded.op.name)
        execute(self, call)

    monkeypatch.setattr(Checker, "execute", noting)
    found = warned(nki.simulate(rows_by_number), np.ones((3, 4, 8), np.int32), numbers)
    assert found == ([] if skipped is None else [(UNDEFINED, line_of(rows_by_number, "# here"))])
    assert ("nki.tensor_scalar" in executed) == (skipped is not None)


def test_a_read_of_what_the_other_core_has_yet_to_write():
    def kernel(x, bug):
        common, out = hbm((4, 8), nl.int32), hbm((4, 8), nl.int32)
        if bug:
            nisa.core_barrier(common, cores=(0, 1))
        if nl.program_id(0) == int(bug):
            nisa.dma_copy(common, x)
        if not bug:
            nisa.core_barrier(common, cores=(0, 1))
        if nl.program_id(0) != int(bug):
            nisa.dma_copy(out, common)
        return out

    assert [bool(warned(nki.jit(kernel)[2], X, bug)) for bug in (False, True)] == [False, True]


def test_padding_that_is_never_stored_and_a_silenced_line_are_quiet():
    def kernel(x):
        whole = nl.exp(padded(x, True))  # nki: ignore[uninitialized-read]
        return stored(nl.exp(padded(x, True))[:, :8]), stored(whole)

    assert warned(nki.simulate(kernel), X) == []


def test_marks_are_followed_once_and_only_where_the_proof_fails(monkeypatch):
    runs, step_through = [], sanitizer.step_through

    def counting(*args):
        runs.append(args)
        return step_through(*args)

    monkeypatch.setattr(sanitizer, "step_through", counting)
    for bug, expected in (False, 0), (True, 1):
        program = nki.jit(comparison).trace(X, bug).lower()
        for seed in range(3):
            warned(program.run, ramp(4, 8, seed=seed))
        assert len(runs) == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_run_agrees_with_a_whole_check(seed):
    case = random_kernel(seed)
    program = case.trace()
    errors = {(f.code, f.line) for f in program.check(*case.inputs()).errors}
    garbage = {error for error in errors if error[0] in CASES.values()}
    assert set(warned(program.run, *case.inputs())) == garbage
