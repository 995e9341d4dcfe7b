"""Array operations as vector code for the host, made with LLVM. Nothing here knows of plans.

`tape` records what a NumPy function does to the elements of a row. `rows` and `product` turn that,
and the matrix product, into kernels, and lay out `calls` of them over strided operands. `driver`
runs a table of calls without the interpreter's lock, and shares large ones among threads.
"""
