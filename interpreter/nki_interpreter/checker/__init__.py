"""Finds faults by dynamic taint analysis in shadow memory, as Valgrind's Memcheck does.

The invariant is that an element's mark is the highest of those that its value was computed from.
Undefined data may be read and copied, and is a fault only where it decides something:

```python
nisa.dma_copy(tile[:, :4], x)  # columns 4 to 7 keep the mark "unwritten"
nisa.reciprocal(result, tile)  # those of `result` get the mark of this read
nisa.dma_copy(out, result)     # it reaches an output, so the read is reported
```

`core` steps through the program and gives each access to the other modules. `taint` keeps a small
number, a mark, beside each element. `taint_kinds` says what marks mean, and `taint_propagation` how
each instruction passes them on. `overlap`, `races`, `divergence`, `carried`, `psum`, `precision`,
`validity` and `non_finite` each look for one kind of fault, and `outputs` at what is left in the
end. `run` sets a whole check going, and `shortcut` spares one without data most of its steps.
`sanitizer` serves ordinary runs, and follows marks only where `slicing` says it must.
"""

from nki_interpreter.checker.run import check_run
from nki_interpreter.checker.sanitizer import Sanitizer

__all__ = ["Sanitizer", "check_run"]
