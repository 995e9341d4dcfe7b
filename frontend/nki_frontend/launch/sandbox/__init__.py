"""A copy of a kernel that can have no effect but its trace, and that reads nothing which changes.

It has the kernel's code, but reaches the outside only through a `gate`: its globals, closures,
imports and arguments. The gate lets our API, constants and some pure functions through. It copies
helpers and `classes` in the same way, and makes containers and objects read-only. Anything else,
such as `print` or `random.random`, abandons the trace before it is used.
"""
