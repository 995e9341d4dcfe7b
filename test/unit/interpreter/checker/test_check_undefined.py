"""Undefined data is followed element by element, and reported only where it matters."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from checker_helpers import bug_and_twin, found, only, text_at
from helpers import fetch, hbm, indices, psum, ramp, sbuf, scaled, stored

UNDEFINED = "uninitialized-read"


def padded(x, rows=128, columns=64, dtype=nl.float32):
    """A (128, 128) tile of which only a corner is loaded."""
    tile = sbuf((128, 128), dtype)
    nisa.dma_copy(dst=tile[:rows, :columns], src=x[:rows, :columns])
    return tile


def elementwise(x):
    return scaled(padded(x), 2.0), np.s_[:, :64], np.s_[:, :65]


def reduction(x):
    total = sbuf((128, 2))
    nisa.tensor_reduce(dst=total, op=nl.add, data=padded(x).reshape((128, 2, 64)), axis=2)
    return total, np.s_[:, :1], np.s_[:, 1:]


def columns_of_a_product(x):
    nisa.nc_matmul(dst=(product := psum((128, 128))), stationary=fetch(x), moving=padded(x))
    return scaled(product, 1.0), np.s_[:, :64], np.s_[:, 64:65]


def rows_of_a_product(x):
    nisa.nc_matmul(dst=(product := psum((128, 128))), stationary=padded(x), moving=fetch(x))
    return scaled(product, 1.0), np.s_[:64, :], np.s_[64:65, :]


def transposition(x):
    nisa.nc_transpose(dst=(flipped := psum((128, 128))), data=padded(x))
    return scaled(flipped, 1.0), np.s_[:64, :], np.s_[:65, :]


def scan(x):
    tile, sums = padded(x), sbuf((128, 128))
    nisa.tensor_tensor_scan(sums, tile, fetch(x), 0.0, nl.add, nl.add)
    return sums, np.s_[:, :64], np.s_[:, 127:]


def selection_by_position(x):
    kept = sbuf((128, 128))
    nisa.affine_select(kept, [[-1, 128]], 1, padded(x), 0.0, cmp_op=nl.greater_equal)
    return kept, np.s_[:64, :], np.s_[:65, :]


def predicated_fill(x):
    tile, where = padded(x), sbuf((128, 128), nl.uint8)
    nisa.memset(where, 0)
    nisa.memset(where[:, 64:100], 1)
    nisa.tensor_copy_predicated(dst=tile, src=fetch(x), predicate=where)
    return tile, np.s_[:, :100], np.s_[:, :101]


def gather_within_rows(x):
    indices, picked = sbuf((128, 65), nl.uint32), sbuf((128, 65))
    nisa.iota(indices, [[1, 65]])
    nisa.nc_n_gather(picked, padded(x), indices)
    return picked, np.s_[:, :64], np.s_[:, 64:]


def shuffle(x):
    nisa.nc_stream_shuffle(mixed := sbuf((32, 128)), padded(x, 16, 128)[:32], [*range(31, -1, -1)])
    return mixed, np.s_[16:, :], np.s_[15:, :]


def fused_reduction(x):
    sums = sbuf((128, 1))
    nisa.activation_reduce(sbuf((128, 128)), nl.square, padded(x, 64, 128), nl.add, sums)
    return sums, np.s_[:64, :], np.s_[:65, :]


def reinterpreted_bytes(x):
    halves = sbuf((128, 8), nl.uint16)
    nisa.memset(halves[:, :5], 1)
    nisa.tensor_copy(words := sbuf((128, 4), nl.uint32), halves.view(nl.uint32))
    return words, np.s_[:, :2], np.s_[:, :3]


FLOWS = [
    *(elementwise, reduction, columns_of_a_product, rows_of_a_product, transposition, scan),
    *(selection_by_position, predicated_fill, gather_within_rows, shuffle, fused_reduction),
    reinterpreted_bytes,
]


@pytest.mark.parametrize("x", [ramp(128, 128), nki.TensorSpec((128, 128), nl.float32)])
@pytest.mark.parametrize("flow", FLOWS)
def test_padding_matters_only_where_it_flows(flow, x):
    def kernel(x, bug):
        tile, sound, unsound = flow(x)
        return stored(tile[unsound if bug else sound])

    assert bug_and_twin(kernel, UNDEFINED, x).severity == "error"


def test_the_finding_has_the_first_read_with_its_callers_tile_and_iteration():
    def kernel(x):
        out = hbm((128, 40))
        for i in nl.affine_range(5):
            block = sbuf((128, 8))
            if i != 3:
                nisa.dma_copy(dst=block, src=x[:, :8])
            nisa.dma_copy(dst=out[:, nl.ds(8 * i, 8)], src=scaled(scaled(block, 2.0), 3.0))
        return out

    finding = only(nki.check(kernel)(ramp(128, 8)), UNDEFINED)
    assert text_at(finding).startswith("nisa.tensor_scalar(")
    assert "scaled(block, 2.0)" in text_at(finding.notes[0])
    assert finding.tile == "block"
    assert [(text_at(i), i.number) for i in finding.iteration] == [
        ("for i in nl.affine_range(5):", 3)
    ]
    assert "memset" in finding.fix


def test_an_undefined_row_index_is_an_address():
    def kernel(x, bug):
        rows, tile = sbuf((128, 1), nl.uint32), sbuf(x.shape)
        nisa.memset(rows[: 96 if bug else 128], 0)
        nisa.dma_copy(dst=tile, src=x.ap([[128, 128], [1, 128]], vector_offset=rows))

    assert "an address" in bug_and_twin(kernel, UNDEFINED).notes[-1].message


@pytest.mark.parametrize("use", ["an address", "a condition"])
def test_an_undefined_scalar_is_followed_through_arithmetic(use):
    def kernel(x, bug):
        cell = sbuf((1, 1), nl.int32)
        if not bug:
            nisa.memset(cell, 1)
        count = nisa.scalar_load(cell) + 1
        if use == "an address":
            fetch(x[:, nl.ds(count, 4)])
        else:
            nl.fori_loop(0, count, lambda _: nisa.memset(sbuf((1, 1)), 0.0))

    finding = bug_and_twin(kernel, UNDEFINED)
    assert "scalar_load" in text_at(finding)
    assert use in finding.notes[-1].message


def test_rows_that_a_gather_skips_stay_unwritten():
    def kernel(x, rows):
        tile, table = sbuf((4, 8)), x.ap([[8, 4], [1, 8]], vector_offset=fetch(rows))
        nisa.dma_copy(dst=tile, src=table, oob_mode=nisa.oob_mode.skip)
        return stored(tile)

    assert found(kernel, ramp(6, 8), indices(5, 0, 0, 2)) == []
    assert found(kernel, ramp(6, 8), indices(5, 0, 6, 2)) == [(UNDEFINED, "error")]


def test_a_scatter_writes_only_its_rows():
    def kernel(x, indices):
        out = hbm((4, 8))
        nisa.dma_copy(dst=out.ap([[8, 4], [1, 8]], vector_offset=fetch(indices)), src=fetch(x))
        return out

    assert found(kernel, ramp(4, 8), np.array([[3], [1], [0], [2]], np.int32)) == []
    assert found(kernel, ramp(4, 8), nki.TensorSpec((4, 1), nl.int32)) == []
    findings = nki.check(kernel)(ramp(4, 8), np.array([[3], [1], [0], [1]], np.int32))
    assert "8 of the 32 elements" in only(findings, "unwritten-output").message
    assert findings[0].message.endswith("[2:3, 0:8]")


def test_a_store_to_an_unknown_place_is_still_a_store():
    def kernel(x, start, bug):
        tile = padded(x, columns=7 if bug else 8)
        nisa.dma_copy(dst=x[:, nl.ds(nisa.scalar_load(start), 8)], src=tile[:, :8])

    bug_and_twin(kernel, UNDEFINED, ramp(128, 128), nki.TensorSpec((1, 1), nl.int32))


def test_a_reduction_that_was_never_reset():
    def kernel(x, bug):
        command = nisa.reduce_cmd.reduce if bug else nisa.reduce_cmd.reset_reduce
        tile, total = fetch(x), sbuf((128, 1))
        nisa.activation(tile, nl.copy, tile, reduce_op=nl.add, reduce_res=total, reduce_cmd=command)
        return stored(total)

    assert "reduction registers" in bug_and_twin(kernel, UNDEFINED).message


def test_an_updated_argument_is_an_output_and_is_left_as_it_was():
    def kernel(x, bug):
        nisa.dma_copy(dst=x, src=scaled(padded(x, columns=127 if bug else 128), 2.0))

    bug_and_twin(kernel, UNDEFINED, x := ramp(128, 128))
    assert (x == ramp(128, 128)).all()


def test_undefined_data_crosses_cores():
    def kernel(x, bug):
        me, out, theirs = nl.program_id(0), hbm((2, 128, 64)), sbuf((128, 128))
        mine = padded(x, columns=63 if bug and me else 64)
        nisa.sendrecv(mine, theirs, send_to_rank=1 - me, recv_from_rank=1 - me, pipe_id=0)
        nisa.dma_copy(dst=out[me], src=theirs[:, :64])
        return out

    assert "sendrecv" in text_at(bug_and_twin(nki.jit(kernel)[2], UNDEFINED))


def test_undefined_data_crosses_ranks():
    def kernel(x, bug):
        mine, total = hbm((4, 8)), hbm((4, 8))
        nisa.dma_copy(dst=mine[: 3 if bug else 4], src=x[: 3 if bug else 4])
        group = nki.collectives.ReplicaGroup([[0, 1]])
        nki.collectives.all_reduce(srcs=[mine], dsts=[total], replica_group=group, op=nl.add)
        return total

    def findings(bug):
        inputs = [((ramp(4, 8), bug), {})] * 2
        return nki.multi_rank_check(kernel, world_size=2, per_rank_inputs=inputs)

    assert findings(False) == []
    only(findings(True), UNDEFINED)


def test_the_first_instruction_that_overflows_is_named():
    def kernel(x, bug):
        tile = nl.exp(scaled(fetch(x), 20.0 if bug else 1.0))
        return stored(nl.subtract(tile, tile))

    finding = bug_and_twin(kernel, "non-finite")
    assert finding.severity == "warning"
    assert "nl.exp" in text_at(finding)
    assert "an infinity" in finding.message


def test_infinities_that_were_given_or_that_vanish_are_no_fault():
    def kernel(x):
        floor = nl.full(x.shape, -np.inf, nl.float32)
        vanished = nl.reciprocal(nl.exp(nl.full(x.shape, 200.0, nl.float32)))
        return stored(floor), stored(nl.add(fetch(x), vanished))

    assert found(kernel, np.full((4, 4), np.nan, np.float32)) == []


def test_a_nan_made_of_a_given_infinity_is_a_fault():
    def kernel(x):
        tile = fetch(x)
        return stored(nl.subtract(tile, tile))

    findings = nki.check(kernel)(np.full((4, 4), -np.inf, np.float32))
    assert "a NaN" in only(findings, "non-finite").message


@pytest.mark.parametrize("passes", ["nki-pipeline", "nki-lower"])
def test_a_pipeline_of_unknown_length_is_checked_from_shapes(passes):
    @nki.jit
    def kernel(x, count, out):
        trips = nisa.scalar_load(count)
        for i in nl.dynamic_range(0, trips, directives=[nki.compiler.auto_pipeline(3)]):
            nl.store(out[i], nl.negative(nl.load(x[5])))

    specs = nki.TensorSpec((6, 4, 8), np.float32), nki.TensorSpec((1, 1), np.int32)
    program = kernel.trace(*specs, specs[0]).lower(passes)
    assert "nki.family ring" in str(program)
    assert not program.check().errors
