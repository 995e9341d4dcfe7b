"""Skipping iterations changes the estimate little, and the work a great deal."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from helpers import hbm, pinned
from long_kernels import long_kernel, repeated_random_kernel
from nki_dialect.verification import kernels
from nki_interpreter.timing import RunTimeFacts, estimate
from nki_interpreter.timing.channel import Channel
from nki_interpreter.timing.core import Core, run_together
from nki_interpreter.timing.plan import make_plan
from nki_interpreter.timing.spans import ByteSpan, SpanIndex
from workloads import ALL_WORKLOADS

MOVE, LATENCY = 128 * (2048 + 256) * 4096 / (4096 + 256) / 368, 590 + 1300
FILL, EXP = 682 / 0.96, 846 / 1.2
TILE, SLICE = "!nki.tensor<128x512xf32, sbuf>", "!nki.tensor<128x512xf32, shared_hbm>"
MILLION = 10**6


def program(body):
    tensor = f"!nki.tensor<{128 * MILLION}x512xf32, shared_hbm>"
    return nki.Program.parse(f"""
        builtin.module attributes {{nki.target = "trn2"}} {{
          func.func @kernel(%x: {tensor}) {{
            %a = nki.alloc pinned [0, 0] : {TILE}
            %b = nki.alloc pinned [0, 2048] : {TILE}
            {body}
            func.return
        }}}}""")


def loop(index, trips, *body):
    return "\n".join([f"nki.for sequential %{index} = 0 to {trips} {{", *body, "}"])


def rows(name, index):
    return f"%{name} = nki.ap %x[({index}) * 65536] [[512, 128], [1, 512]] : {SLICE}"


def check(body, nanoseconds, *, within=1e-5, effort=2000):
    """The time is as worked by hand, though few iterations were played."""
    (function,) = kernels(program(body).module)
    plan = make_plan(function, RunTimeFacts())
    core = Core(plan, extrapolate=True)
    core.run(plan.programs[0])
    assert core.finish / 1000 == pytest.approx(nanoseconds, rel=within)
    assert core.effort < effort
    return core.counts


FILL_A, EXP_B = "nki.memset(dst = %a, value = 1.0)", "nki.activation(dst = %b, op = exp, data = %b)"


def test_a_million_iterations_on_engines_that_drift_apart():
    assert check(loop("i", MILLION, FILL_A, EXP_B), MILLION * FILL) == [MILLION, MILLION]


def test_separate_loops_overlap():
    check(loop("i", MILLION, FILL_A) + loop("j", MILLION, EXP_B), MILLION * FILL)


def test_a_nest():
    nest = loop("i", 100, loop("j", 100, loop("k", 100, FILL_A)))
    assert check(nest, MILLION * FILL, effort=20_000) == [MILLION]


def test_a_deep_nest_of_short_loops():
    nest = loop("k0", 64, FILL_A)
    for level in range(1, 5):
        nest = loop(f"k{level}", 6, nest)
    assert check(nest, 64 * 6**4 * FILL, effort=3000) == [64 * 6**4]


@pytest.mark.parametrize(("member", "waits"), [(0, 1), (11, 12), (29, 30)])
def test_a_reader_waits_for_the_member_that_a_skipped_iteration_filled(member, waits):
    addresses = [[0, 4096 + 2048 * (7 * number % 30)] for number in range(30)]
    family = f"%all = nki.family pinned {addresses} : !nki.family<30 x {TILE}>\n"
    fill = loop("j", 64, "nki.memset(dst = %t, value = 1.0)")
    produce = loop("i", 30, "%t = nki.member %all[%i]", fill)
    consume = loop("k", 4000, "nki.activation(dst = %b, op = exp, data = %u)")
    body = f"{family}{produce} %u = nki.member %all[{member}]\n{consume}"
    check(body, waits * 64 * FILL + 4000 * EXP, within=0.002, effort=1000)


def test_a_loop_with_nothing_to_do():
    check(loop("i", 10**12), 0)


@pytest.mark.parametrize(
    "tile",
    [
        f"%t = nki.alloc pinned [0, (%i mod 5) * 2048] : {TILE}",
        f"%t = nki.alloc ring 5 assigned [0, (%i mod 5) * 2048] : {TILE}",
        f"%all = nki.family pinned [[0, 8192], [0, 0], [0, 4096], [0, 2048], [0, 6144]]"
        f" : !nki.family<{MILLION} x {TILE}> \n %t = nki.member %all[%i]",
    ],
    ids=["pins", "ring", "family"],
)
def test_rings_reach_the_bandwidth(tile):
    work = "nki.dma_copy(dst = %t, src = %in)", "nki.tensor_copy(dst = %t, src = %t)"
    check(loop("i", MILLION, tile, rows("in", "%i"), *work), MILLION * MOVE + LATENCY + FILL)


@pytest.mark.parametrize(
    ("guard", "count"),
    [("%i lt 300001", 300_001), ("%i eq 654321", 1), ("%i mod 7 eq 3, %i ge 700", 142_757)],
)
def test_guards(guard, count):
    body = loop("i", MILLION, FILL_A, f"nki.if ({guard}) {{ nki.tensor_copy(dst = %a, src = %b) }}")
    assert check(body, MILLION * FILL + count * 426 / 0.96, effort=5000) == [MILLION, count]


@pytest.mark.parametrize(
    ("inner", "count"),
    [
        (loop("j", "%i + 1", FILL_A), 10_000 * 10_001 // 2),
        (loop("j", "10000 - %i", FILL_A), 10_000 * 10_001 // 2),
        (loop("j", "%i floordiv 4", FILL_A), 4 * 2499 * 2500 // 2),
        (loop("j", "%i - 6000", FILL_A), 3999 * 4000 // 2),
        (loop("j", 1000, f"nki.if (%j - %i lt 0) {{ {FILL_A} }}"), 999 * 1000 // 2 + 9000 * 1000),
    ],
)
def test_triangles(inner, count):
    assert check(loop("i", 10_000, inner), count * FILL, effort=150_000) == [count]


@pytest.mark.parametrize(("order", "waits"), [("%j", 1), ("9999 - %j", 10_000)])
def test_a_consumer_follows_the_skipped_iterations_of_its_producer(order, waits):
    """The producer is the faster, so only the consumer's first load waits."""
    produce = loop("i", 10_000, rows("out", "%i"), FILL_A, "nki.dma_copy(dst = %out, src = %a)")
    slow = ["nki.activation(dst = %b, op = exp, data = %b)"] * 20
    consume = loop("j", 10_000, rows("in", order), "nki.dma_copy(dst = %b, src = %in)", *slow)
    produced = waits * (FILL + MOVE + LATENCY)
    check(
        produce + consume, produced + 10_000 * (MOVE + LATENCY + 20 * EXP), within=0.01, effort=9000
    )


