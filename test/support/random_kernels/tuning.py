"""Checks of what the tuned path does only to large programs, on kernels that are small."""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import nki

from nki_interpreter.native import jit, product
from nki_interpreter.tuned import batch, gemm
from random_kernels.generator import RandomKernel
from random_kernels.trial import Outcome, Trial, results


@contextmanager
def as_if_large(large_product: int = 1, least_reuse: int = 1, pairs: bool = True) -> Iterator[None]:
    """Every step is compiled, and small matmuls are treated as large ones are."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, {jit.COMPILE_VARIABLE: "always"}))
        host = jit.host()._replace(multiplies_pairs=pairs and jit.host().multiplies_pairs)
        for module, values in (
            (gemm, {"LARGE_PRODUCT": large_product, "_LEAST_REUSE": least_reuse}),
            (batch, {"LARGE_PRODUCT": large_product, "_TERMS_PER_ELEMENT": 0}),
            (product, {"host": lambda: host, "_DEPTH": 6, "_HEIGHT": 16, "_WIDTH": 32}),
        ):
            stack.enter_context(mock.patch.multiple(module, **values))
        yield


def compiled_agrees(trial: Trial, traced: nki.Program) -> None:
    pick = random.Random(trial.case.seed).choice
    settings = pick((1, 1, 20_000, gemm.LARGE_PRODUCT)), pick((1, 1, 16)), pick((True, False))
    with trial.step("compiled path"), as_if_large(*settings):
        trial.gives_the_same(traced._clone(), reference=False)


def check_tuning(case: RandomKernel) -> Outcome:
    """Only the tuned path, as it is and as if the kernel were large."""
    trial = Trial(case)
    with trial.step("tuned path"):
        trial.want = results(traced := case.trace(), case, reference=True)
        trial.gives_the_same(traced, reference=False)
        compiled_agrees(trial, traced)
    return trial.outcome
