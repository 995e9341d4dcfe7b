"""Finds faults by following a run in shadow memory.

`core` steps through the program and gives each access to the other modules. `marks` keeps a small
number beside each element, `origins` says what the numbers mean, and `flow` how each instruction
passes them on. `overlap`, `races`, `carried`, `precision` and `non_finite` each look for one kind
of fault. `run` sets it all going, and inspects the outputs.
"""

from nki_interpreter.checker.run import check_run

__all__ = ["check_run"]