def test_one_late_slice_holds_up_the_middle_of_a_loop():
    late = loop("i", MILLION, FILL_A) + rows("out", 5000) + "nki.dma_copy(dst = %out, src = %a)"
    consume = loop("j", 10_000, rows("in", "%j"), "nki.dma_copy(dst = %b, src = %in)")
    check(late + consume, MILLION * FILL + 5001 * (MOVE + LATENCY))


def error_of_skipping(lowered, facts):
    (function,) = kernels(lowered.module)
    quick, full = (estimate(function, facts, extrapolate=flag) for flag in (True, False))
    assert quick.busy == full.busy
    assert quick.seconds >= max(quick.busy.values())
    return abs(quick.seconds - full.seconds) / (full.seconds or 1)


@pytest.mark.parametrize("name", ALL_WORKLOADS)
def test_workloads_agree_with_playing_every_iteration(name):
    work = ALL_WORKLOADS[name]
    lowered = work.kernel.trace(*work.inputs(2048, 0)).lower()
    assert error_of_skipping(lowered, RunTimeFacts()) < 0.01


@pytest.mark.parametrize("seed", range(16))
def test_random_kernels_agree_with_playing_every_iteration(seed):
    packed = repeated_random_kernel(seed, 24, "nki-transform,nki-backend{spread=false}")
    assert error_of_skipping(packed, RunTimeFacts(trips=3)) < 0.01


