"""Turns a run of a kernel's Python into IR.

Every iteration is executed and leaves light records (`recorder`), grouped by the Python loops
that they came from (`sites`, `nesting`). Iterations that differ only in their indices are then
folded (`fold`, `fit`), and only what remains becomes ops (`emit`).
"""
