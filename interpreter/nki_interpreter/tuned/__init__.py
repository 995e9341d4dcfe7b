"""The tuned path: the program is turned into a plan, improved, and bound to arrays.

`build` gives tiles storage of their own where the placement proves that harmless. `flatten`,
`localise`, `hoist`, `forward`, `rings`, `contract`, `batch`, `gemm` and `fuse` rewrite the plan,
each under a stated condition. `compiled` picks the steps that get machine code, from `recipes`.
`execute` binds those in `tables`, and the rest as NumPy `steps`, on memory that `scratch` shares.
"""

from nki_interpreter.tuned.program import TunedProgram, tuned_programs

__all__ = ["TunedProgram", "tuned_programs"]
