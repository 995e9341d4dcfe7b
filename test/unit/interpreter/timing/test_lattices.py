"""The bytes that a job needs are counted on the loops, however long those are."""

import nki
import pytest

TILE, SLICE = "!nki.tensor<128x8xf32, sbuf>", "!nki.tensor<128x8xf32, shared_hbm>"


def needed_tiles(*nests):
    lines = []
    for n, (trips, index) in enumerate(nests):
        view = f"%v{n} = nki.ap %x[({index}) * 1024] [[8, 128], [1, 8]] : {SLICE}"
        lines += [f"nki.for sequential %i = 0 to {trips} {{ nki.for sequential %j = 0 to 3 {{"]
        lines += [view, f"nki.dma_copy(dst = %a, src = %v{n})", "}}"]
    header = f"""builtin.module attributes {{nki.target = "trn2"}} {{
        func.func @kernel(%x: !nki.tensor<{2**31}x8xf32, shared_hbm>) {{
        %a = nki.alloc pinned [0, 0] : {TILE}"""
    (tensor,) = nki.Program.parse("\n".join([header, *lines, "func.return }}"])).estimate().tensors
    return tensor.needed_read / 4096


@pytest.mark.parametrize(
    ("nests", "tiles"),
    [
        ([(2_000_000, "%i * 4 + %j")], 6_000_000),
        ([(1000, "%i * 2"), (1000, "%i * 2 + 1")], 2000),
        ([(1000, "%i * 2"), (1000, "3000 - %i * 3")], 1667),
        ([(1000, "%i * 4"), (4, "%i * 2")], 1002),
        ([(1000, "%i * 4 + %j * 2")], 2001),
    ],
)
def test_each_place_counts_once(nests, tiles):
    assert needed_tiles(*nests) == tiles
