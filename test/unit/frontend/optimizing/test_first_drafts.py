"""Drafts that need several transforms in a row. Small integers make every sum exact."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
from numpy.testing import assert_array_equal

from nki_frontend.optimizing.moves import PREPARATION, transforms
from nki_frontend.optimizing.nodes import Node
from nki_frontend.optimizing.offers import Offers
from workloads import P, fetch, psum, sbuf


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


@nki.jit(platform_target="trn2")
def summed_in_hbm(a_t, b):
    out = nl.ndarray((P, b.shape[1]), nl.float32, buffer=nl.shared_hbm)
    for n in range(0, b.shape[1], P):
        nisa.dma_copy(dst=out[:, nl.ds(n, P)], src=nl.zeros((P, P), nl.float32))
    for k in range(0, b.shape[0], P):
        for n in range(0, b.shape[1], P):
            product, part = psum((P, P)), out[:, nl.ds(n, P)]
            nisa.nc_matmul(product, fetch(a_t[k : k + P, :]), fetch(b[k : k + P, n : n + P]))
            nisa.dma_copy(dst=part, src=nl.add(fetch(part), product))
    return out


def test_a_sum_through_hbm_is_stored_once():
    a_t, b = integers(0, 4 * P, P), integers(1, 4 * P, 2 * P)
    result = nki.optimize(summed_in_hbm, candidates=4)(a_t, b)
    assert_array_equal(out := nki.simulate(result.kernel)(a_t, b), a_t.T @ b)
    assert result.after.hbm_write_bytes == out.nbytes


@nki.jit(platform_target="trn2")
def running_sum(x):
    out, total = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm), nl.zeros((P, 1), x.dtype)
    for j in range(x.shape[1]):
        nisa.tensor_tensor(dst=total, data1=total, data2=fetch(x[:, j : j + 1]), op=nl.add)
        nisa.dma_copy(dst=out[:, j : j + 1], src=total)
    return out


def test_a_running_sum_becomes_a_scan():
    result = nki.optimize(running_sum, candidates=6)(x := integers(0, P, 64))
    assert_array_equal(nki.simulate(result.kernel)(x), x.cumsum(1))
    assert "tensor_tensor_scan" in result.source


@nki.jit(platform_target="trn1")
def with_a_panel(a_t, b):
    out = nl.ndarray((a_t.shape[0], P, b.shape[1]), nl.float32, buffer=nl.shared_hbm)
    panel = [fetch(b[k : k + P, :]) for k in range(0, b.shape[0], P)]
    for m in range(a_t.shape[0]):
        left = fetch(a_t[m])
        for n in range(0, b.shape[1], 512):
            total, done = psum((P, 512)), sbuf((P, 512))
            for k, right in enumerate(panel):
                nisa.nc_matmul(total, left[:, nl.ds(k * P, P)], right[:, n : n + 512])
            nisa.tensor_copy(dst=done, src=total)
            nisa.dma_copy(dst=out[m, :, n : n + 512], src=done)
    return out


def test_room_is_made_for_halves_that_would_not_fit():
    shapes = (nki.TensorSpec(shape, nl.float32) for shape in [(32, P, 8 * P), (8 * P, 4096)])
    node = Node(with_a_panel.trace(*shapes).lower(PREPARATION).module.clone())
    offers = Offers(transforms(exact=False), lambda: None)
    splits = offers.inexact(node)
    pair = max(offers.with_room(node, splits), key=lambda offer: offer.relief)
    (alone,) = (offer for offer in splits if offer.move == pair.move[1:])
    assert [change.kind.name for change in pair.move] == ["nki-stream", "nki-split-matmul"]
    assert pair.node.fullness < 1 < alone.node.fullness
