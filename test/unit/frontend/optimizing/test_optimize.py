import json
import pickle
from dataclasses import dataclass
from typing import ClassVar

import neuronxcc.nki as classic
import neuronxcc.nki.language as classic_nl
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nki_dialect.enums import Space
from nki_dialect.ops import DmaCopyOp
from nki_dialect.toolkit import KernelRewriter
from nki_frontend.exporting import exporter
from nki_frontend.optimizing import judging, moves
from nki_frontend.optimizing.accuracy import Accuracy
from nki_frontend.optimizing.search import Search, is_clear_gain
from nki_lowering import MergePass, SplitMatmulPass
from nki_lowering.transforms.targeted import Plan, TargetedPass, number
from random_kernels import random_classic_kernel
from random_kernels.optimizing import FASTER, check_optimizer
from workloads import P, fetch, psum
from workloads.small_drafts import X, narrow, products, shifted

SHAPE = nki.TensorSpec(X.shape, X.dtype)


def seconds(kernel, *args):
    return kernel.trace(*args).lower().estimate().seconds


def offering(monkeypatch, *kinds):
    monkeypatch.setattr(moves, "TARGETED_TRANSFORMS", kinds)


@pytest.fixture(scope="module")
def result():
    return nki.optimize(narrow, "trn2", candidates=6)(SHAPE)


def test_the_source_is_faster_and_has_the_same_bits(result):
    assert result.before.seconds == seconds(narrow, X)
    assert result.after.seconds == seconds(result.kernel, X) < 0.7 * result.before.seconds
    assert_array_equal(nki.simulate(result.kernel)(X), nki.simulate(narrow)(X))
    assert_allclose(nki.simulate(result.kernel)(X), np.exp(X), rtol=1e-5)
    assert result.error is None
    assert "estimates" in result.report


def test_the_steps_have_their_lines_and_add_up(result):
    first = result.steps[0]
    assert (first.file, first.line) == (narrow.__wrapped__.__code__.co_filename, 16)
    assert str(first).startswith("small_drafts.py:16: merged ")
    saved = result.before.seconds - result.after.seconds
    assert sum(step.gain for step in result.steps) == pytest.approx(saved)
    assert json.loads(json.dumps(result.to_dict()))["steps"][0]["line"] == 16


