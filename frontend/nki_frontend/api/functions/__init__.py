"""The functions of `nki.language` that return a new tile. Each expands into instructions.

The tracer takes a call that it meets twice in a row for the next iteration of a loop. So an
expansion is straight-line code or a `for` statement, and never passes a function that records
to `map` or a comprehension.
"""
