"""What the arrays of the example may and may not decide."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from workloads import fetch, sbuf


@pytest.mark.parametrize("rewrite", [nki.export, nki.optimize])
def test_a_fault_that_only_data_shows_in_the_original_is_not_blamed_on_the_export(rewrite):
    @nki.jit(platform_target="trn2")
    def kernel(x, indices):
        out, tile = nl.ndarray((4, 4), x.dtype, buffer=nl.shared_hbm), sbuf((4, 4))
        start, (rows, _) = nisa.scalar_load(indices[0:1, 0:1]), nl.mgrid[0:4, 0:4]
        nisa.dma_copy(dst=tile, src=x[:, nl.ds(start, 4)], mask=[rows != 1])
        nisa.dma_copy(dst=out, src=tile)
        return out

    result = rewrite(kernel)(nki.TensorSpec((4, 16), nl.float32), nki.TensorSpec((1, 1), nl.int32))
    assert [finding.code for finding in result.findings] == ["uninitialized-read"]


@pytest.mark.parametrize("rewrite", [nki.export, nki.optimize])
def test_the_values_of_the_example_do_not_reach_the_source(rewrite):
    @nki.jit(platform_target="trn2")
    def kernel(x, uses_values):
        print(tile := fetch(x))
        scale = float(np.max(tile)) if uses_values else 2.0
        nisa.dma_copy(dst=x, src=nl.multiply(tile, scale))

    x = np.ones((4, 4), np.float32)
    assert "2.0" in rewrite(kernel)(x, False).source
    with pytest.raises(TypeError, match="test_example_data"):
        rewrite(kernel)(x, True)
