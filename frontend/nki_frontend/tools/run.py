"""`nki-run`: run a program that is given as IR text."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from xdsl.dialects.func import FuncOp

from nki_dialect.analysis.access import accesses
from nki_dialect.analysis.usage import MemoryUse
from nki_dialect.diagnostics import Code, RuleError
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation
from nki_dialect.types import tensor_type
from nki_dialect.verification import kernels
from nki_frontend.activation import activate
from nki_frontend.program import Program
from nki_frontend.tools.inputs import GENERATORS, make_inputs
from nki_frontend.tools.outputs import check_destinations, format_array, write_arrays
from nki_lowering.command import UsageError, exit_status, print_remarks
from nki_lowering.pipeline import parse_pipeline


def main(args: Sequence[str] | None = None) -> int:
    options = _argument_parser().parse_args(args)
    return exit_status("nki-run", lambda: _run(options))


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nki-run",
        description="Run an NKI program on the memory model. Its outputs are its results, "
        "then the arguments that it writes.",
        epilog="Exit status: 0 after a clean run, 1 for a fault in the program, 2 for misuse.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", help="IR text with one kernel, or - for standard input")
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]SOURCE",
        help="one argument, by name or in order: a .npy file, a number, a list such as [1,2], "
        f"or one of {', '.join(GENERATORS)}",
    )
    add("--fill", default="random", metavar="SOURCE", help="the other arguments (default: random)")
    add("--seed", type=int, default=0, help="the seed of random inputs (default: 0)")
    add("-p", "--passes", help="passes to apply first, such as nki-lower (default: none)")
    add("--reference", action="store_true", help="interpret one op at a time")
    add("--memory", action="store_true", help="also print how much of the chip the tiles take")
    add("--estimate", action="store_true", help="also print the time that the chip would take")
    add(
        "-o",
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="write instead of printing: one .npy file for each output, or one .npz for all",
    )
    add("--version", action="version", version=f"nki-run {version('nki-dialect')}")
    return parser


def _run(options: argparse.Namespace) -> None:
    activate()
    if options.seed < 0:
        raise UsageError(f"--seed must not be negative, found {options.seed}")
    program = _load(options.file, options.passes)
    kernel = _kernel_of(program)
    if options.memory or options.estimate:
        _require_addresses(kernel, "--memory" if options.memory else "--estimate")

    result_names = [f"result{number}" for number in range(len(kernel.function_type.outputs))]
    names = _argument_names(kernel, taken=result_names)
    written = _written_arguments(kernel)
    output_names = result_names + [names[position] for position in written]
    if options.output:
        check_destinations(options.output, output_names)

    parameters = dict(zip(names, map(tensor_type, kernel.args), strict=True))
    arrays = make_inputs(parameters, options.input, options.fill, options.seed)
    returned = program.run(*arrays, reference=options.reference)
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    outputs = dict(zip(output_names, [*results, *(arrays[i] for i in written)], strict=True))

    if options.output:
        write_arrays(options.output, outputs)
    else:
        for name, array in outputs.items():
            print(*format_array(name, array), sep="\n")
    if options.memory:
        print(_describe_memory(program.memory()))
    if options.estimate:
        print(program.estimate())


def _load(file: str, passes: str | None) -> Program:
    try:
        parse_pipeline(passes or "")
    except ValueError as error:
        raise UsageError(error) from None
    if file.endswith(".py"):
        raise UsageError(f"expected IR text, found {file}; kernel.trace(...).save(path) writes it")
    program = Program.parse(sys.stdin.buffer.read(), "stdin") if file == "-" else Program.load(file)
    if passes:
        program = program.lower(passes)
        print_remarks(program.module)
    return program


def _kernel_of(program: Program) -> FuncOp:
    functions = kernels(program.module)
    if len(functions) != 1:
        message = f"expected one kernel to run, found {len(functions)}"
        raise RuleError(message, Code.INVALID_IR).at_op(program.module)
    return functions[0]


def _argument_names(kernel: FuncOp, taken: Sequence[str]) -> list[str]:
    """The names in the text, or the positions where those are missing or ambiguous."""
    hints = [argument.name_hint for argument in kernel.args]
    return [
        hint if hint and [*hints, *taken].count(hint) == 1 else str(position)
        for position, hint in enumerate(hints)
    ]


def _written_arguments(kernel: FuncOp) -> list[int]:
    instructions = (op for op in kernel.walk() if isinstance(op, Instruction))
    written = {use.root for op in instructions for use in accesses(op) if Use.WRITE in use.use}
    return [argument.index for argument in kernel.args if argument in written]


def _require_addresses(kernel: FuncOp, option: str) -> None:
    for op in kernel.walk():
        if isinstance(op, Allocation) and op.tile.space.on_chip and op.placement is None:
            raise UsageError(f"{option} needs an address for `{op.label}`: add -p nki-lower")


def _describe_memory(use: MemoryUse) -> str:
    return (
        f"sbuf: {use.sbuf_bytes} bytes in each partition\n"
        f"psum: {use.psum_banks} banks\n"
        f"spilled: {use.spilled_bytes} bytes"
    )