def test_the_pipeline_replays_the_steps(result):
    @nki.jit
    def static(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        for i in nl.static_range(8):
            nisa.dma_copy(dst=out[:, nl.ds(i * 64, 64)], src=fetch(x[:, nl.ds(i * 64, 64)]))
        return out

    unrolled = nki.optimize(static, candidates=2)(SHAPE)
    assert unrolled.steps
    for found, trace in (result, narrow.trace(X)), (unrolled, unrolled.original):
        replayed = nki.Program.parse(str(trace)).lower(found.pipeline)
        assert replayed.lower().estimate().seconds == pytest.approx(found.after.seconds, rel=0.01)


def test_workers_give_the_same_result(result):
    again = nki.optimize(narrow, candidates=6, workers=1)(SHAPE)
    assert (again.source, again.report) == (result.source, result.report)
    assert again.candidates == result.candidates


@pytest.mark.parametrize("budget", [{"candidates": 0}, {"seconds": 0}])
def test_without_a_budget_it_only_exports(budget):
    unchanged = nki.optimize(narrow, **budget)(X)
    assert (unchanged.steps, unchanged.candidates) == ((), 0)
    assert unchanged.source == nki.export(narrow, general=False)(X).source


def test_a_kernel_with_nothing_to_gain_comes_back_unchanged():
    @nki.jit
    def copy(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out, src=x)
        return out

    unchanged = nki.optimize(copy)(X)
    assert (unchanged.steps, unchanged.speedup) == ((), 1)
    assert "unchanged" in unchanged.report


def test_a_small_gain_counts_only_if_it_makes_up_for_the_export():
    assert is_clear_gain(100, 98, par=100)
    assert is_clear_gain(100, 99.5, par=99.6)
    assert not is_clear_gain(100, 99.5, par=100)
    assert not is_clear_gain(100, 99.5, par=99.4)


def test_a_classic_kernel_comes_back_in_the_current_api():
    @classic.jit
    def doubled(x):
        out = classic_nl.ndarray(x.shape, x.dtype, buffer=classic_nl.shared_hbm)
        for i in classic_nl.sequential_range(8):
            part = classic_nl.ds(i * 64, 64)
            classic_nl.store(out[:, part], classic_nl.load(x[:, part]) * 2)
        return out

    faster = nki.optimize(doubled, "trn1", candidates=3)(X)
    assert faster.speedup > 1.2
    assert "neuronxcc" not in faster.source
    assert_array_equal(nki.simulate(faster.kernel)(X), 2 * X)


def test_both_cores_take_a_step_together():
    @nki.jit
    def halves(x):
        out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
        for i in range(8):
            part = nl.ds(nl.program_id(0) * 256 + i * 32, 32)
            nisa.dma_copy(dst=out[:, part], src=fetch(x[:, part]))
        return out

    faster = nki.optimize(halves[2], candidates=3)(X)
    assert (faster.after.cores, faster.speedup > 1.5) == (2, True)
    assert_array_equal(nki.simulate(faster.kernel)(X), X)


def test_arguments_that_share_memory_are_not_taken_to_be_apart():
    apart = nki.optimize(shifted, candidates=3)(X, X.copy())
    assert "it takes `source`, `target` to share no memory" in apart.assumptions
    assert "It takes `source`, `target` to share no memory." in apart.source
    one = X.copy()
    nki.simulate(nki.optimize(shifted, candidates=3)(one, one).kernel)(one, one)
    assert_array_equal(one, np.tile(X[:, :64], 8))


def test_the_last_comparison_overlaps_its_inputs_as_the_given_ones(monkeypatch):
    monkeypatch.setattr(exporter, "declare_aliases", lambda *_: None)
    one = X.copy()
    kept = nki.optimize(shifted, candidates=2)(one, one)
    assert "a step was taken back" in kept.report
    assert_array_equal(one, X)


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "_restart", interrupt)
    kept = nki.optimize(narrow)(X)
    assert (kept.interrupted, kept.speedup > 1.4, len(kept.compared)) == (True, True, 1)
    monkeypatch.setattr(Search, "run", interrupt)
    assert "Ctrl-C came before a step" in nki.optimize(narrow)(X).report


@dataclass(frozen=True)
class DropStoresPass(TargetedPass):
    """It is faster, and wrong."""

    name = "drop-stores"
    DONE: ClassVar = "dropped"
    at: int

    def target(self, ops):
        return ops.find(self.at, DmaCopyOp)

    def planned(self, ops):
        op = self.target(ops)
        return Plan(op, "dropped a store", lambda: KernelRewriter.before(op).erase(op))

    @classmethod
    def proposals(cls, op):
        if isinstance(op, DmaCopyOp) and op.src.type.space is Space.SBUF:
            yield cls(number(op))


def test_a_wrong_step_is_taken_back(monkeypatch):
    offering(monkeypatch, DropStoresPass)
    kept = nki.optimize(narrow)(X)
    assert kept.steps == ()
    assert "a step was taken back" in kept.report
    assert_allclose(nki.simulate(kept.kernel)(X), np.exp(X), rtol=1e-5)


def test_nans_from_random_inputs_do_not_pass_for_a_comparison():
    @nki.jit
    def log_of_product(x):
        out = nl.ndarray((P, 1), x.dtype, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out, src=nl.sum(nl.log(fetch(x)), axis=1, keepdims=True))
        return out

    compared = nki.optimize(log_of_product, candidates=0)(SHAPE).compared
    assert [(one.inputs, one.elements) for one in compared] == [
        ("random", 0),
        ("random positive", P),
    ]


