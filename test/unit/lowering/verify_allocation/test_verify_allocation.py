"""`nki-verify-allocation` against the interpreter and against brute force."""

import itertools
import random
from collections import Counter

import nki
import nki.isa as nisa
import nki.language as nl
import pytest

from helpers import ramp, reads_garbage, sbuf
from nki_dialect.ops.memory import Placement
from random_kernels import ALL_FEATURES, Feature, random_kernel
from random_kernels.features import LOOPS_ON_DATA
from random_kernels.mutants import mutant
from random_kernels.trial import results, same_bits

TILE = "!nki.tensor<4x8xf32, sbuf>"


def is_accepted(program):
    try:
        program.lower("nki-verify-allocation")
    except nki.KernelError as error:
        (finding,) = error.findings
        if finding.code != "clobbered-tile":
            raise
        return False
    return True


@reads_garbage
def test_every_mutant_that_changes_the_result_is_rejected():
    # A clobbered trip count could keep the interpreter busy for hours.
    features = ALL_FEATURES & ~LOOPS_ON_DATA & ~Feature.SBUF_PRESSURE
    verdicts = Counter()
    for seed in range(30):
        case, chance = random_kernel(seed, features), random.Random(seed)
        placed = case.trace().lower("nki-allocate")
        want = results(placed, case, reference=True)
        for module in filter(None, (mutant(placed, chance) for _ in range(4))):
            program = nki.Program(module)
            try:
                changed = not all(map(same_bits, results(program, case, reference=True), want))
            except IndexError:
                changed = True
            accepted = is_accepted(program)
            assert not (changed and accepted), f"seed {seed}:\n{program}"
            verdicts[changed, accepted] += 1
    assert verdicts[True, False] >= 40
    assert verdicts[False, True] >= 10


def ring_program(slots, lags, trips):
    """Iteration `i` uses member `i - lag` for each lag in turn: 0 writes, and the others read."""
    addresses = [[0, 32 * slot] for slot in range(slots)]
    uses = "".join(
        f"""
        nki.if (%i ge {lag}) {{
          %member = nki.member %ring[%i - {lag}]
          nki.dma_copy({"dst = %x, src = %member" if lag else "dst = %member, src = %x"})
        }}"""
        for lag in lags
    )
    return nki.Program.parse(f"""
    func.func @ring(%x: !nki.tensor<4x8xf32, shared_hbm>, %y: !nki.tensor<1x1xi32, shared_hbm>) {{
      %scalar = nki.scalar_load(src = %y)
      %n = arith.index_cast %scalar : i32 to index
      %ring = nki.family assigned {addresses} : !nki.family<{2**31 if trips != 12 else 12} x {TILE}>
      nki.for dynamic %i = 0 to {trips} {{ {uses} }}
      func.return
    }}""")


def keeps_its_members(slots, lags):
    holder = {}
    for i, lag in itertools.product(range(12), lags):
        if not lag:
            holder[i % slots] = i
        elif i >= lag and holder[(i - lag) % slots] != i - lag:
            return False
    return True


@pytest.mark.parametrize("trips", [12, 10**9, "%n"])
def test_a_ring_passes_exactly_when_it_has_enough_slots(trips):
    orders = [*itertools.permutations((0, 1, 3)), (0, 2), (2, 0), (0,)]
    for slots, lags in itertools.product(range(1, 5), orders):
        want = keeps_its_members(slots, lags)
        assert is_accepted(ring_program(slots, lags, trips)) == want, (slots, lags)


def test_the_error_points_to_the_kernels_lines():
    def kernel(x):
        kept = sbuf(x.shape, x.dtype)
        intruder = sbuf(x.shape, x.dtype)
        nisa.dma_copy(dst=kept, src=x)
        nisa.memset(dst=intruder, value=1.0)
        nisa.tensor_tensor(dst=intruder, data1=kept, data2=intruder, op=nl.add)

    program = nki.jit(kernel).trace(ramp(4, 8))
    for op in program.module.walk():
        if op.name == "nki.alloc":
            op.place(Placement.ASSIGNED, [(0, 0)])
    with pytest.raises(nki.KernelError, match=r"`data1` of nki\.tensor_tensor reads") as caught:
        program.lower("nki-verify-allocation")
    (finding,) = caught.value.findings
    first = kernel.__code__.co_firstlineno
    assert (finding.file, finding.line) == (__file__, first + 5)
    assert (finding.notes[0].file, finding.notes[0].line) == (__file__, first + 4)
    assert "nki.memset writes" in finding.notes[0].message


@pytest.mark.parametrize("placement", ["pinned", "assigned"])
@pytest.mark.parametrize(("byte", "is_apart"), [(8, False), (32, True)])
def test_one_result_of_an_instruction_may_not_lie_on_the_other(placement, byte, is_apart):
    text = f"""
    builtin.module attributes {{nki.target = "trn2"}} {{
      func.func @kernel(%x: !nki.tensor<4x8xf32, shared_hbm>) {{
        %data = nki.alloc assigned [0, 64] : {TILE}
        %dst = nki.alloc {placement} [0, 0] : {TILE}
        %sums = nki.alloc assigned [0, {byte}] : !nki.tensor<4x1xf32, sbuf>
        nki.dma_copy(dst = %data, src = %x)
        nki.activation(dst = %dst, op = copy, data = %data, reduce_op = add, reduce_res = %sums,
                       reduce_cmd = reset_reduce)
        nki.dma_copy(dst = %x, src = %dst)
        func.return
      }}
    }}"""
    assert is_accepted(nki.Program.parse(text)) == is_apart
