"""`nki-reorder`: an engine fills its waits with later instructions."""

import nki
import nki.compiler as ncc
import nki.isa as nisa
import nki.language as nl
import pytest

from helpers import pinned, ramp


@pytest.mark.parametrize(
    ("passes", "ordered", "fills"),
    [("nki-allocate", False, 2), ("nki-reorder", True, 2), ("nki-reorder", False, 1)],
)
def test_an_engine_works_ahead_while_it_waits(passes, ordered, fills):
    def body(x):
        nisa.dma_copy(dst=pinned(x.shape, 0), src=x)
        nisa.memset(dst=pinned(x.shape, 0), value=1.0)
        nisa.memset(dst=pinned(x.shape, 8192), value=1.0)

    def kernel(x):
        if not ordered:
            return body(x)
        with ncc.no_reorder():
            return body(x)

    estimate = nki.jit(kernel).trace(ramp(128, 2048)).lower(passes).estimate()
    nanoseconds = 128 * 8192 / 368 + 590 + 1300 + (fills * 2108 + 110) / 0.96
    assert estimate.seconds == pytest.approx(nanoseconds * 1e-9, rel=1e-5)


def test_a_gap_that_is_a_little_too_short_is_filled_in_later_iterations():
    """The vector engine waits 473 ns for the scalar engine, and its instructions take 511 ns."""

    def kernel():
        for i in range(2000):
            first, second = (pinned((128, 512), 2048 * (i % 4) + base) for base in (0, 8192))
            nisa.memset(dst=first, value=1.0)
            nisa.activation(dst=second, op=nl.exp, data=first)
            nisa.tensor_copy(dst=first, src=second)

    estimate = nki.jit(kernel, platform_target="trn1").trace().lower("nki-reorder").estimate()
    assert estimate.seconds == pytest.approx(2000 * 2 * 572 / 1.12e9, rel=0.01)
