"""What is skipped, what is not, and that nothing shows the difference."""

import functools
import random
import sys
from dataclasses import dataclass
from enum import Enum

import neuronxcc.nki as classic
import neuronxcc.nki.isa as cisa
import neuronxcc.nki.language as cl
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from nki_dialect.tracer.recording.recorder import Recorder
from nki_dialect.tracer.skipping.attempt import without_skipping
from nki_frontend.checking.check import launch_findings
from nki_frontend.nkilib.tiled_range import TiledRange
from random_kernels.long_loops import random_long_loops
from random_kernels.skipping import ABANDONED, CUT_SHORT, SKIPPED, check_skipping

LOG = []
TABLE = [5, 1, 4, 2, 0, 3] * 4


@dataclass
class Tiling:
    width: int

    @property
    def twice(self):
        return 2 * self.width


class Side(Enum):
    LEFT = 1

    def width(self):
        return 2 * self.value


TILING = Tiling(2)


def spec(trips):
    return nki.TensorSpec((8, 4 * trips), np.float32)


def copy(out, x, at, size=4):
    nl.store(out[:, at : at + size], nl.load(x[:, at : at + size]))


def plain(out, x, trips):
    for at in range(0, 4 * trips, TILING.twice):
        copy(out, x, at)


def ragged(out, x, trips):
    for i in nl.affine_range(trips):
        copy(out, x, 4 * i, min(4, 4 * trips - 1 - 4 * i))


def odd_one(out, x, trips):
    for i in range(trips):
        if i == 7:
            continue
        copy(out, x, 4 * i)


def tiled(out, x, trips):
    for tile in TiledRange(4 * trips - 1, 4):
        copy(out, x, tile.start_offset, tile.size)


def moving_bounds(out, x, trips):
    for start in range(0, 4 * trips, 8):
        for at in nl.affine_range(start, start + 8, 2):
            copy(out, x, at, 2)


def last_values(out, x, trips):
    for i in range(trips):
        tile = nl.load(x[:, nl.ds(4 * i, 4)])
        nl.store(out[:, nl.ds(4 * i, 4)], tile)
    nl.store(out[:, nl.ds(i, 4)], tile)


