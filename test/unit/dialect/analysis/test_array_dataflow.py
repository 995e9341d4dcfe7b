"""Enumerated executions and their cells, against plain loops and a flag for each element."""

import random

import nki
import numpy as np
import pytest

from nki_dialect import ops
from nki_dialect.analysis.access import Footprint
from nki_dialect.analysis.dataflow import CellTable, Sweep
from nki_dialect.analysis.instances import Domain, Schedule
from nki_dialect.enums import Space
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.dtypes import int8
from nki_dialect.ir.types import TensorType

TRIANGLE = """
builtin.module {
  func.func @kernel() {
    %t = nki.alloc : !nki.tensor<4x4xf32, sbuf>
    nki.for affine %i = 0 to 9 {
      nki.for affine %j = 0 to %i + 1 {
        nki.if (%j ne 2) {
          nki.memset(dst = %t, value = 0.0)
        }
      }
    }
    func.return
  }
}"""


@pytest.mark.parametrize(("wants_all", "most"), [(True, 9), (False, 4)])
def test_a_loop_is_cut_short_after_the_last_turn_of_its_tests(wants_all, most):
    function = nki.Program.parse(TRIANGLE)._function()
    i, j = (op.index for op in function.walk() if isinstance(op, ops.ForOp))
    (memset,) = (op for op in function.walk() if isinstance(op, ops.MemsetOp))
    runs = Domain(Schedule(function), [memset], [j] * wants_all).instances(memset)
    want = [(a, b) for a in range(9) for b in range(min(a + 1, most)) if b != 2]
    assert list(zip(runs.values[i], runs.values[j], strict=True)) == want
    assert (np.diff(runs.time) > 0).all()


@pytest.mark.parametrize("seed", range(20))
def test_cells_hold_exactly_what_is_left_unwritten(seed):
    chance, shape = random.Random(seed), (6, 4, 10)
    is_left, sweeps = np.ones(240, bool), []
    for time in range(4):
        pattern = [(chance.choice((10, 40, 7)), chance.randint(1, 3)), (1, chance.randint(1, 25))]
        start = chance.randrange(130)
        is_left[start + np.add.outer(*(np.arange(n) * stride for stride, n in pattern))] = False
        dimensions = Footprint.of(Expr(start), pattern).dimensions
        sweeps.append(Sweep(*np.array([[time], [0], [start]]), dimensions))
    sweeps.append(Sweep(*np.array([[9], [0], [0]]), ((1, 240),)))
    table = CellTable(sweeps, TensorType.of(shape, int8, Space.SHARED_HBM))
    part = table.part((table.sweep == 4) & (table.latest(table.sweep < 4) < 0))
    if part is None:  # rows of 7 suit no dimension
        assert any(stride == 7 for sweep in sweeps for stride, _ in sweep.dimensions)
        return
    assert part.size == is_left.sum()
    assert part.box == [range(at.min(), at.max() + 1) for at in is_left.reshape(shape).nonzero()]