def test_a_folded_kernel_takes_as_long_as_its_unrolled_twin():
    def kernel(x, loop):
        out = hbm(x.shape)
        for i in loop(6):
            tiles = [pinned((128, 64), 1024 + 256 * slot) for slot in range(3)]
            for j in loop(30 + 10 * i):
                nisa.dma_copy(dst=tiles[j % 3], src=(out if i else x)[:, nl.ds(j * 64, 64)])
                result = pinned((128, 64), 256 * (j % 2))
                nisa.activation(dst=result, op=nl.exp, data=tiles[j % 3])
                if j >= i:
                    nisa.dma_copy(dst=out[:, nl.ds(j * 64, 64)], src=result)
        return out

    x = nki.TensorSpec((128, 64 * 80), nl.float32)
    folded, unrolled = (nki.jit(kernel).trace(x, r) for r in (nl.affine_range, nl.static_range))
    assert "nki.for" in str(folded)
    assert not any(op.name == "nki.for" for op in unrolled.module.walk())
    assert folded.estimate().busy == unrolled.estimate().busy
    assert folded.estimate().seconds == pytest.approx(unrolled.estimate().seconds, rel=0.01)


@pytest.mark.parametrize("halves", [1, 2])
def test_cores_that_meet_in_a_loop(halves):
    """With two halves, the second core's loops end where the first one's does not."""

    def kernel(x):
        core, here, there = nl.program_id(0), pinned((128, 64), 0), pinned((128, 64), 256)
        for _ in nl.static_range(halves if core else 1):
            for _ in range(200 // halves if core else 200):
                nisa.dma_copy(dst=here, src=x)
                for _ in range(1 + 3 * core):
                    nisa.activation(dst=here, op=nl.exp, data=here)
                nisa.sendrecv(here, there, 1 - core, 1 - core, pipe_id=0)

    lowered = nki.jit(kernel)[2].trace(nki.TensorSpec((128, 64), nl.float32)).lower()
    assert error_of_skipping(lowered, RunTimeFacts()) < 0.001
    plan = make_plan(*kernels(lowered.module), RunTimeFacts())
    cores = [Core(plan, extrapolate=True) for _ in plan.programs]
    run_together(cores, plan.programs)
    assert len(cores[0].log) < cores[0].counts[0] * 2


def test_long_kernels_agree_with_playing_every_iteration():
    """Unrelated loops that compete for bandwidth are the hard case, and some seeds have them."""
    errors = sorted(error_of_skipping(long_kernel(seed), RunTimeFacts()) for seed in range(20))
    assert errors[-3] < 0.01
    assert errors[-1] < 0.1


def test_a_loop_whose_descriptors_fill_gaps_that_earlier_loops_left():
    assert error_of_skipping(long_kernel(58), RunTimeFacts()) < 0.01


def test_the_channel_fills_gaps_in_order():
    channel = Channel()
    assert [channel.claim(100, 50), channel.claim(20, 30), channel.claim(0, 80)] == [150, 50, 160]
    assert channel.spread(200, 400, 100) == 400
    assert channel.claim(200, 25) == 250  # at half the rate
    assert channel.spread(250, 400, 100) == 425


def test_the_index_finds_exactly_the_spans_that_share_a_byte():
    chance, index, known = np.random.default_rng(0), SpanIndex(64), []
    for number in range(300):
        strides = 1, int(chance.choice([-8, 4, 8, 24])), int(chance.choice([64, 128, 100]))
        dimensions = tuple((stride, int(chance.integers(1, 5))) for stride in strides)
        span = ByteSpan(int(chance.integers(32, 3000)), dimensions)
        covered = {span.start}
        for stride, size in dimensions:
            covered = {byte + stride * step for byte in covered for step in range(size)}
        assert sorted(index.overlapping(span)) == [n for n, b in enumerate(known) if b & covered]
        index.add(span, number)
        known.append(covered)
