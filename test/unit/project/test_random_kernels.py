"""A short run of the checks that `make fuzz` makes on thousands of random kernels."""

from collections import Counter

import pytest

from nki_dialect.ops.vector_engine import TensorTensorOp
from nki_lowering import AllocatePass
from nki_lowering.universe import PASSES as ALL_PASSES
from random_kernels import Feature, RandomKernel, random_classic_kernel, random_kernel
from random_kernels.checks import EVENTS, PASSES, TRANSFORMS, check
from random_kernels.shrink import shrink
from random_kernels.transforms import MOVEMENT

SCHEDULES = Feature.STAGES | Feature.AUTO_PIPELINE | Feature.MULTI_BUFFER | Feature.CARRIED_VALUES
PRESSURE = Feature.SBUF_PRESSURE | Feature.PSUM_PRESSURE | Feature.NESTED_LOOPS


def test_random_kernels_keep_their_meaning():
    cases = [random_kernel(seed) for seed in range(50)]
    cases += [random_kernel(seed, SCHEDULES | Feature.RUN_TIME_LOOPS) for seed in range(15)]
    cases += [random_kernel(seed, Feature.STAGES | Feature.CARRIED_VALUES) for seed in range(15)]
    cases += [random_kernel(seed, PRESSURE, size=4) for seed in range(10)]
    cases += [random_kernel(seed, Feature.SPECIAL_INSTRUCTIONS) for seed in range(5)]
    cases += [random_classic_kernel(seed, size=3) for seed in range(15)]
    events = Counter()
    for case in cases:
        outcome = check(case, export=case.seed % 4 == 0)
        events.update(outcome.events | outcome.fired)
        for failure in outcome.failures:
            pytest.fail(f"seed {case.seed}: {failure.kind}\n{failure.detail}\n{case}")
    assert set(events) >= {*EVENTS, *(name for name in PASSES if name not in TRANSFORMS)}


def test_a_seed_always_gives_the_same_kernel():
    assert random_kernel(7).source == random_kernel(7).source != random_kernel(8).source


def test_every_pass_is_checked_alone():
    """Those that legalise are checked together by the export, and inexact ones may change bits."""
    exact = (kind for kind in ALL_PASSES if getattr(kind, "EXACT", True))
    ours = {kind.name for kind in exact if ".legalize." not in kind.__module__}
    assert {*PASSES, *MOVEMENT} == ours - {"nki-verify-allocation"}


@pytest.mark.parametrize(
    "case",
    [
        random_kernel(1, Feature.UPDATED_INPUTS),
        random_kernel(1, Feature.TWO_CORES),
        random_classic_kernel(1),
    ],
    ids=["one core", "two cores", "classic"],
)
def test_a_printed_kernel_reads_back_with_its_launch(case):
    reread = RandomKernel.from_text(case.seed, str(case))
    assert str(reread.trace()) == str(case.trace())


def test_a_wrong_pass_is_caught_and_its_kernel_shrunk(monkeypatch):
    def allocate_and_drop_an_instruction(self, ctx, module):
        allocate(self, ctx, module)
        for op in [op for op in module.walk() if isinstance(op, TensorTensorOp)][:1]:
            op.parent.erase_op(op)

    def fails(case):
        return "nki-allocate: mismatch" in [
            failure.kind for failure in check(case, export=False).failures
        ]

    allocate = AllocatePass.apply
    monkeypatch.setattr(AllocatePass, "apply", allocate_and_drop_an_instruction)
    cases = (random_kernel(seed, Feature.CARRIED_VALUES, size=6) for seed in range(20))
    case = next(filter(fails, cases))
    small = shrink(case, fails)
    assert fails(small)
    assert small.source.count("nisa.") <= 4 < case.source.count("nisa.")
