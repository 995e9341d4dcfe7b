"""Spares a check without data nearly all of its steps. The findings stay the same.

```python
for i in range(100_000):
    tile = nl.ndarray((128, 64), x.dtype)
    tile[:, :60] = x[i]              # in bounds, by intervals
    nl.store(out[i], nl.exp(tile))   # `out` is covered; `tile` is not, so its marks are followed
```

Here one iteration is stepped through, since the others would only repeat its finding.

1. Prove. `survey` lists each tensor's uses, `knowledge` says which values may be computed, and
   `meetings` in which order two cores run. `questions` then tries to rule out each kind of fault
   for each tensor, on the affine forms or else on its `history`.
2. Slice. `focus` keeps only the ops that bear on what stays open. For a clean kernel that is none.
3. Skip. `iterations` sorts those of a loop into classes, and `skipping` steps through one of each.

The invariant is that a proof only ever rules a fault out. Every finding is made by the checker that
steps through everything, at the same op and in the same iteration.
"""