def test_a_transform_that_crashes_costs_only_its_candidates(monkeypatch):
    offering(monkeypatch, DropStoresPass, MergePass)
    monkeypatch.setattr(DropStoresPass, "planned", lambda *_: 1 / 0)
    faster = nki.optimize(narrow, candidates=2)(X)
    assert faster.steps
    assert "drop-stores: ZeroDivisionError" in faster.report


def test_a_gain_that_a_variant_of_the_model_turns_round_is_not_taken(monkeypatch):
    def inverted(lowered, facts):
        return (1 / nki.Program(lowered).estimate().seconds,)

    monkeypatch.setattr(judging, "doubtful_seconds", inverted)
    assert nki.optimize(narrow, candidates=3)(X).steps == ()


def test_a_tolerance_allows_inexact_steps_and_the_error_is_measured():
    a, b = (np.random.default_rng(n).standard_normal((P, 2048), np.float32) for n in (1, 2))
    want = a.reshape(P, 16, P).sum(1, np.float64).T @ b.reshape(P, 4, 512).sum(1, np.float64)
    loose = nki.optimize(products, l2=1e-4, candidates=4)(a, b)
    error = np.linalg.norm(nki.simulate(loose.kernel)(a, b) - want) / np.linalg.norm(want)
    assert not all(step.is_exact for step in loose.steps)
    assert loose.error == pytest.approx(error, rel=0.2)
    assert "on the given inputs" in loose.report
    for text in loose.report, loose.source.split("import")[0]:
        assert "NaN for an operand that is infinite" in " ".join(text.split())
    for l2 in None, error / 10:
        strict = nki.optimize(products, l2=l2, candidates=4)(a, b)
        assert strict.error is None
        assert all(step.is_exact for step in strict.steps)


@pytest.mark.parametrize("fill", [0, 1])
def test_arrays_on_which_nothing_rounds_do_not_decide_the_error(fill):
    @nki.jit
    def affine(a, b, bias):
        out = nl.ndarray(bias.shape, a.dtype, buffer=nl.shared_hbm)
        total = psum(bias.shape)
        nisa.nc_matmul(total, fetch(a), fetch(b))
        nisa.dma_copy(dst=out, src=nl.add(total, fetch(bias)))
        return out

    arrays = np.full((P, P), fill, np.float32), np.full(X.shape, fill, np.float32), X
    traced = affine.trace(*arrays).lower("nki-assign-ids")
    step = next(step for step in SplitMatmulPass.plans(traced.module) if step.halves == "bfloat16")
    error = Accuracy(traced, arrays, 1e-9).error_of(traced.lower(str(step)))
    assert 2**-22 < error.l2 < 2**-16
    assert "random" in error.inputs


@pytest.mark.parametrize(
    "options", [{"l2": -1}, {"candidates": 1.5}, {"seconds": "1"}, {"workers": -1}], ids=str
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(nki.KernelError, match=f"optimize: `{next(iter(options))}` must be"):
        nki.optimize(narrow, **options)


def test_random_kernels_keep_their_bits_and_their_findings():
    outcomes = [check_optimizer(random_classic_kernel(seed, size=2)) for seed in range(3)]
    assert [failure.detail for outcome in outcomes for failure in outcome.failures] == []
    assert any(FASTER in outcome.events for outcome in outcomes)


def test_only_an_explanation_or_a_report_searches(optimizers_advice, monkeypatch, tmp_path):
    lowered = narrow.trace(X).lower()
    with monkeypatch.context() as patch:
        patch.delattr(Search, "run")
        estimate = lowered.estimate()
        assert "optimizer" not in estimate.to_dict()
        assert "nki.optimize" not in pickle.loads(pickle.dumps(estimate)).explain()
    assert "nki.optimize would do first:\n  small_drafts.py:16: merged" in estimate.explain()
    lowered.report(tmp_path / "page.html")
    assert "The optimiser merged" in (tmp_path / "page.html").read_text(encoding="utf-8")
