"""Turns a run of a kernel's Python into IR.

An iteration leaves light records (`recorder`), grouped by the Python loops that they came from
(`sites`, `nesting`). It may be proved to stand for others, which then need not run (`skipping`).
Iterations that differ only in their indices are folded (`fold`), and only what remains becomes ops
(`emit`).
"""