def lists_of_tiles(out, x, trips):
    for i in range(trips // 2):
        tiles = [nl.load(x[:, nl.ds(8 * i + 4 * n, 4)]) for n in range(2)]
        for n in range(2):
            nl.store(out[:, nl.ds(8 * i + 4 * n, 4)], tiles[1 - n])


def accumulating(out, x, trips):
    total = nl.ndarray((4, 4), nl.float32, nl.psum)
    for i in range(trips // 4):
        for k in nl.sequential_range(4):
            tile = nl.load(x[:, nl.ds(16 * i + 4 * k, 4)])
            nisa.nc_matmul(total, tile, tile, accumulate=i > 0 or k > 0)
    nl.store(out[0:4, 0:4], nl.copy(total))


@nki.jit
def helper_with_objects(out, x, trips):
    for i in range(trips):
        tiling = Tiling(Side.LEFT.width())
        tiling.width *= 2
        copy(out, x, i * tiling.width)


def kernel_of(body):
    @nki.jit
    def kernel(x):
        out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        body(out, x, x.shape[1] // 4)
        return out

    return kernel


@classic.jit
def blocked(x):
    """The second nest takes the blocks of the first in another order, under a mask."""
    trips = x.shape[1] // 4
    out = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm)
    tiles = cl.ndarray((trips // 4, 4, cl.par_dim(8), 4), x.dtype)
    sums = cl.zeros((4, cl.par_dim(4), 4), np.float32, buffer=cl.psum)
    p, f = cl.arange(8)[:, None], cl.arange(4)[None, :]
    for i in cl.affine_range(trips // 4):
        for j in cl.affine_range(4):
            tiles[i, j] = cl.load(x[p, 16 * i + 4 * j + f])
    for j in cl.affine_range(4):
        for i in cl.affine_range(trips // 4):
            sums[j] += cisa.nc_matmul(tiles[i, j], tiles[i, j])
            at = 16 * i + 4 * j + f
            cl.store(out[p, at], tiles[i, j], mask=at < x.shape[1] - 1)
    return out


@pytest.fixture
def records(monkeypatch):
    """One item for each instruction that Python has executed."""
    made, add = [], Recorder.add
    monkeypatch.setattr(Recorder, "add", lambda self, one: (made.append(None), add(self, one))[1])
    return made


REGULAR = plain, ragged, odd_one, tiled, moving_bounds, last_values, lists_of_tiles, accumulating
KERNELS = {body.__name__: kernel_of(body) for body in (*REGULAR, helper_with_objects)}
KERNELS["blocked"] = blocked


@pytest.mark.parametrize("name", KERNELS)
def test_a_regular_loop_costs_the_same_however_long_it_is(name, records):
    kernel = KERNELS[name]
    text, short = str(kernel.trace(spec(24))), len(records)
    kernel.trace(spec(24_000))
    assert len(records) == 2 * short
    with without_skipping():
        assert str(kernel.trace(spec(24))) == text
    assert len(records) > 3 * short


def test_a_check_of_a_classic_kernel_skips_too(records):
    launch_findings([blocked._launch((spec(24_000),), {})], runs=False)
    assert len(records) < 100


def test_iterations_that_write_one_place_are_still_found():
    @classic.jit
    def overlapping(x):
        out = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm)
        for i in cl.affine_range(8):
            for j in cl.affine_range(4):
                cl.store(out[:, cl.ds(12 * i + 4 * j, 4)], cl.load(x[:, 0:4]))
        return out

    messages = [finding.message for finding in nki.check(overlapping)(spec(25))]
    assert any("write the same elements of `out`" in message for message in messages)


def counting(out, x, trips):
    at = 0
    for _ in range(trips):
        copy(out, x, at)
        at += 8 if at < 40 else 0


def in_an_object(out, x, trips):
    tiling = Tiling(0)
    for _ in range(trips):
        copy(out, x, tiling.twice)
        tiling.width = min(tiling.width + 2, 6)


def by_table(out, x, trips):
    for i in range(trips // 2):
        copy(out, x, 4 * TABLE[i])


def by_squares(out, x, trips):
    for i in range(9):
        copy(out, x, i * i, 1)


def by_text(out, x, trips):
    for i in nl.affine_range(trips):
        copy(out, x, len(f"{i}") * 8)


def by_iterator(out, x, trips):
    places = iter([0, 8, 4, 40])
    for _ in range(4):
        copy(out, x, next(places))


def until(out, x, trips):
    for i in range(trips):
        if i % 7 == 6:
            break
        copy(out, x, 4 * i)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("body", "columns"),
    [
        (counting, [at + n for at in range(0, 41, 8) for n in range(4)]),
        (in_an_object, range(16)),
        (by_table, range(24)),
        (by_squares, [i * i for i in range(9)]),
        (by_text, [*range(8, 12), *range(16, 20)]),
        (by_iterator, [*range(12), *range(40, 44)]),
        (until, range(24)),
        (odd_one, [*range(28), *range(32, 96)]),
    ],
)
def test_odd_iterations_do_what_python_would(body, columns):
    out = nki.simulate(kernel_of(body))(np.ones((8, 96), np.float32))
    assert np.flatnonzero(out[0] == 1).tolist() == list(columns)


def test_effects_happen_once_for_each_iteration(capsys):
    def logging(out, x, trips):
        plain(out, x, trips)
        for i in range(trips):
            LOG.append(i)

    def printing(out, x, trips):
        for i in range(trips):
            copy(out, x, 4 * i)
            if i >= 22:
                print(i)

    def drawing(out, x, trips):
        for _ in range(trips):
            random.random()

    def marking(out, x, trips):
        for i in range(trips):
            logging.latest = Tiling.latest = i

    LOG.clear()
    random.seed(1)
    for body in (logging, printing, drawing, marking):
        kernel_of(body).trace(spec(24))
    twin = random.Random(1)
    assert random.random() == [twin.random() for _ in range(25)][-1]
    assert (capsys.readouterr().out, LOG) == ("22\n23\n", list(range(24)))
    assert logging.latest == Tiling.latest == 23


def test_the_sandbox_shows_what_is_outside_as_it_is():
    def marked(out, x, trips):
        copy(out, x, 0, getattr(marked, "width", 1))

    def growing(out, x, trips):
        list.append(table, 1)

    def joining(out, x, trips):
        same = sizes
        same |= {7}

    marked.width, table, sizes = 3, [], set()
    assert "8x3xf32" in str(kernel_of(marked).trace(spec(2)))
    kernel_of(growing).trace(spec(2))
    kernel_of(joining).trace(spec(2))
    assert (table, sizes) == ([1], {7})


def test_a_wrapper_of_the_api_is_the_kernels_own_code():
    @functools.wraps(nl.load)
    def load(view):
        calls.append(None)
        return nl.load(view)

    def loading(out, x, trips):
        for i in range(trips):
            nl.store(out[:, nl.ds(4 * i, 4)], load(x[:, nl.ds(4 * i, 4)]))

    calls = []
    kernel_of(loading).trace(spec(24))
    assert len(calls) == 24


def test_a_late_fault_keeps_its_iteration():
    def too_far(out, x, trips):
        for i in nl.affine_range(trips + 5):
            copy(out, x, 4 * i)

    finding, *_ = nki.check(kernel_of(too_far))(spec(24))
    assert (finding.code, finding.iteration[0].number) == ("out-of-bounds", 24)


def test_a_debugger_sees_every_iteration():
    calls, before = [], sys.gettrace()
    sys.settrace(lambda frame, *_: calls.append(None) if frame.f_code is copy.__code__ else None)
    try:
        KERNELS["plain"].trace(spec(24))
    finally:
        sys.settrace(before)
    assert len(calls) == 24


def test_skipped_instructions_count_towards_the_limit():
    with pytest.raises(nki.KernelError, match="the trace is too long"):
        KERNELS["plain"].trace(spec(10**7))


def test_long_loops_with_hostile_bodies():
    outcomes = [check_skipping(random_long_loops(seed, size=2)) for seed in range(12)]
    assert not [(outcome.seed, outcome.failures) for outcome in outcomes if outcome.failures]
    assert set().union(*(outcome.events for outcome in outcomes)) == {SKIPPED, CUT_SHORT, ABANDONED}
