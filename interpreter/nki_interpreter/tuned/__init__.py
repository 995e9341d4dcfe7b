"""The tuned path: the program is turned into a plan, improved, and bound to arrays.

`build` gives tiles storage of their own where the placement proves that harmless. `localise`,
`forward`, `rings`, `contract` and `batch` then rewrite the plan, each under a condition that it
states. `scratch` lets buffers share memory, and `compiled` picks the steps that get machine code.
`execute` makes closures of the rest (`steps`) and of tables of those (`tables`).
"""

from nki_interpreter.tuned.program import TunedProgram, tuned_programs

__all__ = ["TunedProgram", "tuned_programs"]
